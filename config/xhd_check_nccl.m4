# SPDX-License-Identifier: BSD-3-Clause

# XHD_CHECK_NCCL
# Finds NCCL, which only tools/gpu-check's benchmark links, on the compiler's paths or in the CUDA
# Toolkit. Sets NCCL_CPPFLAGS, NCCL_LIBS and the conditional HAVE_NCCL. Follows XHD_CHECK_CUDA.
AC_DEFUN([XHD_CHECK_NCCL], [
    xhd_nccl_CPPFLAGS=$CPPFLAGS xhd_nccl_LDFLAGS=$LDFLAGS xhd_cuda_libraries=
    AS_IF([test $xhd_have_cuda = 1], [
        AS_IF([test -n "$CUDA_CPPFLAGS"],
            [xhd_cuda_libraries="-L$(dirname "$xhd_cuda_include")/lib64"])
    ], [with_nccl=no])
    CPPFLAGS="$CPPFLAGS $CUDA_CPPFLAGS" LDFLAGS="$LDFLAGS $xhd_cuda_libraries"
    XHD_CHECK_PACKAGE([nccl], [NCCL], [nccl.h], [nccl], [ncclAllReduce])
    CPPFLAGS=$xhd_nccl_CPPFLAGS LDFLAGS=$xhd_nccl_LDFLAGS
    NCCL_LIBS="$NCCL_LIBS $xhd_cuda_libraries"
    AM_CONDITIONAL([HAVE_NCCL], [test $xhd_have_NCCL = yes])
])
