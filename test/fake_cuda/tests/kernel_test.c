/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Modules and launches, with the product's own image and its kernel that sums bytes.
 */
#include "scenario.h"

#include "mca/coll/xhd/reduce/device_args.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KERNEL "xhd_sum_u8"

/* In packet_kernel.cu. */
void load_packet(const void *from, void *to);

static char *image;
static size_t image_bytes;

static void read_image(void)
{
    char program[PATH_MAX];
    char path[2 * PATH_MAX];
    assert_non_null(realpath("/proc/self/exe", program));
    snprintf(path, sizeof path, "%s/../../mca/coll/xhd/reduce/device_kernels.fatbin",
             dirname(program));
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    fseek(file, 0, SEEK_END);
    image_bytes = (size_t)ftell(file);
    rewind(file);
    image = malloc(image_bytes);
    assert_int_equal(fread(image, 1, image_bytes, file), image_bytes);
    fclose(file);
}

CUfunction load_kernel(void)
{
    CUmodule module;
    CUfunction function;
    read_image();
    assert_ok(cuModuleLoadData(&module, image));
    assert_ok(cuModuleGetFunction(&function, module, KERNEL));
    return function;
}

CUresult launch(CUfunction function, CUdeviceptr target, CUdeviceptr source, size_t bytes)
{
    xhd_kernel_args_t args = {{(void *)source, (void *)source}, {(void *)target}, bytes, 2};
    return cuLaunchKernel(function, 3, 1, 1, 32, 1, 1, 0, NULL, (void *[]){&args}, NULL);
}

static void kernels_run_late_over_the_grid(void)
{
    unsigned char *target = new_pinned();
    assert_ok(launch(load_kernel(), (uintptr_t)target + 1, filled_buffer(21), BYTES - 2));
    assert_int_equal(target[1], POISON);
    assert_ok(cuStreamSynchronize(NULL));
    for (size_t i = 0; i < BYTES; i++) {
        assert_int_equal(target[i], i == 0 || i == BYTES - 1 ? POISON : 42);
    }
}

static void name_must_be_in_the_image(void)
{
    read_image();
    char *end = image + image_bytes;
    for (char *at = image; (at = memmem(at, (size_t)(end - at), KERNEL, sizeof KERNEL));) {
        *at = 'y';
    }
    CUmodule module;
    CUfunction function;
    assert_ok(cuModuleLoadData(&module, image));
    assert_int_equal(cuModuleGetFunction(&function, module, KERNEL), CUDA_ERROR_NOT_FOUND);
    image[0] = 0;
    assert_int_equal(cuModuleLoadData(&module, image), CUDA_ERROR_INVALID_IMAGE);
}

static void kernel_cannot_overrun(void)
{
    launch(load_kernel(), new_buffer() + 1, new_buffer(), BYTES);
}

static void kernel_cannot_read_pageable_memory(void)
{
    launch(load_kernel(), new_buffer(), (uintptr_t) "a", 1);
}

static void kernel_cannot_read_another_context(void)
{
    CUdeviceptr foreign = new_buffer();
    new_context(0);
    launch(load_kernel(), new_buffer(), foreign, BYTES);
}

static void functions_live_in_one_context(void)
{
    CUfunction function = load_kernel();
    use_primary(1);
    assert_int_equal(launch(function, new_buffer(), new_buffer(), 1), CUDA_ERROR_INVALID_HANDLE);
    assert_ok(cuDevicePrimaryCtxReset(0));
    launch(function, new_buffer(), new_buffer(), 1);
}

static void misaligned_packet_faults(void)
{
    unsigned char *memory = new_pinned();
    load_packet(memory + 16, memory);
    load_packet(memory + 20, memory);
}

static void corrupt_launch_gives_wrong_bytes(void)
{
    CUdeviceptr target = new_buffer();
    assert_ok(launch(load_kernel(), target, filled_buffer(21), BYTES));
    assert_int_not_equal(byte_at(target), 42);
}

const scenario_t kernel_scenarios[] = {
    {SCENARIO(kernels_run_late_over_the_grid)},
    {SCENARIO(name_must_be_in_the_image)},
    {SCENARIO(kernel_cannot_overrun), ABORTS("cannot write 4096 bytes")},
    {SCENARIO(kernel_cannot_read_pageable_memory), ABORTS("cannot read 1 bytes")},
    {SCENARIO(kernel_cannot_read_another_context), ABORTS("cannot read 4096 bytes")},
    {SCENARIO(functions_live_in_one_context), ABORTS("not a live function")},
    {SCENARIO(misaligned_packet_faults), ABORTS("at offset 4 of")},
    {SCENARIO(corrupt_launch_gives_wrong_bytes), .setting = "FAKE_CUDA_CORRUPT=launch"},
    {0},
};
