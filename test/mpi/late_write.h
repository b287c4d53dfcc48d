/* SPDX-License-Identifier: BSD-3-Clause
 *
 * An input that is still on its way when a call starts.
 */
#ifndef TEST_LATE_WRITE_H
#define TEST_LATE_WRITE_H

#include <stdint.h>

#include "support/gpu.h"

/* Fills `to` from `twin`, which is in the same place and must outlive the call. Device memory gets
 * the bytes from the default stream, behind other work. */
static inline void write_late(const struct buffer *to, const struct buffer *twin, const void *bytes)
{
    CUcontext context = NULL;

    if (to->place.memory != MEMORY_DEVICE) {
        buffer_write(to, 0, bytes, to->bytes);
        return;
    }
    buffer_write(twin, 0, bytes, to->bytes);
    CU(cuCtxPushCurrent, gpu_context(to->place.gpu));
    for (int i = 0; i < 100; i++) {
        CU(cuMemsetD8Async, (uintptr_t)to->data, 0, 1, NULL);
    }
    CU(cuMemcpyDtoDAsync, (uintptr_t)to->data, (uintptr_t)twin->data, to->bytes, NULL);
    CU(cuCtxPopCurrent, &context);
}

#endif
