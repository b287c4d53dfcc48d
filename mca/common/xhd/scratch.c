/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/common/xhd/scratch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mca/common/xhd/lock.h"
#include "mca/common/xhd/message.h"

#define USUAL_LIMIT ((size_t)64 << 20)

#define SHORTEST ((size_t)XHD_SCRATCH_ALIGNMENT * STEPS)

/* Blocks come in a few sizes for each power of two, so that a block serves calls of similar sizes
 * and is at most a quarter too long. */
#define STEP_BITS 2
#define STEPS (1 << STEP_BITS)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static xhd_scratch_t *idle[64 * STEPS]; /* a stack for each size */
static size_t idle_bytes, borrowed_bytes;
static size_t idle_limit = USUAL_LIMIT; /* the most that stays allocated between calls */

void xhd_scratch_expect(size_t bytes)
{
    idle_limit = bytes > USUAL_LIMIT ? bytes : USUAL_LIMIT;
}

/* The distance between the sizes around `bytes` is 2 to this power. */
static int step_shift(size_t bytes)
{
    return 63 - __builtin_clzl(bytes) - STEP_BITS;
}

static size_t block_size(size_t bytes, size_t least)
{
    return bytes <= least ? least : ((bytes - 1) | (((size_t)1 << step_shift(bytes)) - 1)) + 1;
}

static xhd_scratch_t **stack_of(size_t size)
{
    return &idle[step_shift(size) * STEPS + (size >> step_shift(size)) % STEPS];
}

/* Longer blocks have pages of their own, which can be pinned and go back to the system at once. */
static bool is_on_heap(size_t size)
{
    return size < (size_t)getpagesize();
}

static xhd_scratch_t *create(size_t size)
{
    xhd_scratch_t *block = calloc(1, sizeof *block);
    if (block == NULL) {
        return NULL;
    }
    block->bytes = size;
    block->base = is_on_heap(size) ? aligned_alloc(XHD_SCRATCH_ALIGNMENT, size)
                                   : mmap(NULL, size, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block->base == NULL || block->base == MAP_FAILED) {
        free(block);
        return NULL;
    }
    if (is_on_heap(size)) {
        memset(block->base, 0, size);
    }
    return block;
}

static void destroy(xhd_scratch_t *block)
{
    if (is_on_heap(block->bytes)) {
        free(block->base);
    } else if (xhd_gpu_unpin(block->base)) {
        /* If the driver kept these addresses pinned, it would mistake their next user for us. */
        munmap(block->base, block->bytes);
    }
    free(block);
}

static void report_failure(size_t bytes, size_t held)
{
    const char *cure = "The process is at its limit of memory or address space (ulimit -v)";

    if (bytes > USUAL_LIMIT) {
        cure = "A call needs a few times coll_xhd_segment_size, and up to twice the span of the "
               "elements "
               "that a user op must see at once";
    } else if (held > USUAL_LIMIT) {
        cure = "Complete some nonblocking calls before starting more";
    }
    xhd_error(0,
              "cannot allocate %zu bytes of scratch memory beside the %zu that calls in progress "
              "hold: %s. %s",
              bytes, held, strerror(ENOMEM), cure);
}

static __attribute__((noinline)) xhd_scratch_t *create_or_report(size_t bytes, size_t size)
{
    xhd_scratch_t *block = create(size);

    if (block == NULL) {
        xhd_scratch_trim();
        block = create(size);
    }
    if (block == NULL) {
        xhd_lock(&lock);
        const size_t held = borrowed_bytes -= size;
        xhd_unlock(&lock);
        report_failure(bytes, held);
    }
    return block;
}

xhd_scratch_t *xhd_scratch_borrow(size_t bytes, xhd_gpu_t *pin_for)
{
    const size_t size = bytes > idle_limit
                            ? bytes
                            : block_size(bytes, pin_for != NULL ? (size_t)getpagesize() : SHORTEST);

    xhd_lock(&lock);
    xhd_scratch_t *block = size <= idle_limit ? *stack_of(size) : NULL;
    if (block != NULL) {
        *stack_of(size) = block->next;
        idle_bytes -= size;
    }
    borrowed_bytes += size;
    xhd_unlock(&lock);

    if (block == NULL) {
        block = create_or_report(bytes, size);
    }
    if (block != NULL && pin_for != NULL && !block->pin_refused) {
        block->pin_refused = !xhd_gpu_pin(pin_for, block->base, block->bytes);
    }
    return block;
}

/* With the lock held: takes every idle block out of the pool, as one list. */
static xhd_scratch_t *take_all(void)
{
    xhd_scratch_t *all = NULL;

    for (size_t i = 0; i < sizeof idle / sizeof(xhd_scratch_t *); i++) {
        while (idle[i] != NULL) {
            xhd_scratch_t *block = idle[i];

            idle[i] = block->next;
            block->next = all;
            all = block;
        }
    }
    idle_bytes = 0;
    return all;
}

static void destroy_all(xhd_scratch_t *list)
{
    while (list != NULL) {
        xhd_scratch_t *block = list;

        list = block->next;
        destroy(block);
    }
}

/* A full pool starts afresh, or sizes that the program no longer uses would stay for good. */
void xhd_scratch_return(xhd_scratch_t *block)
{
    if (block == NULL) {
        return;
    }
    xhd_scratch_t *unwanted = block;

    block->next = NULL;
    xhd_lock(&lock);
    borrowed_bytes -= block->bytes;
    if (block->bytes <= idle_limit) {
        unwanted = idle_bytes + block->bytes > idle_limit ? take_all() : NULL;
        block->next = *stack_of(block->bytes);
        *stack_of(block->bytes) = block;
        idle_bytes += block->bytes;
    }
    xhd_unlock(&lock);
    destroy_all(unwanted);
}

void xhd_scratch_trim(void)
{
    xhd_lock(&lock);
    xhd_scratch_t *all = take_all();
    xhd_unlock(&lock);

    destroy_all(all);
}
