/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * CUDA as the rest of xhd sees it: where a pointer lives, queues of work, and device memory that
 * peers can map. Every function leaves the calling thread's context as it found it, and none
 * starts CUDA: an xhd_gpu_t exists only once the program has passed device memory.
 */
#ifndef XHD_COMMON_GPU_H
#define XHD_COMMON_GPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "mca/common/xhd/message.h"

/* One lifetime of one CUDA context. */
typedef struct xhd_gpu xhd_gpu_t;

/* Loads the driver if there is one; may be called again. Comes before everything else here. */
void xhd_gpu_start(void);

/* Whether there is a driver that xhd can use, which says nothing of GPUs. */
bool xhd_gpu_has_driver(xhd_reason_t *why_not);

/* The calling thread's CUDA context, or NULL. */
void *xhd_gpu_current_context(void);

/* If this returns true, the calling thread has that context until xhd_gpu_leave_context(), and its
 * CUDA calls do not spoil a graph that another thread captures. */
bool xhd_gpu_enter_context(void *context);
void xhd_gpu_leave_context(void);

/* Lets go of everything. No queue or arena is borrowed. */
void xhd_gpu_stop(void);

/* Addresses from `start` to before `end` that are all one GPU's memory, or all the host's. */
typedef struct {
    uintptr_t start, end;
    bool on_gpu; /* device or managed memory; pinned memory counts as the host's */
} xhd_gpu_region_t;

/* A region around an address that the program may use. */
xhd_gpu_region_t xhd_gpu_region(const void *address);

/* Whether any of these bytes is on a GPU. */
bool xhd_gpu_holds_any(const void *address, size_t bytes);

static inline bool xhd_gpu_holds(const void *address)
{
    return xhd_gpu_holds_any(address, 1);
}

/* Sets *gpu to the address's GPU, or to NULL for host memory. */
bool xhd_gpu_locate(const void *address, xhd_gpu_t **gpu, xhd_reason_t *why_not);

typedef struct {
    char uuid[16];    /* the same in every process, unlike a device's number */
    bool time_sliced; /* processes take turns on it, as they do without MPS */
} xhd_gpu_identity_t;

const xhd_gpu_identity_t *xhd_gpu_identity(const xhd_gpu_t *gpu);

/* Pins host memory unless it is pinned. A refusal is noted; copies work without, more slowly. */
bool xhd_gpu_pin(xhd_gpu_t *gpu, void *base, size_t bytes);

/* Returns true if the memory is not pinned any more, or never was. */
bool xhd_gpu_unpin(void *base);

/* ---- Kernels ---- */

#define XHD_MAX_KERNELS 128

typedef struct {
    const void *image;
    const char *name;
    int index; /* where each GPU caches it: below XHD_MAX_KERNELS */
} xhd_kernel_t;

/* What is known of a fast path, and why it failed. */
typedef struct {
    enum {
        XHD_UNTRIED,
        XHD_PROVEN,
        XHD_REFUSED
    } state;
    xhd_reason_t reason;
} xhd_verdict_t;

typedef enum {
    XHD_REDUCING,
    XHD_COPYING,
    XHD_KERNEL_KINDS
} xhd_kernel_kind_t;

xhd_verdict_t xhd_gpu_verdict(xhd_gpu_t *gpu, xhd_kernel_kind_t kind);
void xhd_gpu_set_verdict(xhd_gpu_t *gpu, xhd_kernel_kind_t kind, const xhd_verdict_t *verdict);

/* Only the first call for a GPU does anything. A kernel that cannot be loaded fails at its launch.
 */
void xhd_gpu_load_kernels(xhd_gpu_t *gpu, const xhd_kernel_t *const *kernels, int count);

/* ---- Fences ---- */

/* The work that one of the program's streams had at some moment. Without an event it has passed. */
typedef struct {
    void *context, *event;
} xhd_fence_t;

/* The GPU's CUcontext. */
void *xhd_gpu_context(const xhd_gpu_t *gpu);

/* Sets *context to the stream's CUcontext. A default stream has this thread's, or else NULL. */
bool xhd_stream_context(void *stream, void **context, xhd_reason_t *why_not);

/* The fence has passed after a failure, and may have if the stream is idle. A fence in the legacy
 * default stream (NULL) also waits for the context's blocking and per-thread streams. It is an
 * error if the stream is being captured. */
bool xhd_fence_set(xhd_fence_t *fence, void *context, void *stream, xhd_reason_t *why_not);

/* For a fence that has an event. Drops it if the work has finished, or has failed. */
bool xhd_fence_poll(xhd_fence_t *fence, xhd_reason_t *why_not);
void xhd_fence_drop(xhd_fence_t *fence);

/* ---- Queues ---- */

/*
 * A stream and its events, used by one thread at a time. Work runs in order, and waits neither for
 * the program's streams nor for a peer. After a failure the queue takes no more work and reaches no
 * more marks, so callers need to check in one place only.
 */
typedef struct xhd_queue xhd_queue_t;

/* A point in a queue. 0 has always been reached. */
typedef uint64_t xhd_mark_t;

xhd_queue_t *xhd_queue_borrow(xhd_gpu_t *gpu, xhd_reason_t *why_not);

xhd_gpu_t *xhd_queue_gpu(const xhd_queue_t *queue);

#define XHD_QUEUE_ROOM ((size_t)2 << 20)

/* So much device memory for the queue's own work, until it is returned. NULL if there is none. */
char *xhd_queue_room(xhd_queue_t *queue, xhd_reason_t *why_not);

/* Waits for any work that is left. */
void xhd_queue_return(xhd_queue_t *queue);

void xhd_queue_copy(xhd_queue_t *queue, void *to, const void *from, size_t bytes);

/* From host memory to the device, without taking a turn on a GPU that processes share. */
void xhd_queue_upload(xhd_queue_t *queue, void *to, const void *from, size_t bytes);

/* Copies `rows` runs of `bytes` that start a pitch apart. */
void xhd_queue_copy_rows(xhd_queue_t *queue, void *to, ptrdiff_t to_pitch, const void *from,
                         ptrdiff_t from_pitch, size_t bytes, size_t rows);

/* Launches a kernel of one argument that strides over its grid, which may have fewer blocks. */
void xhd_queue_launch(xhd_queue_t *queue, const xhd_kernel_t *kernel, size_t blocks,
                      unsigned threads, void *argument);

xhd_mark_t xhd_queue_mark(xhd_queue_t *queue);

bool xhd_queue_reached(xhd_queue_t *queue, xhd_mark_t mark);

/* For whoever else is to wait for the work so far: the CUcontext, and a CUevent or NULL if there is
 * nothing to wait for. The event is good while the queue is borrowed. Fails if the queue has. */
bool xhd_queue_lend_event(xhd_queue_t *queue, void **context, void **event);

/* What went wrong, or NULL. */
const char *xhd_queue_failure(const xhd_queue_t *queue);

/* Waits for all work. If any failed it says why, returns false and makes the queue usable again. */
bool xhd_queue_finish(xhd_queue_t *queue, xhd_reason_t *why_not);

/* ---- The program's buffers, for a peer on the same host ---- */

typedef struct {
    char opaque[64];
} xhd_ipc_handle_t;

typedef struct {
    xhd_ipc_handle_t handle;
    uint64_t offset;
} xhd_buffer_pass_t;

bool xhd_buffer_export(xhd_queue_t *queue, const void *address, xhd_buffer_pass_t *pass,
                       xhd_reason_t *why_not);
char *xhd_buffer_open(xhd_queue_t *queue, const xhd_buffer_pass_t *pass, xhd_reason_t *why_not);

/* The queue has finished with the buffer. */
void xhd_buffer_close(xhd_queue_t *queue, const xhd_buffer_pass_t *pass, char *address);

/* ---- Arenas ---- */

/* Device scratch memory. Peers keep it mapped, so it lives as long as its context. */
typedef struct xhd_arena xhd_arena_t;

/* The start of an arena is reserved for the pattern that proves a peer's mapping of it. */
#define XHD_ARENA_HEADER 256

/* What a peer on the same host needs to map an arena. */
typedef struct {
    xhd_ipc_handle_t handle;
    uint64_t stamp; /* random; tells this arena from all others */
    uint64_t place; /* the owner's name and slot; a new arena there replaces the old one */
} xhd_arena_pass_t;

/* An arena of at least this size, which includes the header. */
xhd_arena_t *xhd_arena_borrow(xhd_gpu_t *gpu, size_t bytes, xhd_reason_t *why_not);

/* No peer may be using it any more. */
void xhd_arena_return(xhd_arena_t *arena);

/* Instead of returning an arena that a peer may yet use. Another takes its place, within a limit.
 */
void xhd_arena_abandon(xhd_arena_t *arena);

/* The first byte after the header. */
char *xhd_arena_memory(const xhd_arena_t *arena);

const xhd_arena_pass_t *xhd_arena_export(xhd_arena_t *arena, xhd_queue_t *queue,
                                         xhd_reason_t *why_not);

/* Whether the queue, by some means other than a copy, reads the expected bytes from that header. */
typedef bool xhd_arena_test_t(xhd_queue_t *queue, const char *header, const void *expected,
                              xhd_reason_t *why_not);

/* The peer's memory after the header, mapped for the queue's GPU. At first use it is proven by a
 * copy, and by `test` unless that is NULL. */
char *xhd_arena_import(const xhd_arena_pass_t *pass, xhd_queue_t *queue, xhd_arena_test_t *test,
                       xhd_reason_t *why_not);

#endif
