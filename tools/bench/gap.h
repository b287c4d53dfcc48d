/* SPDX-License-Identifier: BSD-3-Clause
 *
 * What a rank does between the start of a call and the wait for it. It makes no call of MPI.
 */
#ifndef BENCH_GAP_H
#define BENCH_GAP_H

typedef enum {
    GAP_SLEEP,
    GAP_COMPUTE,
    GAP_NONE
} gap_kind_t;

/* Indexed by kind. GAP_NONE has NULL. */
extern const char *const gap_names[];

typedef struct {
    gap_kind_t kind;
    double seconds;
    double steps_per_second; /* of arithmetic, for GAP_COMPUTE */
} gap_t;

/* The steps of arithmetic in a second, on a core that nothing else uses. It is the best of many
 * short trials, so a library's polling thread does not shrink the work that the library gets. */
double gap_calibrate(void);

/* The amount of arithmetic is fixed, so the gap grows by the time that others take the core for. */
void gap_pass(const gap_t *gap);

#endif
