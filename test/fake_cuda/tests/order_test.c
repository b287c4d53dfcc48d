/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Late execution: every missing wait gives stale bytes, and every proper one gives fresh bytes.
 */
#include "scenario.h"

#include <pthread.h>
#include <string.h>
#include <time.h>

static unsigned char read_on(CUstream stream, CUdeviceptr address)
{
    unsigned char value;
    assert_ok(cuMemcpyDtoHAsync(&value, address, 1, stream));
    assert_ok(cuStreamSynchronize(stream));
    return value;
}

static unsigned char read_unordered(CUdeviceptr address)
{
    return read_on(new_stream(CU_STREAM_NON_BLOCKING), address);
}

static CUevent fill_late(CUdeviceptr address, unsigned char value)
{
    CUstream stream = new_stream(CU_STREAM_DEFAULT);
    CUevent event = new_event();
    assert_ok(cuMemsetD8Async(address, value, BYTES, stream));
    assert_ok(cuEventRecord(event, stream));
    assert_ok(cuStreamDestroy(stream));
    return event;
}

static unsigned queries_until_done(CUevent event)
{
    unsigned queries = 1;
    while (cuEventQuery(event) == CUDA_ERROR_NOT_READY) {
        queries++;
    }
    return queries;
}

static void missing_wait_gives_stale_bytes(void)
{
    CUdeviceptr address = filled_buffer(1);
    CUevent event = fill_late(address, 2);
    CUstream reader = new_stream(CU_STREAM_DEFAULT);
    assert_int_equal(read_on(reader, address), 1);
    assert_ok(cuStreamWaitEvent(reader, event, 0));
    assert_int_equal(read_on(reader, address), 2);
}

static void wait_sees_only_the_earlier_record(void)
{
    CUdeviceptr address = filled_buffer(1);
    CUstream reader = new_stream(CU_STREAM_NON_BLOCKING);
    CUevent event = new_event();
    assert_ok(cuEventQuery(event));
    assert_ok(cuStreamWaitEvent(reader, event, 0));
    assert_ok(cuMemsetD8(address, 2, BYTES));
    assert_ok(cuEventRecord(event, NULL));
    assert_int_equal(read_on(reader, address), 1);
}

static void only_blocking_streams_order_with_the_default(void)
{
    CUdeviceptr address = filled_buffer(1);
    assert_ok(cuMemsetD8(address, 2, BYTES));
    assert_int_equal(read_unordered(address), 1);
    assert_int_equal(read_on(new_stream(CU_STREAM_DEFAULT), address), 2);

    fill_late(address, 3);
    assert_ok(cuMemsetD8Async(address, 4, BYTES, new_stream(CU_STREAM_NON_BLOCKING)));
    assert_int_equal(byte_at(address), 3);
    assert_ok(cuCtxSynchronize());
    assert_int_equal(byte_at(address), 4);
}

static void only_an_event_in_the_default_stream_waits_for_the_others(void)
{
    CUdeviceptr address = filled_buffer(1);
    assert_ok(cuStreamSynchronize(NULL));
    for (int step = 0; step < 100; step++) {
        assert_ok(cuMemsetD8Async(address, step < 99 ? 1 : 2, BYTES, CU_STREAM_PER_THREAD));
    }
    assert_ok(cuStreamQuery(NULL));
    assert_int_equal(read_unordered(address), 1);
    CUevent event = new_event();
    assert_ok(cuEventRecord(event, NULL));
    queries_until_done(event);
    assert_int_equal(read_unordered(address), 2);
}

static void plain_device_copy_returns_early(void)
{
    CUdeviceptr address = filled_buffer(1);
    assert_ok(cuMemcpyDtoD(address, filled_buffer(2), BYTES));
    assert_int_equal(read_unordered(address), 1);
    assert_int_equal(byte_at(address), 2);
}

static void pageable_upload_returns_early(void)
{
    static unsigned char host[3 << 20];
    for (size_t bytes = 3; bytes <= sizeof host; bytes <<= 10) {
        CUdeviceptr address;
        assert_ok(cuMemAlloc(&address, bytes));
        memset(host, 1, bytes);
        host[bytes - 1] = 2;
        assert_ok(cuMemcpyHtoD(address, host, bytes));
        memset(host, 3, bytes);
        assert_int_equal(read_unordered(address + bytes - 1), POISON);
        assert_int_equal(byte_at(address), 1);
        assert_int_equal(byte_at(address + bytes - 1), 2);
    }
}

static void pinned_memory_is_used_when_the_copy_runs(void)
{
    CUdeviceptr address = new_buffer();
    unsigned char *host = new_pinned();
    assert_ok(cuMemcpyHtoDAsync(address, host, 1, NULL));
    assert_ok(cuMemcpyDtoHAsync(host + 1, address, 1, NULL));
    host[0] = 5;
    assert_int_equal(host[1], POISON);
    assert_ok(cuStreamSynchronize(NULL));
    assert_int_equal(host[1], 5);
}

static void queries_finish_work_after_varying_delays(void)
{
    CUdeviceptr address = new_buffer();
    uint64_t delays_seen = 0;
    for (unsigned char round = 0; round < 50; round++) {
        unsigned queries = queries_until_done(fill_late(address, round));
        assert_in_range(queries, 2, 63);
        assert_int_equal(read_unordered(address), round);
        delays_seen |= (uint64_t)1 << queries;
    }
    assert_true(__builtin_popcountll(delays_seen) > 1);
}

static void streams_overtake_each_other(void)
{
    CUdeviceptr address = new_buffer();
    unsigned overtaken = 0;
    for (int round = 0; round < 200; round++) {
        CUevent first = fill_late(address, 1);
        queries_until_done(fill_late(address, 2));
        queries_until_done(first);
        overtaken += byte_at(address) == 1;
    }
    assert_in_range(overtaken, 1, 199);
}

static void eager_events_wait_for_nothing(void)
{
    CUdeviceptr address = filled_buffer(1);
    CUevent event = fill_late(address, 2);
    assert_ok(cuEventQuery(event));
    assert_ok(cuEventSynchronize(event));
    assert_int_equal(read_unordered(address), 1);
}

static void the_first_rank_runs_its_work_at_once(void)
{
    unsigned char *host = new_pinned();
    assert_ok(cuMemsetD8Async((uintptr_t)host, 1, 1, new_stream(CU_STREAM_NON_BLOCKING)));
    assert_int_equal(*host, 1);
}

static void the_late_rank_waits_for_the_clock(void)
{
    struct timespec start, end;
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr address = new_buffer();
    CUevent event = new_event();
    clock_gettime(CLOCK_MONOTONIC, &start);
    assert_ok(cuMemsetD8Async(address, 1, 1, stream));
    assert_ok(cuEventRecord(event, stream));
    queries_until_done(event);
    clock_gettime(CLOCK_MONOTONIC, &end);
    assert_true((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec >= 3000000);
    assert_int_equal(byte_at(address), 1);
}

static void *wait_for_own_stream(void *context)
{
    assert_ok(cuCtxSetCurrent(context));
    assert_ok(cuStreamSynchronize(CU_STREAM_PER_THREAD));
    return NULL;
}

static void each_thread_has_a_blocking_stream(void)
{
    CUdeviceptr address = filled_buffer(1);
    assert_ok(cuMemsetD8Async(address, 2, BYTES, CU_STREAM_PER_THREAD));
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, wait_for_own_stream, use_primary(0)), 0);
    assert_int_equal(pthread_join(other, NULL), 0);
    assert_int_equal(read_unordered(address), 1);
    assert_int_equal(read_on(CU_STREAM_PER_THREAD, address), 2);
    assert_ok(cuMemsetD8Async(address, 3, BYTES, CU_STREAM_PER_THREAD));
    assert_int_equal(read_on(CU_STREAM_LEGACY, address), 3);
}

static void streams_and_events_belong_to_a_context(void)
{
    CUcontext first = use_primary(0);
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUcontext second = new_context(0);
    CUcontext found;
    assert_ok(cuStreamGetCtx(stream, &found));
    assert_ptr_equal(found, first);
    assert_int_equal(cuEventRecord(new_event(), stream), CUDA_ERROR_INVALID_HANDLE);

    const CUstream special[] = {NULL, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD};
    for (size_t i = 0; i < sizeof special / sizeof(CUstream); i++) {
        assert_ok(cuCtxSetCurrent(second));
        assert_ok(cuStreamGetCtx(special[i], &found));
        assert_ptr_equal(found, second);
        assert_ok(cuCtxSetCurrent(NULL));
        assert_ok(cuCtxSetCurrent(NULL));
        assert_int_equal(cuStreamGetCtx(special[i], &found), CUDA_ERROR_INVALID_CONTEXT);
    }
}

const scenario_t order_scenarios[] = {
    {SCENARIO(missing_wait_gives_stale_bytes)},
    {SCENARIO(wait_sees_only_the_earlier_record)},
    {SCENARIO(only_blocking_streams_order_with_the_default)},
    {SCENARIO(only_an_event_in_the_default_stream_waits_for_the_others)},
    {SCENARIO(plain_device_copy_returns_early)},
    {SCENARIO(pageable_upload_returns_early)},
    {SCENARIO(pinned_memory_is_used_when_the_copy_runs)},
    {SCENARIO(queries_finish_work_after_varying_delays)},
    {SCENARIO(streams_overtake_each_other)},
    {SCENARIO(eager_events_wait_for_nothing), .setting = "FAKE_CUDA_EAGER_EVENTS=1"},
    {SCENARIO(the_first_rank_runs_its_work_at_once), .setting = "FAKE_CUDA_ORDER=one-first"},
    {SCENARIO(the_late_rank_waits_for_the_clock), .setting = "FAKE_CUDA_ORDER=one-late"},
    {SCENARIO(each_thread_has_a_blocking_stream)},
    {SCENARIO(streams_and_events_belong_to_a_context)},
    {0},
};
