/* SPDX-License-Identifier: BSD-3-Clause */
/* What btl_xgdr_report prints. Each line is one write, so that ranks do not mix within lines. */
#include "mca/btl/xgdr/btl_xgdr_params.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "mca/btl/xgdr/net/transport.h"
#include "mca/common/xhd/shim.h"

static void print_rail(const char *prefix, const xgdr_rail_t *rail)
{
    const xgdr_port_t *port = rail->port;
    const xgdr_port_address_t *address = &port->address;

    dprintf(STDERR_FILENO,
            "%s rail %s gid_index=%d gid=%s mtu=%d path_mtu=%d megabits=%d pkey=0x%04x "
            "pkey_index=%d global_route=%d service_level=%d traffic_class=%d "
            "receive_buffers=%d work_requests=%" PRIu64 " bytes=%" PRIu64 "\n",
            prefix, port->name, address->gid_index, xgdr_gid_text(address).text,
            XGDR_MTU_BYTES(address->mtu), XGDR_MTU_BYTES(rail->least_mtu), port->megabits,
            address->pkey, port->pkey_index, xgdr_route_is_global(address, address),
            port->service_level, port->traffic_class, rail->receives.borrowed, rail->work_requests,
            rail->bytes);
}

void mca_btl_xgdr_report_print(void)
{
    char prefix[32] = "xgdr:";

    if (xgdr_settings.report == MCA_BTL_XGDR_REPORT_ALL) {
        snprintf(prefix, sizeof prefix, "xgdr: rank %d:", xhd_world_rank());
    } else if (xgdr_settings.report == MCA_BTL_XGDR_REPORT_NONE || xhd_world_rank() != 0) {
        return;
    }
    XGDR_FOREACH (const xgdr_rail_t, rail, &xgdr_rails) {
        print_rail(prefix, rail);
    }

#define FORMAT(name) " " #name "=%" PRIu64
#define VALUE(name) , xgdr_count.name
    dprintf(STDERR_FILENO, "%s counters" XGDR_COUNTERS(FORMAT) "\n", prefix XGDR_COUNTERS(VALUE));

    for (int i = 0; xhd_noted(i) != NULL; i++) {
        dprintf(STDERR_FILENO, "%s note: %s\n", prefix, xhd_noted(i));
    }
}
