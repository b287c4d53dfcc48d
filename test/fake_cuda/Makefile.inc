# SPDX-License-Identifier: BSD-3-Clause
# The stand-in CUDA driver and its own tests.

EXTRA_DIST += test/with-fake-cuda test/fake_cuda/entry_points.def \
	test/fake_cuda/example_kernels.cu test/fake_cuda/include/cuda_fp16.h \
	test/fake_cuda/tests/packet_kernel.cu test/fake_cuda/verbs/versions.map

if HAVE_CUDA
fake_cuda_kernels = test/fake_cuda/kernels_on_cpu.o
fake_cuda_example_kernels = test/fake_cuda/example_kernels.o
CLEANFILES += $(fake_cuda_kernels) $(fake_cuda_example_kernels)

# The alignment check stands in for the GPU's fault; kernel_shim.h has its handler.
compile_kernel_for_cpu = $(MKDIR_P) $(@D) && $(CXX) -O2 -ffp-contract=off -fPIC \
	-fno-strict-aliasing -fno-exceptions -fsanitize=alignment -fno-sanitize-recover=alignment \
	-I$(top_srcdir) -include $(top_srcdir)/test/fake_cuda/kernel_shim.h -c -o $@ -x c++

$(fake_cuda_kernels): mca/coll/xhd/reduce/device_kernels.cu mca/coll/xhd/reduce/device_args.h \
		mca/coll/xhd/reduce/half.h mca/coll/xhd/reduce/table.h test/fake_cuda/kernel_shim.h
	$(AM_V_GEN)$(compile_kernel_for_cpu) $(top_srcdir)/mca/coll/xhd/reduce/device_kernels.cu

$(fake_cuda_example_kernels): test/fake_cuda/example_kernels.cu examples/train_kernels.cu \
		examples/jacobi_kernels.cu examples/jacobi.h \
		test/fake_cuda/include/cuda_fp16.h mca/coll/xhd/reduce/half.h test/fake_cuda/kernel_shim.h
	$(AM_V_GEN)$(compile_kernel_for_cpu) -std=c++17 -I$(top_srcdir)/test/fake_cuda/include \
		$(top_srcdir)/test/fake_cuda/example_kernels.cu

# Linked without libtool, so that it is one plain file that works wherever it is copied. Like the
# real driver, it keeps its state through a dlclose.
check_PROGRAMS += test/fake_cuda/libcuda.so.1
test_fake_cuda_libcuda_so_1_SOURCES = \
	test/fake_cuda/arena.c \
	test/fake_cuda/capture.c \
	test/fake_cuda/context.c \
	test/fake_cuda/control.c \
	test/fake_cuda/copy.c \
	test/fake_cuda/counters.h \
	test/fake_cuda/device.c \
	test/fake_cuda/driver.h \
	test/fake_cuda/entry.c \
	test/fake_cuda/function.h \
	test/fake_cuda/gpudirect.c \
	test/fake_cuda/handle.c \
	test/fake_cuda/ipc.c \
	test/fake_cuda/kernel_shim.h \
	test/fake_cuda/launch.c \
	test/fake_cuda/memory.c \
	test/fake_cuda/module.c \
	test/fake_cuda/nic.h \
	test/fake_cuda/queue.c \
	test/fake_cuda/region.c \
	test/fake_cuda/stream.c \
	test/fake_cuda/vmm.c
test_fake_cuda_libcuda_so_1_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
test_fake_cuda_libcuda_so_1_CFLAGS = $(AM_CFLAGS) -fPIC -fvisibility=hidden -pthread
test_fake_cuda_libcuda_so_1_LDADD = $(fake_cuda_kernels) $(fake_cuda_example_kernels) -ldl -lm
test_fake_cuda_libcuda_so_1_LINK = $(CC) $(test_fake_cuda_libcuda_so_1_CFLAGS) $(CFLAGS) \
	$(LDFLAGS) -shared -Wl,-soname,libcuda.so.1 -Wl,-z,nodelete -Wl,-z,defs -o $@

if HAVE_VERBS
check_PROGRAMS += test/fake_cuda/libverbs-shim.so
test_fake_cuda_libverbs_shim_so_SOURCES = \
	test/fake_cuda/verbs/memory.c \
	test/fake_cuda/verbs/setup.c \
	test/fake_cuda/verbs/shim.h \
	test/fake_cuda/verbs/work.c
test_fake_cuda_libverbs_shim_so_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CPPFLAGS)
test_fake_cuda_libverbs_shim_so_CFLAGS = $(AM_CFLAGS) -fPIC -pthread
test_fake_cuda_libverbs_shim_so_LDADD = test/fake_cuda/libcuda.so.1 $(VERBS_LIBS) -ldl
test_fake_cuda_libverbs_shim_so_LINK = $(CC) $(test_fake_cuda_libverbs_shim_so_CFLAGS) $(CFLAGS) \
	$(LDFLAGS) -shared -Wl,-z,nodelete -Wl,-z,defs -Wl,--no-as-needed -Wl,-Bsymbolic \
	-Wl,--version-script=$(top_srcdir)/test/fake_cuda/verbs/versions.map -o $@

# Every program of a job loads it, so it never has sanitizers.
check_PROGRAMS += test/fake_cuda/libverbs-redirect.so
test_fake_cuda_libverbs_redirect_so_SOURCES = test/fake_cuda/verbs/redirect.c
test_fake_cuda_libverbs_redirect_so_CFLAGS = $(WARN_CFLAGS) -fPIC -O2 -foptimize-sibling-calls
test_fake_cuda_libverbs_redirect_so_LDADD = -ldl
test_fake_cuda_libverbs_redirect_so_LINK = $(CC) -shared -o $@
endif

if HAVE_CMOCKA
packet_kernel = test/fake_cuda/tests/packet_kernel.o
CLEANFILES += $(packet_kernel)

$(packet_kernel): test/fake_cuda/tests/packet_kernel.cu test/fake_cuda/kernel_shim.h
	$(AM_V_GEN)$(compile_kernel_for_cpu) $(top_srcdir)/test/fake_cuda/tests/packet_kernel.cu

check_PROGRAMS += test/unit/fake_cuda_test
test_unit_fake_cuda_test_SOURCES = \
	test/fake_cuda/tests/capture_test.c \
	test/fake_cuda/tests/entry_test.c \
	test/fake_cuda/tests/gpudirect_test.c \
	test/fake_cuda/tests/ipc_test.c \
	test/fake_cuda/tests/kernel_test.c \
	test/fake_cuda/tests/memory_test.c \
	test/fake_cuda/tests/order_test.c \
	test/fake_cuda/tests/scenario.c \
	test/fake_cuda/tests/scenario.h
test_unit_fake_cuda_test_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS) $(CMOCKA_CFLAGS)
test_unit_fake_cuda_test_LDADD = $(packet_kernel) test/fake_cuda/libcuda.so.1 $(CMOCKA_LIBS) \
	-ldl -lpthread
EXTRA_test_unit_fake_cuda_test_DEPENDENCIES = $(device_image)
endif
endif
