/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Registration, put and get for ob1's rendezvous, and the two atomics that osc/rdma needs besides.
 *
 * When ob1 is refused a registration, it may try again for ever. But when a put or get completes
 * with an error, it sends that range as fragments. So memory that cannot be registered gets keys
 * that are not valid, and a transfer with such keys on either side fails without touching the wire.
 */
#include "mca/btl/xgdr/btl_xgdr.h"

#include "mca/btl/xgdr/device/gpudirect.h"
#include "mca/common/xhd/shim.h"

/* The pieces that ob1 registers one after another if it is told not to leave memory pinned. */
#define PIPELINE_BYTES (4 << 20)

/* A NIC may deliver this much of a read's reply through the CPU, which cannot write to a GPU. */
#define LONGEST_REPLY_BY_CPU 64

#define GET_TARGET (MCA_BTL_REG_FLAG_LOCAL_WRITE | MCA_BTL_REG_FLAG_REMOTE_WRITE)

typedef mca_btl_xgdr_fragment_t fragment_t;
typedef struct xgdr_request request_t;
typedef struct mca_btl_xgdr_rdma caller_t;

static xgdr_keys_t no_keys;

/* osc/rdma has no other route and does not look at a completion's status. It needs get, and its
 * requests are those for atomics or for no remote access. */
static bool has_fallback(const mca_btl_base_module_t *btl, uint32_t access)
{
    return !(btl->btl_flags & MCA_BTL_FLAGS_GET) ||
           (!(access & MCA_BTL_REG_FLAG_REMOTE_ATOMIC) && (access & ~MCA_BTL_REG_FLAG_LOCAL_WRITE));
}

/* ob1 asks for the rights of both get and put, in case the one that it tries is not available. */
static int needed(const mca_btl_base_module_t *btl, uint32_t access)
{
    if (access == GET_TARGET) {
        return MCA_BTL_REG_FLAG_LOCAL_WRITE;
    }
    return (int)(btl->btl_flags & MCA_BTL_FLAGS_GET ? access
                                                    : access & ~MCA_BTL_REG_FLAG_REMOTE_READ);
}

static xgdr_keys_t *acquire_host(xgdr_rail_t *rail, void *base, size_t bytes, int access,
                                 xhd_reason_t *why_not)
{
    xgdr_purpose_t purpose = access & MCA_BTL_REG_FLAG_LOCAL_WRITE ? XGDR_READ_TARGET : XGDR_SOURCE;

    if (access & (MCA_BTL_REG_FLAG_REMOTE_WRITE | MCA_BTL_REG_FLAG_REMOTE_ATOMIC)) {
        purpose = XGDR_WINDOW_MEMORY;
    }
    return xgdr_host_acquire(&rail->domain, base, bytes, purpose, access, why_not);
}

/* Of a CUDA-aware ob1, which only ever gets device memory. */
static xgdr_keys_t *acquire_device(xgdr_rail_t *rail, void *base, size_t bytes, uint32_t access,
                                   xhd_reason_t *why_not)
{
    void *context = xgdr_context_for(base, why_not);

    if (context == NULL) {
        return NULL;
    }
    xgdr_gpudirect_prove(rail, context, base);

    xgdr_region_t *region = xgdr_region_acquire(
        rail, context, base, bytes,
        access == GET_TARGET ? IBV_ACCESS_LOCAL_WRITE : IBV_ACCESS_REMOTE_READ, why_not);

    return region != NULL ? xgdr_region_keys(region) : NULL;
}

static xgdr_keys_t *register_memory(mca_btl_base_module_t *btl,
                                    __attribute__((unused)) struct mca_btl_base_endpoint_t *peer,
                                    void *base, size_t bytes, uint32_t flags)
{
    xgdr_rail_t *rail = ((mca_btl_xgdr_module_t *)btl)->rail;
    const uint32_t access = flags & MCA_BTL_REG_FLAG_ACCESS_ANY;
    xhd_reason_t why_not;

    xgdr_lock();
    xgdr_keys_t *keys = flags & XHD_BTL_DEVICE_MEMORY
                            ? acquire_device(rail, base, bytes, access, &why_not)
                            : acquire_host(rail, base, bytes, needed(btl, access), &why_not);
    xgdr_unlock();

    if (keys != NULL) {
        return keys;
    }
    if (!has_fallback(btl, access)) {
        xhd_error(OPAL_ERROR, "cannot register %zu bytes on %s: %s", bytes, rail->port->name,
                  why_not.text);
        xhd_abort_job();
    }
    xhd_note("long messages were copied: %s", why_not.text);
    return &no_keys;
}

static int deregister_memory(mca_btl_base_module_t *btl, xgdr_keys_t *keys)
{
    xgdr_lock();
    if (keys->valid) {
        xgdr_keys_release(((mca_btl_xgdr_module_t *)btl)->rail, keys);
    }
    xgdr_unlock();
    return OPAL_SUCCESS;
}

static void call_back(xgdr_task_t *task)
{
    fragment_t *fragment = (fragment_t *)task;
    const caller_t *caller = &fragment->rdma;

    if (caller->callback != NULL) {
        caller->callback(&fragment->module->super,
                         (struct mca_btl_base_endpoint_t *)fragment->endpoint, caller->local,
                         caller->keys, caller->context, caller->data, fragment->status);
    }
    mca_btl_xgdr_return(fragment);
}

/* After a failed flush, ob1 sends the range again as fragments. */
static void flushed(xgdr_work_t *work, bool succeeded)
{
    ((fragment_t *)work)->status = succeeded ? OPAL_SUCCESS : OPAL_ERR_NOT_SUPPORTED;
    xgdr_defer(&work->task, call_back);
}

static void flush(xgdr_task_t *task)
{
    fragment_t *fragment = (fragment_t *)task;
    xgdr_work_t *work = &fragment->work;
    const char *end = fragment->rdma.end;
    xgdr_endpoint_t *loopback = NULL;
    xhd_reason_t why_not;

    xgdr_lock();
    void *context = xgdr_context_for(end - 1, &why_not);
    const bool succeeded = context != NULL && xgdr_region_flush(fragment->rdma.keys->region,
                                                                context, &loopback, &why_not);

    xgdr_count.direct_bytes += end - (char *)fragment->rdma.local;
    if (loopback != NULL) {
        work->request = xgdr_flush_request(work, fragment->rdma.keys, end, flushed);
        xgdr_post(loopback, work);
    } else {
        flushed(work, succeeded);
    }
    xgdr_unlock();
}

static void transferred(xgdr_work_t *work, bool succeeded)
{
    if (succeeded) {
        xgdr_defer(&work->task,
                   ((fragment_t *)work)->rdma.keys->region != NULL ? flush : call_back);
    } else {
        /* No callback: ob1 cancels the requests of a failed peer itself, and may have done so. */
        mca_btl_xgdr_lose(((fragment_t *)work)->endpoint);
        xgdr_pool_return(&work->task.item);
    }
}

/* The peer's NIC checks the address and the length against the key. */
static int transfer(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                    request_t request, const xgdr_keys_t *remote_keys, caller_t caller)
{
    xgdr_lock();
    fragment_t *fragment = mca_btl_xgdr_borrow((mca_btl_xgdr_module_t *)btl, endpoint, 0);

    if (fragment != NULL) {
        caller.end = (char *)caller.local + request.bytes;
        request.data = caller.local;
        request.key = caller.keys->local;
        request.remote_key = remote_keys->remote;
        request.done = transferred;
        fragment->work.request = request;
        fragment->rdma = caller;
        if (caller.keys->valid && remote_keys->valid &&
            (caller.keys->region == NULL || request.bytes > LONGEST_REPLY_BY_CPU)) {
            fragment->status = OPAL_SUCCESS;
            xgdr_post(fragment->endpoint, &fragment->work);
        } else {
            fragment->status = OPAL_ERR_NOT_SUPPORTED;
            xgdr_defer(&fragment->work.task, call_back);
        }
    }
    xgdr_unlock();
    return fragment != NULL ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
}

/* Open MPI sets these signatures. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

static int put(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint, void *local,
               uint64_t remote, xgdr_keys_t *keys, xgdr_keys_t *remote_keys, size_t bytes,
               int flags, int order, mca_btl_base_rdma_completion_fn_t callback, void *context,
               void *data)
{
    const request_t request = {.opcode = IBV_WR_RDMA_WRITE, .bytes = bytes, .remote = remote};

    return transfer(btl, endpoint, request, remote_keys,
                    (caller_t){callback, local, context, data, keys, NULL});
}

static int get(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint, void *local,
               uint64_t remote, xgdr_keys_t *keys, xgdr_keys_t *remote_keys, size_t bytes,
               int flags, int order, mca_btl_base_rdma_completion_fn_t callback, void *context,
               void *data)
{
    const request_t request = {.opcode = IBV_WR_RDMA_READ, .bytes = bytes, .remote = remote};

    return transfer(btl, endpoint, request, remote_keys,
                    (caller_t){callback, local, context, data, keys, NULL});
}

static int fetch_and_add(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                         void *local, uint64_t remote, xgdr_keys_t *keys, xgdr_keys_t *remote_keys,
                         mca_btl_base_atomic_op_t op, uint64_t operand, int flags, int order,
                         mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    const request_t request = {.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
                               .bytes = sizeof operand,
                               .remote = remote,
                               .compare_or_add = operand};

    if (op != MCA_BTL_ATOMIC_ADD || flags != 0) {
        return OPAL_ERR_NOT_SUPPORTED;
    }
    return transfer(btl, endpoint, request, remote_keys,
                    (caller_t){callback, local, context, data, keys, NULL});
}

static int compare_and_swap(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                            void *local, uint64_t remote, xgdr_keys_t *keys,
                            xgdr_keys_t *remote_keys, uint64_t compare, uint64_t value, int flags,
                            int order, mca_btl_base_rdma_completion_fn_t callback, void *context,
                            void *data)
{
    const request_t request = {.opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
                               .bytes = sizeof value,
                               .remote = remote,
                               .compare_or_add = compare,
                               .swap = value};

    if (flags != 0) {
        return OPAL_ERR_NOT_SUPPORTED;
    }
    return transfer(btl, endpoint, request, remote_keys,
                    (caller_t){callback, local, context, data, keys, NULL});
}

/* NOLINTEND(misc-unused-parameters) */

void mca_btl_xgdr_offer_rdma(mca_btl_xgdr_module_t *module)
{
    mca_btl_base_module_t *btl = &module->super;

    btl->btl_flags |= MCA_BTL_FLAGS_PUT | XHD_BTL_REMOTE_COMPLETION;
    if (xgdr_settings.rendezvous == XGDR_BY_GET) {
        btl->btl_flags |= MCA_BTL_FLAGS_GET | (XHD_BTL_DEVICE_MEMORY != 0 ? XHD_BTL_DEVICE_GET : 0);
    }
    if (module->rail->port->limits.atomic_cap != IBV_ATOMIC_NONE) {
        btl->btl_flags |= MCA_BTL_FLAGS_ATOMIC_FOPS;
        btl->btl_atomic_flags = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_CSWAP;
    }
    btl->btl_registration_handle_size = offsetof(xgdr_keys_t, local);
    btl->btl_put_limit = btl->btl_get_limit = SIZE_MAX;
    btl->btl_rdma_pipeline_send_length = btl->btl_max_send_size;
    btl->btl_rdma_pipeline_frag_size = btl->btl_min_rdma_pipeline_size = PIPELINE_BYTES;
    btl->btl_register_mem = register_memory;
    btl->btl_deregister_mem = deregister_memory;
    btl->btl_put = put;
    btl->btl_get = get;
    btl->btl_atomic_fop = fetch_and_add;
    btl->btl_atomic_cswap = compare_and_swap;
}
