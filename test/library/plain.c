/* SPDX-License-Identifier: BSD-3-Clause
 *
 * libxhd by itself: it needs no plugin, and nothing here is particular to Open MPI.
 */
#include <fenv.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <xhd.h>

#include "oracle.h"
#include "support/job.h"

static MPI_Datatype (*const types[])(void) = {
    [FLOAT16] = xhd_type_float16, [BFLOAT16] = xhd_type_bfloat16};
static MPI_Op (*const ops[])(void) = {[SUM] = xhd_op_sum, [MIN] = xhd_op_min, [MAX] = xhd_op_max};

static pthread_barrier_t together;

static void *get_op(void *op)
{
    pthread_barrier_wait(&together);
    *(MPI_Op *)op = xhd_op_sum();
    return NULL;
}

static void first_use_by_threads(void)
{
    pthread_t threads[8];
    MPI_Op found[LENGTH(threads)];
    pthread_barrier_init(&together, NULL, LENGTH(threads));
    for (size_t i = 0; i < LENGTH(threads); i++) {
        REQUIRE(pthread_create(&threads[i], NULL, get_op, &found[i]) == 0, "no thread");
    }
    for (size_t i = 0; i < LENGTH(threads); i++) {
        pthread_join(threads[i], NULL);
        REQUIRE(found[i] != MPI_OP_NULL && found[i] == xhd_op_sum(), "thread %zu's op differs", i);
    }
}

static void fortran_handles(void)
{
    REQUIRE(MPI_Type_f2c(xhd_type_float16_f()) == xhd_type_float16() &&
                MPI_Type_f2c(xhd_type_bfloat16_f()) == xhd_type_bfloat16() &&
                MPI_Op_f2c(xhd_op_sum_f()) == xhd_op_sum() &&
                MPI_Op_f2c(xhd_op_min_f()) == xhd_op_min() &&
                MPI_Op_f2c(xhd_op_max_f()) == xhd_op_max(),
            "a Fortran handle names something else");
}

/* The library's part runs under a rounding mode that it must ignore, and keep. */
static void reduce_locally(enum half_type type, enum half_op op, uint64_t seed)
{
    static uint16_t left[VALUES], right[VALUES], found[VALUES];
    for (size_t i = 0; i < VALUES; i++) {
        left[i] = i;
        found[i] = right[i] = oracle_partner(formats[type], i, job_random(seed, op, i));
    }
    fesetround(FE_DOWNWARD);
    MPI_Reduce_local(left, found, VALUES, types[type](), ops[op]());
    REQUIRE(fegetround() == FE_DOWNWARD, "the rounding mode was changed");
    fesetround(FE_TONEAREST);
    for (size_t i = 0; i < VALUES; i++) {
        REQUIRE(oracle_normalize(formats[type], found[i]) ==
                    oracle_step(formats[type], op, left[i], right[i]),
                "type %d, op %d: %#x and %#x give %#x", type, op, left[i], right[i], found[i]);
    }
}

static void local_steps(void)
{
    for (int i = 0; i < 4 * HALF_TYPES * HALF_OPS; i++) {
        reduce_locally(i % HALF_TYPES, i / HALF_TYPES % HALF_OPS, i);
    }
}

/* Each value, the midpoint to the next one, and the floats on either side of that midpoint. */
static void convert(struct format format, void (*to_float)(float *, const uint16_t *, size_t),
                    void (*from_float)(uint16_t *, const float *, size_t))
{
    static uint16_t halves[VALUES];
    static float exact[VALUES], floats[VALUES];
    for (size_t i = 0; i < VALUES; i++) {
        halves[i] = i;
    }
    to_float(exact, halves, VALUES);
    for (size_t i = 0; i < VALUES; i++) {
        const double expected = oracle_decode(format, i);
        REQUIRE(isnan(expected) ? isnan(exact[i])
                                : exact[i] == expected && !signbit(exact[i]) == !signbit(expected),
                "%#zx is widened to %a", i, exact[i]);
    }
    for (int kind = 0; kind < 5; kind++) {
        for (size_t i = 0; i < VALUES; i++) {
            const float middle = exact[i] + (exact[i | 1] - exact[i & ~1UL]) / 2;
            const float choices[] = {exact[i], middle, nextafterf(middle, 0),
                                     nextafterf(middle, 2 * middle), 0};
            const uint32_t any = job_random(0, 0, i);
            memcpy(&floats[i], kind < 4 ? (const void *)&choices[kind] : &any, sizeof(float));
        }
        from_float(halves, floats, VALUES);
        for (size_t i = 0; i < VALUES; i++) {
            REQUIRE(oracle_normalize(format, halves[i]) == oracle_encode(format, floats[i]),
                    "%a is narrowed to %#x", floats[i], halves[i]);
        }
    }
}

static void conversions(void)
{
    convert(formats[FLOAT16], xhd_float16_to_float, xhd_float16_from_float);
    convert(formats[BFLOAT16], xhd_bfloat16_to_float, xhd_bfloat16_from_float);
}

/* Small integers, which any order of reduction sums exactly. */
static void rank_sum(void)
{
    for (enum half_type type = FLOAT16; type < HALF_TYPES; type++) {
        uint16_t value = oracle_encode(formats[type], job_rank + 1);
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, types[type](), xhd_op_sum(), MPI_COMM_WORLD);
        REQUIRE(2 * oracle_decode(formats[type], value) == job_size * (job_size + 1), "wrong sum");
    }
}

/* An error handler would end the job. */
static void streams_refused(void)
{
    const MPI_Fint world = MPI_Comm_c2f(MPI_COMM_WORLD);
    REQUIRE(xhd_comm_attach_stream(MPI_COMM_WORLD, NULL) == MPI_ERR_UNSUPPORTED_OPERATION &&
                xhd_comm_detach_stream(MPI_COMM_WORLD) == MPI_ERR_UNSUPPORTED_OPERATION &&
                xhd_comm_attach_stream_f(world, NULL) == MPI_ERR_UNSUPPORTED_OPERATION &&
                xhd_comm_detach_stream_f(world) == MPI_ERR_UNSUPPORTED_OPERATION,
            "a stream was taken without xhd");
    REQUIRE(xhd_comm_attach_stream(MPI_COMM_NULL, NULL) == MPI_ERR_COMM, "MPI_COMM_NULL was taken");
}

static void wrong_type(void)
{
    uint16_t value = 1;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_UINT16_T, xhd_op_max(), MPI_COMM_WORLD);
}

static bool is_dormant(void)
{
    return xhd_type_float16() == MPI_DATATYPE_NULL && xhd_op_sum() == MPI_OP_NULL &&
           xhd_op_sum_f() == -1 && xhd_comm_attach_stream(MPI_COMM_WORLD, NULL) == MPI_ERR_OTHER;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"threads", first_use_by_threads},
        {"fortran_handles", fortran_handles},
        {"local_steps", local_steps},
        {"conversions", conversions},
        {"rank_sum", rank_sum},
        {"streams_refused", streams_refused},
        {"wrong_type", wrong_type},
    };
    const bool before = is_dormant();
    const int status = job_main(argc, argv, scenarios, LENGTH(scenarios));
    if (!before || !is_dormant()) {
        fputs("libxhd acts while MPI does not run\n", stderr);
        return 1;
    }
    return status;
}
