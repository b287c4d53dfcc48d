/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Allgather and MPI_Allgatherv. */
#include "mca/coll/xhd/coll_xhd_entry.h"

/* `own` is this rank's block within `all`. If it `may_be_shorter`, what is sent is padded. */
XHD_INLINE xhd_arguments_t describe_parts(xhd_operand_t send, xhd_operand_t own, xhd_operand_t all,
                                          bool may_be_shorter)
{
    xhd_arguments_t arguments = {.row = XHD_ROW_ALLGATHER,
                                 .flow = XHD_FROM_OWNERS,
                                 .send = own,
                                 .receive = all,
                                 .bytes = xhd_operand_bytes(&all),
                                 .block = xhd_operand_bytes(&own),
                                 .root = XHD_BLOCKS,
                                 .in_place = send.buffer == MPI_IN_PLACE};

    if (!arguments.in_place) {
        arguments.send = xhd_operand_of(send.buffer, send.count, send.type);
        arguments.buffers_overlap = (send.buffer != own.buffer || send.type != own.type) &&
                                    xhd_operands_overlap(&arguments.send, &all);
        arguments.in_place = send.buffer == own.buffer && send.type == own.type;
        if (may_be_shorter && xhd_operand_bytes(&arguments.send) < arguments.block) {
            arguments.buffers_overlap = true; /* and so the input is copied */
            arguments.in_place = false;
        } else {
            arguments.error = xhd_check_block("an allgather", xhd_operand_bytes(&arguments.send),
                                              arguments.block);
        }
    }
    return arguments;
}

XHD_INLINE xhd_arguments_t describe(const void *send, size_t send_count, ompi_datatype_t *send_type,
                                    void *receive, size_t count, ompi_datatype_t *type,
                                    ompi_communicator_t *comm)
{
    const ptrdiff_t block = (ptrdiff_t)count * mca_coll_xhd_extent(type);

    return describe_parts(
        (xhd_operand_t){(void *)send, send_count, send_type},
        (xhd_operand_t){xhd_displace(receive, ompi_comm_rank(comm) * block), count, type},
        (xhd_operand_t){receive, count * ompi_comm_size(comm), type}, false);
}

/* A datatype of one element that has the blocks in rank order, or NULL if there is no memory. */
static ompi_datatype_t *join_blocks(xhd_counts_t counts, xhd_displacements_t displacements,
                                    ompi_datatype_t *type, int ranks)
{
    const ptrdiff_t extent = mca_coll_xhd_extent(type);
    ompi_datatype_t *joined = ompi_datatype_create((int32_t)(ranks * (type->super.desc.used + 2)));
    int status = joined != NULL ? OMPI_SUCCESS : OMPI_ERR_OUT_OF_RESOURCE;

    for (int rank = 0; rank < ranks && status == OMPI_SUCCESS; rank++) {
        if (XHD_COUNT_AT(counts, rank) > 0) {
            status = ompi_datatype_add(joined, type, XHD_COUNT_AT(counts, rank),
                                       XHD_DISPLACEMENT_AT(displacements, rank) * extent, extent);
        }
    }
    if (joined != NULL &&
        (status != OMPI_SUCCESS || ompi_datatype_commit(&joined) != OMPI_SUCCESS)) {
        OBJ_RELEASE(joined);
        return NULL;
    }
    return joined;
}

/* The blocks as one vector. Unless they follow one another, that takes a datatype of its own. */
static xhd_operand_t vector_of(void *buffer, xhd_counts_t counts, xhd_displacements_t displacements,
                               ompi_datatype_t *type, int ranks)
{
    ptrdiff_t first = 0;
    size_t total = 0;

    for (int rank = 0; rank < ranks && type->super.size > 0; rank++) {
        const ptrdiff_t displacement = XHD_DISPLACEMENT_AT(displacements, rank);

        first = total == 0 ? displacement : first;
        if (XHD_COUNT_AT(counts, rank) > 0 && displacement != first + (ptrdiff_t)total) {
            return (xhd_operand_t){buffer, 1, join_blocks(counts, displacements, type, ranks)};
        }
        total += XHD_COUNT_AT(counts, rank);
    }
    return (xhd_operand_t){xhd_displace(buffer, first * mca_coll_xhd_extent(type)), total, type};
}

XHD_INLINE xhd_arguments_t describe_v(ALLGATHERV(PARAMETER) ompi_communicator_t *comm)
{
    const int rank = ompi_comm_rank(comm), ranks = ompi_comm_size(comm);
    const ptrdiff_t place =
        XHD_DISPLACEMENT_AT(receive_displacements, rank) * mca_coll_xhd_extent(receive_type);
    const xhd_operand_t all =
        vector_of(receive, receive_counts, receive_displacements, receive_type, ranks);
    xhd_arguments_t arguments =
        describe_parts((xhd_operand_t){(void *)send, send_count, send_type},
                       (xhd_operand_t){xhd_displace(receive, place),
                                       XHD_COUNT_AT(receive_counts, rank), receive_type},
                       all.type != NULL ? all : XHD_NO_OPERAND, true);

    arguments.owns_receive_type = all.type != NULL && all.type != receive_type;
    if (all.type == NULL) {
        arguments.error = xhd_error(MPI_ERR_NO_MEM, "an allgather is out of memory");
    }
    mca_coll_xhd_set_offsets(&arguments, receive_counts, receive_type, ranks);
    return arguments;
}

MCA_COLL_XHD_DEFINE(allgather, BLOCKS, describe)
MCA_COLL_XHD_DEFINE(allgatherv, ALLGATHERV, describe_v)
