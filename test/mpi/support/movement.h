/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The collectives that move data without reducing it: which blocks a rank sends and receives.
 *
 * In the v and w forms the plan's seed draws each block's length. At least one block has about the
 * plan's count, unless a rank is drawn to send and receive nothing. The others are equal, empty,
 * up to twice as long, or shorter by any power of two.
 */
#ifndef TEST_MOVEMENT_H
#define TEST_MOVEMENT_H

#include "plan.h"
#include "side.h"

/* Makes this rank's buffers. Arguments that MPI ignores on this rank are null or wild. */
void movement_set_up(const struct plan *plan, struct side *send, struct side *receive);

/* Both write to the images. The plan's seed may have changed since the set-up. */
void movement_write_input(const struct plan *plan, const struct side *send,
                          const struct side *receive);
void movement_write_result(const struct plan *plan, const struct side *receive);

/* What xhd's report counts: the data on this rank's larger side, but in a gather or a scatter, that
 * at the root. */
size_t movement_bytes(const struct plan *plan, const struct side *send, const struct side *receive);

#endif
