/* SPDX-License-Identifier: BSD-3-Clause */
/* What xhd says under coll_base_verbose. */
#ifndef MCA_COLL_XHD_VERBOSE_H
#define MCA_COLL_XHD_VERBOSE_H

/* One line from rank 0: the version, the paths that this rank could take, and why not the others.
 * It sets nothing up, so a path's own trial may still refuse it. */
void mca_coll_xhd_say_what_is_available(void);

#endif
