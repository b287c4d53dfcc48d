/* SPDX-License-Identifier: BSD-3-Clause */
/* Open MPI's modex: what the launcher says of the job's processes, and what they publish. Every
 * text that is returned is for free(), and NULL if there is none. */
#ifndef XHD_COMMON_MODEX_H
#define XHD_COMMON_MODEX_H

#include "opal_config.h"

#include <stdbool.h>
#include <stdint.h>

#include "opal/util/proc.h"

/* Only until MPI_Init commits the modex, which it does after opening the coll components. */
bool xhd_modex_publish(const char *key, const char *text);

/* Asks the process's host if need be, and may take seconds to find that a key is missing. Until
 * MPI_Init's last fence, it may miss the text of a process on this host that is slow to commit. */
char *xhd_modex_fetch(opal_process_name_t process, const char *key);

/* Never waits, so it finds only what has reached this host. */
char *xhd_modex_peek(opal_process_name_t process, const char *key);

int xhd_modex_job_size(void);

/* The world ranks on this host, with commas between them. */
char *xhd_modex_local_peers(void);

bool xhd_modex_node_id(opal_process_name_t process, uint32_t *node);

/* Where a process on this host is bound, in the form of PMIX_LOCALITY_STRING. */
char *xhd_modex_locality(opal_process_name_t process);

/* A component's one record, published at each start of MPI, and a peer's if it has the same size.
 */
bool xhd_modex_publish_record(const mca_base_component_t *component, const void *record,
                              size_t bytes);
bool xhd_modex_fetch_record(const mca_base_component_t *component, opal_process_name_t process,
                            void *record, size_t bytes);

#endif
