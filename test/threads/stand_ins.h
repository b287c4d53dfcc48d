/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the executor needs around it if its ranks are threads of one process, and Open MPI is linked
 * but never started. The stand-ins order no two ranks but by a message, since any lock that the
 * ranks shared would hide their races from ThreadSanitizer.
 */
#ifndef TEST_THREADS_STAND_INS_H
#define TEST_THREADS_STAND_INS_H

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "opal/runtime/opal_progress.h"

#include "mca/coll/xhd/executor/executor.h"

/* One rank's handle of a communicator. All ranks' handles are one array. */
typedef struct {
    ompi_communicator_t super;
    ompi_group_t group;
    int per_host;

    pthread_mutex_t lock;
    struct transfer *unmatched; /* the sends to this rank and its receives, oldest first */
} communicator_t;

extern const xhd_host_kernels_t plain_kernels;

/* Makes every store of a flag or counter relaxed, to show that a missing release is noticed. */
extern bool without_release;

/* Each malloc() and calloc() counts this down, and fails if that makes it 0. */
extern atomic_int allocations_left;

/* For the test's own memory: a calloc() that is not counted. */
void *allocate(size_t count, size_t bytes);

/* Ends the program if the progress thread is in Open MPI below MPI_THREAD_MULTIPLE. */
void require_thread_level(void);

void start_stand_ins(void);
void start_stand_in_pml(void);

/* Ends the program with the text, unless the condition holds. */
void require(bool condition, const char *text);

#endif
