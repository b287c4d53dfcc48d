/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Places the blocks of a buffer, and describes them to MPI.
 */
#include "side.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"

enum order {
    FORWARDS,
    BACKWARDS,
    SHUFFLED,
    ORDERS
};

void side_allocate(struct side *side, struct place place, size_t bytes, bool read_only)
{
    place.sealable = read_only;
    side->buffer = buffer_new(place, bytes, NULL);
    side->image = job_alloc(bytes);
    side->argument.address = side->buffer.data;
}

static size_t span_of(const struct block *block)
{
    return shape_span(block->shape, block->records);
}

/* Sets the offsets, and returns the length of the buffer. Gaps are multiples of `grain`. */
static size_t place_blocks(struct side *side, enum order order, size_t grain, uint64_t seed)
{
    const size_t count = (size_t)side->block_count;
    size_t *shuffled = job_shuffled(count, seed);
    size_t end = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t next[ORDERS] = {i, count - 1 - i, shuffled[i]};
        struct block *block = &side->blocks[next[order]];
        block->offset = end + grain * (job_random(seed, 1, i) % 4);
        end = block->offset + span_of(block);
    }
    free(shuffled);
    return end;
}

/* No one may look at the displacement of an empty block, so it is often far outside the buffer. */
static int displacement_of(const struct block *block, ptrdiff_t real, uint64_t choice)
{
    const int wild[] = {INT_MAX, INT_MIN};
    return block->records == 0 && choice % 4 < LENGTH(wild) ? wild[choice % 4] : (int)real;
}

static void list_counts(struct side *side, size_t grain, size_t origin, uint64_t seed)
{
    const struct block *first = &side->blocks[0];
    side->argument = shape_argument(first->shape, first->records_per_element,
                                    (char *)side->buffer.data + origin);
    for (int i = 0; i < side->block_count; i++) {
        const struct block *block = &side->blocks[i];
        const ptrdiff_t grains = ((ptrdiff_t)block->offset - (ptrdiff_t)origin) / (ptrdiff_t)grain;
        side->counts[i] = (int)(block->records / block->records_per_element) * side->argument.count;
        side->displacements[i] =
            displacement_of(block, grains * side->argument.count, job_random(seed, 2, i));
    }
}

static void list_types(struct side *side, void *origin, uint64_t seed)
{
    side->argument.address = origin;
    side->types = (MPI_Datatype *)job_alloc((size_t)side->block_count * sizeof(MPI_Datatype));
    for (int i = 0; i < side->block_count; i++) {
        const struct block *block = &side->blocks[i];
        struct argument own =
            shape_argument(block->shape, block->records, (char *)side->buffer.data + block->offset);
        MPI_Aint distance = (MPI_Aint)own.address - (MPI_Aint)origin;
        if (distance != (int)distance) {
            /* An address does not fit a displacement, so it goes into the type. */
            MPI_Datatype element = own.type;
            MPI_Type_create_hindexed_block(1, own.count, &distance, element, &own.type);
            MPI_Type_commit(&own.type);
            shape_free_type(element);
            own.count = own.count > 0;
            distance = 0;
        }
        side->types[i] = own.type;
        side->counts[i] = own.count;
        side->displacements[i] = displacement_of(block, distance, job_random(seed, 2, (uint64_t)i));
    }
}

void side_lay_out(struct side *side, enum listing listing, struct place place, bool read_only,
                  uint64_t seed)
{
    const struct block *first = &side->blocks[0];
    if (listing == ONE_COUNT) {
        side_allocate(side, place, place_blocks(side, FORWARDS, 0, seed), read_only);
        side->argument = shape_argument(first->shape, first->records, side->buffer.data);
        return;
    }
    const size_t grain =
        listing == COUNTS ? shape_span(first->shape, first->records_per_element) : 1;
    const bool has_gaps = job_random(seed, 0, 0) % 2;
    const enum order order = job_random(seed, 0, 1) % ORDERS;
    const size_t bytes = place_blocks(side, order, has_gaps ? grain : 0, seed);
    side_allocate(side, place, bytes, read_only);
    side->counts = job_alloc((size_t)side->block_count * sizeof(int));
    side->displacements = job_alloc((size_t)side->block_count * sizeof(int));

    /* The address that MPI gets is at the start, in the middle, or well past the end. */
    const size_t origins[] = {0, 0, bytes / grain / 2 * grain, bytes + 100000 * grain};
    const size_t origin = origins[job_random(seed, 0, 2) % LENGTH(origins)];
    if (listing == COUNTS) {
        list_counts(side, grain, origin, seed);
    } else {
        const bool from_bottom = job_random(seed, 0, 3) % 5 == 0;
        list_types(side, from_bottom ? MPI_BOTTOM : (char *)side->buffer.data + origin, seed);
    }
}

void side_write_block(const struct side *side, const struct block *block, uint64_t seed, int id)
{
    shape_write(block->shape, block->records, block->records_per_element, seed, id,
                side->image + block->offset);
}

void side_store(const struct side *side)
{
    if (side->image) {
        buffer_seal(&side->buffer, false);
        buffer_write(&side->buffer, 0, side->image, side->buffer.bytes);
        buffer_seal(&side->buffer, true);
    }
}

void side_expect(const struct side *side, const char *what)
{
    if (!side->image) {
        return;
    }
    char *found = buffer_fetch(&side->buffer);
    for (int i = 0; i < side->block_count; i++) {
        const struct block *block = &side->blocks[i];
        char name[128];
        snprintf(name, sizeof name, "%s in block %d (%zu records, %s)", what, i, block->records,
                 shape_name(block->shape));
        bytes_expect(found + block->offset, side->image + block->offset, span_of(block), name);
    }
    bytes_expect(found, side->image, side->buffer.bytes, what);
    free(found);
}

void side_print(const struct side *side, const char *what)
{
    printf("rank %d:   %s %p, buffer of %zu bytes at %p\n", job_rank, what, side->argument.address,
           side->buffer.bytes, side->buffer.data);
    for (int i = 0; i < side->block_count; i++) {
        const struct block *block = &side->blocks[i];
        printf("rank %d:     block %d: %zu bytes, %s, at %zu; count %d, displacement %d\n",
               job_rank, i, shape_size(block->shape, block->records), shape_name(block->shape),
               block->offset, side->counts ? side->counts[i] : side->argument.count,
               side->counts ? side->displacements[i] : 0);
    }
}

void side_free_types(const struct side *side)
{
    for (int i = 0; side->types && i < side->block_count; i++) {
        shape_free_type(side->types[i]);
    }
    if (side->blocks && !side->types) {
        shape_free_type(side->argument.type);
    }
}

void side_free(struct side *side)
{
    buffer_free(&side->buffer);
    free(side->image);
    free(side->blocks);
    free(side->counts);
    free(side->displacements);
    free((void *)side->types);
}
