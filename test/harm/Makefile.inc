# SPDX-License-Identifier: BSD-3-Clause
#
# The programs behind test/test_harm_*.py. They need nothing but MPI, so this builds any of them too:
#   mpicc -D_GNU_SOURCE -rdynamic test/harm/NAME.c test/harm/call.c

check_LTLIBRARIES += test/harm/libcall.la
test_harm_libcall_la_SOURCES = test/harm/call.c test/harm/call.h test/harm/common.h
test_harm_libcall_la_CPPFLAGS = $(HARM_CPPFLAGS)

HARM_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
HARM_LIBS = test/harm/libcall.la $(MPI_LIBS) -lpthread

check_PROGRAMS += test/harm/aliased_allgather
test_harm_aliased_allgather_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_aliased_allgather_LDADD = $(HARM_LIBS)

check_PROGRAMS += test/harm/differing_arguments
test_harm_differing_arguments_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_differing_arguments_LDADD = $(HARM_LIBS)

check_PROGRAMS += test/harm/every_collective
test_harm_every_collective_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_every_collective_LDADD = $(HARM_LIBS)

check_PROGRAMS += test/harm/fault_tolerance
test_harm_fault_tolerance_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_fault_tolerance_LDADD = $(HARM_LIBS)
test_harm_fault_tolerance_LDFLAGS = -export-dynamic

check_PROGRAMS += test/harm/few_tests
test_harm_few_tests_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_few_tests_LDADD = $(HARM_LIBS)

check_PROGRAMS += test/harm/gathers_ahead
test_harm_gathers_ahead_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_gathers_ahead_LDADD = $(HARM_LIBS)

check_PROGRAMS += test/harm/late_rank
test_harm_late_rank_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_late_rank_LDADD = $(HARM_LIBS)

check_PROGRAMS += test/harm/many_communicators
test_harm_many_communicators_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_many_communicators_LDADD = $(HARM_LIBS)

check_PROGRAMS += test/harm/many_requests
test_harm_many_requests_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_many_requests_LDADD = $(HARM_LIBS)

check_PROGRAMS += test/harm/op_on_records
test_harm_op_on_records_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_op_on_records_LDADD = $(HARM_LIBS)

check_PROGRAMS += test/harm/random_program
test_harm_random_program_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_random_program_LDADD = $(HARM_LIBS)

check_PROGRAMS += test/harm/refused_allgather
test_harm_refused_allgather_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_refused_allgather_LDADD = $(HARM_LIBS)

check_PROGRAMS += test/harm/short_allgatherv
test_harm_short_allgatherv_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_short_allgatherv_LDADD = $(HARM_LIBS)

check_PROGRAMS += test/harm/slow_rank
test_harm_slow_rank_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_slow_rank_LDADD = $(HARM_LIBS)

check_PROGRAMS += test/harm/small_stack
test_harm_small_stack_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_small_stack_LDADD = $(HARM_LIBS)

check_PROGRAMS += test/harm/threads_on_self
test_harm_threads_on_self_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_threads_on_self_LDADD = $(HARM_LIBS)

check_PROGRAMS += test/harm/unequal_blocks
test_harm_unequal_blocks_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_unequal_blocks_LDADD = $(HARM_LIBS)

check_PROGRAMS += test/harm/unwritten_buffers
test_harm_unwritten_buffers_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_unwritten_buffers_LDADD = $(HARM_LIBS)

EXTRA_DIST += test/harm/cases.py test/harm/with-own-ipc

check_PROGRAMS += test/harm/not_waiting
test_harm_not_waiting_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_not_waiting_LDADD = $(HARM_LIBS)

check_PROGRAMS += test/harm/in_background
test_harm_in_background_CPPFLAGS = $(HARM_CPPFLAGS)
test_harm_in_background_LDADD = $(HARM_LIBS) -ldl
