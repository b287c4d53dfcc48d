/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The order of this table is that of the rows that `--collective all` prints, and stored results
 * depend on it, so new names go at the end of the plain ones.
 */
#include "collective.h"

#include <stddef.h>

/* clang-format off */
#define BOTH(name, kind) {#name, kind, BLOCKING}, {"i" #name, kind, NONBLOCKING}
#define INIT(name, kind) {#name "_init", kind, PERSISTENT}
/* clang-format on */

const collective_t collectives[] = {
    BOTH(allreduce, ALLREDUCE),
#ifdef PERSISTENT_NAME
    INIT(allreduce, ALLREDUCE),
#endif
    BOTH(reduce, REDUCE),
    BOTH(reduce_scatter, REDUCE_SCATTER),
    BOTH(reduce_scatter_block, REDUCE_SCATTER_BLOCK),
    BOTH(allgather, ALLGATHER),
    BOTH(bcast, BCAST),
    BOTH(alltoall, ALLTOALL),
    BOTH(barrier, BARRIER),
    BOTH(alltoallv, ALLTOALLV),
    BOTH(alltoallw, ALLTOALLW),
    BOTH(allgatherv, ALLGATHERV),
    BOTH(gather, GATHER),
    BOTH(gatherv, GATHERV),
    BOTH(scatter, SCATTER),
    BOTH(scatterv, SCATTERV),
    BOTH(scan, SCAN),
    BOTH(exscan, EXSCAN),
#ifdef PERSISTENT_NAME
    INIT(reduce, REDUCE),
    INIT(reduce_scatter, REDUCE_SCATTER),
    INIT(reduce_scatter_block, REDUCE_SCATTER_BLOCK),
    INIT(allgather, ALLGATHER),
    INIT(bcast, BCAST),
    INIT(alltoall, ALLTOALL),
    INIT(barrier, BARRIER),
    INIT(alltoallv, ALLTOALLV),
    INIT(alltoallw, ALLTOALLW),
    INIT(allgatherv, ALLGATHERV),
    INIT(gather, GATHER),
    INIT(gatherv, GATHERV),
    INIT(scatter, SCATTER),
    INIT(scatterv, SCATTERV),
    INIT(scan, SCAN),
    INIT(exscan, EXSCAN),
#endif
    {"dup_allreduce", ALLREDUCE, ON_A_DUPLICATE},
    {"copy", COPY, BLOCKING},
    {.name = NULL},
};

_Static_assert(sizeof collectives / sizeof *collectives <= 64, "the options have a bit for each");
