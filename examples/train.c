/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Data-parallel training on GPUs. Each layer's gradients are summed in float16 while the next
 * layer's are computed, and the host never waits for the stream. `train host` gives the same bits
 * without a GPU. Its ranks compute outside MPI, so the sums advance by xhd's progress thread.
 *
 *     nvcc --fatbin -arch=native train_kernels.cu -o train_kernels.fatbin
 *     mpicc -O2 train.c -o train $(pkg-config --cflags --libs xhd) -I$CUDA_HOME/include -lcuda
 *     mpirun --mca coll xhd -np 2 ./train [device|host] [WEIGHTS_PER_LAYER] [STEPS]
 */
#include <cuda.h>
#include <limits.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xhd.h>

#include "train_host.h"

enum {
    LAYERS = 4,
    THREADS = 256
};

#ifndef FATBIN
#define FATBIN "train_kernels.fatbin"
#endif
__asm__(".pushsection .rodata\n"
        ".balign 64\n"
        ".globl kernels\n"
        "kernels: .incbin \"" FATBIN "\"\n"
        ".popsection");
extern const char kernels[];

#define CHECK(call) check(call, #call)

static CUstream stream;
static CUfunction backward, update;
static bool on_gpu;
static unsigned width, all; /* the weights of a layer, and of the model */
static float *host;

static void check(int status, const char *call)
{
    if (status != 0) {
        fprintf(stderr, "train: error %d from %s\n", status, call);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static void start_gpu(int rank)
{
    CUdevice device;
    CUcontext context;
    CUmodule module;
    int devices = 1;

    CHECK(cuInit(0));
    CHECK(cuDeviceGetCount(&devices));
    CHECK(cuDeviceGet(&device, rank % devices));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CHECK(cuModuleLoadData(&module, kernels));
    CHECK(cuModuleGetFunction(&backward, module, "backward"));
    CHECK(cuModuleGetFunction(&update, module, "update"));
    if (xhd_comm_attach_stream(MPI_COMM_WORLD, stream) != MPI_SUCCESS) {
        fputs("train: this needs xhd: run it with mpirun --mca coll xhd\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static void *allocate(size_t bytes, bool device)
{
    CUdeviceptr array;

    if (device) {
        CHECK(cuMemAlloc(&array, bytes));
        return (void *)array;
    }
    void *memory = malloc(bytes);
    if (!memory) {
        fprintf(stderr, "train: no memory for %zu bytes\n", bytes);
        MPI_Abort(MPI_COMM_WORLD, 1);
        exit(1);
    }
    return memory;
}

static float *new_ramp(float first, float slope)
{
    float *array = allocate(all * sizeof *array, on_gpu), *values = on_gpu ? host : array;

    for (unsigned i = 0; i < all; i++) {
        values[i] = first + slope * (float)(i % 16);
    }
    if (on_gpu) {
        CHECK(cuMemcpyHtoDAsync((CUdeviceptr)array, host, all * sizeof *host, stream));
    }
    return array;
}

static void launch(CUfunction kernel, unsigned count, void **arguments)
{
    CHECK(cuLaunchKernel(kernel, (count + THREADS - 1) / THREADS, 1, 1, THREADS, 1, 1, 0, stream,
                         arguments, NULL));
}

static void step(float *weights, float *samples, uint16_t *gradients, float rate)
{
    MPI_Request requests[LAYERS];

    for (int layer = LAYERS - 1; layer >= 0; layer--) {
        const size_t at = (size_t)layer * width;
        void *g = gradients + at, *w = weights + at, *s = samples + at;

        if (on_gpu) {
            launch(backward, width, (void *[]){&g, &w, &s, &width});
        } else {
            backward_on_host(g, w, s, width);
        }
        /* It waits for the kernel above, and not for those that follow. */
        MPI_Iallreduce(MPI_IN_PLACE, g, (int)width, xhd_type_float16(), xhd_op_sum(),
                       MPI_COMM_WORLD, &requests[layer]);
    }
    MPI_Waitall(LAYERS, requests, MPI_STATUSES_IGNORE);
    if (on_gpu) {
        launch(update, all, (void *[]){&weights, &gradients, &rate, &all});
    } else {
        update_on_host(weights, gradients, rate, all);
    }
}

/* When all ranks have finished the work so far. */
static double time_when_done(void)
{
    if (on_gpu) {
        CHECK(cuStreamSynchronize(stream));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Wtime();
}

static void train(int rank, int ranks, unsigned steps)
{
    host = on_gpu ? allocate(all * sizeof *host, false) : NULL;
    float *weights = new_ramp((float)rank + 1, 0.5F);
    float *samples = new_ramp((float)rank, 0.1F);
    uint16_t *gradients = allocate(all * sizeof *gradients, on_gpu);
    double start = 0, sum = 0;

    MPI_Bcast(weights, (int)all, MPI_FLOAT, 0, MPI_COMM_WORLD);
    for (unsigned i = 0; i < steps; i++) {
        step(weights, samples, gradients, 0.5F / (float)ranks);
        /* The first step touches new memory and sets up the communicator, so it is not timed. */
        if (i == 0) {
            start = time_when_done();
        }
    }
    const double seconds = time_when_done() - start;

    if (on_gpu) {
        CHECK(cuMemcpyDtoHAsync(host, (CUdeviceptr)weights, all * sizeof *host, stream));
        CHECK(cuStreamSynchronize(stream));
    }
    for (unsigned i = 0; i < all; i++) {
        sum += on_gpu ? host[i] : weights[i];
    }
    printf("rank %d: mean weight %.7f\n", rank, sum / all);
    if (rank == 0) {
        printf("a step takes %.3f ms, with %d buckets of %zu bytes\n", seconds * 1e3 / (steps - 1),
               LAYERS, width * sizeof *gradients);
    }
    free(host);
    if (!on_gpu) {
        free(weights);
        free(samples);
        free(gradients);
    }
}

/* Returns 0 unless the text is a whole number from 1 to `most`. */
static unsigned count_of(const char *text, long most)
{
    char *end = NULL;
    const long count = strtol(text, &end, 10);

    return !*end && count > 0 && count <= most ? (unsigned)count : 0;
}

int main(int argc, char **argv)
{
    const char *memory = argc > 1 ? argv[1] : "device", *refusal = NULL;
    const unsigned steps = argc > 3 ? count_of(argv[3], INT_MAX) : 3;
    int rank, ranks;

    on_gpu = strcmp(memory, "device") == 0;
    width = argc > 2 ? count_of(argv[2], INT_MAX / LAYERS) : 1 << 16;
    all = LAYERS * width;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc > 4 || (!on_gpu && strcmp(memory, "host") != 0)) {
        refusal = "the arguments are device or host, the weights per layer, and the steps";
    } else if (width == 0) {
        refusal = "the weights per layer must be a whole number from 1 to 536870911";
    } else if (steps < 2) {
        refusal = "the steps must be a whole number from 2, as the first one is not timed";
    } else {
        if (on_gpu) {
            start_gpu(rank);
        }
        train(rank, ranks, steps);
    }
    if (refusal && rank == 0) {
        fprintf(stderr, "train: %s\n", refusal);
    }
    MPI_Finalize();
    return refusal != NULL;
}
