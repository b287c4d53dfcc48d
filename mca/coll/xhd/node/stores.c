/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/node/stores.h"

#include <stdatomic.h>
#include <time.h>

#include "mca/coll/xhd/algorithm/span.h"

#define SHORTEST_TRIAL 2048
#define LONGEST_TRIAL ((size_t)16 << 10)
#define WRITES_PER_TRIAL 64

static void copy(const xhd_host_kernels_t *host, char *to, const char *from, size_t bytes,
                 bool streaming)
{
    host->copy(to, from, bytes, streaming);
    if (streaming) {
        xhd_end_streaming();
    }
}

/* In nanoseconds, once all earlier stores are complete. */
static int64_t time_of_completion(void)
{
    static _Thread_local atomic_int drained;
    struct timespec time;

    atomic_fetch_add(&drained, 1);
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

/* An interrupt can spoil a trial, so it takes two in a row to change the way. */
static size_t try_both(xhd_peer_t *peer, const xhd_host_kernels_t *host, char *to, const char *from,
                       size_t bytes)
{
    const size_t half = xhd_min(bytes, LONGEST_TRIAL) / 2 / XHD_CUT_ALIGNMENT * XHD_CUT_ALIGNMENT;
    const int64_t start = time_of_completion();

    copy(host, to, from, half, false);

    const int64_t middle = time_of_completion();

    copy(host, to + half, from + half, half, true);

    const bool disagrees = (time_of_completion() - middle < middle - start) != peer->is_far;

    peer->is_far ^= disagrees && peer->has_doubt;
    peer->has_doubt = disagrees && !peer->has_doubt;
    peer->writes_until_trial = peer->has_doubt ? 0 : WRITES_PER_TRIAL;
    return 2 * half;
}

void xhd_write_for_peer(xhd_peer_t *peer, const xhd_host_kernels_t *host, char *to,
                        const char *from, size_t bytes)
{
    const size_t tried = bytes >= SHORTEST_TRIAL && peer->writes_until_trial-- == 0
                             ? try_both(peer, host, to, from, bytes)
                             : 0;

    copy(host, to + tried, from + tried, bytes - tried,
         peer->is_far && bytes - tried >= XHD_SHORTEST_STREAMED);
}
