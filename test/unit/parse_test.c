/* SPDX-License-Identifier: BSD-3-Clause */
/* Parameter values as people type them. */
#include <stdio.h>

#include "mca/common/xhd/parse.h"
#include "test/unit/unit.h"

#define REFUSED (-99)

static const xhd_word_t automatic[] = {{"auto", -2}, {0}};
static const xhd_syntax_t size = {XHD_SIZE, 0, INT64_C(4) << 30, NULL};
static const xhd_syntax_t number = {XHD_NUMBER, -1, 1000, automatic};
static const xhd_syntax_t span = {XHD_DURATION, 0, 7200000, NULL};
static const xhd_syntax_t on_off = {.kind = XHD_WORD, .words = xhd_switch_words};

TEST(values)
{
    /* clang-format off */
    static const struct {
        const xhd_syntax_t *syntax;
        const char *text;
        int64_t value;
    } cases[] = {
        {&size, "0", 0}, {&size, "0100", 100}, {&size, "100 B", 100}, {&size, "256k", 256 << 10},
        {&size, " 256 KiB\r\n", 256 << 10}, {&size, "2Mb", 2 << 20}, {&size, "1.5m", 3 << 19},
        {&size, "0.25 G", 1 << 28}, {&size, "4g", INT64_C(4) << 30},
        {&size, "64k  # for now", 64 << 10}, {&size, " \"2m\"\t# big", 2 << 20}, {&size, "'8'", 8},
        {&size, "1#2", REFUSED}, {&size, "\"8", REFUSED},
        {&size, "", REFUSED}, {&size, "lots", REFUSED}, {&size, "k", REFUSED},
        {&size, "-1", REFUSED}, {&size, "-0.5k", REFUSED}, {&size, "1.5", REFUSED},
        {&size, "1.024k", REFUSED}, {&size, "1,024", REFUSED}, {&size, "1 024", REFUSED},
        {&size, "5g", REFUSED}, {&size, "2t", REFUSED}, {&size, "1kk", REFUSED},
        {&size, "99999999999999999999999g", REFUSED},
        {&number, "-1", -1}, {&number, "+7 ", 7}, {&number, "AUTO", -2}, {&number, "-2", REFUSED},
        {&number, "1001", REFUSED}, {&number, "1k", REFUSED}, {&number, "2.5", REFUSED},
        {&span, "30", 30000}, {&span, "0.29 S", 290}, {&span, "500ms", 500}, {&span, "5Min", 300000},
        {&span, "1.5h", 5400000}, {&span, "3h", REFUSED}, {&span, "1k", REFUSED},
        {&span, "1.5ms", REFUSED}, {&span, "-1", REFUSED},
        {&on_off, "True", 1}, {&on_off, "\tOFF", 0}, {&on_off, "2", REFUSED},
    };
    /* clang-format on */

    for (size_t i = 0; i < LENGTH(cases); i++) {
        char text[64];
        int64_t value = REFUSED;

        snprintf(text, sizeof text, "%s", cases[i].text);
        if (xhd_parse(cases[i].syntax, xhd_trim(text), &value) != (cases[i].value != REFUSED) ||
            value != cases[i].value) {
            fail_msg("\"%s\" gave %lld", cases[i].text, (long long)value);
        }
    }
}

TEST(sets)
{
    static const xhd_word_t words[] = {{"all", 7}, {"red", 1}, {"red_wine", 2}, {"blue", 4}, {0}};
    static const xhd_word_t valid[] = {{"ALL", 7},       {"red", 1},  {"Blue , RED_wine", 6},
                                       {"red blue,", 5}, {"^red", 6}, {"^ blue,red", 2}};
    static const char *const invalid[] = {"", "^", ",", "re", "red,green", "red,^blue", "1"};
    const xhd_syntax_t set = {.kind = XHD_SET, .words = words};
    int64_t value;

    for (size_t i = 0; i < LENGTH(valid); i++) {
        assert_true(xhd_parse(&set, valid[i].word, &value));
        assert_int_equal(value, valid[i].value);
    }
    for (size_t i = 0; i < LENGTH(invalid); i++) {
        assert_false(xhd_parse(&set, invalid[i], &value));
    }
}

TEST(descriptions)
{
    char valid[120];

    xhd_describe_syntax(&size, valid, sizeof valid);
    assert_string_equal(valid, "sizes in bytes from 0 to 4g");
    xhd_describe_syntax(&number, valid, sizeof valid);
    assert_string_equal(valid, "whole numbers from -1 to 1000, auto");
    xhd_describe_syntax(&on_off, valid, sizeof valid);
    assert_string_equal(valid, "0, 1, false, true, no, yes, off, on");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(values), cmocka_unit_test(sets),
                                       cmocka_unit_test(descriptions)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
