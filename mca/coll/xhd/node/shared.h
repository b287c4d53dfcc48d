/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Memory shared by an on-node group, with an equal part for each member. It is a file that never
 * has a name, so nothing is left behind however the job ends.
 */
#ifndef XHD_NODE_SHARED_H
#define XHD_NODE_SHARED_H

#include <stddef.h>

#include "mca/coll/xhd/schedule/schedule.h"

struct ompi_communicator_t;

typedef struct {
    void *base; /* zeroed at first */
    size_t bytes;
    int file;
} xhd_shared_t;

/*
 * Collective over the group; the file is made in `folder`, and `part` is a multiple of 4096.
 * Returns 0 or an errno. Either way xhd_shared_settle() must follow, once every member is known to
 * have returned: until then they need the first member's open file.
 */
int xhd_shared_open(xhd_shared_t *shared, struct ompi_communicator_t *comm, xhd_party_t group,
                    const char *folder, size_t part);

/* Closes the file, and unless `keep` also the mapping. */
void xhd_shared_settle(xhd_shared_t *shared, bool keep);

/* Accepts one that is all zeroes. */
void xhd_shared_close(xhd_shared_t *shared);

#endif
