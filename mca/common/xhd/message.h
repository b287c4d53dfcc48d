/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What xhd tells the user. An error is printed at once by whoever finds it, and then travels as an
 * Open MPI status code. A note says why a faster path did not run, and waits for the report.
 *
 * A line goes out in one write: fprintf(stderr) may write in pieces, which mix with other ranks'.
 */
#ifndef XHD_COMMON_MESSAGE_H
#define XHD_COMMON_MESSAGE_H

#define XHD_PRINTF(position) __attribute__((cold, format(printf, position, (position) + 1)))

/* What errors start with. Each plugin sets it first of all. */
extern const char *xhd_component;

/* Why something failed, for a caller that decides between a note and an error. */
typedef struct {
    char text[120];
} xhd_reason_t;

XHD_PRINTF(2) void xhd_explain(xhd_reason_t *reason, const char *format, ...);

/* Prints one line that names this rank and its host, and returns `status`. */
XHD_PRINTF(2) int xhd_error(int status, const char *format, ...);

/* Keeps each distinct text once, up to a fixed number of them. */
XHD_PRINTF(1) void xhd_note(const char *format, ...);

/* Note number `index`, or NULL past the last. */
const char *xhd_noted(int index);

void xhd_forget_notes(void);

#endif
