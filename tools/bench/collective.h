/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The names of the calls that xhd-bench can time.
 */
#ifndef BENCH_COLLECTIVE_H
#define BENCH_COLLECTIVE_H

#include <mpi.h>
#include <stdbool.h>

#if MPI_VERSION < 4 && defined(OPEN_MPI)
#include <mpi-ext.h>
#endif
/* Open MPI 4 has the persistent collectives as an extension. */
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define PERSISTENT_NAME(name) MPI_##name##_init
#elif defined(OMPI_HAVE_MPI_EXT_PCOLLREQ)
#define PERSISTENT_NAME(name) MPIX_##name##_init
#endif

/* Those that reduce come first, and then those that give all ranks the same result. */
typedef enum {
    ALLREDUCE,
    REDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    SCAN,
    EXSCAN,
    ALLGATHER,
    ALLGATHERV,
    BCAST,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    BARRIER,
    COPY /* no collective but a yardstick: each rank copies its vector */
} collective_kind_t;

typedef enum {
    BLOCKING,
    NONBLOCKING,
    PERSISTENT,
    ON_A_DUPLICATE /* blocking, between MPI_Comm_dup and MPI_Comm_free */
} collective_form_t;

typedef struct {
    const char *name;
    collective_kind_t kind;
    collective_form_t form;
} collective_t;

static inline bool collective_reduces(const collective_t *collective)
{
    return collective->kind < ALLGATHER;
}

/* Whether it is one of MPI's calls by itself. */
static inline bool collective_is_plain(const collective_t *collective)
{
    return collective->kind != COPY && collective->form != ON_A_DUPLICATE;
}

/* Starts with the default and ends with a NULL name. */
extern const collective_t collectives[];

#endif
