/* SPDX-License-Identifier: BSD-3-Clause */
/* The one table of parameters. */
#include "mca/coll/xhd/coll_xhd_params.h"

#include <string.h>

#include "mca/coll/xhd/algorithm/placement.h"
#include "mca/coll/xhd/coll_xhd_collectives.h"
#include "mca/coll/xhd/node/node.h"
#include "mca/coll/xhd/reduce/isa.h"
#include "mca/common/xhd/params.h"
#include "mca/common/xhd/shim.h"

mca_coll_xhd_params_t mca_coll_xhd_params;

#define WEEK_MS ((int64_t)7 * 24 * 3600 * 1000)

#define TEXT(number) #number
#define IN_KIB(number) TEXT(number) "k"

#define OWN(member) .name = #member, .value = &mca_coll_xhd_params.member
#define SETTING(member) .name = #member, .value = &mca_coll_xhd_params.settings.member

static const xhd_word_t priority_words[] = {{"auto", MCA_COLL_XHD_PRIORITY_AUTO}, {0}};
static const xhd_word_t auto_words[] = {{"auto", XHD_AUTO}, {0}};
static const xhd_word_t off_words[] = {{"off", 0}, {"never", 0}, {0}};
static const xhd_word_t auto_or_off_words[] = {{"auto", XHD_AUTO}, {"off", 0}, {"never", 0}, {0}};
static const xhd_word_t action_words[] = {{"warn", false}, {"fail", true}, {0}};
static const xhd_word_t report_words[] = {XHD_SWITCH_WORDS, {"all", MCA_COLL_XHD_REPORT_ALL}, {0}};
static const xhd_word_t link_words[] = {
    {"auto", XHD_LINK_BEST}, {"xgdr", XHD_LINK_XGDR}, {"pml", XHD_LINK_PML}, {0}};
static const xhd_word_t progress_words[] = {
    {"auto", XHD_PROGRESS_AUTO}, {"thread", XHD_PROGRESS_THREAD}, {"off", XHD_PROGRESS_OFF}, {0}};
#define COLLECTIVE_WORD(name, mpi_name) {#name, INT64_C(1) << MCA_COLL_XHD_##name},
static const xhd_word_t collective_words[] = {
    {"all", (INT64_C(1) << MCA_COLL_XHD_COLLECTIVE_COUNT) - 1},
    {"none", 0},
    MCA_COLL_XHD_COLLECTIVES(COLLECTIVE_WORD){0}};
static const xhd_word_t isa_words[] = {{"auto", XHD_ISA_BEST},
                                       {"avx512", XHD_ISA_AVX512},
                                       {"avx2", XHD_ISA_AVX2},
                                       {"baseline", XHD_ISA_BASELINE},
                                       {0}};

/* clang-format off */
static const xhd_parameter_t parameters[] = {
    {OWN(priority), .fallback = "auto", .local = true, .level = OPAL_INFO_LVL_1,
     .syntax = {.kind = XHD_NUMBER, .least = -1, .most = 1000, .words = priority_words},
     .help = "Rank among the coll components; 100 is above all of Open MPI's, and -1 is off. With "
             "auto it is 100 if --mca coll names xhd, and off otherwise"},
    {OWN(report), .fallback = "0", .local = true, .level = OPAL_INFO_LVL_1,
     .syntax = {.kind = XHD_WORD, .words = report_words},
     .help = "At MPI_Finalize, print which paths ran and for how long, why a faster one did not, "
             "and what went to Open MPI: 1 on rank 0, all on every rank"},
    {OWN(collectives), .fallback = "all", .level = OPAL_INFO_LVL_2,
     .syntax = {.kind = XHD_SET, .words = collective_words},
     .help = "The collectives that xhd takes: all, none, a list such as allreduce,iallreduce, or "
             "^bcast,ibcast for all but those. The names are those of the report"},
    {SETTING(progress), .fallback = "auto", .local = true, .level = OPAL_INFO_LVL_2,
     .syntax = {.kind = XHD_WORD, .words = progress_words},
     .help = "Whether a thread advances nonblocking and persistent calls while the program is outside "
             "MPI: auto for those from 64k, thread for all, or off. Over the PML it needs "
             "MPI_THREAD_MULTIPLE"},
    {.name = "timeout", .value = &mca_coll_xhd_params.settings.timeout_ms, .fallback = "0",
     .local = true, .level = OPAL_INFO_LVL_2,
     .syntax = {.kind = XHD_DURATION, .most = WEEK_MS, .words = off_words},
     .help = "Seconds without headway after which a call says which rank it waits for, or 0 for "
             "never. Takes units, as in 500ms or 5min"},
    {.name = "timeout_action", .value = &mca_coll_xhd_params.settings.timeout_fails,
     .fallback = "warn", .local = true, .level = OPAL_INFO_LVL_2,
     .syntax = {.kind = XHD_WORD, .words = action_words},
     .help = "What such a call does next: warn goes on waiting, and fail gives an MPI error"},
    {SETTING(check_args), .fallback = "0", SWITCH, .level = OPAL_INFO_LVL_2,
     .help = "Compare the ranks' collective, root, op, datatype and counts before each call, at the "
             "cost of one exchange"},
    {SETTING(device_threshold), .fallback = "auto", .level = OPAL_INFO_LVL_2,
     .syntax = {.kind = XHD_SIZE, .most = 1024 * GIB, .words = auto_words},
     .help = "Bytes from which device buffers are reduced on the GPU; shorter ones are reduced by "
             "the CPU in pinned memory. With auto it is 64k. Where ranks take turns on one GPU it "
             "is 128k for each of them if one reduces for all, and else 1m for each"},
    {SETTING(reproducible), .fallback = "0", SWITCH, .level = OPAL_INFO_LVL_2,
     .help = "Reduce in the flat tree, whose bits do not depend on how ranks are placed on nodes"},
    {SETTING(node_size), .fallback = "1024", .level = OPAL_INFO_LVL_3,
     .syntax = {.kind = XHD_NUMBER, .least = 1, .most = XHD_MAX_GROUP},
     .help = "Most ranks in one on-node group, taken in rank order; 1 makes each rank a node"},
    {SETTING(link), .fallback = "auto", .level = OPAL_INFO_LVL_3,
     .syntax = {.kind = XHD_WORD, .words = link_words},
     .help = "What carries data between nodes: xgdr, pml, or auto for xgdr where it works and the "
             "PML lacks RDMA or GPUDirect"},
    {.name = "companions", .text = &mca_coll_xhd_params.companions, .fallback = "",
     .level = OPAL_INFO_LVL_3,
     .help = "The components that supply the other collectives under --mca coll xhd, such as ^han "
             "or tuned,basic,libnbc,self; all if empty"},
    {SETTING(cuda_ipc), .fallback = "1", SWITCH, .level = OPAL_INFO_LVL_4,
     .help = "Use CUDA IPC within a node; without it, device buffers go through shared memory"},
    {SETTING(cuda_direct), .fallback = "1", SWITCH, .level = OPAL_INFO_LVL_4,
     .help = "Where up to 8 ranks, all on one node, take turns on one GPU, let the first map the "
             "others' buffers and reduce for all"},
    {OWN(isa), .fallback = "auto", .local = true, .level = OPAL_INFO_LVL_4,
     .syntax = {.kind = XHD_WORD, .words = isa_words},
     .help = "Instruction set of the host kernels: auto, avx512, avx2 or baseline. All give the "
             "same bits"},
    {SETTING(cold_calls), .fallback = "32", .level = OPAL_INFO_LVL_5,
     .syntax = {.kind = XHD_NUMBER, .most = MIB},
     .help = "Calls that a new communicator makes over the PML before it sets up shared memory "
             "and xgdr; every 128k of a call count as one more. MPI_COMM_WORLD sets up at its first "
             "call that is long or has no root"},
    {SETTING(segment_size), .fallback = IN_KIB(XHD_SEGMENT_KIB), SIZE(4 * KIB, 64 * MIB), .level = OPAL_INFO_LVL_5,
     .help = "Bytes that go through the pipeline at a time; a call borrows up to five times as "
             "much host scratch memory. Between nodes it grows with the ranks, up to 4 times"},
    {SETTING(link_chunk_size), .fallback = "auto", .level = OPAL_INFO_LVL_5,
     .syntax = {.kind = XHD_SIZE, .least = KIB, .most = 64 * MIB, .words = auto_words},
     .help = "Bytes of a segment that go through the algorithm between nodes together, while others "
             "are reduced or on the wire. With auto it is 64k over pml/ob1, and else 512k"},
    {SETTING(link_short_size), .fallback = IN_KIB(XHD_SHORT_KIB), SIZE(0, MIB), .level = OPAL_INFO_LVL_5,
     .help = "Most bytes per rank that use an algorithm for short vectors between nodes"},
    {SETTING(node_chunk_size), .fallback = "64k", SIZE(256, MIB), .level = OPAL_INFO_LVL_5,
     .help = "Most bytes of its slice that a rank reduces at a time in shared memory"},
    {SETTING(node_short_size), .fallback = "16k", SIZE(0, XHD_MAILBOX_BYTES), .level = OPAL_INFO_LVL_5,
     .help = "Most bytes that a rank reads from its peers together in the on-node exchange; longer "
             "vectors are reduced in slices"},
    {SETTING(single_copy_size), .fallback = "auto", .level = OPAL_INFO_LVL_5,
     .syntax = {.kind = XHD_SIZE, .most = 1024 * GIB, .words = auto_or_off_words},
     .help = "Bytes from which a block that is not reduced goes from buffer to buffer within a "
             "node, through the kernel; 0 or off for never. With auto, those that do not fit their "
             "queue in shared memory, except in blocking calls of two ranks that have a core each"},
    {SETTING(streaming_size), .fallback = "8m", SIZE(0, 1024 * GIB), .local = true,
     .level = OPAL_INFO_LVL_5,
     .help = "Bytes from which the on-node stage writes the result past the CPU's cache"},
};
/* clang-format on */

enum {
    PRIORITY,
    PARAMETER_COUNT = sizeof parameters / sizeof *parameters
};

static char *typed[PARAMETER_COUNT];
const xhd_parameters_t mca_coll_xhd_parameters = {"coll_xhd", parameters, typed, PARAMETER_COUNT};

int mca_coll_xhd_params_register(const mca_base_component_t *component)
{
    return xhd_parameters_register(&mca_coll_xhd_parameters, component);
}

bool mca_coll_xhd_params_read_priority(void)
{
    return xhd_parameters_read(&mca_coll_xhd_parameters, PRIORITY, PRIORITY + 1);
}

/* Where `settings` holds the value of a row, or NULL if it is none of them. */
static int64_t *place_in(xhd_settings_t *settings, const xhd_parameter_t *row)
{
    const size_t offset = (uintptr_t)row->value - (uintptr_t)&mca_coll_xhd_params.settings;

    return offset < sizeof *settings ? (int64_t *)((char *)settings + offset) : NULL;
}

static int find(const char *name)
{
    int index = 0;

    while (index < PARAMETER_COUNT && strcmp(parameters[index].name, name) != 0) {
        index++;
    }
    return index < PARAMETER_COUNT &&
                   place_in(&mca_coll_xhd_params.settings, &parameters[index]) != NULL
               ? index
               : -1;
}

int64_t mca_coll_xhd_params_get(const char *name)
{
    return find(name) >= 0 ? *parameters[find(name)].value : -1;
}

bool mca_coll_xhd_params_change(xhd_settings_t *settings, const char *name, int64_t value)
{
    const int index = find(name);

    if (index < 0 || value < parameters[index].syntax.least ||
        value > parameters[index].syntax.most) {
        return false;
    }
    *place_in(settings, &parameters[index]) = value;
    return true;
}

bool mca_coll_xhd_params_read(void)
{
    mca_coll_xhd_params_t *params = &mca_coll_xhd_params;

    if (!xhd_parameters_read(&mca_coll_xhd_parameters, PRIORITY + 1, PARAMETER_COUNT)) {
        return false;
    }
    params->world_rank = xhd_world_rank();
    params->settings.kernels = xhd_isa_kernels(params->isa);
    if (params->settings.kernels == NULL) {
        return xhd_error(false,
                         "coll_xhd_isa is \"%s\", which this CPU lacks; valid values here "
                         "are auto, %sbaseline",
                         isa_words[params->isa].word,
                         xhd_isa_kernels(XHD_ISA_AVX2) ? "avx2, " : "");
    }
    return true;
}
