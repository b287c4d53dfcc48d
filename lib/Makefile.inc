# SPDX-License-Identifier: BSD-3-Clause
# libxhd, the optional library.

include_HEADERS = include/xhd.h include/xhd.f90
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = lib/xhd.pc

cmakedir = $(libdir)/cmake/xhd
cmake_DATA = lib/xhd-config.cmake lib/xhd-config-version.cmake
CLEANFILES += $(cmake_DATA)
EXTRA_DIST += $(cmake_DATA:=.in)

$(cmake_DATA): $(cmake_DATA:=.in) Makefile
	$(AM_V_GEN)$(MKDIR_P) lib && $(fill_in) $(srcdir)/$@.in >$@

# Tests and examples link this one, so that each is one plain file that runs wherever it is copied.
noinst_LTLIBRARIES += libxhd_static.la
libxhd_static_la_SOURCES = lib/arithmetic.c lib/handles.c lib/internal.h lib/plugin.c
libxhd_static_la_CFLAGS = $(vector_cflags) $(MPI_CFLAGS)

# MPI holds pointers to its functions until MPI_Finalize, so dlclose must not unload it.
lib_LTLIBRARIES = libxhd.la
libxhd_la_SOURCES =
libxhd_la_LIBADD = libxhd_static.la $(MPI_LIBS) -ldl -lpthread
libxhd_la_LDFLAGS = -version-info 0:0:0 -Wl,-z,nodelete
