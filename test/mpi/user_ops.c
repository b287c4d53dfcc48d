/* SPDX-License-Identifier: BSD-3-Clause
 *
 * User ops on derived types. Every scenario is a sweep (support/sweep.h).
 *
 * An element is a row of 32-bit words, which a shape spreads over memory. The oracle works on the
 * bare rows. The op is neither associative nor commutative, so that a result shows the whole tree.
 * Every other call declares it commutative all the same: xhd then cuts the vector, and must still
 * keep the order of the operands.
 */
#include <stdlib.h>
#include <string.h>

#include "support/job.h"
#include "support/sweep.h"

enum {
    WORD = sizeof(uint32_t)
};

enum addressing {
    RELATIVE,
    FROM_BOTTOM, /* the type holds addresses, and the receive buffer is MPI_BOTTOM */
    ALIASED,     /* an in-place call passes the receive buffer twice */
    PREDEFINED,  /* MPI_2INT */
};

/* Word w of element e is at first + w * stride + e * extent. */
struct shape {
    const char *name;
    size_t words;
    MPI_Aint first;
    MPI_Aint stride;
    MPI_Aint lower_bound;
    MPI_Aint extent;
    enum addressing addressing;
};

/* What the running call's op works with. */
static struct shape current;
static MPI_Datatype current_type;
static bool commutative; /* as declared to MPI */

static uint32_t mix(uint32_t left, uint32_t right)
{
    uint32_t sum = left + 3 * right;
    return (sum ^ (sum >> 15)) * 0x9e3779b1U;
}

static MPI_Aint offset_of(const struct shape *shape, size_t word)
{
    size_t words = shape->words;
    return shape->first + (MPI_Aint)(word % words) * shape->stride +
           (MPI_Aint)(word / words) * shape->extent;
}

/* By integer arithmetic, since the base may be MPI_BOTTOM or lie outside any object. */
static uint32_t *word_at(const void *base, MPI_Aint offset)
{
    return (uint32_t *)((uintptr_t)base + (uintptr_t)offset);
}

static void mix_op(void *in, void *in_out, int *count, MPI_Datatype *type)
{
    REQUIRE(*type == current_type, "the op was given another type than the call");
    for (size_t word = 0; word < (size_t)*count * current.words; word++) {
        uint32_t *right = word_at(in_out, offset_of(&current, word));
        *right = mix(*word_at(in, offset_of(&current, word)), *right);
    }
}

static void row_input(const struct reduction *self, int rank, void *elements)
{
    for (size_t i = 0; i < self->count; i++) {
        ((uint32_t *)elements)[i] = (uint32_t)job_random(self->seed, (uint64_t)rank, i);
    }
}

static void row_combine(const struct reduction *self, void *left, const void *right)
{
    for (size_t i = 0; i < self->count; i++) {
        ((uint32_t *)left)[i] = mix(((uint32_t *)left)[i], ((const uint32_t *)right)[i]);
    }
}

static MPI_Datatype commit_type(const struct shape *shape)
{
    if (shape->addressing == PREDEFINED) {
        return MPI_2INT;
    }
    MPI_Datatype row = MPI_DATATYPE_NULL;
    MPI_Datatype moved = MPI_DATATYPE_NULL;
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_hvector((int)shape->words, 1, shape->stride, MPI_INT, &row);
    MPI_Type_create_hindexed_block(1, 1, &shape->first, row, &moved);
    MPI_Type_create_resized(moved, shape->lower_bound, shape->extent, &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&row);
    MPI_Type_free(&moved);
    return type;
}

/* The bytes from the lowest word of a vector to its highest. */
struct span {
    MPI_Aint low;
    size_t bytes;
};

static struct span span_of(const struct shape *shape, size_t words)
{
    MPI_Aint low = shape->first;
    MPI_Aint high = shape->first;
    for (size_t word = 0; word < words; word++) {
        MPI_Aint offset = offset_of(shape, word);
        low = offset < low ? offset : low;
        high = offset > high ? offset : high;
    }
    return (struct span){low, (size_t)(high - low) + WORD};
}

/* The span with `gap` in its gaps. Frees the row; without one, all of the span is a gap. */
static void *spread(const struct shape *shape, size_t words, uint32_t *row, int gap)
{
    struct span span = span_of(shape, words);
    void *image = memset(job_alloc(span.bytes), gap, span.bytes);
    for (size_t word = 0; row && word < words; word++) {
        *word_at(image, offset_of(shape, word) - span.low) = row[word];
    }
    free(row);
    return image;
}

static void call_allreduce(const struct trial *trial, const struct shape *shape, MPI_Aint low,
                           const struct buffer *send, const struct buffer *receive)
{
    current = *shape;
    MPI_Aint origin = shape->addressing == FROM_BOTTOM ? (MPI_Aint)receive->data - low : 0;
    current.first += origin;
    current.lower_bound += origin;
    current_type = commit_type(&current);
    void *to = word_at(receive->data, -low - origin);
    void *from = word_at(send->data, -low - origin);
    if (trial->call.in_place) {
        from = shape->addressing == ALIASED ? to : MPI_IN_PLACE;
    }
    MPI_Op op = MPI_OP_NULL;
    MPI_Op_create(mix_op, commutative, &op);
    MPI_Allreduce(from, to, (int)trial->count, current_type, op, trial->comm);
    MPI_Op_free(&op);
    if (shape->addressing != PREDEFINED) {
        MPI_Type_free(&current_type);
    }
}

static void check_shape(const struct trial *trial, const struct shape *shape)
{
    job_describe("%s type, %scommutative op, %s", shape->name, commutative ? "" : "non-",
                 trial->description);
    size_t words = trial->count * shape->words;
    struct reduction rows = {.extent = WORD,
                             .count = words,
                             .seed = job_random(trial->seed, commutative, 0),
                             .input = row_input,
                             .combine = row_combine,
                             .group = trial->group};
    int send_gap = 0x10 + trial->rank;
    int receive_gap = trial->call.in_place ? send_gap : 0x80 + trial->rank;
    void *input = spread(shape, words, tree_input(&rows, trial->rank), send_gap);
    void *blank = spread(shape, words, NULL, receive_gap);
    void *expected = spread(shape, words, tree_result(&rows, trial->ranks), receive_gap);

    struct span span = span_of(shape, words);
    struct buffer send = buffer_new(trial->call.send, span.bytes, input);
    struct buffer receive =
        buffer_new(trial->call.receive, span.bytes, trial->call.in_place ? input : blank);
    call_allreduce(trial, shape, span.low, &send, &receive);
    buffer_expect(&receive, expected, "result");
    buffer_expect(&send, input, "send buffer");

    buffer_free(&send);
    buffer_free(&receive);
    free(input);
    free(blank);
    free(expected);
}

/* Each shape on all ranks, then a different one on each rank. They must share a signature. */
static void check_shapes(const struct trial *trial, const struct shape *shapes, size_t count)
{
    struct trial fresh = *trial;
    for (size_t i = 0; i < 2 * count; i++) {
        commutative = (i + trial->call.in_place) % 2;
        fresh.seed = job_random(trial->seed, 0, i);
        check_shape(&fresh, &shapes[(i + (i < count ? 0 : (size_t)trial->rank)) % count]);
    }
}

static void check_small(const struct trial *trial)
{
    static const struct shape shapes[] = {
        {"dense", 2, 0, 4, 0, 8, RELATIVE},
        {"gappy", 2, 4, 12, 0, 24, RELATIVE},
        {"predefined", 2, 0, 4, 0, 8, PREDEFINED},
        {"negative lower bound", 2, -24, 16, -32, 40, RELATIVE},
        {"shifted dense", 2, 16, 4, 16, 8, RELATIVE},
        {"swapped", 2, 4, -4, 0, 8, RELATIVE},
        {"trailing gap", 2, 0, 4, 0, 12, RELATIVE},
        {"interleaved", 2, 0, 12, 0, 8, RELATIVE},
        {"descending", 2, 0, 4, 0, -8, RELATIVE},
        {"dense MPI_BOTTOM", 2, 0, 4, 0, 8, FROM_BOTTOM},
        {"gappy MPI_BOTTOM", 2, 0, 8, 0, 20, FROM_BOTTOM},
    };
    check_shapes(trial, shapes, LENGTH(shapes));
}

static void check_odd_sized(const struct trial *trial)
{
    static const struct shape shapes[] = {
        {"dense 77-word", 77, 0, 4, 0, 308, RELATIVE},
        {"gappy 77-word", 77, -100, 8, -104, 700, RELATIVE},
    };
    check_shapes(trial, shapes, LENGTH(shapes));
}

static void check_huge(const struct trial *trial)
{
    static const struct shape shapes[] = {
        {"dense 1 MiB", 1 << 18, 0, 4, 0, 1 << 20, RELATIVE},
        {"gappy 1 MiB", 1 << 18, -8, 8, -8, 2 << 20, RELATIVE},
    };
    check_shapes(trial, shapes, LENGTH(shapes));
}

static void check_empty(const struct trial *trial)
{
    static const struct shape shapes[] = {
        {"empty", 0, 0, 4, 0, 0, RELATIVE},
        {"empty but wide", 0, 0, 4, 0, 8, RELATIVE},
    };
    check_shapes(trial, shapes, LENGTH(shapes));
}

static void check_aliased(const struct trial *trial)
{
    static const struct shape shapes[] = {
        {"aliased dense", 3000, 0, 4, 0, 12000, ALIASED},
        {"aliased gappy", 3000, 8, 8, 0, 24008, ALIASED},
    };
    check_shapes(trial, shapes, LENGTH(shapes));
}

/* The map x -> scale * x + shift. */
struct map {
    int scale;
    int shift;
};

/* The lower rank's map is applied last. */
static void compose_op(void *in, void *in_out, int *count, MPI_Datatype *type)
{
    REQUIRE(*type == MPI_2INT, "the op was given another type than the call");
    const struct map *outer = in;
    struct map *inner = in_out;
    for (int i = 0; i < *count; i++) {
        inner[i] = (struct map){outer[i].scale * inner[i].scale,
                                outer[i].scale * inner[i].shift + outer[i].shift};
    }
}

static void check_composition(const struct trial *trial)
{
    struct map expected = {1, 0};
    for (int rank = 0; rank < trial->ranks; rank++) {
        expected.shift += expected.scale * rank;
        expected.scale *= 2;
    }
    struct reduction reduction = {.type = MPI_2INT, .extent = sizeof(struct map)};
    MPI_Op_create(compose_op, false, &reduction.op);
    trial_check_constant(trial, reduction, &(struct map){2, trial->rank}, &expected);
    MPI_Op_free(&reduction.op);
}

int main(int argc, char **argv)
{
    static const struct check checks[] = {
        {"small", check_small}, {"odd_sized", check_odd_sized}, {"huge", check_huge},
        {"empty", check_empty}, {"aliased", check_aliased},     {"composition", check_composition},
    };
    return sweep_main(argc, argv, checks, LENGTH(checks));
}
