/* SPDX-License-Identifier: BSD-3-Clause */
/* The functions that pass a call on to the stock components. They time it for the report, and stage
 * the device buffers that those components cannot take. */
#ifndef MCA_COLL_XHD_STOCK_H
#define MCA_COLL_XHD_STOCK_H

#include "mca/coll/xhd/coll_xhd.h"
#include "mca/common/xhd/caller.h"

/*
 * Creating a communicator makes nonblocking calls on its parent, for one int each, from Open MPI's
 * progress. After MPI_Comm_idup they fall among the program's calls in another order on each rank,
 * so they are left to the stock components. Their shape alone will not do to tell them: a call of
 * the program's that went along would meet one of theirs there, and give a wrong result. For use in
 * an entry function itself.
 */
#define MCA_COLL_XHD_IS_FOR_STOCK(module, name, count, type, comm)     \
    ((count) == 1 && (type) == MPI_INT &&                              \
     ((mca_coll_xhd_module_t *)(module))->stock.coll_##name != NULL && \
     !xhd_is_called_by_binding(__builtin_return_address(0),            \
                               (comm)->c_coll->coll_##name != mca_coll_xhd_##name))

#define MCA_COLL_XHD_DECLARE_STOCK(name, kind)                                                 \
    __typeof__(*((mca_coll_base_comm_coll_t *)NULL)->coll_##name) mca_coll_xhd_stock_##name;   \
    __typeof__(*((mca_coll_base_comm_coll_t *)NULL)->coll_i##name) mca_coll_xhd_stock_i##name; \
    __typeof__(*((mca_coll_base_comm_coll_t *)NULL)                                            \
                    ->coll_##name##_init) mca_coll_xhd_stock_##name##_init;
MCA_COLL_XHD_STOCK_COLLECTIVES(MCA_COLL_XHD_DECLARE_STOCK)

/* Whether this process may have device buffers, and xhd is to do more than time Open MPI's calls.
 */
bool mca_coll_xhd_serves_devices(void);

/* For the module's `enable`: notes the functions of the modules below, and puts these functions in
 * the places of those that are to be timed or staged. Other calls that xhd leaves never come to it.
 */
void mca_coll_xhd_stock_enable(mca_coll_xhd_module_t *module, ompi_communicator_t *comm);

/* May come more than once. */
void mca_coll_xhd_stock_disable(mca_coll_xhd_module_t *module, ompi_communicator_t *comm);

void mca_coll_xhd_stock_close(void);

#endif
