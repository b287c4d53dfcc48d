/* SPDX-License-Identifier: BSD-3-Clause */
/* Queues: pooled streams, and the events by which the host follows them. */
#include "mca/common/xhd/cuda_queue.h"

#include <stdlib.h>

/* Enough blocks to fill a multiprocessor several times over; each then strides. */
#define BLOCKS_PER_MULTIPROCESSOR 16

#define LONGEST_INLINE_COPY (32 << 10)

static xhd_queue_t *create(xhd_gpu_t *gpu, xhd_reason_t *why_not)
{
    xhd_queue_t *queue = calloc(1, sizeof *queue);
    if (queue == NULL) {
        xhd_explain(why_not, "out of memory");
        return NULL;
    }
    queue->gpu = gpu;

    bool created = xhd_cuda_enter(gpu, why_not);
    if (created) {
        created = XHD_CU(why_not, StreamCreate, &queue->stream, CU_STREAM_NON_BLOCKING);
        xhd_cuda_leave();
    }
    if (!created) {
        free(queue);
        return NULL;
    }
    return queue;
}

static void destroy(xhd_queue_t *queue)
{
    xhd_reason_t ignored;

    if (!queue->gpu->gone && xhd_cuda_enter(queue->gpu, &ignored)) {
        for (int i = 0; i < XHD_QUEUE_EVENTS; i++) {
            if (queue->events[i] != NULL) {
                xhd_cu.EventDestroy(queue->events[i]);
            }
        }
        if (queue->room != 0) {
            xhd_cu.MemFree(queue->room);
        }
        xhd_cu.StreamDestroy(queue->stream);
        xhd_cuda_leave();
    }
    free(queue);
}

void xhd_cuda_drop_queues(xhd_gpu_t *gpu)
{
    while (gpu->idle_queues != NULL) {
        xhd_queue_t *queue = gpu->idle_queues;

        gpu->idle_queues = queue->next;
        destroy(queue);
    }
    for (; gpu->idle_room_count > 0 && !gpu->gone; gpu->idle_room_count--) {
        xhd_cu.MemFree(gpu->idle_rooms[gpu->idle_room_count - 1]);
    }
    gpu->idle_room_count = 0;
}

xhd_queue_t *xhd_queue_borrow(xhd_gpu_t *gpu, xhd_reason_t *why_not)
{
    pthread_mutex_lock(&xhd_cuda_lock);
    xhd_queue_t *queue = gpu->idle_queues;
    if (queue != NULL) {
        gpu->idle_queues = queue->next;
    }
    pthread_mutex_unlock(&xhd_cuda_lock);

    return queue != NULL ? queue : create(gpu, why_not);
}

char *xhd_queue_room(xhd_queue_t *queue, xhd_reason_t *why_not)
{
    xhd_gpu_t *gpu = queue->gpu;
    CUdeviceptr room;

    pthread_mutex_lock(&xhd_cuda_lock);
    if (queue->room == 0 && gpu->idle_room_count > 0) {
        queue->room = gpu->idle_rooms[--gpu->idle_room_count];
    }
    pthread_mutex_unlock(&xhd_cuda_lock);
    if (queue->room == 0 && xhd_cuda_enter(gpu, why_not)) {
        queue->room = XHD_CU(why_not, MemAlloc, &room, XHD_QUEUE_ROOM) ? room : 0;
        xhd_cuda_leave();
    }
    return (char *)queue->room;
}

void xhd_queue_return(xhd_queue_t *queue)
{
    xhd_gpu_t *gpu = queue->gpu;

    if (queue->failed || queue->unmarked_work || queue->reached < queue->marked) {
        xhd_reason_t already_reported;
        xhd_queue_finish(queue, &already_reported);
    }
    pthread_mutex_lock(&xhd_cuda_lock);
    if (gpu->witness != 0) {
        if (queue->room != 0 && gpu->idle_room_count < XHD_MOST_IDLE_ROOMS) {
            gpu->idle_rooms[gpu->idle_room_count++] = queue->room;
            queue->room = 0;
        }
        queue->next = gpu->idle_queues;
        gpu->idle_queues = queue;
    } else {
        destroy(queue);
    }
    pthread_mutex_unlock(&xhd_cuda_lock);
}

/* If this says yes, the caller makes its driver calls and then gives their outcome to end(). */
static bool begin(xhd_queue_t *queue)
{
    queue->failed = queue->failed || !xhd_cuda_enter(queue->gpu, &queue->failure);
    return !queue->failed;
}

static void end(xhd_queue_t *queue, bool succeeded)
{
    queue->failed = !succeeded;
    xhd_cuda_leave();
}

/* How many of these bytes lie in the same allocation as the first. */
static size_t within_allocation(const void *address, size_t bytes)
{
    const xhd_cuda_pointer_t pointer = xhd_cuda_describe(address);
    const size_t left = pointer.start + pointer.bytes - (CUdeviceptr)address;

    return pointer.start != 0 && left < bytes ? left : bytes;
}

/* A datatype can join allocations that happen to be neighbours, which CUDA will not copy across.
 * That is rare, so the driver is asked for the bounds only once it has refused. */
static CUresult copy(CUstream stream, char *to, const char *from, size_t bytes)
{
    CUresult result = xhd_cu.MemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, bytes, stream);

    if (result != CUDA_ERROR_INVALID_VALUE) {
        return result;
    }
    size_t done = 0;
    do {
        const size_t piece =
            within_allocation(to + done, within_allocation(from + done, bytes - done));

        result =
            xhd_cu.MemcpyAsync((CUdeviceptr)to + done, (CUdeviceptr)from + done, piece, stream);
        done += piece;
    } while (result == CUDA_SUCCESS && done < bytes);
    return result;
}

void xhd_queue_copy(xhd_queue_t *queue, void *to, const void *from, size_t bytes)
{
    if (bytes > 0 && begin(queue)) {
        queue->unmarked_work = true;
        end(queue, xhd_cuda_succeeded(copy(queue->stream, to, from, bytes), "cuMemcpyAsync",
                                      &queue->failure));
    }
}

static bool is_pitch(const xhd_queue_t *queue, ptrdiff_t pitch, size_t bytes)
{
    return pitch >= (ptrdiff_t)bytes && pitch <= queue->gpu->max_pitch;
}

static bool in_one_allocation(const char *first, ptrdiff_t pitch, size_t bytes, size_t rows)
{
    return xhd_cuda_describe(first).start ==
           xhd_cuda_describe(first + (rows - 1) * pitch + bytes - 1).start;
}

/* Within a GPU, the driver may refuse any pitch that cuMemAllocPitch has not given. Returns false
 * if it does. */
static bool copy_2d(xhd_queue_t *queue, const CUDA_MEMCPY2D *shape)
{
    if (!begin(queue)) {
        return true;
    }
    const CUresult result = xhd_cu.Memcpy2DAsync(shape, queue->stream);
    const bool is_refused = result == CUDA_ERROR_INVALID_VALUE;

    queue->unmarked_work = true;
    end(queue, is_refused || xhd_cuda_succeeded(result, "cuMemcpy2DAsync", &queue->failure));
    return !is_refused;
}

void xhd_queue_copy_rows(xhd_queue_t *queue, void *to, ptrdiff_t to_pitch, const void *from,
                         ptrdiff_t from_pitch, size_t bytes, size_t rows)
{
    const bool is_2d =
        rows > 1 && is_pitch(queue, to_pitch, bytes) && is_pitch(queue, from_pitch, bytes);
    const CUDA_MEMCPY2D shape = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                                 .srcDevice = (CUdeviceptr)from,
                                 .srcPitch = from_pitch,
                                 .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                                 .dstDevice = (CUdeviceptr)to,
                                 .dstPitch = to_pitch,
                                 .WidthInBytes = bytes,
                                 .Height = rows};

    if (is_2d && !(in_one_allocation(to, to_pitch, bytes, rows) &&
                   in_one_allocation(from, from_pitch, bytes, rows))) {
        const size_t half = rows / 2;

        xhd_queue_copy_rows(queue, to, to_pitch, from, from_pitch, bytes, half);
        xhd_queue_copy_rows(queue, (char *)to + half * to_pitch, to_pitch,
                            (const char *)from + half * from_pitch, from_pitch, bytes, rows - half);
    } else if (!is_2d || !copy_2d(queue, &shape)) {
        for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++) {
            xhd_queue_copy(queue, (char *)to + row * to_pitch,
                           (const char *)from + row * from_pitch, bytes);
        }
    }
}

/* The driver sends a short copy through the compute engine, which must first switch to this
 * process: 250 us on an H100 against 28 us. It gives the same bytes as two rows to a copy engine.
 */
void xhd_queue_upload(xhd_queue_t *queue, void *to, const void *from, size_t bytes)
{
    const size_t rows = bytes <= LONGEST_INLINE_COPY && bytes % 2 == 0 ? 2 : 1, row = bytes / rows;

    xhd_queue_copy_rows(queue, to, (ptrdiff_t)row, from, (ptrdiff_t)row, row, rows);
}

static CUfunction find_kernel(xhd_gpu_t *gpu, const xhd_kernel_t *kernel, xhd_reason_t *why_not)
{
    CUmodule module;

    pthread_mutex_lock(&xhd_cuda_lock);
    if (gpu->module == NULL && XHD_CU(why_not, ModuleLoadData, &module, kernel->image)) {
        gpu->module = module;
    }
    CUfunction function = gpu->kernels[kernel->index];
    if (function == NULL && gpu->module != NULL &&
        XHD_CU(why_not, ModuleGetFunction, &function, gpu->module, kernel->name)) {
        gpu->kernels[kernel->index] = function;
    }
    function = gpu->kernels[kernel->index];
    pthread_mutex_unlock(&xhd_cuda_lock);
    return function;
}

void xhd_gpu_load_kernels(xhd_gpu_t *gpu, const xhd_kernel_t *const *kernels, int count)
{
    xhd_reason_t ignored;

    pthread_mutex_lock(&xhd_cuda_lock);
    const bool is_first = !gpu->has_loaded_kernels && gpu->witness != 0;
    gpu->has_loaded_kernels |= is_first;
    pthread_mutex_unlock(&xhd_cuda_lock);

    if (is_first && xhd_cuda_enter(gpu, &ignored)) {
        for (int i = 0; i < count && find_kernel(gpu, kernels[i], &ignored) != NULL; i++) {
        }
        xhd_cuda_leave();
    }
}

void xhd_queue_launch(xhd_queue_t *queue, const xhd_kernel_t *kernel, size_t blocks,
                      unsigned threads, void *argument)
{
    if (blocks > 0 && begin(queue)) {
        const size_t most = (size_t)queue->gpu->multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
        CUfunction function = find_kernel(queue->gpu, kernel, &queue->failure);

        queue->unmarked_work = true;
        end(queue, function != NULL && XHD_CU(&queue->failure, LaunchKernel, function,
                                              blocks < most ? blocks : most, 1, 1, threads, 1, 1, 0,
                                              queue->stream, &argument, NULL));
    }
}

/* With more marks in flight than events, an event is recorded again. Its earlier mark then counts
 * as reached late, never early, and work in a queue waits for nothing that could keep it. */
xhd_mark_t xhd_queue_mark(xhd_queue_t *queue)
{
    if (queue->unmarked_work && begin(queue)) {
        CUevent *event = &queue->events[++queue->marked % XHD_QUEUE_EVENTS];

        queue->unmarked_work = false;
        end(queue, (*event != NULL ||
                    XHD_CU(&queue->failure, EventCreate, event, CU_EVENT_DISABLE_TIMING)) &&
                       XHD_CU(&queue->failure, EventRecord, *event, queue->stream));
    }
    return queue->marked;
}

bool xhd_queue_reached(xhd_queue_t *queue, xhd_mark_t mark)
{
    if (mark > queue->reached && begin(queue)) {
        const CUresult result = xhd_cu.EventQuery(queue->events[mark % XHD_QUEUE_EVENTS]);

        if (result == CUDA_SUCCESS) {
            queue->reached = mark;
        }
        end(queue, result == CUDA_ERROR_NOT_READY ||
                       xhd_cuda_succeeded(result, "cuEventQuery", &queue->failure));
    }
    return !queue->failed && mark <= queue->reached;
}

bool xhd_queue_lend_event(xhd_queue_t *queue, void **context, void **event)
{
    const xhd_mark_t mark = xhd_queue_mark(queue);

    *context = queue->gpu->context;
    *event = mark > queue->reached ? queue->events[mark % XHD_QUEUE_EVENTS] : NULL;
    return !queue->failed;
}

xhd_gpu_t *xhd_queue_gpu(const xhd_queue_t *queue)
{
    return queue->gpu;
}

const char *xhd_queue_failure(const xhd_queue_t *queue)
{
    return queue->failed ? queue->failure.text : NULL;
}

bool xhd_queue_finish(xhd_queue_t *queue, xhd_reason_t *why_not)
{
    /* The memory may be freed next, so this is tried in the caller's context, if need be. */
    const bool entered = xhd_cuda_enter(queue->gpu, why_not);
    bool succeeded = XHD_CU(why_not, StreamSynchronize, queue->stream);

    if (entered) {
        xhd_cuda_leave();
    }
    if (queue->failed) {
        *why_not = queue->failure;
        succeeded = false;
    }
    queue->reached = queue->marked;
    queue->unmarked_work = queue->failed = false;
    return succeeded;
}
