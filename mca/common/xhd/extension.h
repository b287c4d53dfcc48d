/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * All that libxhd and the tools know of the plugin. Open MPI loads components into the global
 * scope, so they find the table by its name and link with nothing. This header needs plain MPI
 * only.
 */
#ifndef XHD_COMMON_EXTENSION_H
#define XHD_COMMON_EXTENSION_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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

/* One of the executor's sizes or numbers, named without coll_xhd_. */
typedef struct {
    const char *name;
    int64_t value;
} xhd_setting_t;

/* A blocking call on floats, with MPI_SUM and root 0, on nodes that are filled in rank order. */
typedef struct {
    int ranks, per_node;
    int per_gpu; /* ranks that take turns on a GPU, or 0 for host buffers */
    bool has_xgdr;
    size_t bytes;           /* of one block or, in a reduction and a broadcast, of the vector */
    const char *collective; /* as in the report; NULL for allreduce */
} xhd_scenario_t;

typedef struct {
    char text[96];
} xhd_words_t;

typedef struct {
    int version;
    /* Lets the plugin run its own kernels in place of these ops; false if it has no room for them.
     * It reads *handles until they are withdrawn, which must be before MPI_Finalize frees ops. */
    bool (*declare)(const xhd_handles_t *handles);
    void (*withdraw)(const xhd_handles_t *handles);
    /* False if xhd does not serve comm. */
    bool (*attach_stream)(MPI_Comm comm, bool attached, void *stream);

    /* The job's value of a setting, or -1 for auto and for an unknown name. */
    int64_t (*setting)(const char *name);
    /* Gives a communicator settings of its own, before its first collective. */
    bool (*configure)(MPI_Comm comm, const xhd_setting_t *settings, int count);
    /* The report's words for the path that rank 0 would take. False for an unknown collective, and
     * when out of memory. */
    bool (*foresee)(const xhd_scenario_t *scenario, xhd_words_t *words);
} xhd_extension_t;

#endif
