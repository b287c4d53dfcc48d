/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Scenarios for two ranks under coll/sync or coll/monitoring, which wrap xhd's calls.
 */
#include <unistd.h>

#include "sums.h"
#include "tools/plugin.h"

static void sums(void)
{
    check_short_and_long(MPI_COMM_WORLD, 1);
}

/* With a barrier before each broadcast, the root cannot get past one that rank 1 has not entered.
 */
static void root_waits(void)
{
    for (int round = 0; round < 3; round++) {
        int word = job_rank == 0 ? round : -1, root_went_on = 0;

        for (int i = 0; job_rank == 1 && i < 100; i++) {
            MPI_Iprobe(0, round, MPI_COMM_WORLD, &root_went_on, MPI_STATUS_IGNORE);
            REQUIRE(!root_went_on, "no barrier before broadcast %d", round);
            usleep(1000);
        }
        MPI_Bcast(&word, 1, MPI_INT, 0, MPI_COMM_WORLD);
        REQUIRE(word == round, "MPI_Bcast gave %d", word);
        if (job_rank == 0) {
            MPI_Send(NULL, 0, MPI_INT, 1, round, MPI_COMM_WORLD);
        } else {
            MPI_Recv(NULL, 0, MPI_INT, 0, round, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
}

static void stream(void)
{
    REQUIRE(plugin_find()->attach_stream(MPI_COMM_WORLD, false, NULL), "xhd's module is hidden");
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"sums", sums},
        {"root_waits", root_waits},
        {"stream", stream},
    };
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
