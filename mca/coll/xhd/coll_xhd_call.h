/* SPDX-License-Identifier: BSD-3-Clause */
/* A call that goes to Open MPI, and the blocks of the program's memory that it uses. */
#ifndef MCA_COLL_XHD_CALL_H
#define MCA_COLL_XHD_CALL_H

#include "mca/coll/xhd/coll_xhd_collectives.h"
#include "mca/coll/xhd/view/view.h"
#include "mca/common/xhd/shim_coll.h"

/* Every parameter of coll_xhd_signatures.h. Those that the collective lacks are zero. */
typedef struct {
    mca_coll_xhd_stock_t collective; /* the blocking form */
    ompi_communicator_t *comm;
    const void *send;
    void *receive;
    xhd_count_t send_count, receive_count;
    xhd_counts_t send_counts, receive_counts;
    xhd_displacements_t send_displacements, receive_displacements;
    xhd_neighbor_displacements_t send_offsets, receive_offsets;
    ompi_datatype_t *send_type, *receive_type;
    ompi_datatype_t *const *send_types, *const *receive_types;
    ompi_op_t *op;
    int root;
} mca_coll_xhd_call_t;

typedef enum {
    MCA_COLL_XHD_SEND,
    MCA_COLL_XHD_RECEIVE,
    MCA_COLL_XHD_SIDES
} mca_coll_xhd_side_t;

/* Whether a collective has buffers on this communicator, and xhd never runs it there. The functions
 * below are for those alone. */
bool mca_coll_xhd_is_foreign(mca_coll_xhd_stock_t collective, const ompi_communicator_t *comm);

bool mca_coll_xhd_reduces(mca_coll_xhd_stock_t collective);

/* Whether the call may write to its receive buffer, which the root of a broadcast only reads. */
bool mca_coll_xhd_call_writes(const mca_coll_xhd_call_t *call);

typedef void mca_coll_xhd_block_visitor_t(void *context, const xhd_operand_t *block);

/* Visits the blocks of one buffer that this rank sends or receives. It joins blocks that follow one
 * another, and reads no argument that MPI ignores at this rank. */
void mca_coll_xhd_visit_blocks(const mca_coll_xhd_call_t *call, mca_coll_xhd_side_t side,
                               mca_coll_xhd_block_visitor_t *visitor, void *context);

#endif
