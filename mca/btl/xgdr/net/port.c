/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/net/port.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>

#include "mca/btl/xgdr/base/settings.h"
#include "mca/btl/xgdr/net/site.h"
#include "mca/common/xhd/shim.h"

#define SEPARATORS ", \t"
#define HOP_LIMIT 255
#define LONGEST_TRANSFER (1U << 30)

static bool is_word(const char *start, size_t length, const char *word)
{
    return strlen(word) == length && strncasecmp(start, word, length) == 0;
}

static bool is_allowed(const char *device, const char *port)
{
    const bool excluding = xgdr_settings.devices[0] == '^';
    const char *word = xgdr_settings.devices + excluding;

    while (*word != '\0') {
        const size_t length = strcspn(word, SEPARATORS);

        if (is_word(word, length, device) || is_word(word, length, port)) {
            return !excluding;
        }
        word += length + strspn(word + length, SEPARATORS);
    }
    return excluding || xgdr_settings.devices[0] == '\0';
}

/* The exported function takes the start of the structure under another name. */
static bool query(const xgdr_port_t *port, struct ibv_port_attr *state, xhd_reason_t *why_not)
{
    *state = (struct ibv_port_attr){0};
    return XGDR_IBV(why_not, query_port, port->context, port->number, (void *)state);
}

bool xgdr_port_is_active(const xgdr_port_t *port)
{
    struct ibv_port_attr state;
    xhd_reason_t ignored;

    return query(port, &state, &ignored) && state.state == IBV_PORT_ACTIVE;
}

static xgdr_network_t network_of(const struct ibv_gid_entry *entry)
{
    struct in6_addr address;

    memcpy(&address, entry->gid.raw, sizeof address);
    if (entry->gid_type != IBV_GID_TYPE_ROCE_V2) {
        return entry->gid_type == IBV_GID_TYPE_IB ? XGDR_INFINIBAND : XGDR_ROCE_V1;
    }
    if (IN6_IS_ADDR_V4MAPPED(&address)) {
        return address.s6_addr[12] == 169 && address.s6_addr[13] == 254 ? XGDR_ROCE_IPV4_LINK_LOCAL
                                                                        : XGDR_ROCE_IPV4;
    }
    return IN6_IS_ADDR_LINKLOCAL(&address) ? XGDR_ROCE_IPV6_LINK_LOCAL : XGDR_ROCE_IPV6;
}

/* The table has holes, and its order depends on when each address was configured. */
static bool choose_gid(xgdr_port_t *port, int table_length)
{
    xgdr_port_address_t *address = &port->address;
    bool found = false;

    for (int i = 0; i < table_length && i <= UINT8_MAX; i++) {
        struct ibv_gid_entry entry;

        if ((xgdr_settings.gid_index == XGDR_AUTO || xgdr_settings.gid_index == i) &&
            xgdr_ibv.query_gid_ex(port->context, port->number, i, &entry, 0, sizeof entry) == 0 &&
            (!found || network_of(&entry) > address->network)) {
            found = true;
            address->network = network_of(&entry);
            address->gid_index = i;
            memcpy(address->gid, entry.gid.raw, sizeof address->gid);
        }
    }
    return found;
}

static uint16_t read_pkey(const void *argument, int index)
{
    const xgdr_port_t *port = argument;
    __be16 key;

    return xgdr_ibv.query_pkey(port->context, port->number, index, &key) == 0 ? ntohs(key) : 0;
}

static bool follow_site(xgdr_port_t *port, const struct ibv_port_attr *state, xhd_reason_t *why_not)
{
    const xgdr_pkey_table_t table = {state->pkey_tbl_len, read_pkey, port,
                                     port->address.network == XGDR_INFINIBAND};

    port->pkey_index = xgdr_find_pkey(&table, xgdr_settings.pkey);
    if (port->pkey_index < 0) {
        xhd_explain(why_not, "port %s has no partition key that btl_xgdr_pkey allows", port->name);
        return false;
    }
    port->address.pkey = read_pkey(port, port->pkey_index);
    port->address.needs_global_route = xgdr_settings.global_route != XGDR_AUTO
                                           ? xgdr_settings.global_route
                                           : (state->flags & IBV_QPF_GRH_REQUIRED) != 0;
    port->service_level = xgdr_find_service_level(xgdr_settings.service_level);
    port->traffic_class = xgdr_find_traffic_class(xgdr_settings.traffic_class, "/sys",
                                                  port->context->device->name, port->number);
    return true;
}

/* Both figures are codes with one bit set. A driver that gives neither counts as the slowest. */
static int megabits_of(const struct ibv_port_attr *state)
{
    static const int lane_rates[] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
    static const int lanes[] = {1, 4, 8, 12, 2, 1, 1, 1};

    return lane_rates[XGDR_MAX(ffs(state->active_speed), 1) - 1] *
           lanes[XGDR_MAX(ffs(state->active_width), 1) - 1];
}

static bool describe(xgdr_port_t *port, xhd_reason_t *why_not)
{
    xgdr_port_address_t *address = &port->address;
    struct ibv_port_attr state;

    if (!query(port, &state, why_not)) {
        return false;
    }
    if (state.state != IBV_PORT_ACTIVE) {
        xhd_explain(why_not, "port %s is not active", port->name);
        return false;
    }
    if (!choose_gid(port, state.gid_tbl_len)) {
        xhd_explain(why_not, "port %s has no GID that btl_xgdr_gid_index allows", port->name);
        return false;
    }
    if (!follow_site(port, &state, why_not)) {
        return false;
    }
    port->megabits = megabits_of(&state);
    address->job = xhd_job_id();
    address->lid = state.lid;
    address->manager_lid = state.sm_lid;
    address->mtu = state.active_mtu;
    while (XGDR_MTU_BYTES(address->mtu) > xgdr_settings.mtu) {
        address->mtu--;
    }
    address->max_transfer = XGDR_MIN(state.max_msg_sz, LONGEST_TRANSFER);
    address->max_send_size = xgdr_settings.max_send_size;
    address->read_depth = XGDR_MIN(
        XGDR_MIN(port->limits.max_qp_rd_atom, port->limits.max_qp_init_rd_atom), UINT8_MAX);
    return xgdr_verb_succeeded(getentropy(&address->id, sizeof address->id), "getentropy", why_not);
}

/* Also sets *last to the device's highest port number. */
static bool open_port(xgdr_port_t *port, struct ibv_device *device, int number, int *last,
                      xhd_reason_t *why_not)
{
    *port = (xgdr_port_t){.number = number};
    snprintf(port->name, sizeof port->name, "%s:%d", device->name, port->number);
    if (!XGDR_IBV_NEW(why_not, port->context, open_device, device)) {
        return false;
    }
    if (XGDR_IBV(why_not, query_device, port->context, &port->limits)) {
        *last = port->limits.phys_port_cnt;
        if (is_allowed(device->name, port->name) && describe(port, why_not)) {
            return true;
        }
    }
    xgdr_ibv.close_device(port->context);
    return false;
}

int xgdr_ports_open(xgdr_port_t ports[XGDR_MAX_PORTS], xhd_reason_t *why_not)
{
    int device_count = 0, count = 0;
    struct ibv_device **devices = xgdr_ibv.get_device_list(&device_count);

    if (devices != NULL && device_count > 0 && xgdr_settings.devices[0] != '\0') {
        xhd_explain(why_not, "btl_xgdr_devices is \"%.40s\", which leaves no port; there is %.20s",
                    xgdr_settings.devices, devices[0]->name);
    } else {
        xhd_explain(why_not, "there is no InfiniBand or RoCE device");
    }
    if (devices == NULL) {
        return 0;
    }
    for (int i = 0; i < device_count; i++) {
        int last = devices[i]->transport_type == IBV_TRANSPORT_IB;

        for (int number = 1; number <= last && count < XGDR_MAX_PORTS; number++) {
            count += open_port(&ports[count], devices[i], number, &last, why_not);
        }
    }
    xgdr_ibv.free_device_list(devices);
    return count;
}

struct ibv_ah_attr xgdr_port_route(const xgdr_port_t *port, const xgdr_port_address_t *peer)
{
    struct ibv_ah_attr route = {
        .grh = {.sgid_index = port->address.gid_index,
                .hop_limit = HOP_LIMIT,
                .traffic_class = port->traffic_class},
        .dlid = peer->lid,
        .sl = port->service_level,
        .is_global = xgdr_route_is_global(&port->address, peer),
        .port_num = port->number,
    };

    memcpy(route.grh.dgid.raw, peer->gid, sizeof peer->gid);
    return route;
}
