/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The oracle for predefined ops: one element at a time, straight from xhd's rules of arithmetic.
 */
#include "predefined.h"

#include <string.h>

#include "support/job.h"

#define OP(name) [name] = {"MPI_" #name, MPI_##name}

static const struct {
    const char *name;
    MPI_Op handle;
} ops[OPERATIONS] = {
    OP(MAX),  OP(MIN), OP(SUM),  OP(PROD),   OP(LAND),   OP(LOR),     OP(LXOR),
    OP(BAND), OP(BOR), OP(BXOR), OP(MAXLOC), OP(MINLOC), OP(REPLACE), OP(NO_OP),
};

const char *predefined_op_name(enum operation operation)
{
    return ops[operation].name;
}

bool predefined_accepted(struct pairing pairing)
{
    /* Open MPI checks the arguments of an empty call, and then returns by itself. */
    char unused[2];
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    return MPI_Allreduce(&unused[0], &unused[1], 0, pairing.type->handle,
                         ops[pairing.operation].handle, MPI_COMM_SELF) == MPI_SUCCESS;
}

static uint64_t combine_bits(enum operation operation, uint64_t a, uint64_t b)
{
    const uint64_t results[OPERATIONS] = {
        [SUM] = a + b,     [PROD] = a * b, [LAND] = a && b, [LOR] = a || b,
        [LXOR] = !a != !b, [BAND] = a & b, [BOR] = a | b,   [BXOR] = a ^ b,
    };
    return results[operation];
}

static bool beats(enum operation operation, wide a, wide b)
{
    if (__builtin_isnan(a) || __builtin_isnan(b)) {
        return !__builtin_isnan(b);
    }
    return operation == MAX || operation == MAXLOC ? a > b : a < b;
}

static void combine_numbers(struct scalar scalar, enum operation operation, char *left,
                            const char *right)
{
    wide a = scalar_load(scalar, left);
    wide b = scalar_load(scalar, right);
    if (operation == MAX || operation == MIN) {
        scalar_store(scalar, left, beats(operation, a, b) ? a : b);
    } else if (scalar_is_real(scalar)) {
        scalar_store(scalar, left, (operation == SUM ? scalar_add : scalar_multiply)(scalar, a, b));
    } else {
        scalar_store_bits(scalar, left,
                          combine_bits(operation, scalar_load_bits(scalar, left),
                                       scalar_load_bits(scalar, right)));
    }
}

static void combine_two_parts(const struct pairing *pairing, char *left, const char *right)
{
    const struct type *type = pairing->type;
    struct scalar part = type->first;
    size_t second = predefined_second_offset(type);
    wide a[] = {scalar_load(part, left), scalar_load(type->second, left + second)};
    wide b[] = {scalar_load(part, right), scalar_load(type->second, right + second)};
    wide result[2];
    if (type->form == PAIR) {
        bool keep_left = beats(pairing->operation, a[0], b[0]) ||
                         (!beats(pairing->operation, b[0], a[0]) && a[1] < b[1]);
        memcpy(result, keep_left ? a : b, sizeof result);
    } else if (pairing->operation == SUM) {
        result[0] = scalar_add(part, a[0], b[0]);
        result[1] = scalar_add(part, a[1], b[1]);
    } else {
        result[0] =
            scalar_add(part, scalar_multiply(part, a[0], b[0]), -scalar_multiply(part, a[1], b[1]));
        result[1] =
            scalar_add(part, scalar_multiply(part, a[0], b[1]), scalar_multiply(part, a[1], b[0]));
    }
    scalar_store(part, left, result[0]);
    scalar_store(type->second, left + second, result[1]);
}

static bool has_oracle(const struct pairing *pairing)
{
    enum operation operation = pairing->operation;
    switch (pairing->type->form) {
    case NUMBER:
        return operation <= (scalar_is_real(pairing->type->first) ? PROD : BXOR);
    case COMPLEX:
        return operation == SUM || operation == PROD;
    case PAIR:
        return operation == MAXLOC || operation == MINLOC;
    default:
        return false;
    }
}

static void combine(const struct reduction *self, void *left, const void *right)
{
    const struct pairing *pairing = self->context;
    for (size_t at = 0; at < self->count * self->extent; at += self->extent) {
        if (pairing->type->form == NUMBER) {
            combine_numbers(pairing->type->first, pairing->operation, (char *)left + at,
                            (const char *)right + at);
        } else {
            combine_two_parts(pairing, (char *)left + at, (const char *)right + at);
        }
    }
}

static void input(const struct reduction *self, int rank, void *elements)
{
    const struct type *type = ((const struct pairing *)self->context)->type;
    memset(elements, rank + 1, self->count * self->extent); /* marks whose gaps these are */
    for (size_t i = 0; i < self->count; i++) {
        char *element = (char *)elements + i * self->extent;
        char *second = element + predefined_second_offset(type);
        uint64_t theme = job_random(self->seed, UINT64_MAX, i);
        uint64_t random = job_random(self->seed, (uint64_t)rank, 2 * i + 1);
        scalar_invent(type->first, element, theme, job_random(self->seed, (uint64_t)rank, 2 * i));
        if (type->form == COMPLEX) {
            scalar_invent(type->second, second, theme, random);
        } else if (type->form == PAIR) {
            /* Of either sign, out of rank order, and different on every rank. */
            scalar_store(type->second, second, ((int)(random % 200) - 100) * 1024 + rank);
        }
    }
}

static void normalize(const struct reduction *self, void *elements)
{
    const struct type *type = ((const struct pairing *)self->context)->type;
    size_t step = type->form == COMPLEX ? type->first.size : self->extent;
    for (size_t at = 0; at < self->count * self->extent; at += step) {
        char *real = (char *)elements + at;
        scalar_store(type->first, real, scalar_load(type->first, real));
    }
}

static bool is_gap(const struct reduction *self, size_t byte)
{
    const struct type *type = ((const struct pairing *)self->context)->type;
    size_t second = predefined_second_offset(type);
    return byte < second ? byte >= type->first.size : byte >= second + type->second.size;
}

struct reduction predefined_reduction(const struct pairing *pairing, size_t count, uint64_t seed)
{
    const struct type *type = pairing->type;
    REQUIRE(has_oracle(pairing), "Open MPI accepts %s on %s, but the test has no oracle for it",
            ops[pairing->operation].name, type->name);
    size_t extent = predefined_second_offset(type) * (type->form == NUMBER ? 1 : 2);
    MPI_Aint lower_bound = 0;
    MPI_Aint mpi_extent = 0;
    MPI_Type_get_extent(type->handle, &lower_bound, &mpi_extent);
    REQUIRE((size_t)mpi_extent == extent, "%s has an extent of %ld, not %zu", type->name,
            (long)mpi_extent, extent);
    return (struct reduction){.type = type->handle,
                              .op = ops[pairing->operation].handle,
                              .extent = extent,
                              .count = count,
                              .seed = seed,
                              .input = input,
                              .combine = combine,
                              .normalize = scalar_is_real(type->first) ? normalize : NULL,
                              .is_gap = type->form == PAIR ? is_gap : NULL,
                              .context = pairing};
}
