# SPDX-License-Identifier: BSD-3-Clause
# The executor under ThreadSanitizer, which does not go with the build's other sanitizers.

EXTRA_DIST += test/threads/mismatch.supp
check_PROGRAMS += test/threads/executor
test_threads_executor_CFLAGS = -std=gnu11 $(WARN_CFLAGS) -fsanitize=thread $(MPI_CFLAGS) \
	-idirafter $(top_srcdir)/mca/common/xhd/compat
test_threads_executor_LDFLAGS = -Wl,--wrap=__tsan_atomic64_store,--wrap=malloc,--wrap=calloc
test_threads_executor_LDADD = $(MPI_LIBS) -lopen-pal
test_threads_executor_SOURCES = \
	test/threads/calls.c \
	test/threads/calls.h \
	test/threads/executor.c \
	test/threads/stand_in_pml.c \
	test/threads/stand_ins.c \
	test/threads/stand_ins.h \
	mca/coll/xhd/algorithm/binary_blocks.c \
	mca/coll/xhd/algorithm/chunks.c \
	mca/coll/xhd/algorithm/halving_doubling.c \
	mca/coll/xhd/algorithm/knomial_tree.c \
	mca/coll/xhd/algorithm/levels.c \
	mca/coll/xhd/algorithm/nested.c \
	mca/coll/xhd/algorithm/pairwise.c \
	mca/coll/xhd/algorithm/placement.c \
	mca/coll/xhd/algorithm/route.c \
	mca/coll/xhd/algorithm/scan.c \
	mca/coll/xhd/channel/agreement.c \
	mca/coll/xhd/channel/channel.c \
	mca/coll/xhd/channel/drain.c \
	mca/coll/xhd/channel/xgdr.c \
	mca/coll/xhd/datatype/layout.c \
	mca/coll/xhd/executor/background.c \
	mca/coll/xhd/executor/executor.c \
	mca/coll/xhd/executor/pipeline.c \
	mca/coll/xhd/executor/progress_thread.c \
	mca/coll/xhd/executor/short_network.c \
	mca/coll/xhd/executor/short_path.c \
	mca/coll/xhd/executor/start_order.c \
	mca/coll/xhd/executor/table.c \
	mca/coll/xhd/executor/timeout.c \
	mca/coll/xhd/node/agreement.c \
	mca/coll/xhd/node/allgather.c \
	mca/coll/xhd/node/arenas.c \
	mca/coll/xhd/node/node.c \
	mca/coll/xhd/node/pair_receive.c \
	mca/coll/xhd/node/pair_send.c \
	mca/coll/xhd/node/pairs.c \
	mca/coll/xhd/node/reduce.c \
	mca/coll/xhd/node/ring.c \
	mca/coll/xhd/node/scan.c \
	mca/coll/xhd/node/single_copy.c \
	mca/coll/xhd/node/stores.c \
	mca/coll/xhd/reduce/device_copy.c \
	mca/coll/xhd/request/blocks.c \
	mca/coll/xhd/request/comm.c \
	mca/coll/xhd/request/request.c \
	mca/coll/xhd/request/segments.c \
	mca/coll/xhd/sequence/sequence.c \
	mca/coll/xhd/task/begin.c \
	mca/coll/xhd/task/check_arguments.c \
	mca/coll/xhd/task/choose_reducer.c \
	mca/coll/xhd/task/copy.c \
	mca/coll/xhd/task/direct.c \
	mca/coll/xhd/task/network.c \
	mca/coll/xhd/task/node.c \
	mca/coll/xhd/task/own_block.c \
	mca/coll/xhd/task/pairs.c \
	mca/coll/xhd/task/pairwise.c \
	mca/coll/xhd/task/route.c \
	mca/coll/xhd/task/set_up.c \
	mca/coll/xhd/view/fences.c \
	mca/coll/xhd/view/pack.c \
	mca/coll/xhd/view/view.c \
	mca/common/xhd/idle.c \
	mca/common/xhd/lock.c \
	mca/common/xhd/no_cuda.c \
	mca/common/xhd/scratch.c
