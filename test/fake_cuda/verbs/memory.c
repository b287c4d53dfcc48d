/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Registration. Device memory, named by a dma-buf or by its address, becomes a registration of the
 * host memory that stands for it, at the device address.
 */
#include "shim.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

typedef struct device_mr {
    LIST_ENTRY(device_mr) link;
    struct ibv_mr *mr;
    fake_pin_t *pin;
    void *memory;
} device_mr_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, device_mr) device_mrs;
static size_t device_mr_count;

static struct ibv_mr *register_host(struct ibv_pd *pd, void *memory, size_t bytes, uint64_t iova,
                                    unsigned access)
{
    struct ibv_mr *mr = NEXT(ibv_reg_mr_iova2)(pd, memory, bytes, iova, access);
    if (mr) {
        shim_stats.registrations++;
        shim_stats.remote_writable += !!(access & IBV_ACCESS_REMOTE_WRITE);
        shim_stats.relaxed_writable +=
            (access & IBV_ACCESS_REMOTE_WRITE) && (access & IBV_ACCESS_RELAXED_ORDERING);
        shim_stats.remote_readable += !!(access & IBV_ACCESS_REMOTE_READ);
    }
    return mr;
}

static struct ibv_mr *register_device(struct ibv_pd *pd, int dma_buf, uint64_t start, size_t bytes,
                                      uint64_t iova, unsigned access)
{
    device_mr_t made = {0};
    made.pin = fake_nic_pin(dma_buf, start, bytes, &made.memory);
    if (!made.pin) {
        errno = dma_buf < 0 ? EFAULT : EINVAL;
        return NULL;
    }
    device_mr_t *record = malloc(sizeof *record);
    made.mr = record ? register_host(pd, made.memory, bytes, iova, access) : NULL;
    if (!made.mr) {
        fake_nic_unpin(made.pin);
        free(record);
        return NULL;
    }
    made.mr->addr = (void *)(uintptr_t)start;
    *record = made;
    ++*(dma_buf < 0 ? &shim_stats.by_peermem : &shim_stats.by_dma_buf);

    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&device_mrs, record, link);
    if (++device_mr_count > shim_stats.peak_device_registrations) {
        shim_stats.peak_device_registrations = device_mr_count;
    }
    pthread_mutex_unlock(&lock);
    return made.mr;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned access)
{
    if (shim_fails("ibv_reg_mr", ENOMEM)) {
        return NULL;
    }
    return fake_nic_on_device((uintptr_t)addr)
               ? register_device(pd, -1, (uintptr_t)addr, length, iova, access)
               : register_host(pd, addr, length, iova, access);
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                               int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, iova, (unsigned)access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                 int fd, int access)
{
    if (shim_fails(__func__, EOPNOTSUPP)) {
        return NULL;
    }
    if (fd < 0 || (offset ^ iova) % (uint64_t)sysconf(_SC_PAGESIZE)) {
        errno = fd < 0 ? EBADF : EINVAL;
        return NULL;
    }
    return register_device(pd, fd, offset, length, iova, (unsigned)access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    pthread_mutex_lock(&lock);
    device_mr_t *record = LIST_FIRST(&device_mrs);
    while (record && record->mr != mr) {
        record = LIST_NEXT(record, link);
    }
    if (record) {
        LIST_REMOVE(record, link);
        device_mr_count--;
        mr->addr = record->memory;
    }
    pthread_mutex_unlock(&lock);

    int status = NEXT(ibv_dereg_mr)(mr);
    if (record) {
        fake_nic_unpin(record->pin);
        free(record);
    }
    return status;
}
