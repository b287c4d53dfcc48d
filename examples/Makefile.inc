# SPDX-License-Identifier: BSD-3-Clause
# The examples, as `make test-programs` builds them. Each source says how to build it by hand.

EXTRA_DIST += examples/jacobi_kernels.cu examples/train.f90 examples/train.py \
	examples/train_kernels.cu examples/train_mpi4py.py

if HAVE_CUDA
example_image = examples/train_kernels.fatbin
CLEANFILES += $(example_image)

$(example_image): examples/train_kernels.cu
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(NVCC) --fatbin -Wno-deprecated-gpu-targets \
		$(NVCC_ARCH_FLAGS) -o $@ $(top_srcdir)/examples/train_kernels.cu

# A machine that builds may have no driver. The stand-in gives the linker the names, and whichever
# libcuda.so.1 the loader finds is the one that runs.
check_PROGRAMS += examples/train_cuda
examples_train_cuda_SOURCES = examples/train.c examples/train_host.h
examples_train_cuda_CPPFLAGS = -I$(top_srcdir)/include $(MPI_CFLAGS) $(CUDA_CPPFLAGS) \
	-DFATBIN='"$(example_image)"'
examples_train_cuda_LDADD = libxhd_static.la test/fake_cuda/libcuda.so.1 $(MPI_LIBS) -ldl -lpthread
$(examples_train_cuda_OBJECTS): $(example_image)

jacobi_image = examples/jacobi_kernels.fatbin
CLEANFILES += $(jacobi_image)

$(jacobi_image): examples/jacobi_kernels.cu examples/jacobi.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(NVCC) --fatbin --fmad=false -Wno-deprecated-gpu-targets \
		$(NVCC_ARCH_FLAGS) -o $@ $(top_srcdir)/examples/jacobi_kernels.cu

check_PROGRAMS += examples/jacobi
examples_jacobi_SOURCES = examples/jacobi.c examples/jacobi.h
examples_jacobi_CPPFLAGS = $(MPI_CFLAGS) $(CUDA_CPPFLAGS) -DFATBIN='"$(jacobi_image)"'
examples_jacobi_LDADD = test/fake_cuda/libcuda.so.1 $(MPI_LIBS) -lm
$(examples_jacobi_OBJECTS): $(jacobi_image)
endif

if HAVE_FORTRAN
check_PROGRAMS += examples/train_fortran
CLEANFILES += examples/xhd.mod
examples_train_fortran_SOURCES =
examples_train_fortran_DEPENDENCIES = include/xhd.f90 examples/train.f90 libxhd_static.la
examples_train_fortran_LINK = $(MKDIR_P) examples && \
    $(MPIFC) -O1 $(SANITIZER_FLAGS) -Jexamples $(top_srcdir)/include/xhd.f90 \
    $(top_srcdir)/examples/train.f90 .libs/libxhd_static.a -ldl -pthread -o $@
endif
