/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How much xgdr keeps in flight. This header includes nothing, so that a model of xgdr can use it.
 *
 * A link of 400 Gb/s with a round trip of 20 microseconds holds 1 MB. Each window covers that with
 * transfers of 32 KiB. A device with shallower queues gets what it grants.
 */
#ifndef XGDR_WINDOWS_H
#define XGDR_WINDOWS_H

/* ---- For each direction of a chunk queue ---- */

/* Transfers under way, of any length. */
#define XGDR_WINDOW 32

/* Staging chunks for those transfers. A chunk holds bytes of one transfer only. */
#define XGDR_STAGING_DEPTH 32

/* ---- For each connection, which all chunk queues to one peer's port share ---- */

/* Work requests in flight, and messages or chunks that the peer has not consumed. A transfer takes
 * at most one of each for its announcement, its offer and its write. */
#define XGDR_QP_DEPTH 128
#define XGDR_PEER_CREDITS 128

/* ---- For each rail ---- */

#define XGDR_RAIL_SLOTS 4096 /* work requests in flight */
#define XGDR_RAIL_STAGES 64  /* staging chunks in each direction */

/* Buffers in the shared receive queue, which doubles whenever three quarters are in use. */
#define XGDR_FIRST_RECEIVES 128
#define XGDR_MOST_RECEIVES 2048

/* ---- For each process ---- */

/* Ports that a channel or ob1 uses at once. */
#define XGDR_MAX_RAILS 4

/* ---- Lengths, as multiples of btl_xgdr_max_send_size, which is 16 KiB by default ---- */

#define XGDR_SENDS_PER_STAGE 16 /* a staging chunk */
#define XGDR_SENDS_PER_STRIPE 4 /* the least part of a transfer that gets a rail of its own */

#endif
