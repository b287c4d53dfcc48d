/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/coll_xhd_staged_request.h"

#include <stdatomic.h>

#include "opal/runtime/opal_progress.h"

#include "mca/coll/xhd/coll_xhd_report.h"
#include "mca/common/xhd/lock.h"

typedef struct mca_coll_xhd_staged_request {
    ompi_coll_base_nbc_request_t super;
    ompi_request_t *stock;
    mca_coll_xhd_staging_t *staging;
    mca_coll_xhd_stock_t form;
    const xhd_stream_t *stream;
    uint64_t start;
    struct mca_coll_xhd_staged_request *next;
} request_t;

/* Open MPI still reads a request after it has freed it, so requests stay in a free list. */
static opal_free_list_t requests;
static bool is_open;

/* The requests that wait for Open MPI's. They are polled, since a completion callback can be lost
 * if another thread completes the request while the callback is being set. */
static request_t *active;
static atomic_int active_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void complete(request_t *request, int status)
{
    ompi_request_t *base = &request->super.super;

    if (status == MPI_SUCCESS) {
        status = mca_coll_xhd_staging_store(request->staging);
    }
    if (request->start > 0) {
        mca_coll_xhd_report_count_stock(
            request->form, OMPI_COMM_IS_INTER(base->req_mpi_object.comm), true, request->start);
    }
    base->req_status.MPI_ERROR = status;
    /* Another thread may be waiting, and Open MPI's completion orders nothing before it. */
    atomic_thread_fence(memory_order_release);
    ompi_request_complete(base, true);
}

static int progress(void)
{
    request_t *over = NULL;
    int count = 0;

    if (atomic_load_explicit(&active_count, memory_order_relaxed) == 0) {
        return 0;
    }
    xhd_lock(&lock);
    for (request_t **link = &active, *request; (request = *link) != NULL;) {
        if (REQUEST_COMPLETE(request->stock)) {
            *link = request->next;
            request->next = over;
            over = request;
            active_count--;
        } else {
            link = &request->next;
        }
    }
    xhd_unlock(&lock);
    atomic_thread_fence(memory_order_acquire);
    for (request_t *next; over != NULL; over = next, count++) {
        next = over->next;
        if (over->stock->req_persistent) {
            over->stock->req_state = OMPI_REQUEST_INACTIVE;
        }
        complete(over, over->stock->req_status.MPI_ERROR);
    }
    return count;
}

static void activate(request_t *request, int status)
{
    request->super.super.req_complete = REQUEST_PENDING;
    request->super.super.req_state = OMPI_REQUEST_ACTIVE;
    if (status != MPI_SUCCESS) {
        complete(request, status);
        return;
    }
    xhd_lock(&lock);
    request->next = active;
    active = request;
    active_count++;
    xhd_unlock(&lock);
}

/* MPI_Startall ignores what this returns, so a failure goes into the request. Open MPI's request
 * for a rank that has nothing to do is always complete, and cannot be started. */
static int start_persistent(size_t count, ompi_request_t **bases)
{
    for (size_t i = 0; i < count; i++) {
        request_t *request = (request_t *)bases[i];

        if (!REQUEST_COMPLETE(bases[i])) {
            return MPI_ERR_REQUEST;
        }
        request->start = mca_coll_xhd_report_is_on() ? mca_coll_xhd_report_clock() : 0;

        int status = mca_coll_xhd_staging_load(request->staging, *request->stream);

        if (status == MPI_SUCCESS && request->stock->req_type != OMPI_REQUEST_NOOP) {
            status = request->stock->req_start(1, &request->stock);
        }
        activate(request, status);
    }
    return OMPI_SUCCESS;
}

static void give_back(request_t *request)
{
    mca_coll_xhd_staging_free(request->staging);
    OBJ_RELEASE(request->super.super.req_mpi_object.comm);
    OMPI_REQUEST_FINI(&request->super.super);
    opal_free_list_return(&requests, &request->super.super.super);
}

static int free_request(ompi_request_t **handle)
{
    request_t *request = (request_t *)*handle;

    if (!REQUEST_COMPLETE(*handle)) {
        return MPI_ERR_REQUEST;
    }
    const int status = ompi_request_free(&request->stock);

    xhd_run_missed_callback(*handle);
    give_back(request);
    *handle = MPI_REQUEST_NULL;
    return status;
}

static int refuse_to_cancel(__attribute__((unused)) ompi_request_t *request,
                            __attribute__((unused)) int complete_it)
{
    return MPI_ERR_REQUEST;
}

static OBJ_CLASS_INSTANCE(request_t, ompi_coll_base_nbc_request_t, NULL, NULL);

/* A job that stages no such call has nothing more in its progress loop. */
static bool open_once(void)
{
    xhd_lock(&lock);
    if (!is_open) {
        OBJ_CONSTRUCT(&requests, opal_free_list_t);
        is_open = opal_free_list_init(&requests, sizeof(request_t), opal_cache_line_size,
                                      OBJ_CLASS(request_t), 0, 0, 0, -1, 16, NULL, 0, NULL, NULL,
                                      NULL) == OMPI_SUCCESS &&
                  opal_progress_register(progress) == OMPI_SUCCESS;
    }
    const bool opened = is_open;
    xhd_unlock(&lock);
    return opened;
}

void mca_coll_xhd_staged_requests_close(void)
{
    if (is_open) {
        opal_progress_unregister(progress);
        OBJ_DESTRUCT(&requests);
    }
    is_open = false;
    active = NULL;
    active_count = 0;
}

request_t *mca_coll_xhd_staged_request_create(mca_coll_xhd_staging_t *staging,
                                              mca_coll_xhd_stock_t form, ompi_communicator_t *comm,
                                              const xhd_stream_t *stream)
{
    request_t *request = open_once() ? (request_t *)opal_free_list_get(&requests) : NULL;

    if (request == NULL) {
        mca_coll_xhd_staging_free(staging);
        xhd_error(MPI_ERR_NO_MEM, "%s cannot make a request: out of memory",
                  mca_coll_xhd_stock_names[form]);
        return NULL;
    }
    ompi_request_t *base = &request->super.super;

    OMPI_REQUEST_INIT(base, false);
    base->req_type = OMPI_REQUEST_COLL;
    base->req_status = ompi_status_empty;
    base->req_mpi_object.comm = comm;
    OBJ_RETAIN(comm); /* which the program may free while the request lives */
    base->req_start = start_persistent;
    base->req_cancel = refuse_to_cancel;
    base->req_free = free_request;
    request->staging = staging;
    request->form = form;
    request->stream = stream;
    return request;
}

void mca_coll_xhd_staged_request_attach(request_t *request, int status, ompi_request_t **handle,
                                        uint64_t start)
{
    ompi_request_t *base = &request->super.super;

    if (status != MPI_SUCCESS) {
        give_back(request);
        return;
    }
    request->stock = *handle;
    request->start = start;
    OMPI_REQUEST_INIT(base, request->stock->req_persistent);
    *handle = base;
    if (!base->req_persistent) {
        activate(request, MPI_SUCCESS);
    }
}
