# SPDX-License-Identifier: BSD-3-Clause
AC_PREREQ([2.69])
m4_define([xhd_major], [0])
m4_define([xhd_minor], [1])
m4_define([xhd_patch], [0])
AC_INIT([xhd], [xhd_major.xhd_minor.xhd_patch])
AC_DEFINE([XHD_MAJOR], [xhd_major], [First part of the version])
AC_DEFINE([XHD_MINOR], [xhd_minor], [Second part of the version])
AC_DEFINE([XHD_PATCH], [xhd_patch], [Third part of the version])
AC_DEFINE([XHD_VERSION], ["AC_PACKAGE_VERSION"], [The version as text])
AC_CONFIG_SRCDIR([mca/coll/xhd/reduce/table.h])
AC_CONFIG_AUX_DIR([config/aux])
AC_CONFIG_MACRO_DIRS([config])
# Sources include only the second, since the first would clash with Open MPI's own PACKAGE macros.
AC_CONFIG_HEADERS([autoconf.h xhd_config.h:config/xhd_config.h.in])
AM_INIT_AUTOMAKE([foreign subdir-objects no-define -Wall])
AM_SILENT_RULES([yes])

AC_CANONICAL_HOST
AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

AM_CONDITIONAL([X86_64], [test "$host_cpu" = x86_64])
AC_SUBST([WARN_CFLAGS], ['-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes'])

AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers], [build with AddressSanitizer and UBSan])])
AS_IF([test "$enable_sanitizers" = yes],
    [SANITIZER_FLAGS='-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer'])
AC_SUBST([SANITIZER_FLAGS])

XHD_CHECK_OMPI
XHD_CHOOSE_PLUGINDIR
XHD_CHECK_CUDA

XHD_CHECK_PACKAGE([hwloc], [HWLOC], [hwloc.h], [hwloc], [hwloc_topology_load])
AS_IF([test "$xhd_have_HWLOC" = no],
    [AC_MSG_ERROR([hwloc was not found: install libhwloc-dev (hwloc-devel), or give --with-hwloc=DIR])])

# Only the headers are used: btl/xgdr loads the library at run time.
XHD_CHECK_PACKAGE([rdma-core], [VERBS], [infiniband/verbs.h], [ibverbs], [ibv_is_fork_initialized])
AS_IF([test "$xhd_have_VERBS" = yes],
    [xhd_verbs_summary='yes (btl/xgdr is built)'],
    [xhd_verbs_summary='no (btl/xgdr is left out; install libibverbs-dev 35 or newer)'])
AM_CONDITIONAL([HAVE_VERBS], [test "$xhd_have_VERBS" = yes])

PKG_CHECK_MODULES([CMOCKA], [cmocka],
    [xhd_unit_summary=yes], [xhd_unit_summary='no (install libcmocka-dev)'])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$xhd_unit_summary" = yes])

AC_CONFIG_FILES([Makefile lib/xhd.pc])
AC_CONFIG_LINKS([tools/xhd-info:tools/info/xhd_info.py])
AC_OUTPUT

cat <<SUMMARY

xhd $PACKAGE_VERSION
  Open MPI:     $xhd_ompi_summary
  CUDA Toolkit: $xhd_cuda_summary
  hwloc:        yes
  rdma-core:    $xhd_verbs_summary
  Unit tests:   $xhd_unit_summary
  Prefix:       $prefix
  Plugins:      $xhd_plugindir_summary

SUMMARY
