/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Alltoall, MPI_Alltoallv and MPI_Alltoallw. */
#include "mca/coll/xhd/coll_xhd_entry.h"

XHD_INLINE xhd_arguments_t describe(const void *send, size_t send_count, ompi_datatype_t *send_type,
                                    void *receive, size_t count, ompi_datatype_t *type,
                                    ompi_communicator_t *comm)
{
    const size_t ranks = ompi_comm_size(comm);
    const xhd_operand_t output = {receive, ranks * count, type};
    xhd_arguments_t arguments = {.row = XHD_ROW_ALLTOALL,
                                 .flow = XHD_BY_PAIRS,
                                 .send = output,
                                 .receive = output,
                                 .bytes = xhd_operand_bytes(&output),
                                 .block = count * type->super.size,
                                 .root = XHD_BLOCKS,
                                 .in_place = send == MPI_IN_PLACE};

    if (!arguments.in_place) {
        arguments.send = (xhd_operand_t){(void *)send, ranks * send_count, send_type};
        arguments.buffers_overlap = xhd_operands_overlap(&arguments.send, &output);
        arguments.error = xhd_check_block("an alltoall", send_count * send_type->super.size,
                                          count * type->super.size);
    }
    return arguments;
}

/* One side of a v or a w form. */
typedef struct {
    const void *buffer;
    xhd_counts_t counts;
    xhd_displacements_t displacements;
    ompi_datatype_t *const *types;
    bool is_w;
} side_t;

XHD_INLINE void fill(xhd_arguments_t *arguments, xhd_view_t *blocks, const side_t *side)
{
    mca_coll_xhd_fill_list(arguments, blocks, side->buffer, side->counts, side->displacements,
                           side->types, side->is_w);
}

XHD_INLINE xhd_arguments_t describe_sides(const side_t *send, const side_t *receive,
                                          ompi_communicator_t *comm)
{
    const int rank = ompi_comm_rank(comm);
    xhd_arguments_t arguments = {.row = XHD_ROW_ALLTOALL,
                                 .flow = XHD_BY_PAIRS,
                                 .send = XHD_NO_OPERAND,
                                 .receive = XHD_NO_OPERAND,
                                 .root = XHD_BLOCKS,
                                 .in_place = send->buffer == MPI_IN_PLACE,
                                 .is_irregular = true};
    xhd_view_t *blocks = mca_coll_xhd_allocate_lists(&arguments, arguments.in_place ? 1 : 2, comm);

    if (blocks == NULL) {
        return arguments;
    }
    arguments.send_blocks = arguments.receive_blocks = blocks;
    fill(&arguments, blocks, receive);
    if (!arguments.in_place) {
        arguments.send_blocks += arguments.block_count;
        fill(&arguments, arguments.send_blocks, send);
        arguments.error = xhd_check_own_block("an alltoall", &arguments.send_blocks[rank].operand,
                                              &arguments.receive_blocks[rank].operand);
    }
    return arguments;
}

XHD_INLINE xhd_arguments_t describe_v(ALLTOALLV(PARAMETER) ompi_communicator_t *comm)
{
    return describe_sides(
        &(side_t){send, send_counts, send_displacements, &send_type, false},
        &(side_t){receive, receive_counts, receive_displacements, &receive_type, false}, comm);
}

XHD_INLINE xhd_arguments_t describe_w(ALLTOALLW(PARAMETER) ompi_communicator_t *comm)
{
    return describe_sides(
        &(side_t){send, send_counts, send_displacements, send_types, true},
        &(side_t){receive, receive_counts, receive_displacements, receive_types, true}, comm);
}

MCA_COLL_XHD_DEFINE(alltoall, BLOCKS, describe)
MCA_COLL_XHD_DEFINE(alltoallv, ALLTOALLV, describe_v)
MCA_COLL_XHD_DEFINE(alltoallw, ALLTOALLW, describe_w)
