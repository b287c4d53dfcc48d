/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/executor/start_order.h"

static uint32_t distance_of(const xhd_start_order_t *order, const xhd_request_t *request)
{
    return request->id - order->floor;
}

/* A skew heap, whose two subtrees are `child` and `next`. */
static xhd_request_t *merge(const xhd_start_order_t *order, xhd_request_t *one,
                            xhd_request_t *other)
{
    xhd_request_t *root = NULL, **place = &root;

    while (one != NULL && other != NULL) {
        xhd_request_t *nearer = distance_of(order, one) < distance_of(order, other) ? one : other;

        other = nearer == one ? other : one;
        one = nearer->next;
        nearer->next = nearer->child;
        *place = nearer;
        place = &nearer->child;
    }
    *place = one != NULL ? one : other;
    return root;
}

void xhd_start_order_add(xhd_start_order_t *order, xhd_request_t *request)
{
    request->next = request->child = NULL;
    order->started = merge(order, order->started, request);
}

static xhd_request_t *remove_nearest(xhd_start_order_t *order)
{
    xhd_request_t *nearest = order->started;

    order->started = merge(order, nearest->child, nearest->next);
    return nearest;
}

/* Those that the floor passes over become the farthest. */
static void raise_floor(xhd_start_order_t *order, uint32_t by)
{
    xhd_request_t *passed = NULL;

    while (order->started != NULL && distance_of(order, order->started) < by) {
        xhd_request_t *request = remove_nearest(order);

        request->next = passed;
        passed = request;
    }
    order->floor += by;
    for (xhd_request_t *next; passed != NULL; passed = next) {
        next = passed->next;
        xhd_start_order_add(order, passed);
    }
}

xhd_request_t *xhd_start_order_next(xhd_start_order_t *order, xhd_comm_t *comm)
{
    const xhd_operand_t extremes = {order->extremes, 2, MPI_INT64_T};

    if (order->agreed || xhd_comm_failure(comm) != MPI_SUCCESS) {
        xhd_request_t *request = remove_nearest(order);

        order->agreed = false;
        raise_floor(order, 1);
        return request;
    }
    order->extremes[1] = distance_of(order, order->started);
    order->extremes[0] = -order->extremes[1];
    order->agreement.arguments = (xhd_arguments_t){.name = "A persistent request",
                                                   .row = XHD_ROW_ALLREDUCE,
                                                   .flow = XHD_TO_ALL,
                                                   .send = extremes,
                                                   .receive = extremes,
                                                   .op = MPI_MAX,
                                                   .bytes = sizeof order->extremes,
                                                   .root = XHD_EVERYONE};
    xhd_request_defer(&order->agreement);
    return &order->agreement;
}

void xhd_start_order_update(xhd_start_order_t *order)
{
    if (order->agreement.status == MPI_SUCCESS) {
        raise_floor(order, (uint32_t)order->extremes[1]);
        order->agreed = -order->extremes[0] == order->extremes[1];
    }
}
