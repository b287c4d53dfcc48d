/* SPDX-License-Identifier: BSD-3-Clause */
/* The modules and their peers. */
#include "mca/btl/xgdr/btl_xgdr.h"

#include "opal/util/proc.h"

#include "mca/common/xhd/modex.h"
#include "mca/common/xhd/shim.h"

#define SMALL_BYTES 256
#define SMALL_BATCH 256
#define FEWEST_LARGE 4

/* No query tells it. ob1 sends short messages on all rails that have the lowest. */
#define NOMINAL_LATENCY_US 2

/* What a process publishes. */
typedef struct {
    xgdr_port_list_t ports;
    uint64_t uses_rdma;
} card_t;

static card_t own_card;
static mca_btl_base_component_t *component;

static int register_error(mca_btl_base_module_t *btl, mca_btl_base_module_error_cb_fn_t callback)
{
    ((mca_btl_xgdr_module_t *)btl)->on_error = callback;
    return OPAL_SUCCESS;
}

/* ---- Peers ---- */

static bool read_card(opal_proc_t *proc, card_t *card)
{
    if (proc == opal_proc_local_get()) {
        *card = own_card;
        return true;
    }
    return xhd_modex_fetch_record(&component->btl_version, proc->proc_name, card, sizeof *card) &&
           card->ports.count > 0;
}

/* ob1 answers a rendezvous on the module that it came by, so both sides must pair the same rails.
 */
static xgdr_endpoint_t *reach(const mca_btl_xgdr_module_t *module, const card_t *card, int rank)
{
    static bool has_complained;
    xgdr_pair_t pairs[XGDR_MAX_RAILS];
    xhd_reason_t why_not = {"btl_xgdr_rendezvous is copy on one side only"};
    const int count = card->uses_rdma == own_card.uses_rdma
                          ? xgdr_pair_ports(&own_card.ports, &card->ports, pairs, &why_not)
                          : 0;

    if (count == 0 && !has_complained) {
        has_complained = true;
        xhd_error(OPAL_ERR_UNREACH, "cannot connect to rank %d: %s", rank, why_not.text);
    }
    for (int i = 0; i < count; i++) {
        if (&mca_btl_xgdr_modules[pairs[i].mine] == module) {
            return xgdr_endpoint_find(module->rail, &card->ports.ports[pairs[i].theirs], rank);
        }
    }
    return NULL;
}

static int add_procs(mca_btl_base_module_t *btl, size_t count, opal_proc_t **procs,
                     struct mca_btl_base_endpoint_t **endpoints, opal_bitmap_t *reachable)
{
    for (size_t i = 0; i < count; i++) {
        xgdr_endpoint_t *endpoint = NULL;
        card_t card;

        if (read_card(procs[i], &card)) {
            xgdr_lock();
            endpoint = reach((mca_btl_xgdr_module_t *)btl, &card, (int)procs[i]->proc_name.vpid);
            if (endpoint != NULL) {
                endpoint->on_loss = mca_btl_xgdr_lose;
            }
            xgdr_unlock();
        }
        endpoints[i] = (struct mca_btl_base_endpoint_t *)endpoint;
        if (endpoint != NULL && reachable != NULL) {
            opal_bitmap_set_bit(reachable, (int)i);
        }
    }
    return OPAL_SUCCESS;
}

static int del_procs(__attribute__((unused)) mca_btl_base_module_t *btl, size_t count,
                     __attribute__((unused)) opal_proc_t **procs,
                     struct mca_btl_base_endpoint_t **endpoints)
{
    xgdr_lock();
    for (size_t i = 0; i < count; i++) {
        if (endpoints[i] != NULL) {
            ((xgdr_endpoint_t *)endpoints[i])->on_loss = NULL;
        }
    }
    xgdr_unlock();
    return OPAL_SUCCESS;
}

/* ---- Starting and stopping ---- */

/* The rail may serve chunk queues too, so it stays until the component closes. */
static int finalize(__attribute__((unused)) mca_btl_base_module_t *btl)
{
    return OPAL_SUCCESS;
}

static bool start(mca_btl_xgdr_module_t *module, xgdr_rail_t *rail, xhd_reason_t *why_not)
{
    const int large_count = XGDR_MAX(rail->receives.capacity, FEWEST_LARGE);

    *module = (mca_btl_xgdr_module_t){
        .super = {.btl_component = component,
                  .btl_exclusivity = xgdr_settings.exclusivity,
                  .btl_latency = NOMINAL_LATENCY_US,
                  .btl_bandwidth = rail->port->megabits,
                  .btl_add_procs = add_procs,
                  .btl_del_procs = del_procs,
                  .btl_finalize = finalize,
                  .btl_register_error = register_error},
        .rail = rail,
        .small = {.domain = &rail->domain,
                  .access = IBV_ACCESS_LOCAL_WRITE, /* a flush reads into a get's fragment */
                  .record_bytes = sizeof(mca_btl_xgdr_fragment_t),
                  .buffer_bytes = SMALL_BYTES,
                  .batch = SMALL_BATCH},
        .large = {.domain = &rail->domain,
                  .record_bytes = sizeof(mca_btl_xgdr_fragment_t),
                  .buffer_bytes = xgdr_settings.max_send_size,
                  .batch = large_count,
                  .limit = large_count},
    };
    mca_btl_xgdr_offer_sends(module);
    if (own_card.uses_rdma) {
        mca_btl_xgdr_offer_rdma(module);
    }
    if (xgdr_pool_grow(&module->small, why_not) && xgdr_pool_grow(&module->large, why_not)) {
        return true;
    }
    xhd_note("port %s does not carry the PML: %s", rail->port->name, why_not->text);
    xgdr_pool_free(&module->small);
    module->rail = NULL;
    return false;
}

int mca_btl_xgdr_modules_start(mca_btl_base_component_t *owner,
                               mca_btl_base_module_t *started[XGDR_MAX_RAILS])
{
    xgdr_port_list_t *ports = &own_card.ports;
    xgdr_rail_set_t chosen;
    xhd_reason_t why_not;

    xgdr_lock();
    component = owner;
    xgdr_handlers[XGDR_FRAGMENT] = mca_btl_xgdr_receive;
    own_card = (card_t){.uses_rdma = xgdr_settings.rendezvous != XGDR_BY_COPY};

    /* One by one, or the later rails could use up the locked memory that the first one needs. */
    for (int i = 0; i < xgdr_settings.max_rails; i++) {
        xgdr_choose_rails(NULL, i + 1, &chosen, &why_not);
        if (i == (int)chosen.list.count ||
            !start(&mca_btl_xgdr_modules[i], chosen.rails[i], &why_not)) {
            break;
        }
        started[i] = &mca_btl_xgdr_modules[i].super;
        ports->ports[ports->count++] = chosen.list.ports[i];
    }
    xgdr_unlock();

    /* Also without rails, or peers would wait for the card. */
    if (!xhd_modex_publish_record(&component->btl_version, &own_card, sizeof own_card)) {
        return xhd_error(0, "cannot run: its address cannot be published");
    }
    return ports->count > 0 ? (int)ports->count : xhd_error(0, "cannot run: %s", why_not.text);
}

void mca_btl_xgdr_modules_free(void)
{
    for (size_t i = 0; i < own_card.ports.count; i++) {
        xgdr_pool_free(&mca_btl_xgdr_modules[i].small);
        xgdr_pool_free(&mca_btl_xgdr_modules[i].large);
        mca_btl_xgdr_modules[i].rail = NULL;
    }
    own_card.ports.count = 0;
}
