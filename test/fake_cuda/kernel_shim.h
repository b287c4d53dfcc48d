/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Enough of CUDA C for a C++ compiler to build the product's kernels, into which this file is
 * forced. launch.c calls a kernel once per thread, so threads cannot cooperate.
 */
#ifndef FAKE_CUDA_KERNEL_SHIM_H
#define FAKE_CUDA_KERNEL_SHIM_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    unsigned x;
} fake_index_t;

typedef struct {
    fake_index_t grid_size, block_size, block, thread;
} fake_thread_t;

enum {
    FAKE_MAX_PARAMETERS = 8
};

/* Exported as NAME_signature for a kernel that, unlike the product's, takes numbers and pointers.
 */
typedef struct {
    void (*call)(const void *slots); /* a uint64_t for each parameter */
    size_t count;
    struct {
        size_t bytes;
        bool is_pointer, writes;
    } parameters[FAKE_MAX_PARAMETERS];
} fake_signature_t;

#ifdef __cplusplus
extern "C" {
#endif
/* The thread that is running. */
extern __attribute__((visibility("hidden"))) fake_thread_t fake_thread;
#ifdef __cplusplus
}

#define __global__ __attribute__((visibility("default")))
#define __device__
#define __noinline__ __attribute__((noinline))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)

#define gridDim (fake_thread.grid_size)
#define blockDim (fake_thread.block_size)
#define blockIdx (fake_thread.block)
#define threadIdx (fake_thread.thread)

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

static inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w)
{
    return {x, y, z, w};
}

/* A GPU faults on every misaligned access. -fsanitize=alignment finds them, and this local
 * definition of its handler stands in for the sanitizer's library. */
__attribute__((used)) static void
on_misaligned(const void *site, uintptr_t address) __asm__("__ubsan_handle_type_mismatch_v1_abort");
static void on_misaligned(const void *, uintptr_t address)
{
    fprintf(stderr, "fake-cuda: misaligned address: a kernel's access at offset %u of a packet\n",
            (unsigned)(address % sizeof(uint4)));
    abort();
}
#endif

#endif
