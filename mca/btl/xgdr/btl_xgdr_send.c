/* SPDX-License-Identifier: BSD-3-Clause */
/* Eager messages and fragments: packed into a registered buffer, and sent from there or inline. */
#include "mca/btl/xgdr/btl_xgdr.h"

#include <string.h>

typedef mca_btl_xgdr_fragment_t fragment_t;

static fragment_t *fragment_of(mca_btl_base_descriptor_t *descriptor)
{
    return XGDR_CONTAINER(descriptor, fragment_t, descriptor);
}

static mca_btl_base_descriptor_t *describe(fragment_t *fragment, size_t bytes, uint32_t flags)
{
    if (fragment == NULL) {
        return NULL;
    }
    fragment->segment.seg_addr.pval = fragment->work.task.item.buffer;
    fragment->segment.seg_len = bytes;
    fragment->descriptor = (mca_btl_base_descriptor_t){.des_segments = &fragment->segment,
                                                       .des_segment_count = 1,
                                                       .des_flags = flags,
                                                       .order = MCA_BTL_NO_ORDER};
    return &fragment->descriptor;
}

static mca_btl_base_descriptor_t *allocate(mca_btl_base_module_t *btl,
                                           struct mca_btl_base_endpoint_t *endpoint,
                                           __attribute__((unused)) uint8_t order, size_t bytes,
                                           uint32_t flags)
{
    if (bytes > btl->btl_max_send_size) {
        return NULL;
    }
    xgdr_lock();
    fragment_t *fragment = mca_btl_xgdr_borrow((mca_btl_xgdr_module_t *)btl, endpoint, bytes);
    xgdr_unlock();
    return describe(fragment, bytes, flags);
}

static int release(__attribute__((unused)) mca_btl_base_module_t *btl,
                   mca_btl_base_descriptor_t *descriptor)
{
    mca_btl_xgdr_return(fragment_of(descriptor));
    return OPAL_SUCCESS;
}

/* Returns how many bytes it packed, which may be fewer if an element would be cut. */
static size_t pack(opal_convertor_t *convertor, char *to, size_t bytes)
{
    struct iovec space = {to, bytes};
    uint32_t count = 1;

    if (bytes > 0) {
        opal_convertor_pack(convertor, &space, &count, &bytes);
    }
    return bytes;
}

static mca_btl_base_descriptor_t *prepare(mca_btl_base_module_t *btl,
                                          struct mca_btl_base_endpoint_t *endpoint,
                                          opal_convertor_t *convertor, uint8_t order,
                                          size_t reserve, size_t *bytes, uint32_t flags)
{
    const size_t room = XGDR_MIN(*bytes, btl->btl_max_send_size - reserve);
    mca_btl_base_descriptor_t *descriptor = allocate(btl, endpoint, order, reserve + room, flags);

    if (descriptor != NULL) {
        mca_btl_base_segment_t *segment = descriptor->des_segments;

        *bytes = pack(convertor, (char *)segment->seg_addr.pval + reserve, room);
        segment->seg_len = reserve + *bytes;
    }
    return descriptor;
}

static void call_back(xgdr_task_t *task)
{
    fragment_t *fragment = (fragment_t *)task;
    mca_btl_base_descriptor_t *descriptor = &fragment->descriptor;
    const bool ours = descriptor->des_flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP;

    if (descriptor->des_cbfunc != NULL) {
        descriptor->des_cbfunc(&fragment->module->super,
                               (struct mca_btl_base_endpoint_t *)fragment->endpoint, descriptor,
                               fragment->status);
    }
    if (ours) {
        mca_btl_xgdr_return(fragment);
    }
}

static void sent_quietly(xgdr_work_t *work, bool succeeded)
{
    if (!succeeded) {
        mca_btl_xgdr_lose(((fragment_t *)work)->endpoint);
    }
    xgdr_pool_return(&work->task.item);
}

/* After a failure the callback runs only under fault tolerance: otherwise the job ends first. */
static void sent(xgdr_work_t *work, bool succeeded)
{
    fragment_t *fragment = (fragment_t *)work;

    if (!succeeded) {
        mca_btl_xgdr_lose(fragment->endpoint);
    }
    if (succeeded || fragment->endpoint->loss.run != NULL) {
        fragment->status = succeeded ? OPAL_SUCCESS : OPAL_ERR_UNREACH;
        xgdr_defer(&work->task, call_back);
    }
}

/*
 * Whether a send can count as done now, with no callback. It must go on the wire at once, since the
 * program may not call MPI again for long. And ob1 retries work that found no fragment only from
 * callbacks, so half of the large fragments are kept for sends that have one.
 */
static bool may_be_quiet(const fragment_t *fragment)
{
    const xgdr_pool_t *pool = fragment->work.task.item.pool;

    return xgdr_is_clear(fragment->endpoint) &&
           (pool->limit == 0 || pool->borrowed <= pool->limit / 2);
}

static void post(fragment_t *fragment, size_t bytes, mca_btl_base_tag_t tag, bool quiet)
{
    const xgdr_item_t *item = &fragment->work.task.item;

    fragment->work.request = (struct xgdr_request){.opcode = IBV_WR_SEND_WITH_IMM,
                                                   .kind = XGDR_FRAGMENT,
                                                   .label = tag,
                                                   .key = item->mr->lkey,
                                                   .data = item->buffer,
                                                   .bytes = bytes,
                                                   .done = quiet ? sent_quietly : sent};
    xgdr_count_copy(bytes);
    xgdr_post(fragment->endpoint, &fragment->work);
}

/* Returns 1 if there will be no callback. */
static int send_fragment(__attribute__((unused)) mca_btl_base_module_t *btl,
                         struct mca_btl_base_endpoint_t *endpoint,
                         mca_btl_base_descriptor_t *descriptor, mca_btl_base_tag_t tag)
{
    fragment_t *fragment = fragment_of(descriptor);

    fragment->endpoint = (xgdr_endpoint_t *)endpoint;
    xgdr_lock();
    const bool quiet = (descriptor->des_flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP) &&
                       !(descriptor->des_flags & MCA_BTL_DES_SEND_ALWAYS_CALLBACK) &&
                       may_be_quiet(fragment);
    post(fragment, fragment->segment.seg_len, tag, quiet);
    xgdr_unlock();
    return quiet;
}

/* If the message cannot go at once, the caller gets the fragment, unfilled, to send it later. */
static int send_at_once(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                        opal_convertor_t *convertor, void *header, size_t header_bytes,
                        size_t payload_bytes, __attribute__((unused)) uint8_t order, uint32_t flags,
                        mca_btl_base_tag_t tag, mca_btl_base_descriptor_t **descriptor)
{
    const size_t bytes = header_bytes + payload_bytes;
    int status = OPAL_ERR_OUT_OF_RESOURCE;

    xgdr_lock();
    fragment_t *fragment = bytes <= btl->btl_max_send_size
                               ? mca_btl_xgdr_borrow((mca_btl_xgdr_module_t *)btl, endpoint, bytes)
                               : NULL;
    if (fragment != NULL && may_be_quiet(fragment)) {
        char *buffer = fragment->work.task.item.buffer;

        memcpy(buffer, header, header_bytes);
        pack(convertor, buffer + header_bytes, payload_bytes);
        post(fragment, bytes, tag, true);
        status = OPAL_SUCCESS;
    } else if (descriptor != NULL) {
        *descriptor = describe(fragment, bytes, flags);
    } else if (fragment != NULL) {
        xgdr_pool_return(&fragment->work.task.item);
    }
    xgdr_unlock();
    return status;
}

static void deliver(xgdr_task_t *task)
{
    xgdr_arrival_t *arrival = (xgdr_arrival_t *)task;
    mca_btl_base_segment_t segment = {.seg_addr.pval = task->item.buffer,
                                      .seg_len = arrival->bytes};

    xhd_btl_deliver(&mca_btl_xgdr_module_of(arrival->endpoint->rail)->super,
                    (struct mca_btl_base_endpoint_t *)arrival->endpoint, arrival->label, &segment);
    xgdr_lock();
    xgdr_count_copy(arrival->bytes);
    xgdr_consume(arrival);
    xgdr_unlock();
}

void mca_btl_xgdr_receive(xgdr_arrival_t *arrival)
{
    xgdr_endpoint_t *endpoint = arrival->endpoint;

    /* A peer that ob1 has not added yet may speak first. */
    endpoint->on_loss = mca_btl_xgdr_lose;
    if (arrival->label < MCA_BTL_TAG_MAX && mca_btl_xgdr_module_of(endpoint->rail) != NULL &&
        mca_btl_base_active_message_trigger[arrival->label].cbfunc != NULL) {
        xgdr_defer(&arrival->task, deliver);
    } else {
        xgdr_endpoint_reject(endpoint, "a fragment that nobody expects");
        xgdr_consume(arrival);
    }
}

void mca_btl_xgdr_offer_sends(mca_btl_xgdr_module_t *module)
{
    mca_btl_base_module_t *btl = &module->super;

    btl->btl_flags |= MCA_BTL_FLAGS_SEND;
    btl->btl_eager_limit = btl->btl_rndv_eager_limit = xgdr_settings.eager_limit;
    btl->btl_max_send_size = xgdr_settings.max_send_size;
    btl->btl_alloc = allocate;
    btl->btl_free = release;
    btl->btl_prepare_src = prepare;
    btl->btl_send = send_fragment;
    btl->btl_sendi = send_at_once;
}
