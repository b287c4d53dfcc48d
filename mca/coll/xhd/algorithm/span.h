/* SPDX-License-Identifier: BSD-3-Clause */
/* Cutting a vector into segments, lanes, chunks and ranges, the same way on every rank. */
#ifndef XHD_ALGORITHM_SPAN_H
#define XHD_ALGORITHM_SPAN_H

#include <stddef.h>
#include <stdint.h>

/* Cuts fall on multiples of this where the type allows: a pair of cache lines, which CPUs fetch
 * together, and one memory transaction of a GPU. */
#define XHD_CUT_ALIGNMENT 128

/* Bytes of the packed vector. */
typedef struct {
    size_t offset, bytes;
} xhd_span_t;

static inline size_t xhd_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t xhd_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t xhd_divide_up(size_t n, size_t by)
{
    return (n + by - 1) / by;
}

static inline size_t xhd_round_up(size_t n, size_t unit)
{
    return xhd_divide_up(n, unit) * unit;
}

/* The distance between the places where a vector of such elements may be cut. */
static inline size_t xhd_grain(size_t element_bytes)
{
    return XHD_CUT_ALIGNMENT % element_bytes == 0 ? XHD_CUT_ALIGNMENT : element_bytes;
}

/* Parts `from` up to `to` of `parts` even ones. The span has under 2^32 grains. */
static inline xhd_span_t xhd_span_cut(xhd_span_t span, size_t grain, uint64_t from, uint64_t to,
                                      uint64_t parts)
{
    const uint64_t grains = xhd_divide_up(span.bytes, grain);
    const size_t begin = xhd_min(span.bytes, grains * from / parts * grain);
    const size_t end = xhd_min(span.bytes, grains * to / parts * grain);

    return (xhd_span_t){span.offset + begin, end - begin};
}

/* No cut of `taken` neighbouring parts of `parts` is longer than this. */
static inline size_t xhd_longest_cut(size_t bytes, size_t grain, uint64_t taken, uint64_t parts)
{
    return grain * xhd_divide_up(xhd_divide_up(bytes, grain) * taken, parts);
}

/* The length of the fewest even parts of `bytes` that are at most `limit`, or else one grain. */
static inline size_t xhd_even_part(size_t bytes, size_t grain, size_t limit)
{
    const size_t grains = xhd_max(xhd_divide_up(bytes, grain), 1);

    return grain * xhd_divide_up(grains, xhd_divide_up(grains, xhd_max(limit / grain, 1)));
}

/* Part `index` of a span that is cut every `bytes`; empty past the end. */
static inline xhd_span_t xhd_span_part(xhd_span_t span, size_t bytes, size_t index)
{
    const size_t begin = xhd_min(span.bytes, index * bytes);

    return (xhd_span_t){span.offset + begin, xhd_min(bytes, span.bytes - begin)};
}

/* What two spans have in common; empty if nothing. */
static inline xhd_span_t xhd_span_clip(xhd_span_t span, xhd_span_t by)
{
    const size_t begin = xhd_max(span.offset, by.offset);
    const size_t end = xhd_min(span.offset + span.bytes, by.offset + by.bytes);

    return (xhd_span_t){begin, end > begin ? end - begin : 0};
}

#endif
