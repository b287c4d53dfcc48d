/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The predefined types and the numbers that each is made of. Fortran's default kinds are those of
 * gfortran; predefined_reduction checks each layout against MPI's extent.
 */
#include <limits.h>
#include <wchar.h>

#include "predefined.h"
#include "support/job.h"

#define ONE(handle, family, size) {#handle, handle, NUMBER, {family, size}, {family, 0}}
#define TWO(handle, form, family, size) {#handle, handle, form, {family, size}, {family, size}}
#define WITH_INT(handle, family, size) {#handle, handle, PAIR, {family, size}, {SIGNED, sizeof(int)}}
#define NOT_A_NUMBER(handle) {#handle, handle, OPAQUE, {UNSIGNED, 0}, {UNSIGNED, 0}}

/* The types that MPI makes on request count as predefined. Their handles are filled in later. */
enum { F90_INTEGER, F90_REAL, F90_COMPLEX };

static struct type types[] = {
    [F90_INTEGER] = {"F90 integer", NULL, NUMBER, {SIGNED, 8}, {SIGNED, 0}},
    [F90_REAL] = {"F90 real", NULL, NUMBER, {IEEE, 8}, {IEEE, 0}},
    [F90_COMPLEX] = {"F90 complex", NULL, COMPLEX, {IEEE, 4}, {IEEE, 4}},

    ONE(MPI_CHAR, CHAR_MIN < 0 ? SIGNED : UNSIGNED, 1),
    ONE(MPI_SIGNED_CHAR, SIGNED, 1),
    ONE(MPI_SHORT, SIGNED, sizeof(short)),
    ONE(MPI_INT, SIGNED, sizeof(int)),
    ONE(MPI_LONG, SIGNED, sizeof(long)),
    ONE(MPI_LONG_LONG, SIGNED, sizeof(long long)),
    ONE(MPI_INT8_T, SIGNED, 1),
    ONE(MPI_INT16_T, SIGNED, 2),
    ONE(MPI_INT32_T, SIGNED, 4),
    ONE(MPI_INT64_T, SIGNED, 8),
    ONE(MPI_AINT, SIGNED, sizeof(MPI_Aint)),
    ONE(MPI_OFFSET, SIGNED, sizeof(MPI_Offset)),
    ONE(MPI_COUNT, SIGNED, sizeof(MPI_Count)),
    ONE(MPI_WCHAR, WCHAR_MIN < 0 ? SIGNED : UNSIGNED, sizeof(wchar_t)),
    ONE(MPI_BYTE, UNSIGNED, 1),
    ONE(MPI_UNSIGNED_CHAR, UNSIGNED, 1),
    ONE(MPI_UNSIGNED_SHORT, UNSIGNED, sizeof(short)),
    ONE(MPI_UNSIGNED, UNSIGNED, sizeof(int)),
    ONE(MPI_UNSIGNED_LONG, UNSIGNED, sizeof(long)),
    ONE(MPI_UNSIGNED_LONG_LONG, UNSIGNED, sizeof(long long)),
    ONE(MPI_UINT8_T, UNSIGNED, 1),
    ONE(MPI_UINT16_T, UNSIGNED, 2),
    ONE(MPI_UINT32_T, UNSIGNED, 4),
    ONE(MPI_UINT64_T, UNSIGNED, 8),
    ONE(MPI_C_BOOL, TRUTH, sizeof(bool)),
    ONE(MPI_CXX_BOOL, TRUTH, sizeof(bool)),
    ONE(MPI_FLOAT, IEEE, 4),
    ONE(MPI_DOUBLE, IEEE, 8),
    ONE(MPI_LONG_DOUBLE, LONG_DOUBLE, sizeof(long double)),
    TWO(MPI_C_FLOAT_COMPLEX, COMPLEX, IEEE, 4),
    TWO(MPI_C_DOUBLE_COMPLEX, COMPLEX, IEEE, 8),
    TWO(MPI_C_LONG_DOUBLE_COMPLEX, COMPLEX, LONG_DOUBLE, sizeof(long double)),
    TWO(MPI_CXX_FLOAT_COMPLEX, COMPLEX, IEEE, 4),
    TWO(MPI_CXX_DOUBLE_COMPLEX, COMPLEX, IEEE, 8),
    TWO(MPI_CXX_LONG_DOUBLE_COMPLEX, COMPLEX, LONG_DOUBLE, sizeof(long double)),
    WITH_INT(MPI_2INT, SIGNED, sizeof(int)),
    WITH_INT(MPI_SHORT_INT, SIGNED, sizeof(short)),
    WITH_INT(MPI_LONG_INT, SIGNED, sizeof(long)),
    WITH_INT(MPI_FLOAT_INT, IEEE, 4),
    WITH_INT(MPI_DOUBLE_INT, IEEE, 8),
    WITH_INT(MPI_LONG_DOUBLE_INT, LONG_DOUBLE, sizeof(long double)),
    NOT_A_NUMBER(MPI_PACKED),

    ONE(MPI_CHARACTER, UNSIGNED, 1),
    ONE(MPI_INTEGER, SIGNED, sizeof(MPI_Fint)),
    ONE(MPI_LOGICAL, TRUTH, sizeof(MPI_Fint)),
    ONE(MPI_REAL, IEEE, 4),
    ONE(MPI_DOUBLE_PRECISION, IEEE, 8),
    TWO(MPI_COMPLEX, COMPLEX, IEEE, 4),
    TWO(MPI_DOUBLE_COMPLEX, COMPLEX, IEEE, 8),
    TWO(MPI_2INTEGER, PAIR, SIGNED, sizeof(MPI_Fint)),
    TWO(MPI_2REAL, PAIR, IEEE, 4),
    TWO(MPI_2DOUBLE_PRECISION, PAIR, IEEE, 8),
    NOT_A_NUMBER(MPI_2COMPLEX),
    NOT_A_NUMBER(MPI_2DOUBLE_COMPLEX),
#ifdef MPI_INTEGER8
    ONE(MPI_INTEGER1, SIGNED, 1),
    ONE(MPI_INTEGER2, SIGNED, 2),
    ONE(MPI_INTEGER4, SIGNED, 4),
    ONE(MPI_INTEGER8, SIGNED, 8),
    ONE(MPI_LOGICAL1, TRUTH, 1),
    ONE(MPI_LOGICAL2, TRUTH, 2),
    ONE(MPI_LOGICAL4, TRUTH, 4),
    ONE(MPI_LOGICAL8, TRUTH, 8),
    ONE(MPI_REAL4, IEEE, 4),
    ONE(MPI_REAL8, IEEE, 8),
    TWO(MPI_COMPLEX8, COMPLEX, IEEE, 4),
    TWO(MPI_COMPLEX16, COMPLEX, IEEE, 8),
#endif
#ifdef MPI_INTEGER16
    NOT_A_NUMBER(MPI_INTEGER16),
#endif
#ifdef MPI_REAL16
    ONE(MPI_REAL16, IEEE, 16),
    TWO(MPI_COMPLEX32, COMPLEX, IEEE, 16),
#endif
    {0},
};

const struct type *predefined_types(void)
{
    if (!types[F90_INTEGER].handle) {
        MPI_Type_create_f90_integer(18, &types[F90_INTEGER].handle);
        MPI_Type_create_f90_real(15, MPI_UNDEFINED, &types[F90_REAL].handle);
        MPI_Type_create_f90_complex(6, MPI_UNDEFINED, &types[F90_COMPLEX].handle);
    }
    return types;
}

size_t predefined_second_offset(const struct type *type)
{
    return type->first.size > type->second.size ? type->first.size : type->second.size;
}
