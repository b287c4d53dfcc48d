/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Collectives whose input is still on its way in a stream. Every scenario is a sweep
 * (support/sweep.h) that repeats for each of the option
 * calls=allreduce,iallreduce,persistent,bcast.
 */
#include <mpi.h>

#include <stdlib.h>
#include <string.h>
#include <xhd.h>

#include "support/gpu.h"
#include "support/job.h"
#include "support/sweep.h"

#if OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define MPI_Allreduce_init MPIX_Allreduce_init
#endif

#define ALL_CALLS "allreduce,iallreduce,persistent,bcast"

/* Each byte of rank r's input is first STALE + r, and in the end FRESH + r. */
enum {
    STALE = 1,
    FRESH = 16,
    JUNK = 0xee
};

struct run {
    const struct trial *trial;
    const char *call;
    MPI_Comm comm;
    CUstream stream;
    struct buffer send, receive;
    MPI_Request request;
};

static CUdeviceptr ballast;

/* Whether the thread leaves the stream's context before it starts a call. */
static bool leaves_context;

/* The stand-in delays each step by some queries; a real GPU needs work that takes time. */
static void keep_busy(CUstream stream)
{
    const bool real = getenv("FAKE_CUDA") == NULL;
    const size_t bytes = real ? (size_t)256 << 20 : 1;
    if (!ballast) {
        CU(cuMemAlloc, &ballast, bytes);
    }
    for (int i = 0; i < (real ? 50 : 400); i++) {
        CU(cuMemsetD8Async, ballast, 0, bytes, stream);
    }
}

static struct buffer filled(struct place place, size_t bytes, int value)
{
    void *contents = memset(job_alloc(bytes), value, bytes);
    struct buffer buffer = buffer_new(place, bytes, contents);
    free(contents);
    return buffer;
}

static bool is(const struct run *run, const char *call)
{
    return strcmp(run->call, call) == 0;
}

static struct buffer *input_of(struct run *run)
{
    return run->trial->call.in_place || is(run, "bcast") ? &run->receive : &run->send;
}

static void start(struct run *run)
{
    const void *send = input_of(run) == &run->send ? run->send.data : MPI_IN_PLACE;
    void *receive = run->receive.data;
    const int count = (int)run->trial->count;
    if (is(run, "allreduce")) {
        MPI_Allreduce(send, receive, count, MPI_UINT8_T, MPI_SUM, run->comm);
    } else if (is(run, "iallreduce")) {
        MPI_Iallreduce(send, receive, count, MPI_UINT8_T, MPI_SUM, run->comm, &run->request);
    } else if (is(run, "bcast")) {
        MPI_Bcast(receive, count, MPI_UINT8_T, 0, run->comm);
    } else {
        REQUIRE(is(run, "persistent"), "there is no call '%s'", run->call);
        if (run->request == MPI_REQUEST_NULL) {
            MPI_Allreduce_init(send, receive, count, MPI_UINT8_T, MPI_SUM, run->comm, MPI_INFO_NULL,
                               &run->request);
        }
        MPI_Start(&run->request);
    }
}

static void expect(const struct run *run, int base, const char *what)
{
    const int ranks = run->trial->ranks;
    const int value = is(run, "bcast") ? base : base * ranks + ranks * (ranks - 1) / 2;
    void *expected = memset(job_alloc(run->receive.bytes), value, run->receive.bytes);
    buffer_expect(&run->receive, expected, what);
    free(expected);
}

/* A first call sets everything up, so that nothing waits by accident in the second. The late work
 * also spoils the receive buffer, which shows a result that was written too early. */
static void run_call(struct run *run, int expected_base, bool more_work)
{
    const struct trial *trial = run->trial;
    const struct place device = {.memory = MEMORY_DEVICE};
    struct buffer stale = filled(device, trial->count, STALE + trial->rank);
    struct buffer fresh = filled(device, trial->count, FRESH + trial->rank);
    struct buffer junk = filled(device, trial->count, JUNK);
    const CUdeviceptr input = (CUdeviceptr)input_of(run)->data;

    start(run);
    MPI_Wait(&run->request, MPI_STATUS_IGNORE);
    CU(cuMemcpyAsync, input, (CUdeviceptr)stale.data, trial->count, run->stream);
    CU(cuStreamSynchronize, run->stream);

    keep_busy(run->stream);
    CU(cuMemcpyAsync, (CUdeviceptr)run->receive.data, (CUdeviceptr)junk.data, trial->count,
       run->stream);
    CU(cuMemcpyAsync, input, (CUdeviceptr)fresh.data, trial->count, run->stream);
    CUcontext context = gpu_current_context();
    CU(cuCtxSetCurrent, leaves_context ? NULL : context);
    start(run);
    CU(cuCtxSetCurrent, context);
    if (more_work) {
        keep_busy(run->stream);
    }
    MPI_Wait(&run->request, MPI_STATUS_IGNORE);
    if (more_work) {
        CUresult (*query)(CUstream) = (CUresult(*)(CUstream))gpu_function("cuStreamQuery");
        REQUIRE(query(run->stream) == CUDA_ERROR_NOT_READY, "the call waited for later work");
    }
    expect(run, expected_base, "result");
    CU(cuStreamSynchronize, run->stream);
    if (expected_base == FRESH) {
        expect(run, FRESH, "result, once the stream is idle");
    }
    buffer_free(&stale);
    buffer_free(&fresh);
    buffer_free(&junk);
}

static void run_calls(const struct trial *trial, MPI_Comm comm, CUstream stream, int expected_base,
                      bool more_work)
{
    for (size_t i = 0; i < job_list_length("calls", ALL_CALLS); i++) {
        struct run run = {.trial = trial,
                          .comm = comm,
                          .stream = stream,
                          .send = filled(trial->call.send, trial->count, 0),
                          .receive = filled(trial->call.receive, trial->count, 0),
                          .request = MPI_REQUEST_NULL,
                          .call = job_list_item("calls", ALL_CALLS, i)};
        job_describe("%s, %s", trial->description, run.call);
        run_call(&run, expected_base, more_work);
        if (run.request != MPI_REQUEST_NULL) {
            MPI_Request_free(&run.request);
        }
        buffer_free(&run.send);
        buffer_free(&run.receive);
    }
}

static CUstream own_stream(void)
{
    static CUstream stream;
    if (!stream) {
        CUcontext context = gpu_context(0);
        CU(cuCtxSetCurrent, context);
        CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    }
    return stream;
}

static void attach(MPI_Comm comm, CUstream stream)
{
    REQUIRE(xhd_comm_attach_stream(comm, stream) == MPI_SUCCESS, "the stream was refused");
}

static void detach(MPI_Comm comm)
{
    REQUIRE(xhd_comm_detach_stream(comm) == MPI_SUCCESS, "detaching was refused");
}

static void check_attached(const struct trial *trial)
{
    attach(trial->comm, own_stream());
    run_calls(trial, trial->comm, own_stream(), FRESH, false);
    detach(trial->comm);
}

/* Each replaces the one before. */
static void check_default_streams(const struct trial *trial)
{
    const CUstream streams[] = {NULL, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD};
    attach(trial->comm, own_stream());
    for (size_t i = 0; i < LENGTH(streams); i++) {
        attach(trial->comm, streams[i]);
        run_calls(trial, trial->comm, streams[i], FRESH, false);
    }
    detach(trial->comm);
}

static void check_legacy_unattached(const struct trial *trial)
{
    own_stream();
    run_calls(trial, trial->comm, NULL, FRESH, false);
}

/* The legacy default stream waits for these two, whether it is attached or nothing is. */
static void check_blocking_streams(const struct trial *trial)
{
    CUstream streams[] = {NULL, CU_STREAM_PER_THREAD};
    CU(cuCtxSetCurrent, gpu_context(0));
    CU(cuStreamCreate, &streams[0], CU_STREAM_DEFAULT);
    for (size_t i = 0; i < LENGTH(streams); i++) {
        run_calls(trial, trial->comm, streams[i], FRESH, false);
        attach(trial->comm, CU_STREAM_LEGACY);
        run_calls(trial, trial->comm, streams[i], FRESH, false);
        detach(trial->comm);
    }
    CU(cuStreamDestroy, streams[0]);
}

/* The work is in a context that the program created, and that owns no buffer. */
static void check_callers_context(const struct trial *trial)
{
    /* cuda.h binds cuCtxCreate to a version that older drivers lack. */
    typedef CUresult create_t(CUcontext *, unsigned, CUdevice);
    static CUcontext created;
    if (!created) {
        gpu_context(0);
        gpu_require(((create_t *)gpu_function("cuCtxCreate_v2"))(&created, 0, 0), "cuCtxCreate");
    }
    CU(cuCtxSetCurrent, created);
    run_calls(trial, trial->comm, NULL, FRESH, false);
    run_calls(trial, trial->comm, CU_STREAM_PER_THREAD, FRESH, false);
}

/* The work is in the context of GPU 0, which owns a buffer and is not current in the call. */
static void check_buffers_context(const struct trial *trial)
{
    CU(cuCtxSetCurrent, gpu_context(0));
    leaves_context = true;
    run_calls(trial, trial->comm, NULL, FRESH, false);
    attach(trial->comm, NULL);
    run_calls(trial, trial->comm, NULL, FRESH, false);
    detach(trial->comm);
    leaves_context = false;
}

/* The rest count on the stand-in, which never runs work that nobody waits for in time. */

static void check_later_work(const struct trial *trial)
{
    attach(trial->comm, own_stream());
    run_calls(trial, trial->comm, own_stream(), FRESH, true);
    detach(trial->comm);
}

static void check_unattached(const struct trial *trial)
{
    run_calls(trial, trial->comm, own_stream(), STALE, false);
}

static void check_detached(const struct trial *trial)
{
    attach(trial->comm, own_stream());
    detach(trial->comm);
    check_unattached(trial);
}

static void check_duplicate(const struct trial *trial)
{
    MPI_Comm duplicate;
    attach(trial->comm, own_stream());
    MPI_Comm_dup(trial->comm, &duplicate);
    run_calls(trial, duplicate, own_stream(), STALE, false);
    MPI_Comm_free(&duplicate);
    detach(trial->comm);
}

static void check_intercommunicator(const struct trial *trial)
{
    MPI_Comm inter;
    REQUIRE(trial->ranks == 2, "this needs two ranks");
    MPI_Intercomm_create(MPI_COMM_SELF, 0, trial->comm, 1 - trial->rank, 0, &inter);
    REQUIRE(xhd_comm_attach_stream(inter, own_stream()) == MPI_ERR_UNSUPPORTED_OPERATION,
            "a communicator that xhd does not serve took a stream");
    MPI_Comm_free(&inter);
}

int main(int argc, char **argv)
{
    static const struct check checks[] = {
        {"attached", check_attached},
        {"default_streams", check_default_streams},
        {"legacy_unattached", check_legacy_unattached},
        {"blocking_streams", check_blocking_streams},
        {"callers_context", check_callers_context},
        {"buffers_context", check_buffers_context},
        {"later_work", check_later_work},
        {"unattached", check_unattached},
        {"detached", check_detached},
        {"duplicate", check_duplicate},
        {"intercommunicator", check_intercommunicator},
    };
    return sweep_main(argc, argv, checks, LENGTH(checks));
}
