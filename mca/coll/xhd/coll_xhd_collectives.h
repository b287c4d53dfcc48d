/* SPDX-License-Identifier: BSD-3-Clause */
/* The one table of the collectives that xhd can take, and that of all which Open MPI has. */
#ifndef MCA_COLL_XHD_COLLECTIVES_H
#define MCA_COLL_XHD_COLLECTIVES_H

#define MCA_COLL_XHD_FORMS(X, name, capitalized) \
    X(name, "MPI_" #capitalized) X(i##name, "MPI_I" #name) X(name##_init, "A persistent " #name)

/* X(the name of Open MPI's slot, which the report and coll_xhd_collectives use too; MPI's name) */
#define MCA_COLL_XHD_COLLECTIVES(X)                                   \
    MCA_COLL_XHD_FORMS(X, allreduce, Allreduce)                       \
    MCA_COLL_XHD_FORMS(X, reduce, Reduce)                             \
    MCA_COLL_XHD_FORMS(X, reduce_scatter, Reduce_scatter)             \
    MCA_COLL_XHD_FORMS(X, reduce_scatter_block, Reduce_scatter_block) \
    MCA_COLL_XHD_FORMS(X, scan, Scan)                                 \
    MCA_COLL_XHD_FORMS(X, exscan, Exscan)                             \
    MCA_COLL_XHD_FORMS(X, allgather, Allgather)                       \
    MCA_COLL_XHD_FORMS(X, allgatherv, Allgatherv)                     \
    MCA_COLL_XHD_FORMS(X, bcast, Bcast)                               \
    MCA_COLL_XHD_FORMS(X, alltoall, Alltoall)                         \
    MCA_COLL_XHD_FORMS(X, alltoallv, Alltoallv)                       \
    MCA_COLL_XHD_FORMS(X, alltoallw, Alltoallw)                       \
    MCA_COLL_XHD_FORMS(X, gather, Gather)                             \
    MCA_COLL_XHD_FORMS(X, gatherv, Gatherv)                           \
    MCA_COLL_XHD_FORMS(X, scatter, Scatter)                           \
    MCA_COLL_XHD_FORMS(X, scatterv, Scatterv)                         \
    MCA_COLL_XHD_FORMS(X, barrier, Barrier)

#define MCA_COLL_XHD_ID(name, mpi_name) MCA_COLL_XHD_##name,
#define MCA_COLL_XHD_MPI_NAME(name, mpi_name) mpi_name,

typedef enum {
    MCA_COLL_XHD_COLLECTIVES(MCA_COLL_XHD_ID) MCA_COLL_XHD_COLLECTIVE_COUNT
} mca_coll_xhd_collective_t;

static const char *const mca_coll_xhd_mpi_names[] = {
    MCA_COLL_XHD_COLLECTIVES(MCA_COLL_XHD_MPI_NAME)};

/* X(the name of a blocking one; the kind of its parameters, as in coll_xhd_signatures.h) */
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

#define MCA_COLL_XHD_STOCK_ID(name, kind) \
    MCA_COLL_XHD_STOCK_##name, MCA_COLL_XHD_STOCK_i##name, MCA_COLL_XHD_STOCK_##name##_init,
#define MCA_COLL_XHD_STOCK_NAME(name, kind) #name, "i" #name, #name "_init",

typedef enum {
    MCA_COLL_XHD_STOCK_COLLECTIVES(MCA_COLL_XHD_STOCK_ID) MCA_COLL_XHD_STOCK_COUNT
} mca_coll_xhd_stock_t;

static const char *const mca_coll_xhd_stock_names[] = {
    MCA_COLL_XHD_STOCK_COLLECTIVES(MCA_COLL_XHD_STOCK_NAME)};

#endif
