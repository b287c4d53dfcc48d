/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Preloaded, spoils MPI_Allreduce on host buffers in the way that $FAULT names:
 *
 *     last      one bit of the last byte is flipped
 *     short     the last element is left alone
 *     beyond    the byte after the end is written
 *     stale     every call gives the first one's result
 *     slow      the result is right, but takes 20 ms
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool fault_is(const char *name)
{
    const char *fault = getenv("FAULT");
    return fault && strcmp(fault, name) == 0;
}

static void repeat_first(void *result, size_t bytes)
{
    static unsigned char first[4096];
    static size_t kept;
    if (kept == 0) {
        kept = bytes < sizeof first ? bytes : sizeof first;
        memcpy(first, result, kept);
    }
    memcpy(result, first, kept < bytes ? kept : bytes);
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    int size = 0;
    PMPI_Type_size(datatype, &size);
    size_t bytes = (size_t)count * (size_t)size;
    unsigned char *result = recvbuf;
    unsigned char last[sizeof(uint64_t)];
    memcpy(last, result + bytes - size, (size_t)size);

    int status = PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);

    if (fault_is("last")) {
        result[bytes - 1] ^= 1;
    } else if (fault_is("short")) {
        memcpy(result + bytes - size, last, (size_t)size);
    } else if (fault_is("beyond")) {
        result[bytes] = 0;
    } else if (fault_is("stale")) {
        repeat_first(result, bytes);
    } else if (fault_is("slow")) {
        usleep(20000);
    }
    return status;
}
