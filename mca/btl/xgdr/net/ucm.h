/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Open MPI's hooks tell a registration cache of unmapped memory. But UCX's libucm, which is in most
 * processes whether or not they use UCX, replaces sbrk() and so hides from those hooks that the
 * heap has shrunk. A cache must therefore listen to libucm too.
 */
#ifndef XGDR_NET_UCM_H
#define XGDR_NET_UCM_H

#include <stdbool.h>
#include <stddef.h>

/* All zeroes at first, but for the function. */
typedef struct xgdr_ucm_listener {
    /* Called from any thread, within free() too, with or without xgdr's lock. */
    void (*unmapped)(struct xgdr_ucm_listener *listener, void *base, size_t bytes);

    void *library;
    unsigned long long loads_seen;
} xgdr_ucm_listener_t;

/* Before each use of the cache, since the library may be loaded at any time. Once it is found, all
 * memory counts as unmapped, for what may have been missed. */
void xgdr_ucm_listen(xgdr_ucm_listener_t *listener);

void xgdr_ucm_stop(xgdr_ucm_listener_t *listener);

#endif
