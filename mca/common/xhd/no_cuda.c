/* SPDX-License-Identifier: BSD-3-Clause */
/* gpu.h for a build without the CUDA Toolkit: all memory is the host's. */
#include <stdlib.h>

#include "mca/common/xhd/gpu.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

#define NO_TOOLKIT "configure found no CUDA Toolkit"

void xhd_gpu_start(void)
{
    xhd_note("this build is for host buffers only: " NO_TOOLKIT);
}

bool xhd_gpu_has_driver(xhd_reason_t *why_not)
{
    xhd_explain(why_not, NO_TOOLKIT);
    return false;
}

void *xhd_gpu_current_context(void)
{
    return NULL;
}

bool xhd_gpu_enter_context(void *context)
{
    return false;
}

void xhd_gpu_leave_context(void)
{
}

void xhd_gpu_stop(void)
{
}

xhd_gpu_region_t xhd_gpu_region(const void *address)
{
    return (xhd_gpu_region_t){.end = UINTPTR_MAX};
}

bool xhd_gpu_holds_any(const void *address, size_t bytes)
{
    return false;
}

bool xhd_gpu_locate(const void *address, xhd_gpu_t **gpu, xhd_reason_t *why_not)
{
    *gpu = NULL;
    return true;
}

bool xhd_gpu_unpin(void *base)
{
    return true;
}

bool xhd_stream_context(void *stream, void **context, xhd_reason_t *why_not)
{
    *context = NULL;
    return true;
}

/* The rest take a GPU, a context, a queue or an arena, and none of those ever exists. */
#define UNREACHABLE(declaration) \
    declaration                  \
    {                            \
        abort();                 \
    }

UNREACHABLE(const xhd_gpu_identity_t *xhd_gpu_identity(const xhd_gpu_t *gpu))
UNREACHABLE(bool xhd_gpu_pin(xhd_gpu_t *gpu, void *base, size_t bytes))
UNREACHABLE(xhd_verdict_t xhd_gpu_verdict(xhd_gpu_t *gpu, xhd_kernel_kind_t kind))
UNREACHABLE(void xhd_gpu_set_verdict(xhd_gpu_t *gpu, xhd_kernel_kind_t kind,
                                     const xhd_verdict_t *verdict))
UNREACHABLE(void xhd_gpu_load_kernels(xhd_gpu_t *gpu, const xhd_kernel_t *const *kernels,
                                      int count))
UNREACHABLE(void *xhd_gpu_context(const xhd_gpu_t *gpu))
UNREACHABLE(bool xhd_fence_set(xhd_fence_t *fence, void *context, void *stream,
                               xhd_reason_t *why_not))
UNREACHABLE(bool xhd_fence_poll(xhd_fence_t *fence, xhd_reason_t *why_not))
UNREACHABLE(void xhd_fence_drop(xhd_fence_t *fence))
UNREACHABLE(xhd_queue_t *xhd_queue_borrow(xhd_gpu_t *gpu, xhd_reason_t *why_not))
UNREACHABLE(char *xhd_queue_room(xhd_queue_t *queue, xhd_reason_t *why_not))
UNREACHABLE(void xhd_queue_return(xhd_queue_t *queue))
UNREACHABLE(void xhd_queue_copy(xhd_queue_t *queue, void *to, const void *from, size_t bytes))
UNREACHABLE(void xhd_queue_upload(xhd_queue_t *queue, void *to, const void *from, size_t bytes))
UNREACHABLE(void xhd_queue_copy_rows(xhd_queue_t *queue, void *to, ptrdiff_t to_pitch,
                                     const void *from, ptrdiff_t from_pitch, size_t bytes,
                                     size_t rows))
UNREACHABLE(void xhd_queue_launch(xhd_queue_t *queue, const xhd_kernel_t *kernel, size_t blocks,
                                  unsigned threads, void *argument))
UNREACHABLE(xhd_mark_t xhd_queue_mark(xhd_queue_t *queue))
UNREACHABLE(bool xhd_queue_reached(xhd_queue_t *queue, xhd_mark_t mark))
UNREACHABLE(bool xhd_queue_lend_event(xhd_queue_t *queue, void **context, void **event))
UNREACHABLE(xhd_gpu_t *xhd_queue_gpu(const xhd_queue_t *queue))
UNREACHABLE(const char *xhd_queue_failure(const xhd_queue_t *queue))
UNREACHABLE(bool xhd_queue_finish(xhd_queue_t *queue, xhd_reason_t *why_not))
UNREACHABLE(bool xhd_buffer_export(xhd_queue_t *queue, const void *address, xhd_buffer_pass_t *pass,
                                   xhd_reason_t *why_not))
UNREACHABLE(char *xhd_buffer_open(xhd_queue_t *queue, const xhd_buffer_pass_t *pass,
                                  xhd_reason_t *why_not))
UNREACHABLE(void xhd_buffer_close(xhd_queue_t *queue, const xhd_buffer_pass_t *pass, char *address))
UNREACHABLE(xhd_arena_t *xhd_arena_borrow(xhd_gpu_t *gpu, size_t bytes, xhd_reason_t *why_not))
UNREACHABLE(void xhd_arena_return(xhd_arena_t *arena))
UNREACHABLE(void xhd_arena_abandon(xhd_arena_t *arena))
UNREACHABLE(char *xhd_arena_memory(const xhd_arena_t *arena))
UNREACHABLE(const xhd_arena_pass_t *xhd_arena_export(xhd_arena_t *arena, xhd_queue_t *queue,
                                                     xhd_reason_t *why_not))
UNREACHABLE(char *xhd_arena_import(const xhd_arena_pass_t *pass, xhd_queue_t *queue,
                                   xhd_arena_test_t *test, xhd_reason_t *why_not))
/* NOLINTEND(misc-unused-parameters) */
