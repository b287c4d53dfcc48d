/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Every vector kernel of every instruction set that this CPU has gives the bits of the table's rule
 * applied one element at a time, at any length and alignment, and writes nothing else. Whether the
 * rules themselves are right is for the MPI tests, which have an oracle of their own.
 */
#include "mca/coll/xhd/reduce/isa.h"
#include "test/unit/unit.h"

#define ROOM 1024
#define UNTOUCHED 0x5a

#define DEFINE_REFERENCE(op, type, rule) XHD_DEFINE_ELEMENTWISE(op##_##type, xhd_##type, rule)
XHD_VECTOR_ROWS(DEFINE_REFERENCE)

static const struct row {
    const char *name;
    xhd_op_id_t op;
    xhd_type_id_t type;
    size_t size;
    xhd_host_kernel_t *reference;
} rows[] = {
#define ROW(op, type, rule) \
    {#op " " #type, XHD_OP_##op, XHD_TYPE_##type, sizeof(xhd_##type), op##_##type},
    XHD_VECTOR_ROWS(ROW)};

/* Random words with zeroes and ties among them. Clearing the second bit of every 16 rules out
 * NaNs, whose payloads may differ; the tiny values that remain make denormal products. */
static void fill(uint64_t *seed, char *data, const char *twin)
{
    for (size_t at = 0; at < ROOM / 2; at += sizeof(uint64_t)) {
        const int kind = random_below(seed, 8);
        uint64_t words = kind == 0 ? 0 : scramble(++*seed) & ~UINT64_C(0x4000400040004000);

        if (kind > 3) {
            words |= UINT64_C(0x3f0000003f000000);
        }
        memcpy(data + at, kind == 1 && twin != NULL ? twin + at : (char *)&words, sizeof words);
    }
}

static void check(const struct row *row, xhd_host_kernel_t *kernel, uint64_t *seed)
{
    _Alignas(64) char left[ROOM], right[ROOM], outputs[2][ROOM], expected[2][ROOM];
    const size_t bytes = row->size * random_below(seed, ROOM / 2 / row->size);
    const int shift = random_below(seed, 2) ? 16 * random_below(seed, 4) : random_below(seed, 64);
    const int echo_shift = random_below(seed, 64), input_shift = random_below(seed, 64);
    const bool echoes = random_below(seed, 2), in_place = random_below(seed, 2);

    fill(seed, left + input_shift, NULL);
    fill(seed, right, left + input_shift);
    memset(outputs, UNTOUCHED, sizeof outputs);
    memset(expected, UNTOUCHED, sizeof expected);
    row->reference(left + input_shift, right, expected[0] + shift,
                   echoes ? expected[1] + echo_shift : NULL, bytes, false);

    kernel(in_place ? memcpy(outputs[0] + shift, left + input_shift, bytes) : left + input_shift,
           right, outputs[0] + shift, echoes ? outputs[1] + echo_shift : NULL, bytes,
           random_below(seed, 2));
    xhd_end_streaming();
    if (memcmp(outputs, expected, sizeof outputs) != 0) {
        fail_msg("%s, %zu bytes at offset %d", row->name, bytes, shift);
    }
}

TEST(instruction_sets_give_the_same_bits)
{
    uint64_t seed = 1;

    assert_non_null(xhd_isa_kernels(XHD_ISA_BASELINE));
    for (xhd_isa_t isa = XHD_ISA_AVX512; isa <= XHD_ISA_BASELINE; isa++) {
        const xhd_host_kernels_t *set = xhd_isa_kernels(isa);

        for (size_t i = 0; set != NULL && i < LENGTH(rows) * 300; i++) {
            const struct row *row = &rows[i % LENGTH(rows)];

            check(row, set->kernels[row->op][row->type], &seed);
        }
    }
}

TEST(copies_are_exact)
{
    uint64_t seed = 2;

    for (int trial = 0; trial < 6000; trial++) {
        const xhd_host_kernels_t *set = xhd_isa_kernels(XHD_ISA_AVX512 + trial % 3);
        const int bytes = random_below(&seed, ROOM / 2), shift = random_below(&seed, 64);
        char from[ROOM], to[ROOM] = {0}, expected[ROOM] = {0};

        if (set != NULL) {
            fill(&seed, from, NULL);
            memcpy(expected + shift, from, bytes);
            (trial / 2 % 2 ? set->take : set->copy)(to + shift, from, bytes, trial % 2);
            xhd_end_streaming();
            assert_memory_equal(to, expected, ROOM);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(instruction_sets_give_the_same_bits),
        cmocka_unit_test(copies_are_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
