/* SPDX-License-Identifier: BSD-3-Clause
 *
 * As much of NCCL as nccl-bench calls, for `tools/gpu-check --stand-in`. NCCL's own kernels cannot
 * run on the stand-in driver. This sums on the host, and then queues the result's upload on the
 * caller's stream, so a caller that does not wait for the stream reads stale bytes.
 */
#include <cuda.h>
#include <mpi.h>
#include <nccl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static const char secret[] = "made by the stand-in";

struct ncclComm {
    void *pinned;
};

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclInvalidUsage ? "invalid usage" : "an error of the stand-in driver";
}

ncclResult_t ncclGetVersion(int *version)
{
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    memcpy(id->internal, secret, sizeof secret);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank)
{
    int own = 0, all = 0;
    CUdevice device = 0;
    PMPI_Comm_rank(MPI_COMM_WORLD, &own);
    PMPI_Comm_size(MPI_COMM_WORLD, &all);
    if (cuCtxGetDevice(&device) != CUDA_SUCCESS) {
        return ncclUnhandledCudaError;
    }
    /* NCCL refuses ranks that share a GPU. */
    unsigned gpus = 1U << device;
    PMPI_Allreduce(MPI_IN_PLACE, &gpus, 1, MPI_UNSIGNED, MPI_BOR, MPI_COMM_WORLD);
    if (__builtin_popcount(gpus) != ranks || rank != own || ranks != all ||
        memcmp(id.internal, secret, sizeof secret) != 0) {
        return ncclInvalidUsage;
    }
    *comm = calloc(1, sizeof **comm);
    return *comm ? ncclSuccess : ncclSystemError;
}

static bool release(ncclComm_t comm)
{
    void *pinned = comm->pinned;
    comm->pinned = NULL;
    return !pinned || cuMemFreeHost(pinned) == CUDA_SUCCESS;
}

ncclResult_t ncclAllReduce(const void *input, void *result, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    size_t bytes = count * sizeof(float);
    if (type != ncclFloat || op != ncclSum) {
        return ncclInvalidUsage;
    }
    if (!release(comm) || cuMemAllocHost(&comm->pinned, bytes) != CUDA_SUCCESS ||
        cuMemcpyDtoH(comm->pinned, (CUdeviceptr)input, bytes) != CUDA_SUCCESS) {
        return ncclUnhandledCudaError;
    }
    PMPI_Allreduce(MPI_IN_PLACE, comm->pinned, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    return cuMemcpyHtoDAsync((CUdeviceptr)result, comm->pinned, bytes, stream) == CUDA_SUCCESS
               ? ncclSuccess
               : ncclUnhandledCudaError;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    bool released = release(comm);
    free(comm);
    return released ? ncclSuccess : ncclUnhandledCudaError;
}
