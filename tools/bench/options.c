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
    "  -C, --collective LIST allreduce (default), reduce, reduce_scatter, reduce_scatter_block,\n"
    "                        scan, exscan, allgather(v), alltoall(v, w), gather(v), scatter(v),\n"
    "                        bcast or barrier; the root is rank 0. One of these after an i or\n"
    "                        before _init is timed as start plus wait. blocking, nonblocking,\n"
    "                        persistent and all name many, and commas join names. Also\n"
    "                        dup_allreduce, on a communicator made and freed for each call, and\n"
    "                        copy, in which each rank only copies its vector\n"
    "  -s, --sizes MIN:MAX   sizes in bytes, with k, m or g; or one size (default 4:64m). A size\n"
    "                        is the whole vector of a reduction or bcast, and else one block\n"
    "  -f, --factor N        each size is N times the one before (default 2)\n"
    "  -i, --iterations N    timed calls per size (default 1000, above 8k 100)\n"
    "  -w, --warmup N        untimed calls per size (default a tenth of the iterations)\n"
    "  -c, --time-cap SEC    make fewer calls where a size would take longer (default no cap)\n"
    "      --least-calls N   but make at least so many timed ones (default 1)\n"
    "  -t, --type NAME       float (default), double, float16, bfloat16, char, int, long, int8,\n"
    "                        uint8, int16, int32, int64 or uint64\n"
    "  -o, --op NAME         sum (default), prod, min, max, band, bor or bxor\n"
    "  -m, --memory KIND     host (default), device or managed; ranks take their node's GPUs\n"
    "                        in turn\n"
    "  -p, --in-place        pass MPI_IN_PLACE wherever MPI allows it\n"
    "      --fresh           write the input before each call and read the result after it, as\n"
    "                        programs do; neither is timed\n"
    "      --distance WHICH  near, far or any (default). For 2 ranks on virtual cores that move:\n"
    "                        time each size while the cores are at that distance from each other.\n"
    "                        measured waits for neither, and ends each row with the nanoseconds\n"
    "                        that a cache line took between the cores\n"
    "      --floor           for 2 ranks in a node: get the same results without MPI, by one\n"
    "                        cache line's passage or one copy between buffers that both have "
    "mapped\n"
    "      --overlap WHAT    sleep or compute. Time each nonblocking or persistent call (default\n"
    "                        iallreduce) alone, and then with a gap between start and wait, in\n"
    "                        which the rank does that. A row adds the gap, the total, the slowest\n"
    "                        rank's total and the share hidden, 1 - (total - gap) / latency\n"
    "      --gap LIST        its length in microseconds, or with ms or s (default twice the\n"
    "                        slowest rank's latency). Rows may have their own, as in\n"
    "                        500,ibcast:1048576=2ms\n"
    "      --list            print the rows that would be timed, as NAME:BYTES; needs no mpirun\n"
    "      --skip LIST       leave out these rows, as in bcast:64,barrier:0\n"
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
    OPTION_FLOOR,
    OPTION_OVERLAP,
    OPTION_GAP,
    OPTION_LEAST_CALLS,
    OPTION_LIST,
    OPTION_SKIP,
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
    {"floor", no_argument, NULL, OPTION_FLOOR},
    {"overlap", required_argument, NULL, OPTION_OVERLAP},
    {"gap", required_argument, NULL, OPTION_GAP},
    {"least-calls", required_argument, NULL, OPTION_LEAST_CALLS},
    {"list", no_argument, NULL, OPTION_LIST},
    {"skip", required_argument, NULL, OPTION_SKIP},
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

/* The first three are indexed by form. */
static const char *const groups[] = {"blocking", "nonblocking", "persistent", "all", NULL};

static int count_collectives(void)
{
    int count = 0;
    while (collectives[count].name) {
        count++;
    }
    return count;
}

/* The table's names, and then the groups. */
static const char *collective_name(int index)
{
    int count = count_collectives();
    return index < count ? collectives[index].name : groups[index - count];
}

static bool parse_collectives(options_t *options, const char *text)
{
    int count = count_collectives();
    options->chosen = 0;
    do {
        char word[64];
        int length = (int)strcspn(text, ","), choice = 0;
        (void)snprintf(word, sizeof word, "%.*s", length, text);
        if (!parse_choice(options, "collective", word, collective_name, &choice)) {
            return false;
        }
        for (int i = 0; i < count; i++) {
            bool in_group =
                choice - count > PERSISTENT || choice - count == (int)collectives[i].form;
            if (i == choice || (in_group && collective_is_plain(&collectives[i]))) {
                options->chosen |= UINT64_C(1) << i;
            }
        }
        text += length;
    } while (*text++);
    return options->chosen || refuse(options, "this MPI library has no persistent collectives");
}

/* Reads NAME:BYTES and the separator after it. Returns the rest of the text, or NULL. */
static const char *read_row(const char *text, char separator, row_t *row)
{
    size_t length = strcspn(text, ":");
    for (row->collective = collectives; row->collective->name; row->collective++) {
        const char *name = row->collective->name;
        if (strlen(name) == length && strncmp(text, name, length) == 0 && text[length] &&
            isdigit((unsigned char)text[length + 1])) {
            char *end = NULL;
            row->bytes = strtoul(text + length + 1, &end, 10);
            return *end == separator ? end + 1 : *end ? NULL : end;
        }
    }
    return NULL;
}

static bool parse_skip(options_t *options, const char *text)
{
    options->skip = text;
    for (const char *rest = text; *text; text = rest) {
        rest = read_row(text, ',', &(row_t){0});
        if (!rest) {
            return refuse(options, "--skip '%.*s': give NAME:BYTES, as --list prints them",
                          (int)strcspn(text, ","), text);
        }
    }
    return true;
}

/* Reads [NAME:BYTES=]TIME and a comma after it. Returns the rest of the text, or NULL. */
static const char *read_gap(const char *text, row_t *row, double *microseconds)
{
    static const struct {
        const char *name;
        double microseconds;
    } units[] = {{"us", 1}, {"ms", 1e3}, {"s", 1e6}, {"", 1}};
    const double hour = 3600e6;
    const char *time = read_row(skip_spaces(text), '=', row);
    if (!time) {
        row->collective = NULL;
    }
    char *end = NULL;
    *microseconds = strtod(time ? time : text, &end);
    text = skip_spaces(end);
    int unit = 0;
    while (strncasecmp(text, units[unit].name, strlen(units[unit].name)) != 0) {
        unit++;
    }
    *microseconds *= units[unit].microseconds;
    text = skip_spaces(text + strlen(units[unit].name));
    if (!(*microseconds > 0 && *microseconds <= hour)) {
        return NULL;
    }
    return *text == ',' ? text + 1 : *text ? NULL : text;
}

static bool parse_gaps(options_t *options, const char *text)
{
    options->gaps = text;
    do {
        const char *rest = read_gap(text, &(row_t){0}, &(double){0});
        if (!rest) {
            return refuse(options,
                          "--gap '%.*s': give TIME or NAME:BYTES=TIME, with a time above 0 and "
                          "up to an hour, such as 500us or 2ms",
                          (int)strcspn(text, ","), text);
        }
        text = rest;
    } while (*text);
    return true;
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

static const char *gap_name(int index)
{
    return gap_names[index];
}

/* `word` is the last argument that getopt has consumed. */
static bool parse_option(options_t *options, int option, const char *word)
{
    int choice = 0;
    long factor = 0;
    bool valid = true;
    switch (option) {
    case 'C':
        return parse_collectives(options, optarg);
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
    case OPTION_FLOOR:
        options->floor = true;
        return true;
    case OPTION_OVERLAP:
        valid = parse_choice(options, "overlap", optarg, gap_name, &choice);
        options->overlap = (gap_kind_t)choice;
        return valid;
    case OPTION_GAP:
        return parse_gaps(options, optarg);
    case OPTION_LEAST_CALLS:
        return parse_integer(options, "least-calls", optarg, 1, &options->least_calls);
    case OPTION_LIST:
        options->list = true;
        return true;
    case OPTION_SKIP:
        return parse_skip(options, optarg);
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

static bool check_overlap(options_t *options)
{
    if (options->overlap == GAP_NONE) {
        return !*options->gaps || refuse(options, "--gap needs --overlap");
    }
    if (options->floor) {
        return refuse(options, "--overlap does not go with --floor, which makes no call of MPI");
    }
    if (options->distance != DISTANCE_ANY) {
        return refuse(options, "--overlap does not go with --distance, which needs ranks that "
                               "never leave their cores");
    }
    for (int i = 0; collectives[i].name; i++) {
        bool has_request = collectives[i].form == NONBLOCKING || collectives[i].form == PERSISTENT;
        if (options->chosen >> i & 1 && !has_request) {
            return refuse(options, "--overlap needs nonblocking or persistent collectives, not %s",
                          collectives[i].name);
        }
    }
    return true;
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
    if (options->floor && (type != &element_types[0] || options->operation->kind != OP_SUM ||
                           options->memory != MEMORY_HOST || options->in_place)) {
        return refuse(options, "--floor takes only float sums in host memory, and not in place");
    }
    if (options->min_bytes < type->size) {
        options->min_bytes = type->size;
    }
    return true;
}

bool options_parse(options_t *options, int argc, char **argv)
{
    *options = (options_t){
        .skip = "",
        .overlap = GAP_NONE,
        .gaps = "",
        .least_calls = 1,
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
    if (!options->chosen) {
        parse_collectives(options, options->overlap == GAP_NONE ? "allreduce" : "iallreduce");
    }
    return check_overlap(options) && check_combination(options);
}

static bool is_wanted(const options_t *options, const row_t *row)
{
    row_t skipped = {0};
    for (const char *text = options->skip; text && *text;) {
        text = read_row(text, ',', &skipped);
        if (skipped.collective == row->collective && skipped.bytes == row->bytes) {
            return false;
        }
    }
    return options->chosen >> (row->collective - collectives) & 1;
}

bool options_next_row(const options_t *options, row_t *row)
{
    do {
        if (row->collective && row->asked > 0 &&
            row->asked <= options->max_bytes / options->factor) {
            row->asked *= options->factor;
        } else {
            row->collective = row->collective ? row->collective + 1 : collectives;
            row->asked = row->collective->kind == BARRIER ? 0 : options->min_bytes;
        }
        row->bytes = row->asked - row->asked % options->type->size;
    } while (row->collective->name && !is_wanted(options, row));
    return row->collective->name != NULL;
}

double options_gap(const options_t *options, const row_t *row)
{
    double common = 0;
    for (const char *text = options->gaps; text && *text;) {
        row_t named = {0};
        double microseconds = 0;
        text = read_gap(text, &named, &microseconds);
        if (named.collective == row->collective && named.bytes == row->bytes) {
            return microseconds;
        }
        common = named.collective ? common : microseconds;
    }
    return common;
}
