/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/reduce/device_copy.h"

#include <string.h>

#include "mca/coll/xhd/algorithm/span.h"
#include "mca/coll/xhd/reduce/device.h"

#define BYTES_PER_BLOCK (XHD_KERNEL_THREADS * XHD_KERNEL_PACKET)
#define MOST_BLOCKS_PER_ENTRY 64

_Static_assert(sizeof(xhd_pack_args_t) <= 4096, "the most that any GPU takes");

static void launch_copy(xhd_copy_args_t *args, xhd_queue_t *queue)
{
    xhd_queue_launch(queue, &xhd_copy_kernel, xhd_divide_up(args->longest, BYTES_PER_BLOCK),
                     XHD_KERNEL_THREADS, args);
}

/* One copy by itself is left to a copy engine. */
void xhd_copies_launch(xhd_copies_t *copies)
{
    xhd_copy_args_t *args = &copies->args;

    if (copies->count == 0) {
        return;
    }
    if (copies->count == 1) {
        xhd_queue_copy(copies->queue, args->target[0], args->source[0], args->bytes[0]);
    } else {
        launch_copy(args, copies->queue);
    }
    *copies = (xhd_copies_t){0};
}

void xhd_copies_add(xhd_copies_t *copies, xhd_queue_t *queue, char *to, const char *from,
                    size_t bytes)
{
    xhd_copy_args_t *args = &copies->args;

    if (copies->count == XHD_KERNEL_SOURCES) {
        xhd_copies_launch(copies);
    }
    copies->queue = queue;
    args->target[copies->count] = to;
    args->source[copies->count] = from;
    args->bytes[copies->count++] = bytes;
    args->longest = xhd_max(args->longest, bytes);
}

void xhd_pack_launch(xhd_pack_args_t *args, xhd_queue_t *queue)
{
    size_t longest = 0;

    for (uint32_t i = 0; i < args->count; i++) {
        longest = xhd_max(longest, (size_t)args->rows[i].bytes * args->rows[i].count);
    }
    args->blocks_per_entry =
        xhd_min(xhd_divide_up(longest, BYTES_PER_BLOCK), MOST_BLOCKS_PER_ENTRY);
    xhd_queue_launch(queue, &xhd_pack_kernel, (size_t)args->count * args->blocks_per_entry,
                     XHD_KERNEL_THREADS, args);
    args->count = 0;
}

/* ---- Self-tests ---- */

static bool holds(xhd_queue_t *queue, const char *device, const void *expected, size_t bytes,
                  const char *complaint, xhd_reason_t *why_not)
{
    char seen[XHD_ARENA_HEADER];

    xhd_queue_copy(queue, seen, device, bytes);
    if (!xhd_queue_finish(queue, why_not)) {
        return false;
    }
    xhd_explain(why_not, "%s", complaint);
    return memcmp(seen, expected, bytes) == 0;
}

/* Two copies, one of them ragged, spread a pattern out. Packing with each width puts it together.
 */
static bool self_test(xhd_queue_t *queue, char *room, xhd_reason_t *why_not)
{
    enum {
        BYTES = 3 * 64,
        CUT = 2 * 64 + 1
    };
    char pattern[BYTES], *spread = room + 2 * BYTES, *packed = room + 4 * BYTES;
    xhd_pack_args_t pack = {packed, 4,
                            .rows = {{spread, 32, 0, 32, 16, 2},
                                     {spread + 16, 32, 16, 32, 16, 2},
                                     {spread + 64, 4, 64, 4, 4, 16},
                                     {spread + 128, 1, 128, 1, 1, 64}}};

    for (int i = 0; i < BYTES; i++) {
        pattern[i] = (char)(i + 1);
    }
    xhd_queue_copy(queue, room, pattern, BYTES);
    launch_copy(
        &(xhd_copy_args_t){{room, room + CUT}, {spread, spread + CUT}, {CUT, BYTES - CUT}, CUT},
        queue);
    xhd_pack_launch(&pack, queue);
    return holds(queue, packed, pattern, BYTES, "the kernel self-test copied wrong bytes", why_not);
}

/* The test has a queue of its own, since waiting for one clears any failure that it has had. */
bool xhd_copy_kernels_work(xhd_gpu_t *gpu, xhd_reason_t *why_not)
{
    xhd_verdict_t verdict = xhd_gpu_verdict(gpu, XHD_COPYING);
    xhd_queue_t *queue =
        verdict.state == XHD_UNTRIED ? xhd_queue_borrow(gpu, &verdict.reason) : NULL;
    char *room = queue != NULL ? xhd_queue_room(queue, &verdict.reason) : NULL;

    if (room != NULL) {
        verdict.state = self_test(queue, room, &verdict.reason) ? XHD_PROVEN : XHD_REFUSED;
        xhd_gpu_set_verdict(gpu, XHD_COPYING, &verdict);
    }
    if (queue != NULL) {
        xhd_queue_return(queue);
    }
    *why_not = verdict.reason;
    return verdict.state == XHD_PROVEN;
}

static bool loads_header(xhd_queue_t *queue, const char *header, const void *expected,
                         xhd_reason_t *why_not)
{
    char *room = xhd_queue_room(queue, why_not);

    if (room == NULL) {
        return false;
    }
    launch_copy(&(xhd_copy_args_t){{header}, {room}, {XHD_ARENA_HEADER}, XHD_ARENA_HEADER}, queue);
    return holds(queue, room, expected, XHD_ARENA_HEADER,
                 "the self-test's kernel loaded wrong bytes from a peer's GPU", why_not);
}

char *xhd_arena_import_for_kernels(const xhd_arena_pass_t *pass, xhd_queue_t *queue,
                                   xhd_reason_t *why_not)
{
    return xhd_copy_kernels_work(xhd_queue_gpu(queue), why_not)
               ? xhd_arena_import(pass, queue, loads_header, why_not)
               : NULL;
}
