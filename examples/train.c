/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Data-parallel training on GPUs. Each layer's gradients are summed in float16 while the next
 * layer's are computed, and the host never waits for the stream.
 *
 *     nvcc --fatbin -arch=native train_kernels.cu -o train_kernels.fatbin
 *     mpicc train.c -o train $(pkg-config --cflags --libs xhd) -I$CUDA_HOME/include -lcuda
 *     mpirun --mca coll xhd -np 2 ./train
 */
#include <cuda.h>
#include <mpi.h>
#include <stdio.h>
#include <xhd.h>

enum {
    LAYERS = 4,
    WIDTH = 1 << 16,
    WEIGHTS = LAYERS * WIDTH,
    STEPS = 3,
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
static float host[WEIGHTS];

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
}

static float *new_ramp(float first, float slope)
{
    CUdeviceptr array;

    for (int i = 0; i < WEIGHTS; i++) {
        host[i] = first + slope * (float)(i % 16);
    }
    CHECK(cuMemAlloc(&array, sizeof host));
    CHECK(cuMemcpyHtoDAsync(array, host, sizeof host, stream));
    return (float *)array;
}

static void launch(CUfunction kernel, unsigned count, void **arguments)
{
    CHECK(cuLaunchKernel(kernel, (count + THREADS - 1) / THREADS, 1, 1, THREADS, 1, 1, 0, stream,
                         arguments, NULL));
}

static void step(float *weights, float *samples, uint16_t *gradients, float rate)
{
    MPI_Request requests[LAYERS];
    unsigned width = WIDTH, all = WEIGHTS;

    for (int layer = LAYERS - 1; layer >= 0; layer--) {
        const size_t at = (size_t)layer * WIDTH;
        void *g = gradients + at, *w = weights + at, *s = samples + at;

        launch(backward, width, (void *[]){&g, &w, &s, &width});
        /* It waits for the kernel above, and not for those that follow. */
        MPI_Iallreduce(MPI_IN_PLACE, g, WIDTH, xhd_type_float16(), xhd_op_sum(), MPI_COMM_WORLD,
                       &requests[layer]);
    }
    MPI_Waitall(LAYERS, requests, MPI_STATUSES_IGNORE);
    launch(update, all, (void *[]){&weights, &gradients, &rate, &all});
}

int main(int argc, char **argv)
{
    CUdeviceptr gradients;
    int rank, ranks;
    double sum = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    start_gpu(rank);
    if (xhd_comm_attach_stream(MPI_COMM_WORLD, stream) != MPI_SUCCESS) {
        fputs("train: this needs xhd: run it with mpirun --mca coll xhd\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    float *weights = new_ramp((float)rank + 1, 0.5F);
    float *samples = new_ramp((float)rank, 0.1F);
    CHECK(cuMemAlloc(&gradients, WEIGHTS * sizeof(uint16_t)));

    MPI_Bcast(weights, WEIGHTS, MPI_FLOAT, 0, MPI_COMM_WORLD);
    for (int i = 0; i < STEPS; i++) {
        step(weights, samples, (uint16_t *)gradients, 0.5F / (float)ranks);
    }

    CHECK(cuMemcpyDtoHAsync(host, (CUdeviceptr)weights, sizeof host, stream));
    CHECK(cuStreamSynchronize(stream));
    for (int i = 0; i < WEIGHTS; i++) {
        sum += host[i];
    }
    printf("rank %d: mean weight %.7f\n", rank, sum / WEIGHTS);
    MPI_Finalize();
    return 0;
}
