/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/node/shared.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include "mca/coll/xhd/algorithm/span.h"

#define PAGE_BYTES 4096

/* A segment counts for 1/ranks in each process that attaches it, and each may have 1/ranks_on_node
 * of the node's. The unit keeps those fractions whole. */
#define SEGMENT_UNIT 1024

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct usage {
    size_t own_bytes, mapped_bytes, segments;
} used;

/* The cookie follows the parts. */
static size_t cookie_offset(const xhd_shared_t *shared)
{
    return shared->ranks * shared->part_bytes;
}

static size_t segment_bytes(const xhd_shared_t *shared)
{
    return cookie_offset(shared) + sizeof(uint64_t);
}

static struct usage usage_with(const xhd_shared_t *shared, int sign)
{
    return (struct usage){
        used.own_bytes + sign * xhd_divide_up(segment_bytes(shared), shared->ranks),
        used.mapped_bytes + sign * xhd_round_up(segment_bytes(shared), PAGE_BYTES),
        used.segments +
            sign * xhd_divide_up((size_t)SEGMENT_UNIT * shared->ranks_on_node, shared->ranks)};
}

static bool reserve(const xhd_shared_t *shared, xhd_reason_t *why_not)
{
    struct rlimit address_space = {RLIM_INFINITY, RLIM_INFINITY};

    getrlimit(RLIMIT_AS, &address_space);
    pthread_mutex_lock(&lock);
    const struct usage after = usage_with(shared, 1);
    const char *spent = after.own_bytes > XHD_SHARED_BYTES_PER_RANK ? "shared memory"
                        : after.segments > (size_t)SEGMENT_UNIT * XHD_SHARED_SEGMENTS_PER_NODE
                            ? "shared memory segments"
                        : after.mapped_bytes > address_space.rlim_cur / XHD_SHARE_OF_ADDRESS_SPACE
                            ? "address space (ulimit -v)"
                            : NULL;

    used = spent == NULL ? after : used;
    pthread_mutex_unlock(&lock);
    if (spent != NULL) {
        xhd_explain(why_not, "its budget of %s is spent until communicators are freed", spent);
    }
    return spent == NULL;
}

static void release(const xhd_shared_t *shared)
{
    pthread_mutex_lock(&lock);
    used = usage_with(shared, -1);
    pthread_mutex_unlock(&lock);
}

static bool map(xhd_shared_t *shared, int id, xhd_reason_t *why_not)
{
    void *base = shmat(id, NULL, 0);

    if (base == (void *)-1) {
        xhd_explain(why_not, "shmat: %s", strerror(errno));
        release(shared);
        return false;
    }
    shared->base = base;
    return true;
}

void xhd_shared_touch(const xhd_shared_t *shared)
{
    for (size_t offset = 0; offset < shared->part_bytes; offset += PAGE_BYTES) {
        shared->base[shared->rank * shared->part_bytes + offset] = 0;
    }
}

bool xhd_shared_create(xhd_shared_t *shared, xhd_shared_key_t *key, xhd_reason_t *why_not)
{
    uint64_t cookie;

    if (!reserve(shared, why_not)) {
        return false;
    }
    const int id = getentropy(&cookie, sizeof cookie) == 0
                       ? shmget(IPC_PRIVATE, segment_bytes(shared), IPC_CREAT | S_IRUSR | S_IWUSR)
                       : -1;

    if (id < 0) {
        xhd_explain(why_not, "shmget: %s", strerror(errno));
        release(shared);
        return false;
    }
    const bool mapped = map(shared, id, why_not);

    shmctl(id, IPC_RMID, NULL);
    if (mapped) {
        *key = (xhd_shared_key_t){id, cookie | 1};
        shared->cookie = key->cookie;
        memcpy(shared->base + cookie_offset(shared), &key->cookie, sizeof cookie);
    }
    return mapped;
}

bool xhd_shared_attach(xhd_shared_t *shared, const xhd_shared_key_t *key, xhd_reason_t *why_not)
{
    struct shmid_ds segment;

    xhd_explain(why_not, "the ranks are in different IPC namespaces, or belong to different users");
    if (shmctl((int)key->id, IPC_STAT, &segment) != 0 ||
        segment.shm_segsz != segment_bytes(shared) || !reserve(shared, why_not) ||
        !map(shared, (int)key->id, why_not)) {
        return false;
    }
    if (memcmp(shared->base + cookie_offset(shared), &key->cookie, sizeof key->cookie) != 0) {
        xhd_shared_close(shared);
        return false;
    }
    shared->cookie = key->cookie;
    return true;
}

void xhd_shared_close(xhd_shared_t *shared)
{
    if (shared->base != NULL) {
        shmdt(shared->base);
        release(shared);
    }
    shared->base = NULL;
}
