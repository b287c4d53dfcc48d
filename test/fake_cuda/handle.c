/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The table behind stream, event, module, function, graph and VMM handles. A handle is a slot's
 * index joined to a serial number, so slots are reused while dead handles stay recognisable.
 */
#include "driver.h"

enum {
    INDEX_BITS = 16,
    SLOTS = 1 << INDEX_BITS
};

typedef struct {
    const void *handle; /* NULL while the slot is free */
    fake_handle_kind_t kind;
    void *object;
    const void *owner;
    void (*destroy)(void *);
} slot_t;

static slot_t slots[SLOTS];
static size_t slots_touched;
static uint64_t serial;

void *fake_handle_open(fake_handle_kind_t kind, void *object, const void *owner,
                       void (*destroy)(void *))
{
    size_t index = 0;
    while (index < slots_touched && slots[index].handle) {
        index++;
    }
    if (index == SLOTS) {
        fake_abort("%d handles are open, so some must be leaking", SLOTS);
    }
    if (index == slots_touched) {
        slots_touched++;
    }
    void *handle = fake_pointer(++serial << INDEX_BITS | index);
    slots[index] = (slot_t){handle, kind, object, owner, destroy};
    return handle;
}

static slot_t *live_slot(fake_handle_kind_t kind, const void *handle)
{
    static const char *const names[] = {
        [FAKE_STREAM] = "stream",     [FAKE_EVENT] = "event",         [FAKE_MODULE] = "module",
        [FAKE_FUNCTION] = "function", [FAKE_PHYSICAL] = "VMM handle", [FAKE_GRAPH] = "graph",
    };
    slot_t *slot = &slots[(uintptr_t)handle % SLOTS];
    if (!handle || slot->handle != handle || slot->kind != kind) {
        fake_abort("%p is not a live %s: it was destroyed, went with its context, or never existed",
                   handle, names[kind]);
    }
    return slot;
}

static void close_slot(slot_t *slot)
{
    slot->handle = NULL;
    slot->destroy(slot->object);
}

void *fake_handle_object(fake_handle_kind_t kind, const void *handle)
{
    return live_slot(kind, handle)->object;
}

void fake_handle_close(fake_handle_kind_t kind, const void *handle)
{
    close_slot(live_slot(kind, handle));
}

void fake_handles_close_owned(const void *owner)
{
    for (size_t i = 0; i < slots_touched; i++) {
        if (slots[i].handle && slots[i].owner == owner) {
            close_slot(&slots[i]);
        }
    }
}
