/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/net/memory.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "opal/align.h"
#include "opal/mca/rcache/base/base.h"

#include "mca/btl/xgdr/base/clock.h"
#include "mca/btl/xgdr/base/settings.h"

#define CACHE_LINE 64

/* Four rails with all their receive buffers and stages pin about half of this. */
#define AMPLE_LOCKED_BYTES ((rlim_t)512 << 20)

typedef struct xgdr_host_region {
    mca_rcache_base_registration_t super;
    struct ibv_mr *mr;
    xgdr_keys_t keys;
    int users;
    TAILQ_ENTRY(xgdr_host_region) link; /* while it is idle */
    bool is_idle;
    int64_t idle_since;
} region_t;

typedef struct {
    xgdr_link_t link;
    char *buffers;
    size_t bytes;
    struct ibv_mr *mr;
    _Alignas(max_align_t) char records[];
} slab_t;

static LIST_HEAD(, xgdr_domain) domains;

bool xgdr_locked_memory_is_scarce(void)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur < AMPLE_LOCKED_BYTES;
}

static void leave_idle(xgdr_domain_t *domain, region_t *region)
{
    if (region->is_idle) {
        region->is_idle = false;
        TAILQ_REMOVE(&domain->idle, region, link);
    }
}

/* A cache drops the registrations of unmapped memory only when it is asked for a new one. So each
 * is asked for one that register_region() declines. */
static bool drop_unmapped(xgdr_domain_t *domain)
{
    const size_t before = domain->cached_bytes;
    mca_rcache_base_registration_t *none;

    for (int i = 0; i < XGDR_CACHES; i++) {
        domain->caches[i]->rcache_register(domain->caches[i], NULL, 0,
                                           MCA_RCACHE_FLAGS_CACHE_BYPASS, 0, &none);
    }
    return domain->cached_bytes < before;
}

/* The oldest idle registration of the domain is also the one that its cache gives up first. */
static bool drop_oldest(xgdr_domain_t *domain)
{
    const region_t *oldest = TAILQ_FIRST(&domain->idle);
    const bool evicted = oldest != NULL && oldest->super.rcache->rcache_evict(oldest->super.rcache);

    xgdr_count.evictions += evicted;
    return evicted;
}

/* The heap is never unmapped, so the registrations of buffers that the program has freed would add
 * up if idle ones stayed. */
static bool must_drop_oldest(const xgdr_domain_t *domain, int64_t now)
{
    const region_t *oldest = TAILQ_FIRST(&domain->idle);

    return oldest != NULL &&
           (domain->cached_bytes > xgdr_budget_limit(&domain->budget, domain->cache_size) ||
            now - oldest->idle_since > XGDR_LONGEST_IDLE_MS);
}

static void trim(xgdr_domain_t *domain, int64_t now)
{
    while (must_drop_oldest(domain, now)) {
        if (drop_unmapped(domain)) {
            continue;
        }
        const region_t *oldest = TAILQ_FIRST(&domain->idle);

        xgdr_budget_note_drop(&domain->budget, (uintptr_t)oldest->super.base, oldest->mr->length,
                              oldest->idle_since, now);
        if (!drop_oldest(domain)) {
            return;
        }
    }
}

bool xgdr_evict_any(void)
{
    for (xgdr_domain_t *domain = LIST_FIRST(&domains); domain != NULL;
         domain = LIST_NEXT(domain, link)) {
        if (drop_unmapped(domain) || drop_oldest(domain)) {
            return true;
        }
    }
    return false;
}

struct ibv_mr *xgdr_register(xgdr_domain_t *domain, void *base, size_t bytes, unsigned access,
                             xhd_reason_t *why_not)
{
    struct ibv_mr *mr;

    while ((mr = xgdr_ibv.reg_mr_iova2(domain->pd, base, bytes, (uintptr_t)base, access)) == NULL) {
        xgdr_verb_created(mr, "ibv_reg_mr", why_not);
        if (errno != ENOMEM || !xgdr_evict_any()) {
            return NULL;
        }
    }
    xgdr_count.registrations++;
    return mr;
}

/* Verbs grant remote writes and atomics only together with local writes. */
static unsigned verbs_access(int access)
{
    return (access & ~MCA_RCACHE_ACCESS_REMOTE_READ ? IBV_ACCESS_LOCAL_WRITE : 0) |
           (access & MCA_RCACHE_ACCESS_REMOTE_READ ? IBV_ACCESS_REMOTE_READ : 0) |
           (access & MCA_RCACHE_ACCESS_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0) |
           (access & MCA_RCACHE_ACCESS_REMOTE_ATOMIC ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

static int register_region(void *data, void *base, size_t bytes,
                           mca_rcache_base_registration_t *registration)
{
    xgdr_domain_t *domain = data;
    region_t *region = (region_t *)registration;

    if (registration->flags & MCA_RCACHE_FLAGS_CACHE_BYPASS) {
        return OPAL_ERROR;
    }
    const unsigned ordering = registration->rcache != domain->caches[XGDR_WINDOW_MEMORY]
                                  ? IBV_ACCESS_RELAXED_ORDERING
                                  : 0;

    region->mr = xgdr_register(
        domain, base, bytes, verbs_access(registration->access_flags) | ordering, &domain->refusal);
    if (region->mr == NULL) {
        return OPAL_ERROR;
    }
    region->keys = (xgdr_keys_t){region->mr->rkey, true, region->mr->lkey, NULL};
    region->users = 0;
    region->is_idle = false;
    domain->cached_bytes += bytes;
    xgdr_budget_note_miss(&domain->budget, (uintptr_t)base, xgdr_now());
    return OPAL_SUCCESS;
}

static int deregister_region(void *data, mca_rcache_base_registration_t *registration)
{
    xgdr_domain_t *domain = data;

    leave_idle(domain, (region_t *)registration);
    domain->cached_bytes -= registration->bound - registration->base + 1;
    return xgdr_ibv.dereg_mr(((region_t *)registration)->mr) == 0 ? OPAL_SUCCESS : OPAL_ERROR;
}

/* As Open MPI's hook does, this only marks the registrations, and takes no lock. */
static void invalidate(xgdr_ucm_listener_t *listener, void *base, size_t bytes)
{
    xgdr_domain_t *domain = XGDR_CONTAINER(listener, xgdr_domain_t, ucm);

    for (int i = 0; i < XGDR_CACHES; i++) {
        domain->caches[i]->rcache_invalidate_range(domain->caches[i], base, bytes);
    }
}

/* The malloc() of a sanitizer makes its own system calls, which no hook sees. */
static bool may_miss_unmapping(void)
{
    return dlsym(RTLD_DEFAULT, "__sanitizer_get_allocated_size") != NULL;
}

bool xgdr_domain_open(xgdr_domain_t *domain, struct ibv_context *context, const char *name,
                      xhd_reason_t *why_not)
{
    char unique[IBV_SYSFS_NAME_MAX + 16];
    mca_rcache_base_resources_t resources = {unique, domain, sizeof(region_t), register_region,
                                             deregister_region};

    TAILQ_INIT(&domain->idle);
    domain->ucm.unmapped = invalidate;
    domain->cache_size = may_miss_unmapping() ? 0 : xgdr_settings.cache_size;
    for (int i = 0; i < XGDR_CACHES; i++) {
        snprintf(unique, sizeof unique, "xgdr.%d.%s", i, name);
        domain->caches[i] = mca_rcache_base_module_create("grdma", domain, &resources);
        if (domain->caches[i] == NULL) {
            xhd_explain(why_not, "Open MPI's registration cache, rcache/grdma, is not available");
            return false;
        }
    }
    if (!XGDR_IBV_NEW(why_not, domain->pd, alloc_pd, context)) {
        return false;
    }
    LIST_INSERT_HEAD(&domains, domain, link);
    return true;
}

void xgdr_domain_close(xgdr_domain_t *domain)
{
    xgdr_ucm_stop(&domain->ucm);
    for (int i = 0; i < XGDR_CACHES && domain->caches[i] != NULL; i++) {
        mca_rcache_base_module_destroy(domain->caches[i]);
    }
    if (domain->pd != NULL) {
        LIST_REMOVE(domain, link);
        xgdr_ibv.dealloc_pd(domain->pd);
    }
}

xgdr_keys_t *xgdr_host_acquire(xgdr_domain_t *domain, void *base, size_t bytes,
                               xgdr_purpose_t purpose, int access, xhd_reason_t *why_not)
{
    mca_rcache_base_module_t *cache = domain->caches[purpose];
    mca_rcache_base_registration_t *registration;

    xgdr_ucm_listen(&domain->ucm);
    if (cache->rcache_register(cache, base, bytes, 0, access, &registration) != OPAL_SUCCESS) {
        *why_not = domain->refusal;
        return NULL;
    }
    region_t *region = (region_t *)registration;

    leave_idle(domain, region);
    region->users++;
    return &region->keys;
}

void xgdr_host_release(xgdr_domain_t *domain, xgdr_keys_t *keys)
{
    region_t *region = XGDR_CONTAINER(keys, region_t, keys);
    const int64_t now = xgdr_now();

    if (--region->users == 0) {
        region->is_idle = true;
        region->idle_since = now;
        TAILQ_INSERT_TAIL(&domain->idle, region, link);
    }
    region->super.rcache->rcache_deregister(region->super.rcache, &region->super);
    trim(domain, now);
}

static void free_slab(slab_t *slab)
{
    if (slab->mr != NULL) {
        xgdr_ibv.dereg_mr(slab->mr);
    }
    if (slab->buffers != MAP_FAILED) {
        munmap(slab->buffers, slab->bytes);
    }
    free(slab);
}

/* The buffers have pages of their own, since a child may not inherit registered ones. */
static slab_t *create_slab(xgdr_pool_t *pool, size_t stride, xhd_reason_t *why_not)
{
    slab_t *slab = calloc(1, sizeof *slab + pool->batch * pool->record_bytes);

    xhd_explain(why_not, "out of memory");
    if (slab == NULL) {
        return NULL;
    }
    slab->bytes = pool->batch * stride;
    slab->buffers =
        mmap(NULL, slab->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slab->buffers != MAP_FAILED && pool->domain != NULL) {
        slab->mr = xgdr_register(pool->domain, slab->buffers, slab->bytes, pool->access, why_not);
    }
    if (slab->buffers == MAP_FAILED || (pool->domain != NULL && slab->mr == NULL)) {
        free_slab(slab);
        return NULL;
    }
    return slab;
}

bool xgdr_pool_grow(xgdr_pool_t *pool, xhd_reason_t *why_not)
{
    const size_t stride = OPAL_ALIGN(pool->buffer_bytes, CACHE_LINE, size_t);

    if (pool->limit != 0 && pool->capacity >= pool->limit) {
        *why_not = (xhd_reason_t){"all buffers are in use"};
        return false;
    }
    slab_t *slab = create_slab(pool, stride, why_not);
    if (slab == NULL) {
        return false;
    }
    for (int i = pool->batch - 1; i >= 0; i--) {
        xgdr_item_t *item = (xgdr_item_t *)(slab->records + i * pool->record_bytes);

        *item = (xgdr_item_t){{pool->idle}, pool, slab->buffers + i * stride, slab->mr};
        pool->idle = &item->link;
    }
    pool->capacity += pool->batch;
    xgdr_fifo_push(&pool->slabs, slab);
    xgdr_count.allocations++;
    return true;
}

void xgdr_pool_free(xgdr_pool_t *pool)
{
    for (slab_t *slab; (slab = xgdr_fifo_pop(&pool->slabs)) != NULL;) {
        free_slab(slab);
    }
    pool->idle = NULL;
    pool->capacity = pool->borrowed = 0;
}
