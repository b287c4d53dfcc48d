/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds the row of the table for an MPI op and datatype. */
#include "mca/coll/xhd/reduce/reducer.h"

#include <limits.h>

#include "mca/coll/xhd/reduce/declared.h"
#include "mca/coll/xhd/reduce/device.h"
#include "mca/common/xhd/shim.h"

_Static_assert(sizeof(long) == sizeof(xhd_i64) && sizeof(int) == sizeof(xhd_i32), "LP64");

static const xhd_op_id_t op_ids[OMPI_OP_NUM_OF_TYPES + 1] = {
    [OMPI_OP_MAX] = XHD_OP_max,       [OMPI_OP_MIN] = XHD_OP_min,
    [OMPI_OP_SUM] = XHD_OP_sum,       [OMPI_OP_PROD] = XHD_OP_prod,
    [OMPI_OP_LAND] = XHD_OP_land,     [OMPI_OP_LOR] = XHD_OP_lor,
    [OMPI_OP_LXOR] = XHD_OP_lxor,     [OMPI_OP_BAND] = XHD_OP_band,
    [OMPI_OP_BOR] = XHD_OP_bor,       [OMPI_OP_BXOR] = XHD_OP_bxor,
    [OMPI_OP_MAXLOC] = XHD_OP_maxloc, [OMPI_OP_MINLOC] = XHD_OP_minloc,
};

#define ROW(theirs, ours) [OMPI_OP_BASE_TYPE_##theirs] = XHD_TYPE_##ours

static const xhd_type_id_t type_ids[OMPI_OP_BASE_TYPE_MAX] = {
    ROW(INT8_T, i8),
    ROW(INT16_T, i16),
    ROW(INT32_T, i32),
    ROW(INT64_T, i64),
    ROW(UINT8_T, u8),
    ROW(UINT16_T, u16),
    ROW(UINT32_T, u32),
    ROW(UINT64_T, u64),
    ROW(BOOL, u8),
    ROW(BYTE, u8),
    ROW(FLOAT, f32),
    ROW(DOUBLE, f64),
    ROW(LONG_DOUBLE, flong),
    ROW(REAL16, f128),
    ROW(C_FLOAT_COMPLEX, c32),
    ROW(C_DOUBLE_COMPLEX, c64),
    ROW(C_LONG_DOUBLE_COMPLEX, clong),
    ROW(2INT, i32_i32),
    ROW(FLOAT_INT, f32_i32),
    ROW(SHORT_INT, i16_i32),
    ROW(LONG_INT, i64_i32),
    ROW(DOUBLE_INT, f64_i32),
    ROW(LONG_DOUBLE_INT, flong_i32),
    XHD_IF_LONG(ROW(LONG, i64), ROW(UNSIGNED_LONG, u64), )
        XHD_IF_FLOAT128(ROW(C_FLOAT128_COMPLEX, c128), ) XHD_IF_SHORT_FLOAT(ROW(SHORT_FLOAT, f16))};

#define BY_SIZE(bytes, four, eight) \
    ((bytes) == 4 ? XHD_TYPE_##four : (bytes) == 8 ? XHD_TYPE_##eight : XHD_NO_TYPE)

/* Fortran's default kinds are whatever the compiler of the running Open MPI made them. */
static xhd_type_id_t type_id_by_base_type(int base_type, size_t bytes)
{
    switch (base_type) {
    case OMPI_OP_BASE_TYPE_INTEGER:
        return BY_SIZE(bytes, i32, i64);
    case OMPI_OP_BASE_TYPE_LOGICAL:
        return BY_SIZE(bytes, u32, u64);
    case OMPI_OP_BASE_TYPE_REAL:
    case OMPI_OP_BASE_TYPE_DOUBLE_PRECISION:
        return BY_SIZE(bytes, f32, f64);
    case OMPI_OP_BASE_TYPE_2REAL:
    case OMPI_OP_BASE_TYPE_2DOUBLE_PRECISION:
        return BY_SIZE(bytes / 2, f32_f32, f64_f64);
    case OMPI_OP_BASE_TYPE_2INTEGER:
        return bytes == sizeof(xhd_i32_i32) ? XHD_TYPE_i32_i32 : XHD_NO_TYPE;
    default:
        return type_ids[base_type];
    }
}

static const xhd_type_id_t unsigned_twins[XHD_TYPE_COUNT] = {
    [XHD_TYPE_i8] = XHD_TYPE_u8,
    [XHD_TYPE_i16] = XHD_TYPE_u16,
    [XHD_TYPE_i32] = XHD_TYPE_u32,
    [XHD_TYPE_i64] = XHD_TYPE_u64,
};

/* Open MPI's own classification, except where that would give a wrong result. */
static xhd_type_id_t type_id_of(const ompi_datatype_t *type)
{
    if (!ompi_datatype_is_predefined(type) || ompi_op_ddt_map[type->id] < 0) {
        return XHD_NO_TYPE;
    }
    const xhd_type_id_t id = type_id_by_base_type(ompi_op_ddt_map[type->id], type->super.size);

    switch (id) {
    case XHD_TYPE_i8:
        return CHAR_MIN == 0 && type == MPI_CHAR ? XHD_TYPE_u8 : id;
    case XHD_TYPE_u8: /* only MPI_Type_create_f90_integer makes one that has arguments */
        return type->args != NULL ? XHD_TYPE_i8 : id;
    case XHD_TYPE_u64:
        return type == MPI_OFFSET ? XHD_TYPE_i64 : id;
    case XHD_TYPE_flong:
        return type == &ompi_mpi_real16.dt ? XHD_TYPE_f128 : id;
    case XHD_TYPE_clong:
        return type == &ompi_mpi_complex32.dt ? XHD_TYPE_c128 : id;
    default:
        return id;
    }
}

void xhd_reducer_init(xhd_reducer_t *reducer, const xhd_host_kernels_t *host, ompi_op_t *op,
                      ompi_datatype_t *type)
{
    const xhd_row_t row = OPAL_LIKELY(ompi_op_is_intrinsic(op))
                              ? (xhd_row_t){op_ids[op->op_type], type_id_of(type)}
                              : xhd_declared_row(op, type);
    const xhd_op_id_t op_id = row.op;
    xhd_type_id_t type_id = row.type;

    if (host->kernels[op_id][type_id] == NULL && unsigned_twins[type_id] != XHD_NO_TYPE) {
        type_id = unsigned_twins[type_id];
    }
    *reducer = (xhd_reducer_t){.op = op,
                               .type = type,
                               .host = host,
                               .host_kernel = host->kernels[op_id][type_id],
                               .device_kernel = &xhd_device_kernels[op_id][type_id]};
    if (reducer->host_kernel == NULL) {
        reducer->host_kernel = xhd_scalar_kernels.kernels[op_id][type_id];
        reducer->device_kernel = NULL;
    }
    reducer->signature = reducer->host_kernel != NULL
                             ? 2 * ((uint64_t)op_id * XHD_TYPE_COUNT + type_id)
                             : 1 + 2 * (ompi_op_is_commute(op) + 2 * type->super.size);
}
