/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads and writes the host memory of another rank of the group, through the kernel. */
#ifndef XHD_NODE_SINGLE_COPY_H
#define XHD_NODE_SINGLE_COPY_H

#include "mca/coll/xhd/node/node.h"

/* Whether other ranks may write to this one's buffers. */
bool xhd_may_be_written_to(void);

/* The peer has lent `there` for this call. Returns false if the kernel refuses, which is noted and
 * final for that peer, or if the sequence has failed. Any part may have been copied by then. */
bool xhd_single_copy(xhd_node_t *node, int peer, bool writing, char *here, char *there,
                     size_t bytes);

#endif
