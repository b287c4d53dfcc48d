/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Linked with xhd-bench's objects, this makes nccl-bench, for tools/gpu-check. It replaces
 * MPI_Allreduce through MPI's profiling interface, so NCCL is timed and checked by the same code as
 * every other library. A call includes the wait for its stream, since MPI's returns a finished
 * result too. The other collectives stay MPI's.
 */
#include <cuda.h>
#include <mpi.h>
#include <nccl.h>
#include <stdio.h>
#include <string.h>

#include "tools/bench/buffer.h"

#define NCCL(function, ...) require_nccl(function(__VA_ARGS__), #function)
#define CUDA(function, ...) require_cuda(function(__VA_ARGS__), #function)

static ncclComm_t world;
static CUstream stream;

static void require_nccl(ncclResult_t status, const char *function)
{
    if (status != ncclSuccess) {
        fail("%s failed: %s", function, ncclGetErrorString(status));
    }
}

static void require_cuda(CUresult status, const char *function)
{
    if (status != CUDA_SUCCESS) {
        fail("%s failed with error %d", function, (int)status);
    }
}

static void join(void)
{
    int rank = 0, ranks = 0;
    CUcontext context = NULL;
    ncclUniqueId id = {0};
    if (cuCtxGetCurrent(&context) != CUDA_SUCCESS || !context) {
        fail("NCCL needs --memory device");
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (rank == 0) {
        NCCL(ncclGetUniqueId, &id);
    }
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    NCCL(ncclCommInitRank, &world, ranks, id, rank);
    CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
}

/* The first call, which sets NCCL up, is a warm-up that the benchmark does not time. */
int MPI_Allreduce(const void *input, void *result, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm)
{
    if (type != MPI_FLOAT || op != MPI_SUM || comm != MPI_COMM_WORLD) {
        fail("only a float sum on MPI_COMM_WORLD goes to NCCL");
    }
    if (!world) {
        join();
    }
    NCCL(ncclAllReduce, input == MPI_IN_PLACE ? result : input, result, (size_t)count, ncclFloat,
         ncclSum, world, stream);
    CUDA(cuStreamSynchronize, stream);
    return MPI_SUCCESS;
}

int MPI_Get_library_version(char *text, int *length)
{
    int version = 0;
    NCCL(ncclGetVersion, &version);
    *length = snprintf(text, MPI_MAX_LIBRARY_VERSION_STRING, "NCCL %d.%d.%d for MPI_Allreduce",
                       version / 10000, version / 100 % 100, version % 100);
    return MPI_SUCCESS;
}

int MPI_Finalize(void)
{
    if (world) {
        NCCL(ncclCommDestroy, world);
        CUDA(cuStreamDestroy, stream);
    }
    return PMPI_Finalize();
}
