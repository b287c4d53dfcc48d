/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Loads to which xgdr should adapt its rails, its caches and its receive queue.
 *
 *   memory=M    where the buffers are, as for place_parse (default host)
 *   bytes=N     in each buffer (default 1 MiB)
 *   buffers=N   that are used in turn (default 1)
 *   rounds=N    uses of each buffer, or messages from each rank (default 8)
 */
#include <stdlib.h>
#include <unistd.h>

#include "payload.h"
#include "support/job.h"
#include "support/tree.h"

/* Sets the communicator up before the program has started CUDA. */
static void on_the_host(void)
{
    const struct reduction sum = tree_float_sum(1, 0);
    tree_check(&sum, (struct call){0}, MPI_COMM_WORLD);
}

/* All buffers stay allocated, so that their registrations could be kept. */
static void sums_in_turn(void)
{
    const size_t bytes = (size_t)job_number("bytes", 1 << 20);
    const size_t count = (size_t)job_number("buffers", 1);
    struct buffer *buffers = job_alloc(count * sizeof *buffers);
    for (size_t i = 0; i < count; i++) {
        buffers[i] = buffer_new(place_parse(job_option("memory", "host")), bytes, NULL);
    }
    for (size_t call = 0; call < count * (size_t)job_number("rounds", 8); call++) {
        const struct reduction sum = tree_float_sum(bytes / sizeof(float), call);
        const struct buffer *buffer = &buffers[call % count];
        void *input = tree_input(&sum, job_rank);
        buffer_write(buffer, 0, input, bytes);
        free(input);
        MPI_Allreduce(MPI_IN_PLACE, buffer->data, (int)sum.count, sum.type, sum.op, MPI_COMM_WORLD);
        tree_expect(&sum, buffer, MPI_COMM_WORLD);
    }
    for (size_t i = 0; i < count; i++) {
        buffer_free(&buffers[i]);
    }
    free(buffers);
}

/* Rank 0 is outside MPI while all the others send to it. */
static void incast(void)
{
    const int rounds = (int)job_number("rounds", 8);
    char text[32];
    if (job_rank > 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        payload_let_arrive();
        for (int round = 0; round < rounds; round++) {
            payload_fill(text, sizeof text, (uint64_t)round, job_rank);
            MPI_Send(text, sizeof text, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        }
        return;
    }
    for (int sender = 1; sender < job_size; sender++) {
        MPI_Ssend(NULL, 0, MPI_BYTE, sender, 0, MPI_COMM_WORLD);
    }
    sleep(5);
    for (int i = 0; i < rounds * (job_size - 1); i++) {
        const int sender = 1 + i / rounds;
        MPI_Recv(text, sizeof text, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        payload_expect(text, sizeof text, (uint64_t)(i % rounds), sender);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"on_the_host", on_the_host},
        {"sums_in_turn", sums_in_turn},
        {"incast", incast},
    };
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
