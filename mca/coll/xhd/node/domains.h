/* SPDX-License-Identifier: BSD-3-Clause */
/* Where on its node this process runs. */
#ifndef XHD_NODE_DOMAINS_H
#define XHD_NODE_DOMAINS_H

#include "mca/coll/xhd/schedule/levels.h"

/* A label for each kind of domain, or -1 if the process is not bound within one of that kind. */
void xhd_find_domains(int domains[XHD_DOMAIN_COUNT]);

#endif
