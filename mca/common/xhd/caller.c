/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/common/xhd/caller.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#define REMEMBERED 16
#define NEAREST_FRAMES 6

/* Looking a symbol up takes tens of microseconds, and there are only a few callers. */
static bool is_in_binding(const void *address)
{
    static _Atomic uintptr_t verdicts[REMEMBERED]; /* twice an address, plus one for yes */
    static atomic_uint filled;
    Dl_info symbol;

    for (int i = 0; i < REMEMBERED; i++) {
        const uintptr_t verdict = atomic_load_explicit(&verdicts[i], memory_order_relaxed);

        if (verdict / 2 == (uintptr_t)address) {
            return verdict % 2;
        }
    }
    const bool is_binding = dladdr(address, &symbol) != 0 && symbol.dli_sname != NULL &&
                            strstr(symbol.dli_sname, "MPI_") != NULL;

    atomic_store_explicit(&verdicts[filled++ % REMEMBERED], 2 * (uintptr_t)address + is_binding,
                          memory_order_relaxed);
    return is_binding;
}

/* A wrapper that ends in a jump has left no frame, and then the frame above is Open MPI's, which
 * for its own calls is no binding either. */
bool xhd_is_called_by_binding(const void *return_address, bool is_wrapped)
{
    void *frames[NEAREST_FRAMES];

    if (is_in_binding(return_address)) {
        return true;
    }
    for (int i = is_wrapped ? backtrace(frames, NEAREST_FRAMES) - 1 : 0; i > 0; i--) {
        if (frames[i - 1] == return_address) {
            return is_in_binding(frames[i]);
        }
    }
    return false;
}
