/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/common/xhd/scratch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "mca/common/xhd/lock.h"
#include "mca/common/xhd/message.h"

/* Sizes are rounded up to this, so that growing vectors do not map and pin a block each time. */
#define BLOCK_UNIT ((size_t)1 << 20)

/* The most that stays mapped between calls, unless it is a single block. */
#define IDLE_LIMIT ((size_t)64 << 20)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static xhd_scratch_t *idle; /* smallest first */

static xhd_scratch_t *create(size_t bytes)
{
    xhd_scratch_t *block = calloc(1, sizeof *block);

    if (block != NULL) {
        block->bytes = (bytes + BLOCK_UNIT - 1) / BLOCK_UNIT * BLOCK_UNIT;
        block->base = mmap(NULL, block->bytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (block->base != MAP_FAILED) {
            return block;
        }
    }
    xhd_error(0,
              "cannot map %zu bytes of scratch memory: %s. It grows with coll_xhd_segment_size and "
              "with the datatype's extent",
              bytes, strerror(errno));
    free(block);
    return NULL;
}

static void destroy(xhd_scratch_t *block)
{
    /* If the driver kept these addresses pinned, it would mistake their next user for us. */
    if (xhd_gpu_unpin(block->base)) {
        munmap(block->base, block->bytes);
    }
    free(block);
}

static xhd_scratch_t **first_that_holds(size_t bytes)
{
    xhd_scratch_t **link = &idle;

    while (*link != NULL && (*link)->bytes < bytes) {
        link = &(*link)->next;
    }
    return link;
}

xhd_scratch_t *xhd_scratch_borrow(size_t bytes, xhd_gpu_t *pin_for)
{
    xhd_lock(&lock);
    xhd_scratch_t **link = first_that_holds(bytes), *block = *link;
    /* A huge block may be nearly untouched, and pinning would fill it. */
    if (block != NULL && block->bytes > IDLE_LIMIT / 2 + bytes) {
        block = NULL;
    }
    if (block != NULL) {
        *link = block->next;
    }
    xhd_unlock(&lock);

    if (block == NULL) {
        xhd_scratch_trim();
        block = create(bytes);
    }
    if (block != NULL && pin_for != NULL && !block->pin_refused) {
        block->pin_refused = !xhd_gpu_pin(pin_for, block->base, block->bytes);
    }
    return block;
}

void xhd_scratch_return(xhd_scratch_t *block)
{
    if (block == NULL) {
        return;
    }
    size_t total = block->bytes;

    xhd_lock(&lock);
    for (const xhd_scratch_t *other = idle; other != NULL; other = other->next) {
        total += other->bytes;
    }
    const bool kept = idle == NULL || total <= IDLE_LIMIT;
    if (kept) {
        xhd_scratch_t **link = first_that_holds(block->bytes);
        block->next = *link;
        *link = block;
    }
    xhd_unlock(&lock);

    if (!kept) {
        destroy(block);
    }
}

void xhd_scratch_trim(void)
{
    xhd_lock(&lock);
    xhd_scratch_t *block = idle;
    idle = NULL;
    xhd_unlock(&lock);

    while (block != NULL) {
        xhd_scratch_t *next = block->next;
        destroy(block);
        block = next;
    }
}
