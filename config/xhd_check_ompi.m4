# SPDX-License-Identifier: BSD-3-Clause

# XHD_CHECK_OMPI
# Finds Open MPI and its development headers. Sets MPI_CFLAGS, MPI_LIBS, MPIFC, the conditional
# HAVE_FORTRAN and xhd_ompi_summary.
AC_DEFUN([XHD_CHECK_OMPI], [
    AC_ARG_WITH([ompi],
        [AS_HELP_STRING([--with-ompi=DIR], [where Open MPI is installed (default: by the PATH)])])
    AS_CASE([$with_ompi], [''|yes], [xhd_ompi_path=$PATH], [xhd_ompi_path=$with_ompi/bin])
    AC_PATH_PROGS([MPICC], [mpicc mpicc.openmpi], [], [$xhd_ompi_path])
    AC_PATH_PROGS([MPIFC], [mpifort mpifort.openmpi], [], [$xhd_ompi_path])

    xhd_ompi_version=$($MPICC --showme:version 2>/dev/null |
        sed -n 's/.*Open MPI \(@<:@0-9.@:>@*\).*/\1/p')
    AS_CASE([$xhd_ompi_version],
        [4.1.*], [],
        [''], [AC_MSG_ERROR([Open MPI's mpicc was not found: install libopenmpi-dev and openmpi-bin, or give --with-ompi=DIR])],
        [AC_MSG_ERROR([$MPICC is from Open MPI $xhd_ompi_version, and xhd needs 4.1: give --with-ompi=DIR])])

    # As system headers, so that their warnings are not taken for ours.
    for xhd_dir in $($MPICC --showme:incdirs); do
        MPI_CFLAGS="$MPI_CFLAGS -isystem $xhd_dir"
    done
    MPI_CFLAGS="$MPI_CFLAGS -pthread"
    MPI_LIBS=$($MPICC --showme:link)

    xhd_saved_CPPFLAGS=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $MPI_CFLAGS"
    AC_CHECK_HEADER([ompi/mca/coll/coll.h], [],
        [AC_MSG_ERROR([Open MPI $xhd_ompi_version has no development headers: install libopenmpi-dev, or build Open MPI with --with-devel-headers])],
        [#include "ompi_config.h"])
    CPPFLAGS=$xhd_saved_CPPFLAGS

    AC_SUBST([MPI_CFLAGS])
    AC_SUBST([MPI_LIBS])
    AM_CONDITIONAL([HAVE_FORTRAN], [test -n "$MPIFC" && $MPIFC --version >/dev/null 2>&1])
    xhd_ompi_summary="$xhd_ompi_version ($MPICC)"
])
