# SPDX-License-Identifier: BSD-3-Clause
# The programs behind test/test_library.py.

EXTRA_DIST += test/library/caller.cc

library_test_cppflags = $(TEST_MPI_CPPFLAGS) -I$(top_srcdir)/include
library_test_libs = libxhd_static.la $(TEST_MPI_LIBS) -lm

check_PROGRAMS += test/library/halves
test_library_halves_SOURCES = test/library/halves.c test/library/oracle.h
test_library_halves_CPPFLAGS = $(library_test_cppflags)
test_library_halves_LDADD = $(library_test_libs)

check_PROGRAMS += test/library/plain
test_library_plain_CPPFLAGS = $(library_test_cppflags)
test_library_plain_LDADD = $(library_test_libs)

if HAVE_CUDA
check_PROGRAMS += test/library/capture
test_library_capture_CPPFLAGS = $(library_test_cppflags)
test_library_capture_LDADD = $(library_test_libs)

check_PROGRAMS += test/library/streams
test_library_streams_CPPFLAGS = $(library_test_cppflags)
test_library_streams_LDADD = $(library_test_libs)
endif
