/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/common/xhd/shim.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ompi/communicator/communicator.h"
#include "ompi/mca/bml/base/base.h"
#include "ompi/mca/coll/base/coll_base_util.h"
#include "ompi/mca/pml/base/base.h"
#include "ompi/op/op.h"
#include "ompi/proc/proc.h"
#include "ompi/runtime/mpiruntime.h"
#include "opal/datatype/opal_convertor.h"
#include "opal/mca/btl/btl.h"
#include "opal/mca/rcache/rcache.h"
#include "opal/util/proc.h"

/* Open MPI 4 lacks this, and a plugin must load there to say why it will not run. */
#if OMPI_MAJOR_VERSION >= 5
#include "ompi/instance/instance.h"
#pragma weak ompi_instance_count
#endif

/* Each series declares the first in another header, and an Open MPI may lack the second. */
extern bool opal_cuda_support;
extern __attribute__((weak, visibility("default"))) int MPIX_Query_cuda_support(void);

/* Time enough for rank 0 to end the job. */
#define SECONDS_FOR_RANK_0 10

#define CLASS(type)                          \
    {                                        \
        OBJ_CLASS(type), sizeof(type), #type \
    }

/* The classes that xhd or xgdr derives from, embeds or reads. Debug and CUDA options change some,
 * and so do releases of one series: 5.0.10 has a longer coll module than 5.0.9. */
static const struct {
    const opal_class_t *running;
    size_t built_size;
    const char *name;
} classes[] = {
    CLASS(mca_coll_base_module_t),
    CLASS(mca_rcache_base_registration_t),
    CLASS(ompi_coll_base_nbc_request_t),
    CLASS(ompi_communicator_t),
    CLASS(ompi_datatype_t),
    CLASS(ompi_group_t),
    CLASS(ompi_op_t),
    CLASS(opal_convertor_t),
    CLASS(opal_free_list_t),
    CLASS(opal_hash_table_t),
    CLASS(opal_list_t),
    CLASS(opal_pointer_array_t),
    CLASS(opal_proc_t),
    CLASS(mca_btl_base_descriptor_t),
};

/* An ompi_proc_t has an endpoint for each kind of transport that was built, so its size says
 * nothing. xhd reads its opal_proc_t, and this endpoint. */
_Static_assert(OMPI_PROC_ENDPOINT_TAG_BML == 0, "the BML's endpoint is the first in every build");

bool xhd_fits_library(xhd_reason_t *why_not)
{
    char running[MPI_MAX_LIBRARY_VERSION_STRING] = "", series[32];
    int length;

    PMPI_Get_library_version(running, &length);
    running[strcspn(running, ",\n")] = '\0';
    snprintf(series, sizeof series, "Open MPI v%d.%d.", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION);
    if (strncmp(running, series, strlen(series)) != 0) {
        xhd_explain(why_not, "it was built for %s%d, and this is %s", series, OMPI_RELEASE_VERSION,
                    running);
        return false;
    }
    for (size_t i = 0; i < sizeof classes / sizeof *classes; i++) {
        if (classes[i].running->cls_sizeof != classes[i].built_size) {
            xhd_explain(why_not, "it was built for %s%d, and this %s has another %s", series,
                        OMPI_RELEASE_VERSION, running, classes[i].name);
            return false;
        }
    }
    return true;
}

/* By the launcher's word, since Open MPI's own records may have another layout. */
static bool is_rank_0(void)
{
    const char *rank = getenv("PMIX_RANK");

    return rank == NULL || strcmp(rank, "0") == 0;
}

static void say_why_not(const xhd_reason_t *why_not, const char *consequence)
{
    dprintf(STDERR_FILENO, "%s: cannot run: %s. %sRebuild it with --with-ompi=DIR for this one.\n",
            xhd_component, why_not->text, consequence);
}

void xhd_refuse_library(const xhd_reason_t *why_not)
{
    if (!is_rank_0()) {
        sleep(SECONDS_FOR_RANK_0);
    }
    say_why_not(why_not, "");
    exit(EXIT_FAILURE);
}

void xhd_warn_of_library(const xhd_reason_t *why_not)
{
    if (is_rank_0()) {
        say_why_not(why_not, "The job goes on without xhd. ");
    }
}

int xhd_world_rank(void)
{
    return (int)opal_proc_local_get()->proc_name.vpid;
}

bool xhd_pml_is_ob1(void)
{
    return strcmp(mca_pml_base_selected_component.pmlm_version.mca_component_name, "ob1") == 0;
}

/* Open MPI 4 answers the query by how it was built, even if its support is switched off. */
bool xhd_is_cuda_aware(void)
{
    return opal_cuda_support && MPIX_Query_cuda_support != NULL && MPIX_Query_cuda_support();
}

size_t xhd_tcp_eager_limit(ompi_communicator_t *comm, int rank)
{
    if (!xhd_pml_is_ob1()) {
        return 0;
    }
    mca_bml_base_endpoint_t *endpoint =
        mca_bml_base_get_endpoint(ompi_comm_peer_lookup(comm, rank));

    if (endpoint == NULL || mca_bml_base_btl_array_get_size(&endpoint->btl_eager) == 0) {
        return 0;
    }
    const mca_btl_base_module_t *btl =
        mca_bml_base_btl_array_get_index(&endpoint->btl_eager, 0)->btl;

    return strcmp(btl->btl_component->btl_version.mca_component_name, "tcp") == 0
               ? btl->btl_eager_limit
               : 0;
}

int xhd_ranks_on_host(void)
{
    return (int)opal_process_info.num_local_peers + 1;
}

int xhd_rank_on_host(void)
{
    return (int)opal_process_info.my_local_rank;
}

uint32_t xhd_job_id(void)
{
    return opal_proc_local_get()->proc_name.jobid;
}

int xhd_world_rank_of(ompi_communicator_t *comm, int rank)
{
    return (int)ompi_group_get_proc_name(comm->c_local_group, rank).vpid;
}

const char *xhd_name_of(const ompi_communicator_t *comm)
{
    const char *name = comm->c_name;

    return name != NULL ? name : "";
}

bool xhd_is_finalizing(void)
{
    const bool world_is_over = ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT;

#if OMPI_MAJOR_VERSION >= 5
    /* Sessions count as instances, and so does the world until its very end. */
    return ompi_instance_count <=
           (world_is_over && ompi_mpi_state < OMPI_MPI_STATE_FINALIZE_COMPLETED);
#else
    return world_is_over;
#endif
}

bool xhd_errors_are_fatal(const ompi_communicator_t *comm)
{
    return comm->error_handler == MPI_ERRORS_ARE_FATAL;
}

void xhd_abort_job(void)
{
    ompi_rte_abort(EXIT_FAILURE, NULL);
}
