/* SPDX-License-Identifier: BSD-3-Clause */
/* xhd's place among Open MPI's coll components, and how `--mca coll xhd` alone is made to work. */
#ifndef MCA_COLL_XHD_SELECTION_H
#define MCA_COLL_XHD_SELECTION_H

#include <stdbool.h>

/* Whether coll_xhd_priority selects xhd. Only for an Open MPI that xhd was not built for, where the
 * parameters are not registered. */
bool mca_coll_xhd_has_priority(void);

/* For xhd's open function. If the list names xhd alone, Open MPI has loaded nothing that could
 * supply the other collectives; this adds the components that `companions` selects. */
int mca_coll_xhd_load_companions(const char *companions);

/* For xhd's open function. Puts coll/sync and coll/monitoring above xhd if they are turned on, and
 * returns the priority that xhd must then give in place of `priority`. */
int mca_coll_xhd_yield_to_wrappers(int priority);

/* Whether a component passes each call on to the component below it. */
bool mca_coll_xhd_is_wrapper(const char *name);

/* A number that is equal for two priorities if they rank alike among the components that compete
 * with xhd. */
int mca_coll_xhd_standing(int priority);

#endif
