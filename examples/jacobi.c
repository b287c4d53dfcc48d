/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Jacobi's method for Laplace's equation, with a strip of the grid on each rank. Every buffer that
 * MPI sees is on the GPU. xhd runs the scatter, the allreduce and the gather, and Open MPI
 * exchanges the halos, so it must be CUDA-aware. `jacobi host` gives the same bits without a GPU.
 *
 *     nvcc --fatbin -arch=native --fmad=false jacobi_kernels.cu -o jacobi_kernels.fatbin
 *     mpicc -ffp-contract=off jacobi.c -o jacobi -I$CUDA_HOME/include -lcuda
 *     mpirun --mca coll xhd -np 4 ./jacobi [device|host]
 */
#include <cuda.h>
#include <inttypes.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* This header needs mpi.h before it. */
#include <mpi-ext.h>

#include "jacobi.h"

enum {
    POINTS = ROWS * WIDTH, /* of one rank */
    THREADS = 256
};

static const double tolerance = 2e-3; /* for the mean change of a point in one step */

#ifndef FATBIN
#define FATBIN "jacobi_kernels.fatbin"
#endif
__asm__(".pushsection .rodata\n"
        ".balign 64\n"
        ".globl kernels\n"
        "kernels: .incbin \"" FATBIN "\"\n"
        ".popsection");
extern const char kernels[];

#define CHECK(call) check(call, #call)

static bool on_gpu;
static int rank, ranks;
static CUfunction relax, add_up;

static void check(int status, const char *call)
{
    if (status != 0) {
        fprintf(stderr, "jacobi: error %d from %s\n", status, call);
        exit(1);
    }
}

static bool mpi_is_cuda_aware(void)
{
#ifdef OMPI_HAVE_MPI_EXT_CUDA
    return MPIX_Query_cuda_support();
#else
    return false;
#endif
}

/* Open MPI 5.0 uses CUDA IPC for its own messages only if MPI_Init finds a context. Before that
 * call, only the launcher knows the rank's place on its node. */
static void start_gpu(void)
{
    const char *place = getenv("OMPI_COMM_WORLD_LOCAL_RANK");
    CUdevice device;
    CUcontext context;
    CUmodule module;
    int devices = 1;

    CHECK(cuInit(0));
    CHECK(cuDeviceGetCount(&devices));
    CHECK(cuDeviceGet(&device, place ? atoi(place) % devices : 0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, kernels));
    CHECK(cuModuleGetFunction(&relax, module, "relax"));
    CHECK(cuModuleGetFunction(&add_up, module, "add_up"));
}

static double *new_zeros(size_t count, bool on_device)
{
    if (on_device) {
        CUdeviceptr array;

        CHECK(cuMemAlloc(&array, count * sizeof(double)));
        CHECK(cuMemsetD8(array, 0, count * sizeof(double)));
        return (double *)array;
    }
    double *array = calloc(count, sizeof(double));
    check(array == NULL, "calloc");
    return array;
}

/* Device memory stays until the end: Open MPI keeps it mapped in the peers that it was sent to, and
 * CUDA leaves freeing such memory undefined. */
static void free_array(double *array)
{
    if (!on_gpu) {
        free(array);
    }
}

static void copy(double *to, const double *from, size_t count)
{
    if (on_gpu) {
        CHECK(cuMemcpy((CUdeviceptr)to, (CUdeviceptr)from, count * sizeof(double)));
    } else {
        memcpy(to, from, count * sizeof(double));
    }
}

/* The halos at the two ends of the grid stay zero, which is the boundary condition. */
static void exchange_halos(double *strip)
{
    const int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    const int below = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;

    MPI_Sendrecv(strip + WIDTH, WIDTH, MPI_DOUBLE, above, 0, strip + POINTS + WIDTH, WIDTH,
                 MPI_DOUBLE, below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(strip + POINTS, WIDTH, MPI_DOUBLE, below, 0, strip, WIDTH, MPI_DOUBLE, above, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Returns the mean change of a point. */
static double step(double *next, double *strip, double *changes, double *residual)
{
    double sum = 0;

    exchange_halos(strip);
    if (on_gpu) {
        CHECK(cuLaunchKernel(relax, WIDTH / THREADS, 1, 1, THREADS, 1, 1, 0, NULL,
                             (void *[]){&next, &changes, &strip}, NULL));
        CHECK(cuLaunchKernel(add_up, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&residual, &changes},
                             NULL));
    } else {
        for (unsigned column = 0; column < WIDTH; column++) {
            changes[column] = relax_column(next, strip, column);
        }
        *residual = sum_of_columns(changes);
    }
    /* xhd waits for the default stream, so the kernels are over before the next halos leave too.
     * Without xhd, the program would have to synchronize here. */
    MPI_Allreduce(MPI_IN_PLACE, residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    copy(&sum, residual, 1);
    return sum / POINTS / ranks;
}

/* The Fowler-Noll-Vo hash, a word at a time. */
static uint64_t hash_of(const double *values, size_t count)
{
    uint64_t hash = 0xcbf29ce484222325, word;

    for (size_t i = 0; i < count; i++) {
        memcpy(&word, &values[i], sizeof word);
        hash = (hash ^ word) * 0x100000001b3;
    }
    return hash;
}

static void solve(void)
{
    const size_t all = rank == 0 ? (size_t)ranks * POINTS : 1;
    double *on_host = new_zeros(all, false), *grid = new_zeros(all, on_gpu);
    double *strips[] = {new_zeros(POINTS + 2 * WIDTH, on_gpu),
                        new_zeros(POINTS + 2 * WIDTH, on_gpu)};
    double *changes = new_zeros(WIDTH, on_gpu), *residual = new_zeros(1, on_gpu);
    double change = INFINITY;
    int steps = 0;

    for (size_t i = 0; i < all; i++) {
        on_host[i] = (double)(i % 11) / 7;
    }
    copy(grid, on_host, all);
    MPI_Scatter(grid, POINTS, MPI_DOUBLE, strips[0] + WIDTH, POINTS, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    for (; change > tolerance; steps++) {
        change = step(strips[(steps + 1) % 2], strips[steps % 2], changes, residual);
    }
    MPI_Gather(strips[steps % 2] + WIDTH, POINTS, MPI_DOUBLE, grid, POINTS, MPI_DOUBLE, 0,
               MPI_COMM_WORLD);
    copy(on_host, grid, all);
    if (rank == 0) {
        printf("%d steps, mean change %.17g, grid %016" PRIx64 "\n", steps, change,
               hash_of(on_host, all));
    }
    free(on_host);
    free_array(grid);
    free_array(strips[0]);
    free_array(strips[1]);
    free_array(changes);
    free_array(residual);
}

int main(int argc, char **argv)
{
    const char *memory = argc > 1 ? argv[1] : "device", *refusal = NULL;

    on_gpu = strcmp(memory, "device") == 0;
    if (on_gpu) {
        start_gpu();
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc > 2 || (!on_gpu && strcmp(memory, "host") != 0)) {
        refusal = "the only argument is device or host";
    } else if (on_gpu && !mpi_is_cuda_aware()) {
        refusal =
            "this Open MPI is not CUDA-aware, so it cannot send the halos: "
            "use one that was built --with-cuda and has opal_cuda_support on, or run `jacobi host`";
    } else {
        solve();
    }
    if (refusal && rank == 0) {
        fprintf(stderr, "jacobi: %s\n", refusal);
    }
    MPI_Finalize();
    return refusal != NULL;
}
