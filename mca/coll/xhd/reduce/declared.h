/* SPDX-License-Identifier: BSD-3-Clause */
/* The user-defined ops and datatypes that libxhd has declared to be rows of the table. */
#ifndef XHD_REDUCE_DECLARED_H
#define XHD_REDUCE_DECLARED_H

#include "ompi_config.h"

#include "ompi/op/op.h"

#include "mca/coll/xhd/reduce/table.h"
#include "mca/common/xhd/extension.h"

/* As in xhd_extension_t. */
bool xhd_declare(const xhd_handles_t *handles);
void xhd_withdraw(const xhd_handles_t *handles);

typedef struct {
    xhd_op_id_t op;
    xhd_type_id_t type;
} xhd_row_t;

/* XHD_NO_OP and XHD_NO_TYPE, unless the two were declared together. */
xhd_row_t xhd_declared_row(const ompi_op_t *op, const ompi_datatype_t *type);

#endif
