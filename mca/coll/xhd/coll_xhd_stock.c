/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/coll_xhd_stock.h"

#include <search.h>

#include "mca/coll/xhd/coll_xhd_signatures.h"
#include "mca/common/xhd/lock.h"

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
        mca_coll_xhd_report_count_stock(call->collective, call->is_inter, call->start);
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
        mca_coll_xhd_report_count_stock(collective, is_inter, start);
    }
}

void mca_coll_xhd_stock_close(void)
{
    tdestroy(pending, free);
    pending = NULL;
}

/* ---- The communicator's table ---- */

#define PASS_ON_ONE(name)                                                        \
    if (module->stock.coll_##name != NULL) {                                     \
        XHD_COLL_INSTALL(comm, &module->super, name, mca_coll_xhd_stock_##name); \
        if (XHD_COLL_ENTRIES_OWN_MODULES) {                                      \
            OBJ_RETAIN(module->stock.coll_##name##_module);                      \
        }                                                                        \
    }
#define PASS_ON(name, kind) PASS_ON_ONE(name) PASS_ON_ONE(i##name)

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

void mca_coll_xhd_stock_enable(mca_coll_xhd_module_t *module, ompi_communicator_t *comm)
{
    module->stock = *comm->c_coll;
    module->passes_on = mca_coll_xhd_report_is_on();
    module->must_swap = module->passes_on && has_han(comm);
    if (module->passes_on) {
        MCA_COLL_XHD_STOCK_COLLECTIVES(PASS_ON)
    }
}

static void let_go(mca_coll_base_module_t *below, ompi_communicator_t *comm)
{
    if (below->coll_module_disable != NULL) {
        below->coll_module_disable(below, comm);
    }
    OBJ_RELEASE(below);
}

#define LET_GO_ONE(name)                                  \
    if (module->stock.coll_##name != NULL) {              \
        let_go(module->stock.coll_##name##_module, comm); \
    }
#define LET_GO(name, kind) LET_GO_ONE(name) LET_GO_ONE(i##name)

void mca_coll_xhd_stock_disable(mca_coll_xhd_module_t *module, ompi_communicator_t *comm)
{
    if (!XHD_COLL_ENTRIES_OWN_MODULES) {
        *comm->c_coll = module->stock; /* the modules below may still make calls */
    } else if (module->passes_on) {
        MCA_COLL_XHD_STOCK_COLLECTIVES(LET_GO)
    }
    module->passes_on = false;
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

typedef struct {
    bool has_swapped;
    uint64_t start;
} blocking_t;

static blocking_t enter(mca_coll_xhd_module_t *module, ompi_communicator_t *comm)
{
    const bool swaps = module->must_swap;

    if (swaps) {
        swap_blocking_entries(module, comm);
    }
    const uint64_t start = mca_coll_xhd_report_clock();

    mca_coll_xhd_is_within_stock = true;
    return (blocking_t){swaps, start};
}

static void leave(mca_coll_xhd_module_t *module, ompi_communicator_t *comm,
                  mca_coll_xhd_stock_t collective, blocking_t call)
{
    if (call.start > 0) {
        mca_coll_xhd_is_within_stock = false;
        mca_coll_xhd_report_count_stock(collective, OMPI_COMM_IS_INTER(comm), call.start);
    }
    if (call.has_swapped) {
        swap_blocking_entries(module, comm);
    }
}

/* ---- The functions. A call within another stock call is not counted. ---- */

#define DEFINE(name, kind)                                                                      \
    int mca_coll_xhd_stock_##name(kind(PARAMETER) ompi_communicator_t *comm,                    \
                                  mca_coll_base_module_t *module)                               \
    {                                                                                           \
        mca_coll_xhd_module_t *xhd = (mca_coll_xhd_module_t *)module;                           \
        __typeof__(xhd->stock.coll_##name) const function = xhd->stock.coll_##name;             \
        mca_coll_base_module_t *const below = xhd->stock.coll_##name##_module;                  \
        const blocking_t call = enter(xhd, comm);                                               \
        const int status = function(kind(ARGUMENT) comm, below);                                \
                                                                                                \
        leave(xhd, comm, MCA_COLL_XHD_STOCK_##name, call);                                      \
        return status;                                                                          \
    }                                                                                           \
                                                                                                \
    int mca_coll_xhd_stock_i##name(kind(PARAMETER) ompi_communicator_t *comm,                   \
                                   ompi_request_t **request, mca_coll_base_module_t *module)    \
    {                                                                                           \
        const mca_coll_base_comm_coll_t *stock = &((mca_coll_xhd_module_t *)module)->stock;     \
        const uint64_t start = mca_coll_xhd_report_is_on() ? mca_coll_xhd_report_clock() : 0;   \
        const int status =                                                                      \
            stock->coll_i##name(kind(ARGUMENT) comm, request, stock->coll_i##name##_module);    \
                                                                                                \
        if (start > 0 && status == OMPI_SUCCESS) {                                              \
            count_at_completion(*request, MCA_COLL_XHD_STOCK_i##name, OMPI_COMM_IS_INTER(comm), \
                                start);                                                         \
        }                                                                                       \
        return status;                                                                          \
    }

MCA_COLL_XHD_STOCK_COLLECTIVES(DEFINE)
