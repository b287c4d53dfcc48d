/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Guarded buffers. A block is a guard, the place's offset, the data, and another guard.
 */
#include "buffer.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gpu.h"
#include "job.h"

enum {
    GUARD_BYTES = 128,
    GUARD_VALUE = 0xc5,
    CACHE_LINE = 64
};

static const char *const kind_names[] = {
    [MEMORY_HOST] = "host",       [MEMORY_PINNED] = "pinned", [MEMORY_DEVICE] = "device",
    [MEMORY_MANAGED] = "managed", [MEMORY_POOL] = "pool",     [MEMORY_VMM] = "vmm",
};

struct place place_parse(const char *text)
{
    size_t length = strcspn(text, "@+");
    const char *gpu = strchr(text, '@');
    const char *offset = strchr(text, '+');
    for (size_t kind = 0; kind < LENGTH(kind_names); kind++) {
        if (strlen(kind_names[kind]) == length && strncmp(text, kind_names[kind], length) == 0) {
            REQUIRE(XHD_HAVE_CUDA || kind == MEMORY_HOST, "'%s' needs a build with CUDA", text);
            return (struct place){
                .memory = (enum memory)kind,
                .gpu = gpu ? (int)strtol(gpu + 1, NULL, 10) : 0,
                .offset = offset ? strtoul(offset + 1, NULL, 10) : 0,
            };
        }
    }
    job_fail(__FILE__, __LINE__, "'%s' is not host, pinned, device, managed, pool or vmm", text);
}

static size_t lead_bytes(const struct buffer *buffer)
{
    return GUARD_BYTES + buffer->place.offset;
}

static size_t block_bytes(const struct buffer *buffer)
{
    return lead_bytes(buffer) + buffer->bytes + GUARD_BYTES;
}

static void copy(const struct buffer *buffer, bool inwards, void *to, const void *from,
                 size_t bytes)
{
    if (bytes == 0) {
        return;
    }
#if XHD_HAVE_CUDA
    if (buffer->place.memory != MEMORY_HOST && buffer->place.memory != MEMORY_PINNED) {
        (inwards ? gpu_write : gpu_read)(buffer->place, to, from, bytes);
        return;
    }
#else
    (void)buffer;
    (void)inwards;
#endif
    memcpy(to, from, bytes);
}

static size_t whole_pages(size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (bytes + page - 1) / page * page;
}

static void *allocate(struct place place, size_t bytes)
{
#if XHD_HAVE_CUDA
    if (place.memory != MEMORY_HOST) {
        return gpu_alloc(place, bytes);
    }
#endif
    void *block = NULL;
    size_t alignment = place.sealable ? whole_pages(1) : CACHE_LINE;
    bytes = place.sealable ? whole_pages(bytes) : bytes;
    REQUIRE(place.memory == MEMORY_HOST && posix_memalign(&block, alignment, bytes) == 0,
            "no memory for %zu bytes", bytes);
    return block;
}

struct buffer buffer_new(struct place place, size_t bytes, const void *contents)
{
    enum {
        MOST_AT_ONCE = 1 << 20
    };
    struct buffer buffer = {.bytes = bytes, .place = place};
    size_t total = block_bytes(&buffer);
    char *block = allocate(place, total);
    buffer.block = block;
    buffer.data = block + lead_bytes(&buffer);

    size_t step = total < MOST_AT_ONCE ? total : MOST_AT_ONCE;
    void *filling = memset(job_alloc(step), GUARD_VALUE, step);
    for (size_t at = 0; at < total; at += step) {
        copy(&buffer, true, block + at, filling, total - at < step ? total - at : step);
    }
    free(filling);
    if (contents) {
        buffer_write(&buffer, 0, contents, bytes);
    }
    return buffer;
}

void buffer_seal(const struct buffer *buffer, bool sealed)
{
    if (buffer->place.sealable && buffer->place.memory == MEMORY_HOST) {
        int access = sealed ? PROT_READ : PROT_READ | PROT_WRITE;
        REQUIRE(mprotect(buffer->block, whole_pages(block_bytes(buffer)), access) == 0,
                "cannot change the protection of %zu bytes", buffer->bytes);
    }
}

void buffer_free(struct buffer *buffer)
{
    buffer_seal(buffer, false);
#if XHD_HAVE_CUDA
    if (buffer->block && buffer->place.memory != MEMORY_HOST) {
        gpu_free(buffer->place, buffer->block, block_bytes(buffer));
        buffer->block = NULL;
    }
#endif
    free(buffer->block);
    *buffer = (struct buffer){0};
}

void buffer_write(const struct buffer *buffer, size_t at, const void *from, size_t bytes)
{
    copy(buffer, true, (char *)buffer->data + at, from, bytes);
}

void buffer_read(const struct buffer *buffer, size_t at, void *to, size_t bytes)
{
    copy(buffer, false, to, (const char *)buffer->data + at, bytes);
}

void *buffer_fetch(const struct buffer *buffer)
{
    size_t lead = lead_bytes(buffer);
    unsigned char *block = job_alloc(block_bytes(buffer));
    copy(buffer, false, block, buffer->block, block_bytes(buffer));
    for (size_t i = 0; i < lead; i++) {
        REQUIRE(block[i] == GUARD_VALUE, "a write %zu bytes before the buffer", lead - i);
    }
    for (size_t i = 0; i < GUARD_BYTES; i++) {
        REQUIRE(block[lead + buffer->bytes + i] == GUARD_VALUE, "a write %zu bytes past the end",
                i);
    }
    return memmove(block, block + lead, buffer->bytes);
}

void bytes_expect(const void *found, const void *expected, size_t bytes, const char *what)
{
    if (memcmp(found, expected, bytes) == 0) {
        return;
    }
    const unsigned char *is = found;
    const unsigned char *should_be = expected;
    for (size_t i = 0; i < bytes; i++) {
        REQUIRE(is[i] == should_be[i], "wrong %s: byte %zu of %zu is 0x%02x, not 0x%02x", what, i,
                bytes, is[i], should_be[i]);
    }
}

void buffer_expect(const struct buffer *buffer, const void *expected, const char *what)
{
    void *found = buffer_fetch(buffer);
    bytes_expect(found, expected, buffer->bytes, what);
    free(found);
}
