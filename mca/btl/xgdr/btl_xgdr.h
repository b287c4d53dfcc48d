/* SPDX-License-Identifier: BSD-3-Clause */
/* xgdr as an ordinary BTL: one module for each rail. */
#ifndef MCA_BTL_XGDR_H
#define MCA_BTL_XGDR_H

#include "mca/btl/xgdr/queue/xgdr_queues.h"

#include "mca/btl/xgdr/net/transport.h"
#include "mca/common/xhd/shim_btl.h"

typedef struct {
    mca_btl_base_module_t super;
    xgdr_rail_t *rail;
    xgdr_pool_t small, large; /* of fragments */
    mca_btl_base_module_error_cb_fn_t on_error;
} mca_btl_xgdr_module_t;

/* A send, or a put, get or atomic. */
typedef struct {
    xgdr_work_t work;
    mca_btl_xgdr_module_t *module;
    xgdr_endpoint_t *endpoint;
    int status;
    union {
        struct {
            mca_btl_base_descriptor_t descriptor;
            mca_btl_base_segment_t segment;
        };
        struct mca_btl_xgdr_rdma {
            mca_btl_base_rdma_completion_fn_t callback;
            void *local, *context, *data;
            xgdr_keys_t *keys;
            char *end; /* of the local range */
        } rdma;
    };
} mca_btl_xgdr_fragment_t;

/* One that has not started has no rail. */
extern mca_btl_xgdr_module_t mca_btl_xgdr_modules[XGDR_MAX_RAILS];

/* Starts the rails and publishes their addresses. Prints why if it returns 0. */
int mca_btl_xgdr_modules_start(mca_btl_base_component_t *owner,
                               mca_btl_base_module_t *started[XGDR_MAX_RAILS]);

/* After the transport has halted. */
void mca_btl_xgdr_modules_free(void);

/* Each fills in its part of a module. */
void mca_btl_xgdr_offer_sends(mca_btl_xgdr_module_t *module);
void mca_btl_xgdr_offer_rdma(mca_btl_xgdr_module_t *module);

/* ---- Under the lock ---- */

mca_btl_xgdr_module_t *mca_btl_xgdr_module_of(const xgdr_rail_t *rail);

/* NULL if all large fragments are in use. The small ones have no limit. */
mca_btl_xgdr_fragment_t *mca_btl_xgdr_borrow(mca_btl_xgdr_module_t *module,
                                             struct mca_btl_base_endpoint_t *endpoint,
                                             size_t bytes);

/* Tells ob1 at the next progress. Without fault tolerance, all that it can do is end the job. */
void mca_btl_xgdr_lose(xgdr_endpoint_t *endpoint);

void mca_btl_xgdr_receive(xgdr_arrival_t *arrival);

/* ---- Without it ---- */

void mca_btl_xgdr_return(mca_btl_xgdr_fragment_t *fragment);

#endif
