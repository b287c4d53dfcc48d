/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/net/address.h"

#include <arpa/inet.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "mca/btl/xgdr/net/site.h"

#define UNREACHABLE INT_MAX

xgdr_gid_text_t xgdr_gid_text(const xgdr_port_address_t *address)
{
    xgdr_gid_text_t gid;

    inet_ntop(AF_INET6, address->gid, gid.text, sizeof gid.text);
    return gid;
}

/* A GID has no netmask, so IPv4 is taken for a /24. A wrong guess only changes a preference. */
static bool share_subnet(const xgdr_port_address_t *a, const xgdr_port_address_t *b)
{
    return memcmp(a->gid, b->gid, a->network == XGDR_ROCE_IPV4 ? 15 : 8) == 0;
}

/* Separate fabrics often keep the default prefix, and then only their managers tell them apart. But
 * a fabric's manager can also change, so this too is only a preference. */
static bool share_manager(const xgdr_port_address_t *a, const xgdr_port_address_t *b)
{
    return a->network != XGDR_INFINIBAND || a->manager_lid == b->manager_lid;
}

static bool share_partition(const xgdr_port_address_t *a, const xgdr_port_address_t *b)
{
    return ((a->pkey ^ b->pkey) & ~XGDR_FULL_MEMBER) == 0 &&
           ((a->pkey | b->pkey) & XGDR_FULL_MEMBER);
}

static bool are_apart(const xgdr_port_address_t *a, const xgdr_port_address_t *b)
{
    return !share_subnet(a, b) || !share_manager(a, b);
}

/*
 * Lower is better. Ports with one number on both hosts are most often cabled to one switch, and
 * where each NIC has a fabric of its own, only they reach each other. Ties go by the list of the
 * process with the lower id, so that both processes break them alike.
 */
static int cost(const xgdr_port_list_t *mine, const xgdr_port_list_t *theirs, xgdr_pair_t pair)
{
    const xgdr_port_address_t *a = &mine->ports[pair.mine], *b = &theirs->ports[pair.theirs];

    if (a->network != b->network || a->max_send_size != b->max_send_size ||
        !share_partition(a, b) || (!share_subnet(a, b) && a->network == XGDR_INFINIBAND)) {
        return UNREACHABLE;
    }
    const int most_weighty_first[] = {
        are_apart(a, b),
        (a->is_near ? 0 : 1 + pair.mine) + (b->is_near ? 0 : 1 + pair.theirs),
        a->number != b->number,
        pair.mine + pair.theirs,
        mine->ports[0].id < theirs->ports[0].id ? pair.mine : pair.theirs,
    };
    int sum = 0;

    for (size_t i = 0; i < sizeof most_weighty_first / sizeof *most_weighty_first; i++) {
        sum = sum * (2 * XGDR_MAX_RAILS + 1) + most_weighty_first[i];
    }
    return sum;
}

static void explain(const xgdr_port_list_t *mine, const xgdr_port_list_t *theirs,
                    xhd_reason_t *why_not)
{
    const xgdr_port_address_t *a = mine->ports, *b = theirs->ports;

    if (mine->count == 0 || theirs->count == 0) {
        snprintf(why_not->text, sizeof why_not->text, "one side has no RDMA port");
    } else if (a->max_send_size != b->max_send_size) {
        snprintf(why_not->text, sizeof why_not->text,
                 "btl_xgdr_max_send_size is %u here and %u there", a->max_send_size,
                 b->max_send_size);
    } else if (a->network == b->network && !share_partition(a, b)) {
        snprintf(why_not->text, sizeof why_not->text,
                 "partition key 0x%04x here does not admit 0x%04x there; see btl_xgdr_pkey",
                 a->pkey, b->pkey);
    } else {
        snprintf(why_not->text, sizeof why_not->text,
                 "no way from GID %d (%.35s) here to GID %d (%.35s) there", a->gid_index,
                 xgdr_gid_text(a).text, b->gid_index, xgdr_gid_text(b).text);
    }
}

int xgdr_pair_ports(const xgdr_port_list_t *mine, const xgdr_port_list_t *theirs,
                    xgdr_pair_t pairs[XGDR_MAX_RAILS], xhd_reason_t *why_not)
{
    bool mine_taken[XGDR_MAX_RAILS] = {0}, theirs_taken[XGDR_MAX_RAILS] = {0};
    const int their_count = theirs->count <= XGDR_MAX_RAILS ? (int)theirs->count : 0;
    int count = 0;

    for (; count < XGDR_MAX_RAILS; count++) {
        int least = UNREACHABLE;

        for (int i = 0; i < (int)mine->count * their_count; i++) {
            const xgdr_pair_t pair = {i / their_count, i % their_count};

            if (!mine_taken[pair.mine] && !theirs_taken[pair.theirs] &&
                cost(mine, theirs, pair) < least) {
                least = cost(mine, theirs, pair);
                pairs[count] = pair;
            }
        }
        if (least == UNREACHABLE) {
            break;
        }
        mine_taken[pairs[count].mine] = theirs_taken[pairs[count].theirs] = true;
    }
    if (count == 0) {
        explain(mine, theirs, why_not);
    }
    return count;
}

int xgdr_count_stripes(const xgdr_port_list_t *mine, const xgdr_port_list_t *theirs,
                       const xgdr_pair_t *pairs, int count)
{
    const bool apart = are_apart(&mine->ports[pairs[0].mine], &theirs->ports[pairs[0].theirs]);
    int stripes = 0;

    for (; stripes < count; stripes++) {
        const xgdr_port_address_t *a = &mine->ports[pairs[stripes].mine];
        const xgdr_port_address_t *b = &theirs->ports[pairs[stripes].theirs];

        if (!a->is_near || !b->is_near || are_apart(a, b) != apart) {
            break;
        }
    }
    return stripes > 0 ? stripes : 1;
}
