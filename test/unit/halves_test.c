/* SPDX-License-Identifier: BSD-3-Clause */
/* Every 16-bit float against the edge cases and seeded partners, on each instruction set. */
#include "mca/coll/xhd/reduce/isa.h"
#include "test/library/oracle.h"
#include "test/unit/unit.h"

#define SEEDED_ROUNDS 16

static const xhd_op_id_t op_ids[] = {[SUM] = XHD_OP_sum, [MIN] = XHD_OP_min, [MAX] = XHD_OP_max};
static const xhd_type_id_t type_ids[] = {[FLOAT16] = XHD_TYPE_f16, [BFLOAT16] = XHD_TYPE_bf16};

/* `piece` values to a call: all of them run as vectors, and a few as single elements. */
static void check_kernel(xhd_isa_t isa, enum half_type type, enum half_op op, size_t piece,
                         const uint16_t *left, const uint16_t *right, const uint16_t *expected)
{
    static uint16_t found[VALUES];
    xhd_host_kernel_t *kernel = xhd_isa_kernels(isa)->kernels[op_ids[op]][type_ids[type]];

    memset(found, 0x5a, sizeof found);
    for (size_t i = 0; i < VALUES; i += piece) {
        kernel((const char *)(left + i), (const char *)(right + i), (char *)(found + i), NULL,
               piece * sizeof *found, false);
    }
    for (size_t i = 0; i < VALUES; i++) {
        if (oracle_normalize(formats[type], found[i]) != expected[i]) {
            fail_msg("set %d, type %d, op %d, pieces of %zu: %#x and %#x give %#x, not %#x", isa,
                     type, op, piece, left[i], right[i], found[i], expected[i]);
        }
    }
}

static void check_ops(enum half_type type, const uint16_t *left, const uint16_t *right)
{
    static uint16_t expected[VALUES];

    for (enum half_op op = SUM; op < HALF_OPS; op++) {
        for (size_t i = 0; i < VALUES; i++) {
            expected[i] = oracle_step(formats[type], op, left[i], right[i]);
        }
        for (xhd_isa_t isa = XHD_ISA_AVX512; isa <= XHD_ISA_BASELINE; isa++) {
            if (xhd_isa_kernels(isa) != NULL) {
                check_kernel(isa, type, op, VALUES, left, right, expected);
                check_kernel(isa, type, op, 4, left, right, expected);
            }
        }
    }
}

/* Every value is on the left, so the edges meet each other on both sides. */
TEST(kernels_agree_with_the_oracle)
{
    static uint16_t all[VALUES], partners[VALUES];
    uint64_t seed = 0;

    for (enum half_type type = FLOAT16; type < HALF_TYPES; type++) {
        for (unsigned round = 0; round < EDGES + SEEDED_ROUNDS; round++) {
            for (size_t i = 0; i < VALUES; i++) {
                all[i] = i;
                partners[i] = round < EDGES ? oracle_edge(formats[type], round)
                                            : oracle_partner(formats[type], i, scramble(++seed));
            }
            check_ops(type, all, partners);
        }
    }
}

TEST(the_oracle_knows_the_formats)
{
    const struct format f16 = formats[FLOAT16], bf16 = formats[BFLOAT16];

    assert_true(oracle_decode(f16, 0x7bff) == 65504 && oracle_decode(f16, 1) == 0x1p-24);
    assert_true(oracle_decode(bf16, 0xc049) == -3.140625 && oracle_decode(bf16, 1) == 0x1p-133);
    assert_int_equal(oracle_encode(f16, 65519), 0x7bff);
    assert_int_equal(oracle_encode(f16, 65520), 0x7c00);
    assert_int_equal(oracle_encode(f16, 2049), 0x6800);
    assert_int_equal(oracle_encode(f16, 2051), 0x6802);
    assert_int_equal(oracle_encode(f16, -0x1p-25), 0x8000);
    assert_int_equal(oracle_encode(bf16, 257), 0x4380);
    assert_int_equal(oracle_encode(bf16, 259), 0x4382);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_oracle_knows_the_formats),
        cmocka_unit_test(kernels_agree_with_the_oracle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
