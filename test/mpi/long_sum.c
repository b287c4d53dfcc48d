/* SPDX-License-Identifier: BSD-3-Clause
 *
 * An in-place float sum too long to keep copies of, and the host memory that it takes. The input
 * repeats with a prime period, so a piece in the wrong place shows. A sweep (support/sweep.h).
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "support/job.h"
#include "support/sweep.h"

enum {
    PERIOD = 1048573,
    PERIOD_BYTES = PERIOD * sizeof(float)
};

static atomic_bool watching;
static size_t peak;
static size_t latest;

/* VmHWM will not do: it would count peers' device memory that the stand-in driver has mapped. */
static void *watch_private_memory(void *unused)
{
    bool last = false;
    while (!last) {
        last = !watching;
        latest = job_memory("RssAnon");
        peak = latest > peak ? latest : peak;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    return unused;
}

static size_t piece_at(const struct buffer *buffer, size_t at)
{
    return buffer->bytes - at < PERIOD_BYTES ? buffer->bytes - at : PERIOD_BYTES;
}

static void check_long_sum(const struct trial *trial)
{
    struct reduction period = trial_float_sum(trial);
    period.count = PERIOD;
    void *piece = tree_input(&period, trial->rank);
    void *expected = tree_result(&period, trial->ranks);
    struct buffer buffer = buffer_new(trial->call.receive, trial->count * sizeof(float), NULL);
    for (size_t at = 0; at < buffer.bytes; at += PERIOD_BYTES) {
        buffer_write(&buffer, at, piece, piece_at(&buffer, at));
    }

    long start = (long)job_memory("RssAnon");
    pthread_t watcher;
    watching = true;
    REQUIRE(pthread_create(&watcher, NULL, watch_private_memory, NULL) == 0, "no thread");
    MPI_Allreduce(MPI_IN_PLACE, buffer.data, (int)trial->count, MPI_FLOAT, MPI_SUM, trial->comm);
    watching = false;
    pthread_join(watcher, NULL);
    printf("growth of rank %d: peak=%ld kept=%ld\n", trial->rank, (long)peak - start,
           (long)latest - start);

    for (size_t at = 0; at < buffer.bytes; at += PERIOD_BYTES) {
        job_describe("from byte %zu, %s", at, trial->description);
        buffer_read(&buffer, at, piece, piece_at(&buffer, at));
        bytes_expect(piece, expected, piece_at(&buffer, at), "result");
    }
    buffer_free(&buffer);
    free(piece);
    free(expected);
}

int main(int argc, char **argv)
{
    static const struct check checks[] = {{"sum", check_long_sum}};
    return sweep_main(argc, argv, checks, LENGTH(checks));
}
