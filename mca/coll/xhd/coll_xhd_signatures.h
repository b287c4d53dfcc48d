/* SPDX-License-Identifier: BSD-3-Clause */
/* For each kind of collective, the parameters that come before the communicator, as P(type, name).
 */
#ifndef MCA_COLL_XHD_SIGNATURES_H
#define MCA_COLL_XHD_SIGNATURES_H

#include "mca/common/xhd/shim_coll.h"

/* clang-format off */
#define ONE(P, side) P(xhd_count_t, side##_count) P(ompi_datatype_t *, side##_type)
#define EACH(P, side) \
    P(xhd_counts_t, side##_counts) P(xhd_displacements_t, side##_displacements) \
    P(ompi_datatype_t *, side##_type)
#define EACH_TYPED(P, side, displacements_t, displacements) \
    P(xhd_counts_t, side##_counts) P(displacements_t, side##_##displacements) \
    P(ompi_datatype_t *const *, side##_types)
#define SEND(P) P(const void *, send)
#define RECEIVE(P) P(void *, receive)
#define ROOT(P) P(int, root)

#define BARRIER(P)
#define BCAST(P) RECEIVE(P) ONE(P, receive) ROOT(P)
#define BLOCKS(P) SEND(P) ONE(P, send) RECEIVE(P) ONE(P, receive)
#define BLOCKS_WITH_ROOT(P) BLOCKS(P) ROOT(P)
#define ALLGATHERV(P) SEND(P) ONE(P, send) RECEIVE(P) EACH(P, receive)
#define GATHERV(P) ALLGATHERV(P) ROOT(P)
#define SCATTERV(P) SEND(P) EACH(P, send) RECEIVE(P) ONE(P, receive) ROOT(P)
#define ALLTOALLV(P) SEND(P) EACH(P, send) RECEIVE(P) EACH(P, receive)
#define ALLTOALLW(P) \
    SEND(P) EACH_TYPED(P, send, xhd_displacements_t, displacements) \
    RECEIVE(P) EACH_TYPED(P, receive, xhd_displacements_t, displacements)
#define NEIGHBOR_ALLTOALLW(P) \
    SEND(P) EACH_TYPED(P, send, xhd_neighbor_displacements_t, offsets) \
    RECEIVE(P) EACH_TYPED(P, receive, xhd_neighbor_displacements_t, offsets)
#define REDUCTION(P) SEND(P) RECEIVE(P) ONE(P, receive) P(ompi_op_t *, op)
#define REDUCE(P) REDUCTION(P) ROOT(P)
#define REDUCE_SCATTER(P) \
    SEND(P) RECEIVE(P) P(xhd_counts_t, receive_counts) P(ompi_datatype_t *, receive_type) \
    P(ompi_op_t *, op)
/* clang-format on */

#define PARAMETER(type, name) type name,
#define ARGUMENT(type, name) name,

#endif
