/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Versions, devices, contexts, injected faults and statistics.
 */
#include "scenario.h"

#include <dlfcn.h>
#include <pthread.h>

static void *look_up(const char *name, int version)
{
    CUresult (*old_look_up)(const char *, void **, int, cuuint64_t) =
        dlsym(RTLD_DEFAULT, "cuGetProcAddress");
    void *function;
    assert_ok(old_look_up(name, &function, version, 0));
    return function;
}

static void versions_pick_the_abi(void)
{
    void *function;
    assert_ptr_equal(look_up("cuMemAlloc", 3020), dlsym(RTLD_DEFAULT, "cuMemAlloc_v2"));
    assert_ptr_equal(look_up("cuMemAlloc", 12000), look_up("cuMemAlloc", 3020));
    assert_ptr_equal(look_up("cuMemAlloc", 3010), dlsym(RTLD_DEFAULT, "cuMemAlloc"));
    assert_ptr_not_equal(look_up("cuCtxGetDevice", 13000), look_up("cuCtxGetDevice", 2000));
    assert_null(look_up("cuMemAllocAsync", 11000));
    assert_null(look_up("cuMemAlloc_v2", 3020));
    assert_int_equal(cuGetProcAddress("cuInit", &function, 99000, 0, NULL),
                     CUDA_ERROR_INVALID_VALUE);
}

static void bare_name_is_the_old_abi(void)
{
    CUresult (*old_alloc)(CUdeviceptr *, size_t) = dlsym(RTLD_DEFAULT, "cuMemAlloc");
    CUdeviceptr address;
    old_alloc(&address, BYTES);
}

static void calls_fail_before_init(void)
{
    int count;
    const char *name;
    assert_ok(cuGetErrorName(cuDeviceGetCount(&count), &name));
    assert_string_equal(name, "CUDA_ERROR_NOT_INITIALIZED");
}

static void visible_devices_end_at_an_invalid_one(void)
{
    int count;
    assert_ok(cuDeviceGetCount(&count));
    assert_int_equal(count, 1);
}

static void visible_devices_go_by_the_start_of_a_uuid(void)
{
    CUuuid uuid;
    visible_devices_end_at_an_invalid_one();
    assert_ok(cuDeviceGetUuid(&uuid, 0));
    assert_int_equal(uuid.bytes[0], 1);
}

static void init_fails_without_devices(void)
{
    assert_int_equal(cuInit(0), CUDA_ERROR_NO_DEVICE);
}

static void *work_in_thread(void *context)
{
    CUdeviceptr address;
    assert_int_equal(cuMemAlloc(&address, BYTES), CUDA_ERROR_INVALID_CONTEXT);
    assert_ok(cuCtxPushCurrent(context));
    for (int round = 0; round < 200; round++) {
        address = filled_buffer((unsigned char)round);
        assert_int_equal(byte_at(address), round);
        assert_ok(cuMemFree(address));
    }
    assert_ok(cuCtxPopCurrent(NULL));
    assert_int_equal(cuCtxPopCurrent(NULL), CUDA_ERROR_INVALID_CONTEXT);
    return NULL;
}

static void contexts_are_per_thread(void)
{
    CUcontext context = use_primary(1);
    pthread_t threads[4];
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, work_in_thread, context), 0);
    }
    for (size_t i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
    }
    CUcontext current;
    assert_ok(cuCtxGetCurrent(&current));
    assert_ptr_equal(current, context);
}

static void streams_belong_to_one_context(void)
{
    CUstream stream = new_stream(CU_STREAM_DEFAULT);
    new_context(0);
    assert_int_equal(cuEventRecord(new_event(), stream), CUDA_ERROR_INVALID_HANDLE);
}

static void context_addresses_come_back(void)
{
    CUcontext primary = use_primary(0);
    assert_ok(cuDevicePrimaryCtxReset(0));
    assert_int_equal(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    assert_ptr_equal(use_primary(0), primary);

    CUcontext created = new_context(0);
    assert_ok(cuCtxDestroy(created));
    assert_ptr_equal(new_context(1), created);
}

static void destroyed_context_is_dead(void)
{
    CUcontext context = new_context(0);
    assert_ok(cuCtxDestroy(context));
    cuCtxPushCurrent(context);
}

static void reset_kills_streams(void)
{
    CUstream stream = new_stream(CU_STREAM_DEFAULT);
    assert_ok(cuDevicePrimaryCtxReset(0));
    use_primary(0);
    new_stream(CU_STREAM_DEFAULT);
    cuStreamQuery(stream);
}

static void last_release_kills_events(void)
{
    CUevent event = new_event();
    assert_ok(cuDevicePrimaryCtxRelease(0));
    cuEventDestroy(event);
}

static void faults_start_at_the_nth_call(void)
{
    CUdeviceptr address;
    CUevent event;
    for (int call = 1; call <= 4; call++) {
        assert_int_equal(cuMemAlloc(&address, BYTES), call < 3 ? 0 : CUDA_ERROR_OUT_OF_MEMORY);
    }
    assert_int_not_equal(cuEventCreate(&event, 0), CUDA_SUCCESS);
}

static void misspelt_fault_is_refused(void)
{
    cuInit(0);
}

static void statistics_count_the_work(void)
{
    CUdeviceptr first = new_buffer();
    CUdeviceptr second = new_buffer();
    assert_ok(cuMemcpyHtoD(first, "ab", 2));
    assert_ok(cuMemcpyDtoD(second, first, 3));
    assert_int_equal(byte_at(second), 'a');
    assert_ok(cuMemFree(first));
    filled_buffer(0);
}

const scenario_t entry_scenarios[] = {
    {SCENARIO(versions_pick_the_abi), .before_init = true},
    {SCENARIO(bare_name_is_the_old_abi), ABORTS("in cuMemAlloc: called through the ABI")},
    {SCENARIO(calls_fail_before_init), .before_init = true},
    {SCENARIO(visible_devices_end_at_an_invalid_one), .setting = "CUDA_VISIBLE_DEVICES=1,7,0"},
    {SCENARIO(visible_devices_go_by_the_start_of_a_uuid),
     .setting = "CUDA_VISIBLE_DEVICES=GPU-01000000-00,GPU-0,0"},
    {SCENARIO(init_fails_without_devices), .setting = "FAKE_CUDA_DEVICES=0", .before_init = true},
    {SCENARIO(contexts_are_per_thread)},
    {SCENARIO(streams_belong_to_one_context)},
    {SCENARIO(context_addresses_come_back)},
    {SCENARIO(destroyed_context_is_dead), ABORTS("not a live context")},
    {SCENARIO(reset_kills_streams), ABORTS("not a live stream")},
    {SCENARIO(last_release_kills_events), ABORTS("not a live event")},
    {SCENARIO(faults_start_at_the_nth_call),
     .setting = "FAKE_CUDA_FAIL=cuMemAlloc:3, cueventcreate"},
    {SCENARIO(misspelt_fault_is_refused), .setting = "FAKE_CUDA_FAIL=cuMalloc", .before_init = true,
     ABORTS("no function 'cuMalloc'")},
    {SCENARIO(statistics_count_the_work), .setting = "FAKE_CUDA_STATS=1",
     .message =
         "fake-cuda: inits=1 contexts=1 launches=0 copies=3 syncs=1 bytes_h2d=2 "
         "bytes_d2h=1 bytes_d2d=3 peak_device_bytes=8192 ipc_opens=0 flushes=0 unsynced_pins=0 "
         "bytes_from_peers=0 bytes_to_peers=0 loads=0\n"},
    {0},
};
