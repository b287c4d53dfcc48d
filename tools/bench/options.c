/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Parses and checks the command line of xhd-bench.
 */
#include "options.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "xhd_config.h"

static const char help[] =
    "Usage: mpirun -np N xhd-bench [OPTION]...\n"
    "Times a collective and checks its result at every size. After a warm-up each call is timed\n"
    "alone between barriers; a row gives the mean over the calls and then over the ranks.\n"
    "algbw and busbw are the algorithm and bus bandwidth as nccl-tests defines them, in GB/s.\n"
    "\n"
    "  -C, --collective NAME allreduce (default), reduce, reduce_scatter, reduce_scatter_block,\n"
    "                        allgather, bcast, alltoall or barrier; one of these after an i, or\n"
    "                        allreduce_init, timed as start plus wait; or all of these. The root\n"
    "                        is rank 0. Also dup_allreduce, on a communicator made and freed for\n"
    "                        each call, and copy, in which each rank only copies its vector\n"
    "  -s, --sizes MIN:MAX   sizes in bytes, with k, m or g; or one size (default 4:64m). A size\n"
    "                        is the whole vector, but one block of an allgather or alltoall\n"
    "  -f, --factor N        each size is N times the one before (default 2)\n"
    "  -i, --iterations N    timed calls per size (default 1000, above 8k 100)\n"
    "  -w, --warmup N        untimed calls per size (default a tenth of the iterations)\n"
    "  -c, --time-cap SEC    make fewer calls where a size would take longer (default no cap)\n"
    "  -t, --type NAME       float (default), double, float16, bfloat16, char, int, long, int8,\n"
    "                        uint8, int16, int32, int64 or uint64\n"
    "  -o, --op NAME         sum (default), prod, min, max, band, bor or bxor\n"
    "  -m, --memory KIND     host (default), device or managed; ranks take their node's GPUs\n"
    "                        in turn\n"
    "  -p, --in-place        pass MPI_IN_PLACE wherever MPI allows it\n"
    "      --fresh           write the input before each call and read the result after it, as\n"
    "                        programs do; neither is timed\n"
    "      --distance WHICH  near, far or any (default). For 2 ranks on virtual cores that move:\n"
    "                        time each size while the cores are at that distance from each other\n"
    "      --csv             print comma-separated values\n"
    "      --version         print xhd's version\n"
    "  -h, --help            print this text\n"
    "\n"
    "Exit status: 0 if every result was right, 1 after a wrong one or an error, 2 for bad usage,\n"
    "3 if the cores could not be kept at the --distance.\n";

enum {
    OPTION_CSV = UCHAR_MAX + 1,
    OPTION_FRESH,
    OPTION_DISTANCE,
    OPTION_VERSION
};

static const struct option long_options[] = {
    {"collective", required_argument, NULL, 'C'},
    {"sizes", required_argument, NULL, 's'},
    {"factor", required_argument, NULL, 'f'},
    {"iterations", required_argument, NULL, 'i'},
    {"warmup", required_argument, NULL, 'w'},
    {"time-cap", required_argument, NULL, 'c'},
    {"type", required_argument, NULL, 't'},
    {"op", required_argument, NULL, 'o'},
    {"memory", required_argument, NULL, 'm'},
    {"in-place", no_argument, NULL, 'p'},
    {"fresh", no_argument, NULL, OPTION_FRESH},
    {"distance", required_argument, NULL, OPTION_DISTANCE},
    {"csv", no_argument, NULL, OPTION_CSV},
    {"version", no_argument, NULL, OPTION_VERSION},
    {"help", no_argument, NULL, 'h'},
    {NULL, 0, NULL, 0},
};

/* Adds to the error text and returns false. */
__attribute__((format(printf, 2, 3))) static bool refuse(options_t *options, const char *format,
                                                         ...)
{
    size_t used = strlen(options->error);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(options->error + used, sizeof options->error - used, format, arguments);
    va_end(arguments);
    return false;
}

static const char *skip_spaces(const char *text)
{
    while (isspace((unsigned char)*text)) {
        text++;
    }
    return text;
}

/* Reads a positive size such as "4", "256k" or "1.5 MiB". Returns the rest of the text, or NULL. */
static const char *read_size(const char *text, size_t *bytes)
{
    static const char prefixes[] = "kmg";
    const double largest = 0x1p48;
    char *end = NULL;
    double value = strtod(text, &end);
    text = skip_spaces(end);
    const char *prefix = *text ? strchr(prefixes, tolower((unsigned char)*text)) : NULL;
    if (prefix) {
        value *= (double)(1L << (10 * (prefix - prefixes + 1)));
        text += strncasecmp(text + 1, "ib", 2) == 0 ? 2 : 1;
    }
    if (tolower((unsigned char)*text) == 'b') {
        text++;
    }
    if (!(value >= 1 && value <= largest) || value != (double)(size_t)value) {
        return NULL;
    }
    *bytes = (size_t)value;
    return skip_spaces(text);
}

static bool parse_sizes(options_t *options, const char *text)
{
    const char *rest = read_size(text, &options->min_bytes);
    options->max_bytes = options->min_bytes;
    if (rest && *rest == ':') {
        rest = read_size(rest + 1, &options->max_bytes);
    }
    if (!rest || *rest || options->min_bytes > options->max_bytes) {
        return refuse(options,
                      "--sizes '%s': give SIZE or MIN:MAX with 1 <= MIN <= MAX, as in 4:1m", text);
    }
    return true;
}

static bool parse_integer(options_t *options, const char *name, const char *text, long least,
                          long *value)
{
    char *end = NULL;
    *value = strtol(text, &end, 10);
    if (end == text || *skip_spaces(end) || *value < least || *value > INT_MAX) {
        return refuse(options, "--%s '%s': give a whole number from %ld to %d", name, text, least,
                      INT_MAX);
    }
    return true;
}

static bool parse_time_cap(options_t *options, const char *text)
{
    char *end = NULL;
    options->time_cap = strtod(text, &end);
    const char *rest = skip_spaces(end);
    if (tolower((unsigned char)*rest) == 's') {
        rest = skip_spaces(rest + 1);
    }
    if (*rest || !(options->time_cap > 0)) {
        return refuse(options, "--time-cap '%s': give a number of seconds above 0", text);
    }
    return true;
}

/* Finds `text` among the names that `name_at` gives from index 0 up to its first NULL. */
static bool parse_choice(options_t *options, const char *name, const char *text,
                         const char *(*name_at)(int), int *choice)
{
    const char *word = skip_spaces(text);
    if (strncasecmp(word, "MPI_", strlen("MPI_")) == 0) {
        word += strlen("MPI_");
    }
    for (int i = 0; name_at(i); i++) {
        size_t length = strlen(name_at(i));
        if (strncasecmp(word, name_at(i), length) == 0 && !*skip_spaces(word + length)) {
            *choice = i;
            return true;
        }
    }
    refuse(options, "--%s '%s': choose from", name, text);
    for (int i = 0; name_at(i); i++) {
        refuse(options, "%s %s", i ? "," : "", name_at(i));
    }
    return false;
}

/* The table's names, and "all" in the place of its end. */
static const char *collective_name(int index)
{
    if (index > 0 && !collectives[index - 1].name) {
        return NULL;
    }
    return collectives[index].name ? collectives[index].name : "all";
}

static const char *type_name(int index)
{
    return element_types[index].name;
}

static const char *operation_name(int index)
{
    return operations[index].name;
}

static const char *memory_name(int index)
{
    return memory_names[index];
}

static const char *distance_name(int index)
{
    return distance_names[index];
}

/* `word` is the last argument that getopt has consumed. */
static bool parse_option(options_t *options, int option, const char *word)
{
    int choice = 0;
    long factor = 0;
    bool valid = true;
    switch (option) {
    case 'C':
        valid = parse_choice(options, "collective", optarg, collective_name, &choice);
        options->collective = collectives[choice].name ? &collectives[choice] : NULL;
        return valid;
    case 's':
        return parse_sizes(options, optarg);
    case 'f':
        valid = parse_integer(options, "factor", optarg, 2, &factor);
        options->factor = (size_t)factor;
        return valid;
    case 'i':
        return parse_integer(options, "iterations", optarg, 1, &options->iterations);
    case 'w':
        return parse_integer(options, "warmup", optarg, 0, &options->warmup);
    case 'c':
        return parse_time_cap(options, optarg);
    case 't':
        valid = parse_choice(options, "type", optarg, type_name, &choice);
        options->type = &element_types[choice];
        return valid;
    case 'o':
        valid = parse_choice(options, "op", optarg, operation_name, &choice);
        options->operation = &operations[choice];
        return valid;
    case 'm':
        valid = parse_choice(options, "memory", optarg, memory_name, &choice);
        options->memory = (memory_kind_t)choice;
        return valid;
    case 'p':
        options->in_place = true;
        return true;
    case OPTION_FRESH:
        options->fresh = true;
        return true;
    case OPTION_DISTANCE:
        valid = parse_choice(options, "distance", optarg, distance_name, &choice);
        options->distance = (distance_t)choice;
        return valid;
    case OPTION_CSV:
        options->csv = true;
        return true;
    case 'h':
        options->answer = help;
        return true;
    case OPTION_VERSION:
        options->answer = "xhd-bench " XHD_VERSION "\n";
        return true;
    case ':':
        return refuse(options, "%s needs a value", word);
    default:
        return optopt && strncmp(word, "--", 2) != 0
                   ? refuse(options, "unknown option '-%c'", optopt)
                   : refuse(options, "unknown option '%s'", word);
    }
}

/* Also raises the first size to one element. */
static bool check_combination(options_t *options)
{
    const element_type_t *type = options->type;
    if (options->operation->integers_only && type->digits) {
        return refuse(options, "--op %s needs an integer --type, not %s", options->operation->name,
                      type->name);
    }
    if (type->make && !options->operation->make) {
        return refuse(options, "--type %s takes --op sum, min or max, not %s", type->name,
                      options->operation->name);
    }
    if (options->max_bytes < type->size || options->max_bytes / type->size > INT_MAX) {
        return refuse(options, "--sizes: a vector of %s holds from %zu to %zu bytes", type->name,
                      type->size, type->size * INT_MAX);
    }
    if (options->min_bytes < type->size) {
        options->min_bytes = type->size;
    }
    return true;
}

bool options_parse(options_t *options, int argc, char **argv)
{
    *options = (options_t){
        .collective = &collectives[0],
        .min_bytes = 4,
        .max_bytes = (size_t)64 << 20,
        .factor = 2,
        .iterations = -1,
        .warmup = -1,
        .type = &element_types[0],
        .operation = &operations[0],
        .memory = MEMORY_HOST,
    };
    int option = 0;
    while ((option = getopt_long(argc, argv, ":C:s:f:i:w:c:t:o:m:ph", long_options, NULL)) != -1) {
        if (!parse_option(options, option, argv[optind - 1])) {
            return false;
        }
    }
    if (optind < argc) {
        return refuse(options, "unexpected argument '%s'", argv[optind]);
    }
    return check_combination(options);
}
