# SPDX-License-Identifier: BSD-3-Clause
# The guest with Soft-RoCE, and the programs behind test/test_rdma*.py.

EXTRA_DIST += test/with-rdma test/rdma/add-devices test/rdma/init test/rdma/make-image \
    test/rdma/guest.py test/rdma/launch-agent

check_PROGRAMS += test/rdma/device_messages test/rdma/faults test/rdma/messages test/rdma/queues
RDMA_PAYLOAD = test/rdma/payload.c test/rdma/payload.h

test_rdma_faults_SOURCES = test/rdma/faults.c $(RDMA_PAYLOAD)
test_rdma_faults_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_rdma_faults_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/rdma/loads
test_rdma_loads_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_rdma_loads_SOURCES = test/rdma/loads.c $(RDMA_PAYLOAD)
test_rdma_loads_LDADD = $(TEST_MPI_LIBS)

test_rdma_messages_SOURCES = \
    test/rdma/allocations.c test/rdma/allocations.h test/rdma/messages.c $(RDMA_PAYLOAD)
test_rdma_messages_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_rdma_messages_LDADD = $(TEST_MPI_LIBS)

test_rdma_device_messages_SOURCES = test/rdma/device_messages.c $(RDMA_PAYLOAD)
test_rdma_device_messages_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_rdma_device_messages_LDADD = $(TEST_MPI_LIBS)

test_rdma_queues_SOURCES = test/rdma/queues.c $(RDMA_PAYLOAD)
test_rdma_queues_CPPFLAGS = $(TEST_MPI_CPPFLAGS) -idirafter $(top_srcdir)/mca/common/xhd/compat
test_rdma_queues_LDADD = $(TEST_MPI_LIBS) -lopen-pal

if HAVE_CUDA
if HAVE_VERBS
check_PROGRAMS += test/rdma/inline_send
test_rdma_inline_send_SOURCES = test/rdma/inline_send.c
test_rdma_inline_send_CPPFLAGS = $(TEST_MPI_CPPFLAGS) $(VERBS_CPPFLAGS)
test_rdma_inline_send_LDADD = $(TEST_MPI_LIBS)
endif
endif
