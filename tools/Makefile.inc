# SPDX-License-Identifier: BSD-3-Clause
# The benchmark and the scripts that come with the sources.

bin_PROGRAMS += tools/xhd-bench
tools_xhd_bench_SOURCES = \
    tools/bench/buffer.c tools/bench/buffer.h \
    tools/bench/call.c tools/bench/call.h \
    tools/bench/collective.c tools/bench/collective.h \
    tools/bench/distance.c tools/bench/distance.h \
    tools/bench/floor.c tools/bench/floor.h \
    tools/bench/gap.c tools/bench/gap.h \
    tools/bench/layout.c tools/bench/layout.h \
    tools/bench/main.c \
    tools/bench/options.c tools/bench/options.h \
    tools/bench/pattern.c tools/bench/pattern.h \
    tools/bench/probe.c tools/bench/probe.h \
    tools/bench/timing.c tools/bench/timing.h \
    tools/bench/world.c tools/bench/world.h
tools_xhd_bench_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
tools_xhd_bench_LDADD = libxhd_static.la $(MPI_LIBS) -ldl

bin_PROGRAMS += tools/xhd-tune
tools_xhd_tune_SOURCES = tools/tune/main.c tools/tune/trial.c tools/tune/trial.h tools/plugin.h \
    tools/bench/buffer.c tools/bench/call.c tools/bench/collective.c tools/bench/layout.c \
    tools/bench/pattern.c mca/common/xhd/parse.c
tools_xhd_tune_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
tools_xhd_tune_LDADD = libxhd_static.la $(MPI_LIBS) -ldl -lm

# configure links tools/xhd-info to its source. It runs the programs that lie beside it.
bin_SCRIPTS = tools/xhd-info
bin_PROGRAMS += tools/xhd-explain
tools_xhd_explain_SOURCES = tools/info/explain.c
tools_xhd_explain_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
tools_xhd_explain_LDADD = $(MPI_LIBS) -ldl

dist_man_MANS = docs/man/xhd.7 docs/man/xhd-bench.1 docs/man/xhd-info.1 docs/man/xhd-tune.1

noinst_PROGRAMS = tools/xhd-scale
tools_xhd_scale_SOURCES = tools/scale/main.c tools/scale/model.c tools/scale/model.h
tools_xhd_scale_LDADD = libxhd_pure.la -lm

# The programs of tools/gpu-check. As for the examples, the stand-in driver only gives the linker
# the names.
if HAVE_CUDA
check_PROGRAMS += tools/gpu/ipc-mapping
tools_gpu_ipc_mapping_SOURCES = tools/gpu/ipc_mapping.c tools/bench/buffer.c tools/bench/world.c
tools_gpu_ipc_mapping_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS) $(CUDA_CPPFLAGS)
tools_gpu_ipc_mapping_LDADD = test/fake_cuda/libcuda.so.1 $(MPI_LIBS) -ldl
endif

if HAVE_NCCL
check_PROGRAMS += tools/gpu/nccl-bench
tools_gpu_nccl_bench_SOURCES = tools/gpu/nccl_allreduce.c
tools_gpu_nccl_bench_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS) $(CUDA_CPPFLAGS) $(NCCL_CPPFLAGS)
tools_gpu_nccl_bench_LDADD = $(tools_xhd_bench_OBJECTS) libxhd_static.la \
    test/fake_cuda/libcuda.so.1 $(NCCL_LIBS) $(MPI_LIBS) -ldl
EXTRA_tools_gpu_nccl_bench_DEPENDENCIES = $(tools_xhd_bench_OBJECTS)
endif

EXTRA_DIST += tools/check tools/check-release tools/common.sh tools/compare tools/contestants.py \
	tools/fabric-check tools/gloo_bench.py tools/gpu-check tools/install-packages tools/layers \
	tools/libraries.py tools/lint tools/plots.py tools/quickstart tools/racing.py tools/standings.py
