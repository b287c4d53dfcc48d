/* SPDX-License-Identifier: BSD-3-Clause */
/* Where a thread of xhd's own may run. */
#ifndef XHD_COMMON_BINDING_H
#define XHD_COMMON_BINDING_H

/* The hardware threads that the launcher has given this rank, as a list of hwloc's logical indices
 * such as "0-3,8". It is empty if the rank is not bound. */
typedef struct {
    char list[128];
} xhd_binding_t;

xhd_binding_t xhd_own_binding(void);

/* Lets the calling thread run wherever the rank may. It has inherited the binding of the thread
 * that made it, which OpenMP often pins to one core that is never free. Among the rank's, Linux
 * then wakes it on an idle core, or else on an idle hardware thread. */
void xhd_bind_thread(const xhd_binding_t *binding);

#endif
