/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Ranks may start persistent requests in different orders, and one must not hold up another that
 * everyone has started. So before each they agree on one that all have.
 *
 * Ids lie on a circle. Each rank names the distance from `floor` to the next one that it has
 * started, and a tiny allreduce finds the least and the greatest. If they are equal, that one runs.
 * Either way the floor moves up to the greatest, which passes over none that all have started.
 */
#ifndef XHD_EXECUTOR_START_ORDER_H
#define XHD_EXECUTOR_START_ORDER_H

#include "mca/coll/xhd/request/request.h"

/* All zeroes at first. */
typedef struct {
    xhd_request_t *started; /* a heap, by the distance from the floor */
    uint32_t floor;
    bool agreed; /* on the one at the floor */
    int64_t extremes[2];
    xhd_request_t agreement;
} xhd_start_order_t;

void xhd_start_order_add(xhd_start_order_t *order, xhd_request_t *request);

/* Removes and returns the request that is to run, or returns order->agreement, which must run
 * first. On a communicator that has failed, any will do. At least one has been added. */
xhd_request_t *xhd_start_order_next(xhd_start_order_t *order, xhd_comm_t *comm);

/* After order->agreement has run. */
void xhd_start_order_update(xhd_start_order_t *order);

#endif
