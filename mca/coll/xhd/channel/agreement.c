/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/channel/agreement.h"

static void start_round(xhd_agreement_t *agreement, xhd_channel_t *channel)
{
    const xhd_group_t *group = &agreement->group;

    for (int sending = 0; sending < 2; sending++) {
        const int64_t ahead = sending ? agreement->distance : group->size - agreement->distance;
        const int peer = (int)((group->rank + ahead) % group->size);

        xhd_channel_start(
            channel, &(xhd_transfer_t){.sending = sending,
                                       .peer = group->ranks != NULL ? group->ranks[peer] : peer,
                                       .data = sending ? agreement->known : agreement->received,
                                       .bytes = agreement->bytes,
                                       .outstanding = &agreement->outstanding});
    }
}

bool xhd_agreement_advance(xhd_agreement_t *agreement, xhd_channel_t *channel)
{
    if (agreement->outstanding > 0 || channel->sequence->status != 0) {
        return false;
    }
    if (agreement->distance < agreement->group.size) {
        if (agreement->distance > 0) {
            agreement->merge(agreement->known, agreement->received);
        }
        agreement->distance = agreement->distance > 0 ? 2 * agreement->distance : 1;
        if (agreement->distance < agreement->group.size) {
            start_round(agreement, channel);
        }
    }
    return agreement->distance >= agreement->group.size;
}
