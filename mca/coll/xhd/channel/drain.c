/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi_config.h"

#include "mca/coll/xhd/channel/drain.h"

#include <pthread.h>
#include <stdatomic.h>

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/pml/pml.h"
#include "opal/runtime/opal_progress.h"

/* Never held during a probe, which comes back into Open MPI's progress. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static xhd_drain_t *drains, *turn;

/* A datatype without extent receives any length into one byte, so draining needs no memory. */
static ompi_datatype_t *sink_type;
static char sink;

static bool drop_one(ompi_communicator_t *comm, int tag)
{
    ompi_status_public_t message;
    ompi_request_t *request;
    int found = 0;

    if (MCA_PML_CALL(iprobe(MPI_ANY_SOURCE, tag, comm, &found, &message)) != OMPI_SUCCESS ||
        !found ||
        MCA_PML_CALL(irecv(&sink, message._ucount, sink_type, message.MPI_SOURCE, tag, comm,
                           &request)) != OMPI_SUCCESS) {
        return false;
    }
    ompi_request_free(&request);
    return true;
}

/* One communicator at a time, so that many failed ones do not slow the job down. */
static int progress(void)
{
    static atomic_flag is_draining = ATOMIC_FLAG_INIT;
    int dropped = 0;

    if (atomic_flag_test_and_set(&is_draining)) {
        return 0;
    }
    pthread_mutex_lock(&lock);
    turn = turn != NULL && turn->next != NULL ? turn->next : drains;
    const xhd_drain_t drain = turn != NULL ? *turn : (xhd_drain_t){0};
    pthread_mutex_unlock(&lock);

    for (int i = 0; i < drain.tag_count; i++) {
        while (drop_one(drain.comm, drain.tag - i)) {
            dropped++;
        }
    }
    atomic_flag_clear(&is_draining);
    return dropped;
}

void xhd_drain_start(xhd_drain_t *drain, ompi_communicator_t *comm, int tag, int tag_count)
{
    OBJ_RETAIN(comm);
    pthread_mutex_lock(&lock);
    if (sink_type != NULL ||
        (ompi_datatype_create_resized(MPI_BYTE, 0, 0, &sink_type) == OMPI_SUCCESS &&
         ompi_datatype_commit(&sink_type) == OMPI_SUCCESS)) {
        *drain = (xhd_drain_t){comm, tag, tag_count, drains};
        drains = drain;
    }
    pthread_mutex_unlock(&lock);
    opal_progress_register_lp(progress);
}

void xhd_drain_stop_all(void)
{
    opal_progress_unregister(progress);
    drains = turn = NULL;
    sink_type = NULL;
}
