/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Copies and fills. Each returns as early as CUDA allows:
 *
 *     from       to       plain call               Async call
 *     host       host     done                     done
 *     pageable   device   source read, not landed  source read, not landed
 *     pinned     device   done                     queued
 *     device     host     done                     queued
 *     device     device   queued                   queued
 */
#include "driver.h"

#include <string.h>

/* How much of a pageable source can still be in flight when the call returns. */
enum {
    STAGING_BYTES = 1 << 20
};

typedef enum {
    ANYWHERE,
    ON_HOST,
    ON_DEVICE
} place_t;

typedef struct {
    CUdeviceptr address;
    place_t place;
    size_t pitch;
} side_t;

typedef struct {
    fake_range_t to, from;
    size_t to_pitch, from_pitch, width, rows;
} copy_t;

typedef struct {
    fake_range_t to;
    uint32_t pattern;
} fill_t;

static void run_copy(void *argument)
{
    const copy_t *copy = argument;
    char *to = fake_range_data(&copy->to);
    const char *from = fake_range_data(&copy->from);
    for (size_t row = 0; row < copy->rows; row++) {
        memcpy(to + row * copy->to_pitch, from + row * copy->from_pitch, copy->width);
    }
}

/* The staged bytes follow the queued copy in the same allocation. */
static void queue_staged(fake_queue_t *queue, copy_t copy)
{
    if (copy.rows == 1 && copy.width > STAGING_BYTES) {
        fake_queue_add_wait(queue, (fake_mark_t){0});
        fake_mark_finish(fake_queue_mark(queue));
        copy.width -= STAGING_BYTES;
        run_copy(&copy);
        copy.to.address += copy.width;
        copy.from.address += copy.width;
        copy.width = STAGING_BYTES;
        /* The rest may start in another piece of VMM memory. */
        fake_range_for_copy(&copy.to, copy.to.address, copy.width, true);
    }
    copy_t *queued = fake_queue_add(queue, run_copy, sizeof copy + copy.width * copy.rows);
    fake_range_t staging = {.address = (uintptr_t)(queued + 1)};
    *queued = (copy_t){copy.to, staging, copy.to_pitch, copy.width, copy.width, copy.rows};
    copy.to = staging;
    copy.to_pitch = copy.width;
    run_copy(&copy);
}

static CUresult resolve(fake_range_t *range, side_t side, const copy_t *copy, bool write)
{
    size_t extent = (copy->rows - 1) * side.pitch + copy->width;
    CUresult status = fake_range_for_copy(range, side.address, extent, write);
    if (status != CUDA_SUCCESS) {
        return status;
    }
    bool host_readable = fake_range_data(range) == fake_pointer(side.address);
    bool misplaced = (side.place == ON_HOST && !host_readable) ||
                     (side.place == ON_DEVICE && range->buffer_id == 0);
    return misplaced ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

static void count_copy(const copy_t *copy)
{
    size_t bytes = copy->width * copy->rows;
    fake_stats.copies++;
    fake_stats.bytes_from_peers += copy->from.imported ? bytes : 0;
    fake_stats.bytes_to_peers += copy->to.imported ? bytes : 0;
    if (copy->from.on_device) {
        *(copy->to.on_device ? &fake_stats.bytes_d2d : &fake_stats.bytes_d2h) += bytes;
    } else if (copy->to.on_device) {
        fake_stats.bytes_h2d += bytes;
    }
}

static CUresult submit(side_t to, side_t from, size_t width, size_t rows, CUstream stream,
                       bool async)
{
    fake_queue_t *queue;
    CUresult status = fake_stream_queue(stream, &queue);
    if (status != CUDA_SUCCESS || width == 0 || rows == 0) {
        return status;
    }
    copy_t copy = {.to_pitch = to.pitch, .from_pitch = from.pitch, .width = width, .rows = rows};
    if (resolve(&copy.to, to, &copy, true) != CUDA_SUCCESS ||
        resolve(&copy.from, from, &copy, false) != CUDA_SUCCESS) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    /* cuda.h promises only the pitches of cuMemAllocPitch, which this driver does not have. */
    if (fake_settings.strict_pitch && to.pitch && copy.to.on_device && copy.from.on_device) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (to.address - from.address < width || from.address - to.address < width) {
        fake_abort("the %zu bytes at %#llx and at %#llx overlap", width, from.address, to.address);
    }
    count_copy(&copy);
    if (copy.to.on_device && copy.from.buffer_id == 0) {
        queue_staged(queue, copy);
        return CUDA_SUCCESS;
    }
    *(copy_t *)fake_queue_add(queue, run_copy, sizeof copy) = copy;
    int device_sides = copy.to.on_device + copy.from.on_device;
    if (device_sides == 0 || (device_sides == 1 && !async)) {
        fake_mark_finish(fake_queue_mark(queue));
    }
    return CUDA_SUCCESS;
}

static side_t unified(CUdeviceptr address)
{
    return (side_t){address, ANYWHERE, 0};
}

static side_t host(const void *memory)
{
    return (side_t){(uintptr_t)memory, ON_HOST, 0};
}

static side_t device(CUdeviceptr address)
{
    return (side_t){address, ON_DEVICE, 0};
}

CUresult fake_copy(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    return submit(unified(to), unified(from), bytes, 1, NULL, false);
}

CUresult fake_copy_async(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return submit(unified(to), unified(from), bytes, 1, stream, true);
}

CUresult fake_upload(CUdeviceptr to, const void *from, size_t bytes)
{
    return submit(device(to), host(from), bytes, 1, NULL, false);
}

CUresult fake_upload_async(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    return submit(device(to), host(from), bytes, 1, stream, true);
}

CUresult fake_download(void *to, CUdeviceptr from, size_t bytes)
{
    return submit(host(to), device(from), bytes, 1, NULL, false);
}

CUresult fake_download_async(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return submit(host(to), device(from), bytes, 1, stream, true);
}

CUresult fake_device_copy(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    return submit(device(to), device(from), bytes, 1, NULL, false);
}

CUresult fake_device_copy_async(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return submit(device(to), device(from), bytes, 1, stream, true);
}

static side_t side_2d(CUmemorytype type, const void *memory, CUdeviceptr address, size_t pitch,
                      size_t x, size_t y)
{
    if (type != CU_MEMORYTYPE_HOST && type != CU_MEMORYTYPE_DEVICE &&
        type != CU_MEMORYTYPE_UNIFIED) {
        fake_abort("memory type %d is not modelled", (int)type);
    }
    side_t side = type == CU_MEMORYTYPE_DEVICE ? device(address) : unified(address);
    if (type == CU_MEMORYTYPE_HOST) {
        side = host(memory);
    }
    side.address += y * pitch + x;
    side.pitch = pitch;
    return side;
}

CUresult fake_copy_2d_async(const CUDA_MEMCPY2D *shape, CUstream stream)
{
    const CUDA_MEMCPY2D *s = shape;
    if (s->dstPitch > FAKE_MAX_PITCH || s->dstPitch < s->dstXInBytes + s->WidthInBytes ||
        s->srcPitch > FAKE_MAX_PITCH || s->srcPitch < s->srcXInBytes + s->WidthInBytes) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    return submit(
        side_2d(s->dstMemoryType, s->dstHost, s->dstDevice, s->dstPitch, s->dstXInBytes, s->dstY),
        side_2d(s->srcMemoryType, s->srcHost, s->srcDevice, s->srcPitch, s->srcXInBytes, s->srcY),
        s->WidthInBytes, s->Height, stream, true);
}

static void run_fill(void *argument)
{
    const fill_t *fill = argument;
    char *to = fake_range_data(&fill->to);
    size_t bytes = fill->to.bytes;
    size_t done = bytes < sizeof fill->pattern ? bytes : sizeof fill->pattern;
    memcpy(to, &fill->pattern, done);
    for (; done < bytes; done *= 2) {
        memcpy(to + done, to, done < bytes - done ? done : bytes - done);
    }
}

/* Even a plain fill is only queued, unless its target is pinned host memory. */
static CUresult submit_fill(CUdeviceptr to, uint32_t pattern, size_t bytes, CUstream stream,
                            bool async)
{
    fake_queue_t *queue;
    CUresult status = fake_stream_queue(stream, &queue);
    if (status != CUDA_SUCCESS || bytes == 0) {
        return status;
    }
    fill_t fill = {.pattern = pattern};
    if (fake_range_for_copy(&fill.to, to, bytes, true) != CUDA_SUCCESS || !fill.to.buffer_id) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    fake_stats.fills++;
    *(fill_t *)fake_queue_add(queue, run_fill, sizeof fill) = fill;
    if (!async && !fill.to.on_device) {
        fake_mark_finish(fake_queue_mark(queue));
    }
    return CUDA_SUCCESS;
}

CUresult fake_fill_8(CUdeviceptr to, unsigned char value, size_t count)
{
    return submit_fill(to, value * 0x01010101U, count, NULL, false);
}

CUresult fake_fill_8_async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream)
{
    return submit_fill(to, value * 0x01010101U, count, stream, true);
}

CUresult fake_fill_32(CUdeviceptr to, unsigned value, size_t count)
{
    if (to % sizeof value) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    return submit_fill(to, value, count * sizeof value, NULL, false);
}
