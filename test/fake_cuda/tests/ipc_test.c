/* SPDX-License-Identifier: BSD-3-Clause
 *
 * IPC and its limits. The scenario imports; a child exports a buffer of ones from GPU 0, and then
 * acts on it when told to.
 */
#include "scenario.h"

#include "test/fake_cuda/counters.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

typedef enum {
    READ,
    FREE,
    RESET
} order_t;

static int exporter;

static _Noreturn void serve(int importer)
{
    unsetenv("CUDA_VISIBLE_DEVICES");
    use_primary(0);
    CUdeviceptr address = filled_buffer(1);
    CUipcMemHandle handle;
    assert_ok(cuIpcGetMemHandle(&handle, address + BYTES / 2));
    assert_int_equal(write(importer, &handle, sizeof handle), sizeof handle);
    order_t order;
    while (read(importer, &order, sizeof order) > 0) {
        unsigned char first = byte_at(address);
        if (order != READ) {
            assert_ok(order == FREE ? cuMemFree(address) : cuDevicePrimaryCtxReset(0));
        }
        assert_int_equal(write(importer, &first, 1), 1);
    }
    _exit(EXIT_SUCCESS);
}

static CUipcMemHandle start_exporter(void)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    if (fork() == 0) {
        close(ends[0]);
        serve(ends[1]);
    }
    close(ends[1]);
    exporter = ends[0];
    CUipcMemHandle handle;
    assert_int_equal(read(exporter, &handle, sizeof handle), sizeof handle);
    use_primary(0);
    return handle;
}

/* The buffer's first byte as the exporter saw it, or -1 if the order killed it. */
static int tell_exporter(order_t order)
{
    unsigned char first;
    assert_int_equal(write(exporter, &order, sizeof order), sizeof order);
    return read(exporter, &first, 1) == 1 ? first : -1;
}

static CUresult try_open(CUipcMemHandle handle)
{
    CUdeviceptr address;
    return cuIpcOpenMemHandle(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

static CUdeviceptr must_open(CUipcMemHandle handle)
{
    CUdeviceptr address;
    assert_ok(cuIpcOpenMemHandle(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    return address;
}

static void both_sides_see_the_whole_allocation(void)
{
    CUipcMemHandle handle = start_exporter();
    CUdeviceptr address = must_open(handle);
    assert_int_equal(must_open(handle), address);
    assert_ok(cuIpcCloseMemHandle(address));
    assert_int_equal(byte_at(address + BYTES - 1), 1);

    assert_ok(cuMemsetD8(address, 2, 1));
    assert_int_equal(tell_exporter(READ), 1);
    assert_ok(cuStreamSynchronize(NULL));
    assert_ok(cuIpcCloseMemHandle(address));
    assert_int_equal(tell_exporter(FREE), 2);
    assert_int_equal(try_open(handle), CUDA_ERROR_INVALID_HANDLE);
}

static void only_plain_memory_goes_to_another_process(void)
{
    CUipcMemHandle handle;
    CUdeviceptr managed, pooled;
    assert_ok(cuMemAllocManaged(&managed, BYTES, CU_MEM_ATTACH_GLOBAL));
    assert_ok(cuMemAllocAsync(&pooled, BYTES, NULL));
    assert_int_equal(cuIpcGetMemHandle(&handle, managed), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuIpcGetMemHandle(&handle, pooled), CUDA_ERROR_INVALID_VALUE);
    assert_ok(cuIpcGetMemHandle(&handle, new_buffer()));
    assert_int_equal(try_open(handle), CUDA_ERROR_INVALID_CONTEXT);
}

static void one_context_of_a_device_may_import(void)
{
    CUipcMemHandle handle = start_exporter();
    must_open(handle);
    new_context(0);
    assert_int_equal(try_open(handle), CUDA_ERROR_INVALID_HANDLE);
    new_context(1);
    assert_int_equal(byte_at(must_open(handle)), 1);
}

static void hidden_gpu_can_be_imported(void)
{
    assert_int_equal(byte_at(must_open(start_exporter())), 1);
}

static void only_the_named_pair_is_refused(void)
{
    setenv("FAKE_CUDA_DEVICES", "3", 1);
    CUipcMemHandle handle = start_exporter();
    for (CUdevice device = 1; device < 3; device++) {
        int forth, back;
        assert_ok(cuDeviceCanAccessPeer(&forth, device, 0));
        assert_ok(cuDeviceCanAccessPeer(&back, 0, device));
        assert_true(forth == (device == 1) && back == forth);
        use_primary(device);
        assert_int_equal(try_open(handle), forth ? 0 : CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    }
}

static void only_kernels_misread_a_peer(void)
{
    CUdeviceptr peer = must_open(start_exporter());
    CUdeviceptr sum = new_buffer();
    assert_ok(launch(load_kernel(), sum, peer, BYTES));
    assert_int_equal(byte_at(sum), 0);
    assert_int_equal(byte_at(peer), 1);
    assert_int_equal(fake_counters().bytes_from_peers, 2 * BYTES + 1);
    assert_int_equal(fake_counters().loads, 2);
}

static void freeing_an_open_export_aborts(void)
{
    must_open(start_exporter());
    assert_int_equal(tell_exporter(FREE), -1);
}

static void import_dies_with_the_exporting_context(void)
{
    CUdeviceptr address = must_open(start_exporter());
    assert_int_equal(tell_exporter(RESET), 1);
    byte_at(address);
}

static void only_an_interprocess_event_is_exported(void)
{
    CUevent event;
    CUipcEventHandle handle;
    assert_int_equal(cuIpcGetEventHandle(&handle, new_event()), CUDA_ERROR_INVALID_HANDLE);
    assert_int_equal(cuEventCreate(&event, CU_EVENT_INTERPROCESS), CUDA_ERROR_INVALID_VALUE);
    assert_ok(cuEventCreate(&event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
    assert_ok(cuIpcGetEventHandle(&handle, event));
}

static void reset_closes_imports(void)
{
    CUdeviceptr address = must_open(start_exporter());
    assert_ok(cuDevicePrimaryCtxReset(0));
    assert_int_equal(tell_exporter(FREE), 1);
    use_primary(0);
    cuIpcCloseMemHandle(address);
}

static void corrupt_import_maps_other_memory(void)
{
    assert_int_equal(byte_at(must_open(start_exporter())), POISON);
}

const scenario_t ipc_scenarios[] = {
    {SCENARIO(both_sides_see_the_whole_allocation), .before_init = true},
    {SCENARIO(only_plain_memory_goes_to_another_process)},
    {SCENARIO(one_context_of_a_device_may_import), .before_init = true},
    {SCENARIO(hidden_gpu_can_be_imported), .before_init = true,
     .setting = "CUDA_VISIBLE_DEVICES=1"},
    {SCENARIO(only_the_named_pair_is_refused), .before_init = true,
     .setting = "FAKE_CUDA_NO_PEER=2-0"},
    {SCENARIO(only_kernels_misread_a_peer), .before_init = true,
     .setting = "FAKE_CUDA_CORRUPT=peer-loads"},
    {SCENARIO(freeing_an_open_export_aborts), .before_init = true,
     .message = "another process has it open"},
    {SCENARIO(import_dies_with_the_exporting_context), .before_init = true,
     ABORTS("used after its exporter")},
    {SCENARIO(only_an_interprocess_event_is_exported)},
    {SCENARIO(reset_closes_imports), .before_init = true, ABORTS("not an open IPC mapping")},
    {SCENARIO(corrupt_import_maps_other_memory), .before_init = true,
     .setting = "FAKE_CUDA_CORRUPT=ipc"},
    {0},
};
