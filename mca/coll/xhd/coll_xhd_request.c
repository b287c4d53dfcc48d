/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI requests for the nonblocking and persistent collectives. */
#include "mca/coll/xhd/coll_xhd.h"

#include "ompi/mca/coll/base/coll_base_util.h"
#include "opal/runtime/opal_progress.h"

#include "mca/common/xhd/lock.h"
#include "mca/common/xhd/shim.h"

typedef struct {
    ompi_coll_base_nbc_request_t super;
    mca_coll_xhd_module_t *module;
    mca_coll_xhd_collective_t collective;
    uint64_t start; /* by the report's clock */
    xhd_request_t own;
} request_t;

static opal_free_list_t requests;

/* For a module's `persistent`. Threads may share MPI_COMM_SELF. */
static pthread_mutex_t persistent_lock = PTHREAD_MUTEX_INITIALIZER;

static void hold(void *object, bool holding)
{
    if (holding) {
        OBJ_RETAIN(object);
    } else {
        OBJ_RELEASE(object);
    }
}

static void hold_type(const xhd_operand_t *operand, bool holding)
{
    if (!ompi_datatype_is_predefined(operand->type)) {
        hold(operand->type, holding);
    }
}

/* The program may free any of these while the request lives. Open MPI holds the op and the types
 * for us, but not those of a persistent request, and never the communicator. */
static void hold_objects(request_t *request, bool holding)
{
    const xhd_arguments_t *arguments = &request->own.arguments;
    const xhd_view_t *lists[] = {arguments->send_blocks, arguments->receive_blocks};

    hold(request->super.super.req_mpi_object.comm, holding);
    if (arguments->op != NULL && !ompi_op_is_intrinsic(arguments->op)) {
        hold(arguments->op, holding);
    }
    hold_type(&arguments->send, holding);
    hold_type(&arguments->receive, holding);
    for (int side = 0; side < 2; side++) {
        for (int i = 0; lists[side] != NULL && i < arguments->block_count; i++) {
            hold_type(&lists[side][i].operand, holding);
        }
    }
}

static void release_comm(xhd_request_t *request)
{
    hold(request->comm->sequence.comm, false);
}

void mca_coll_xhd_stop_persistent(mca_coll_xhd_module_t *module)
{
    const xhd_status_t failure = xhd_comm_failure(&module->executor.comm);

    xhd_lock(&persistent_lock);
    mca_coll_xhd_persistent_t *persistent = module->persistent;
    xhd_unlock(&persistent_lock);

    if (failure != MPI_SUCCESS && persistent != NULL &&
        !atomic_exchange(&persistent->is_stopped, true)) {
        persistent->last = (xhd_request_t){.arguments = {.name = "A persistent request",
                                                         .send = XHD_NO_OPERAND,
                                                         .receive = XHD_NO_OPERAND,
                                                         .root = XHD_EVERYONE,
                                                         .error = failure},
                                           .done = release_comm};
        hold(module->common.comm, true);
        xhd_executor_start(&persistent->executor, &persistent->last, (xhd_stream_t){0});
    }
}

static void complete(xhd_request_t *own)
{
    request_t *request = (request_t *)((char *)own - offsetof(request_t, own));
    ompi_request_t *base = &request->super.super;

    if (own->status != MPI_SUCCESS) {
        /* Open MPI takes a collective's error to MPI_COMM_WORLD's handler, and only a message's to
         * that of its own communicator. */
        base->req_type = OMPI_REQUEST_PML;
        if (!base->req_persistent) {
            mca_coll_xhd_stop_persistent(request->module);
        }
    } else if (mca_coll_xhd_report_is_on()) {
        mca_coll_xhd_report_count(request->collective, &own->path, &own->arguments, request->start);
    }
    base->req_status.MPI_ERROR = own->status;
    /* Another thread may be waiting, and Open MPI's completion orders nothing before it. */
    atomic_thread_fence(memory_order_release);
    ompi_request_complete(base, true);
}

/* An empty broadcast, gather or scatter is no call at all, since a peer's may have a count of 0,
 * which Open MPI answers itself. An empty persistent request need not wait for its turn. */
static void start(request_t *request, xhd_executor_t *executor)
{
    xhd_arguments_t *arguments = &request->own.arguments;
    ompi_request_t *base = &request->super.super;

    base->req_complete = REQUEST_PENDING;
    base->req_state = OMPI_REQUEST_ACTIVE;
    base->req_type = OMPI_REQUEST_COLL;
    request->start = mca_coll_xhd_report_is_on() ? mca_coll_xhd_report_clock() : 0;
    if (xhd_is_empty(arguments) &&
        ((arguments->op == NULL && arguments->root >= 0) || base->req_persistent)) {
        request->own.status = MPI_SUCCESS;
        complete(&request->own);
    } else {
        xhd_executor_start(executor, &request->own,
                           mca_coll_xhd_stream_for(request->module, arguments));
    }
}

static int start_persistent(size_t count, ompi_request_t **bases)
{
    for (size_t i = 0; i < count; i++) {
        if (!REQUEST_COMPLETE(bases[i])) {
            return MPI_ERR_REQUEST;
        }
        start((request_t *)bases[i], &((request_t *)bases[i])->module->persistent->executor);
    }
    return OMPI_SUCCESS;
}

static int free_request(ompi_request_t **handle)
{
    ompi_request_t *base = *handle;
    request_t *request = (request_t *)base;
    ompi_communicator_t *comm = base->req_mpi_object.comm;

    if (!REQUEST_COMPLETE(base)) {
        return MPI_ERR_REQUEST;
    }
    /* Open MPI frees a failed request and then calls its communicator's handler. */
    if (base->req_status.MPI_ERROR != MPI_SUCCESS &&
        ((opal_object_t *)comm)->obj_reference_count == 1) {
        OBJ_RETAIN(comm);
    }
    xhd_run_missed_callback(base);
    hold_objects(request, false);
    xhd_arguments_free(&request->own.arguments);
    OMPI_REQUEST_FINI(base);
    opal_free_list_return(&requests, &base->super);
    *handle = MPI_REQUEST_NULL;
    return OMPI_SUCCESS;
}

static int refuse_to_cancel(__attribute__((unused)) ompi_request_t *request,
                            __attribute__((unused)) int complete_it)
{
    return MPI_ERR_REQUEST;
}

static void construct(request_t *request)
{
    ompi_request_t *base = &request->super.super;

    base->req_status = ompi_status_empty;
    base->req_start = start_persistent;
    base->req_cancel = refuse_to_cancel;
    request->own.done = complete;
}

static OBJ_CLASS_INSTANCE(request_t, ompi_coll_base_nbc_request_t, construct, NULL);

static request_t *create(mca_coll_xhd_module_t *module, mca_coll_xhd_collective_t collective,
                         const xhd_arguments_t *arguments, bool persistent)
{
    request_t *request = (request_t *)opal_free_list_get(&requests);

    if (request == NULL) {
        return NULL;
    }
    ompi_request_t *base = &request->super.super;

    OMPI_REQUEST_INIT(base, persistent);
    base->req_type = OMPI_REQUEST_COLL;
    base->req_free = free_request; /* which Open MPI may have wrapped in the last use */
    base->req_mpi_object.comm = module->executor.comm.sequence.comm;
    base->req_status.MPI_ERROR = MPI_SUCCESS;
    request->module = module;
    request->collective = collective;
    request->own.arguments = *arguments;
    request->own.arguments.name = mca_coll_xhd_mpi_names[collective];
    request->own.arguments.is_nonblocking = true;
    hold_objects(request, true);
    return request;
}

static xhd_status_t out_of_memory(mca_coll_xhd_collective_t collective)
{
    return xhd_error(MPI_ERR_NO_MEM, "%s cannot make a request: out of memory",
                     mca_coll_xhd_mpi_names[collective]);
}

int mca_coll_xhd_start(mca_coll_base_module_t *module, mca_coll_xhd_collective_t collective,
                       xhd_arguments_t *arguments, ompi_request_t **request)
{
    mca_coll_xhd_module_t *xhd = (mca_coll_xhd_module_t *)module;
    request_t *created = create(xhd, collective, arguments, false);

    if (created == NULL) {
        /* The other ranks must hear of it, and a blocking call needs no memory to tell them. */
        arguments->error = out_of_memory(collective);

        const int status = mca_coll_xhd_run(module, collective, arguments);

        xhd_arguments_free(arguments);
        return status;
    }
    *request = &created->super.super;
    start(created, &xhd->executor);
    return OMPI_SUCCESS;
}

/* A request that cannot be made takes its id all the same, so that later ones have their peers'. */
int mca_coll_xhd_make_persistent(mca_coll_base_module_t *module,
                                 mca_coll_xhd_collective_t collective, xhd_arguments_t *arguments,
                                 ompi_request_t **request)
{
    mca_coll_xhd_module_t *xhd = (mca_coll_xhd_module_t *)module;
    const xhd_comm_t *comm = &xhd->executor.comm;

    xhd_lock(&persistent_lock);
    const uint32_t id = xhd->persistent_made++;
    if (xhd->persistent == NULL && (xhd->persistent = calloc(1, sizeof *xhd->persistent)) != NULL) {
        xhd_executor_init(&xhd->persistent->executor, &xhd->common, comm->settings,
                          &xhd->persistent->order);
    }
    request_t *created = xhd->persistent != NULL ? create(xhd, collective, arguments, true) : NULL;
    xhd_unlock(&persistent_lock);

    if (created == NULL) {
        xhd_arguments_free(arguments);
        return out_of_memory(collective);
    }
    created->own.id = id;
    *request = &created->super.super;
    return OMPI_SUCCESS;
}

int mca_coll_xhd_requests_open(void)
{
    OBJ_CONSTRUCT(&requests, opal_free_list_t);

    const int status =
        opal_free_list_init(&requests, sizeof(request_t), opal_cache_line_size,
                            OBJ_CLASS(request_t), 0, 0, 0, -1, 16, NULL, 0, NULL, NULL, NULL);

    return status == OMPI_SUCCESS ? opal_progress_register(xhd_executors_progress) : status;
}

void mca_coll_xhd_requests_close(void)
{
    opal_progress_unregister(xhd_executors_progress);
    OBJ_DESTRUCT(&requests);
}
