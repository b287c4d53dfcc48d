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
        [4.1.*], [ALLREDUCE_INIT=MPIX_Allreduce_init],
        [5.0.*], [ALLREDUCE_INIT=MPI_Allreduce_init
                  _XHD_CHECK_PMIX],
        [''], [AC_MSG_ERROR([Open MPI's mpicc was not found: install libopenmpi-dev and openmpi-bin, or give --with-ompi=DIR])],
        [AC_MSG_ERROR([$MPICC is from Open MPI $xhd_ompi_version, and xhd supports 4.1 and 5.0: install one of those, and give --with-ompi=DIR])])

    # As system headers, so that their warnings are not taken for ours.
    for xhd_dir in $($MPICC --showme:incdirs); do
        MPI_CFLAGS="$MPI_CFLAGS -isystem $xhd_dir"
    done
    MPI_CFLAGS="$MPI_CFLAGS -pthread"
    MPI_LIBS=$($MPICC --showme:link)

    xhd_saved_CPPFLAGS=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $MPI_CFLAGS -idirafter $srcdir/mca/common/xhd/compat"
    AC_CHECK_HEADER([ompi/mca/coll/coll.h], [],
        [AC_MSG_ERROR([Open MPI $xhd_ompi_version has no development headers: install libopenmpi-dev, or build Open MPI with --with-devel-headers])],
        [#include "ompi_config.h"])
    AS_CASE([$xhd_ompi_version], [5.*], [AC_CHECK_HEADER([pmix.h], [],
        [AC_MSG_ERROR([the headers of Open MPI's PMIx were not found: install libpmix-dev, or add the folder of pmix.pc to PKG_CONFIG_PATH])])])
    CPPFLAGS=$xhd_saved_CPPFLAGS

    AC_SUBST([MPI_CFLAGS])
    AC_SUBST([MPI_LIBS])
    AC_SUBST([ALLREDUCE_INIT])
    AC_SUBST([OMPI_VERSION], [$xhd_ompi_version])
    AM_CONDITIONAL([HAVE_FORTRAN], [test -n "$MPIFC" && $MPIFC --version >/dev/null 2>&1])
    xhd_ompi_summary="$xhd_ompi_version ($MPICC)"
])

# Open MPI 5's development headers include those of PMIx, which it may have installed beside them.
AC_DEFUN([_XHD_CHECK_PMIX], [
    xhd_ompi_pc=$(for xhd_dir in $($MPICC --showme:libdirs); do printf %s "$xhd_dir/pkgconfig:"; done)
    MPI_CFLAGS=$(PKG_CONFIG_PATH=$xhd_ompi_pc$PKG_CONFIG_PATH $PKG_CONFIG --cflags-only-I pmix 2>/dev/null |
        sed 's/\(^\| \)-I/ -isystem /g')
])

# XHD_CHOOSE_PLUGINDIR
# Follows XHD_CHECK_OMPI. Sets plugindir and xhd_plugindir_summary.
AC_DEFUN([XHD_CHOOSE_PLUGINDIR], [
    AC_ARG_WITH([plugindir], [AS_HELP_STRING([--with-plugindir=WHERE],
        [ompi for Open MPI's own folder, user for ~/.openmpi/components, or a folder (default: LIBDIR/openmpi)])])
    AS_CASE([$(echo "$with_plugindir" | tr A-Z a-z)],
        [''], [plugindir='${libdir}/openmpi'],
        [ompi], [plugindir=$("$(dirname "$MPICC")/ompi_info" --parsable --path pkglibdir | cut -d: -f3-)],
        [user], [plugindir=${HOME:+$HOME/.openmpi/components}],
        [/*], [plugindir=$with_plugindir],
        [AC_MSG_ERROR([--with-plugindir=$with_plugindir: give ompi, user or an absolute path])])
    AS_IF([test -z "$plugindir"],
        [AC_MSG_ERROR([--with-plugindir=$with_plugindir: that folder is not known here; give its path])])
    AC_SUBST([plugindir])
    xhd_plugindir_summary=$plugindir
    AS_IF([test -z "$with_plugindir"],
        [xhd_plugindir_summary='LIBDIR/openmpi (for plain mpirun, give --with-plugindir=ompi or user)'])
])
