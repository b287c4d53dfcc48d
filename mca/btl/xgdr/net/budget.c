/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/net/budget.h"

#include <string.h>

#include "mca/btl/xgdr/base/settings.h"

void xgdr_budget_note_drop(xgdr_budget_t *budget, uint64_t name, uint64_t bytes, int64_t last_use,
                           int64_t now)
{
    if (now - last_use > XGDR_LONGEST_IDLE_MS) {
        budget->surplus -= XGDR_MIN(budget->surplus, bytes);
        return;
    }
    const int sample = __builtin_ctzll(++budget->drops);

    budget->samples[XGDR_MIN(sample, XGDR_BUDGET_SAMPLES - 1)] =
        (struct xgdr_dropped){name, budget->dropped_bytes, last_use};
    budget->dropped_bytes += bytes;
}

void xgdr_budget_note_miss(xgdr_budget_t *budget, uint64_t name, int64_t now)
{
    for (int i = 0; i < XGDR_BUDGET_SAMPLES; i++) {
        const struct xgdr_dropped *sample = &budget->samples[i];

        if (sample->name == name && now - sample->last_use <= XGDR_LONGEST_IDLE_MS) {
            budget->surplus += budget->dropped_bytes - sample->dropped_before;

            /* The other samples would count the same drops again. */
            memset(budget->samples, 0, sizeof budget->samples);
            return;
        }
    }
}
