# SPDX-License-Identifier: BSD-3-Clause
#
# MPI programs that check their own results, and the support code that every MPI test links with:
# use $(TEST_MPI_CPPFLAGS) and $(TEST_MPI_LIBS).

TEST_MPI_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)/test/mpi $(MPI_CFLAGS) $(CUDA_CPPFLAGS)
TEST_MPI_LIBS = test/mpi/libsupport.la $(MPI_LIBS) -ldl -lpthread

check_LTLIBRARIES += test/mpi/libsupport.la
test_mpi_libsupport_la_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_libsupport_la_SOURCES = \
    test/mpi/support/buffer.c test/mpi/support/buffer.h \
    test/mpi/support/gpu.h \
    test/mpi/support/job.c test/mpi/support/job.h \
    test/mpi/support/sweep.c test/mpi/support/sweep.h \
    test/mpi/support/tree.c test/mpi/support/tree.h
if HAVE_CUDA
test_mpi_libsupport_la_SOURCES += test/mpi/support/gpu.c
endif
