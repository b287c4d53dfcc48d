/* SPDX-License-Identifier: BSD-3-Clause */
/* What the program has asked for, as an entry function describes it. */
#ifndef XHD_REQUEST_ARGUMENTS_H
#define XHD_REQUEST_ARGUMENTS_H

#include "mca/coll/xhd/algorithm/parts.h"
#include "mca/coll/xhd/reduce/reducer.h"
#include "mca/coll/xhd/sequence/sequence.h"
#include "mca/coll/xhd/view/view.h"

/* The rows of the table in executor/table.c. */
typedef enum {
    XHD_ROW_ALLREDUCE,
    XHD_ROW_REDUCE,
    XHD_ROW_REDUCE_SCATTER,
    XHD_ROW_ALLGATHER,
    XHD_ROW_BCAST,
    XHD_ROW_SCAN,
    XHD_ROW_EXSCAN,
    XHD_ROW_BARRIER,
    XHD_ROW_ALLTOALL, /* these three go by pairs */
    XHD_ROW_GATHER,
    XHD_ROW_SCATTER,
    XHD_ROW_COUNT
} xhd_table_row_t;

/*
 * Most collectives are about one vector, whose parts have owners. Towards owners, `send` holds all
 * of it and `receive` takes this rank's part. From owners it is the other way round, and the root
 * of a broadcast gives its buffer as both.
 *
 * By pairs, each of the two holds one block or one for each rank, and `bytes` is the length of one
 * for each rank. But the v and w forms are irregular: no rank knows all the lengths, so `bytes` is
 * only this rank's, and a side with a block for each rank is a list of those.
 */
typedef struct {
    const char *name; /* for messages */
    xhd_table_row_t row;
    xhd_flow_t flow;
    xhd_operand_t send, receive;
    ompi_op_t *op;      /* NULL unless it reduces */
    size_t bytes;       /* in the vector */
    size_t block;       /* by pairs, this rank's longest; in an allgather, its own */
    int root;           /* as in xhd_parts_t */
    xhd_status_t error; /* that the entry function has found and printed */
    bool in_place;
    bool buffers_overlap; /* in some other way than in place, which MPI forbids */
    bool is_nonblocking;  /* or persistent, which MPI makes the same on all ranks */
    bool is_irregular;

    /* What xhd_arguments_free() gives back. Two lists are one allocation, and in place one list. */
    bool owns_receive_type;
    int block_count;
    xhd_view_t *send_blocks, *receive_blocks; /* only their operands are set */
    size_t *offsets;                          /* as in xhd_parts_t */
} xhd_arguments_t;

XHD_INLINE void xhd_arguments_free(xhd_arguments_t *arguments)
{
    if (arguments->offsets != NULL) {
        free(arguments->offsets);
    }
    if (arguments->is_irregular) {
        free(arguments->receive_blocks != NULL ? arguments->receive_blocks
                                               : arguments->send_blocks);
    }
    if (arguments->owns_receive_type) {
        OBJ_RELEASE(arguments->receive.type);
    }
}

/* Whether all ranks know that the call has nothing to do. */
XHD_INLINE bool xhd_is_empty(const xhd_arguments_t *arguments)
{
    return arguments->bytes == 0 && !arguments->is_irregular && arguments->error == MPI_SUCCESS;
}

/* The length that all ranks share. */
XHD_INLINE size_t xhd_common_bytes(const xhd_arguments_t *arguments)
{
    return arguments->is_irregular ? 0 : arguments->bytes;
}

/* Elements with gaps may interleave, so those are taken to overlap only if they start together. */
XHD_INLINE bool xhd_operands_overlap(const xhd_operand_t *one, const xhd_operand_t *other)
{
    const uintptr_t distance =
        (uintptr_t)xhd_operand_start(one) - (uintptr_t)xhd_operand_start(other);
    const size_t one_bytes = one->count * one->type->super.size;
    const size_t other_bytes = other->count * other->type->super.size;

    if (__builtin_expect(distance >= other_bytes && -distance >= one_bytes, true)) {
        return false;
    }
    return one_bytes > 0 && other_bytes > 0 &&
           (distance == 0 || (xhd_operand_is_dense(one) && xhd_operand_is_dense(other)));
}

/* For a reduction. One pointer for both buffers is as good as MPI_IN_PLACE. */
XHD_INLINE void xhd_set_input(xhd_arguments_t *arguments, const void *send, size_t count)
{
    void *receive = arguments->receive.buffer;

    arguments->send = (xhd_operand_t){send == MPI_IN_PLACE ? receive : (void *)send, count,
                                      arguments->receive.type};
    arguments->bytes = count * arguments->send.type->super.size;
    arguments->in_place = arguments->send.buffer == receive;
    arguments->buffers_overlap =
        !arguments->in_place && xhd_operands_overlap(&arguments->send, &arguments->receive);
}

/* Left alone, a short send buffer would be read past its end. */
XHD_INLINE xhd_status_t xhd_check_block(const char *collective, size_t sent, size_t received)
{
    return sent == received
               ? MPI_SUCCESS
               : xhd_error(MPI_ERR_TRUNCATE, "%s sends %zu bytes, but receives %zu from each rank",
                           collective, sent, received);
}

/* An irregular call's receive may be longer than its block, as that of a message may. */
XHD_INLINE xhd_status_t xhd_check_own_block(const char *collective, const xhd_operand_t *sent,
                                            const xhd_operand_t *received)
{
    return xhd_operand_bytes(sent) <= xhd_operand_bytes(received)
               ? MPI_SUCCESS
               : xhd_error(MPI_ERR_TRUNCATE,
                           "%s sends %zu bytes to this rank itself, but receives %zu", collective,
                           xhd_operand_bytes(sent), xhd_operand_bytes(received));
}

XHD_INLINE xhd_parts_t xhd_parts_of(const xhd_arguments_t *arguments, int ranks)
{
    xhd_parts_t parts = {arguments->root, .offsets = arguments->offsets,
                         .window = {0, arguments->bytes}};

    if (parts.offsets != NULL) {
        for (int rank = 0; rank < ranks; rank++) {
            parts.block = xhd_max(parts.block, parts.offsets[rank + 1] - parts.offsets[rank]);
        }
    } else if (parts.root == XHD_BLOCKS) {
        parts.block = arguments->bytes / ranks;
    }
    return parts;
}

/* Without an op, the reducer only copies. */
XHD_INLINE void xhd_reducer_for(xhd_reducer_t *reducer, const xhd_host_kernels_t *host,
                                const xhd_arguments_t *arguments)
{
    if (arguments->op != NULL) {
        xhd_reducer_init(reducer, host, arguments->op, arguments->send.type);
    } else {
        *reducer = (xhd_reducer_t){.host = host};
    }
}

/* All that shapes a call's messages, for its stamp. */
XHD_INLINE uint64_t xhd_digest_of(const xhd_arguments_t *arguments, const xhd_reducer_t *reducer,
                                  int ranks)
{
    uint64_t digest = xhd_digest(xhd_digest(0, xhd_common_bytes(arguments)), arguments->root);

    for (int rank = 1; arguments->offsets != NULL && rank < ranks; rank++) {
        digest = xhd_digest(digest, arguments->offsets[rank]);
    }
    const uint64_t signature = arguments->op != NULL ? reducer->signature : 0;

    return xhd_digest(digest, signature * XHD_ROW_COUNT + arguments->row);
}

#endif
