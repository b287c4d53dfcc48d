/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Stands before the C library's allocator, or listens to AddressSanitizer's.
 */
#include "allocations.h"

#include <errno.h>
#include <stdlib.h>

static _Thread_local size_t allocations;

size_t allocations_so_far(void)
{
    return allocations;
}

#ifdef __SANITIZE_ADDRESS__
void count_allocation(void) __asm__("__sanitizer_malloc_hook");
void count_allocation(void)
{
    allocations++;
}
#else
void *own_malloc(size_t size) __asm__("__libc_malloc");
void *own_calloc(size_t nmemb, size_t size) __asm__("__libc_calloc");
void *own_realloc(void *ptr, size_t size) __asm__("__libc_realloc");
void *own_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");

void *malloc(size_t size)
{
    allocations++;
    return own_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    allocations++;
    return own_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    allocations++;
    return own_realloc(ptr, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    allocations++;
    *memptr = own_memalign(alignment, size);
    return *memptr ? 0 : ENOMEM;
}
#endif
