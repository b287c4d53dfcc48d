# SPDX-License-Identifier: BSD-3-Clause

if HAVE_VERBS
# The parts that need neither verbs nor MPI, which the unit tests link too.
noinst_LTLIBRARIES += libxgdr_pure.la
libxgdr_pure_la_CPPFLAGS = $(AM_CPPFLAGS) $(HWLOC_CPPFLAGS)
libxgdr_pure_la_CFLAGS = $(plugin_cflags)
libxgdr_pure_la_SOURCES = \
	mca/btl/xgdr/queue/attempt.h \
	mca/btl/xgdr/base/fifo.h \
	mca/btl/xgdr/net/address.c \
	mca/btl/xgdr/net/address.h \
	mca/btl/xgdr/net/affinity.c \
	mca/btl/xgdr/net/affinity.h \
	mca/btl/xgdr/net/budget.c \
	mca/btl/xgdr/net/budget.h \
	mca/btl/xgdr/net/site.c \
	mca/btl/xgdr/net/site.h \
	mca/btl/xgdr/queue/drain.c \
	mca/btl/xgdr/queue/machine.c \
	mca/btl/xgdr/queue/machine.h \
	mca/btl/xgdr/queue/receive.c \
	mca/btl/xgdr/queue/send.c \
	mca/btl/xgdr/queue/services.h \
	mca/btl/xgdr/queue/state.h \
	mca/btl/xgdr/queue/tables.h \
	mca/btl/xgdr/queue/transitions.c \
	mca/btl/xgdr/queue/transitions.h \
	mca/btl/xgdr/base/settings.h \
	mca/btl/xgdr/base/windows.h

plugin_LTLIBRARIES += mca_btl_xgdr.la
mca_btl_xgdr_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS) $(HWLOC_CPPFLAGS) $(VERBS_CPPFLAGS) \
	-idirafter $(top_srcdir)/mca/common/xhd/compat
mca_btl_xgdr_la_CFLAGS = $(plugin_cflags) $(MPI_CFLAGS)
mca_btl_xgdr_la_LIBADD = libxgdr_pure.la $(MPI_LIBS) $(HWLOC_LIBS) -ldl
mca_btl_xgdr_la_LDFLAGS = $(mca_coll_xhd_la_LDFLAGS)
mca_btl_xgdr_la_SOURCES = \
	mca/btl/xgdr/btl_xgdr.h \
	mca/btl/xgdr/btl_xgdr_component.c \
	mca/btl/xgdr/btl_xgdr_fragment.c \
	mca/btl/xgdr/btl_xgdr_module.c \
	mca/btl/xgdr/btl_xgdr_params.c \
	mca/btl/xgdr/btl_xgdr_params.h \
	mca/btl/xgdr/btl_xgdr_policy.c \
	mca/btl/xgdr/btl_xgdr_policy.h \
	mca/btl/xgdr/btl_xgdr_rdma.c \
	mca/btl/xgdr/btl_xgdr_report.c \
	mca/btl/xgdr/btl_xgdr_send.c \
	mca/btl/xgdr/base/clock.h \
	mca/btl/xgdr/device/gpudirect.h \
	mca/btl/xgdr/net/connect.c \
	mca/btl/xgdr/net/connect.h \
	mca/btl/xgdr/net/datagram.c \
	mca/btl/xgdr/net/datagram.h \
	mca/btl/xgdr/net/endpoint.c \
	mca/btl/xgdr/net/endpoint.h \
	mca/btl/xgdr/net/lock.c \
	mca/btl/xgdr/net/lock.h \
	mca/btl/xgdr/net/memory.c \
	mca/btl/xgdr/net/memory.h \
	mca/btl/xgdr/net/port.c \
	mca/btl/xgdr/net/port.h \
	mca/btl/xgdr/net/rail.c \
	mca/btl/xgdr/net/rail.h \
	mca/btl/xgdr/net/traffic.c \
	mca/btl/xgdr/net/traffic.h \
	mca/btl/xgdr/net/transport.c \
	mca/btl/xgdr/net/transport.h \
	mca/btl/xgdr/net/ucm.c \
	mca/btl/xgdr/net/ucm.h \
	mca/btl/xgdr/net/verbs.c \
	mca/btl/xgdr/net/verbs.h \
	mca/btl/xgdr/net/watcher.c \
	mca/btl/xgdr/net/watcher.h \
	mca/btl/xgdr/queue/channel.c \
	mca/btl/xgdr/queue/channel.h \
	mca/btl/xgdr/queue/pools.c \
	mca/btl/xgdr/queue/pools.h \
	mca/btl/xgdr/queue/queue.c \
	mca/btl/xgdr/queue/queue.h \
	mca/btl/xgdr/queue/services.c \
	mca/btl/xgdr/queue/stripes.c \
	mca/btl/xgdr/queue/stripes.h \
	mca/btl/xgdr/base/settings.c \
	mca/btl/xgdr/queue/xgdr_queues.h \
	mca/common/xhd/message.c \
	mca/common/xhd/modex.c \
	mca/common/xhd/params.c \
	mca/common/xhd/parse.c \
	mca/common/xhd/shim.c \
	mca/common/xhd/typos.c \
	$(gpu_sources)

if HAVE_CUDA
mca_btl_xgdr_la_SOURCES += \
	mca/btl/xgdr/device/cache.c \
	mca/btl/xgdr/device/path.c \
	mca/btl/xgdr/device/path.h \
	mca/btl/xgdr/device/self_test.c
else
mca_btl_xgdr_la_SOURCES += mca/btl/xgdr/device/no_cuda.c
endif
endif
