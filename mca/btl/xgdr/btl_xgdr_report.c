/* SPDX-License-Identifier: BSD-3-Clause */
/* What btl_xgdr_report prints. Each line is one write, so that ranks do not mix within lines. */
#include "mca/btl/xgdr/btl_xgdr_params.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "mca/btl/xgdr/net/transport.h"
#include "mca/common/xhd/shim.h"

void mca_btl_xgdr_report_print(void)
{
    char prefix[32] = "xgdr:";

    if (xgdr_settings.report == MCA_BTL_XGDR_REPORT_ALL) {
        snprintf(prefix, sizeof prefix, "xgdr: rank %d:", xhd_world_rank());
    } else if (xgdr_settings.report == MCA_BTL_XGDR_REPORT_NONE || xhd_world_rank() != 0) {
        return;
    }
    XGDR_FOREACH (const xgdr_rail_t, rail, &xgdr_rails) {
        const xgdr_port_address_t *address = &rail->port->address;

        dprintf(STDERR_FILENO,
                "%s rail %s gid_index=%d gid=%s mtu=%d path_mtu=%d work_requests=%" PRIu64 "\n",
                prefix, rail->port->name, address->gid_index, xgdr_gid_text(address).text,
                XGDR_MTU_BYTES(address->mtu), XGDR_MTU_BYTES(rail->least_mtu), rail->work_requests);
    }

#define FORMAT(name) " " #name "=%" PRIu64
#define VALUE(name) , xgdr_count.name
    dprintf(STDERR_FILENO, "%s counters" XGDR_COUNTERS(FORMAT) "\n", prefix XGDR_COUNTERS(VALUE));

    for (int i = 0; xhd_noted(i) != NULL; i++) {
        dprintf(STDERR_FILENO, "%s note: %s\n", prefix, xhd_noted(i));
    }
}
