/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/coll_xhd_report.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "mca/common/xhd/shim.h"

#define MEMORY_KINDS 3 /* host; device, on the host; device, on the device */

typedef struct {
    _Atomic uint64_t calls, bytes, nanoseconds;
} tally_t;

typedef tally_t tallies_t[MEMORY_KINDS][XHD_NODE_STAGE_COUNT][XHD_NETWORK_STAGE_COUNT]
                         [XHD_TRANSPORT_COUNT];

static tallies_t tallies[MCA_COLL_XHD_COLLECTIVE_COUNT];
static tally_t local_tallies[2]; /* of MPI_Reduce_local, by whether on the device */
static _Atomic uint64_t background_calls;

/* By whether on an intercommunicator, and then by whether staged. */
static tally_t stock_tallies[MCA_COLL_XHD_STOCK_COUNT][2][2];

_Thread_local bool mca_coll_xhd_is_within_stock;

#define NAME(name, mpi_name) #name,
static const char *const collectives[] = {MCA_COLL_XHD_COLLECTIVES(NAME)};

static const char *const transports[XHD_TRANSPORT_COUNT] = {
    [XHD_PML] = "pml", [XHD_XGDR] = "xgdr", [XHD_XGDR_STAGED] = "xgdr-staged"};

static const char *const algorithms[XHD_NODE_STAGE_COUNT][XHD_NETWORK_STAGE_COUNT] = {
    [XHD_NO_NODE_STAGE] = {"copy", "exchange", "tree", "halving-doubling", "pairwise", "bruck"},
    [XHD_MAILBOXES] = {"exchange", "exchange", "exchange+tree", "exchange+halving-doubling",
                       "exchange+pairwise", "exchange+bruck"},
    [XHD_SLICES] = {"slices", "slices+exchange", "slices+tree", "slices+halving-doubling",
                    "slices+pairwise", "slices+bruck"},
    [XHD_DIRECT] = {"direct"},
    [XHD_SINGLE_COPY] =
        {"single-copy", [XHD_TREE] = "single-copy+tree",
         [XHD_PAIRWISE_EXCHANGE] = "single-copy+pairwise", [XHD_BRUCK] = "single-copy+bruck"},
};

static uint64_t now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

uint64_t mca_coll_xhd_report_clock(void)
{
    const uint64_t time = now();

    return mca_coll_xhd_is_within_stock ? 0 : time;
}

/* The clock comes last, so that the time covers what a profiler around the call would see. */
static void add_call(tally_t *tally, size_t bytes, uint64_t start)
{
    atomic_fetch_add_explicit(&tally->calls, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&tally->bytes, bytes, memory_order_relaxed);
    atomic_fetch_add_explicit(&tally->nanoseconds, start > 0 ? now() - start : 0,
                              memory_order_relaxed);
}

void mca_coll_xhd_report_count_stock(mca_coll_xhd_stock_t collective, bool is_inter, bool is_staged,
                                     uint64_t start)
{
    add_call(&stock_tallies[collective][is_inter][is_staged], 0, start);
}

void mca_coll_xhd_report_count_local(bool on_device, size_t bytes, uint64_t start)
{
    add_call(&local_tallies[on_device], bytes, start);
}

void mca_coll_xhd_report_count_path(mca_coll_xhd_collective_t collective, const xhd_path_t *path,
                                    size_t bytes, uint64_t start)
{
    tally_t *tally = &tallies[collective][path->device_buffers + path->on_device][path->node]
                             [path->network][path->network ? path->transport : 0];

    add_call(tally, bytes, start);
    if (path->in_background) {
        atomic_fetch_add_explicit(&background_calls, 1, memory_order_relaxed);
    }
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

/* By integers, since the program's locale may have a comma for the decimal point. */
#define SECONDS "seconds=%" PRIu64 ".%06" PRIu64
#define SECONDS_OF(tally) (tally)->nanoseconds / 1000000000, (tally)->nanoseconds / 1000 % 1000000

static bool print_tally(const char *prefix, const char *collective, const char *path,
                        const tally_t *tally)
{
    if (tally->calls > 0) {
        let_mpirun_catch_up();
        dprintf(STDERR_FILENO, "%s %s %s calls=%" PRIu64 " bytes=%" PRIu64 " " SECONDS "\n", prefix,
                collective, path, (uint64_t)tally->calls, (uint64_t)tally->bytes,
                SECONDS_OF(tally));
    }
    return tally->calls > 0;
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
        const xhd_path_t path = {node, network, transport, .device_buffers = memory > 0,
                                 .on_device = memory > 1};

        if (tally->calls > 0) {
            any |= print_tally(prefix, collectives[collective],
                               mca_coll_xhd_report_words(&path).text, tally);
        }
    }
    any |= print_tally(prefix, "reduce_local", "cuda local self reduce-on-host", &local_tallies[0]);
    any |=
        print_tally(prefix, "reduce_local", "cuda local self reduce-on-device", &local_tallies[1]);
    if (background_calls > 0) {
        dprintf(STDERR_FILENO, "%s progress-thread: calls=%" PRIu64 "\n", prefix,
                (uint64_t)background_calls);
    }
    return any;
}

static const char *why_stock(const char *name, bool is_inter)
{
    for (int i = 0; i < MCA_COLL_XHD_COLLECTIVE_COUNT; i++) {
        if (strcmp(collectives[i], name) == 0) {
            return !(mca_coll_xhd_params.collectives >> i & 1) ? "left out by coll_xhd_collectives"
                   : is_inter                                  ? "on an intercommunicator"
                              : "Open MPI's own, to make a communicator";
        }
    }
    return "xhd has no such collective";
}

static bool print_stock_tallies(const char *prefix)
{
    bool any = false;

    for (int i = 0; i < 4 * MCA_COLL_XHD_STOCK_COUNT; i++) {
        const char *name = mca_coll_xhd_stock_names[i / 4];
        const bool is_inter = i / 2 % 2, is_staged = i % 2;
        const tally_t *tally = &stock_tallies[i / 4][is_inter][is_staged];

        if (tally->calls > 0) {
            let_mpirun_catch_up();
            dprintf(STDERR_FILENO, "%s open-mpi: %s calls=%" PRIu64 " " SECONDS " (%s%s)\n", prefix,
                    name, (uint64_t)tally->calls, SECONDS_OF(tally), why_stock(name, is_inter),
                    is_staged ? "; device buffers staged through host memory" : "");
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
        const bool any = print_tallies(prefix);

        if (!print_stock_tallies(prefix) && !any && mca_coll_xhd_params.collectives != 0) {
            xhd_note("no call was completed: the program made none, or a component outranks "
                     "coll_xhd_priority=%" PRId64,
                     mca_coll_xhd_params.priority);
        }
        for (int i = 0; xhd_noted(i) != NULL; i++) {
            let_mpirun_catch_up();
            dprintf(STDERR_FILENO, "%s note: %s\n", prefix, xhd_noted(i));
        }
    }
    if (mca_coll_xhd_report_is_on()) {
        background_calls = 0;
        memset(tallies, 0, sizeof tallies);
        memset(local_tallies, 0, sizeof local_tallies);
        memset(stock_tallies, 0, sizeof stock_tallies);
    }
    xhd_forget_notes();
}
