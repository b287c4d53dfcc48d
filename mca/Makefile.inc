# SPDX-License-Identifier: BSD-3-Clause

if HAVE_CUDA
device_image = mca/coll/xhd/reduce/device_kernels.fatbin
CLEANFILES += $(device_image)
all-local: $(device_image)

$(device_image): mca/coll/xhd/reduce/device_kernels.cu mca/coll/xhd/reduce/device_args.h \
		mca/coll/xhd/reduce/table.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(NVCC) --fatbin --fmad=false --ftz=false --threads 0 \
		-Wno-deprecated-gpu-targets $(NVCC_ARCH_FLAGS) -I$(top_srcdir) -o $@ \
		$(top_srcdir)/mca/coll/xhd/reduce/device_kernels.cu
endif
