/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/engine/forecast.h"

bool xhd_forecast(const xhd_settings_t *settings, const xhd_scenario_t *scenario, xhd_path_t *path)
{
    const xhd_operand_t vector = {NULL, scenario->bytes / sizeof(float), MPI_FLOAT};
    const xhd_layout_t layout = {.size = scenario->ranks, .per_host = scenario->per_node};
    xhd_operation_t operation = {.arguments = {.flow = XHD_TO_ALL,
                                               .send = vector,
                                               .receive = vector,
                                               .op = MPI_SUM,
                                               .bytes = scenario->bytes,
                                               .root = XHD_EVERYONE}};
    xhd_team_t team = {.settings = settings, .size = scenario->ranks};
    const bool planned = xhd_team_plan(&team, layout, XHD_SLOT_BYTES);
    xhd_call_t call;

    if (planned) {
        xhd_pml_link_init(&team.wiring.link, NULL, 0);
        if (team.placement.lanes > 1) {
            team.has[XHD_REGIONS] = team.has[XHD_RINGS] = true;
            xhd_team_open_mailboxes(&team);
        }
        xhd_call_begin(&call, &team, &operation);
        if (scenario->per_gpu > 0) {
            xhd_place_foresee(&call, (int)xhd_min(scenario->per_gpu, team.node.group.size));
        }
        *path = call.path;
        path->transport = scenario->has_xgdr && settings->link != XHD_LINK_PML ? XHD_XGDR : XHD_PML;
    }
    xhd_team_close(&team);
    return planned;
}
