# SPDX-License-Identifier: BSD-3-Clause

# XHD_CHECK_PACKAGE(NAME, VARIABLE, HEADER, LIBRARY, FUNCTION)
# Adds --with-NAME=DIR. Sets xhd_have_VARIABLE to yes or no, VARIABLE_CPPFLAGS and VARIABLE_LIBS.
# A package that was asked for and is missing is an error.
AC_DEFUN([XHD_CHECK_PACKAGE], [
    AC_ARG_WITH([$1], [AS_HELP_STRING([--with-$1=DIR], [where $1 is installed])],
        [xhd_with=$withval], [xhd_with=check])
    $2_LIBS=-l$4
    AS_CASE([$xhd_with], [yes|no|check], [],
        [$2_CPPFLAGS="-I$xhd_with/include"
         $2_LIBS="-L$xhd_with/lib64 -L$xhd_with/lib -l$4"
         AS_IF([test ! -d "$xhd_with/include"], [xhd_with_missing=yes])])

    xhd_have_$2=no
    xhd_saved_CPPFLAGS=$CPPFLAGS xhd_saved_LIBS=$LIBS
    CPPFLAGS="$CPPFLAGS $$2_CPPFLAGS" LIBS="$$2_LIBS $LIBS"
    AS_IF([test "$xhd_with" != no && test "$xhd_with_missing" != yes],
        [AC_CHECK_HEADER([$3], [AC_CHECK_FUNC([$5], [xhd_have_$2=yes])])])
    CPPFLAGS=$xhd_saved_CPPFLAGS LIBS=$xhd_saved_LIBS

    AS_CASE([$xhd_have_$2:$xhd_with], [yes:*|no:no|no:check], [],
        [AC_MSG_ERROR([--with-$1=$xhd_with: $3 or lib$4 was not found: install lib$4-dev, or name the folder that holds include/ and lib/])])
    AC_SUBST([$2_CPPFLAGS])
    AC_SUBST([$2_LIBS])
])
