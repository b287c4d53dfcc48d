/* SPDX-License-Identifier: BSD-3-Clause */
/* The one table of the collectives that xhd can take, and that of all which Open MPI has. */
#ifndef MCA_COLL_XHD_COLLECTIVES_H
#define MCA_COLL_XHD_COLLECTIVES_H

/* X(the name of Open MPI's slot, which the report and coll_xhd_collectives use too; MPI's name) */
#define MCA_COLL_XHD_COLLECTIVES(X)                       \
    X(allreduce, "MPI_Allreduce")                         \
    X(iallreduce, "MPI_Iallreduce")                       \
    X(allreduce_init, "A persistent allreduce")           \
    X(reduce, "MPI_Reduce")                               \
    X(ireduce, "MPI_Ireduce")                             \
    X(reduce_scatter, "MPI_Reduce_scatter")               \
    X(ireduce_scatter, "MPI_Ireduce_scatter")             \
    X(reduce_scatter_block, "MPI_Reduce_scatter_block")   \
    X(ireduce_scatter_block, "MPI_Ireduce_scatter_block") \
    X(allgather, "MPI_Allgather")                         \
    X(iallgather, "MPI_Iallgather")                       \
    X(bcast, "MPI_Bcast")                                 \
    X(ibcast, "MPI_Ibcast")                               \
    X(alltoall, "MPI_Alltoall")                           \
    X(ialltoall, "MPI_Ialltoall")                         \
    X(barrier, "MPI_Barrier")                             \
    X(ibarrier, "MPI_Ibarrier")

#define MCA_COLL_XHD_ID(name, mpi_name) MCA_COLL_XHD_##name,
#define MCA_COLL_XHD_MPI_NAME(name, mpi_name) mpi_name,

typedef enum {
    MCA_COLL_XHD_COLLECTIVES(MCA_COLL_XHD_ID) MCA_COLL_XHD_COLLECTIVE_COUNT
} mca_coll_xhd_collective_t;

static const char *const mca_coll_xhd_mpi_names[] = {
    MCA_COLL_XHD_COLLECTIVES(MCA_COLL_XHD_MPI_NAME)};

/* X(the name of a blocking one, which with an i in front is that of its nonblocking form; the kind
 * of its parameters, as in coll_xhd_stock.c) */
#define MCA_COLL_XHD_STOCK_COLLECTIVES(X)     \
    X(allgather, BLOCKS)                      \
    X(allgatherv, ALLGATHERV)                 \
    X(allreduce, REDUCTION)                   \
    X(alltoall, BLOCKS)                       \
    X(alltoallv, ALLTOALLV)                   \
    X(alltoallw, ALLTOALLW)                   \
    X(barrier, BARRIER)                       \
    X(bcast, BCAST)                           \
    X(exscan, REDUCTION)                      \
    X(gather, BLOCKS_WITH_ROOT)               \
    X(gatherv, GATHERV)                       \
    X(neighbor_allgather, BLOCKS)             \
    X(neighbor_allgatherv, ALLGATHERV)        \
    X(neighbor_alltoall, BLOCKS)              \
    X(neighbor_alltoallv, ALLTOALLV)          \
    X(neighbor_alltoallw, NEIGHBOR_ALLTOALLW) \
    X(reduce, REDUCE)                         \
    X(reduce_scatter, REDUCE_SCATTER)         \
    X(reduce_scatter_block, REDUCTION)        \
    X(scan, REDUCTION)                        \
    X(scatter, BLOCKS_WITH_ROOT)              \
    X(scatterv, SCATTERV)

#define MCA_COLL_XHD_STOCK_ID(name, kind) MCA_COLL_XHD_STOCK_##name, MCA_COLL_XHD_STOCK_i##name,

typedef enum {
    MCA_COLL_XHD_STOCK_COLLECTIVES(MCA_COLL_XHD_STOCK_ID) MCA_COLL_XHD_STOCK_COUNT
} mca_coll_xhd_stock_t;

#endif
