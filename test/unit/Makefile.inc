# SPDX-License-Identifier: BSD-3-Clause

EXTRA_DIST += test/unit/unit.h

if HAVE_CMOCKA
unit_cflags = $(AM_CFLAGS) $(CMOCKA_CFLAGS)
unit_libs = libxhd_pure.la $(CMOCKA_LIBS)

check_PROGRAMS += test/unit/algorithm_test
test_unit_algorithm_test_SOURCES = test/unit/algorithm_test.c test/unit/simulator.c \
	test/unit/simulator.h
test_unit_algorithm_test_CFLAGS = $(unit_cflags)
test_unit_algorithm_test_LDADD = $(unit_libs)

check_PROGRAMS += test/unit/placement_test
test_unit_placement_test_CFLAGS = $(unit_cflags)
test_unit_placement_test_LDADD = $(unit_libs)

check_PROGRAMS += test/unit/route_test
test_unit_route_test_CFLAGS = $(unit_cflags)
test_unit_route_test_LDADD = $(unit_libs)

check_PROGRAMS += test/unit/kernels_test
test_unit_kernels_test_CFLAGS = $(unit_cflags)
test_unit_kernels_test_LDADD = $(unit_libs)

check_PROGRAMS += test/unit/distance_test
test_unit_distance_test_SOURCES = test/unit/distance_test.c tools/bench/distance.c
test_unit_distance_test_CFLAGS = $(unit_cflags)
test_unit_distance_test_LDADD = $(CMOCKA_LIBS)

check_PROGRAMS += test/unit/halves_test
test_unit_halves_test_CFLAGS = $(unit_cflags)
test_unit_halves_test_LDADD = $(unit_libs) -lm

check_PROGRAMS += test/unit/parse_test
test_unit_parse_test_CFLAGS = $(unit_cflags)
test_unit_parse_test_LDADD = $(unit_libs)

check_PROGRAMS += test/unit/shared_test
test_unit_shared_test_SOURCES = test/unit/shared_test.c mca/coll/xhd/node/shared.c
test_unit_shared_test_CFLAGS = $(unit_cflags)
test_unit_shared_test_LDADD = $(CMOCKA_LIBS)

check_PROGRAMS += test/unit/stamp_test
test_unit_stamp_test_CFLAGS = $(unit_cflags)
test_unit_stamp_test_LDADD = $(CMOCKA_LIBS)

check_PROGRAMS += test/unit/start_order_test
test_unit_start_order_test_SOURCES = test/unit/start_order_test.c \
	mca/coll/xhd/executor/start_order.c
test_unit_start_order_test_CFLAGS = $(unit_cflags) $(MPI_CFLAGS) \
	-idirafter $(top_srcdir)/mca/common/xhd/compat
test_unit_start_order_test_LDADD = $(CMOCKA_LIBS) $(MPI_LIBS)

if HAVE_VERBS
check_PROGRAMS += test/unit/xgdr_machine_test
test_unit_xgdr_machine_test_SOURCES = test/unit/xgdr_machine_test.c test/unit/xgdr_world.c \
	test/unit/xgdr_world.h
test_unit_xgdr_machine_test_CFLAGS = $(unit_cflags)
test_unit_xgdr_machine_test_LDADD = libxgdr_pure.la $(CMOCKA_LIBS)

check_PROGRAMS += test/unit/xgdr_ports_test
test_unit_xgdr_ports_test_CFLAGS = $(unit_cflags) $(HWLOC_CPPFLAGS)
test_unit_xgdr_ports_test_LDADD = libxgdr_pure.la $(CMOCKA_LIBS) $(HWLOC_LIBS)

check_PROGRAMS += test/unit/xgdr_budget_test test/unit/xgdr_site_test
test_unit_xgdr_budget_test_CFLAGS = $(unit_cflags)
test_unit_xgdr_budget_test_LDADD = libxgdr_pure.la $(CMOCKA_LIBS)
test_unit_xgdr_site_test_CFLAGS = $(unit_cflags)
test_unit_xgdr_site_test_LDADD = libxgdr_pure.la $(unit_libs)
endif
endif
