/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Memory shared by an on-node group, with an equal part for each member. It is a file that never
 * has a name, so nothing is left behind however the job ends.
 */
#ifndef XHD_NODE_SHARED_H
#define XHD_NODE_SHARED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    void *base; /* zeroed at first */
    size_t bytes;
    int file;
} xhd_shared_t;

/* How the other members find the first one's file. */
typedef struct {
    int error, process, file;
    uint64_t device, inode;
} xhd_invitation_t;

/* For the first member: makes the file in `folder`. It must stay open until all have joined. */
xhd_invitation_t xhd_shared_create(const char *folder, size_t bytes);

/* For every member; `part` is a multiple of 4096. Returns 0 or an errno. Either way
 * xhd_shared_settle() must follow, once every member is known to have returned. */
int xhd_shared_join(xhd_shared_t *shared, const xhd_invitation_t *invitation, int member,
                    int members, size_t part);

/* Closes the file, and unless `keep` also the mapping. */
void xhd_shared_settle(xhd_shared_t *shared, bool keep);

/* Accepts one that is all zeroes. */
void xhd_shared_close(xhd_shared_t *shared);

#endif
