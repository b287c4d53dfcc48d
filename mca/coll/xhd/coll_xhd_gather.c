/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Gather and MPI_Scatter, which is its mirror image, and their v forms. */
#include "mca/coll/xhd/coll_xhd_entry.h"

static const char *name_of(xhd_table_row_t row)
{
    return row == XHD_ROW_GATHER ? "a gather" : "a scatter";
}

/* As on a rank other than the root, which has one block. */
XHD_INLINE xhd_arguments_t describe_own(xhd_table_row_t row, const void *buffer, size_t count,
                                        ompi_datatype_t *type, int root)
{
    xhd_arguments_t arguments = {.row = row,
                                 .flow = XHD_BY_PAIRS,
                                 .send = XHD_NO_OPERAND,
                                 .receive = XHD_NO_OPERAND,
                                 .root = root,
                                 .in_place = buffer == MPI_IN_PLACE};
    const xhd_operand_t own = xhd_operand_of(buffer, arguments.in_place ? 0 : count, type);

    *(row == XHD_ROW_GATHER ? &arguments.send : &arguments.receive) = own;
    arguments.bytes = arguments.block = xhd_operand_bytes(&own);
    return arguments;
}

/* The root has a block for each rank in a second buffer. */
XHD_INLINE void add_all(xhd_arguments_t *arguments, const void *buffer, size_t count,
                        ompi_datatype_t *type, ompi_communicator_t *comm)
{
    const size_t ranks = ompi_comm_size(comm);

    if (ompi_comm_rank(comm) == arguments->root) {
        const size_t own = arguments->block, block = count * type->super.size;
        const bool gathers = arguments->row == XHD_ROW_GATHER;

        *(gathers ? &arguments->receive : &arguments->send) =
            xhd_operand_of(buffer, ranks * count, type);
        arguments->block = block;
        if (!arguments->in_place) {
            arguments->buffers_overlap =
                xhd_operands_overlap(&arguments->send, &arguments->receive);
            arguments->error = xhd_check_block(name_of(arguments->row), gathers ? own : block,
                                               gathers ? block : own);
        }
    }
    arguments->bytes = ranks * arguments->block;
}

XHD_INLINE void add_list(xhd_arguments_t *arguments, const void *buffer, xhd_counts_t counts,
                         xhd_displacements_t displacements, ompi_datatype_t *type,
                         ompi_communicator_t *comm)
{
    const int root = arguments->root;
    const bool gathers = arguments->row == XHD_ROW_GATHER;

    arguments->is_irregular = true;
    if (ompi_comm_rank(comm) != root) {
        return;
    }
    xhd_view_t *blocks = mca_coll_xhd_allocate_lists(arguments, 1, comm);

    if (blocks == NULL) {
        return;
    }
    *(gathers ? &arguments->receive_blocks : &arguments->send_blocks) = blocks;
    mca_coll_xhd_fill_list(arguments, blocks, buffer, counts, displacements, &type, false);
    if (!arguments->in_place) {
        arguments->error = xhd_check_own_block(
            name_of(arguments->row), gathers ? &arguments->send : &blocks[root].operand,
            gathers ? &blocks[root].operand : &arguments->receive);
    }
}

XHD_INLINE xhd_arguments_t describe_gather(BLOCKS_WITH_ROOT(PARAMETER) ompi_communicator_t *comm)
{
    xhd_arguments_t arguments = describe_own(XHD_ROW_GATHER, send, send_count, send_type, root);

    add_all(&arguments, receive, receive_count, receive_type, comm);
    return arguments;
}

XHD_INLINE xhd_arguments_t describe_scatter(BLOCKS_WITH_ROOT(PARAMETER) ompi_communicator_t *comm)
{
    xhd_arguments_t arguments =
        describe_own(XHD_ROW_SCATTER, receive, receive_count, receive_type, root);

    add_all(&arguments, send, send_count, send_type, comm);
    return arguments;
}

XHD_INLINE xhd_arguments_t describe_gatherv(GATHERV(PARAMETER) ompi_communicator_t *comm)
{
    xhd_arguments_t arguments = describe_own(XHD_ROW_GATHER, send, send_count, send_type, root);

    add_list(&arguments, receive, receive_counts, receive_displacements, receive_type, comm);
    return arguments;
}

XHD_INLINE xhd_arguments_t describe_scatterv(SCATTERV(PARAMETER) ompi_communicator_t *comm)
{
    xhd_arguments_t arguments =
        describe_own(XHD_ROW_SCATTER, receive, receive_count, receive_type, root);

    add_list(&arguments, send, send_counts, send_displacements, send_type, comm);
    return arguments;
}

MCA_COLL_XHD_DEFINE(gather, BLOCKS_WITH_ROOT, describe_gather)
MCA_COLL_XHD_DEFINE(gatherv, GATHERV, describe_gatherv)
MCA_COLL_XHD_DEFINE(scatter, BLOCKS_WITH_ROOT, describe_scatter)
MCA_COLL_XHD_DEFINE(scatterv, SCATTERV, describe_scatterv)
