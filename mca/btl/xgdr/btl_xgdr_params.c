/* SPDX-License-Identifier: BSD-3-Clause */
/* The one table of parameters. */
#include "mca/btl/xgdr/btl_xgdr_params.h"

#include <inttypes.h>

#include "mca/btl/xgdr/base/settings.h"
#include "mca/btl/xgdr/net/address.h"
#include "mca/common/xhd/params.h"
#include "mca/common/xhd/shim.h"

#define ROW(member, text, info)                                          \
    .name = #member, .value = &xgdr_settings.member, .fallback = (text), \
    .level = OPAL_INFO_LVL_##info
#define NUMBER(low, high) .syntax = {.kind = XHD_NUMBER, .least = (low), .most = (high)}
#define AUTO_OR_UP_TO(high) .syntax = {.kind = XHD_NUMBER, .most = (high), .words = auto_words}
#define WORDS(list) .syntax = {.kind = XHD_WORD, .words = (list)}

/* clang-format off */
static const xhd_word_t auto_words[] = {{"auto", XGDR_AUTO}, {0}};
static const xhd_word_t route_words[] = {{"auto", XGDR_AUTO}, XHD_SWITCH_WORDS, {0}};
static const xhd_word_t report_words[] = {XHD_SWITCH_WORDS, {"all", MCA_BTL_XGDR_REPORT_ALL}, {0}};
static const xhd_word_t mtu_words[] = {
    {"auto", 4096}, {"256", 256}, {"512", 512}, {"1024", 1024}, {"2048", 2048}, {"4096", 4096},
    {"1k", 1024}, {"2k", 2048}, {"4k", 4096}, {0}};
static const xhd_word_t rendezvous_words[] = {
    {"get", XGDR_BY_GET}, {"put", XGDR_BY_PUT}, {"copy", XGDR_BY_COPY}, {0}};
static const xhd_word_t gpudirect_words[] = {
    {"auto", XGDR_AUTO}, {"dmabuf", XGDR_DMA_BUF}, {"dma-buf", XGDR_DMA_BUF},
    {"peermem", XGDR_PEERMEM}, {"off", XGDR_STAGING}, {"0", XGDR_STAGING}, {0}};

static const xhd_parameter_t parameters[] = {
    {ROW(report, "0", 1), WORDS(report_words),
     .help = "At MPI_Finalize, print the rails, the counters and why a faster path did not run: 1 "
             "on rank 0, all on every rank"},
    {.name = "devices", .text = &xgdr_settings.devices, .fallback = "", .level = OPAL_INFO_LVL_1,
     .help = "The devices or ports to use, such as mlx5_0,mlx5_1:2, or with ^ in front those to "
             "leave out; all if empty"},
    {ROW(max_rails, "4", 2), NUMBER(1, XGDR_MAX_RAILS),
     .help = "Most ports that a process uses, the nearest first"},
    {ROW(gid_index, "auto", 2), AUTO_OR_UP_TO(UINT8_MAX),
     .help = "Entry of the port's GID table; auto prefers RoCE v2, routable, IPv4"},
    {ROW(mtu, "auto", 2), WORDS(mtu_words),
     .help = "Most bytes in a packet; a connection uses the least of this, both ports' "
             "MTUs and the path's"},
    {ROW(gpudirect, "auto", 2), WORDS(gpudirect_words),
     .help = "How device memory is registered: dmabuf, peermem, auto for the first of these that "
             "passes its self-test, or off. What is not registered is staged"},
    {ROW(pkey, "auto", 3), AUTO_OR_UP_TO(UINT16_MAX),
     .help = "Partition key, such as 0x8012; auto takes UCX_IB_PKEY, or else the port's first "
             "partition of which it is a full member"},
    {ROW(global_route, "auto", 3), WORDS(route_words),
     .help = "Whether InfiniBand packets carry a global route; auto adds it if either port "
             "requires it. RoCE packets always do"},
    {ROW(service_level, "auto", 3), AUTO_OR_UP_TO(15),
     .help = "Service level of all packets; auto takes UCX_IB_SL, NCCL_IB_SL or 0"},
    {ROW(traffic_class, "auto", 3), AUTO_OR_UP_TO(UINT8_MAX),
     .help = "Traffic class of packets with a global route; auto takes UCX_IB_TRAFFIC_CLASS, "
             "NCCL_IB_TC, the kernel's setting for the port, or 0"},
    {ROW(timeout, "20", 3), NUMBER(1, 31),
     .help = "The NIC sends a packet again after 4.096 microseconds times 2 to this power"},
    /* Soft-RoCE takes 7 retries for no limit, and would never find a dead peer. */
    {ROW(retries, "6", 3), NUMBER(0, 6),
     .help = "Times that the NIC sends a packet again before the peer counts as lost"},
    {ROW(keepalive, "5", 3), NUMBER(0, 86400),
     .help = "Seconds between probes of a silent peer while this rank waits in MPI; 0 for none"},
    {ROW(connect_timeout, "30", 3), NUMBER(1, 86400),
     .help = "Seconds to wait for the answer to a handshake or a probe; a peer answers also "
             "while it is outside MPI"},
    {ROW(rendezvous, "get", 4), WORDS(rendezvous_words),
     .help = "How long contiguous messages move: get, put, or copy through send buffers. One-sided "
             "communication needs get"},
    {ROW(eager_limit, "16k", 4), SIZE(256, MIB),
     .help = "Most bytes, with the PML's header, that are sent without waiting for the receiver"},
    {ROW(max_send_size, "16k", 4), SIZE(KIB, MIB),
     .help = "Bytes in a send or receive buffer, and so in a fragment; the same on all ranks"},
    {ROW(cache_size, "4g", 4), SIZE(0, 1024 * GIB),
     .help = "Registered bytes, of host and of device memory on each rail, above which unused "
             "registrations are dropped, unless their buffers keep coming back"},
    {ROW(exclusivity, "1024", 7), NUMBER(0, MIB),
     .help = "Rank among the BTLs that reach a peer; tcp has 100 and shared memory 65536"},
};
/* clang-format on */

enum {
    PARAMETER_COUNT = sizeof parameters / sizeof *parameters
};

static char *typed[PARAMETER_COUNT];
static const xhd_parameters_t table = {"btl_xgdr", parameters, typed, PARAMETER_COUNT};
static bool are_read;

int mca_btl_xgdr_params_register(const mca_base_component_t *component)
{
    are_read = false;
    return xhd_parameters_register(&table, component);
}

/* A default follows a smaller buffer down; only a value that the user chose can be wrong. */
static bool fit_in_buffer(const char *name, int64_t *value)
{
    const int index = mca_base_var_find("opal", "btl", "xgdr", name);
    mca_base_var_source_t source = MCA_BASE_VAR_SOURCE_DEFAULT;

    mca_base_var_get_value(index, NULL, &source, NULL);
    if (*value > xgdr_settings.max_send_size && source != MCA_BASE_VAR_SOURCE_DEFAULT) {
        return xhd_error(false,
                         "btl_xgdr_%s is %" PRId64 "; valid values are at most "
                         "btl_xgdr_max_send_size, which is %" PRId64,
                         name, *value, xgdr_settings.max_send_size);
    }
    *value = XGDR_MIN(*value, xgdr_settings.max_send_size);
    return true;
}

void mca_btl_xgdr_params_read(void)
{
    are_read = are_read || (xhd_parameters_read(&table, 0, PARAMETER_COUNT) &&
                            fit_in_buffer("eager_limit", &xgdr_settings.eager_limit));
    if (!are_read) {
        xhd_abort_job();
    }
}
