/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * All that libxhd knows of the plugin. Open MPI loads components into the global scope, so the
 * library finds the table by its name and links with nothing. This header needs plain MPI only.
 */
#ifndef MCA_COLL_XHD_EXTENSION_H
#define MCA_COLL_XHD_EXTENSION_H

#include <mpi.h>
#include <stdbool.h>

#define XHD_EXTENSION_SYMBOL "mca_coll_xhd_extension"

/* Changes with any layout or meaning below. The library ignores a table of another version. */
#define XHD_EXTENSION_VERSION 1

enum {
    XHD_HANDLE_FLOAT16,
    XHD_HANDLE_BFLOAT16,
    XHD_HANDLE_TYPES
};
enum {
    XHD_HANDLE_SUM,
    XHD_HANDLE_MIN,
    XHD_HANDLE_MAX,
    XHD_HANDLE_OPS
};

/* The types are dense, with two bytes to an element. */
typedef struct {
    MPI_Datatype types[XHD_HANDLE_TYPES];
    MPI_Op ops[XHD_HANDLE_OPS];
} xhd_handles_t;

typedef struct {
    int version;
    /* Lets the plugin run its own kernels in place of these ops; false if it has no room for them.
     * It reads *handles until they are withdrawn, which must be before MPI_Finalize frees ops. */
    bool (*declare)(const xhd_handles_t *handles);
    void (*withdraw)(const xhd_handles_t *handles);
    /* False if xhd does not serve comm. */
    bool (*attach_stream)(MPI_Comm comm, bool attached, void *stream);
} xhd_extension_t;

#endif
