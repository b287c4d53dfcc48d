/* SPDX-License-Identifier: BSD-3-Clause */
/* A communicator's module. It costs one small object until its first allreduce. */
#include "mca/coll/xhd/coll_xhd.h"
#include "mca/coll/xhd/coll_xhd_params.h"

static void construct(mca_coll_xhd_module_t *module)
{
    module->team = NULL;
}

static void destruct(mca_coll_xhd_module_t *module)
{
    xhd_team_destroy(module->team);
}

static OBJ_CLASS_INSTANCE(mca_coll_xhd_module_t, mca_coll_base_module_t, construct, destruct);

/* Nothing may communicate here, and xhd hands no call on, so it saves no other module's function.
 */
static int enable(__attribute__((unused)) mca_coll_base_module_t *module,
                  __attribute__((unused)) ompi_communicator_t *comm)
{
    return OMPI_SUCCESS;
}

mca_coll_base_module_t *mca_coll_xhd_comm_query(ompi_communicator_t *comm, int *priority)
{
    if (OMPI_COMM_IS_INTER(comm)) {
        return NULL;
    }
    mca_coll_xhd_module_t *module = OBJ_NEW(mca_coll_xhd_module_t);
    if (module == NULL) {
        return NULL;
    }
    module->super.coll_module_enable = enable;
    module->super.coll_allreduce = mca_coll_xhd_allreduce;
    *priority = (int)mca_coll_xhd_params.priority;
    return &module->super;
}

int mca_coll_xhd_module_set_up(mca_coll_xhd_module_t *module, ompi_communicator_t *comm)
{
    const int status = mca_coll_xhd_params_compare(comm);

    return status != OMPI_SUCCESS
               ? status
               : xhd_team_create(comm, &mca_coll_xhd_params.engine, &module->team);
}
