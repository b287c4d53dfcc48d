# SPDX-License-Identifier: BSD-3-Clause

# XHD_CHECK_OMPI
# Finds Open MPI. Sets MPI_CFLAGS, MPI_LIBS, MPIFC, OMPI_INFO, the conditional HAVE_FORTRAN,
# xhd_ompi_include (the folder of mpi.h) and xhd_ompi_summary.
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
        [5.0.* | 6.0.*], [ALLREDUCE_INIT=MPI_Allreduce_init
                  _XHD_CHECK_PMIX],
        [''], [AC_MSG_ERROR([Open MPI's mpicc was not found: install libopenmpi-dev and openmpi-bin, or give --with-ompi=DIR])],
        [AC_MSG_ERROR([$MPICC is from Open MPI $xhd_ompi_version, and xhd supports 4.1, 5.0 and 6.0: install one of those, and give --with-ompi=DIR])])

    # As system headers, so that their warnings are not taken for ours.
    for xhd_dir in $($MPICC --showme:incdirs); do
        MPI_CFLAGS="$MPI_CFLAGS -isystem $xhd_dir"
        AS_IF([test -e "$xhd_dir/mpi.h"], [xhd_ompi_include=$xhd_dir])
    done
    MPI_CFLAGS="$MPI_CFLAGS -pthread"
    MPI_LIBS=$($MPICC --showme:link)

    AC_SUBST([OMPI_INFO], [$(dirname "$MPICC")/ompi_info])
    AC_SUBST([MPI_CFLAGS])
    AC_SUBST([MPI_LIBS])
    AC_SUBST([ALLREDUCE_INIT])
    AC_SUBST([OMPI_VERSION], [$xhd_ompi_version])
    AM_CONDITIONAL([HAVE_FORTRAN], [test -n "$MPIFC" && $MPIFC --version >/dev/null 2>&1 &&
        "$OMPI_INFO" --parsable --config 2>/dev/null | grep '^bindings:use_mpi_f08:yes' >/dev/null])
    xhd_ompi_summary="$xhd_ompi_version ($MPICC)"
])

# From 5.0 on, the development headers include those of PMIx. They should be those of the library
# that Open MPI loads, which on a cluster is seldom the system's.
AC_DEFUN([_XHD_CHECK_PMIX], [
    xhd_pmix_pc=$(ldd "$(dirname "$MPICC")/ompi_info" 2>/dev/null |
        sed -n 's|.*=> \(.*\)/libpmix\.so.*|\1/pkgconfig/pmix.pc|p')
    xhd_have_pmix=no
    AS_IF([xhd_pmix_flags=$($PKG_CONFIG --cflags-only-I "${xhd_pmix_pc:-pmix}" 2>/dev/null)],
        [xhd_have_pmix=yes
         MPI_CFLAGS=$(echo "$xhd_pmix_flags" | sed 's/\(^\| \)-I/ -isystem /g')])
])

# XHD_CHECK_OMPI_HEADERS
# Follows XHD_CHECK_OMPI and the check for hwloc. Finds the development headers, or makes them from
# Open MPI's source, and adds them to MPI_CFLAGS.
AC_DEFUN([XHD_CHECK_OMPI_HEADERS], [
    AC_ARG_WITH([ompi-source], [AS_HELP_STRING([--with-ompi-source=DIR|TARBALL],
        [the source of the same release, for an Open MPI that has no development headers])])
    AS_IF([test -n "$with_ompi_source" && test "$with_ompi_source" != no], [
        xhd_folders=$(CC=$CC CPPFLAGS="$CPPFLAGS $HWLOC_CPPFLAGS" \
            LDFLAGS="$LDFLAGS ${HWLOC_LIBS%-lhwloc}" \
            "$srcdir/config/prepare-ompi-source" "$with_ompi_source" "$OMPI_INFO" \
            "$xhd_ompi_include/mpi.h" ompi-source) || AS_EXIT([1])
        for xhd_dir in $xhd_folders; do
            AS_CASE([$xhd_have_pmix:$xhd_dir], [yes:*/3rd-party/openpmix*], [],
                [MPI_CFLAGS="$MPI_CFLAGS -isystem $xhd_dir"])
        done
        xhd_ompi_summary="$xhd_ompi_summary, with the headers of $with_ompi_source"
    ])

    xhd_tarball=openmpi-$xhd_ompi_version.tar.bz2
    xhd_saved_CPPFLAGS=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $MPI_CFLAGS -idirafter $srcdir/mca/common/xhd/compat"
    AC_CHECK_HEADER([ompi_config.h], [],
        [AC_MSG_ERROR([Open MPI $xhd_ompi_version has no development headers. If it is Debian's, install libopenmpi-dev. For any other, xhd needs the source of that release:
    curl -fLO https://download.open-mpi.org/release/open-mpi/v${xhd_ompi_version%.*}/$xhd_tarball
    $[]0 $ac_configure_args --with-ompi-source=$xhd_tarball
tools/quickstart takes the same option.])], [ ])
    AS_CASE([$xhd_ompi_version], [4.*], [], [AC_CHECK_HEADER([pmix.h], [],
        [AC_MSG_ERROR([the headers of Open MPI's PMIx were not found: install libpmix-dev, add -I with their folder to CPPFLAGS, or give --with-ompi-source])])])
    AC_CHECK_HEADER([ompi/mca/coll/coll.h], [],
        [AC_MSG_ERROR([Open MPI's development headers do not compile: config.log says why])],
        [#include "ompi_config.h"])
    CPPFLAGS=$xhd_saved_CPPFLAGS
])

# XHD_CHOOSE_PLUGINDIR
# Follows XHD_CHECK_OMPI. Sets plugindir and xhd_plugindir_summary.
AC_DEFUN([XHD_CHOOSE_PLUGINDIR], [
    AC_ARG_WITH([plugindir], [AS_HELP_STRING([--with-plugindir=WHERE],
        [ompi for Open MPI's own folder, user for ~/.openmpi/components, or a folder (default: LIBDIR/openmpi)])])
    AS_CASE([$(echo "$with_plugindir" | tr A-Z a-z)],
        [''], [plugindir='${libdir}/openmpi'],
        [ompi], [plugindir=$("$OMPI_INFO" --parsable --path pkglibdir | cut -d: -f3-)],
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
