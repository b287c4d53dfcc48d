/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Predefined ops on predefined types. Every scenario is a sweep (support/sweep.h), and each rank
 * prints how many calls it made, and how many of those xhd has a device kernel for.
 *
 *   flush=1  sets flush-to-zero and upward rounding during each call
 *   skew=1   puts the buffers as far off a cache line as the type's own alignment allows
 */
#include <fenv.h>
#include <stdio.h>
#include <string.h>

#include "predefined.h"
#include "support/job.h"
#include "support/sweep.h"

#ifdef __x86_64__
#include <xmmintrin.h>
enum {
    FLUSH_TO_ZERO = 0x8040,
    EXCEPTION_FLAGS = 0x3f
};
#define GET_CONTROL() _mm_getcsr()
#define SET_CONTROL(bits) _mm_setcsr(bits)
#else
enum {
    FLUSH_TO_ZERO = 1 << 24,
    EXCEPTION_FLAGS = 0
};
#define GET_CONTROL() __builtin_aarch64_get_fpcr()
#define SET_CONTROL(bits) __builtin_aarch64_set_fpcr(bits)
#endif

enum {
    LONGEST_ELEMENT = 32
};

static int calls;
static int calls_with_kernel;

static int allreduce_flushing(const void *send, void *receive, int count, MPI_Datatype type,
                              MPI_Op op, MPI_Comm comm)
{
    unsigned usual = GET_CONTROL();
    fesetround(FE_UPWARD);
    unsigned odd = GET_CONTROL() | FLUSH_TO_ZERO;
    SET_CONTROL(odd);
    int status = MPI_Allreduce(send, receive, count, type, op, comm);
    unsigned after = GET_CONTROL();
    REQUIRE(fegetround() == FE_UPWARD, "the caller's rounding was changed");
    fesetround(FE_TONEAREST);
    SET_CONTROL(usual);
    REQUIRE((after | EXCEPTION_FLAGS) == (odd | EXCEPTION_FLAGS),
            "the caller's floating-point mode became %#x", after);
    return status;
}

/* The reduction for a call that is about to be made. */
static struct reduction prepare(const struct trial *trial, const struct pairing *pairing)
{
    const struct type *type = pairing->type;
    job_describe("%s on %s, %s", predefined_op_name(pairing->operation), type->name,
                 trial->description);
    bool gaps = type->form == PAIR && type->first.size != type->second.size;
    calls_with_kernel += !gaps && type->first.size <= 8;
    calls++;
    struct reduction reduction =
        predefined_reduction(pairing, trial->count, job_random(trial->seed, 0, (uint64_t)calls));
    reduction.group = trial->group;
    return reduction;
}

static void check_every_pairing(const struct trial *trial)
{
    for (const struct type *type = predefined_types(); type->name; type++) {
        struct call call = trial->call;
        call.allreduce = job_number("flush", 0) ? allreduce_flushing : NULL;
        if (job_number("skew", 0)) {
            call.send.offset = predefined_second_offset(type);
            call.receive.offset = call.send.offset * (trial->rank % 2 ? 1 : 3);
        }
        for (int operation = 0; operation < OPERATIONS; operation++) {
            struct pairing pairing = {type, (enum operation)operation};
            if (predefined_accepted(pairing)) {
                struct reduction reduction = prepare(trial, &pairing);
                tree_check(&reduction, call, trial->comm);
            }
        }
    }
}

static void check_wrapping(const struct trial *trial)
{
    const struct type *type = predefined_types();
    while (type->handle != MPI_UINT8_T) {
        type++;
    }
    struct pairing pairing = {type, SUM};
    trial_check_constant(trial, prepare(trial, &pairing), &(uint8_t){200}, &(uint8_t){144});
}

/* All ones are the greatest value of an unsigned type, and less than 0 in a signed one. */
static void check_signedness(const struct trial *trial)
{
    const uint64_t zero = 0;
    const uint64_t ones = UINT64_MAX;
    for (const struct type *type = predefined_types(); type->name; type++) {
        enum family family = type->first.family;
        for (int operation = MAX; operation <= MIN; operation++) {
            struct pairing pairing = {type, (enum operation)operation};
            if (family <= UNSIGNED && predefined_accepted(pairing)) {
                trial_check_constant(trial, prepare(trial, &pairing),
                                     trial->rank % 2 ? &ones : &zero,
                                     (operation == MAX) == (family == UNSIGNED) ? &ones : &zero);
            }
        }
    }
}

static void write_pair(const struct type *type, char *element, int value, int index)
{
    memset(element, 0, LONGEST_ELEMENT);
    scalar_store(type->first, element, value);
    scalar_store(type->second, element + predefined_second_offset(type), index);
}

static void check_maxloc_tie(const struct trial *trial)
{
    const int values[] = {1, 9, 4, 9, 2};
    REQUIRE(trial->ranks == LENGTH(values), "this needs five ranks");
    for (const struct type *type = predefined_types(); type->name; type++) {
        if (type->form == PAIR) {
            char mine[LONGEST_ELEMENT];
            char expected[LONGEST_ELEMENT];
            write_pair(type, mine, values[trial->rank], trial->rank);
            write_pair(type, expected, 9, 1);
            struct pairing pairing = {type, MAXLOC};
            trial_check_constant(trial, prepare(trial, &pairing), mine, expected);
        }
    }
}

int main(int argc, char **argv)
{
    static const struct check checks[] = {
        {"every_pairing", check_every_pairing},
        {"wrapping", check_wrapping},
        {"signedness", check_signedness},
        {"maxloc_tie", check_maxloc_tie},
    };
    int status = sweep_main(argc, argv, checks, LENGTH(checks));
    printf("made: rank=%d calls=%d with_kernel=%d\n", job_rank, calls, calls_with_kernel);
    return status;
}
