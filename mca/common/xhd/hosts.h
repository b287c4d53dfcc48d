/* SPDX-License-Identifier: BSD-3-Clause */
/* Where the ranks of a communicator run, as the launcher tells it. The queries send no MPI message,
 * may be made by several threads at once, and give the same answer on every rank. */
#ifndef XHD_COMMON_HOSTS_H
#define XHD_COMMON_HOSTS_H

#include <stdbool.h>

struct ompi_communicator_t;

/* The parts of a host that a rank can be bound within, from the innermost. */
typedef enum {
    XHD_L3_CACHE,
    XHD_NUMA_NODE,
    XHD_SOCKET,
    XHD_DOMAIN_COUNT
} xhd_domain_t;

/* Publishes this process's host, so it must run before Open MPI commits the modex. */
bool xhd_hosts_open(void);
void xhd_hosts_close(void);

/*
 * Where every host holds the same number of consecutive ranks (the last host may hold fewer), sets
 * *per_host to that number and *hosts to NULL. Otherwise *per_host is 0, and *hosts is a table for
 * free() that gives, for each rank, the lowest rank on its host. Returns false if memory runs out
 * or the launcher does not answer.
 */
bool xhd_hosts_of(struct ompi_communicator_t *comm, int *per_host, int **hosts);

/* For `count` ranks on this host, sets domains[kind * count + i] to the number of the domain that
 * ranks[i] is bound within, or to -1 if it spans several or its binding is unknown. */
void xhd_domains_of(struct ompi_communicator_t *comm, const int *ranks, int count, int *domains);

#endif
