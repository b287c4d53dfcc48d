# SPDX-License-Identifier: BSD-3-Clause

plugin_cflags = $(AM_CFLAGS) -fvisibility=hidden $(STRING_CFLAGS)
if X86_64
# OPAL's lock-free lists swap 16 bytes at once. A CPU that lacks PREFETCHW ignores it.
plugin_cflags += -mcx16 -mprfchw
endif
device_image = mca/coll/xhd/reduce/device_kernels.fatbin

# The parts that need no MPI, which the unit tests link too.
noinst_LTLIBRARIES += libxhd_pure.la
libxhd_pure_la_CFLAGS = $(plugin_cflags)
libxhd_pure_la_SOURCES = \
	mca/coll/xhd/reduce/half.h \
	mca/coll/xhd/reduce/host_kernels.h \
	mca/coll/xhd/reduce/host_scalar.c \
	mca/coll/xhd/reduce/isa.c \
	mca/coll/xhd/reduce/isa.h \
	mca/coll/xhd/reduce/table.h \
	mca/coll/xhd/algorithm/algorithm.h \
	mca/coll/xhd/algorithm/binary_blocks.c \
	mca/coll/xhd/algorithm/chunks.c \
	mca/coll/xhd/algorithm/chunks.h \
	mca/coll/xhd/algorithm/halving_doubling.c \
	mca/coll/xhd/algorithm/knomial_tree.c \
	mca/coll/xhd/algorithm/levels.c \
	mca/coll/xhd/algorithm/levels.h \
	mca/coll/xhd/algorithm/nested.c \
	mca/coll/xhd/algorithm/pairwise.c \
	mca/coll/xhd/algorithm/pairwise.h \
	mca/coll/xhd/algorithm/parts.h \
	mca/coll/xhd/algorithm/placement.c \
	mca/coll/xhd/algorithm/placement.h \
	mca/coll/xhd/algorithm/route.c \
	mca/coll/xhd/algorithm/route.h \
	mca/coll/xhd/algorithm/scan.c \
	mca/coll/xhd/algorithm/span.h \
	mca/coll/xhd/algorithm/tree.h \
	mca/common/xhd/inline.h \
	mca/common/xhd/parse.c \
	mca/common/xhd/parse.h
libxhd_pure_la_LIBADD = libxhd_baseline.la

# The vector kernels, once for each instruction set.
vector_cflags = $(plugin_cflags) -ftree-vectorize $(VECTOR_CFLAGS) -fno-trapping-math

noinst_LTLIBRARIES += libxhd_baseline.la
libxhd_baseline_la_SOURCES = mca/coll/xhd/reduce/host_vector.c
libxhd_baseline_la_CFLAGS = $(vector_cflags)

if X86_64
noinst_LTLIBRARIES += libxhd_avx2.la libxhd_avx512.la
libxhd_pure_la_LIBADD += libxhd_avx2.la libxhd_avx512.la
libxhd_avx2_la_SOURCES = mca/coll/xhd/reduce/host_vector.c
libxhd_avx2_la_CFLAGS = $(vector_cflags) -DXHD_FOR_AVX2 -mavx2 -mf16c
libxhd_avx512_la_SOURCES = mca/coll/xhd/reduce/host_vector.c
libxhd_avx512_la_CFLAGS = $(vector_cflags) -DXHD_FOR_AVX512 -mavx512bw -mavx512dq -mavx512vl \
	-mprefer-vector-width=512
endif

plugin_LTLIBRARIES = mca_coll_xhd.la
mca_coll_xhd_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS) $(HWLOC_CPPFLAGS) \
	-idirafter $(top_srcdir)/mca/common/xhd/compat -DXHD_DEVICE_IMAGE='"$(device_image)"'
mca_coll_xhd_la_CFLAGS = $(plugin_cflags) $(MPI_CFLAGS)
# libopen-pal comes with libmpi. Naming it would load a second one into an Open MPI of another
# series, before the plugin could refuse to run there.
mca_coll_xhd_la_LIBADD = libxhd_pure.la $(MPI_LIBS) $(HWLOC_LIBS) -ldl
mca_coll_xhd_la_LDFLAGS = -module -avoid-version -Wl,-z,lazy
mca_coll_xhd_la_SOURCES = \
	mca/coll/xhd/channel/agreement.c \
	mca/coll/xhd/channel/agreement.h \
	mca/coll/xhd/channel/channel.c \
	mca/coll/xhd/channel/channel.h \
	mca/coll/xhd/channel/drain.c \
	mca/coll/xhd/channel/drain.h \
	mca/coll/xhd/channel/pml.c \
	mca/coll/xhd/channel/pml.h \
	mca/coll/xhd/channel/pml_headers.c \
	mca/coll/xhd/channel/pml_headers.h \
	mca/coll/xhd/channel/xgdr.c \
	mca/coll/xhd/channel/xgdr.h \
	mca/coll/xhd/coll_xhd.h \
	mca/coll/xhd/coll_xhd_allgather.c \
	mca/coll/xhd/coll_xhd_allreduce.c \
	mca/coll/xhd/coll_xhd_alltoall.c \
	mca/coll/xhd/coll_xhd_barrier.c \
	mca/coll/xhd/coll_xhd_bcast.c \
	mca/coll/xhd/coll_xhd_call.c \
	mca/coll/xhd/coll_xhd_call.h \
	mca/coll/xhd/coll_xhd_collectives.h \
	mca/coll/xhd/coll_xhd_component.c \
	mca/coll/xhd/coll_xhd_entry.h \
	mca/coll/xhd/coll_xhd_extension.c \
	mca/coll/xhd/coll_xhd_gather.c \
	mca/coll/xhd/coll_xhd_modex.c \
	mca/coll/xhd/coll_xhd_modex.h \
	mca/coll/xhd/coll_xhd_module.c \
	mca/coll/xhd/coll_xhd_params.c \
	mca/coll/xhd/coll_xhd_params.h \
	mca/coll/xhd/coll_xhd_reduce.c \
	mca/coll/xhd/coll_xhd_reduce_local.c \
	mca/coll/xhd/coll_xhd_reduce_scatter.c \
	mca/coll/xhd/coll_xhd_report.c \
	mca/coll/xhd/coll_xhd_report.h \
	mca/coll/xhd/coll_xhd_request.c \
	mca/coll/xhd/coll_xhd_scan.c \
	mca/coll/xhd/coll_xhd_selection.c \
	mca/coll/xhd/coll_xhd_selection.h \
	mca/coll/xhd/coll_xhd_signatures.h \
	mca/coll/xhd/coll_xhd_staged_request.c \
	mca/coll/xhd/coll_xhd_staged_request.h \
	mca/coll/xhd/coll_xhd_staging.c \
	mca/coll/xhd/coll_xhd_staging.h \
	mca/coll/xhd/coll_xhd_stock.c \
	mca/coll/xhd/coll_xhd_stock.h \
	mca/coll/xhd/coll_xhd_verbose.c \
	mca/coll/xhd/coll_xhd_verbose.h \
	mca/coll/xhd/datatype/layout.c \
	mca/coll/xhd/datatype/layout.h \
	mca/coll/xhd/executor/background.c \
	mca/coll/xhd/executor/background.h \
	mca/coll/xhd/executor/executor.c \
	mca/coll/xhd/executor/executor.h \
	mca/coll/xhd/executor/explain.c \
	mca/coll/xhd/executor/explain.h \
	mca/coll/xhd/executor/pipeline.c \
	mca/coll/xhd/executor/pipeline.h \
	mca/coll/xhd/executor/progress_thread.c \
	mca/coll/xhd/executor/progress_thread.h \
	mca/coll/xhd/executor/short_network.c \
	mca/coll/xhd/executor/short_network.h \
	mca/coll/xhd/executor/short_path.c \
	mca/coll/xhd/executor/short_path.h \
	mca/coll/xhd/executor/short_steps.h \
	mca/coll/xhd/executor/start_order.c \
	mca/coll/xhd/executor/start_order.h \
	mca/coll/xhd/executor/table.c \
	mca/coll/xhd/executor/table.h \
	mca/coll/xhd/executor/timeout.c \
	mca/coll/xhd/executor/timeout.h \
	mca/coll/xhd/node/agreement.c \
	mca/coll/xhd/node/agreement.h \
	mca/coll/xhd/node/allgather.c \
	mca/coll/xhd/node/arenas.c \
	mca/coll/xhd/node/arenas.h \
	mca/coll/xhd/node/collectives.h \
	mca/coll/xhd/node/mailbox.h \
	mca/coll/xhd/node/mailbox_steps.h \
	mca/coll/xhd/node/node.c \
	mca/coll/xhd/node/node.h \
	mca/coll/xhd/node/pair_entry.h \
	mca/coll/xhd/node/pair_posts.h \
	mca/coll/xhd/node/pair_receive.c \
	mca/coll/xhd/node/pair_send.c \
	mca/coll/xhd/node/pair_state.h \
	mca/coll/xhd/node/pairs.c \
	mca/coll/xhd/node/pairs.h \
	mca/coll/xhd/node/peer.h \
	mca/coll/xhd/node/reduce.c \
	mca/coll/xhd/node/ring.c \
	mca/coll/xhd/node/ring.h \
	mca/coll/xhd/node/scan.c \
	mca/coll/xhd/node/segment.h \
	mca/coll/xhd/node/shared.c \
	mca/coll/xhd/node/shared.h \
	mca/coll/xhd/node/single_copy.c \
	mca/coll/xhd/node/single_copy.h \
	mca/coll/xhd/node/stores.c \
	mca/coll/xhd/node/stores.h \
	mca/coll/xhd/reduce/declared.c \
	mca/coll/xhd/reduce/declared.h \
	mca/coll/xhd/reduce/device.c \
	mca/coll/xhd/reduce/device.h \
	mca/coll/xhd/reduce/device_args.h \
	mca/coll/xhd/reduce/device_copy.c \
	mca/coll/xhd/reduce/device_copy.h \
	mca/coll/xhd/reduce/dispatch.h \
	mca/coll/xhd/reduce/host.c \
	mca/coll/xhd/reduce/reducer.c \
	mca/coll/xhd/reduce/reducer.h \
	mca/coll/xhd/reduce/reduction.h \
	mca/coll/xhd/reduce/user_op.c \
	mca/coll/xhd/reduce/user_op.h \
	mca/coll/xhd/request/arguments.h \
	mca/coll/xhd/request/blocks.c \
	mca/coll/xhd/request/blocks.h \
	mca/coll/xhd/request/comm.c \
	mca/coll/xhd/request/comm.h \
	mca/coll/xhd/request/mailbox_step.h \
	mca/coll/xhd/request/path.h \
	mca/coll/xhd/request/request.c \
	mca/coll/xhd/request/request.h \
	mca/coll/xhd/request/segments.c \
	mca/coll/xhd/request/segments.h \
	mca/coll/xhd/request/settings.h \
	mca/coll/xhd/sequence/sequence.c \
	mca/coll/xhd/sequence/sequence.h \
	mca/coll/xhd/task/begin.c \
	mca/coll/xhd/task/check_arguments.c \
	mca/coll/xhd/task/choose_reducer.c \
	mca/coll/xhd/task/choose_reducer.h \
	mca/coll/xhd/task/copy.c \
	mca/coll/xhd/task/direct.c \
	mca/coll/xhd/task/network.c \
	mca/coll/xhd/task/node.c \
	mca/coll/xhd/task/own_block.c \
	mca/coll/xhd/task/pairs.c \
	mca/coll/xhd/task/pairwise.c \
	mca/coll/xhd/task/route.c \
	mca/coll/xhd/task/set_up.c \
	mca/coll/xhd/task/task.h \
	mca/coll/xhd/view/blocks.h \
	mca/coll/xhd/view/fences.c \
	mca/coll/xhd/view/fences.h \
	mca/coll/xhd/view/pack.c \
	mca/coll/xhd/view/pack.h \
	mca/coll/xhd/view/view.c \
	mca/coll/xhd/view/view.h \
	mca/common/xhd/binding.c \
	mca/common/xhd/binding.h \
	mca/common/xhd/caller.c \
	mca/common/xhd/caller.h \
	mca/common/xhd/compat/ompi/mpi/fortran/base/fint_2_int.h \
	mca/common/xhd/compat/opal/mca/threads/pthreads/threads_pthreads_mutex.h \
	mca/common/xhd/compat/opal/mca/threads/pthreads/threads_pthreads_threads.h \
	mca/common/xhd/compat/opal/mca/threads/pthreads/threads_pthreads_tsd.h \
	mca/common/xhd/extension.h \
	mca/common/xhd/gpu.h \
	mca/common/xhd/hosts.c \
	mca/common/xhd/hosts.h \
	mca/common/xhd/idle.c \
	mca/common/xhd/idle.h \
	mca/common/xhd/lock.c \
	mca/common/xhd/lock.h \
	mca/common/xhd/message.c \
	mca/common/xhd/message.h \
	mca/common/xhd/modex.c \
	mca/common/xhd/modex.h \
	mca/common/xhd/params.c \
	mca/common/xhd/params.h \
	mca/common/xhd/scratch.c \
	mca/common/xhd/scratch.h \
	mca/common/xhd/shim.c \
	mca/common/xhd/shim.h \
	mca/common/xhd/shim_btl.h \
	mca/common/xhd/shim_coll.h \
	mca/common/xhd/shim_ulfm.h \
	mca/common/xhd/topology.h \
	mca/common/xhd/typos.c \
	mca/common/xhd/typos.h

EXTRA_DIST += mca/coll/xhd/reduce/device_kernels.cu

if HAVE_CUDA
gpu_sources = \
	mca/common/xhd/cuda_arena.c \
	mca/common/xhd/cuda_arena.h \
	mca/common/xhd/cuda_context.c \
	mca/common/xhd/cuda_context.h \
	mca/common/xhd/cuda_driver.c \
	mca/common/xhd/cuda_driver.h \
	mca/common/xhd/cuda_fence.c \
	mca/common/xhd/cuda_ipc.c \
	mca/common/xhd/cuda_ipc.h \
	mca/common/xhd/cuda_locate.c \
	mca/common/xhd/cuda_queue.c \
	mca/common/xhd/cuda_queue.h

CLEANFILES += $(device_image)
$(mca_coll_xhd_la_OBJECTS): $(device_image)

$(device_image): mca/coll/xhd/reduce/device_kernels.cu mca/coll/xhd/reduce/device_args.h \
		mca/coll/xhd/reduce/half.h mca/coll/xhd/reduce/table.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(NVCC) --fatbin --fmad=false --ftz=false --threads 0 \
		-Wno-deprecated-gpu-targets $(NVCC_ARCH_FLAGS) -I$(top_srcdir) -o $@ \
		$(top_srcdir)/mca/coll/xhd/reduce/device_kernels.cu
else
gpu_sources = mca/common/xhd/no_cuda.c
endif
mca_coll_xhd_la_SOURCES += $(gpu_sources)
