/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Buffers in any kind of host or device memory, with guard bytes on both sides.
 */
#ifndef TEST_BUFFER_H
#define TEST_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

enum memory {
    MEMORY_HOST,
    MEMORY_PINNED,
    MEMORY_DEVICE,
    MEMORY_MANAGED,
    MEMORY_POOL, /* as from cudaMallocAsync */
    MEMORY_VMM,  /* two mappings, which meet in the middle of the data */
};

/* Where a buffer lives. Zeroed, it is aligned host memory. */
struct place {
    enum memory memory;
    int gpu;       /* taken modulo the number of GPUs */
    size_t offset; /* bytes past a cache line */
    bool sealable; /* host memory gets pages of its own, for buffer_seal */
};

struct buffer {
    void *data; /* for MPI; the host may not be able to read it */
    size_t bytes;
    struct place place;
    void *block; /* the allocation, with the guards */
};

/* Reads KIND[@GPU][+OFFSET], such as "host+4" or "device@1". Kinds are named as in enum memory. */
struct place place_parse(const char *text);

/* The data starts as a copy of `contents`, or as guard bytes if that is NULL. */
struct buffer buffer_new(struct place place, size_t bytes, const void *contents);
void buffer_free(struct buffer *buffer);

/* Makes any write to a sealable host buffer a fault, or allows writes again. Others ignore it. */
void buffer_seal(const struct buffer *buffer, bool sealed);

/* Both are complete on return. */
void buffer_write(const struct buffer *buffer, size_t at, const void *from, size_t bytes);
void buffer_read(const struct buffer *buffer, size_t at, void *to, size_t bytes);

/* Returns a copy of the data for free(). Fails the job if a guard was written. */
void *buffer_fetch(const struct buffer *buffer);

/* Fails the job unless the guards are whole and the data is `expected`, bit for bit. */
void buffer_expect(const struct buffer *buffer, const void *expected, const char *what);
void bytes_expect(const void *found, const void *expected, size_t bytes, const char *what);

#endif
