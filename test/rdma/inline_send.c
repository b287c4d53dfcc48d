/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Posts an inline send from device memory, which the GPUDirect shim must answer by aborting.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>

#include "support/gpu.h"
#include "support/job.h"

#define VERB(name) ((__typeof__(name) *)dlsym(verbs, #name))

int main(void)
{
    void *verbs = dlopen("libibverbs.so.1", RTLD_NOW);
    struct ibv_device **devices = verbs ? VERB(ibv_get_device_list)(NULL) : NULL;
    struct ibv_context *context = devices && *devices ? VERB(ibv_open_device)(*devices) : NULL;
    REQUIRE(context, "no RDMA device");
    struct ibv_pd *pd = VERB(ibv_alloc_pd)(context);
    struct ibv_cq *cq = VERB(ibv_create_cq)(context, 1, NULL, NULL, 0);
    struct ibv_qp_init_attr shape = {
        .send_cq = cq,
        .recv_cq = cq,
        .qp_type = IBV_QPT_RC,
        .cap = {.max_send_wr = 1, .max_send_sge = 1, .max_inline_data = 8},
    };
    struct ibv_qp *qp = pd && cq ? VERB(ibv_create_qp)(pd, &shape) : NULL;
    REQUIRE(qp, "no queue pair");

    struct ibv_sge piece = {.length = 8};
    piece.addr = (uintptr_t)gpu_alloc((struct place){.memory = MEMORY_DEVICE}, piece.length);
    struct ibv_send_wr send = {
        .sg_list = &piece, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE};
    struct ibv_send_wr *refused = NULL;
    return ibv_post_send(qp, &send, &refused);
}
