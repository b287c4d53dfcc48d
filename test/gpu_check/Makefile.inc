# SPDX-License-Identifier: BSD-3-Clause
# What tools/gpu-check rehearses with, beside the stand-in driver, and what its tests need on a GPU.

if HAVE_NCCL
check_PROGRAMS += test/gpu_check/libnccl.so.2
test_gpu_check_libnccl_so_2_SOURCES = test/gpu_check/stand_in_nccl.c
test_gpu_check_libnccl_so_2_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS) $(CUDA_CPPFLAGS) $(NCCL_CPPFLAGS)
test_gpu_check_libnccl_so_2_CFLAGS = $(AM_CFLAGS) -fPIC
test_gpu_check_libnccl_so_2_LDADD = test/fake_cuda/libcuda.so.1 $(MPI_LIBS)
test_gpu_check_libnccl_so_2_LINK = $(CC) $(test_gpu_check_libnccl_so_2_CFLAGS) $(CFLAGS) \
	$(LDFLAGS) -shared -Wl,-soname,libnccl.so.2 -o $@
endif

if HAVE_CUDA
check_LTLIBRARIES += test/gpu_check/own_uuid.la
test_gpu_check_own_uuid_la_SOURCES = test/gpu_check/own_uuid.c
test_gpu_check_own_uuid_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
test_gpu_check_own_uuid_la_CFLAGS = -std=gnu11 $(WARN_CFLAGS)
test_gpu_check_own_uuid_la_LDFLAGS = $(JOB_PRELOAD_LDFLAGS)
endif
