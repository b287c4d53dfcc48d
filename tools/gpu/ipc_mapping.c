/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Times a CUDA IPC mapping alone, for tools/gpu-check. Rank 1 exports an allocation, and rank 0
 * opens and closes it while the GPUs are idle. MPI carries only the handle.
 */
#include <cuda.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/bench/buffer.h"
#include "tools/bench/world.h"

enum {
    IMPORTER,
    EXPORTER
};

#define CALL(function, ...) require_success(function(__VA_ARGS__), #function)

typedef struct {
    double open, close; /* in seconds */
} cost_t;

static void require_success(CUresult status, const char *function)
{
    if (status != CUDA_SUCCESS) {
        const char *name = NULL;
        cuGetErrorName(status, &name);
        fail("%s failed with %s (%d)", function, name ? name : "an unknown error", (int)status);
    }
}

/* Zero unless the text is a positive whole number. */
static size_t number_of(const char *text)
{
    char *end = NULL;
    long long value = strtoll(text, &end, 10);
    return *end == '\0' && value > 0 ? (size_t)value : 0;
}

/* The last byte of an allocation. It differs from one size to the next, and is never zero. */
static unsigned char mark_of(size_t bytes)
{
    return (unsigned char)(1 + bytes % 101);
}

static void export_one(size_t bytes)
{
    CUdeviceptr memory = 0;
    CUipcMemHandle handle;
    CALL(cuMemAlloc, &memory, bytes);
    CALL(cuMemsetD8, memory + bytes - 1, mark_of(bytes), 1);
    require_success(cuCtxSynchronize(), "cuCtxSynchronize");
    CALL(cuIpcGetMemHandle, &handle, memory);
    MPI_Send(&handle, sizeof handle, MPI_BYTE, IMPORTER, 0, MPI_COMM_WORLD);
    /* Freeing memory that another process has open is undefined. */
    MPI_Recv(NULL, 0, MPI_BYTE, IMPORTER, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CALL(cuMemFree, memory);
}

/* The read between the two timed calls proves the mapping, and leaves it used, as a call does. */
static cost_t map_once(CUipcMemHandle handle, size_t bytes)
{
    CUdeviceptr memory = 0;
    unsigned char last = 0;
    double start = world_time();
    CALL(cuIpcOpenMemHandle, &memory, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    cost_t cost = {.open = world_time() - start};

    CALL(cuMemcpyDtoH, &last, memory + bytes - 1, 1);
    if (last != mark_of(bytes)) {
        fail("the mapping of %zu bytes shows other memory than was exported", bytes);
    }

    start = world_time();
    CALL(cuIpcCloseMemHandle, memory);
    cost.close = world_time() - start;
    return cost;
}

static void import_one(size_t bytes, size_t calls)
{
    CUipcMemHandle handle;
    MPI_Recv(&handle, sizeof handle, MPI_BYTE, EXPORTER, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    cost_t first = map_once(handle, bytes), sum = {0, 0};
    for (size_t i = 0; i < calls; i++) {
        cost_t cost = map_once(handle, bytes);
        sum.open += cost.open;
        sum.close += cost.close;
    }
    MPI_Send(NULL, 0, MPI_BYTE, EXPORTER, 0, MPI_COMM_WORLD);
    printf("%12zu %12.2f %12.2f %12.2f\n", bytes, first.open * 1e6, sum.open * 1e6 / (double)calls,
           sum.close * 1e6 / (double)calls);
    (void)fflush(stdout);
}

int main(int argc, char **argv)
{
    bool valid = argc > 2;
    for (int i = 1; i < argc; i++) {
        valid = valid && number_of(argv[i]) > 0;
    }
    if (!valid) {
        fail("usage: mpirun -np 2 ipc-mapping CALLS BYTES...");
    }
    int rank = 0, ranks = 0, gpus = 0;
    memory_start_gpu();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks != 2) {
        fail("it needs 2 ranks, and has %d", ranks);
    }
    if (rank == IMPORTER) {
        CALL(cuDeviceGetCount, &gpus);
        printf("# GPUs: %d\n%12s %12s %12s %12s\n", gpus, "bytes", "first open", "open", "close");
        (void)fflush(stdout);
    }
    for (int i = 2; i < argc; i++) {
        if (rank == IMPORTER) {
            import_one(number_of(argv[i]), number_of(argv[1]));
        } else {
            export_one(number_of(argv[i]));
        }
    }
    MPI_Finalize();
    return EXIT_SUCCESS;
}
