/* SPDX-License-Identifier: BSD-3-Clause */
/* What differs in the BTL interface between Open MPI's series and builds. */
#ifndef XHD_COMMON_SHIM_BTL_H
#define XHD_COMMON_SHIM_BTL_H

#include "ompi_config.h"

#include "opal/mca/btl/btl.h"

#include "mca/common/xhd/shim.h"

#if OMPI_MAJOR_VERSION >= 5
#define XHD_BTL_BASE_VERSION MCA_BTL_BASE_VERSION_3_3_0
#define XHD_BTL_DEVICE_GET MCA_BTL_FLAGS_ACCELERATOR_GET
#define XHD_BTL_REMOTE_COMPLETION MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION
#else
#define XHD_BTL_BASE_VERSION MCA_BTL_BASE_VERSION_3_1_0
#define XHD_BTL_DEVICE_GET MCA_BTL_FLAGS_CUDA_GET
#define XHD_BTL_REMOTE_COMPLETION 0
#endif

/* How a CUDA-aware ob1 marks a registration of device memory; 0 where there is none. */
#if OPAL_CUDA_GDR_SUPPORT
#define XHD_BTL_DEVICE_MEMORY MCA_BTL_REG_FLAG_CUDA_GPU_MEM
#else
#define XHD_BTL_DEVICE_MEMORY 0
#endif

/* As xhd_fits_library(). CUDA support also adds members in the middle of a BTL's module, which has
 * no class to tell its size. */
static inline bool xhd_btl_fits_library(xhd_reason_t *why_not)
{
    extern bool opal_built_with_cuda_support;

    xhd_explain(why_not, "it was built for an Open MPI %s CUDA support, and this one has %s",
                OPAL_CUDA_SUPPORT ? "with" : "without", OPAL_CUDA_SUPPORT ? "none" : "it");
    return xhd_fits_library(why_not) && opal_built_with_cuda_support == OPAL_CUDA_SUPPORT;
}

/* Hands a fragment to whoever has registered for its tag. */
static inline void xhd_btl_deliver(mca_btl_base_module_t *btl,
                                   __attribute__((unused)) struct mca_btl_base_endpoint_t *from,
                                   mca_btl_base_tag_t tag, mca_btl_base_segment_t *segment)
{
    const mca_btl_active_message_callback_t *handler = &mca_btl_base_active_message_trigger[tag];

#if OMPI_MAJOR_VERSION >= 5
    handler->cbfunc(btl,
                    &(mca_btl_base_receive_descriptor_t){from, segment, 1, tag, handler->cbdata});
#else
    handler->cbfunc(btl, tag,
                    &(mca_btl_base_descriptor_t){.des_segments = segment, .des_segment_count = 1},
                    handler->cbdata);
#endif
}

#endif
