/* SPDX-License-Identifier: BSD-3-Clause */
/* A communicator's module. It costs one allocation until its first call. */
#include "mca/coll/xhd/coll_xhd.h"

#include "ompi/mca/coll/base/coll_base_util.h"

#include "mca/coll/xhd/coll_xhd_selection.h"
#include "mca/coll/xhd/coll_xhd_stock.h"

static void construct(mca_coll_xhd_module_t *module)
{
    module->stream.attached = false;
    module->own_settings = NULL;
    module->persistent = NULL;
    module->persistent_made = 0;
}

static void destruct(mca_coll_xhd_module_t *module)
{
    /* Open MPI destroys the predefined communicators just before it closes the PML. */
    if (module->common.comm == MPI_COMM_SELF) {
        xhd_executors_stop();
        xhd_drain_stop_all();
    }
    xhd_executor_close(&module->executor);
    if (module->persistent != NULL) {
        xhd_executor_close(&module->persistent->executor);
        free(module->persistent);
    }
    free(module->own_settings);
}

static OBJ_CLASS_INSTANCE(mca_coll_xhd_module_t, mca_coll_base_module_t, construct, destruct);

#define TAKE(name, mpi_name)                                          \
    if (mca_coll_xhd_params.collectives >> MCA_COLL_XHD_##name & 1) { \
        XHD_COLL_INSTALL(comm, base, name, mca_coll_xhd_##name);      \
    }

/* Nothing may communicate here. */
static int enable(mca_coll_base_module_t *base, ompi_communicator_t *comm)
{
    mca_coll_xhd_stock_enable((mca_coll_xhd_module_t *)base, comm);
    if (!OMPI_COMM_IS_INTER(comm)) {
        MCA_COLL_XHD_COLLECTIVES(TAKE)
    }
    if (comm == MPI_COMM_SELF && comm->c_coll->coll_reduce_local != NULL &&
        mca_coll_xhd_serves_devices()) {
        XHD_COLL_INSTALL(comm, base, reduce_local, mca_coll_xhd_reduce_local);
    }
    return OMPI_SUCCESS;
}

static int disable(mca_coll_base_module_t *base, ompi_communicator_t *comm)
{
    mca_coll_xhd_stock_disable((mca_coll_xhd_module_t *)base, comm);
    return OMPI_SUCCESS;
}

mca_coll_base_module_t *mca_coll_xhd_comm_query(ompi_communicator_t *comm, int *priority)
{
    const bool is_inter = OMPI_COMM_IS_INTER(comm);
    mca_coll_xhd_module_t *module =
        !is_inter || mca_coll_xhd_report_is_on() || mca_coll_xhd_serves_devices()
            ? OBJ_NEW(mca_coll_xhd_module_t)
            : NULL;

    if (module == NULL) {
        return NULL;
    }

    /* No call has been started on the communicator yet, so all ranks get the same tags. An
     * intercommunicator must reserve none, since only the ranks that report or stage have a module
     * there. */
    module->common = (xhd_comm_common_t){
        comm, is_inter ? 0 : ompi_coll_base_nbc_reserve_tags(comm, XHD_COMM_TAGS), MPI_SUCCESS};
    xhd_executor_init(&module->executor, &module->common, &mca_coll_xhd_params.settings, NULL);
    module->super.coll_module_enable = enable;
    module->super.coll_module_disable = disable;
    *priority = (int)mca_coll_xhd_params.priority;
    return &module->super;
}

#define FIND(name, mpi_name)                                                  \
    if (comm->c_coll->coll_##name == mca_coll_xhd_##name) {                   \
        module = (mca_coll_xhd_module_t *)comm->c_coll->coll_##name##_module; \
    }

/* The list is in the order of priority, from the lowest. */
static mca_coll_xhd_module_t *module_below_wrappers(ompi_communicator_t *comm)
{
    mca_coll_base_avail_coll_t *item;

    OPAL_LIST_FOREACH_REV (item, comm->c_coll->module_list, mca_coll_base_avail_coll_t) {
        if (item->ac_module->coll_module_enable == enable) {
            return (mca_coll_xhd_module_t *)item->ac_module;
        }
        if (!mca_coll_xhd_is_wrapper(item->ac_component_name)) {
            break;
        }
    }
    return NULL;
}

mca_coll_xhd_module_t *mca_coll_xhd_module_of(ompi_communicator_t *comm)
{
    mca_coll_xhd_module_t *module = NULL;

    MCA_COLL_XHD_COLLECTIVES(FIND)
    return module != NULL || OMPI_COMM_IS_INTER(comm) ? module : module_below_wrappers(comm);
}
