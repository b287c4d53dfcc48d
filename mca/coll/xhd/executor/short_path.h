/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The short path runs a call on dense host buffers without tasks: at 200 ns a call there is no time
 * for them. It sends the same messages as they would, so ranks need not agree on taking it. Within
 * a node it takes any call that is short or goes by pairs.
 */
#ifndef XHD_EXECUTOR_SHORT_PATH_H
#define XHD_EXECUTOR_SHORT_PATH_H

#include "mca/coll/xhd/executor/pipeline.h"
#include "mca/coll/xhd/executor/short_steps.h"

/* A call that is under way. Only short_path.c looks inside. */
typedef struct {
    const xhd_arguments_t *arguments;
    enum {
        XHD_SHORT_VECTOR,
        XHD_SHORT_BLOCKS,
        XHD_LONG_BLOCKS
    } kind;
    xhd_stall_t stall;
    union {
        struct {
            xhd_mailbox_t mailbox;
            xhd_segment_t segment;
            char barrier_byte;
        };
        struct {
            xhd_view_t send, receive;
            xhd_pairs_t pairs;
            xhd_block_t from, to;
            size_t copied; /* of the block between those two, which is the rank's own */
        };
    };
} xhd_short_call_t;

/* These return false if the call is not for the short path. Errors go to the sequence. */

/* A whole blocking call, which may also be one of short_network.h. */
bool xhd_short_path(xhd_comm_t *comm, const xhd_arguments_t *arguments, xhd_path_t *path);

/* The same on a communicator of one rank. It changes nothing that another thread could be using. */
bool xhd_short_path_alone(const xhd_comm_t *comm, const xhd_arguments_t *arguments,
                          xhd_path_t *path);

/* For plain arguments, which must last until the call has finished. */
bool xhd_short_path_begin(xhd_short_call_t *call, xhd_comm_t *comm,
                          const xhd_arguments_t *arguments);

/* Never waits. Sets the path at the end. */
xhd_headway_t xhd_short_path_advance(xhd_short_call_t *call, xhd_comm_t *comm, xhd_path_t *path);

#endif
