# SPDX-License-Identifier: BSD-3-Clause
# Under ThreadSanitizer, which does not go with the build's other sanitizers. The second program has
# no release order, to show that the first can fail.

check_PROGRAMS += test/threads/node_protocols test/threads/without_release
threads_cflags = -std=gnu11 $(WARN_CFLAGS) -fsanitize=thread $(MPI_CFLAGS) \
    -idirafter $(top_srcdir)/mca/common/xhd/compat
threads_sources = \
    test/threads/node_protocols.c \
    mca/coll/xhd/node/allgather.c mca/coll/xhd/node/reduce.c mca/coll/xhd/node/node.c \
    mca/coll/xhd/node/agreement.c mca/coll/xhd/node/ring.c mca/coll/xhd/node/shared.c \
    mca/coll/xhd/algorithm/levels.c mca/common/xhd/no_cuda.c

test_threads_node_protocols_SOURCES = $(threads_sources)
test_threads_node_protocols_CFLAGS = $(threads_cflags)

test_threads_without_release_SOURCES = $(threads_sources)
test_threads_without_release_CFLAGS = $(threads_cflags) -U__ATOMIC_RELEASE \
    -D__ATOMIC_RELEASE=__ATOMIC_RELAXED
