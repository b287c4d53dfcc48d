# SPDX-License-Identifier: BSD-3-Clause
#
# MPI programs that check their own results, and the support code that every MPI test links with:
# use $(TEST_MPI_CPPFLAGS) and $(TEST_MPI_LIBS).

TEST_MPI_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)/test/mpi $(MPI_CFLAGS) $(CUDA_CPPFLAGS)
TEST_MPI_LIBS = test/mpi/libsupport.la $(MPI_LIBS) -ldl -lpthread

check_LTLIBRARIES += test/mpi/libsupport.la
test_mpi_libsupport_la_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_libsupport_la_SOURCES = \
    test/mpi/support/arithmetic.c test/mpi/support/arithmetic.h \
    test/mpi/support/barrier.c test/mpi/support/barrier.h \
    test/mpi/support/buffer.c test/mpi/support/buffer.h \
    test/mpi/support/gpu.h \
    test/mpi/support/job.c test/mpi/support/job.h \
    test/mpi/support/movement.c test/mpi/support/movement.h \
    test/mpi/support/operation.c test/mpi/support/operation.h \
    test/mpi/support/plan.c test/mpi/support/plan.h \
    test/mpi/support/shape.c test/mpi/support/shape.h \
    test/mpi/support/side.c test/mpi/support/side.h \
    test/mpi/support/sweep.c test/mpi/support/sweep.h \
    test/mpi/support/tree.c test/mpi/support/tree.h
if HAVE_CUDA
test_mpi_libsupport_la_SOURCES += test/mpi/support/gpu.c
endif

check_PROGRAMS += test/mpi/sums
test_mpi_sums_SOURCES = test/mpi/sums.c
test_mpi_sums_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_sums_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/mpi/ops
test_mpi_ops_SOURCES = \
    test/mpi/ops.c \
    test/mpi/predefined.c test/mpi/predefined.h test/mpi/predefined_types.c \
    test/mpi/scalar.c test/mpi/scalar.h
test_mpi_ops_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_ops_LDADD = $(TEST_MPI_LIBS) -lm

check_PROGRAMS += test/mpi/user_ops
test_mpi_user_ops_SOURCES = test/mpi/user_ops.c
test_mpi_user_ops_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_user_ops_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/mpi/datatypes
test_mpi_datatypes_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_datatypes_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/mpi/scratch
test_mpi_scratch_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_scratch_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/mpi/long_sum
test_mpi_long_sum_SOURCES = test/mpi/long_sum.c
test_mpi_long_sum_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_long_sum_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/mpi/collectives
test_mpi_collectives_SOURCES = test/mpi/collectives.c
test_mpi_collectives_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_collectives_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/mpi/properties
test_mpi_properties_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_properties_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/mpi/checksums
test_mpi_checksums_SOURCES = test/mpi/checksums.c
test_mpi_checksums_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_checksums_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/mpi/nonblocking
test_mpi_nonblocking_SOURCES = test/mpi/nonblocking.c
test_mpi_nonblocking_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_nonblocking_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/mpi/persistent
test_mpi_persistent_SOURCES = test/mpi/persistent.c
test_mpi_persistent_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_persistent_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/mpi/stress
test_mpi_stress_SOURCES = test/mpi/stress.c
test_mpi_stress_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_stress_LDADD = $(TEST_MPI_LIBS)

if HAVE_FORTRAN
check_PROGRAMS += test/mpi/siblings
test_mpi_siblings_SOURCES =
test_mpi_siblings_DEPENDENCIES = $(top_srcdir)/test/mpi/siblings.f90
test_mpi_siblings_LINK = $(MKDIR_P) test/mpi && \
    $(MPIFC) -O1 -cpp -DALLREDUCE_INIT=$(ALLREDUCE_INIT) $(SANITIZER_FLAGS) \
    $(top_srcdir)/test/mpi/siblings.f90 -o $@
endif

EXTRA_DIST += test/mpi/siblings.f90 test/data/bench.csv test/data/checksums.txt \
    test/data/tuning.conf

if HAVE_CUDA
check_PROGRAMS += test/mpi/waits
test_mpi_waits_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_waits_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/mpi/costs
test_mpi_costs_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_costs_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/mpi/staging
test_mpi_staging_SOURCES = test/mpi/staging.c test/mpi/late_write.h
test_mpi_staging_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_staging_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/mpi/reduce_local
test_mpi_reduce_local_SOURCES = test/mpi/reduce_local.c test/mpi/late_write.h
test_mpi_reduce_local_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_reduce_local_LDADD = $(TEST_MPI_LIBS)

check_PROGRAMS += test/mpi/devices
test_mpi_devices_SOURCES = test/mpi/devices.c
test_mpi_devices_CPPFLAGS = $(TEST_MPI_CPPFLAGS)
test_mpi_devices_LDADD = $(TEST_MPI_LIBS)
endif
