/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Point-to-point messages between two ranks, in device memory, for an Open MPI built with CUDA. The
 * options sizes and pairs are lists; a pair is SENDER:RECEIVER, each as for place_parse.
 */
#include <stdlib.h>
#include <string.h>

#include "payload.h"
#include "support/buffer.h"
#include "support/job.h"

static void pass(struct place place, int sender, size_t bytes, size_t number)
{
    void *contents = job_alloc(bytes);
    payload_fill(contents, bytes, number, job_rank);
    struct buffer buffer = buffer_new(place, bytes, contents);
    if (job_rank == sender) {
        MPI_Send(buffer.data, (int)bytes, MPI_BYTE, 1 - sender, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(buffer.data, (int)bytes, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    payload_fill(contents, bytes, number, sender);
    buffer_expect(&buffer, contents, "the message");
    buffer_free(&buffer);
    free(contents);
}

static void send_all(void)
{
    const size_t sizes = job_list_length("sizes", "1");
    for (size_t i = 0; i < sizes * job_list_length("pairs", "device:device"); i++) {
        const size_t bytes = strtoul(job_list_item("sizes", "1", i), NULL, 10);
        char *pair = strdup(job_list_item("pairs", "device:device", i / sizes)), *rest = pair;
        job_describe("%zu bytes, %s", bytes, pair);
        const struct place from = place_parse(strsep(&rest, ":")), to = place_parse(rest);
        for (int sender = 0; sender < 2; sender++) {
            pass(job_rank == sender ? from : to, sender, bytes, i);
        }
        free(pair);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"send", send_all}};
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
