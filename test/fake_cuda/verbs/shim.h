/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The NIC's half of GPUDirect RDMA, as a layer over the real libibverbs. It registers the stand-in
 * driver's device memory, is as strict about it as a real NIC, fails verbs on request, and counts.
 * `test/with-fake-cuda --help` lists its settings.
 */
#ifndef FAKE_CUDA_SHIM_H
#define FAKE_CUDA_SHIM_H

#include <infiniband/verbs.h>
#include <stdatomic.h>

#include "../nic.h"

typedef struct {
    atomic_size_t registrations, remote_writable, remote_readable, by_dma_buf, by_peermem;
    atomic_size_t peak_device_registrations, work_requests, device_bytes_sent;
    atomic_size_t relaxed_writable; /* of the remote_writable, those with relaxed ordering */
    atomic_int service_level, traffic_class, timeout, retries; /* of the latest connection */
} shim_stats_t;

extern shim_stats_t shim_stats;

/* The real library's function of this name. */
void (*shim_next(const char *name))(void);
#define NEXT(verb) ((__typeof__(verb) *)shim_next(#verb))

/* The number in an environment variable, or 0. */
int shim_setting(const char *variable);

/* Whether this call of the verb is to fail; if so, errno is set. */
bool shim_fails(const char *verb, int error);

#endif
