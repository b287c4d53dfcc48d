/* SPDX-License-Identifier: BSD-3-Clause
 *
 * What a test controls and observes: the FAKE_CUDA_* settings, injected faults, the seeded random
 * numbers, the statistics line and the message on misuse.
 */
#include "driver.h"
#include "nic.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    MAX_FAULTS = 32,
    MAX_TEXT = 1024
};

typedef struct {
    const char *function;
    unsigned long calls_to_spare;
} fault_t;

fake_settings_t fake_settings;
fake_stats_t fake_stats;

static fault_t faults[MAX_FAULTS];
static size_t fault_count;
static const char *countdown_prefix;
static long countdown;
static unsigned short random_state[3];

void fake_abort(const char *format, ...)
{
    char text[MAX_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "fake-cuda: in %s: %s\n", fake_call_name() ? fake_call_name() : "exit",
            text);
    abort();
}

void *fake_new(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory) {
        fake_abort("the host is out of memory");
    }
    return memory;
}

unsigned fake_random(unsigned limit)
{
    return (unsigned)(erand48(random_state) * limit);
}

/* Copies a variable without its white space, and says whether anything is left. */
static bool read_text(const char *variable, char text[MAX_TEXT])
{
    size_t length = 0;
    for (const char *c = getenv(variable); c && *c; c++) {
        if (length == MAX_TEXT - 1) {
            fake_abort("%s is longer than %zu characters", variable, length);
        }
        if (!isspace((unsigned char)*c)) {
            text[length++] = *c;
        }
    }
    text[length] = '\0';
    return length > 0;
}

static unsigned long parse_number(const char *variable, const char *text, unsigned long least,
                                  unsigned long most)
{
    char *end;
    errno = 0;
    unsigned long value = strtoul(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || value < least || value > most) {
        fake_abort("%s: '%s' is not a number from %lu to %lu", variable, text, least, most);
    }
    return value;
}

static unsigned read_number(const char *variable, unsigned fallback, unsigned most)
{
    char text[MAX_TEXT];
    return read_text(variable, text) ? (unsigned)parse_number(variable, text, 0, most) : fallback;
}

static void read_faults(void)
{
    char text[MAX_TEXT];
    char *rest;
    read_text("FAKE_CUDA_FAIL", text);
    fault_count = 0;
    for (char *item = strtok_r(text, ",", &rest); item; item = strtok_r(NULL, ",", &rest)) {
        const char *name = strsep(&item, ":");
        const char *function = fake_known_function(name);
        if (!function) {
            fake_abort("FAKE_CUDA_FAIL: no function '%s'; give a bare name like cuMemAlloc", name);
        }
        if (fault_count == MAX_FAULTS) {
            fake_abort("FAKE_CUDA_FAIL names more than %d functions", MAX_FAULTS);
        }
        unsigned long first = item ? parse_number("FAKE_CUDA_FAIL", item, 1, ULONG_MAX) : 1;
        faults[fault_count++] = (fault_t){function, first - 1};
    }
}

/* The place of a variable's value in a list like "a|b|c", counted from 1, or 0 if it has none. */
static unsigned read_choice(const char *variable, const char *choices)
{
    char text[MAX_TEXT];
    if (!read_text(variable, text)) {
        return 0;
    }
    const char *choice = choices;
    for (unsigned place = 1; *choice; place++) {
        size_t length = strcspn(choice, "|");
        if (strlen(text) == length && strncasecmp(text, choice, length) == 0) {
            return place;
        }
        choice += length + (choice[length] == '|');
    }
    fake_abort("%s: '%s' is none of %s", variable, text, choices);
}

static void read_choices(void)
{
    unsigned corrupt = read_choice("FAKE_CUDA_CORRUPT", "launch|ipc|rdma|peer-loads");
    fake_settings.corrupt_launch = corrupt == 1;
    fake_settings.corrupt_ipc = corrupt == 2;
    fake_settings.corrupt_rdma = corrupt == 3;
    fake_settings.corrupt_peer_loads = corrupt == 4;
    unsigned only = read_choice("FAKE_CUDA_GPUDIRECT", "dma-buf|peermem|none");
    fake_settings.dma_buf = only == 0 || only == 1;
    fake_settings.peermem = only == 0 || only == 2;
    fake_settings.flush = (fake_flush_t)read_choice("FAKE_CUDA_FLUSH", "driver|read");
}

static void read_refused_peers(void)
{
    static const char variable[] = "FAKE_CUDA_NO_PEER";
    char text[MAX_TEXT];
    char *rest;
    read_text(variable, text);
    memset(fake_settings.refused_peers, 0, sizeof fake_settings.refused_peers);
    for (char *item = strtok_r(text, ",", &rest); item; item = strtok_r(NULL, ",", &rest)) {
        unsigned long a = parse_number(variable, strsep(&item, "-"), 0, FAKE_MAX_DEVICES - 1);
        unsigned long b = parse_number(variable, item ? item : "", 0, FAKE_MAX_DEVICES - 1);
        if (a == b) {
            fake_abort("%s: GPU %lu cannot refuse itself", variable, a);
        }
        fake_settings.refused_peers[a] |= 1U << b;
        fake_settings.refused_peers[b] |= 1U << a;
    }
}

static fake_pace_t read_pace(unsigned seed, unsigned rank)
{
    unsigned ranks = read_number("OMPI_COMM_WORLD_SIZE", 1, UINT_MAX);
    bool chosen = ranks <= 1 || seed % ranks == rank;
    switch (read_choice("FAKE_CUDA_ORDER", "one-late|one-first|shuffled")) {
    case 1:
        return chosen ? FAKE_PACE_LATE : FAKE_PACE_FIRST;
    case 2:
        return chosen ? FAKE_PACE_FIRST : FAKE_PACE_LATE;
    case 3:
        return FAKE_PACE_SHUFFLED;
    default:
        return FAKE_PACE_USUAL;
    }
}

void fake_settings_read(void)
{
    unsigned seed = read_number("FAKE_CUDA_SEED", 1, UINT_MAX);
    unsigned rank = read_number("OMPI_COMM_WORLD_RANK", 0, UINT_MAX);
    random_state[0] = (unsigned short)seed;
    random_state[1] = (unsigned short)(seed >> 16);
    /* Ranks that make the same calls should still fall out of step. */
    random_state[2] = (unsigned short)rank;
    fake_settings.pace = read_pace(seed, rank);
    fake_settings.devices = read_number("FAKE_CUDA_DEVICES", 2, FAKE_MAX_DEVICES);
    fake_settings.mps = read_number("FAKE_CUDA_MPS", 0, 1);
    fake_settings.adjacent = read_number("FAKE_CUDA_ADJACENT", 0, 1);
    fake_settings.eager_events = read_number("FAKE_CUDA_EAGER_EVENTS", 0, 1);
    fake_settings.bursts = read_number("FAKE_CUDA_BURSTS", 0, 1);
    fake_settings.stats = read_number("FAKE_CUDA_STATS", 0, 1);
    fake_settings.strict_pitch = read_number("FAKE_CUDA_STRICT_PITCH", 0, 1);
    read_choices();
    read_refused_peers();
    read_faults();
}

long fake_fail_once(const char *prefix, long nth)
{
    fake_lock(__func__);
    long left = countdown;
    countdown_prefix = prefix;
    countdown = nth;
    fake_unlock();
    return left;
}

/* Nobody could do anything about a failure to give something back, and look-ups come only once. */
static bool counts_down(const char *function)
{
    static const char *const spared[] = {"Pop",        "Destroy",   "Free",
                                         "Close",      "Release",   "Unload",
                                         "Unregister", "ErrorName", "ProcAddress"};
    for (size_t i = 0; i < sizeof spared / sizeof *spared; i++) {
        if (strstr(function, spared[i])) {
            return false;
        }
    }
    return strncmp(function, countdown_prefix, strlen(countdown_prefix)) == 0;
}

bool fake_fault_due(const char *function)
{
    if (countdown > 0 && counts_down(function) && --countdown == 0) {
        dprintf(STDERR_FILENO, "fake-cuda fails %s\n", function);
        return true;
    }
    for (size_t i = 0; i < fault_count; i++) {
        if (strcmp(faults[i].function, function) != 0) {
            continue;
        }
        if (faults[i].calls_to_spare == 0) {
            return true;
        }
        faults[i].calls_to_spare--;
    }
    return false;
}

fake_stats_t fake_counters(void)
{
    fake_lock(__func__);
    fake_stats_t counts = fake_stats;
    fake_unlock();
    return counts;
}

void fake_stats_print(void)
{
    const fake_stats_t *s = &fake_stats;
    if (read_number("FAKE_CUDA_STATS", 0, 1)) {
        dprintf(STDERR_FILENO,
                "fake-cuda: inits=%zu contexts=%zu launches=%zu copies=%zu syncs=%zu bytes_h2d=%zu "
                "bytes_d2h=%zu bytes_d2d=%zu peak_device_bytes=%zu ipc_opens=%zu "
                "flushes=%zu unsynced_pins=%zu bytes_from_peers=%zu bytes_to_peers=%zu loads=%zu\n",
                s->inits, s->contexts, s->launches, s->copies, s->syncs, s->bytes_h2d, s->bytes_d2h,
                s->bytes_d2d, s->peak_device_bytes, s->ipc_opens, s->flushes, s->unsynced_pins,
                s->bytes_from_peers, s->bytes_to_peers, s->loads);
    }
}
