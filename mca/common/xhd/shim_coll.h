/* SPDX-License-Identifier: BSD-3-Clause */
/* What differs in the coll interface between Open MPI's series. */
#ifndef XHD_COMMON_SHIM_COLL_H
#define XHD_COMMON_SHIM_COLL_H

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/base/coll_base_util.h"
#include "ompi/mca/coll/coll.h"

/* XHD_COLL_INSTALL is for a module's `enable`, and makes a function the communicator's for that
 * collective. Before 6.0, Open MPI then takes it from the module. */
#if OMPI_MAJOR_VERSION >= 6
#define XHD_COLL_BASE_VERSION MCA_COLL_BASE_VERSION_3_0_0
#define XHD_COLL_INSTALL(comm, module, name, function) \
    MCA_COLL_INSTALL_API(comm, name, function, module, "xhd")

typedef size_t xhd_count_t;
typedef ompi_count_array_t xhd_counts_t;
typedef ompi_disp_array_t xhd_displacements_t, xhd_neighbor_displacements_t;
#define XHD_COUNT_AT(counts, index) ompi_count_array_get(counts, index)
#define XHD_DISPLACEMENT_AT(displacements, index) ompi_disp_array_get(displacements, index)
#else
#if OMPI_MAJOR_VERSION == 5
#define XHD_COLL_BASE_VERSION MCA_COLL_BASE_VERSION_2_4_0
#else
#define XHD_COLL_BASE_VERSION MCA_COLL_BASE_VERSION_2_0_0
#endif
#define XHD_COLL_INSTALL(comm, module, name, function) ((module)->coll_##name = (function))

typedef int xhd_count_t;
typedef const int *xhd_counts_t, *xhd_displacements_t;
typedef const MPI_Aint *xhd_neighbor_displacements_t;
#define XHD_COUNT_AT(counts, index) ((size_t)(counts)[index])
#define XHD_DISPLACEMENT_AT(displacements, index) ((ptrdiff_t)(displacements)[index])
#endif

/* Before 6.0 each entry of a communicator's table holds a reference to its module, and Open MPI
 * disables a module through its entries alone. */
#define XHD_COLL_ENTRIES_OWN_MODULES (OMPI_MAJOR_VERSION < 6)

/* For the function that frees a collective's request. Once the call has started, Open MPI's binding
 * retains its op and types in the request, and then sets a callback that releases them. Another
 * thread may complete the request in between. They would then stay in it, and its next use would
 * release whatever has come to lie at their addresses. */
static inline void xhd_run_missed_callback(ompi_request_t *request)
{
    const ompi_request_complete_fn_t callback = request->req_complete_cb;

    if (callback != NULL) {
        request->req_complete_cb = NULL;
        callback(request);
    }
}

/* For a request's callback. Open MPI 6 leaves arrays in a collective's request for a callback of
 * its own to free, but sets that only if the request has none. */
static inline void xhd_free_arrays_of(__attribute__((unused)) ompi_request_t *request)
{
#if OMPI_MAJOR_VERSION >= 6
    ompi_coll_base_nbc_request_t *call = (ompi_coll_base_nbc_request_t *)request;

    for (int i = 0; i < OMPI_REQ_NB_RELEASE_ARRAYS && call->data.release_arrays[i] != 0; i++) {
        free((void *)opal_atomic_swap_ptr(&call->data.release_arrays[i], 0));
    }
#endif
}

#endif
