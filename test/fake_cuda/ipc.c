/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Legacy CUDA IPC. Exporting moves an allocation into an unnamed memory file, which importers open
 * through /proc. Each importer holds a shared lock on it, so the exporter can tell whether it is
 * still in use even if an importer died. One more byte after the data says that it was revoked.
 */
#include "driver.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* The content of a CUipcMemHandle. */
typedef struct {
    CUuuid gpu;
    pid_t pid;
    int fd;
    uint64_t file_system, inode, bytes;
} ticket_t;

_Static_assert(sizeof(ticket_t) <= sizeof(CUipcMemHandle), "a ticket must fit in a handle");

typedef struct fake_share {
    LIST_ENTRY(fake_share) link; /* imports only */
    fake_region_t *region;
    ticket_t ticket;
    int fd;
    unsigned opens;
} share_t;

static LIST_HEAD(, fake_share) imports;

/* The byte falls in the allocation's last page, or in the spare page that follows it. */
static atomic_uchar *revoked_flag(const fake_region_t *region)
{
    return (atomic_uchar *)(region->data + region->bytes);
}

/* As /proc knows this process, which may be in a PID namespace of its own. */
static pid_t own_pid(void)
{
    char name[16] = "";
    if (readlink("/proc/self", name, sizeof name - 1) <= 0) {
        fake_abort("IPC needs /proc");
    }
    return (pid_t)strtol(name, NULL, 10);
}

static void attach_share(fake_region_t *region, ticket_t ticket, int fd)
{
    region->share = fake_new(sizeof *region->share);
    *region->share = (share_t){.region = region, .ticket = ticket, .fd = fd, .opens = 1};
}

static void detach_share(fake_region_t *region)
{
    fake_arena_unmap(region->data, region->bytes + 1);
    close(region->share->fd);
    free(region->share);
    region->share = NULL;
}

void fake_ipc_prepare(fake_region_t *region)
{
    if (region->share) {
        return;
    }
    int fd = fake_memory_file(region->bytes + 1);
    for (size_t done = 0; done < region->bytes;) {
        ssize_t written = write(fd, region->data + done, region->bytes - done);
        if (written <= 0) {
            fake_abort("the host has no memory for an export of %zu bytes", region->bytes);
        }
        done += (size_t)written;
    }
    fake_arena_map(region->data, region->bytes + 1, fd);

    struct stat file;
    fstat(fd, &file);
    ticket_t ticket = {.pid = own_pid(), .fd = fd, .bytes = region->bytes};
    ticket.file_system = file.st_dev;
    ticket.inode = file.st_ino;
    fake_device_uuid(&ticket.gpu, region->device);
    attach_share(region, ticket, fd);
}

/* As in the real driver, any address in an allocation exports its base. */
CUresult fake_ipc_export(CUipcMemHandle *handle, CUdeviceptr address)
{
    fake_region_t *region = fake_region_find(address, 1);
    if (!region || region->kind != FAKE_DEVICE) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    fake_ipc_prepare(region);
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &region->share->ticket, sizeof(ticket_t));
    return CUDA_SUCCESS;
}

void fake_ipc_check_unused(const fake_region_t *region)
{
    if (region->share && flock(region->share->fd, LOCK_EX | LOCK_NB) != 0) {
        fake_abort("%#llx is freed while another process has it open", region->base);
    }
}

void fake_ipc_revoke(fake_region_t *region)
{
    if (region->share) {
        atomic_store(revoked_flag(region), 1);
        detach_share(region);
    }
}

void fake_ipc_check_alive(const fake_region_t *region)
{
    if (atomic_load(revoked_flag(region))) {
        fake_abort("%#llx is used after its exporter, process %d, destroyed or reset its context",
                   region->base, (int)region->share->ticket.pid);
    }
}

/* Looks before it opens, since a stale ticket's descriptor may by now be any other file. */
static int open_export(const ticket_t *ticket)
{
    char path[64];
    struct stat file;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)ticket->pid, ticket->fd);
    if (stat(path, &file) != 0 || file.st_dev != ticket->file_system ||
        file.st_ino != ticket->inode) {
        return -1;
    }
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0) {
        close(fd);
        return -1;
    }
    return fd;
}

static void release_import(fake_region_t *region)
{
    LIST_REMOVE(region->share, link);
    detach_share(region);
    fake_arena_give(region->base);
}

static CUresult import(CUdeviceptr *address, const ticket_t *ticket)
{
    int fd = open_export(ticket);
    if (fd < 0) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    CUdeviceptr base = fake_arena_take(ticket->bytes, fake_page_size());
    if (!base) {
        close(fd);
        return CUDA_ERROR_MAP_FAILED;
    }
    /* A hidden GPU has no ordinal here, so its memory goes by the importer's. */
    CUdevice device = fake_device_by_uuid(&ticket->gpu);
    if (device == CU_DEVICE_INVALID) {
        device = fake_current()->device;
    }
    fake_region_t *region =
        fake_region_add(FAKE_IMPORTED, base, ticket->bytes, device, release_import);
    fake_arena_map(region->data, region->bytes + 1, fake_settings.corrupt_ipc ? -1 : fd);
    if (fake_settings.corrupt_ipc) {
        atomic_store(revoked_flag(region), 0);
    }
    attach_share(region, *ticket, fd);
    LIST_INSERT_HEAD(&imports, region->share, link);
    fake_stats.ipc_opens++;
    *address = base;
    return CUDA_SUCCESS;
}

/* As in NVIDIA's manual, CUDA_VISIBLE_DEVICES need not show the exporter's GPU. */
CUresult fake_ipc_open(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    ticket_t ticket;
    memcpy(&ticket, &handle, sizeof ticket);
    if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    CUresult status = fake_device_reaches(fake_current()->device, &ticket.gpu);
    if (status != CUDA_SUCCESS) {
        return status;
    }
    if (ticket.pid == own_pid()) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    for (share_t *share = LIST_FIRST(&imports); share; share = LIST_NEXT(share, link)) {
        const fake_region_t *region = share->region;
        if (share->ticket.pid != ticket.pid ||
            memcmp(&share->ticket.gpu, &ticket.gpu, sizeof ticket.gpu) != 0 ||
            region->context->device != fake_current()->device) {
            continue;
        }
        /* Of each device, one context alone may open what another process has on one GPU. */
        if (region->context != fake_current()) {
            return CUDA_ERROR_INVALID_HANDLE;
        }
        if (share->ticket.inode == ticket.inode) {
            share->opens++;
            *address = region->base;
            return CUDA_SUCCESS;
        }
    }
    return import(address, &ticket);
}

CUresult fake_ipc_close(CUdeviceptr address)
{
    fake_region_t *region = fake_region_at(address, FAKE_IMPORTED);
    if (!region) {
        fake_abort("%#llx is not an open IPC mapping", address);
    }
    if (region->context != fake_current()) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    if (--region->share->opens == 0) {
        fake_region_remove(region);
    }
    return CUDA_SUCCESS;
}
