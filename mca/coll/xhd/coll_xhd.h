/* SPDX-License-Identifier: BSD-3-Clause */
/* The component and its per-communicator module, as Open MPI's coll framework sees them. */
#ifndef MCA_COLL_XHD_H
#define MCA_COLL_XHD_H

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/coll.h"

#include "mca/coll/xhd/engine/team.h"

typedef struct {
    mca_coll_base_module_t super;
    xhd_team_t *team; /* made by the first allreduce */
} mca_coll_xhd_module_t;

extern __attribute__((visibility("default"))) mca_coll_base_component_t mca_coll_xhd_component;

mca_coll_base_module_t *mca_coll_xhd_comm_query(ompi_communicator_t *comm, int *priority);

/* Collective. */
int mca_coll_xhd_module_set_up(mca_coll_xhd_module_t *module, ompi_communicator_t *comm);

int mca_coll_xhd_allreduce(const void *send, void *receive, int count, ompi_datatype_t *type,
                           ompi_op_t *op, ompi_communicator_t *comm,
                           mca_coll_base_module_t *module);

#endif
