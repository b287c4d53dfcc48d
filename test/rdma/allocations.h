/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Counts the heap allocations of the calling thread, in whichever library it makes them.
 */
#ifndef TEST_ALLOCATIONS_H
#define TEST_ALLOCATIONS_H

#include <stddef.h>

size_t allocations_so_far(void);

#endif
