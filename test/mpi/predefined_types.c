/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The predefined types and the numbers that each is made of. Fortran's default kinds are those of
 * gfortran; predefined_reduction checks each layout against MPI's extent.
 */
#include <limits.h>
#include <wchar.h>

#include "predefined.h"
#include "support/job.h"

#define NAMED(handle) #handle, handle
#define EXTENDED LONG_DOUBLE, sizeof(long double)

/* The types that MPI makes on request count as predefined. Their handles are filled in later. */
enum {
    F90_INTEGER,
    F90_REAL,
    F90_COMPLEX
};

static struct type types[] = {
    [F90_INTEGER] = {"F90 integer", NULL, NUMBER, {SIGNED, 8}, {0}},
    [F90_REAL] = {"F90 real", NULL, NUMBER, {IEEE, 8}, {0}},
    [F90_COMPLEX] = {"F90 complex", NULL, COMPLEX, {IEEE, 4}, {IEEE, 4}},

    {NAMED(MPI_CHAR), NUMBER, {CHAR_MIN < 0 ? SIGNED : UNSIGNED, 1}, {0}},
    {NAMED(MPI_SIGNED_CHAR), NUMBER, {SIGNED, 1}, {0}},
    {NAMED(MPI_SHORT), NUMBER, {SIGNED, sizeof(short)}, {0}},
    {NAMED(MPI_INT), NUMBER, {SIGNED, sizeof(int)}, {0}},
    {NAMED(MPI_LONG), NUMBER, {SIGNED, sizeof(long)}, {0}},
    {NAMED(MPI_LONG_LONG), NUMBER, {SIGNED, sizeof(long long)}, {0}},
    {NAMED(MPI_INT8_T), NUMBER, {SIGNED, 1}, {0}},
    {NAMED(MPI_INT16_T), NUMBER, {SIGNED, 2}, {0}},
    {NAMED(MPI_INT32_T), NUMBER, {SIGNED, 4}, {0}},
    {NAMED(MPI_INT64_T), NUMBER, {SIGNED, 8}, {0}},
    {NAMED(MPI_AINT), NUMBER, {SIGNED, sizeof(MPI_Aint)}, {0}},
    {NAMED(MPI_OFFSET), NUMBER, {SIGNED, sizeof(MPI_Offset)}, {0}},
    {NAMED(MPI_COUNT), NUMBER, {SIGNED, sizeof(MPI_Count)}, {0}},
    {NAMED(MPI_WCHAR), NUMBER, {WCHAR_MIN < 0 ? SIGNED : UNSIGNED, sizeof(wchar_t)}, {0}},
    {NAMED(MPI_BYTE), NUMBER, {UNSIGNED, 1}, {0}},
    {NAMED(MPI_UNSIGNED_CHAR), NUMBER, {UNSIGNED, 1}, {0}},
    {NAMED(MPI_UNSIGNED_SHORT), NUMBER, {UNSIGNED, sizeof(short)}, {0}},
    {NAMED(MPI_UNSIGNED), NUMBER, {UNSIGNED, sizeof(int)}, {0}},
    {NAMED(MPI_UNSIGNED_LONG), NUMBER, {UNSIGNED, sizeof(long)}, {0}},
    {NAMED(MPI_UNSIGNED_LONG_LONG), NUMBER, {UNSIGNED, sizeof(long long)}, {0}},
    {NAMED(MPI_UINT8_T), NUMBER, {UNSIGNED, 1}, {0}},
    {NAMED(MPI_UINT16_T), NUMBER, {UNSIGNED, 2}, {0}},
    {NAMED(MPI_UINT32_T), NUMBER, {UNSIGNED, 4}, {0}},
    {NAMED(MPI_UINT64_T), NUMBER, {UNSIGNED, 8}, {0}},
    {NAMED(MPI_C_BOOL), NUMBER, {TRUTH, sizeof(bool)}, {0}},
    {NAMED(MPI_CXX_BOOL), NUMBER, {TRUTH, sizeof(bool)}, {0}},
    {NAMED(MPI_FLOAT), NUMBER, {IEEE, 4}, {0}},
    {NAMED(MPI_DOUBLE), NUMBER, {IEEE, 8}, {0}},
    {NAMED(MPI_LONG_DOUBLE), NUMBER, {EXTENDED}, {0}},
    {NAMED(MPI_C_FLOAT_COMPLEX), COMPLEX, {IEEE, 4}, {IEEE, 4}},
    {NAMED(MPI_C_DOUBLE_COMPLEX), COMPLEX, {IEEE, 8}, {IEEE, 8}},
    {NAMED(MPI_C_LONG_DOUBLE_COMPLEX), COMPLEX, {EXTENDED}, {EXTENDED}},
    {NAMED(MPI_CXX_FLOAT_COMPLEX), COMPLEX, {IEEE, 4}, {IEEE, 4}},
    {NAMED(MPI_CXX_DOUBLE_COMPLEX), COMPLEX, {IEEE, 8}, {IEEE, 8}},
    {NAMED(MPI_CXX_LONG_DOUBLE_COMPLEX), COMPLEX, {EXTENDED}, {EXTENDED}},
    {NAMED(MPI_2INT), PAIR, {SIGNED, sizeof(int)}, {SIGNED, sizeof(int)}},
    {NAMED(MPI_SHORT_INT), PAIR, {SIGNED, sizeof(short)}, {SIGNED, sizeof(int)}},
    {NAMED(MPI_LONG_INT), PAIR, {SIGNED, sizeof(long)}, {SIGNED, sizeof(int)}},
    {NAMED(MPI_FLOAT_INT), PAIR, {IEEE, 4}, {SIGNED, sizeof(int)}},
    {NAMED(MPI_DOUBLE_INT), PAIR, {IEEE, 8}, {SIGNED, sizeof(int)}},
    {NAMED(MPI_LONG_DOUBLE_INT), PAIR, {EXTENDED}, {SIGNED, sizeof(int)}},
    {NAMED(MPI_PACKED), OPAQUE, {0}, {0}},

    {NAMED(MPI_CHARACTER), NUMBER, {UNSIGNED, 1}, {0}},
    {NAMED(MPI_INTEGER), NUMBER, {SIGNED, sizeof(MPI_Fint)}, {0}},
    {NAMED(MPI_LOGICAL), NUMBER, {TRUTH, sizeof(MPI_Fint)}, {0}},
    {NAMED(MPI_REAL), NUMBER, {IEEE, 4}, {0}},
    {NAMED(MPI_DOUBLE_PRECISION), NUMBER, {IEEE, 8}, {0}},
    {NAMED(MPI_COMPLEX), COMPLEX, {IEEE, 4}, {IEEE, 4}},
    {NAMED(MPI_DOUBLE_COMPLEX), COMPLEX, {IEEE, 8}, {IEEE, 8}},
    {NAMED(MPI_2INTEGER), PAIR, {SIGNED, sizeof(MPI_Fint)}, {SIGNED, sizeof(MPI_Fint)}},
    {NAMED(MPI_2REAL), PAIR, {IEEE, 4}, {IEEE, 4}},
    {NAMED(MPI_2DOUBLE_PRECISION), PAIR, {IEEE, 8}, {IEEE, 8}},
    {NAMED(MPI_2COMPLEX), OPAQUE, {0}, {0}},
    {NAMED(MPI_2DOUBLE_COMPLEX), OPAQUE, {0}, {0}},
#ifdef MPI_INTEGER8
    {NAMED(MPI_INTEGER1), NUMBER, {SIGNED, 1}, {0}},
    {NAMED(MPI_INTEGER2), NUMBER, {SIGNED, 2}, {0}},
    {NAMED(MPI_INTEGER4), NUMBER, {SIGNED, 4}, {0}},
    {NAMED(MPI_INTEGER8), NUMBER, {SIGNED, 8}, {0}},
    {NAMED(MPI_LOGICAL1), NUMBER, {TRUTH, 1}, {0}},
    {NAMED(MPI_LOGICAL2), NUMBER, {TRUTH, 2}, {0}},
    {NAMED(MPI_LOGICAL4), NUMBER, {TRUTH, 4}, {0}},
    {NAMED(MPI_LOGICAL8), NUMBER, {TRUTH, 8}, {0}},
    {NAMED(MPI_REAL4), NUMBER, {IEEE, 4}, {0}},
    {NAMED(MPI_REAL8), NUMBER, {IEEE, 8}, {0}},
    {NAMED(MPI_COMPLEX8), COMPLEX, {IEEE, 4}, {IEEE, 4}},
    {NAMED(MPI_COMPLEX16), COMPLEX, {IEEE, 8}, {IEEE, 8}},
#endif
#ifdef MPI_INTEGER16
    {NAMED(MPI_INTEGER16), OPAQUE, {0}, {0}},
#endif
#ifdef MPI_REAL16
    {NAMED(MPI_REAL16), NUMBER, {IEEE, 16}, {0}},
    {NAMED(MPI_COMPLEX32), COMPLEX, {IEEE, 16}, {IEEE, 16}},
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
