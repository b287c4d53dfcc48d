/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Launches. A kernel's pointers are checked when it is queued, and turned into ones that the CPU
 * can use when it runs, one thread after another.
 */
#include "driver.h"
#include "function.h"

#include <fenv.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct {
    void (*code)(xhd_kernel_args_t);
    unsigned blocks, threads;
    xhd_kernel_args_t args;
    fake_range_t source[XHD_KERNEL_SOURCES];
    fake_range_t target[COUNT(((xhd_kernel_args_t *)0)->target)];
} launch_t;

typedef struct {
    const fake_signature_t *signature;
    unsigned blocks, threads;
    uint64_t slots[FAKE_MAX_PARAMETERS];
    fake_range_t ranges[FAKE_MAX_PARAMETERS];
} described_launch_t;

fake_thread_t fake_thread;

static void corrupt(const fake_range_t *range)
{
    char *data = fake_range_data(range);
    for (size_t i = 0; i < range->bytes; i++) {
        data[i] ^= FAKE_POISON;
    }
}

static void run_grid(unsigned blocks, unsigned threads, void (*call)(const void *),
                     const void *argument)
{
    fake_thread.grid_size.x = blocks;
    fake_thread.block_size.x = threads;
    /* A GPU never sees the floating-point modes of the thread that happens to run this. */
    fenv_t modes;
    fegetenv(&modes);
    fesetenv(FE_DFL_ENV);
    unsigned first = fake_random(blocks);
    for (unsigned i = 0; i < blocks; i++) {
        fake_thread.block.x = (first + i) % blocks;
        for (unsigned thread = 0; thread < threads; thread++) {
            fake_thread.thread.x = thread;
            call(argument);
        }
    }
    fesetenv(&modes);
}

static void call_product_kernel(const void *argument)
{
    const launch_t *launch = argument;
    launch->code(launch->args);
}

static void run_launch(void *argument)
{
    launch_t *launch = argument;
    for (size_t i = 0; i < COUNT(launch->source); i++) {
        launch->args.source[i] = fake_range_data(&launch->source[i]);
    }
    for (size_t i = 0; i < COUNT(launch->target); i++) {
        launch->args.target[i] = fake_range_data(&launch->target[i]);
    }
    run_grid(launch->blocks, launch->threads, call_product_kernel, launch);
    for (size_t i = 0; fake_settings.corrupt_launch && i < COUNT(launch->target); i++) {
        corrupt(&launch->target[i]);
    }
}

/* Pointers that are not in use keep an empty range, and reach the kernel as NULL. */
static void check_ranges(launch_t *launch)
{
    const xhd_kernel_args_t *args = &launch->args;
    if (args->sources > COUNT(launch->source)) {
        fake_abort("a kernel cannot take %u sources", args->sources);
    }
    for (size_t i = 0; args->bytes && i < args->sources; i++) {
        launch->source[i] = fake_range_for_kernel((uintptr_t)args->source[i], args->bytes, false);
    }
    for (size_t i = 0; args->bytes && i < COUNT(launch->target); i++) {
        if (args->target[i]) {
            launch->target[i] =
                fake_range_for_kernel((uintptr_t)args->target[i], args->bytes, true);
        }
    }
}

/* ---- The product's kernels that only move bytes ---- */

typedef struct {
    void (*code)(xhd_copy_args_t);
    unsigned blocks, threads;
    xhd_copy_args_t args;
    fake_range_t source[XHD_KERNEL_SOURCES], target[XHD_KERNEL_SOURCES];
} copy_launch_t;

static void call_copy(const void *argument)
{
    const copy_launch_t *launch = argument;
    launch->code(launch->args);
}

static void run_copy(void *argument)
{
    copy_launch_t *launch = argument;
    for (size_t i = 0; i < XHD_KERNEL_SOURCES; i++) {
        launch->args.source[i] = fake_range_data(&launch->source[i]);
        launch->args.target[i] = fake_range_data(&launch->target[i]);
    }
    run_grid(launch->blocks, launch->threads, call_copy, launch);
    for (size_t i = 0; fake_settings.corrupt_launch && i < XHD_KERNEL_SOURCES; i++) {
        corrupt(&launch->target[i]);
    }
}

static void queue_copy(fake_queue_t *queue, copy_launch_t launch)
{
    const xhd_copy_args_t *args = &launch.args;
    for (size_t i = 0; i < XHD_KERNEL_SOURCES; i++) {
        if (args->bytes[i] > 0) {
            launch.source[i] =
                fake_range_for_kernel((uintptr_t)args->source[i], args->bytes[i], false);
            launch.target[i] =
                fake_range_for_kernel((uintptr_t)args->target[i], args->bytes[i], true);
        }
    }
    *(copy_launch_t *)fake_queue_add(queue, run_copy, sizeof launch) = launch;
}

typedef struct {
    void (*code)(xhd_pack_args_t);
    unsigned blocks, threads;
    xhd_pack_args_t args;
    fake_range_t packed, first_runs[XHD_KERNEL_ROWS];
} pack_launch_t;

static void call_pack(const void *argument)
{
    const pack_launch_t *launch = argument;
    launch->code(launch->args);
}

/* The bytes of all allocations lie as far apart as their addresses, so pitches stay as they are. */
static void run_pack(void *argument)
{
    pack_launch_t *launch = argument;
    launch->args.packed = fake_range_data(&launch->packed);
    for (size_t i = 0; i < launch->args.count; i++) {
        launch->args.rows[i].start = fake_range_data(&launch->first_runs[i]);
    }
    run_grid(launch->blocks, launch->threads, call_pack, launch);
    if (fake_settings.corrupt_launch) {
        corrupt(&launch->packed);
    }
}

static void queue_pack(fake_queue_t *queue, pack_launch_t *launch)
{
    const xhd_pack_args_t *args = &launch->args;
    size_t end = 0;
    for (size_t i = 0; i < args->count; i++) {
        const xhd_kernel_rows_t *rows = &args->rows[i];
        for (int64_t run = (int64_t)rows->count - 1; run >= 0; run--) {
            const size_t packed_end = rows->packed + run * rows->packed_pitch + rows->bytes;
            launch->first_runs[i] = fake_range_for_kernel(
                (uintptr_t)rows->start + run * rows->pitch, rows->bytes, args->unpacks);
            end = packed_end > end ? packed_end : end;
        }
    }
    launch->packed = fake_range_for_kernel((uintptr_t)args->packed, end, !args->unpacks);
    *(pack_launch_t *)fake_queue_add(queue, run_pack, sizeof *launch) = *launch;
}

/* ---- Other kernels ---- */

static void run_described(void *argument)
{
    described_launch_t *launch = argument;
    for (size_t i = 0; i < launch->signature->count; i++) {
        if (launch->ranges[i].bytes) {
            launch->slots[i] = (uintptr_t)fake_range_data(&launch->ranges[i]);
        }
    }
    run_grid(launch->blocks, launch->threads, launch->signature->call, launch->slots);
}

/* Nothing says how far such a kernel reaches, so only each pointer's first byte is checked. */
static void queue_described(fake_queue_t *queue, described_launch_t launch, void **parameters)
{
    for (size_t i = 0; i < launch.signature->count; i++) {
        memcpy(&launch.slots[i], parameters[i], launch.signature->parameters[i].bytes);
        if (launch.signature->parameters[i].is_pointer && launch.slots[i]) {
            launch.ranges[i] =
                fake_range_for_kernel(launch.slots[i], 1, launch.signature->parameters[i].writes);
        }
    }
    *(described_launch_t *)fake_queue_add(queue, run_described, sizeof launch) = launch;
}

CUresult fake_launch(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                     unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                     CUstream stream, void **parameters, void **extra)
{
    const function_t *object = fake_handle_object(FAKE_FUNCTION, function);
    if (grid_y > 1 || grid_z > 1 || block_y > 1 || block_z > 1 || shared_bytes || extra) {
        fake_abort("only one-dimensional launches without shared memory or `extra` are modelled");
    }
    if (grid_x == 0 || grid_x > INT32_MAX || block_x == 0 || block_x > XHD_KERNEL_THREADS ||
        !(grid_y && grid_z && block_y && block_z) || !parameters) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    fake_queue_t *queue;
    if (object->context != fake_current() || fake_stream_queue(stream, &queue) != CUDA_SUCCESS) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    fake_stats.launches++;
    if (object->signature) {
        described_launch_t launch = {
            .signature = object->signature, .blocks = grid_x, .threads = block_x};
        queue_described(queue, launch, parameters);
        return CUDA_SUCCESS;
    }
    if (object->copies) {
        copy_launch_t launch = {
            .blocks = grid_x, .threads = block_x, .args = *(xhd_copy_args_t *)parameters[0]};
        memcpy(&launch.code, &object->code, sizeof launch.code);
        queue_copy(queue, launch);
        return CUDA_SUCCESS;
    }
    if (object->packs) {
        pack_launch_t launch = {
            .blocks = grid_x, .threads = block_x, .args = *(xhd_pack_args_t *)parameters[0]};
        memcpy(&launch.code, &object->code, sizeof launch.code);
        queue_pack(queue, &launch);
        return CUDA_SUCCESS;
    }
    launch_t launch = {.code = object->code, .blocks = grid_x, .threads = block_x};
    memcpy(&launch.args, parameters[0], sizeof launch.args);
    check_ranges(&launch);
    *(launch_t *)fake_queue_add(queue, run_launch, sizeof launch) = launch;
    return CUDA_SUCCESS;
}
