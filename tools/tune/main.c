/* SPDX-License-Identifier: BSD-3-Clause
 *
 * xhd-tune: finds the sizes at which xhd should switch and cut on the nodes that it runs on, one
 * setting after another, and writes them as an MCA parameter file.
 */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mca/common/xhd/parse.h"
#include "trial.h"
#include "xhd_config.h"

#define KIB ((int64_t)1 << 10)
#define MIB ((int64_t)1 << 20)
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

static const char help[] =
    "Usage: mpirun --mca coll xhd [PLACEMENT] xhd-tune [OPTION]... [FILE]\n"
    "Measures xhd's switch points and chunk sizes with the ranks placed as your program's will "
    "be,\n"
    "and writes them to FILE (default xhd.conf) for mpirun --tune FILE. No result bit changes.\n"
    "\n"
    "  -t, --time TIME   roughly how long to measure, as in 20s or 5min (default 60s)\n"
    "      --host-only   leave the GPUs alone; by default they are tuned if every rank has one\n"
    "  -f, --force       replace FILE if it exists\n"
    "      --version     print xhd's version\n"
    "  -h, --help        print this text\n";

typedef struct {
    const char *file;
    int64_t milliseconds;
    int host_only, force, help, version;
} options_t;

typedef enum {
    NODES = 1, /* some ranks share memory */
    LINKS = 2,
    GPUS = 4
} feature_t;

/* Sets of kinds of collective. No setting affects a barrier. */
enum {
    WITH_DATA = (1 << BARRIER) - 1,
    THROUGH_SLICES = (1 << (BCAST + 1)) - 1 /* the others send their blocks from rank to rank */
};

/* Values and vectors double from the first to the last. */
static const struct knob {
    const char *name;
    feature_t needs;
    unsigned kinds;
    int64_t least, most, shortest, longest;
} knobs[] = {
    {"node_short_size", NODES, WITH_DATA, KIB, 16 * KIB, 256, 16 * KIB},
    {"node_chunk_size", NODES, THROUGH_SLICES, 8 * KIB, 128 * KIB, 128 * KIB, 4 * MIB},
    {"streaming_size", NODES, WITH_DATA, MIB, 32 * MIB, MIB, 16 * MIB},
    {"link_short_size", LINKS, WITH_DATA, 2 * KIB, 256 * KIB, 2 * KIB, MIB},
    {"link_chunk_size", LINKS, WITH_DATA, 64 * KIB, 2 * MIB, 512 * KIB, 8 * MIB},
    {"segment_size", LINKS, WITH_DATA, MIB, 8 * MIB, 4 * MIB, 16 * MIB},
    {"device_threshold", GPUS, WITH_DATA, 32 * KIB, 16 * MIB, 16 * KIB, 8 * MIB},
};

static int rank, ranks;

__attribute__((format(printf, 1, 2))) static void say(const char *format, ...)
{
    va_list arguments;

    if (rank == 0) {
        va_start(arguments, format);
        vprintf(format, arguments);
        va_end(arguments);
        fflush(stdout);
    }
}

static bool complain(const char *subject, const char *cause)
{
    if (rank == 0) {
        fprintf(stderr, "xhd-tune: %s%s%s\n", subject, *subject != '\0' ? ": " : "", cause);
    }
    return false;
}

static void tick(void)
{
    say(".");
}

/* Returns the word that is wrong, or NULL. */
static const char *parse_options(options_t *options, int argc, char **argv)
{
    static const xhd_syntax_t time = {XHD_DURATION, 100, 3600000, NULL};
    const struct option names[] = {{"time", required_argument, NULL, 't'},
                                   {"host-only", no_argument, &options->host_only, true},
                                   {"force", no_argument, NULL, 'f'},
                                   {"version", no_argument, &options->version, true},
                                   {"help", no_argument, NULL, 'h'},
                                   {0}};

    for (int option; (option = getopt_long(argc, argv, ":t:fh", names, NULL)) != -1;) {
        options->force |= option == 'f';
        options->help |= option == 'h';
        if (option == '?' || option == ':' ||
            (option == 't' && !xhd_parse(&time, xhd_trim(optarg), &options->milliseconds))) {
            return argv[optind - 1];
        }
    }
    options->file = optind < argc ? argv[optind++] : options->file;
    return optind < argc ? argv[optind] : NULL;
}

static bool on_all(bool condition)
{
    int all = condition;

    MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    return all;
}

/* Before a minute is spent. */
static bool may_write(const options_t *options)
{
    char folder[PATH_MAX];

    snprintf(folder, sizeof folder, "%s", options->file);
    if (access(options->file, F_OK) == 0 && !options->force) {
        return complain(options->file, "it exists; name another file, or give --force");
    }
    return access(dirname(folder), W_OK) == 0 || complain(options->file, strerror(errno));
}

static int find_features(const tuning_t *tuning, bool has_gpu, int *nodes)
{
    const int64_t node_size = tuning->plugin->setting("node_size");
    MPI_Comm node = MPI_COMM_NULL;
    int local_ranks = 0, local_rank = 0;

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &local_ranks);
    MPI_Comm_rank(node, &local_rank);
    MPI_Comm_free(&node);
    *nodes = local_rank == 0;
    MPI_Allreduce(MPI_IN_PLACE, nodes, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

    return (on_all(local_ranks == 1 || node_size == 1) ? 0 : NODES) |
           (*nodes > 1 || node_size < ranks ? LINKS : 0) | (on_all(has_gpu) ? GPUS : 0);
}

static int64_t value_of(const tuning_t *tuning, const char *name)
{
    for (int i = 0; i < tuning->chosen_count; i++) {
        if (strcmp(tuning->chosen[i].name, name) == 0) {
            return tuning->chosen[i].value;
        }
    }
    return tuning->plugin->setting(name);
}

/* A chunk that is longer than its segment is no different from one that is as long. */
static bool fits(const tuning_t *tuning, const char *name, int64_t value)
{
    return strcmp(name, "link_chunk_size") != 0 || value <= value_of(tuning, "segment_size");
}

static void tune(tuning_t *tuning, const struct knob *knob, double seconds, FILE *text)
{
    trial_t trial = {knob->name,
                     .kinds = knob->kinds,
                     .shortest = knob->shortest,
                     .longest = knob->longest,
                     .memory = knob->needs == GPUS ? MEMORY_DEVICE : MEMORY_HOST,
                     .seconds = seconds};
    const int64_t present = value_of(tuning, knob->name);

    for (int64_t value = knob->least; value <= knob->most; value *= 2) {
        if (value != present && fits(tuning, knob->name, value)) {
            trial.values[trial.value_count++] = value;
        }
    }
    const verdict_t verdict = trial_run(tuning, &trial);
    const int64_t value = verdict.winner >= 0 ? trial.values[verdict.winner] : present;

    if (verdict.winner >= 0) {
        tuning->chosen[tuning->chosen_count++] = (xhd_setting_t){knob->name, value};
        say(" %" PRId64 "k, %.0f%% faster from %" PRId64 " to %" PRId64 " bytes\n", value / KIB,
            100 * (verdict.gain - 1), knob->shortest, knob->longest);
    } else {
        say(" kept\n");
    }
    if (value < 0) {
        fprintf(text, "coll_xhd_%s=auto\n", knob->name);
    } else {
        fprintf(text, "coll_xhd_%s=%" PRId64 "%s\n", knob->name, value % KIB ? value : value / KIB,
                value % KIB ? "" : "k");
    }
}

/* The text is on the screen if the file cannot take it. A replaced file stays whole until then. */
static bool save(const options_t *options, const char *text)
{
    char draft[PATH_MAX];

    snprintf(draft, sizeof draft, options->force ? "%s.%d" : "%s", options->file, getpid());
    FILE *file = fopen(draft, "wx");
    bool saved = file != NULL && fputs(text, file) >= 0;

    saved = file != NULL && fclose(file) == 0 && saved && rename(draft, options->file) == 0;
    if (!saved) {
        complain(options->file, strerror(errno));
        say("%s", text);
    }
    if (!saved && file != NULL) {
        remove(draft);
    }
    return saved;
}

static bool run(const options_t *options, bool has_gpu)
{
    tuning_t tuning = {.plugin = plugin_find(), .tick = tick};
    char text[2048] = "";
    int nodes = 0, due = 0;

    if (!on_all(tuning.plugin != NULL) || tuning.plugin == NULL) {
        return complain("", PLUGIN_MISSING);
    }
    if (ranks < 2) {
        return complain("",
                        "one rank has nothing to tune; start as many as your program will have");
    }
    FILE *stream = fmemopen(text, sizeof text, "w");
    const int features = find_features(&tuning, has_gpu, &nodes);

    if (!on_all(stream != NULL && (rank > 0 || may_write(options)))) {
        return false;
    }
    fprintf(stream, "# From xhd-tune %s, for %d ranks on %d node%s, %s GPUs.\n", XHD_VERSION, ranks,
            nodes, nodes > 1 ? "s" : "", features & GPUS ? "with" : "without");
    for (int i = 0; i < LENGTH(knobs); i++) {
        due += (knobs[i].needs & features) != 0;
    }
    for (int i = 0, step = 1; i < LENGTH(knobs); i++) {
        if (knobs[i].needs & features) {
            say("[%d/%d] %-17s", step++, due, knobs[i].name);
            tune(&tuning, &knobs[i], (double)options->milliseconds / 1000 / due, stream);
        }
    }
    fclose(stream);
    if (!on_all(rank > 0 || save(options, text))) {
        return false;
    }
    say("Wrote %s; give it to mpirun with --tune.\n", options->file);
    return true;
}

int main(int argc, char **argv)
{
    options_t options = {.file = "xhd.conf", .milliseconds = 60000};
    const char *wrong = parse_options(&options, argc, argv);
    const bool has_gpu = XHD_HAVE_CUDA && !wrong && !options.host_only && memory_has_gpu();
    int status = EXIT_SUCCESS;

    if (wrong == NULL && (options.help || options.version)) {
        say("%s", options.help ? help : "xhd-tune " XHD_VERSION "\n");
        return EXIT_SUCCESS;
    }
    if (has_gpu) {
        memory_start_gpu();
    }
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (wrong != NULL) {
        complain(wrong, "this is no option, or no time from 100ms to 1h (see --help)");
        status = 2;
    } else if (!run(&options, has_gpu)) {
        status = EXIT_FAILURE;
    }
    MPI_Finalize();
    return status;
}
