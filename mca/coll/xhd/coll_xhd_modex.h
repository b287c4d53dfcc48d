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

/* For init_query: gets the record of the next rank, so that the check below need not wait. */
void mca_coll_xhd_modex_fetch_next(void);

/* For comm_query. The first call compares this rank with the next, which is enough since all ranks
 * do so. If they differ it prints why, and the caller must end the job. */
bool mca_coll_xhd_modex_job_agrees(void);

/* Whether the other jobs in a communicator's local group, if any, use xhd as this one does. All
 * ranks that have xhd get the same answer, and a note if it is no. */
bool mca_coll_xhd_modex_jobs_agree(struct ompi_communicator_t *comm);

#endif
