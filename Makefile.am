# SPDX-License-Identifier: BSD-3-Clause
ACLOCAL_AMFLAGS = -I config

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)
AM_CFLAGS = -std=gnu11 -ffp-contract=off $(WARN_CFLAGS) $(SANITIZER_FLAGS)
AM_CXXFLAGS = -ffp-contract=off $(SANITIZER_FLAGS)

bin_PROGRAMS =
check_PROGRAMS =
check_LTLIBRARIES =
noinst_LTLIBRARIES =
CLEANFILES =
EXTRA_DIST = LICENSE README.md autogen.sh docs

include mca/Makefile.inc
include mca/btl/xgdr/Makefile.inc
include lib/Makefile.inc
include examples/Makefile.inc
include tools/Makefile.inc
include test/fake_cuda/Makefile.inc
include test/job/Makefile.inc
include test/library/Makefile.inc
include test/mpi/Makefile.inc
include test/rdma/Makefile.inc
include test/threads/Makefile.inc
include test/unit/Makefile.inc

.PHONY: test-programs
test-programs: all
	$(MAKE) $(AM_MAKEFLAGS) $(check_PROGRAMS) $(check_LTLIBRARIES)

check-local:
	XHD_BUILD='$(abs_builddir)' '$(srcdir)/test/run'

.PHONY: lint-flags
lint-flags:
	@echo -std=gnu11 -D_GNU_SOURCE -I$(abs_top_srcdir) -I$(abs_top_srcdir)/test/mpi \
		-I$(abs_top_srcdir)/include -I$(abs_builddir) $(MPI_CFLAGS) \
		$(CUDA_CPPFLAGS) $(HWLOC_CPPFLAGS) $(VERBS_CPPFLAGS) $(CMOCKA_CFLAGS) \
		-idirafter $(abs_top_srcdir)/mca/common/xhd/compat '-DXHD_DEVICE_IMAGE=""'
