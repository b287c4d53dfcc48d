/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether all ranks use the same xhd in the same way. Each process publishes its release, priority
 * and settings in the modex, so that no communicator has to compare them. */
#ifndef MCA_COLL_XHD_MODEX_H
#define MCA_COLL_XHD_MODEX_H

#include <stdbool.h>

struct ompi_communicator_t;

/* For the component's open and close functions. */
bool mca_coll_xhd_modex_open(void);
void mca_coll_xhd_modex_close(void);

typedef enum {
    MCA_COLL_XHD_GO_ON,
    MCA_COLL_XHD_END_JOB,  /* this rank has printed why */
    MCA_COLL_XHD_AWAIT_END /* a lower rank prints why, and ends the job */
} mca_coll_xhd_verdict_t;

/* For init_query. Compares this process with the next of the job, which is enough since all do. */
mca_coll_xhd_verdict_t mca_coll_xhd_modex_check_job(void);

/* Whether the other jobs in a communicator's local group, if any, use xhd as this one does. All
 * ranks that have xhd get the same answer, and a note if it is no. */
bool mca_coll_xhd_modex_jobs_agree(struct ompi_communicator_t *comm);

#endif
