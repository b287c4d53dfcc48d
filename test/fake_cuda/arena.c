/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The address space: two equal reservations, side by side. Addresses are handed out from the first,
 * where device memory is never mapped, so the CPU faults on it. Its bytes sit at the same offset in
 * the second, the shadow, which is also what a stand-in for a NIC has to register. The lowest free
 * address is always taken, so freed addresses come back at once.
 */
#include "driver.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ARENA_BYTES ((size_t)128 << 30)

/* As on a GPU, no aligned block of this size has both device and pageable memory. */
#define GPU_PAGE ((size_t)2 << 20)

typedef struct span {
    struct span *next; /* by rising address */
    CUdeviceptr base, end;
} span_t;

static CUdeviceptr arena;
static span_t *spans;

size_t fake_page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static void *map_or_abort(void *place, size_t bytes, int protection, int flags, int fd)
{
    void *mapped = mmap(place, bytes, protection, flags | (place ? MAP_FIXED : 0), fd, 0);
    if (mapped == MAP_FAILED) {
        fake_abort("cannot map %zu bytes: %s", bytes, strerror(errno));
    }
    return mapped;
}

static void *reserve(void *place, size_t bytes)
{
    return map_or_abort(place, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
}

static CUdeviceptr round_up(CUdeviceptr address, size_t alignment)
{
    return (address + alignment - 1) / alignment * alignment;
}

CUdeviceptr fake_arena_take(size_t bytes, size_t alignment)
{
    if (bytes >= ARENA_BYTES || alignment >= ARENA_BYTES) {
        return 0;
    }
    if (!arena) {
        arena = round_up((uintptr_t)reserve(NULL, 2 * ARENA_BYTES + GPU_PAGE), GPU_PAGE);
    }
    /* A page that is never mapped follows each span, and stops an overrun. A GPU has none. */
    size_t length =
        round_up(bytes, fake_page_size()) + (fake_settings.adjacent ? 0 : fake_page_size());
    CUdeviceptr base = round_up(arena, alignment);
    span_t **next = &spans;
    for (; *next && base + length > (*next)->base; next = &(*next)->next) {
        base = round_up((*next)->end, alignment);
    }
    if (base + length > arena + ARENA_BYTES) {
        return 0;
    }
    span_t *span = fake_new(sizeof *span);
    *span = (span_t){*next, base, base + length};
    *next = span;
    return base;
}

void fake_arena_give(CUdeviceptr address)
{
    span_t **place = &spans;
    while ((*place)->base != address) {
        place = &(*place)->next;
    }
    span_t *span = *place;
    *place = span->next;
    free(span);
}

bool fake_arena_holds(CUdeviceptr address)
{
    return arena && address - arena < ARENA_BYTES;
}

char *fake_arena_shadow(CUdeviceptr address)
{
    return fake_pointer(address + ARENA_BYTES);
}

void fake_arena_map(char *place, size_t bytes, int fd)
{
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    map_or_abort(place, bytes, PROT_READ | PROT_WRITE, flags, fd);
    if (fd < 0) {
        /* Huge pages, where there are any, make poisoning a gigabyte several times quicker. */
        madvise(place, bytes, MADV_HUGEPAGE);
        memset(place, FAKE_POISON, bytes);
    }
}

void fake_arena_unmap(char *place, size_t bytes)
{
    reserve(place, bytes);
}

char *fake_arena_zeroes(CUdeviceptr address)
{
    static char *zeroes;
    if (!zeroes) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        zeroes = map_or_abort(NULL, ARENA_BYTES, PROT_READ, flags, -1);
    }
    return zeroes + (address - arena);
}

int fake_memory_file(size_t bytes)
{
    int fd = memfd_create("fake-cuda", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)bytes) != 0) {
        fake_abort("cannot create a memory file of %zu bytes: %s", bytes, strerror(errno));
    }
    return fd;
}
