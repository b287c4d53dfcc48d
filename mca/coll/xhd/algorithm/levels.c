/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/algorithm/levels.h"

#include "mca/coll/xhd/algorithm/placement.h"
#include "mca/coll/xhd/algorithm/tree.h"

_Static_assert(XHD_LEVEL_WIDTH << (XHD_MAX_LEVELS - 1) >= XHD_MAX_GROUP,
               "levels that only double must still reach the largest group");

/* Grows a block as far as the innermost kind of domain that has room for more. */
static int next_block(const int *domains, int ranks, int block)
{
    for (int kind = 0; kind < XHD_DOMAIN_COUNT; kind++) {
        const int fits = xhd_uniform_block(&domains[kind * ranks], ranks, block * XHD_LEVEL_WIDTH);

        if (fits > block) {
            return fits;
        }
    }
    return block * XHD_LEVEL_WIDTH;
}

xhd_levels_t xhd_levels_plan(const int *domains, int ranks)
{
    xhd_levels_t levels = {.block = {1}};
    int block = 1;

    while (ranks > block * XHD_LEVEL_WIDTH) {
        block = next_block(domains, ranks, block);
        levels.block[++levels.count] = block;
    }
    levels.block[++levels.count] = block * XHD_LEVEL_WIDTH;
    return levels;
}
