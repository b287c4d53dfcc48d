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
EXTRA_DIST = autogen.sh config/modulefile.in config/prepare-ompi-source config/spack/repo.yaml \
	config/spack/packages/xhd/package.py \
	debian/changelog debian/control debian/copyright \
	debian/rules debian/source/format \
	$(srcdir)/test/*.py test/run test/sample.txt test/ompi-tarball test/with-conda test/with-cuobjdump test/driver-costs test/with-debian test/with-debian13 \
	test/with-debian-unstable test/with-hosts test/without-headers

# The back end for PyTorch, which pip installs.
EXTRA_DIST += python/pyproject.toml python/xhd/py.typed $(srcdir)/python/xhd/*.py \
	$(srcdir)/python/xhd/torch/*.py $(srcdir)/test/pytorch/*.py test/with-torch tools/torch_bench.py

dist_doc_DATA = CHANGELOG.md LICENSE README.md
manualdir = $(docdir)/docs
dist_manual_DATA = docs/architecture.md docs/gpu-programs.md docs/install.md docs/library.md \
	docs/parameters.md docs/performance.md docs/progress.md docs/pytorch.md docs/reliability.md \
	docs/testing.md docs/transport.md docs/troubleshooting.md docs/tuning.md docs/comparison.png

modulefiledir = $(datadir)/modulefiles/xhd
modulefile_DATA = $(PACKAGE_VERSION)
CLEANFILES += $(PACKAGE_VERSION)

fill_in = sed -e 's|@bindir[@]|$(bindir)|' -e 's|@libdir[@]|$(libdir)|' \
	-e 's|@includedir[@]|$(includedir)|' -e 's|@mandir[@]|$(mandir)|' -e 's|@prefix[@]|$(prefix)|' \
	-e 's|@plugindir[@]|$(plugindir)|' -e 's|@OMPI_VERSION[@]|$(OMPI_VERSION)|' \
	-e 's|@PACKAGE_VERSION[@]|$(PACKAGE_VERSION)|'

$(PACKAGE_VERSION): config/modulefile.in Makefile
	$(AM_V_GEN)$(fill_in) $(srcdir)/config/modulefile.in >$@

uninstall-hook:
	-rmdir '$(DESTDIR)$(manualdir)' '$(DESTDIR)$(docdir)' '$(DESTDIR)$(modulefiledir)' \
		'$(DESTDIR)$(cmakedir)'

include mca/Makefile.inc
include mca/btl/xgdr/Makefile.inc
include lib/Makefile.inc
include examples/Makefile.inc
include tools/Makefile.inc
include test/fake_cuda/Makefile.inc
include test/gpu_check/Makefile.inc
include test/harm/Makefile.inc
include test/job/Makefile.inc
include test/library/Makefile.inc
include test/mpi/Makefile.inc
include test/rdma/Makefile.inc
include test/threads/Makefile.inc
include test/unit/Makefile.inc

.PHONY: test-programs
test-programs: all
	$(MAKE) $(AM_MAKEFLAGS) $(check_PROGRAMS) $(check_LTLIBRARIES)

distclean-local:
	test ! -e ompi-source/recipe || rm -rf ompi-source

# A plugin that is named and does not fit the Open MPI that loads it says why, and ends the process.
.PHONY: check-layout
check-layout: all
	@for plugin in $(plugin_LTLIBRARIES:.la=); do \
		set -- $$(echo $$plugin | tr _ ' '); \
		! ldd -r .libs/$$plugin.so | grep 'undefined symbol' >&2 && \
		env OMPI_MCA_$$2=$$3 \
			OMPI_MCA_opal_mca_base_component_path='$(abs_builddir)/.libs:SYSTEM_DEFAULT' \
			'$(OMPI_INFO)' --parsable --param $$2 $$3 --level 9 | grep ":$$2_$$3_report:" >/dev/null || \
			{ echo "$$2/$$3 does not fit the Open MPI of $(OMPI_INFO)" >&2; exit 1; }; \
		echo "$$2/$$3 fits Open MPI $(OMPI_VERSION)"; \
	done

check-local: check-layout
	XHD_BUILD='$(abs_builddir)' '$(srcdir)/test/run' $(TESTFLAGS)

.PHONY: lint-flags
lint-flags:
	@echo -std=gnu11 -D_GNU_SOURCE -I$(abs_top_srcdir) -I$(abs_top_srcdir)/test/mpi \
		-I$(abs_top_srcdir)/include -I$(abs_builddir) $(MPI_CFLAGS) \
		$(CUDA_CPPFLAGS) $(NCCL_CPPFLAGS) $(HWLOC_CPPFLAGS) $(VERBS_CPPFLAGS) $(CMOCKA_CFLAGS) \
		-idirafter $(abs_top_srcdir)/mca/common/xhd/compat '-DXHD_DEVICE_IMAGE=""'
