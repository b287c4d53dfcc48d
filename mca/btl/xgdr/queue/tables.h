/* SPDX-License-Identifier: BSD-3-Clause */
/* The transition tables that machine.c runs, from send.c, receive.c and drain.c. */
#ifndef XGDR_QUEUE_TABLES_H
#define XGDR_QUEUE_TABLES_H

#include "mca/btl/xgdr/queue/transitions.h"

extern const xgdr_transition_t xgdr_send_table[], xgdr_receive_table[], xgdr_drain_table[];

/* Hands a receive its announcement or its short payload, if that has come. */
void xgdr_collect_message(xgdr_machine_t *machine, xgdr_transfer_t *transfer);

#endif
