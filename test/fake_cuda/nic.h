/* SPDX-License-Identifier: BSD-3-Clause
 *
 * What the stand-in driver exports to the verbs shim (verbs/), as a GPU's kernel driver serves a
 * NIC's. Each function takes the driver's lock, and works before cuInit.
 */
#ifndef FAKE_CUDA_NIC_H
#define FAKE_CUDA_NIC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The verbs that FAKE_CUDA_FAIL may name. ibv_reg_mr stands for all its variants.
 * When whole_message fails, a reliable send delivers only its first byte. */
#define FAKE_NIC_VERBS                                                                            \
    "ibv_open_device", "ibv_alloc_pd", "ibv_create_cq", "ibv_create_srq", "ibv_create_qp",        \
        "ibv_modify_qp", "ibv_reg_mr", "ibv_reg_dmabuf_mr", "ibv_post_send", "ibv_post_srq_recv", \
        "whole_message"

typedef struct fake_pin fake_pin_t;

#pragma GCC visibility push(default)

/* For test programs: of the calls and verbs whose names start with `prefix`, fails the nth from
 * now, and only that one; none for 0. Returns what was left of the previous count. */
long fake_fail_once(const char *prefix, long nth);

/* For test programs: the work that has yet to run in non-blocking streams, as xhd's are. */
size_t fake_unfinished_steps(void);

/* Counts one call of a verb, and says whether it is to fail. */
bool fake_nic_fails(const char *verb);

/* Whether FAKE_CUDA_STATS asks for counters. */
bool fake_nic_stats_wanted(void);

/* Whether this is device or managed memory. */
bool fake_nic_on_device(uintptr_t address);

/* Pins device memory: at an offset into a dma-buf, or, if that is -1, at an address, as
 * nvidia-peermem does. Gives the host memory that the NIC is to use for it, or returns NULL. */
fake_pin_t *fake_nic_pin(int dma_buf, uint64_t start, size_t bytes, void **memory);
void fake_nic_unpin(fake_pin_t *pin);

/* On a GPU that needs flushes: shows the NIC what the GPU has written, and the other way round. */
void fake_nic_publish(void);
void fake_nic_flush(void);

#pragma GCC visibility pop

#endif
