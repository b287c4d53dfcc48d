/* SPDX-License-Identifier: BSD-3-Clause */
/* Host memory that a NIC can reach: pools of our own buffers, and a cache for the program's. */
#ifndef XGDR_NET_MEMORY_H
#define XGDR_NET_MEMORY_H

#include "opal_config.h"

#include <sys/queue.h>

#include "opal/mca/rcache/rcache.h"

#include "mca/btl/xgdr/base/fifo.h"
#include "mca/btl/xgdr/net/budget.h"
#include "mca/btl/xgdr/net/ucm.h"
#include "mca/btl/xgdr/net/verbs.h"

/*
 * What a registration is for. Each purpose has a cache of its own: in a single one, nested ranges
 * with different rights would replace each other for ever.
 *
 * Relaxed ordering lets PCIe reorder the NIC's writes, which some CPUs need for the link's full
 * rate. It is safe where the data is read only after a completion on the same NIC.
 */
typedef enum {
    XGDR_SOURCE,        /* the NIC only reads it */
    XGDR_READ_TARGET,   /* the NIC writes what this process has asked for */
    XGDR_CHUNK_TARGET,  /* peers write chunks, each of which ends in a completion here */
    XGDR_WINDOW_MEMORY, /* peers put or use atomics, and flags are polled: strictly ordered */
    XGDR_CACHES
} xgdr_purpose_t;

/* A protection domain with its caches. */
typedef struct xgdr_domain {
    LIST_ENTRY(xgdr_domain) link; /* once it has the protection domain */
    struct ibv_pd *pd;
    mca_rcache_base_module_t *caches[XGDR_CACHES];
    xgdr_ucm_listener_t ucm;
    size_t cached_bytes, cache_size;
    xgdr_budget_t budget;
    TAILQ_HEAD(, xgdr_host_region) idle; /* registrations that nothing uses, the oldest first */
    xhd_reason_t refusal;                /* of the cache's last registration that failed */
} xgdr_domain_t;

/* Closing is also right after a failed opening. */
bool xgdr_domain_open(xgdr_domain_t *domain, struct ibv_context *context, const char *name,
                      xhd_reason_t *why_not);
void xgdr_domain_close(xgdr_domain_t *domain);

/* Whether `ulimit -l` is so low that xgdr should pin no more than it needs in order to work. */
bool xgdr_locked_memory_is_scarce(void);

/* Drops an unused registration of any rail, since all share the process's limit on locked memory.
 * False if there is none. */
bool xgdr_evict_any(void);

/* Past the cache. `access` is of enum ibv_access_flags. */
struct ibv_mr *xgdr_register(xgdr_domain_t *domain, void *base, size_t bytes, unsigned access,
                             xhd_reason_t *why_not);

/* ---- The program's memory ---- */

/* Also the handle that the PML carries to a peer, up to `local`. */
typedef struct mca_btl_base_registration_handle_t {
    uint32_t remote, valid, local;
    struct xgdr_region *region; /* for device memory */
} xgdr_keys_t;

/* `access` is of MCA_RCACHE_ACCESS flags. The cache notices when memory is unmapped. */
xgdr_keys_t *xgdr_host_acquire(xgdr_domain_t *domain, void *base, size_t bytes,
                               xgdr_purpose_t purpose, int access, xhd_reason_t *why_not);
void xgdr_host_release(xgdr_domain_t *domain, xgdr_keys_t *keys);

/* ---- Pools ---- */

/* Records with a buffer each. Not opal_free_list_t, which would give peers access to all of them.
 */
typedef struct {
    xgdr_domain_t *domain; /* NULL if the buffers are not to be registered */
    unsigned access;
    size_t record_bytes, buffer_bytes;
    int batch, limit; /* it grows by `batch` records when it is empty; a limit of 0 is none */

    int capacity, borrowed;
    xgdr_link_t *idle;
    xgdr_fifo_t slabs;
} xgdr_pool_t;

/* What each record starts with. The link is the borrower's. */
typedef struct {
    xgdr_link_t link;
    xgdr_pool_t *pool;
    char *buffer;
    struct ibv_mr *mr;
} xgdr_item_t;

bool xgdr_pool_grow(xgdr_pool_t *pool, xhd_reason_t *why_not);

/* Frees borrowed records too. */
void xgdr_pool_free(xgdr_pool_t *pool);

static inline void *xgdr_pool_borrow(xgdr_pool_t *pool, xhd_reason_t *why_not)
{
    if (pool->idle == NULL && !xgdr_pool_grow(pool, why_not)) {
        return NULL;
    }
    xgdr_link_t *record = pool->idle;

    pool->idle = record->next;
    pool->borrowed++;
    return record;
}

/* The next to be borrowed, while it is still in the CPU's cache. */
static inline void xgdr_pool_return(xgdr_item_t *item)
{
    item->link.next = item->pool->idle;
    item->pool->idle = &item->link;
    item->pool->borrowed--;
}

#endif
