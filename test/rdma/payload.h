/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Seeded bytes for messages, which a receiver can check without hearing more from the sender.
 */
#ifndef TEST_PAYLOAD_H
#define TEST_PAYLOAD_H

#include <stddef.h>
#include <stdint.h>

void payload_fill(void *data, size_t bytes, uint64_t seed, int sender);

/* Fails the job unless these are the bytes that payload_fill gives. */
void payload_expect(const void *data, size_t bytes, uint64_t seed, int sender);

/* Drives MPI's progress for a while, so that whatever is on the wire arrives. */
void payload_let_arrive(void);

#endif
