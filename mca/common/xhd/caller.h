/* SPDX-License-Identifier: BSD-3-Clause */
/* Tells a collective that the program has called from one that Open MPI calls for itself. */
#ifndef XHD_COMMON_CALLER_H
#define XHD_COMMON_CALLER_H

#include <stdbool.h>

/* Whether the function that returns to this address, and that is on this thread's stack, was called
 * by one of MPI's own functions. If it `is_wrapped`, as by coll/monitoring, there may be one more
 * function in between. */
bool xhd_is_called_by_binding(const void *return_address, bool is_wrapped);

#endif
