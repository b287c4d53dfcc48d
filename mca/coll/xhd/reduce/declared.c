/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/reduce/declared.h"

#include <stdatomic.h>

/* A process may hold several copies of libxhd, each linked into another library. */
#define MAX_COPIES 8

static const xhd_op_id_t op_ids[XHD_HANDLE_OPS] = {
    [XHD_HANDLE_SUM] = XHD_OP_sum, [XHD_HANDLE_MIN] = XHD_OP_min, [XHD_HANDLE_MAX] = XHD_OP_max};
static const xhd_type_id_t type_ids[XHD_HANDLE_TYPES] = {
    [XHD_HANDLE_FLOAT16] = XHD_TYPE_f16, [XHD_HANDLE_BFLOAT16] = XHD_TYPE_bf16};

/* One thread may declare while others reduce. */
static const xhd_handles_t *_Atomic declared[MAX_COPIES];

static bool replace(const xhd_handles_t *old, const xhd_handles_t *new)
{
    for (int i = 0; i < MAX_COPIES; i++) {
        const xhd_handles_t *expected = old;

        if (atomic_compare_exchange_strong(&declared[i], &expected, new)) {
            return true;
        }
    }
    return false;
}

/* The references keep another op or type from ever having one of these addresses. */
bool xhd_declare(const xhd_handles_t *handles)
{
    if (!replace(NULL, handles)) {
        return false;
    }
    for (int i = 0; i < XHD_HANDLE_OPS; i++) {
        OBJ_RETAIN(handles->ops[i]);
    }
    for (int i = 0; i < XHD_HANDLE_TYPES; i++) {
        OBJ_RETAIN(handles->types[i]);
    }
    return true;
}

void xhd_withdraw(const xhd_handles_t *handles)
{
    if (!replace(handles, NULL)) {
        return;
    }
    for (int i = 0; i < XHD_HANDLE_OPS; i++) {
        ompi_op_t *op = handles->ops[i];

        OBJ_RELEASE(op);
    }
    for (int i = 0; i < XHD_HANDLE_TYPES; i++) {
        ompi_datatype_t *type = handles->types[i];

        OBJ_RELEASE(type);
    }
}

xhd_row_t xhd_declared_row(const ompi_op_t *op, const ompi_datatype_t *type)
{
    for (int copy = 0; copy < MAX_COPIES; copy++) {
        const xhd_handles_t *handles = atomic_load_explicit(&declared[copy], memory_order_acquire);

        for (int i = 0; handles != NULL && i < XHD_HANDLE_OPS; i++) {
            for (int k = 0; handles->ops[i] == op && k < XHD_HANDLE_TYPES; k++) {
                if (handles->types[k] == type) {
                    return (xhd_row_t){op_ids[i], type_ids[k]};
                }
            }
        }
    }
    return (xhd_row_t){XHD_NO_OP, XHD_NO_TYPE};
}
