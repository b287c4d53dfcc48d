/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Tests that the stand-in driver is as strict as the other tests assume. Each scenario runs in a
 * process of its own, with a fresh driver, because many of them are meant to crash.
 */
#ifndef FAKE_CUDA_SCENARIO_H
#define FAKE_CUDA_SCENARIO_H

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <cuda.h>

enum {
    BYTES = 4096,
    POISON = 0x7b
};

typedef struct {
    const char *name;
    void (*run)(void);
    const char *setting; /* NAME=VALUE for the environment */
    const char *message; /* that must be on stderr */
    int signal;          /* that must end the process, or 0 for a clean exit */
    bool before_init;    /* otherwise device 0's primary context is current */
} scenario_t;

#define SCENARIO(function) .name = #function, .run = function
#define ABORTS(text) .signal = SIGABRT, .message = text

/* Each list ends with a zeroed item. */
extern const scenario_t capture_scenarios[], entry_scenarios[], memory_scenarios[],
    order_scenarios[], ipc_scenarios[], kernel_scenarios[], gpudirect_scenarios[];

#define assert_ok(call) assert_int_equal(call, CUDA_SUCCESS)

CUcontext use_primary(CUdevice device);
CUcontext new_context(CUdevice device);
CUstream new_stream(unsigned flags);
CUevent new_event(void);
/* These three give BYTES bytes. The last has finished filling them when it returns. */
CUdeviceptr new_buffer(void);
unsigned char *new_pinned(void);
CUdeviceptr filled_buffer(unsigned char value);
/* One byte, read in the default stream's order. */
unsigned char byte_at(CUdeviceptr address);

/* In kernel_test.c: the product's kernel that sums bytes, and target = source + source by it. */
CUfunction load_kernel(void);
CUresult launch(CUfunction function, CUdeviceptr target, CUdeviceptr source, size_t bytes);

#endif
