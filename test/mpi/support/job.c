/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The frame of an MPI test program: options, scenarios, failures and seeded numbers.
 */
#include "job.h"

#include <dirent.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int job_rank;
int job_size;
size_t job_scenario;

static int word_count;
static char **words;
static _Thread_local char heading[64], description[256];

void job_start(int argc, char **argv)
{
    word_count = argc;
    words = argv;
    int wanted = job_number("threads", 0) ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    int provided = 0;
    MPI_Init_thread(NULL, NULL, wanted, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &job_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job_size);
    REQUIRE(provided >= wanted, "MPI gives thread level %d, not %d", provided, wanted);
}

int job_main(int argc, char **argv, const struct scenario *scenarios, size_t count)
{
    job_start(argc, argv);
    int ran = 0;
    for (int word = 1; word < argc; word++) {
        if (strchr(argv[word], '=')) {
            continue;
        }
        size_t found = 0;
        while (found < count && strcmp(scenarios[found].name, argv[word]) != 0) {
            found++;
        }
        REQUIRE(found < count, "no scenario is named '%s'", argv[word]);
        job_describe("%s", argv[word]);
        job_scenario = found;
        scenarios[found].run();
        ran++;
    }
    REQUIRE(ran > 0, "name a scenario, such as '%s'", scenarios[0].name);
    return MPI_Finalize();
}

const char *job_option(const char *name, const char *fallback)
{
    size_t length = strlen(name);
    for (int word = 1; word < word_count; word++) {
        if (strncmp(words[word], name, length) == 0 && words[word][length] == '=') {
            return words[word] + length + 1;
        }
    }
    return fallback;
}

long job_number(const char *name, long fallback)
{
    const char *text = job_option(name, NULL);
    if (!text) {
        return fallback;
    }
    char *end = NULL;
    long value = strtol(text, &end, 10);
    REQUIRE(end != text && *end == '\0', "%s=%s is not a whole number", name, text);
    return value;
}

size_t job_list_length(const char *name, const char *fallback)
{
    size_t length = 1;
    for (const char *at = job_option(name, fallback); *at; at++) {
        length += *at == ',';
    }
    return length;
}

const char *job_list_item(const char *name, const char *fallback, size_t index)
{
    static _Thread_local char item[64];
    const char *at = job_option(name, fallback);
    for (index %= job_list_length(name, fallback); index > 0; index--) {
        at += strcspn(at, ",") + 1;
    }
    snprintf(item, sizeof item, "%.*s", (int)strcspn(at, ","), at);
    return item;
}

void job_describe(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description, sizeof description, format, arguments);
    va_end(arguments);
}

void job_set_heading(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(heading, sizeof heading, format, arguments);
    va_end(arguments);
}

void job_print_description(void)
{
    printf("rank %d: %s%s\n", job_rank, heading, description);
}

void job_fail(const char *file, int line, const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "FAILED on rank %d: %s%s: %s (%s:%d)\n", job_rank, heading, description,
            message, file, line);

    int started = 0;
    int finished = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&finished);
    if (started && !finished) {
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    _Exit(EXIT_FAILURE);
}

void *job_alloc(size_t bytes)
{
    void *memory = calloc(bytes ? bytes : 1, 1);
    REQUIRE(memory, "no memory for %zu bytes", bytes);
    return memory;
}

static uint64_t stir(uint64_t bits)
{
    /* An odd multiplier carries low bits up, and the shift brings high bits down. */
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15U;
    bits = (bits + 1) * golden_ratio;
    bits = (bits ^ (bits >> 32)) * golden_ratio;
    return bits ^ (bits >> 29);
}

uint64_t job_random(uint64_t seed, uint64_t rank, uint64_t index)
{
    return stir(stir(stir(seed) + rank) + index);
}

size_t *job_shuffled(size_t count, uint64_t seed)
{
    size_t *order = job_alloc(count * sizeof *order);
    for (size_t i = 0; i < count; i++) {
        size_t other = job_random(seed, (uint64_t)job_rank, i) % (i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    return order;
}

void job_barrier(MPI_Comm comm)
{
    const int tag = 999;
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    for (int step = 1; step < ranks; step *= 2) {
        MPI_Sendrecv(NULL, 0, MPI_BYTE, (rank + step) % ranks, tag, NULL, 0, MPI_BYTE,
                     (rank - step + ranks) % ranks, tag, comm, MPI_STATUS_IGNORE);
    }
}

void job_dawdle(uint64_t seed, unsigned most)
{
    usleep((unsigned)(job_random(seed, (uint64_t)job_rank, most) % (most + 1U)));
}

size_t job_memory(const char *field)
{
    FILE *status = fopen("/proc/self/status", "r");
    REQUIRE(status, "cannot open /proc/self/status");
    char line[256];
    size_t length = strlen(field);
    while (fgets(line, sizeof line, status)) {
        if (strncmp(line, field, length) == 0 && line[length] == ':') {
            fclose(status);
            return strtoul(line + length + 1, NULL, 10) * 1024;
        }
    }
    job_fail(__FILE__, __LINE__, "/proc/self/status has no %s", field);
}

static size_t count_files(void)
{
    DIR *folder = opendir("/proc/self/fd");
    REQUIRE(folder, "cannot open /proc/self/fd");
    size_t count = 0;
    while (readdir(folder)) {
        count++;
    }
    closedir(folder);
    return count;
}

void job_print_usage(void)
{
    malloc_trim(0); /* or the freed buffers of the checks would count */
    FILE *maps = fopen("/proc/self/maps", "r");
    REQUIRE(maps, "cannot open /proc/self/maps");
    size_t mappings = 0;
    size_t shared = 0;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, maps) > 0; mappings++) {
        char *rest = NULL;
        size_t start = strtoul(line, &rest, 16);
        size_t end = strtoul(rest + 1, &rest, 16);
        shared += strncmp(rest, " rw-s", strlen(" rw-s")) == 0 ? end - start : 0;
    }
    free(line);
    fclose(maps);
    printf("usage: rank=%d private=%zu shared=%zu mappings=%zu files=%zu pinned=%zu\n", job_rank,
           job_memory("RssAnon"), shared, mappings, count_files(), job_memory("VmPin"));
    fflush(stdout);
}
