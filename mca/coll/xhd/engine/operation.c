/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/engine/operation.h"

static bool locate(xhd_operation_t *operation)
{
    const xhd_operand_t *operands[] = {&operation->arguments.send, &operation->arguments.receive};

    for (int side = 0; side < XHD_SIDE_COUNT; side++) {
        if (operands[side]->count > 0 && !xhd_gpu_locate(xhd_operand_start(operands[side]),
                                                         &operation->gpus[side], &operation->why)) {
            return false;
        }
    }
    return true;
}

static bool set_fences(xhd_operation_t *operation, xhd_stream_t stream)
{
    void *context = stream.attached ? xhd_stream_context(stream.handle) : NULL;

    if (context != NULL) {
        return xhd_fence_set(operation->fences, context, stream.handle, &operation->why);
    }
    for (int side = 0; side < XHD_SIDE_COUNT; side++) {
        const xhd_gpu_t *gpu = operation->gpus[side];

        if (gpu != NULL && (side == 0 || gpu != operation->gpus[0]) &&
            !xhd_fence_set(&operation->fences[side], xhd_gpu_context(gpu),
                           stream.attached ? stream.handle : NULL, &operation->why)) {
            return false;
        }
    }
    return true;
}

void xhd_operation_prepare(xhd_operation_t *operation, xhd_stream_t stream)
{
    for (int side = 0; side < XHD_SIDE_COUNT; side++) {
        operation->gpus[side] = NULL;
        operation->fences[side].event = NULL;
    }
    operation->spoiled = !locate(operation) || !set_fences(operation, stream);
}

bool xhd_operation_is_due(xhd_operation_t *operation)
{
    for (int side = 0; side < XHD_SIDE_COUNT && !operation->spoiled; side++) {
        xhd_fence_t *fence = &operation->fences[side];

        operation->spoiled = fence->event != NULL && !xhd_fence_poll(fence, &operation->why);
        if (fence->event != NULL) {
            return false;
        }
    }
    return true;
}

void xhd_operation_drop_fences(xhd_operation_t *operation)
{
    for (int side = 0; side < XHD_SIDE_COUNT; side++) {
        if (operation->fences[side].event != NULL) {
            xhd_fence_drop(&operation->fences[side]);
        }
    }
}
