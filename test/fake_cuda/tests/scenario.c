/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Runs each scenario in a child and judges how it ended; also the steps that scenarios share.
 */
#include "scenario.h"

#include <cudaTypedefs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_SCENARIOS = 128,
    PATIENCE_SECONDS = 60
};

CUcontext use_primary(CUdevice device)
{
    CUcontext context;
    assert_ok(cuInit(0));
    assert_ok(cuDevicePrimaryCtxRetain(&context, device));
    assert_ok(cuCtxSetCurrent(context));
    return context;
}

CUcontext new_context(CUdevice device)
{
    PFN_cuCtxCreate_v3020 create;
    CUcontext context;
    assert_ok(cuGetProcAddress("cuCtxCreate", (void **)&create, 3020, 0, NULL));
    assert_ok(create(&context, 0, device));
    return context;
}

CUstream new_stream(unsigned flags)
{
    CUstream stream;
    assert_ok(cuStreamCreate(&stream, flags));
    return stream;
}

CUevent new_event(void)
{
    CUevent event;
    assert_ok(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    return event;
}

CUdeviceptr new_buffer(void)
{
    CUdeviceptr address;
    assert_ok(cuMemAlloc(&address, BYTES));
    return address;
}

unsigned char *new_pinned(void)
{
    void *memory;
    assert_ok(cuMemAllocHost(&memory, BYTES));
    return memory;
}

CUdeviceptr filled_buffer(unsigned char value)
{
    CUdeviceptr address = new_buffer();
    assert_ok(cuMemsetD8(address, value, BYTES));
    assert_ok(cuStreamSynchronize(NULL));
    return address;
}

unsigned char byte_at(CUdeviceptr address)
{
    unsigned char value;
    assert_ok(cuMemcpyDtoH(&value, address, 1));
    return value;
}

static _Noreturn void play(const scenario_t *scenario)
{
    /* Crashes and failed assertions must end this process, not resume cmocka's loop in it. */
    signal(SIGSEGV, SIG_DFL);
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    alarm(PATIENCE_SECONDS);
    if (scenario->setting) {
        putenv((char *)scenario->setting);
    }
    if (!scenario->before_init) {
        use_primary(0);
    }
    scenario->run();
    exit(EXIT_SUCCESS);
}

static void judge(void **state)
{
    const scenario_t *scenario = *state;
    FILE *log = tmpfile();
    assert_non_null(log);
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        dup2(fileno(log), STDOUT_FILENO);
        dup2(fileno(log), STDERR_FILENO);
        play(scenario);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    char text[4096];
    rewind(log);
    text[fread(text, 1, sizeof text - 1, log)] = '\0';
    fclose(log);

    bool ended_right = WIFSIGNALED(status) ? WTERMSIG(status) == scenario->signal
                                           : status == 0 && scenario->signal == 0;
    bool said_right = scenario->message ? strstr(text, scenario->message) != NULL : !*text;
    if (!ended_right || !said_right) {
        fail_msg("wait status %#x, output: %s", status, text);
    }
}

int main(void)
{
    static const char *const settings[] = {
        "FAKE_CUDA_DEVICES", "FAKE_CUDA_FAIL",         "FAKE_CUDA_CORRUPT",
        "FAKE_CUDA_STATS",   "FAKE_CUDA_EAGER_EVENTS", "CUDA_VISIBLE_DEVICES",
        "FAKE_CUDA_NO_PEER", "FAKE_CUDA_ORDER",        "FAKE_CUDA_STRICT_PITCH",
    };
    static const scenario_t *const lists[] = {
        entry_scenarios,  memory_scenarios,    order_scenarios,  ipc_scenarios,
        kernel_scenarios, gpudirect_scenarios, capture_scenarios};
    static struct CMUnitTest tests[MAX_SCENARIOS];
    size_t count = 0;

    if (!getenv("FAKE_CUDA")) {
        fputs("fake_cuda_test: run this under test/with-fake-cuda\n", stderr);
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        unsetenv(settings[i]);
    }
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        for (const scenario_t *scenario = lists[i]; scenario->run; scenario++) {
            assert_true(count < MAX_SCENARIOS);
            tests[count++] = (struct CMUnitTest){
                .name = scenario->name, .test_func = judge, .initial_state = (void *)scenario};
        }
    }
    return _cmocka_run_group_tests("fake_cuda", tests, count, NULL, NULL) != 0;
}
