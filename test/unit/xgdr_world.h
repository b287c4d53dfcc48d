/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Two chunk-queue machines joined by simulated wires, each with a simulated NIC and GPU. Nothing
 * happens by itself: a seed decides which delivery, completion, event or copy comes next. The
 * services assert what the machines promise them.
 */
#ifndef TEST_UNIT_XGDR_WORLD_H
#define TEST_UNIT_XGDR_WORLD_H

#include "test/unit/unit.h"

#include "mca/btl/xgdr/queue/machine.h"
#include "mca/btl/xgdr/queue/services.h"

#define MOST_OPERATIONS (XGDR_WINDOW + 8)
#define MOST_BYTES 48
#define STRIPES 3

typedef struct {
    xgdr_transfer_t transfer;
    char memory[MOST_BYTES];
    char payload[MOST_BYTES];         /* what a send's kernel makes, and a receive should get */
    char hidden[MOST_BYTES];          /* what the NIC has written and the GPU cannot see yet */
    unsigned registrable, registered; /* sets of stripes */
    bool event_pending, flushing;
    bool tried;  /* on the spot, for as long as that may work */
    int holders; /* writes and copies that use the memory */
    int callbacks;
    xgdr_fault_t fault;
} operation_t;

typedef struct end {
    xgdr_machine_t machine;
    struct end *peer;
    operation_t operations[2][MOST_OPERATIONS]; /* by `sending` */
    int submitted[2], finished[2];
    xgdr_fifo_t wires[STRIPES], completions, copies;
    uint64_t copies_started, copies_done;
    int spare_chunks;
    bool is_down; /* its queue pair is in the error state */
} end_t;

typedef struct {
    end_t ends[2];
    uint64_t seed;
    int borrowed;   /* chunks, messages and registrations */
    int fault_odds; /* a service fails once in so many calls; 0 for never */
    int headers[XGDR_STOPPED + 1], writes;
    size_t bytes_on[STRIPES];
    int overtaken;           /* announcements, by a chunk of their transfer */
    int made_on_the_spot[2]; /* by `sending` */
} world_t;

extern world_t world;

/* Each takes one step if there is one to take. */
bool deliver(end_t *sender, int stripe);
bool complete(end_t *end);
bool run_copy(end_t *end);
bool fire_event(operation_t *operation);
bool end_flush(operation_t *operation);

#endif
