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

# XHD_GCC_FLAG(VARIABLE, FLAG) substitutes an option that clang lacks, and does not need.
AC_DEFUN([XHD_GCC_FLAG], [
    xhd_saved_CFLAGS=$CFLAGS
    CFLAGS="$CFLAGS -Werror $2"
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([int unused;])], [$1=$2])
    CFLAGS=$xhd_saved_CFLAGS
    AC_SUBST([$1])])

# At -O2, gcc vectorizes only the loops that need no remainder.
XHD_GCC_FLAG([VECTOR_CFLAGS], [-fvect-cost-model=dynamic])

# On x86, gcc clears and copies structures with string instructions, whose start takes a tenth of a
# short call's time.
XHD_GCC_FLAG([STRING_CFLAGS], [-mstringop-strategy=libcall])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WARN_CFLAGS="$WARN_CFLAGS -Werror"])

AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers], [build with AddressSanitizer and UBSan])])
AS_IF([test "$enable_sanitizers" = yes],
    [SANITIZER_FLAGS='-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer'])
AC_SUBST([SANITIZER_FLAGS])

XHD_CHECK_OMPI
XHD_CHOOSE_PLUGINDIR
XHD_CHECK_CUDA
XHD_CHECK_NCCL

# An hwloc beside mpi.h is the one that Open MPI loads.
AS_IF([test -z "$with_hwloc" && test -e "$xhd_ompi_include/hwloc.h"],
    [with_hwloc=$(dirname "$xhd_ompi_include")])
XHD_CHECK_PACKAGE([hwloc], [HWLOC], [hwloc.h], [hwloc], [hwloc_topology_set_components])
AS_IF([test "$xhd_have_HWLOC" = yes],
    [AC_DEFINE([XHD_HAVE_HWLOC], [1], [Whether hwloc places the progress thread])], [HWLOC_LIBS=])

# Only the headers are used: btl/xgdr loads the library at run time.
XHD_CHECK_PACKAGE([rdma-core], [VERBS], [infiniband/verbs.h], [ibverbs], [ibv_is_fork_initialized])
AS_CASE([$xhd_have_VERBS:$xhd_have_HWLOC],
    [yes:yes], [xhd_xgdr_summary=yes],
    [yes:no], [xhd_xgdr_summary='no (install libhwloc-dev, or give --with-hwloc=DIR)'],
    [xhd_xgdr_summary='no (install libibverbs-dev 35 or newer, or give --with-rdma-core=DIR)'])
AM_CONDITIONAL([HAVE_VERBS], [test "$xhd_xgdr_summary" = yes])

# Last, since it may take minutes.
XHD_CHECK_OMPI_HEADERS

PKG_CHECK_MODULES([CMOCKA], [cmocka],
    [xhd_unit_summary=yes], [xhd_unit_summary='no (install libcmocka-dev)'])
# cmocka 2 deprecates checks whose successors cmocka 1 lacks.
CMOCKA_CFLAGS="$CMOCKA_CFLAGS -DCMOCKA_DISABLE_DEPRECATION_WARNINGS"
AM_CONDITIONAL([HAVE_CMOCKA], [test "$xhd_unit_summary" = yes])

AC_CONFIG_FILES([Makefile lib/xhd.pc])
AC_CONFIG_LINKS([tools/xhd-info:tools/info/xhd_info.py])
AC_OUTPUT

cat <<SUMMARY

xhd $PACKAGE_VERSION
  Open MPI:     $xhd_ompi_summary
  CUDA Toolkit: $xhd_cuda_summary
  btl/xgdr:     $xhd_xgdr_summary
  Unit tests:   $xhd_unit_summary
  Prefix:       $prefix
  Plugins:      $xhd_plugindir_summary

SUMMARY
