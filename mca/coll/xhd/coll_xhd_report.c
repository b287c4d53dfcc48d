/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/coll_xhd_report.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "mca/coll/xhd/coll_xhd_params.h"
#include "mca/common/xhd/shim.h"

#define MEMORY_KINDS 3 /* host; device, on the host; device, on the device */

typedef struct {
    _Atomic uint64_t calls, bytes;
} tally_t;

typedef tally_t tallies_t[MEMORY_KINDS][XHD_NODE_STAGE_COUNT][XHD_NETWORK_STAGE_COUNT]
                         [XHD_TRANSPORT_COUNT];

static tallies_t tallies[MCA_COLL_XHD_COLLECTIVE_COUNT];

#define NAME(name, mpi_name) #name,
static const char *const collectives[] = {MCA_COLL_XHD_COLLECTIVES(NAME)};

static const char *const transports[XHD_TRANSPORT_COUNT] = {
    [XHD_PML] = "pml", [XHD_XGDR] = "xgdr", [XHD_XGDR_STAGED] = "xgdr-staged"};

static const char *const algorithms[XHD_NODE_STAGE_COUNT][XHD_NETWORK_STAGE_COUNT] = {
    [XHD_NO_NODE_STAGE] = {"copy", "exchange", "tree", "halving-doubling", "pairwise"},
    [XHD_MAILBOXES] = {"exchange", "exchange", "exchange+tree", "exchange+halving-doubling",
                       "exchange+pairwise"},
    [XHD_SLICES] = {"slices", "slices+exchange", "slices+tree", "slices+halving-doubling",
                    "slices+pairwise"},
    [XHD_DIRECT] = {"direct"},
    [XHD_SINGLE_COPY] = {"single-copy"},
};

void mca_coll_xhd_report_count(mca_coll_xhd_collective_t collective, const xhd_path_t *path,
                               const xhd_arguments_t *arguments)
{
    if (arguments->bytes == 0) {
        return;
    }
    tally_t *tally = &tallies[collective][path->device_buffers + path->on_device][path->node]
                             [path->network][path->network ? path->transport : 0];

    atomic_fetch_add_explicit(&tally->calls, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&tally->bytes,
                              arguments->row != XHD_ROW_BARRIER ? arguments->bytes : 0,
                              memory_order_relaxed);
}

/* mpirun empties a rank's pipe 4 KiB at a time, and puts other ranks' text wherever that cuts. */
static void let_mpirun_catch_up(void)
{
    int unread;

    for (int tries = 0;
         tries < 200 && ioctl(STDERR_FILENO, FIONREAD, &unread) == 0 && unread > 3072; tries++) {
        usleep(1000);
    }
}

xhd_words_t mca_coll_xhd_report_words(const xhd_path_t *path)
{
    const bool on_node = path->node != XHD_NO_NODE_STAGE;
    const char *near = path->on_device ? "cuda-ipc" : "shm", *nowhere = on_node ? "" : "self";
    xhd_words_t words;

    snprintf(words.text, sizeof words.text, "%s %s %s%s%s %s",
             path->device_buffers ? "cuda" : "host", algorithms[path->node][path->network],
             on_node ? near : "", on_node && path->network ? "+" : "",
             path->network ? transports[path->transport] : nowhere,
             path->on_device ? "reduce-on-device" : "reduce-on-host");
    return words;
}

static bool print_tallies(const char *prefix)
{
    bool any = false;

    for (size_t i = 0; i < sizeof tallies / sizeof(tally_t); i++) {
        const int transport = i % XHD_TRANSPORT_COUNT, rest = (int)(i / XHD_TRANSPORT_COUNT);
        const int network = rest % XHD_NETWORK_STAGE_COUNT,
                  node = rest / XHD_NETWORK_STAGE_COUNT % XHD_NODE_STAGE_COUNT;
        const int memory = rest / XHD_NETWORK_STAGE_COUNT / XHD_NODE_STAGE_COUNT % MEMORY_KINDS;
        const int collective = (int)(i / (sizeof(tallies_t) / sizeof(tally_t)));
        const tally_t *tally = &tallies[collective][memory][node][network][transport];
        const xhd_path_t path = {node, network, transport, memory > 0, memory > 1};

        if (tally->calls > 0) {
            let_mpirun_catch_up();
            dprintf(STDERR_FILENO, "%s %s %s calls=%" PRIu64 " bytes=%" PRIu64 "\n", prefix,
                    collectives[collective], mca_coll_xhd_report_words(&path).text,
                    (uint64_t)tally->calls, (uint64_t)tally->bytes);
            any = true;
        }
    }
    return any;
}

void mca_coll_xhd_report_print(void)
{
    const bool every_rank = mca_coll_xhd_params.report == MCA_COLL_XHD_REPORT_ALL;
    char prefix[32] = "xhd:";

    if (every_rank) {
        snprintf(prefix, sizeof prefix, "xhd: rank %d:", mca_coll_xhd_params.world_rank);
    }
    if (every_rank || (mca_coll_xhd_params.report == MCA_COLL_XHD_REPORT_FIRST &&
                       mca_coll_xhd_params.world_rank == 0)) {
        if (!print_tallies(prefix)) {
            xhd_note("no call was completed: the program made none, or a component outranks "
                     "coll_xhd_priority=%" PRId64,
                     mca_coll_xhd_params.priority);
        }
        for (int i = 0; xhd_noted(i) != NULL; i++) {
            let_mpirun_catch_up();
            dprintf(STDERR_FILENO, "%s note: %s\n", prefix, xhd_noted(i));
        }
    }
    memset(tallies, 0, sizeof tallies);
    xhd_forget_notes();
}
