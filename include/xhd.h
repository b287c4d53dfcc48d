/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * libxhd: 16-bit floats for any MPI, and CUDA streams for the xhd plugin.
 * Build with `mpicc app.c $(pkg-config --cflags --libs xhd)`. Every function is local to its rank.
 */
#ifndef XHD_H
#define XHD_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/*
 * Datatypes for IEEE binary16 and for bfloat16, and the ops that reduce them. Each step is computed
 * in float and rounded once, to nearest even; a NaN wins min and max.
 *
 * Any thread that may call MPI may call these. They return null handles before MPI_Init and after
 * MPI_Finalize, which frees them: the program must not. One of these ops on any other datatype,
 * even a duplicate, ends the job with a message.
 */
MPI_Datatype xhd_type_float16(void);
MPI_Datatype xhd_type_bfloat16(void);
MPI_Op xhd_op_sum(void);
MPI_Op xhd_op_min(void);
MPI_Op xhd_op_max(void);

/* Convert `count` values in host memory, to nearest even. The arrays must not overlap. These need
 * no MPI_Init. */
void xhd_float16_from_float(uint16_t *to, const float *from, size_t count);
void xhd_float16_to_float(float *to, const uint16_t *from, size_t count);
void xhd_bfloat16_from_float(uint16_t *to, const float *from, size_t count);
void xhd_bfloat16_to_float(float *to, const uint16_t *from, size_t count);

/*
 * From now on each of xhd's collectives on comm, when it is called or started, waits for the work
 * that is then in `stream` before it touches a buffer. The stream is a cudaStream_t or CUstream,
 * where NULL is the legacy default stream, and must live until it is detached or replaced or comm
 * is freed. Duplicates of comm do not inherit it.
 *
 * Both return MPI_SUCCESS; MPI_ERR_UNSUPPORTED_OPERATION where xhd does not serve comm, so that the
 * program must synchronise by itself; MPI_ERR_COMM for MPI_COMM_NULL; or MPI_ERR_OTHER before
 * MPI_Init and after MPI_Finalize. Neither calls an error handler.
 */
int xhd_comm_attach_stream(MPI_Comm comm, void *stream);
int xhd_comm_detach_stream(MPI_Comm comm);

/* The same with Fortran's handles, which are integers under every MPI: for xhd.f90 and mpi4py. */
MPI_Fint xhd_type_float16_f(void);
MPI_Fint xhd_type_bfloat16_f(void);
MPI_Fint xhd_op_sum_f(void);
MPI_Fint xhd_op_min_f(void);
MPI_Fint xhd_op_max_f(void);
int xhd_comm_attach_stream_f(MPI_Fint comm, void *stream);
int xhd_comm_detach_stream_f(MPI_Fint comm);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
