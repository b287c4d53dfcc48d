/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The exported functions, generated from entry_points.def, and their look-up by version. Each takes
 * the lock, checks the caller's state and injects faults before its implementation runs.
 */
#include "driver.h"
#include "nic.h"

#include <cudaTypedefs.h>
#include <pthread.h>
#include <string.h>
#include <strings.h>

typedef enum {
    NEEDS_NOTHING,
    NEEDS_INIT,
    NEEDS_CONTEXT
} needs_t;

typedef struct {
    const char *name;
    int version;
    void (*function)(void);
} entry_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *call_name;
static bool shut_down;

static CUresult check_state(needs_t needs)
{
    if (needs == NEEDS_NOTHING) {
        return CUDA_SUCCESS;
    }
    if (shut_down) {
        return CUDA_ERROR_DEINITIALIZED;
    }
    if (!fake_initialized()) {
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    return needs == NEEDS_CONTEXT ? fake_context_check() : CUDA_SUCCESS;
}

void fake_lock(const char *name)
{
    pthread_mutex_lock(&lock);
    bool first_call = call_name == NULL;
    call_name = name;
    /* A program may set its environment after a plugin has already looked functions up. */
    if (first_call || (!fake_initialized() && strcmp(name, "cuInit") == 0)) {
        fake_settings_read();
    }
}

void fake_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static CUresult enter(const char *name, needs_t needs, CUresult injected)
{
    fake_lock(name);
    fake_stats.calls += strstr(name, "Query") == NULL;
    CUresult status = check_state(needs);
    if (status == CUDA_SUCCESS) {
        status = fake_capture_check_call(name);
    }
    if (status != CUDA_SUCCESS || !fake_fault_due(name)) {
        return status;
    }
    /* A GPU that reports a failed launch has stopped, so nothing may run after the report. */
    if (injected == CUDA_ERROR_LAUNCH_FAILED) {
        fake_queues_finish(NULL);
    }
    return injected;
}

/* cuda.h redefines most bare names, so the symbols are spelled out for the assembler.
 * The assertion holds each row of the table to the toolkit's type for that version. */
#define EXPORTED_AS(symbol) __asm__(symbol) __attribute__((visibility("default")))

#define ENTRY(name, version, suffix, needs, error, body, parameters, arguments)                   \
    CUresult name##_##version parameters EXPORTED_AS(#name suffix);                               \
    _Static_assert(_Generic(&name##_##version, PFN_##name##_v##version : 1, default : 0), #name); \
    CUresult name##_##version parameters                                                          \
    {                                                                                             \
        CUresult result = enter(#name, NEEDS_##needs, CUDA_ERROR_##error);                        \
        if (result == CUDA_SUCCESS) {                                                             \
            result = fake_##body arguments;                                                       \
            fake_queues_hurry();                                                                  \
        }                                                                                         \
        pthread_mutex_unlock(&lock);                                                              \
        return result;                                                                            \
    }
#define OTHER_ABI(name, version, suffix)                                                         \
    void name##_##version(void) EXPORTED_AS(#name suffix);                                       \
    void name##_##version(void)                                                                  \
    {                                                                                            \
        enter(#name, NEEDS_NOTHING, CUDA_SUCCESS);                                               \
        fake_abort("called through the ABI of version %d; ask for the function's own", version); \
    }
#include "entry_points.def"

static const entry_t entries[] = {
#define ENTRY(name, version, ...) {#name, version, (void (*)(void))name##_##version},
#define OTHER_ABI(name, version, suffix) {#name, version, name##_##version},
#include "entry_points.def"
    {NULL, 0, NULL},
};

const char *fake_call_name(void)
{
    return call_name;
}

const char *fake_known_function(const char *name)
{
    static const char *const verbs[] = {FAKE_NIC_VERBS};
    for (size_t i = 0; i < sizeof verbs / sizeof *verbs; i++) {
        if (strcasecmp(verbs[i], name) == 0) {
            return verbs[i];
        }
    }
    const entry_t *entry = entries;
    while (entry->name && strcasecmp(entry->name, name) != 0) {
        entry++;
    }
    return entry->name;
}

CUresult fake_get_proc_address_status(const char *name, void **function, int version,
                                      cuuint64_t flags, CUdriverProcAddressQueryResult *status)
{
    if (!name || !function || version > FAKE_DRIVER_VERSION) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) {
        fake_abort("the per-thread ABI is not modelled; pass CU_STREAM_PER_THREAD");
    }
    entry_t best = {0};
    CUdriverProcAddressQueryResult missing = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    for (const entry_t *entry = entries; entry->name; entry++) {
        if (strcmp(entry->name, name) != 0) {
            continue;
        }
        missing = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
        if (entry->version <= version && entry->version > best.version) {
            best = *entry;
        }
    }
    memcpy(function, &best.function, sizeof *function);
    if (status) {
        *status = best.function ? CU_GET_PROC_ADDRESS_SUCCESS : missing;
    }
    return CUDA_SUCCESS;
}

CUresult fake_get_proc_address(const char *name, void **function, int version, cuuint64_t flags)
{
    return fake_get_proc_address_status(name, function, version, flags, NULL);
}

CUresult fake_driver_version(int *version)
{
    *version = FAKE_DRIVER_VERSION;
    return CUDA_SUCCESS;
}

CUresult fake_error_name(CUresult error, const char **name)
{
#define NAMED(code) \
    {               \
        code, #code \
    }
    static const struct {
        CUresult code;
        const char *name;
    } names[] = {
        NAMED(CUDA_SUCCESS),
        NAMED(CUDA_ERROR_INVALID_VALUE),
        NAMED(CUDA_ERROR_OUT_OF_MEMORY),
        NAMED(CUDA_ERROR_NOT_INITIALIZED),
        NAMED(CUDA_ERROR_DEINITIALIZED),
        NAMED(CUDA_ERROR_NO_DEVICE),
        NAMED(CUDA_ERROR_INVALID_DEVICE),
        NAMED(CUDA_ERROR_INVALID_IMAGE),
        NAMED(CUDA_ERROR_INVALID_CONTEXT),
        NAMED(CUDA_ERROR_MAP_FAILED),
        NAMED(CUDA_ERROR_NO_BINARY_FOR_GPU),
        NAMED(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED),
        NAMED(CUDA_ERROR_INVALID_HANDLE),
        NAMED(CUDA_ERROR_ILLEGAL_STATE),
        NAMED(CUDA_ERROR_NOT_FOUND),
        NAMED(CUDA_ERROR_NOT_READY),
        NAMED(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES),
        NAMED(CUDA_ERROR_CONTEXT_IS_DESTROYED),
        NAMED(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED),
        NAMED(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED),
        NAMED(CUDA_ERROR_LAUNCH_FAILED),
        NAMED(CUDA_ERROR_NOT_SUPPORTED),
        NAMED(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
        NAMED(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED),
        NAMED(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT),
        NAMED(CUDA_ERROR_CAPTURED_EVENT),
        NAMED(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD),
        NAMED(CUDA_ERROR_UNKNOWN),
    };
    *name = NULL;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (names[i].code == error) {
            *name = names[i].name;
        }
    }
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

__attribute__((destructor)) static void shut_down_driver(void)
{
    pthread_mutex_lock(&lock);
    shut_down = true;
    fake_stats_print();
    pthread_mutex_unlock(&lock);
}
