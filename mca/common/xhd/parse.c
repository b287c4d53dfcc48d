/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/common/xhd/parse.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\r\n"
#define DIGITS "0123456789"
#define UNITS "kmg"

/* More would be ambiguous: 1.024 is a thousand and twenty-four to many readers. */
#define MAX_DECIMALS 2

const xhd_word_t xhd_switch_words[] = {XHD_SWITCH_WORDS, {0}};

static const xhd_word_t time_units[] = {{"", 1000},   {"s", 1000},    {"sec", 1000},  {"ms", 1},
                                        {"m", 60000}, {"min", 60000}, {"h", 3600000}, {0}};

static bool is_space(char letter)
{
    return strchr(SPACES, letter) != NULL;
}

char *xhd_trim(char *text)
{
    char *start = text + strspn(text, SPACES), *end = start;

    while (*end != '\0' && !(is_space(end[0]) && end[1] == '#')) {
        end++;
    }
    while (end > start && is_space(end[-1])) {
        end--;
    }
    if (end - start >= 2 && (*start == '"' || *start == '\'') && end[-1] == *start) {
        start++;
        end--;
    }
    memmove(text, start, end - start);
    text[end - start] = '\0';
    return text;
}

static const xhd_word_t *find_word(const xhd_word_t *word, const char *text, size_t length)
{
    for (; word != NULL && word->word != NULL; word++) {
        if (strlen(word->word) == length && strncasecmp(text, word->word, length) == 0) {
            return word;
        }
    }
    return NULL;
}

/* What the suffix multiplies by, or 0 if it is none that we know. */
static int64_t read_unit(const xhd_syntax_t *syntax, const char *suffix)
{
    if (syntax->kind == XHD_DURATION) {
        const xhd_word_t *word = find_word(time_units, suffix, strlen(suffix));

        return word != NULL ? word->value : 0;
    }
    const char *unit = suffix[0] != '\0' ? strchr(UNITS, tolower((unsigned char)suffix[0])) : NULL;

    if (unit == NULL) {
        return suffix[0] == '\0' || strcasecmp(suffix, "b") == 0;
    }
    const char *rest = suffix + 1;
    const bool known = rest[0] == '\0' || strcasecmp(rest, "b") == 0 ||
                       strcasecmp(rest, "i") == 0 || strcasecmp(rest, "ib") == 0;
    return known ? (int64_t)1 << 10 * (unit - UNITS + 1) : 0;
}

/* Not by strtod, which follows the program's locale. */
static bool read_number(const xhd_syntax_t *syntax, const char *text, double *number)
{
    char *end;
    const bool is_hexadecimal = syntax->kind == XHD_NUMBER && strncasecmp(text, "0x", 2) == 0;

    *number = (double)strtoll(text, &end, is_hexadecimal ? 16 : 10);
    if (end == text || syntax->kind == XHD_NUMBER) {
        return end != text && *end == '\0';
    }
    const size_t decimals = *end == '.' ? strspn(end + 1, DIGITS) : 0;

    if (text[0] == '-' || decimals > MAX_DECIMALS) {
        return false;
    }
    if (decimals > 0) {
        *number += (double)strtol(end + 1, &end, 10) / (decimals == 1 ? 10 : 100);
    }
    const int64_t unit = read_unit(syntax, end + strspn(end, SPACES));

    *number *= (double)unit;
    return unit > 1 || (unit == 1 && decimals == 0);
}

static bool read_set(const xhd_word_t *words, const char *text, int64_t *value)
{
    const bool excluding = text[0] == '^';
    int64_t named = 0, every = 0;

    for (const xhd_word_t *word = words; word->word != NULL; word++) {
        every |= word->value;
    }
    text += excluding;
    do {
        text += strspn(text, "," SPACES);
        const size_t length = strcspn(text, "," SPACES);
        const xhd_word_t *word = find_word(words, text, length);

        if (word == NULL) {
            return false;
        }
        named |= word->value;
        text += length;
    } while (text[strspn(text, "," SPACES)] != '\0');
    *value = excluding ? every & ~named : named;
    return true;
}

bool xhd_parse(const xhd_syntax_t *syntax, const char *text, int64_t *value)
{
    const xhd_word_t *word = find_word(syntax->words, text, strlen(text));
    double number;

    if (word != NULL) {
        *value = word->value;
        return true;
    }
    if (syntax->kind == XHD_SET) {
        return read_set(syntax->words, text, value);
    }
    if (syntax->kind == XHD_WORD || !read_number(syntax, text, &number) ||
        number < (double)syntax->least || number > (double)syntax->most) {
        return false;
    }
    *value = (int64_t)(number + (syntax->kind == XHD_DURATION ? 0.5 : 0));
    return true;
}

static void print_size(FILE *stream, const char *before, int64_t bytes)
{
    int unit = 0;

    for (; bytes != 0 && bytes % 1024 == 0 && UNITS[unit] != '\0'; unit++) {
        bytes /= 1024;
    }
    fprintf(stream, "%s%" PRId64 "%.*s", before, bytes, unit > 0, &UNITS[unit > 0 ? unit - 1 : 0]);
}

void xhd_describe_syntax(const xhd_syntax_t *syntax, char *description, size_t room)
{
    memset(description, 0, room);
    FILE *stream = fmemopen(description, room - 1, "w");
    if (stream == NULL) {
        return;
    }
    if (syntax->kind == XHD_SIZE) {
        print_size(stream, "sizes in bytes from ", syntax->least);
        print_size(stream, " to ", syntax->most);
    } else if (syntax->kind == XHD_DURATION) {
        fprintf(stream, "times such as 30, 30s, 500ms or 5min, up to %" PRId64 "h",
                syntax->most / 3600000);
    } else if (syntax->kind == XHD_NUMBER) {
        fprintf(stream, "whole numbers from %" PRId64 " to %" PRId64, syntax->least, syntax->most);
    }
    for (const xhd_word_t *word = syntax->words; word != NULL && word->word != NULL; word++) {
        fprintf(stream, "%s%s", ftell(stream) > 0 ? ", " : "", word->word);
    }
    if (syntax->kind == XHD_SET) {
        fputs(", separated by commas, with one ^ in front to exclude them", stream);
    }
    fclose(stream);
}
