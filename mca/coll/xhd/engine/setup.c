/* SPDX-License-Identifier: BSD-3-Clause */
/*
 *     at first                       plan
 *     after the cold calls           share regions -> try xgdr
 *     for the first long vector      share rings
 *     for the first uneven blocks    make room for their offsets
 *     under coll_xhd_check_args      compare the arguments of each call
 *
 * Each step's function starts an exchange and names the step that follows it, which therefore
 * stands above it in this file.
 */
#include "mca/coll/xhd/engine/setup.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/communicator/communicator.h"

#include "mca/coll/xhd/engine/call.h"
#include "mca/coll/xhd/link/xgdr.h"
#include "mca/common/xhd/hosts.h"
#include "mca/common/xhd/shim.h"

#define NOBODY INT_MAX

typedef void step_t(xhd_setup_t *setup);

static const xhd_reason_t no_memory = {"out of memory"};

static void merge_votes(void *known, const void *heard, __attribute__((unused)) size_t bytes)
{
    if (((const xhd_vote_t *)heard)->objector < ((xhd_vote_t *)known)->objector) {
        *(xhd_vote_t *)known = *(const xhd_vote_t *)heard;
    }
}

/* For news of which each byte is known to one rank, and is 0 at the others. */
static void merge_bytes(void *known, const void *heard, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++) {
        ((unsigned char *)known)[i] |= ((const unsigned char *)heard)[i];
    }
}

static xhd_party_t everyone(const xhd_setup_t *setup)
{
    return (xhd_party_t){.size = setup->team->size, .rank = setup->team->rank};
}

static void gossip(xhd_setup_t *setup, xhd_party_t party, size_t bytes,
                   void (*merge)(void *, const void *, size_t), step_t *next)
{
    setup->gossip = (xhd_gossip_t){party, &setup->known, &setup->heard, bytes, .merge = merge};
    setup->next = next;
}

static void vote(xhd_setup_t *setup, bool willing, const xhd_reason_t *why_not, step_t *next)
{
    setup->known.vote =
        willing ? (xhd_vote_t){.objector = NOBODY} : (xhd_vote_t){setup->team->rank, *why_not};
    gossip(setup, everyone(setup), sizeof setup->known.vote, merge_votes, next);
}

/* The world rank of one that voted against, or -1. */
static int objector(const xhd_setup_t *setup)
{
    const int rank = setup->known.vote.objector;

    return rank != NOBODY ? xhd_world_rank_of(setup->team->comm, rank) : -1;
}

static void settle(xhd_setup_t *setup, bool keep)
{
    if (setup->unsettled != NULL) {
        xhd_shared_settle(setup->unsettled, keep);
        setup->unsettled = NULL;
    }
}

static void end(xhd_setup_t *setup, int status)
{
    settle(setup, false);
    xhd_link_close(&setup->xgdr);
    setup->xgdr.ops = NULL;
    setup->next = NULL;
    setup->failed = status != OMPI_SUCCESS;

    /* A new link or region must hear of an earlier failure too. */
    if (setup->failed || setup->team->status != OMPI_SUCCESS) {
        xhd_team_fail(setup->team, status);
    }
}

static bool all_have_memory(xhd_setup_t *setup)
{
    if (objector(setup) >= 0) {
        end(setup,
            xhd_error(OMPI_ERR_OUT_OF_RESOURCE, "cannot set up a communicator: rank %d is %s",
                      objector(setup), no_memory.text));
    }
    return objector(setup) < 0;
}

static bool all_have_xgdr(xhd_setup_t *setup)
{
    const char *why_not = setup->known.vote.why_not.text;

    if (objector(setup) < 0) {
        return true;
    }
    if (setup->team->settings->link == XHD_LINK_XGDR) {
        end(setup, xhd_error(OMPI_ERR_NOT_AVAILABLE,
                             "coll_xhd_link is xgdr, which rank %d cannot use: %s. With auto, the "
                             "PML takes over",
                             objector(setup), why_not));
    } else {
        xhd_note("xgdr is not used because of rank %d: %s", objector(setup), why_not);
        end(setup, OMPI_SUCCESS);
    }
    return false;
}

static void adopt_xgdr(xhd_setup_t *setup)
{
    xhd_link_t *link = &setup->team->wiring.link;

    if (all_have_xgdr(setup)) {
        xhd_link_close(link);
        *link = setup->xgdr;
        link->end = &link->first;
        setup->xgdr.ops = NULL;
        end(setup, OMPI_SUCCESS);
    }
}

static void judge_probes(xhd_setup_t *setup)
{
    static const xhd_reason_t unreachable = {"a test message did not arrive"};

    vote(setup, setup->xgdr.status == OMPI_SUCCESS, &unreachable, adopt_xgdr);
}

static void probe(xhd_setup_t *setup)
{
    if (all_have_xgdr(setup)) {
        xhd_xgdr_probe(&setup->xgdr, &setup->outstanding);
        setup->next = judge_probes;
    }
}

static void open_queues(xhd_setup_t *setup)
{
    xhd_reason_t why_not;

    vote(setup, xhd_xgdr_open_queues(&setup->xgdr, &why_not), &why_not, probe);
}

static void swap_addresses(xhd_setup_t *setup)
{
    if (all_have_xgdr(setup)) {
        xhd_xgdr_swap_addresses(&setup->xgdr, &setup->link, &setup->outstanding);
        setup->next = open_queues;
    }
}

static void try_xgdr(xhd_setup_t *setup)
{
    xhd_team_t *team = setup->team;
    xhd_reason_t why_not = no_memory;
    int count;

    team->exchange_limit = xhd_path_exchange_limit(team);
    if (team->placement.groups == 1 || team->settings->link == XHD_LINK_PML) {
        end(setup, OMPI_SUCCESS);
        return;
    }
    int *peers = xhd_plans_list_peers(&team->plans, &team->placement, &count);

    vote(setup,
         peers != NULL && xhd_xgdr_link_init(&setup->xgdr, team->comm, peers, count,
                                             team->wiring.transfer_count, &why_not),
         &why_not, swap_addresses);
    free(peers);
}

static size_t part_bytes(const xhd_setup_t *setup)
{
    return setup->memory == XHD_REGIONS ? sizeof(xhd_region_t) : XHD_RING_SLOTS * setup->slot_bytes;
}

static void use_regions(xhd_setup_t *setup)
{
    xhd_team_t *team = setup->team;

    xhd_team_open_mailboxes(team);
    setup->rings_pending = true;
    if (team->node.group.size > 1) {
        int domains[XHD_DOMAIN_COUNT * XHD_MAX_GROUP];

        if (team->node.group.size > XHD_LEVEL_WIDTH) {
            xhd_domains_of(team->comm, team->placement.own, team->node.group.size, domains);
        }
        xhd_node_use_regions(&team->node, domains);
    }
}

static void settle_memory(xhd_setup_t *setup)
{
    xhd_team_t *team = setup->team;
    const bool has = team->has[setup->memory] = objector(setup) < 0;

    settle(setup, has);
    if (!has) {
        xhd_note("shm is not used%s: rank %d cannot share %zu KiB in %s (coll_xhd_shm_dir): %s",
                 setup->memory == XHD_RINGS ? " for long vectors" : "", objector(setup),
                 part_bytes(setup) >> 10, team->settings->shm_dir, setup->known.vote.why_not.text);
    }
    if (setup->memory == XHD_REGIONS) {
        if (has) {
            use_regions(setup);
        }
        try_xgdr(setup);
    } else {
        if (has && team->node.group.size > 1) {
            xhd_node_use_rings(&team->node);
        }
        end(setup, OMPI_SUCCESS);
    }
}

static void join_memory(xhd_setup_t *setup)
{
    xhd_node_t *node = &setup->team->node;
    xhd_reason_t why_not;
    int error = 0;

    if (node->group.size > 1) {
        error = xhd_shared_join(&node->memory[setup->memory], &setup->known.invitation,
                                node->group.rank, node->group.size, part_bytes(setup));
        if (error != 0) {
            xhd_explain(&why_not, "%s", strerror(error));
        }
    }
    vote(setup, error == 0, &why_not, settle_memory);
}

static void share_memory(xhd_setup_t *setup, xhd_node_memory_t memory)
{
    const xhd_party_t group = setup->team->node.group;

    setup->memory = memory;
    memset(&setup->known, 0, sizeof setup->known);
    if (group.rank == 0 && group.size > 1) {
        setup->known.invitation =
            xhd_shared_create(setup->team->settings->shm_dir, group.size * part_bytes(setup));
    }
    if (group.size > 1) {
        setup->unsettled = &setup->team->node.memory[memory];
        setup->unsettled->file = group.rank == 0 ? setup->known.invitation.file : -1;
    }
    gossip(setup, group, sizeof setup->known.invitation, merge_bytes, join_memory);
}

static void warm_up(xhd_setup_t *setup)
{
    setup->cold = false;
    if (setup->team->placement.lanes > 1) {
        share_memory(setup, XHD_REGIONS);
    } else {
        try_xgdr(setup);
    }
}

static void end_if_all_have_memory(xhd_setup_t *setup)
{
    if (all_have_memory(setup)) {
        end(setup, OMPI_SUCCESS);
    }
}

static void plan(xhd_setup_t *setup)
{
    xhd_team_t *team = setup->team;
    int per_host, *hosts;
    const bool planned =
        xhd_hosts_of(team->comm, &per_host, &hosts) &&
        xhd_team_plan(team, (xhd_layout_t){team->size, per_host, hosts}, setup->slot_bytes);

    free(hosts);
    vote(setup, planned, &no_memory, end_if_all_have_memory);
}

void xhd_setup_begin(xhd_setup_t *setup, xhd_team_t *team, bool persistent)
{
    team->size = ompi_comm_size(team->comm);
    team->rank = ompi_comm_rank(team->comm);
    xhd_pml_link_init(&team->wiring.link, team->comm, persistent);
    xhd_pml_link_init(&setup->link, team->comm, persistent);
    setup->link.user = "A communicator's set-up";
    setup->team = team;
    setup->slot_bytes = persistent ? XHD_PERSISTENT_SLOT_BYTES : XHD_SLOT_BYTES;

    /* These two are there to last. */
    setup->cold_calls = persistent || team->comm == MPI_COMM_WORLD ? 0 : team->settings->cold_calls;
    setup->cold = true;

    plan(setup);
}

static void judge_claims(xhd_setup_t *setup)
{
    setup->refusal =
        xhd_claims_judge(&setup->known.claims, setup->checked, xhd_name_of(setup->team->comm));
    if (setup->refusal != OMPI_SUCCESS) {
        setup->checked = NULL;
    }
    end(setup, OMPI_SUCCESS);
}

bool xhd_setup_extend(xhd_setup_t *setup, const xhd_arguments_t *arguments)
{
    xhd_team_t *team = setup->team;

    if (team->settings->check_args && setup->checked == NULL) {
        setup->checked = arguments->name;
        xhd_claims_make(&setup->known.claims, arguments, team->size);
        gossip(setup, everyone(setup), sizeof setup->known.claims, xhd_claims_merge, judge_claims);
    } else if (arguments->counts != NULL && team->offsets == NULL) {
        team->offsets = calloc(team->size + 1, sizeof *team->offsets);
        vote(setup, team->offsets != NULL, &no_memory, end_if_all_have_memory);
    } else if (setup->cold && (arguments->bytes > (size_t)team->settings->link_short_size ||
                               setup->cold_calls-- == 0)) {
        warm_up(setup);
    } else if (setup->rings_pending && arguments->bytes >= team->mailbox_limits[arguments->flow]) {
        setup->rings_pending = false;
        share_memory(setup, XHD_RINGS);
    } else {
        setup->checked = NULL;
        return false;
    }
    return true;
}

bool xhd_setup_advance(xhd_setup_t *setup)
{
    bool moved = xhd_link_advance(&setup->link);

    if (setup->xgdr.ops != NULL) {
        moved |= xhd_link_advance(&setup->xgdr);
    }
    if (setup->outstanding > 0 || !xhd_gossip_advance(&setup->gossip, &setup->link)) {
        return moved;
    }
    if (setup->link.status == OMPI_SUCCESS) {
        setup->next(setup);
    } else {
        xhd_link_close(&setup->link);
        end(setup, setup->link.status);
    }
    return true;
}
