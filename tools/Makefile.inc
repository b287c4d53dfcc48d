# SPDX-License-Identifier: BSD-3-Clause
# The benchmark and the scripts that come with the sources.

bin_PROGRAMS += tools/xhd-bench
tools_xhd_bench_SOURCES = \
    tools/bench/buffer.c tools/bench/buffer.h \
    tools/bench/collective.c tools/bench/collective.h \
    tools/bench/main.c \
    tools/bench/options.c tools/bench/options.h \
    tools/bench/pattern.c tools/bench/pattern.h
tools_xhd_bench_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
tools_xhd_bench_LDADD = $(MPI_LIBS) -ldl

EXTRA_DIST += tools/check tools/common.sh tools/gpu-check tools/install-packages tools/lint \
	tools/quickstart tools/race
