/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi_config.h"

#include "mca/common/xhd/hosts.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/communicator/communicator.h"
#include "opal/class/opal_hash_table.h"

#include "mca/common/xhd/modex.h"
#include "mca/common/xhd/shim.h"

#define HOST_KEY "xhd.host"

/* A label is equal for two processes exactly if they are on one host. */
#define NO_LABEL 0

/* Of this job's processes, by world rank, filled in as they are asked for. */
static _Atomic uint64_t *labels;

/* Each launcher numbers its own hosts. The upper half of a job's id tells launchers apart. */
static uint64_t label_from_node_id(opal_process_name_t process)
{
    uint32_t node;

    return xhd_modex_node_id(process, &node) ? (uint64_t)(process.jobid >> 16) << 48 | (node + 1)
                                             : NO_LABEL;
}

/* For launchers that give no node ids, such as Slurm's PMI-2. */
static uint64_t label_from_local_peers(void)
{
    char *peers = xhd_modex_local_peers();
    const uint32_t leader = peers != NULL ? strtoul(peers, NULL, 10) : (uint32_t)xhd_world_rank();

    free(peers);
    return (uint64_t)xhd_job_id() << 32 | UINT32_C(1) << 31 | leader;
}

bool xhd_hosts_open(void)
{
    const uint64_t label = label_from_node_id(OPAL_PROC_MY_NAME);
    char text[sizeof "0123456789abcdef"];

    snprintf(text, sizeof text, "%" PRIx64, label != NO_LABEL ? label : label_from_local_peers());
    labels = calloc(xhd_modex_job_size(), sizeof *labels);
    return labels != NULL && xhd_modex_publish(HOST_KEY, text);
}

void xhd_hosts_close(void)
{
    free(labels);
    labels = NULL;
}

static uint64_t published_label(opal_process_name_t process)
{
    char *text = xhd_modex_fetch(process, HOST_KEY);
    const uint64_t label = text != NULL ? strtoull(text, NULL, 16) : NO_LABEL;

    free(text);
    return label;
}

/* Node ids come with the job, whereas a published label may have to be fetched from its host. */
static uint64_t label_of(opal_process_name_t process)
{
    if (process.jobid != xhd_job_id()) {
        return published_label(process);
    }
    uint64_t label = atomic_load_explicit(&labels[process.vpid], memory_order_relaxed);

    if (label == NO_LABEL) {
        label = label_from_node_id(process);
        label = label != NO_LABEL ? label : published_label(process);
        atomic_store_explicit(&labels[process.vpid], label, memory_order_relaxed);
    }
    return label;
}

/* Open MPI's locality flags are complete only for the processes of this job. Each of those on this
 * host has an ompi_proc_t from MPI_Init on, so none is created for asking. */
static bool is_local_peer(ompi_communicator_t *comm, int rank)
{
    ompi_proc_t *proc = ompi_group_get_proc_ptr_raw(comm->c_local_group, rank);

    return rank == ompi_comm_rank(comm) ||
           (!ompi_proc_is_sentinel(proc) && proc->super.proc_name.jobid == xhd_job_id() &&
            OPAL_PROC_ON_LOCAL_NODE(proc->super.proc_flags));
}

static bool all_are_local_peers(ompi_communicator_t *comm)
{
    for (int rank = 0; rank < ompi_comm_size(comm); rank++) {
        if (!is_local_peer(comm, rank)) {
            return false;
        }
    }
    return true;
}

static bool list_lowest_ranks(ompi_communicator_t *comm, int *lowest)
{
    opal_hash_table_t first_entries; /* for each label, where `lowest` has its first rank */

    OBJ_CONSTRUCT(&first_entries, opal_hash_table_t);
    bool listed = opal_hash_table_init(&first_entries, 64) == OPAL_SUCCESS;

    for (int rank = 0; listed && rank < ompi_comm_size(comm); rank++) {
        const uint64_t label = label_of(ompi_group_get_proc_name(comm->c_local_group, rank));
        void *first = &lowest[rank];

        listed = label != NO_LABEL &&
                 (opal_hash_table_get_value_uint64(&first_entries, label, &first) == OPAL_SUCCESS ||
                  opal_hash_table_set_value_uint64(&first_entries, label, first) == OPAL_SUCCESS);
        lowest[rank] = (int)((int *)first - lowest);
    }
    OBJ_DESTRUCT(&first_entries);
    return listed;
}

/* The length of the runs, or 0 if the hosts do not hold equal runs of consecutive ranks. */
static int equal_run_length(const int *lowest, int size)
{
    int length = 1;

    while (length < size && lowest[length] == 0) {
        length++;
    }
    for (int rank = length; rank < size; rank++) {
        if (lowest[rank] != rank - rank % length) {
            return 0;
        }
    }
    return length;
}

bool xhd_hosts_of(ompi_communicator_t *comm, int *per_host, int **hosts)
{
    const int size = ompi_comm_size(comm);

    *per_host = size;
    *hosts = NULL;
    if (all_are_local_peers(comm)) {
        return true;
    }
    int *lowest = calloc(size, sizeof *lowest);
    const bool listed = lowest != NULL && list_lowest_ranks(comm, lowest);

    *per_host = listed ? equal_run_length(lowest, size) : 0;
    if (listed && *per_host == 0) {
        *hosts = lowest;
    } else {
        free(lowest);
    }
    return listed;
}

/* A locality reads like "SK0:L30-1:L20-7:NM0": for each kind, the domains that a binding touches.
 */
static int domain_in(const char *locality, xhd_domain_t kind)
{
    static const char *const prefixes[XHD_DOMAIN_COUNT] = {
        [XHD_L3_CACHE] = "L3", [XHD_NUMA_NODE] = "NM", [XHD_SOCKET] = "SK"};
    const char *field = strstr(locality, prefixes[kind]);
    char *end;

    if (field == NULL) {
        return -1;
    }
    const int first = (int)strtol(field + strlen(prefixes[kind]), &end, 10);

    return *end == ':' || *end == '\0' ? first : -1;
}

/* One unknown binding makes all unknown, since the rank in question may well know its own. */
void xhd_domains_of(ompi_communicator_t *comm, const int *ranks, int count, int *domains)
{
    bool known = true;

    for (int i = 0; known && i < count; i++) {
        const opal_process_name_t process = ompi_group_get_proc_name(comm->c_local_group, ranks[i]);
        char *locality = process.jobid == xhd_job_id() ? xhd_modex_locality(process) : NULL;

        known = locality != NULL;
        for (int kind = 0; known && kind < XHD_DOMAIN_COUNT; kind++) {
            domains[kind * count + i] = domain_in(locality, kind);
        }
        free(locality);
    }
    for (int i = 0; !known && i < XHD_DOMAIN_COUNT * count; i++) {
        domains[i] = -1;
    }
}
