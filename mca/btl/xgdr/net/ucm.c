/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/net/ucm.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>

/* From ucm/api/ucm.h, which need not be installed. With the flag, libucm adds no further hooks. */
#define UCM_EVENT_VM_UNMAPPED (1 << 17)
#define UCM_EVENT_FLAG_NO_INSTALL (1 << 24)

typedef struct {
    void *address;
    size_t size;
} ucm_event_t;

typedef void ucm_callback_t(int type, ucm_event_t *event, void *argument);

static void call_back(__attribute__((unused)) int type, ucm_event_t *event, void *argument)
{
    xgdr_ucm_listener_t *listener = argument;

    if (event->size > 0) {
        listener->unmapped(listener, event->address, event->size);
    }
}

static int count_loads(struct dl_phdr_info *first, __attribute__((unused)) size_t size, void *loads)
{
    *(unsigned long long *)loads = first->dlpi_adds;
    return 1;
}

void xgdr_ucm_listen(xgdr_ucm_listener_t *listener)
{
    const unsigned long long before = listener->loads_seen;

    if (listener->library != NULL) {
        return;
    }
    dl_iterate_phdr(count_loads, &listener->loads_seen);
    if (listener->loads_seen == before ||
        (listener->library = dlopen("libucm.so.0", RTLD_LAZY | RTLD_NOLOAD)) == NULL) {
        return;
    }
    int (*set_handler)(int events, int priority, ucm_callback_t *, void *) =
        dlsym(listener->library, "ucm_set_event_handler");

    set_handler(UCM_EVENT_VM_UNMAPPED | UCM_EVENT_FLAG_NO_INSTALL, 0, call_back, listener);
    listener->unmapped(listener, NULL, PTRDIFF_MAX);
}

void xgdr_ucm_stop(xgdr_ucm_listener_t *listener)
{
    if (listener->library != NULL) {
        void (*unset_handler)(int events, ucm_callback_t *, void *) =
            dlsym(listener->library, "ucm_unset_event_handler");

        unset_handler(UCM_EVENT_VM_UNMAPPED | UCM_EVENT_FLAG_NO_INSTALL, call_back, listener);
        dlclose(listener->library);
        listener->library = NULL;
    }
}
