/* SPDX-License-Identifier: BSD-3-Clause */
/* Open MPI ignores a parameter that nothing has registered, so a mistyped name goes unnoticed. */
#ifndef XHD_COMMON_TYPOS_H
#define XHD_COMMON_TYPOS_H

/* On rank 0, warns once of each name in the environment and the parameter files that starts like a
 * parameter of coll/xhd or btl/xgdr, in any letter case, but is none. For a component's open
 * function. */
void xhd_warn_of_typos(void);

#endif
