/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/link/gossip.h"

static void start_round(xhd_gossip_t *gossip, xhd_link_t *link)
{
    const xhd_party_t party = gossip->party;

    for (int sending = 0; sending < 2; sending++) {
        const int64_t ahead = sending ? gossip->distance : party.size - gossip->distance;
        const int member = (int)((party.rank + ahead) % party.size);

        gossip->transfers[sending] =
            (xhd_transfer_t){.sending = sending,
                             .peer = party.names != NULL ? party.names[member] : member,
                             .data = sending ? gossip->known : gossip->heard,
                             .bytes = gossip->bytes,
                             .outstanding = &gossip->outstanding};
        xhd_link_start(link, &gossip->transfers[sending]);
    }
}

bool xhd_gossip_advance(xhd_gossip_t *gossip, xhd_link_t *link)
{
    if (gossip->outstanding == 0 && gossip->distance < gossip->party.size) {
        if (gossip->distance > 0) {
            gossip->merge(gossip->known, gossip->heard, gossip->bytes);
        }
        gossip->distance = gossip->distance > 0 ? 2 * gossip->distance : 1;
        if (gossip->distance < gossip->party.size) {
            start_round(gossip, link);
        }
    }
    return gossip->distance >= gossip->party.size;
}
