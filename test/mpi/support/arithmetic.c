/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The reductions of arithmetic.h, each once for the oracle and, if it is a user op, once for MPI.
 */
#include "arithmetic.h"

#include <stdlib.h>
#include <string.h>

#include "job.h"

static const char *const names[] = {
    [FLOAT_SUM] = "sum", [INT_MAXIMUM] = "max", [INT_MINIMUM] = "min",
    [AFFINE] = "affine", [TANGLED] = "tangled", [SLICED] = "sliced"};

/* By rank in MPI_COMM_WORLD, a hash of the host's name. */
static uint64_t *hosts;

struct map {
    uint32_t gap, factor, other_gap, term;
};

enum arithmetic arithmetic_parse(const char *name)
{
    for (size_t i = 0; i < LENGTH(names); i++) {
        if (strcmp(name, names[i]) == 0) {
            return (enum arithmetic)i;
        }
    }
    job_fail(__FILE__, __LINE__, "'%s' is not sum, max, min, affine, tangled or sliced", name);
}

const char *arithmetic_name(enum arithmetic arithmetic)
{
    return names[arithmetic];
}

bool arithmetic_has_user_op(enum arithmetic arithmetic)
{
    return arithmetic == AFFINE || arithmetic == TANGLED || arithmetic == SLICED;
}

bool arithmetic_has_derived_type(enum arithmetic arithmetic)
{
    return arithmetic == AFFINE || arithmetic == SLICED;
}

static void random_words(const struct reduction *self, int rank, void *elements)
{
    for (size_t i = 0; i < self->count * self->extent / sizeof(uint32_t); i++) {
        /* An even factor would wipe out the low bits of what came before it. */
        ((uint32_t *)elements)[i] = (uint32_t)job_random(self->seed, (uint64_t)rank, i) | 1;
    }
}

static void keep_extreme(const struct reduction *self, void *left, const void *right)
{
    int *kept = left;
    const int *other = right;
    for (size_t i = 0; i < self->count; i++) {
        if (self->op == MPI_MAX ? other[i] > kept[i] : other[i] < kept[i]) {
            kept[i] = other[i];
        }
    }
}

static void compose(const struct map *left, const struct map *right, struct map *out, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        out[i].term = right[i].factor * left[i].term + right[i].term;
        out[i].factor = right[i].factor * left[i].factor;
    }
}

static void compose_for_tree(const struct reduction *self, void *left, const void *right)
{
    compose(left, right, left, self->count);
}

static void compose_for_mpi(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    compose(left, right, right, (size_t)*count);
}

static bool is_gap_of_map(const struct reduction *self, size_t byte)
{
    (void)self;
    return byte / sizeof(uint32_t) % 2 == 0;
}

static MPI_Datatype type_of_map(void)
{
    MPI_Datatype members = MPI_DATATYPE_NULL;
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Aint offsets[] = {offsetof(struct map, factor), offsetof(struct map, term)};
    MPI_Type_create_hindexed_block(LENGTH(offsets), 1, offsets, MPI_UINT32_T, &members);
    MPI_Type_create_resized(members, 0, sizeof(struct map), &type);
    MPI_Type_free(&members);
    MPI_Type_commit(&type);
    return type;
}

static void tangle(const uint32_t *left, const uint32_t *right, uint32_t *out, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        out[i] = (uint32_t)job_random(0, left[i], right[i]);
    }
}

static void tangle_for_tree(const struct reduction *self, void *left, const void *right)
{
    tangle(left, right, left, self->count);
}

static void tangle_for_mpi(void *left, void *right, int *count, MPI_Datatype *type)
{
    REQUIRE(*type == MPI_UINT32_T, "the user op was given another type");
    tangle(left, right, right, (size_t)*count);
}

/* Each field of the result depends on the other field too, so an element cut in two shows. */
static void tangle_maps(const struct map *left, const struct map *right, struct map *out,
                        size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t bits =
            job_random(job_random(0, left[i].factor, left[i].term), right[i].factor, right[i].term);
        out[i].factor = (uint32_t)bits;
        out[i].term = (uint32_t)(bits >> 32);
    }
}

static void tangle_maps_for_tree(const struct reduction *self, void *left, const void *right)
{
    tangle_maps(left, right, left, self->count);
}

static void tangle_maps_for_mpi(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    tangle_maps(left, right, right, (size_t)*count);
}

struct reduction arithmetic_reduction(enum arithmetic arithmetic, size_t count, uint64_t seed)
{
    struct reduction reduction = tree_float_sum(count, seed);
    if (arithmetic == FLOAT_SUM) {
        return reduction;
    }
    reduction.input = random_words;
    if (arithmetic_has_derived_type(arithmetic)) {
        reduction.type = type_of_map();
        reduction.extent = sizeof(struct map);
        reduction.is_gap = is_gap_of_map;
    }
    if (arithmetic == AFFINE) {
        reduction.combine = compose_for_tree;
        MPI_Op_create(compose_for_mpi, 0, &reduction.op);
    } else if (arithmetic == SLICED) {
        reduction.combine = tangle_maps_for_tree;
        MPI_Op_create(tangle_maps_for_mpi, 1, &reduction.op);
    } else if (arithmetic == TANGLED) {
        reduction.type = MPI_UINT32_T;
        reduction.combine = tangle_for_tree;
        MPI_Op_create(tangle_for_mpi, 0, &reduction.op);
    } else {
        reduction.type = MPI_INT;
        reduction.op = arithmetic == INT_MAXIMUM ? MPI_MAX : MPI_MIN;
        reduction.combine = keep_extreme;
    }
    return reduction;
}

void arithmetic_find_hosts(void)
{
    char name[MPI_MAX_PROCESSOR_NAME];
    int length = 0;
    MPI_Get_processor_name(name, &length);
    uint64_t hash = 0;
    for (int i = 0; i < length; i++) {
        hash = job_random(hash, 0, (unsigned char)name[i]);
    }
    free(hosts);
    hosts = job_alloc((size_t)job_size * sizeof *hosts);
    for (int step = 0; step < job_size; step++) {
        int from = (job_rank - step + job_size) % job_size;
        MPI_Sendrecv(&hash, 1, MPI_UINT64_T, (job_rank + step) % job_size, 0, &hosts[from], 1,
                     MPI_UINT64_T, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static uint64_t host_of(MPI_Comm comm, int rank)
{
    if (!hosts) {
        return 0;
    }
    MPI_Group own = MPI_GROUP_NULL;
    MPI_Group world = MPI_GROUP_NULL;
    int world_rank = 0;
    MPI_Comm_group(comm, &own);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_translate_ranks(own, 1, &rank, world, &world_rank);
    MPI_Group_free(&own);
    MPI_Group_free(&world);
    return hosts[world_rank];
}

int *arithmetic_groups(enum arithmetic arithmetic, MPI_Comm comm)
{
    int ranks = 0;
    MPI_Comm_size(comm, &ranks);
    long node_size = job_number("node_size", ranks);
    int *group = job_alloc((size_t)ranks * sizeof *group);
    bool consecutive = true;
    for (int rank = 0; rank < ranks; rank++) {
        int neighbours = 0;
        for (int other = 0; other <= rank; other++) {
            if (host_of(comm, other) == host_of(comm, rank) && neighbours++ % node_size == 0) {
                group[rank] = other;
            }
        }
        consecutive = consecutive && (rank == 0 || group[rank] >= group[rank - 1]);
    }
    if (!consecutive && (arithmetic == AFFINE || arithmetic == TANGLED)) {
        free(group);
        return NULL;
    }
    return group;
}
