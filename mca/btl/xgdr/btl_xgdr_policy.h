/* SPDX-License-Identifier: BSD-3-Clause */
/* When xgdr is wanted, judged by the user's selection and by the PML. Nothing here starts a NIC. */
#ifndef MCA_BTL_XGDR_POLICY_H
#define MCA_BTL_XGDR_POLICY_H

#include <stdbool.h>

#include "mca/common/xhd/message.h"

/* As is_preferred() of xgdr_queues_t. */
bool mca_btl_xgdr_is_preferred(xhd_reason_t *reason);

/* Whether xgdr can run in one process with the selected PML at all. */
bool mca_btl_xgdr_fits_pml(xhd_reason_t *why_not);

#endif
