/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The tests' use of CUDA. The driver is loaded and started at the first call that needs it, and any
 * CUDA error fails the job. As under the CUDA runtime, a thread that has no context is left with
 * the primary one of the GPU that it uses.
 */
#ifndef TEST_GPU_H
#define TEST_GPU_H

#include <stddef.h>

#include "buffer.h"
#include "xhd_config.h"

#if XHD_HAVE_CUDA
#include <cuda.h>

/* Any kind but MEMORY_HOST, aligned to a cache line. */
void *gpu_alloc(struct place place, size_t bytes);
void gpu_free(struct place place, void *block, size_t bytes);

/* Complete on return. Reading waits for the default stream alone, so it does not hide a result that
 * is still on its way on another stream. */
void gpu_write(struct place place, void *to, const void *from, size_t bytes);
void gpu_read(struct place place, void *to, const void *from, size_t bytes);

/* This thread's context, or NULL. Does not load the driver. */
void *gpu_current_context(void);

/* Calls a driver function, in the version that cuda.h binds its name to. */
#define CU(function, ...) \
    gpu_require(((__typeof__(function) *)gpu_function(CU_SYMBOL(function)))(__VA_ARGS__), #function)
#define CU_SYMBOL(function) #function

typedef void (*gpu_function_t)(void);
gpu_function_t gpu_function(const char *symbol);
void gpu_require(CUresult result, const char *function);

int gpu_count(void);

/* The context that buffers on this GPU live in: the primary one, unless it has been replaced. */
CUcontext gpu_context(int gpu);
void gpu_replace_context(int gpu, CUcontext context);

/* As cudaDeviceReset: all memory, streams and modules of that GPU's primary context are gone. */
void gpu_reset(int gpu);
#endif

#endif
