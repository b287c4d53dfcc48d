/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Each record has a slot, in which its members lie at fixed offsets. A struct's data is 15 bytes,
 * so a cut at a power of two falls inside every one of its members sooner or later.
 */
#include "shape.h"

#include <stdbool.h>
#include <string.h>

#include "job.h"

enum {
    MEMBERS = 4
};

struct shape {
    const char *name;
    size_t slot;
    size_t offsets[MEMBERS];
    ptrdiff_t lower_bound; /* from the address that MPI is given to the block */
    bool one_element;      /* the whole block is a single vector */
    bool backwards;        /* the vector's stride is negative */
    bool from_bottom;      /* MPI is given MPI_BOTTOM */
};

static const struct shape floats = {.name = "floats", .slot = sizeof(float)};
static const struct shape bytes = {.name = "bytes", .slot = 1};

static const size_t member_sizes[MEMBERS] = {sizeof(char), sizeof(double), sizeof(short),
                                             sizeof(int)};

static const struct shape structs[] = {
    {"packed", 15, {0, 1, 9, 11}, .lower_bound = 0},
    {"packed at an offset", 15, {0, 1, 9, 11}, .lower_bound = 40},
    {"contiguous with gaps between", 24, {3, 4, 12, 14}, .lower_bound = 0},
    {"padded", 24, {0, 8, 16, 20}, .lower_bound = 0},
    {"shuffled without gaps", 15, {14, 0, 12, 8}, .lower_bound = 0},
    {"negative lower bound", 32, {29, 16, 10, 0}, .lower_bound = -48},
    {"one vector", 17, {0, 1, 9, 11}, .one_element = true},
    {"one dense vector", 15, {0, 1, 9, 11}, .one_element = true},
    {"one backward vector", 24, {0, 8, 16, 20}, .one_element = true, .backwards = true},
    {"padded from MPI_BOTTOM", 24, {0, 8, 16, 20}, .from_bottom = true},
    {"packed from MPI_BOTTOM", 15, {0, 1, 9, 11}, .from_bottom = true},
};

const struct shape *shape_of(enum record record, uint64_t choice)
{
    if (record == STRUCTS) {
        return &structs[choice % LENGTH(structs)];
    }
    return record == FLOATS ? &floats : &bytes;
}

static bool is_predefined(const struct shape *shape)
{
    return shape == &floats || shape == &bytes;
}

const char *shape_name(const struct shape *shape)
{
    return shape->name;
}

size_t shape_size(const struct shape *shape, size_t count)
{
    return count * (is_predefined(shape) ? shape->slot : structs[0].slot);
}

size_t shape_span(const struct shape *shape, size_t count)
{
    return count * shape->slot;
}

static void write_words(size_t length, uint64_t seed, int id, char *block)
{
    for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
        const uint64_t bits = job_random(seed, (uint64_t)id, at);
        memcpy(block + at, &bits, length - at < sizeof bits ? length - at : sizeof bits);
    }
}

void shape_write(const struct shape *shape, size_t count, size_t per_element, uint64_t seed, int id,
                 char *block)
{
    if (is_predefined(shape)) {
        write_words(count * shape->slot, seed, id, block);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const size_t within = shape->backwards ? i % per_element : 0;
        char *slot =
            block + (shape->backwards ? i + per_element - 1 - 2 * within : i) * shape->slot;
        for (size_t member = 0; member < MEMBERS; member++) {
            uint64_t bits = job_random(seed, (uint64_t)id, i * MEMBERS + member);
            memcpy(slot + shape->offsets[member], &bits, member_sizes[member]);
        }
    }
}

/* Frees the type that it is given. */
static MPI_Datatype resized(MPI_Datatype type, MPI_Aint lower_bound, size_t extent)
{
    MPI_Datatype result = MPI_DATATYPE_NULL;
    MPI_Type_create_resized(type, lower_bound, (MPI_Aint)extent, &result);
    MPI_Type_free(&type);
    return result;
}

static MPI_Datatype record_at(const struct shape *shape, MPI_Aint slot)
{
    MPI_Datatype types[MEMBERS] = {MPI_CHAR, MPI_DOUBLE, MPI_SHORT, MPI_INT};
    MPI_Aint offsets[MEMBERS];
    for (size_t i = 0; i < MEMBERS; i++) {
        offsets[i] = slot + (MPI_Aint)shape->offsets[i];
    }
    MPI_Datatype record = MPI_DATATYPE_NULL;
    MPI_Type_create_struct(MEMBERS, (int[]){1, 1, 1, 1}, offsets, types, &record);
    return resized(record, slot, shape->slot);
}

static MPI_Datatype vector_of(const struct shape *shape, size_t count)
{
    MPI_Aint slot = (MPI_Aint)shape->slot;
    MPI_Datatype record = record_at(shape, shape->backwards ? ((MPI_Aint)count - 1) * slot : 0);
    MPI_Datatype vector = MPI_DATATYPE_NULL;
    MPI_Type_create_hvector((int)count, 1, shape->backwards ? -slot : slot, record, &vector);
    MPI_Type_free(&record);
    return resized(vector, 0, shape_span(shape, count));
}

struct argument shape_argument(const struct shape *shape, size_t count, char *block)
{
    struct argument argument = {block, (int)count, shape == &bytes ? MPI_BYTE : MPI_FLOAT};
    if (is_predefined(shape)) {
        return argument;
    }
    if (shape->one_element) {
        argument.count = 1;
        argument.type = vector_of(shape, count);
    } else if (shape->from_bottom) {
        MPI_Aint address = 0;
        MPI_Get_address(block, &address);
        argument.address = MPI_BOTTOM;
        argument.type = record_at(shape, address);
    } else {
        argument.address = (void *)((intptr_t)block - shape->lower_bound);
        argument.type = record_at(shape, shape->lower_bound);
    }
    MPI_Type_commit(&argument.type);
    return argument;
}

void shape_free_type(MPI_Datatype type)
{
    if (type != MPI_FLOAT && type != MPI_BYTE) {
        MPI_Type_free(&type);
    }
}
