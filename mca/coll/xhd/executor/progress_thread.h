/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The process's one progress thread, and when it runs: while a call that was handed over to it is
 * pending, and no thread of the program is in Open MPI's progress. executor.c says what it does.
 */
#ifndef XHD_EXECUTOR_PROGRESS_THREAD_H
#define XHD_EXECUTOR_PROGRESS_THREAD_H

#include "mca/coll/xhd/executor/pipeline.h"

/* Does a little of every call and never waits. It returns XHD_FINISHED if all that is left is for
 * the program's threads. */
typedef xhd_headway_t xhd_progress_step_t(void);

/* For a step: whether the program is waiting for its end. */
bool xhd_progress_thread_must_pause(void);

/* The rest is for the program's threads, with no xhd_lock() held. */

/* Counts a call as pending, before the thread can see it. Makes the thread if there is none, and
 * returns false if that fails. */
bool xhd_progress_thread_add_call(xhd_progress_step_t *step);

/* Whether the program is likely to leave MPI, and the thread to get a core at once. */
bool xhd_progress_thread_is_prompt(void);

/* Once the call is in its queue. Unless it `must_wake`, the thread is woken only for a program
 * that has lately left MPI with a call pending. Otherwise it finds the call within milliseconds. */
void xhd_progress_thread_hand_over(bool must_wake);

/* After the last pending call, the thread touches nothing until another is added. */
void xhd_progress_thread_remove_call(void);

/* Around the program's own progress, while calls are pending. */
void xhd_progress_thread_pause(void);
void xhd_progress_thread_resume(void);

/* Ends the thread, if there is one, and forgets the calls that are pending. The next call that is
 * added makes another. */
void xhd_progress_thread_stop(void);

#endif
