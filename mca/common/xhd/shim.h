/* SPDX-License-Identifier: BSD-3-Clause */
/* Everything that xhd needs of Open MPI and that differs between its series or builds. */
#ifndef XHD_COMMON_SHIM_H
#define XHD_COMMON_SHIM_H

#include "ompi_config.h"

#include <stdbool.h>
#include <stdint.h>

#include "ompi/constants.h"
#include "opal/mca/mca.h"
#include "opal/util/error.h"

#include "mca/common/xhd/message.h"

#if OMPI_MAJOR_VERSION >= 5
#define XHD_IF_SHORT_FLOAT(...) __VA_ARGS__
#else
#define XHD_IF_SHORT_FLOAT(...)
#endif

#if OMPI_MAJOR_VERSION >= 6
#define XHD_IF_FLOAT128(...) __VA_ARGS__
#else
#define XHD_IF_FLOAT128(...)
#endif

/* Before 4.1.2, ops take a long for an integer of its size. */
#if OMPI_MAJOR_VERSION >= 5 || OMPI_RELEASE_VERSION >= 2
#define XHD_IF_LONG(...) __VA_ARGS__
#else
#define XHD_IF_LONG(...)
#endif

struct ompi_communicator_t;

/* Whether the running Open MPI lays out its structures like the one that we were built against.
 * Safe to call in any Open MPI; nothing else is until it has said yes. */
bool xhd_fits_library(xhd_reason_t *why_not);

/* Both print that reason once for the job, and trust none of Open MPI's records. The first then
 * ends the job. */
__attribute__((noreturn)) void xhd_refuse_library(const xhd_reason_t *why_not);
void xhd_warn_of_library(const xhd_reason_t *why_not);

/* This process's rank in MPI_COMM_WORLD. */
int xhd_world_rank(void);

/* The same in all processes of one MPI_COMM_WORLD. */
uint32_t xhd_job_id(void);

/* Messages name ranks as MPI_COMM_WORLD does, whatever the communicator. */
int xhd_world_rank_of(struct ompi_communicator_t *comm, int rank);

bool xhd_pml_is_ob1(void);

/* Whether Open MPI says that its messages may be in device memory, in this process. */
bool xhd_is_cuda_aware(void);

/* The eager limit if ob1 reaches that rank over TCP, and else 0. */
size_t xhd_tcp_eager_limit(struct ompi_communicator_t *comm, int rank);

/* How many processes of this job are on this host, and which of them this one is. */
int xhd_ranks_on_host(void);
int xhd_rank_on_host(void);

/* For messages; never NULL. */
const char *xhd_name_of(const struct ompi_communicator_t *comm);

/* Whether the program has done its last communication. */
bool xhd_is_finalizing(void);

bool xhd_errors_are_fatal(const struct ompi_communicator_t *comm);

__attribute__((noreturn)) void xhd_abort_job(void);

#endif
