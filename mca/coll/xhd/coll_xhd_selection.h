/* SPDX-License-Identifier: BSD-3-Clause */
/* What `--mca coll ...` says of xhd, and how `--mca coll xhd` alone is made to work. */
#ifndef MCA_COLL_XHD_SELECTION_H
#define MCA_COLL_XHD_SELECTION_H

#include <stdbool.h>

/* Whether the list of components includes xhd by name. */
bool mca_coll_xhd_is_named(void);

/* By name or by a priority. Safe in an Open MPI that we were not built for. */
bool mca_coll_xhd_is_asked_for(void);

/* For xhd's open function. If the list names xhd alone, Open MPI has loaded nothing that could
 * supply the other collectives; this adds the components that `companions` selects. */
int mca_coll_xhd_load_companions(const char *companions);

/* A number that is equal for two priorities if they rank alike among the components that compete
 * with xhd. */
int mca_coll_xhd_standing(int priority);

#endif
