/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The GPU's half of GPUDirect RDMA: dma-bufs, pinned device memory and the flush.
 *
 * A NIC normally gets the shadow itself. On a GPU that needs flushes it gets a view instead, a copy
 * of the shadow, and a third copy remembers where the two last agreed. What the GPU changes reaches
 * the view whenever the process posts work; what the NIC changes reaches the GPU only in a flush.
 */
#include "driver.h"
#include "nic.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The content of a dma-buf's file. */
typedef struct {
    CUdeviceptr address;
    size_t bytes;
    unsigned long long buffer_id;
} dma_buf_t;

struct fake_pin {
    LIST_ENTRY(fake_pin) link;
    CUdeviceptr address;
    size_t bytes;        /* up to the allocation's end */
    char *view, *agreed; /* in one mapping, or NULL */
    size_t mapped;
    bool detached; /* the view no longer has anything to do with the GPU's memory */
};

static LIST_HEAD(, fake_pin) pins;

bool fake_rdma_capable(const fake_region_t *region)
{
    return (fake_settings.dma_buf || fake_settings.peermem) &&
           (region->kind == FAKE_DEVICE || region->created_for_rdma);
}

/* How many of these bytes lie in allocations, or 0 unless a NIC may use all of their pages. */
static size_t reachable_bytes(CUdeviceptr address, size_t bytes)
{
    const fake_region_t *region = fake_region_find(address, 1);
    while (region && fake_rdma_capable(region)) {
        size_t inside = region->base + region->bytes - address;
        size_t slack = -region->bytes % fake_page_size();
        if (bytes <= inside + slack) {
            return bytes < inside ? bytes : inside;
        }
        region = fake_region_at(region->base + region->bytes, FAKE_VMM);
    }
    return 0;
}

CUresult fake_dma_buf_export(void *handle, CUdeviceptr address, size_t bytes,
                             CUmemRangeHandleType type, unsigned long long flags)
{
    if (!fake_settings.dma_buf) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    if (type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || flags ||
        (address | bytes) % fake_page_size() || !reachable_bytes(address, bytes)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    dma_buf_t content = {address, bytes, fake_region_find(address, 1)->buffer_id};
    int fd = fake_memory_file(sizeof content);
    if (write(fd, &content, sizeof content) != sizeof content) {
        fake_abort("the host has no memory for a dma-buf");
    }
    *(int *)handle = fd;
    return CUDA_SUCCESS;
}

/* The device address of some bytes of a dma-buf, or 0. */
static CUdeviceptr dma_buf_address(int fd, uint64_t offset, size_t bytes)
{
    dma_buf_t content;
    if (pread(fd, &content, sizeof content, 0) != sizeof content || offset > content.bytes ||
        bytes > content.bytes - offset) {
        return 0;
    }
    const fake_region_t *region = fake_region_find(content.address, 1);
    return region && region->buffer_id == content.buffer_id ? content.address + offset : 0;
}

/* The other side may be writing elsewhere in the same words, so only changed bytes are stored. */
static void move_changes(const fake_pin_t *pin, char *to, const char *from)
{
    enum {
        BLOCK = 512
    };
    for (size_t block = 0; block < pin->bytes; block += BLOCK) {
        size_t end = block + BLOCK < pin->bytes ? block + BLOCK : pin->bytes;
        if (memcmp(from + block, pin->agreed + block, end - block) == 0) {
            continue;
        }
        for (size_t i = block; i < end; i++) {
            char byte = ((const volatile char *)from)[i];
            if (byte != pin->agreed[i]) {
                to[i] = pin->agreed[i] = byte;
            }
        }
    }
}

static void settle(bool towards_gpu)
{
    for (const fake_pin_t *pin = LIST_FIRST(&pins); pin; pin = LIST_NEXT(pin, link)) {
        char *shadow = fake_arena_shadow(pin->address);
        if (pin->view && !pin->detached) {
            move_changes(pin, towards_gpu ? shadow : pin->view, towards_gpu ? pin->view : shadow);
        }
    }
}

CUresult fake_flush_writes(CUflushGPUDirectRDMAWritesTarget target,
                           CUflushGPUDirectRDMAWritesScope scope)
{
    if (target != CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX ||
        (scope != CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER &&
         scope != CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_ALL_DEVICES)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (fake_settings.flush == FAKE_FLUSH_BY_READ) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    fake_stats.flushes++;
    settle(true);
    return CUDA_SUCCESS;
}

void fake_pins_detach(const fake_region_t *region)
{
    for (fake_pin_t *pin = LIST_FIRST(&pins); pin; pin = LIST_NEXT(pin, link)) {
        if (pin->address < region->base + region->bytes &&
            region->base < pin->address + pin->bytes) {
            pin->detached = true;
        }
    }
}

static void make_view(fake_pin_t *pin, size_t bytes)
{
    size_t lead = pin->address % fake_page_size();
    pin->mapped = lead + 2 * bytes;
    char *mapping =
        mmap(NULL, pin->mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) {
        fake_abort("the host has no memory for a view of %zu bytes", bytes);
    }
    pin->view = mapping + lead;
    pin->agreed = pin->view + bytes;
    pin->detached = fake_settings.corrupt_rdma;
    if (!pin->detached) {
        memcpy(pin->view, fake_arena_shadow(pin->address), pin->bytes);
        memcpy(pin->agreed, pin->view, pin->bytes);
    }
}

static fake_pin_t *add_pin(CUdeviceptr address, size_t bytes)
{
    size_t reachable = reachable_bytes(address, bytes);
    if (!reachable) {
        return NULL;
    }
    fake_region_t *region = fake_region_find(address, 1);
    if (region->kind == FAKE_DEVICE) {
        /* A later IPC export would move the bytes away from the pages that the NIC holds. */
        fake_ipc_prepare(region);
        fake_stats.unsynced_pins += !region->sync_memops;
    }
    fake_pin_t *pin = fake_new(sizeof *pin);
    *pin = (fake_pin_t){.address = address, .bytes = reachable};
    if (fake_settings.flush != FAKE_FLUSH_NEEDLESS || fake_settings.corrupt_rdma) {
        make_view(pin, bytes);
    }
    LIST_INSERT_HEAD(&pins, pin, link);
    return pin;
}

fake_pin_t *fake_nic_pin(int dma_buf, uint64_t start, size_t bytes, void **memory)
{
    fake_lock("a registration");
    fake_pin_t *pin = NULL;
    if (dma_buf >= 0) {
        pin = add_pin(dma_buf_address(dma_buf, start, bytes), bytes);
    } else if (fake_settings.peermem) {
        pin = add_pin(start, bytes);
    }
    if (pin) {
        *memory = pin->view ? pin->view : fake_arena_shadow(pin->address);
    }
    fake_unlock();
    return pin;
}

void fake_nic_unpin(fake_pin_t *pin)
{
    fake_lock("a deregistration");
    LIST_REMOVE(pin, link);
    fake_unlock();
    if (pin->view) {
        munmap(pin->view - pin->address % fake_page_size(), pin->mapped);
    }
    free(pin);
}

void fake_nic_publish(void)
{
    fake_lock("ibv_post_send");
    settle(false);
    fake_unlock();
}

void fake_nic_flush(void)
{
    fake_lock("ibv_poll_cq");
    fake_stats.flushes++;
    settle(true);
    fake_unlock();
}

bool fake_nic_on_device(uintptr_t address)
{
    fake_lock("a verb");
    const fake_region_t *region = fake_arena_holds(address) ? fake_region_find(address, 1) : NULL;
    bool on_device = region && !(region->kind & FAKE_HOST_KINDS);
    fake_unlock();
    return on_device;
}

bool fake_nic_fails(const char *verb)
{
    fake_lock(verb);
    bool due = fake_fault_due(verb);
    fake_unlock();
    return due;
}

bool fake_nic_stats_wanted(void)
{
    return fake_settings.stats;
}
