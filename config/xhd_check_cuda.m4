# SPDX-License-Identifier: BSD-3-Clause

# XHD_CHECK_CUDA
# Finds the CUDA Toolkit. Sets NVCC, NVCC_ARCH_FLAGS, CUDA_CPPFLAGS, the macro XHD_HAVE_CUDA, the
# conditional HAVE_CUDA and xhd_cuda_summary. Nothing is linked: the driver is loaded at run time.
AC_DEFUN([XHD_CHECK_CUDA], [
    AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda=DIR],
        [where the CUDA Toolkit is installed (default: by the PATH, then /usr/local/cuda)])])
    AC_ARG_WITH([cuda-arch], [AS_HELP_STRING([--with-cuda-arch=LIST],
        [GPU architectures, such as 80,90 (default: each generation from 70 that nvcc knows)])])

    AS_CASE([$with_cuda],
        [no], [NVCC=],
        [''|yes], [AC_PATH_PROG([NVCC], [nvcc], [], [$PATH:/usr/local/cuda/bin])],
        [AC_PATH_PROG([NVCC], [nvcc], [], [$with_cuda/bin])])

    xhd_have_cuda=0
    AS_IF([test -n "$NVCC"], [
        xhd_cuda_include=$(dirname "$(dirname "$(realpath "$NVCC")")")/include
        AS_IF([test "$xhd_cuda_include" != /usr/include],
            [CUDA_CPPFLAGS="-isystem $xhd_cuda_include"])
        xhd_saved_CPPFLAGS=$CPPFLAGS
        CPPFLAGS="$CPPFLAGS $CUDA_CPPFLAGS"
        AC_CHECK_HEADER([cudaTypedefs.h], [xhd_have_cuda=1])
        CPPFLAGS=$xhd_saved_CPPFLAGS
    ])

    AS_CASE([$xhd_have_cuda:$with_cuda],
        [1:*], [_XHD_CUDA_ARCHITECTURES
                xhd_cuda_summary="yes ($NVCC; architectures$xhd_cuda_archs, and PTX)"],
        [0:|0:no], [xhd_cuda_summary='no: host buffers only (for device buffers, install the CUDA Toolkit or give --with-cuda=DIR)'],
        [AC_MSG_ERROR([--with-cuda=$with_cuda: bin/nvcc or include/cudaTypedefs.h was not found: install the CUDA Toolkit (11.4 or newer), or build --without-cuda])])

    AC_SUBST([CUDA_CPPFLAGS])
    AC_SUBST([NVCC_ARCH_FLAGS])
    AC_DEFINE_UNQUOTED([XHD_HAVE_CUDA], [$xhd_have_cuda], [1 if device buffers are supported])
    AM_CONDITIONAL([HAVE_CUDA], [test $xhd_have_cuda = 1])
])

# Machine code for each architecture, and PTX of the oldest, which every later GPU can compile.
AC_DEFUN([_XHD_CUDA_ARCHITECTURES], [
    xhd_cuda_known=" $(echo $($NVCC --list-gpu-code | sed 's/sm_//')) "
    xhd_cuda_wanted=$(echo "${with_cuda_arch:-70 75 80 90 100 120}" | tr 'A-Z, ' 'a-z\n\n' |
        sed 's/^sm_//; s/\.//' | sort -nu)
    for xhd_arch in $xhd_cuda_wanted; do
        AS_CASE([$xhd_cuda_known],
            [*" $xhd_arch "*], [],
            [test -n "$with_cuda_arch" || continue
             AC_MSG_ERROR([--with-cuda-arch: $NVCC does not know $xhd_arch; it knows$xhd_cuda_known])])
        AS_IF([test -z "$xhd_cuda_archs"],
            [NVCC_ARCH_FLAGS="-gencode arch=compute_$xhd_arch,code=compute_$xhd_arch"])
        NVCC_ARCH_FLAGS="$NVCC_ARCH_FLAGS -gencode arch=compute_$xhd_arch,code=sm_$xhd_arch"
        xhd_cuda_archs="$xhd_cuda_archs $xhd_arch"
    done
])
