/* SPDX-License-Identifier: BSD-3-Clause */
/* Reducing and converting arrays of 16-bit floats, by the plugin's own rules. */
#include "lib/internal.h"

#include "mca/coll/xhd/reduce/isa.h"

/* MPI promises an op no alignment beyond that of the program's buffers. */
typedef uint16_t unaligned_t __attribute__((aligned(1), may_alias));
typedef void loop_t(void *restrict to, const void *restrict from, size_t count);

#define DEFINE_REDUCTION(op, type, rule)                                                \
    static void op##_##type(void *restrict to, const void *restrict from, size_t count) \
    {                                                                                   \
        const unaligned_t *left = from;                                                 \
        unaligned_t *right = to;                                                        \
        for (size_t i = 0; i < count; i++) {                                            \
            xhd_##type value = left[i];                                                 \
            rule(value, right[i]);                                                      \
            right[i] = value;                                                           \
        }                                                                               \
    }
XHD_HALF_ROWS(DEFINE_REDUCTION)

#define DEFINE_CONVERSION(name, to_type, from_type)                              \
    static void name(void *restrict to, const void *restrict from, size_t count) \
    {                                                                            \
        for (size_t i = 0; i < count; i++) {                                     \
            ((to_type *)to)[i] = xhd_##name(((const from_type *)from)[i]);       \
        }                                                                        \
    }
DEFINE_CONVERSION(f16_narrow, uint16_t, float)
DEFINE_CONVERSION(f16_widen, float, uint16_t)
DEFINE_CONVERSION(bf16_narrow, uint16_t, float)
DEFINE_CONVERSION(bf16_widen, float, uint16_t)

/* The program's rounding and flushing of denormals must not change a bit. */
static __attribute__((noinline)) void run(loop_t *loop, void *to, const void *from, size_t count)
{
    const unsigned long modes = xhd_float_modes();

    if (modes & XHD_ODD_FLOAT_MODES) {
        xhd_set_float_modes(modes & ~XHD_ODD_FLOAT_MODES);
    }
    loop(to, from, count);
    if (modes & XHD_ODD_FLOAT_MODES) {
        xhd_set_float_modes(modes);
    }
}

void xhd_lib_reduce(int op, int type, const void *left, void *right, size_t count)
{
    static loop_t *const loops[XHD_HANDLE_OPS][XHD_HANDLE_TYPES] = {
        [XHD_HANDLE_SUM] = {sum_f16, sum_bf16},
        [XHD_HANDLE_MIN] = {min_f16, min_bf16},
        [XHD_HANDLE_MAX] = {max_f16, max_bf16},
    };

    run(loops[op][type], right, left, count);
}

void xhd_float16_from_float(uint16_t *to, const float *from, size_t count)
{
    run(f16_narrow, to, from, count);
}

void xhd_float16_to_float(float *to, const uint16_t *from, size_t count)
{
    run(f16_widen, to, from, count);
}

void xhd_bfloat16_from_float(uint16_t *to, const float *from, size_t count)
{
    run(bf16_narrow, to, from, count);
}

void xhd_bfloat16_to_float(float *to, const uint16_t *from, size_t count)
{
    run(bf16_widen, to, from, count);
}
