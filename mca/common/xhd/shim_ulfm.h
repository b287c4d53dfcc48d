/* SPDX-License-Identifier: BSD-3-Clause */
/* Open MPI 5's fault tolerance (ULFM). In an Open MPI without it, no rank ever fails. */
#ifndef XHD_COMMON_SHIM_ULFM_H
#define XHD_COMMON_SHIM_ULFM_H

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/request/request.h"

#if OMPI_MAJOR_VERSION >= 5 && OPAL_ENABLE_FT_MPI
#define XHD_IF_ULFM(with, without) (with)
/* A plugin must load in Open MPI 4, which lacks these, to say why it will not run there. */
#pragma weak ompi_comm_is_proc_active
#pragma weak ompi_ftmpi_enabled
#else
#define XHD_IF_ULFM(with, without) (without)
#endif

static inline bool xhd_ulfm_is_on(void)
{
    return XHD_IF_ULFM(ompi_ftmpi_enabled, false);
}

/* The error that a collective on this communicator must return, or MPI_SUCCESS. */
static inline int xhd_ulfm_status(__attribute__((unused)) ompi_communicator_t *comm)
{
    return XHD_IF_ULFM(ompi_comm_is_revoked(comm)     ? MPI_ERR_REVOKED
                       : ompi_comm_coll_revoked(comm) ? MPI_ERR_PROC_FAILED
                                                      : MPI_SUCCESS,
                       MPI_SUCCESS);
}

/* What one of ULFM's errors means; NULL for any other status. */
static inline const char *xhd_ulfm_cause(__attribute__((unused)) int status)
{
    return XHD_IF_ULFM(status == MPI_ERR_REVOKED       ? "the communicator was revoked"
                       : status == MPI_ERR_PROC_FAILED ? "a rank of the communicator has died"
                                                       : NULL,
                       NULL);
}

static inline bool xhd_ulfm_is_dead(__attribute__((unused)) ompi_communicator_t *comm,
                                    __attribute__((unused)) int rank)
{
    return XHD_IF_ULFM(xhd_ulfm_is_on() && !ompi_comm_is_proc_active(comm, rank, false), false);
}

/* ULFM ends a request that cannot complete only when its waiter asks. */
static inline bool xhd_request_is_over(ompi_request_t *request)
{
    if (!REQUEST_COMPLETE(request)) {
        (void)XHD_IF_ULFM(xhd_ulfm_is_on() && ompi_request_is_failed(request), false);
    }
    return REQUEST_COMPLETE(request);
}

#endif
