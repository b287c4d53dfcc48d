/* SPDX-License-Identifier: BSD-3-Clause */
/* A communicator's settings. coll_xhd_params.c describes and checks each of them. */
#ifndef XHD_REQUEST_SETTINGS_H
#define XHD_REQUEST_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

#include "mca/coll/xhd/algorithm/chunks.h"
#include "mca/coll/xhd/reduce/host_kernels.h"

enum {
    XHD_LINK_BEST,
    XHD_LINK_XGDR,
    XHD_LINK_PML
};

enum {
    XHD_PROGRESS_OFF,
    XHD_PROGRESS_AUTO,
    XHD_PROGRESS_THREAD
};

typedef struct {
    int64_t device_threshold, cuda_ipc, cuda_direct;
    int64_t node_size, reproducible, segment_size;
    int64_t node_short_size, node_chunk_size, single_copy_size, streaming_size;
    int64_t link, link_short_size, link_chunk_size;
    int64_t cold_calls, check_args, timeout_ms, timeout_fails, progress;
    const xhd_host_kernels_t *kernels;
} xhd_settings_t;

/* The device memory that a call borrows. It must hold five segments beside the ring's slots. */
static inline size_t xhd_arena_bytes(const xhd_settings_t *settings)
{
    return 8 * xhd_longest_segment(settings->segment_size);
}

#define XHD_AUTO (-1)

/* Bytes from which the GPU reduces, if `taking_turns` ranks share one. With a GPU each, a call is
 * three launches however many they are. Each rank that shares one adds a mapping
 * if the first reduces `directly` for all, and else context switches, which take far longer. */
static inline size_t xhd_device_threshold(const xhd_settings_t *settings, int taking_turns,
                                          bool directly)
{
    if (settings->device_threshold != XHD_AUTO) {
        return settings->device_threshold;
    }
    return taking_turns == 1 ? 64 << 10 : (size_t)taking_turns * (directly ? 128 << 10 : 1 << 20);
}

#endif
