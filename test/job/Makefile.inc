# SPDX-License-Identifier: BSD-3-Clause
#
# The programs behind test/test_job*.py and test/test_tools.py.

check_PROGRAMS += test/job/communicators test/job/huge test/job/misuse test/job/mpi_5 \
    test/job/placement test/job/set_up_faults test/job/traffic

test_job_communicators_SOURCES = test/job/communicators.c test/job/sums.h
test_job_communicators_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_job_communicators_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/job/hosts
test_job_hosts_SOURCES = test/job/hosts.c mca/common/xhd/hosts.c mca/common/xhd/message.c \
    mca/common/xhd/modex.c mca/common/xhd/shim.c
test_job_hosts_CPPFLAGS = $(TEST_MPI_CPPFLAGS) -idirafter $(top_srcdir)/mca/common/xhd/compat
test_job_hosts_CFLAGS = $(plugin_cflags)
test_job_hosts_LDADD = $(TEST_MPI_LIBS)
test_job_hosts_LDFLAGS = -Wl,--copy-dt-needed-entries

test_job_huge_SOURCES = test/job/huge.c
test_job_huge_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_job_huge_LDADD = $(TEST_MPI_LIBS)

test_job_misuse_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_job_misuse_LDADD = $(TEST_MPI_LIBS)

test_job_mpi_5_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_job_mpi_5_LDADD = $(TEST_MPI_LIBS)

test_job_set_up_faults_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_job_set_up_faults_LDADD = $(TEST_MPI_LIBS)
test_job_set_up_faults_LDFLAGS = -export-dynamic

test_job_placement_SOURCES = test/job/placement.c
test_job_placement_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_job_placement_LDADD = $(TEST_MPI_LIBS)

test_job_traffic_SOURCES = test/job/traffic.c test/job/sums.h
test_job_traffic_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_job_traffic_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/job/early_completion
test_job_early_completion_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_job_early_completion_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/job/stock_calls
test_job_stock_calls_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_job_stock_calls_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/job/wrapped
test_job_wrapped_SOURCES = test/job/wrapped.c test/job/sums.h
test_job_wrapped_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_job_wrapped_LDADD = $(TEST_MPI_LIBS)

# Libraries to preload. Without an -rpath libtool would build no shared object.
check_LTLIBRARIES += test/job/no_reach.la test/job/no_segments.la test/job/other_version.la test/job/wrong_allreduce.la
JOB_PRELOAD_LDFLAGS = -module -avoid-version -rpath /nowhere

test_job_no_reach_la_SOURCES = test/job/no_reach.c
test_job_no_reach_la_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_job_no_reach_la_LDFLAGS = $(JOB_PRELOAD_LDFLAGS)

test_job_no_segments_la_SOURCES = test/job/no_segments.c
test_job_no_segments_la_LDFLAGS = $(JOB_PRELOAD_LDFLAGS)

test_job_other_version_la_SOURCES = test/job/other_version.c
test_job_other_version_la_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_job_other_version_la_LDFLAGS = $(JOB_PRELOAD_LDFLAGS)

check_LTLIBRARIES += test/job/bench_spy.la
test_job_bench_spy_la_SOURCES = test/job/bench_spy.c
test_job_bench_spy_la_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_job_bench_spy_la_LDFLAGS = $(JOB_PRELOAD_LDFLAGS)

test_job_wrong_allreduce_la_SOURCES = test/job/wrong_allreduce.c
test_job_wrong_allreduce_la_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_job_wrong_allreduce_la_LDFLAGS = $(JOB_PRELOAD_LDFLAGS)

# One Fortran source, compiled and linked in one step for each binding. mpif.h declares no
# interfaces, so gfortran must be told to accept buffers of different types.
if HAVE_FORTRAN
check_PROGRAMS += test/job/mpif_h test/job/use_mpi test/job/use_mpi_f08
JOB_FORTRAN_SOURCE = $(top_srcdir)/test/job/caller.F90
JOB_FORTRAN_LINK = $(MKDIR_P) test/job && \
    $(MPIFC) -O1 $(SANITIZER_FLAGS) $(JOB_FORTRAN_SOURCE) -o $@

test_job_mpif_h_SOURCES =
test_job_mpif_h_DEPENDENCIES = $(JOB_FORTRAN_SOURCE)
test_job_mpif_h_LINK = $(JOB_FORTRAN_LINK) -DMPIF_H -fallow-argument-mismatch -w

test_job_use_mpi_SOURCES =
test_job_use_mpi_DEPENDENCIES = $(JOB_FORTRAN_SOURCE)
test_job_use_mpi_LINK = $(JOB_FORTRAN_LINK) -DUSE_MPI

test_job_use_mpi_f08_SOURCES =
test_job_use_mpi_f08_DEPENDENCIES = $(JOB_FORTRAN_SOURCE)
test_job_use_mpi_f08_LINK = $(JOB_FORTRAN_LINK) -DUSE_MPI_F08
endif

EXTRA_DIST += test/job/caller.F90 test/job/caller.py test/job/with-own-shm \
    test/job/cases.py

check_PROGRAMS += test/job/delay
