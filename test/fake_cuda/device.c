/* SPDX-License-Identifier: BSD-3-Clause
 *
 * cuInit and the GPUs: which are visible, who they are, and how much memory they have left.
 */
#include "driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#define CAPACITY ((size_t)32 << 30)

enum {
    /* Few, because the CPU runs every thread of a grid; odd, so that strides spread over its
     * cache. */
    MULTIPROCESSORS = 3,
    FIRST_PCI_BUS = 0x40,
};

typedef struct {
    CUuuid uuid;
    long slot;
    size_t used;
} device_t;

static device_t devices[FAKE_MAX_DEVICES];
static int visible;
static size_t used_by_all;

bool fake_initialized(void)
{
    return visible > 0;
}

bool fake_device_valid(CUdevice device)
{
    return device >= 0 && device < visible;
}

CUdevice fake_device_by_uuid(const CUuuid *uuid)
{
    for (CUdevice device = 0; device < visible; device++) {
        if (memcmp(&devices[device].uuid, uuid, sizeof *uuid) == 0) {
            return device;
        }
    }
    return CU_DEVICE_INVALID;
}

/* A GPU is known by its slot and its host's name, so namespaces can play separate hosts. */
static CUuuid uuid_of(long slot)
{
    struct utsname host;
    uname(&host);
    uint64_t identity[2] = {(uint64_t)slot, 0};
    for (const char *c = host.nodename; *c; c++) {
        identity[1] = identity[1] * 131 + (unsigned char)*c;
    }
    CUuuid uuid;
    memcpy(&uuid, identity, sizeof uuid);
    return uuid;
}

CUresult fake_device_reaches(CUdevice device, const CUuuid *peer)
{
    for (long slot = 0; slot < FAKE_MAX_DEVICES; slot++) {
        CUuuid uuid = uuid_of(slot);
        if (memcmp(&uuid, peer, sizeof uuid) == 0) {
            bool refused = fake_settings.refused_peers[devices[device].slot] >> slot & 1;
            return refused ? CUDA_ERROR_PEER_ACCESS_UNSUPPORTED : CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_INVALID_VALUE;
}

static bool reveal(long slot)
{
    if (slot < 0 || slot >= (long)fake_settings.devices) {
        return false;
    }
    CUuuid uuid = uuid_of(slot);
    if (fake_device_by_uuid(&uuid) != CU_DEVICE_INVALID) {
        return false;
    }
    devices[visible++] = (device_t){.uuid = uuid, .slot = slot};
    return true;
}

/* Whether a GPU's UUID, as nvidia-smi prints it, starts with these characters. */
static bool uuid_starts_with(long slot, const char *start, size_t length)
{
    CUuuid uuid = uuid_of(slot);
    char text[64] = "GPU";
    for (size_t i = 0; i < sizeof uuid; i++) {
        bool dash = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
        size_t used = strlen(text);
        snprintf(text + used, sizeof text - used, "%s%02x", dash ? "-" : "",
                 (unsigned char)uuid.bytes[i]);
    }
    return strncmp(text, start, length) == 0;
}

/* The slot that an index or the start of just one UUID names, or -1. */
static long slot_named(const char *item, size_t length)
{
    char *end;
    long named = strtol(item, &end, 10);
    if (end != item) {
        return named;
    }
    int matches = 0;
    for (long slot = 0; length > strlen("GPU-") && slot < (long)fake_settings.devices; slot++) {
        if (uuid_starts_with(slot, item, length)) {
            named = slot;
            matches++;
        }
    }
    return matches == 1 ? named : -1;
}

/* As in the real driver, CUDA_VISIBLE_DEVICES ends at its first invalid item. */
static void reveal_devices(void)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (!list) {
        for (long slot = 0; slot < (long)fake_settings.devices; slot++) {
            reveal(slot);
        }
        return;
    }
    for (;;) {
        size_t length = strcspn(list, ",");
        if (!reveal(slot_named(list, length)) || !list[length]) {
            return;
        }
        list += length + 1;
    }
}

CUresult fake_init(unsigned flags)
{
    if (flags) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    fake_stats.inits++;
    if (!fake_initialized()) {
        reveal_devices();
    }
    return fake_initialized() ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult fake_device_count(int *count)
{
    *count = visible;
    return CUDA_SUCCESS;
}

CUresult fake_device_can_access_peer(int *can, CUdevice device, CUdevice peer)
{
    if (!fake_device_valid(device) || !fake_device_valid(peer)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    *can = device != peer && fake_device_reaches(device, &devices[peer].uuid) == CUDA_SUCCESS;
    return CUDA_SUCCESS;
}

CUresult fake_device_get(CUdevice *device, int ordinal)
{
    if (!fake_device_valid(ordinal)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult fake_device_name(char *name, int size, CUdevice device)
{
    if (!fake_device_valid(device)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    if (size <= 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    snprintf(name, (size_t)size, "Stand-in GPU");
    return CUDA_SUCCESS;
}

CUresult fake_device_uuid(CUuuid *uuid, CUdevice device)
{
    if (!fake_device_valid(device)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    *uuid = devices[device].uuid;
    return CUDA_SUCCESS;
}

static int pci_bus(CUdevice device)
{
    return FIRST_PCI_BUS + (int)devices[device].slot;
}

CUresult fake_device_bus_id(char *text, int size, CUdevice device)
{
    if (!fake_device_valid(device)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    bool fits = size > 0 && snprintf(text, (size_t)size, "0000:%02X:00.0", pci_bus(device)) < size;
    return fits ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult fake_device_attribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    if (!fake_device_valid(device)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    bool rdma = fake_settings.dma_buf || fake_settings.peermem;
    const struct {
        CUdevice_attribute attribute;
        int value;
    } known[] = {
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, MULTIPROCESSORS},
        {CU_DEVICE_ATTRIBUTE_MAX_PITCH, FAKE_MAX_PITCH},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
        {CU_DEVICE_ATTRIBUTE_MPS_ENABLED, fake_settings.mps},
        {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
        {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 1},
        {CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 1},
        {CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 1},
        {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 1},
        {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1},
        {CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED, rdma},
        {CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, rdma},
        {CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, fake_settings.dma_buf},
        {CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS,
         fake_settings.flush == FAKE_FLUSH_BY_READ ? 0
                                                   : CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST},
        {CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING,
         fake_settings.flush == FAKE_FLUSH_NEEDLESS ? CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER
                                                    : CU_GPU_DIRECT_RDMA_WRITES_ORDERING_NONE},
        {CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, 0},
        {CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, pci_bus(device)},
        {CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, 0},
    };
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (known[i].attribute == attribute) {
            *value = known[i].value;
            return CUDA_SUCCESS;
        }
    }
    fake_abort("device attribute %d is not modelled", (int)attribute);
}

bool fake_device_charge(CUdevice device, size_t bytes)
{
    if (bytes > CAPACITY - devices[device].used) {
        return false;
    }
    devices[device].used += bytes;
    used_by_all += bytes;
    if (used_by_all > fake_stats.peak_device_bytes) {
        fake_stats.peak_device_bytes = used_by_all;
    }
    return true;
}

void fake_device_refund(CUdevice device, size_t bytes)
{
    devices[device].used -= bytes;
    used_by_all -= bytes;
}

CUresult fake_memory_info(size_t *available, size_t *total)
{
    *available = CAPACITY - devices[fake_current()->device].used;
    *total = CAPACITY;
    return CUDA_SUCCESS;
}
