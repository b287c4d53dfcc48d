/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Stream capture: what it swallows, what it forbids, and what spoils it.
 */
#include "scenario.h"

static CUstream capturing(unsigned flags, CUstreamCaptureMode mode)
{
    CUstream stream = new_stream(flags);
    assert_ok(cuStreamBeginCapture(stream, mode));
    return stream;
}

static void end_capture(CUstream stream, bool valid)
{
    CUstreamCaptureStatus state;
    CUgraph graph;
    assert_ok(cuStreamIsCapturing(stream, &state));
    assert_int_equal(state, valid ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                  : CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    assert_int_equal(cuStreamEndCapture(stream, &graph),
                     valid ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    assert_int_equal(graph != NULL, valid);
    if (graph) {
        assert_ok(cuGraphDestroy(graph));
    }
    assert_ok(cuStreamSynchronize(stream));
}

static void captured_work_does_not_run(void)
{
    CUdeviceptr address = filled_buffer(1);
    CUstream stream = capturing(CU_STREAM_DEFAULT, CU_STREAM_CAPTURE_MODE_GLOBAL);
    assert_ok(cuMemsetD8Async(address, 2, BYTES, stream));
    end_capture(stream, true);
    assert_int_equal(byte_at(address), 1);
}

static void queries_spoil_a_capture(void)
{
    CUstream stream = capturing(CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_RELAXED);
    assert_int_equal(cuStreamQuery(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    assert_int_equal(cuEventRecord(new_event(), stream), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    end_capture(stream, false);

    CUevent event = new_event();
    stream = capturing(CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_RELAXED);
    assert_ok(cuEventRecord(event, stream));
    assert_int_equal(cuEventQuery(event), CUDA_ERROR_CAPTURED_EVENT);
    end_capture(stream, false);
}

static void only_a_blocking_capture_bars_the_default_stream(void)
{
    CUstreamCaptureStatus state;
    CUstream stream = capturing(CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_RELAXED);
    assert_ok(cuEventRecord(new_event(), NULL));
    end_capture(stream, true);

    stream = capturing(CU_STREAM_DEFAULT, CU_STREAM_CAPTURE_MODE_RELAXED);
    assert_int_equal(cuStreamIsCapturing(NULL, &state), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    end_capture(stream, true);

    stream = capturing(CU_STREAM_DEFAULT, CU_STREAM_CAPTURE_MODE_RELAXED);
    assert_int_equal(cuEventRecord(new_event(), NULL), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    end_capture(stream, false);

    CUcontext context;
    stream = capturing(CU_STREAM_DEFAULT, CU_STREAM_CAPTURE_MODE_RELAXED);
    assert_int_equal(cuStreamGetCtx(NULL, &context), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    end_capture(stream, false);
}

static void only_a_relaxed_thread_may_allocate(void)
{
    CUdeviceptr address;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUstream stream = capturing(CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_GLOBAL);
    assert_ok(cuThreadExchangeStreamCaptureMode(&mode));
    assert_int_equal(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
    assert_ok(cuMemAlloc(&address, BYTES));
    assert_ok(cuThreadExchangeStreamCaptureMode(&mode));
    assert_int_equal(cuMemAlloc(&address, BYTES), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    end_capture(stream, false);
}

const scenario_t capture_scenarios[] = {
    {SCENARIO(captured_work_does_not_run)},
    {SCENARIO(queries_spoil_a_capture)},
    {SCENARIO(only_a_blocking_capture_bars_the_default_stream)},
    {SCENARIO(only_a_relaxed_thread_may_allocate)},
    {0},
};
