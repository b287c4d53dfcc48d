/* SPDX-License-Identifier: BSD-3-Clause
 *
 * A payload is a run of words with a seeded start and stride, which an emulator computes quickly.
 */
#include "payload.h"

#include <stdlib.h>
#include <string.h>

#include "support/buffer.h"
#include "support/job.h"

void payload_fill(void *data, size_t bytes, uint64_t seed, int sender)
{
    uint64_t word = job_random(seed, (uint64_t)sender, 0);
    const uint64_t stride = job_random(seed, (uint64_t)sender, 1) | 1;
    size_t at = 0;
    for (; at + sizeof word <= bytes; at += sizeof word, word += stride) {
        memcpy((char *)data + at, &word, sizeof word);
    }
    memcpy((char *)data + at, &word, bytes - at);
}

void payload_expect(const void *data, size_t bytes, uint64_t seed, int sender)
{
    void *expected = job_alloc(bytes);
    payload_fill(expected, bytes, seed, sender);
    bytes_expect(data, expected, bytes, "payload");
    free(expected);
}

void payload_let_arrive(void)
{
    for (double end = MPI_Wtime() + 0.15; MPI_Wtime() < end;) {
        int found = 0;
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    }
}
