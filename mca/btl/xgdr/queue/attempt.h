/* SPDX-License-Identifier: BSD-3-Clause */
/* What comes of trying a transfer on the spot. The state machines and xgdr's users share it. */
#ifndef XGDR_ATTEMPT_H
#define XGDR_ATTEMPT_H

typedef enum {
    XGDR_MADE,
    XGDR_NOT_YET,        /* nothing has come; try again, or start an operation */
    XGDR_NEEDS_OPERATION /* it is too long or not next in line, or has an error to report */
} xgdr_attempt_t;

#endif
