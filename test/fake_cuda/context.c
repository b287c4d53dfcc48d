/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Primary and created contexts, and each thread's stack of them. As on a real GPU, a context's
 * address says nothing of its life: a primary one keeps it over a reset, and a new one reuses it.
 */
#include "driver.h"

enum {
    MAX_DEPTH = 32
};

typedef struct {
    CUcontext context;
    unsigned incarnation;
} frame_t;

static struct CUctx_st primaries[FAKE_MAX_DEVICES];
static struct CUctx_st created[FAKE_MAX_CREATED];

static _Thread_local frame_t stack[MAX_DEPTH];
static _Thread_local int depth;

static bool is_among(CUcontext context, const struct CUctx_st *array, size_t count)
{
    return (uintptr_t)context - (uintptr_t)array < count * sizeof *array;
}

static void require_created(CUcontext context)
{
    if (!is_among(context, created, FAKE_MAX_CREATED) || !context->active) {
        fake_abort("%p is not a live context from cuCtxCreate", (void *)context);
    }
}

static void activate(CUcontext context, CUdevice device)
{
    context->device = device;
    context->active = true;
    context->legacy = fake_queue_create(context, FAKE_LEGACY);
    context->activation = ++fake_stats.contexts;
}

static void deactivate(CUcontext context)
{
    if (context->active) {
        fake_queues_finish(context);
        fake_handles_close_owned(context);
        fake_regions_remove_owned(context);
        fake_queue_destroy(context->legacy);
        context->active = false;
    }
}

CUcontext fake_current(void)
{
    return depth ? stack[depth - 1].context : NULL;
}

CUresult fake_context_check(void)
{
    CUcontext context = fake_current();
    if (!context) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    bool alive = context->active && context->incarnation == stack[depth - 1].incarnation;
    return alive ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult fake_primary_retain(CUcontext *context, CUdevice device)
{
    if (!fake_device_valid(device)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    *context = &primaries[device];
    primaries[device].retains++;
    if (!primaries[device].active) {
        activate(*context, device);
    }
    return CUDA_SUCCESS;
}

CUresult fake_primary_release(CUdevice device)
{
    if (!fake_device_valid(device)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    if (primaries[device].retains == 0) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    return --primaries[device].retains ? CUDA_SUCCESS : fake_primary_reset(device);
}

CUresult fake_primary_reset(CUdevice device)
{
    if (!fake_device_valid(device)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    deactivate(&primaries[device]);
    return CUDA_SUCCESS;
}

CUresult fake_primary_state(CUdevice device, unsigned *flags, int *active)
{
    if (!fake_device_valid(device)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    *flags = 0;
    *active = primaries[device].active;
    return CUDA_SUCCESS;
}

CUresult fake_context_create(CUcontext *context, unsigned flags, CUdevice device)
{
    if (!fake_device_valid(device)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    if (flags & ~(unsigned)CU_CTX_FLAGS_MASK) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    for (size_t i = 0; i < FAKE_MAX_CREATED; i++) {
        if (!created[i].active) {
            *context = &created[i];
            created[i].incarnation++;
            activate(*context, device);
            return fake_context_push(*context);
        }
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult fake_context_destroy(CUcontext context)
{
    require_created(context);
    deactivate(context);
    if (fake_current() == context) {
        depth--;
    }
    return CUDA_SUCCESS;
}

CUresult fake_context_push(CUcontext context)
{
    if (!context) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (!is_among(context, primaries, FAKE_MAX_DEVICES)) {
        require_created(context);
    }
    if (depth == MAX_DEPTH) {
        fake_abort("%d contexts were pushed and never popped", depth);
    }
    stack[depth++] = (frame_t){context, context->incarnation};
    return CUDA_SUCCESS;
}

CUresult fake_context_pop(CUcontext *context)
{
    if (depth == 0) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    if (context) {
        *context = fake_current();
    }
    depth--;
    return CUDA_SUCCESS;
}

CUresult fake_context_set(CUcontext context)
{
    if (depth > 0) {
        depth--;
    }
    return context ? fake_context_push(context) : CUDA_SUCCESS;
}

CUresult fake_context_get(CUcontext *context)
{
    *context = fake_current();
    return CUDA_SUCCESS;
}

CUresult fake_context_api_version(CUcontext context, unsigned *version)
{
    if (context && context != fake_current()) {
        fake_abort("cuCtxGetApiVersion is modelled only for the current context");
    }
    *version = 3020;
    return CUDA_SUCCESS;
}

CUresult fake_context_device(CUdevice *device)
{
    *device = fake_current()->device;
    return CUDA_SUCCESS;
}

CUresult fake_context_synchronize(void)
{
    fake_stats.syncs++;
    fake_queues_finish(fake_current());
    return CUDA_SUCCESS;
}
