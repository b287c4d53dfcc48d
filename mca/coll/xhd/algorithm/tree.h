/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The one order of reduction. With left the largest power of two below n:
 *
 *     tree(first, 1) = x[first]
 *     tree(first, n) = tree(first, left) op tree(first + left, n - left)
 *
 * Every aligned block of 2^k ranks is a subtree, and the blocks' results form the same tree again.
 */
#ifndef XHD_ALGORITHM_TREE_H
#define XHD_ALGORITHM_TREE_H

/* The largest power of two that is at most n, or 0 if n is 0. */
static inline int xhd_power_floor(int n)
{
    return n > 0 ? 1 << (31 - __builtin_clz((unsigned)n)) : 0;
}

/* How many of n > 1 ranks form the left subtree. */
static inline int xhd_tree_left(int n)
{
    return xhd_power_floor(n - 1);
}

/* The largest aligned blocks, up to `limit`, within which all n labels are equal. */
static inline int xhd_uniform_block(const int *labels, int n, int limit)
{
    int block = xhd_power_floor(limit);

    for (int i = 1; i < n; i++) {
        if (labels[i] != labels[i - 1] && (i & -i) < block) {
            block = i & -i;
        }
    }
    return block;
}

#endif
