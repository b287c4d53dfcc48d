/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/engine/election.h"

xhd_operation_t **xhd_election_choose(xhd_election_t *election, xhd_operation_t **started)
{
    xhd_operation_t **nearest = started;

    for (xhd_operation_t **link = &(*started)->next; *link != NULL; link = &(*link)->next) {
        if ((*link)->id - election->floor < (*nearest)->id - election->floor) {
            nearest = link;
        }
    }
    if (election->decided) {
        election->decided = false;
        election->floor++;
        return nearest;
    }
    const xhd_operand_t extremes = {election->extremes, 2, MPI_INT64_T};

    election->extremes[1] = (*nearest)->id - election->floor;
    election->extremes[0] = -election->extremes[1];
    election->ballot.arguments = (xhd_arguments_t){.name = (*nearest)->arguments.name,
                                                   .flow = XHD_TO_ALL,
                                                   .send = extremes,
                                                   .receive = extremes,
                                                   .op = MPI_MAX,
                                                   .bytes = sizeof election->extremes,
                                                   .root = XHD_EVERYONE};
    return NULL;
}

void xhd_election_count(xhd_election_t *election)
{
    election->floor += (uint32_t)election->extremes[1];
    election->decided = -election->extremes[0] == election->extremes[1];
}
