/* SPDX-License-Identifier: BSD-3-Clause */
/* Values of parameters, as people type them: in any letter case, with spaces, as 256k or 1.5 MiB.
 */
#ifndef XHD_COMMON_PARSE_H
#define XHD_COMMON_PARSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const char *word;
    int64_t value;
} xhd_word_t;

/* clang-format off */
#define XHD_SWITCH_WORDS \
    {"0", 0}, {"1", 1}, {"false", 0}, {"true", 1}, {"no", 0}, {"yes", 1}, {"off", 0}, {"on", 1}
/* clang-format on */

extern const xhd_word_t xhd_switch_words[];

typedef struct {
    enum {
        XHD_WORD,
        XHD_NUMBER,
        XHD_SIZE,     /* bytes; k, m and g are powers of 1024, also when written kB or KiB */
        XHD_DURATION, /* milliseconds, from seconds or a number with ms, s, min or h */
        XHD_SET /* words with commas between, whose values are bits; ^ in front takes the others */
    } kind;
    int64_t least, most;     /* below 2^53 */
    const xhd_word_t *words; /* valid besides numbers; ends with a NULL word; may be NULL */
} xhd_syntax_t;

/* Removes, in place, what a parameter file leaves around a value: white space, quotes, a comment.
 */
char *xhd_trim(char *text);

/* Takes trimmed text. Writes *value only on success. */
bool xhd_parse(const xhd_syntax_t *syntax, const char *text, int64_t *value);

/* Completes the sentence "valid values are ...". */
void xhd_describe_syntax(const xhd_syntax_t *syntax, char *description, size_t room);

#endif
