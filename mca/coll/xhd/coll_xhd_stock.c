/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/coll_xhd_stock.h"

#include <search.h>

#include "mca/coll/xhd/coll_xhd_signatures.h"
#include "mca/coll/xhd/coll_xhd_staged_request.h"
#include "mca/common/xhd/lock.h"
#include "mca/common/xhd/shim.h"

/* ---- The time of a nonblocking call ---- */

typedef struct {
    const ompi_request_t *request;
    mca_coll_xhd_stock_t collective;
    bool is_inter;
    uint64_t start;
} pending_t;

/* A tree of pending_t. A request cannot point to its own, since Open MPI may chain its callback
 * behind another one, which then passes the callback's data in place of the request. */
static void *pending;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int by_request(const void *one, const void *other)
{
    const uintptr_t a = (uintptr_t)((const pending_t *)one)->request,
                    b = (uintptr_t)((const pending_t *)other)->request;

    return (a > b) - (a < b);
}

/* If another thread completes a request just as its callback is set, this may come twice or never.
 */
static int count_completed(ompi_request_t *request)
{
    xhd_lock(&lock);
    pending_t **found = tfind(&(pending_t){.request = request}, &pending, by_request);
    pending_t *call = found != NULL ? *found : NULL;
    if (call != NULL) {
        tdelete(call, &pending, by_request);
        mca_coll_xhd_report_count_stock(call->collective, call->is_inter, false, call->start);
    }
    xhd_unlock(&lock);
    free(call);
    xhd_free_arrays_of(request);
    return OMPI_SUCCESS;
}

static bool remember(pending_t call)
{
    pending_t *copy = malloc(sizeof call);

    if (copy == NULL) {
        return false;
    }
    *copy = call;
    xhd_lock(&lock);
    pending_t **place = tsearch(copy, &pending, by_request);
    if (place == NULL || *place != copy) {
        free(copy);
    }
    if (place != NULL) {
        **place = call;
    }
    xhd_unlock(&lock);
    return place != NULL;
}

static void count_at_completion(ompi_request_t *request, mca_coll_xhd_stock_t collective,
                                bool is_inter, uint64_t start)
{
    if (!REQUEST_COMPLETE(request) && request->req_complete_cb == NULL &&
        remember((pending_t){request, collective, is_inter, start})) {
        ompi_request_set_callback(request, count_completed, request);
    } else {
        mca_coll_xhd_report_count_stock(collective, is_inter, false, start);
    }
}

void mca_coll_xhd_stock_close(void)
{
    tdestroy(pending, free);
    pending = NULL;
    mca_coll_xhd_staged_requests_close();
}

/* ---- The communicator's table ---- */

bool mca_coll_xhd_serves_devices(void)
{
    xhd_reason_t ignored;

    return mca_coll_xhd_params.collectives != 0 && xhd_gpu_has_driver(&ignored);
}

static bool stages(const mca_coll_xhd_module_t *module, mca_coll_xhd_stock_t collective)
{
    return module->stages_reductions && mca_coll_xhd_is_foreign(collective, module->common.comm) &&
           (module->stages_movements || mca_coll_xhd_reduces(collective));
}

/* Applies X to the name of each slot of a collective that comes to this file. */
#define PASSED_ON(X, name)                                                       \
    {                                                                            \
        const bool is_staged = stages(module, MCA_COLL_XHD_STOCK_##name);        \
        const bool is_passed_on = is_staged || mca_coll_xhd_report_is_on();      \
                                                                                 \
        X(name, is_passed_on) X(i##name, is_passed_on) X(name##_init, is_staged) \
    }

#define PASS_ON_ONE(name, condition)                                             \
    if ((condition) && module->stock.coll_##name != NULL) {                      \
        XHD_COLL_INSTALL(comm, &module->super, name, mca_coll_xhd_stock_##name); \
        if (XHD_COLL_ENTRIES_OWN_MODULES) {                                      \
            OBJ_RETAIN(module->stock.coll_##name##_module);                      \
        }                                                                        \
    }
#define PASS_ON(name, kind) PASSED_ON(PASS_ON_ONE, name)

static bool has_han(ompi_communicator_t *comm)
{
    mca_coll_base_avail_coll_t *item;

    OPAL_LIST_FOREACH (item, comm->c_coll->module_list, mca_coll_base_avail_coll_t) {
        if (strcmp(item->ac_component_name, "han") == 0) {
            return true;
        }
    }
    return false;
}

/*
 * A CUDA-aware Open MPI moves device buffers as it does a message's. It reduces them only in some
 * blocking calls, through coll/cuda, which writes the gaps of a datatype and takes the length of a
 * buffer to be what it is on an intracommunicator.
 */
void mca_coll_xhd_stock_enable(mca_coll_xhd_module_t *module, ompi_communicator_t *comm)
{
    module->stock = *comm->c_coll;
    module->is_enabled = true;
    module->must_swap = mca_coll_xhd_report_is_on() && has_han(comm);
    module->stages_reductions = mca_coll_xhd_serves_devices();
    module->stages_movements = module->stages_reductions && !xhd_is_cuda_aware();
    MCA_COLL_XHD_STOCK_COLLECTIVES(PASS_ON)
}

static void let_go(mca_coll_base_module_t *below, ompi_communicator_t *comm)
{
    if (below->coll_module_disable != NULL) {
        below->coll_module_disable(below, comm);
    }
    OBJ_RELEASE(below);
}

#define LET_GO_ONE(name, condition)                         \
    if ((condition) && module->stock.coll_##name != NULL) { \
        let_go(module->stock.coll_##name##_module, comm);   \
    }
#define LET_GO(name, kind) PASSED_ON(LET_GO_ONE, name)

void mca_coll_xhd_stock_disable(mca_coll_xhd_module_t *module, ompi_communicator_t *comm)
{
    if (!XHD_COLL_ENTRIES_OWN_MODULES) {
        *comm->c_coll = module->stock; /* the modules below may still make calls */
    } else if (module->is_enabled) {
        MCA_COLL_XHD_STOCK_COLLECTIVES(LET_GO)
    }
    module->is_enabled = false;
}

#define SWAP(member)                                    \
    {                                                   \
        __typeof__(table->member) held = table->member; \
                                                        \
        table->member = stock->member;                  \
        stock->member = held;                           \
    }
#define SWAP_ENTRY(name, kind)                             \
    if (table->coll_##name == mca_coll_xhd_stock_##name || \
        stock->coll_##name == mca_coll_xhd_stock_##name) { \
        SWAP(coll_##name) SWAP(coll_##name##_module)       \
    }

/*
 * Comes before and after a blocking call, so that coll/han finds the table as on a rank without the
 * report. When han gives up on a communicator, it replaces those entries that are its own, and all
 * ranks must then stay away from it alike. It serves no communicator of one rank, the only kind
 * that threads may share.
 */
static void swap_blocking_entries(mca_coll_xhd_module_t *module, ompi_communicator_t *comm)
{
    mca_coll_base_comm_coll_t *table = comm->c_coll, *stock = &module->stock;

    MCA_COLL_XHD_STOCK_COLLECTIVES(SWAP_ENTRY)
    module->must_swap = !module->must_swap; /* a call within the call must not */
}

/* ---- What comes before and after a call. One within another stock call is not counted. ---- */

typedef struct {
    mca_coll_xhd_module_t *module;
    mca_coll_xhd_call_t call;
    uint64_t start;
    bool has_swapped;
    mca_coll_xhd_staging_t *staging;
    mca_coll_xhd_staged_request_t *request;
} passage_t;

static int begin(passage_t *passage, bool loads)
{
    int status = OMPI_SUCCESS;

    passage->start = mca_coll_xhd_report_is_on() ? mca_coll_xhd_report_clock() : 0;
    if (stages(passage->module, passage->call.collective)) {
        status = mca_coll_xhd_staging_create(&passage->call, &passage->staging);
    }
    return passage->staging != NULL && loads
               ? mca_coll_xhd_staging_load(passage->staging, passage->module->stream)
               : status;
}

static int enter(passage_t *passage)
{
    passage->has_swapped = passage->module->must_swap;
    if (passage->has_swapped) {
        swap_blocking_entries(passage->module, passage->call.comm);
    }
    const int status = begin(passage, true);

    if (passage->start > 0) {
        mca_coll_xhd_is_within_stock = true;
    }
    return status;
}

static int leave(const passage_t *passage, int status)
{
    const bool is_staged = passage->staging != NULL;

    if (is_staged) {
        status = status == OMPI_SUCCESS ? mca_coll_xhd_staging_store(passage->staging) : status;
        mca_coll_xhd_staging_free(passage->staging);
    }
    if (passage->start > 0) {
        mca_coll_xhd_is_within_stock = false;
        mca_coll_xhd_report_count_stock(passage->call.collective,
                                        OMPI_COMM_IS_INTER(passage->call.comm), is_staged,
                                        passage->start);
    }
    if (passage->has_swapped) {
        swap_blocking_entries(passage->module, passage->call.comm);
    }
    return status;
}

static int enter_request(passage_t *passage, mca_coll_xhd_stock_t form, bool is_persistent)
{
    const int status = begin(passage, !is_persistent);

    if (passage->staging == NULL) {
        return status;
    }
    passage->request = mca_coll_xhd_staged_request_create(
        passage->staging, form, passage->call.comm, &passage->module->stream);
    return passage->request != NULL ? status : MPI_ERR_NO_MEM;
}

static int leave_request(const passage_t *passage, mca_coll_xhd_stock_t form, int status,
                         ompi_request_t **request)
{
    if (passage->request != NULL) {
        mca_coll_xhd_staged_request_attach(passage->request, status, request, passage->start);
    } else if (passage->start > 0 && status == OMPI_SUCCESS && !(*request)->req_persistent) {
        count_at_completion(*request, form, OMPI_COMM_IS_INTER(passage->call.comm), passage->start);
    }
    return status;
}

/* ---- The functions ---- */

#define INITIALIZER(type, name) .name = (name),
#define MEMBER(type, name) passage.call.name,

/* The swap for coll/han changes the module's table, so the function is read from it first. */
#define PROLOGUE(name, slot, kind)                                                         \
    passage_t passage = {                                                                  \
        .module = (mca_coll_xhd_module_t *)module,                                         \
        .call = {kind(INITIALIZER).comm = comm, .collective = MCA_COLL_XHD_STOCK_##name}}; \
    __typeof__(passage.module->stock.coll_##slot) const function =                         \
        passage.module->stock.coll_##slot;                                                 \
    mca_coll_base_module_t *const below = passage.module->stock.coll_##slot##_module;

#define DEFINE(name, kind)                                                                   \
    int mca_coll_xhd_stock_##name(kind(PARAMETER) ompi_communicator_t *comm,                 \
                                  mca_coll_base_module_t *module)                            \
    {                                                                                        \
        PROLOGUE(name, name, kind)                                                           \
        const int status = enter(&passage);                                                  \
                                                                                             \
        return leave(&passage,                                                               \
                     status == OMPI_SUCCESS ? function(kind(MEMBER) comm, below) : status);  \
    }                                                                                        \
                                                                                             \
    int mca_coll_xhd_stock_i##name(kind(PARAMETER) ompi_communicator_t *comm,                \
                                   ompi_request_t **request, mca_coll_base_module_t *module) \
    {                                                                                        \
        PROLOGUE(name, i##name, kind)                                                        \
        int status = enter_request(&passage, MCA_COLL_XHD_STOCK_i##name, false);             \
                                                                                             \
        if (status == OMPI_SUCCESS) {                                                        \
            status = function(kind(MEMBER) comm, request, below);                            \
        }                                                                                    \
        return leave_request(&passage, MCA_COLL_XHD_STOCK_i##name, status, request);         \
    }                                                                                        \
                                                                                             \
    int mca_coll_xhd_stock_##name##_init(kind(PARAMETER) ompi_communicator_t *comm,          \
                                         struct ompi_info_t *info, ompi_request_t **request, \
                                         mca_coll_base_module_t *module)                     \
    {                                                                                        \
        PROLOGUE(name, name##_init, kind)                                                    \
        int status = enter_request(&passage, MCA_COLL_XHD_STOCK_##name##_init, true);        \
                                                                                             \
        if (status == OMPI_SUCCESS) {                                                        \
            status = function(kind(MEMBER) comm, info, request, below);                      \
        }                                                                                    \
        return leave_request(&passage, MCA_COLL_XHD_STOCK_##name##_init, status, request);   \
    }

MCA_COLL_XHD_STOCK_COLLECTIVES(DEFINE)
