/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Buffers in host, device or managed memory behind one interface. Any failure prints its cause
 * and ends the job.
 */
#ifndef BENCH_BUFFER_H
#define BENCH_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    MEMORY_HOST,
    MEMORY_DEVICE,
    MEMORY_MANAGED
} memory_kind_t;

/* Indexed by kind, and ended by NULL. */
extern const char *const memory_names[];

typedef struct {
    memory_kind_t kind;
    void *data; /* what MPI is given */
    void *view; /* what the CPU may touch: `data` itself for host memory, else a copy */
} buffer_t;

/* Prints the cause after the program's name, and ends the job. */
__attribute__((format(printf, 1, 2))) _Noreturn void fail(const char *format, ...);

/* Whether there is a driver, and it sees a GPU. */
bool memory_has_gpu(void);

/* Makes this rank's GPU current and returns its name. Call it before MPI_Init: some libraries
 * set up their fastest device paths only if they find a context there. */
const char *memory_start_gpu(void);

/* Host memory for free(). */
void *memory_zeroed(size_t bytes);

buffer_t buffer_allocate(memory_kind_t kind, size_t bytes);
void buffer_free(buffer_t *buffer);

/* From one buffer's data to another's of the same kind; complete on return. */
void buffer_copy(const buffer_t *to, const buffer_t *from, size_t bytes);

/* Copy the first `bytes` from the view to the data, and back. Both are complete on return. */
void buffer_upload(const buffer_t *buffer, size_t bytes);
void buffer_download(const buffer_t *buffer, size_t bytes);

/* Write these bytes again with the values that the view holds, or read the first `bytes`. In host
 * memory that touches each cache line; in GPU memory it is an upload or a download. */
void buffer_rewrite(const buffer_t *buffer, size_t offset, size_t bytes);
void buffer_read(const buffer_t *buffer, size_t bytes);

#endif
