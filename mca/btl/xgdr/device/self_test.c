/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Chooses between dma-buf, nvidia-peermem and staging.
 *
 * A registration that succeeds proves little: an IOMMU or PCIe access control can still drop the
 * data. So the NIC writes a pattern to the GPU and reads another back, over a loopback connection,
 * and the driver's own copies check both.
 */
#include "mca/btl/xgdr/device/path.h"

#include <string.h>

#include "mca/common/xhd/gpu.h"

#define TEST_BYTES 4096
#define FULL_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

typedef struct {
    xgdr_work_t work; /* with the host buffer */
    bool pending, succeeded;
} probe_t;

typedef struct {
    xgdr_path_t *path;
    CUcontext context;
    xhd_queue_t *stream;
    probe_t *probe;
    CUdeviceptr device;
    struct ibv_mr *mr;
} bench_t;

static void completed(xgdr_work_t *work, bool succeeded)
{
    ((probe_t *)work)->pending = false;
    ((probe_t *)work)->succeeded = succeeded;
}

/* The NIC's retries bound the wait. */
static bool move_by_nic(const bench_t *bench, enum ibv_wr_opcode opcode, size_t bytes,
                        xhd_reason_t *why_not)
{
    probe_t *probe = bench->probe;

    probe->pending = true;
    probe->work.request = (struct xgdr_request){.opcode = opcode,
                                                .key = probe->work.task.item.mr->lkey,
                                                .remote_key = bench->mr->rkey,
                                                .data = probe->work.task.item.buffer,
                                                .bytes = bytes,
                                                .remote = bench->device,
                                                .done = completed};
    xgdr_post(bench->path->loopback, &probe->work);
    while (probe->pending) {
        xgdr_poll(bench->path->rail);
    }
    if (!probe->succeeded) {
        xhd_explain(why_not, "the self-test failed: %.90s", bench->path->loopback->trouble.text);
    }
    return probe->succeeded;
}

/* The driver waits for the program's kernels, and peers must not go unanswered for so long. */
static bool move_by_driver(const bench_t *bench, void *to, const void *from, xhd_reason_t *why_not)
{
    xgdr_unlock();
    xhd_queue_copy(bench->stream, to, from, TEST_BYTES);
    const bool moved = xhd_queue_finish(bench->stream, why_not);
    xgdr_lock();
    return moved;
}

/* Differs between the methods too, since the second may get the first one's memory. */
static void fill(char *pattern, int salt)
{
    for (int i = 0; i < TEST_BYTES; i++) {
        pattern[i] = (char)(i % 251 + salt);
    }
}

static bool is_same(const char *expected, const char *seen, xhd_reason_t *why_not)
{
    xhd_explain(why_not, "the self-test read wrong bytes");
    return memcmp(expected, seen, TEST_BYTES) == 0;
}

static bool run(const bench_t *bench, xhd_reason_t *why_not)
{
    const xgdr_path_t *path = bench->path;
    char *registered = bench->probe->work.task.item.buffer, plain[TEST_BYTES] = {0};
    char expected[TEST_BYTES];

    fill(expected, 2 * (int)path->method);
    memcpy(registered, expected, TEST_BYTES);
    if (!move_by_nic(bench, IBV_WR_RDMA_WRITE, TEST_BYTES, why_not) ||
        !xgdr_path_flush(path, bench->context, why_not) ||
        (path->flush == XGDR_FLUSH_BY_READ && !move_by_nic(bench, IBV_WR_RDMA_READ, 1, why_not)) ||
        !move_by_driver(bench, plain, (void *)bench->device, why_not) ||
        !is_same(expected, plain, why_not)) {
        return false;
    }
    fill(expected, 2 * (int)path->method + 1);
    return move_by_driver(bench, (void *)bench->device, expected, why_not) &&
           move_by_nic(bench, IBV_WR_RDMA_READ, TEST_BYTES, why_not) &&
           is_same(expected, registered, why_not);
}

static bool run_on_new_memory(bench_t *bench, xhd_reason_t *why_not)
{
    if (!XHD_CU(why_not, MemAlloc, &bench->device, TEST_BYTES)) {
        return false;
    }
    bench->mr = xgdr_path_register(bench->path, bench->device, TEST_BYTES, FULL_ACCESS, why_not);
    const bool passed = bench->mr != NULL && run(bench, why_not);

    if (bench->mr != NULL) {
        xgdr_ibv.dereg_mr(bench->mr);
    }
    xgdr_unlock();
    xhd_cu.MemFree(bench->device);
    xgdr_lock();
    return passed;
}

/* The context is current, and owns `sample`. */
static bool self_test(xgdr_path_t *path, CUcontext context, const void *sample,
                      xhd_reason_t *why_not)
{
    xgdr_pool_t pool = {.domain = &path->rail->domain,
                        .access = IBV_ACCESS_LOCAL_WRITE,
                        .record_bytes = sizeof(probe_t),
                        .buffer_bytes = TEST_BYTES,
                        .batch = 1};
    bench_t bench = {.path = path, .context = context};
    xhd_gpu_t *gpu;
    bool passed = false;

    /* A new one each time: a failed test takes its connection along. */
    path->loopback = xgdr_endpoint_loopback(path->rail);
    xhd_explain(why_not, "the self-test cannot be set up");
    if (path->loopback != NULL && xhd_gpu_locate(sample, &gpu, why_not) && gpu != NULL &&
        (bench.probe = xgdr_pool_borrow(&pool, why_not)) != NULL &&
        (bench.stream = xhd_queue_borrow(gpu, why_not)) != NULL) {
        passed = run_on_new_memory(&bench, why_not);
        xhd_queue_return(bench.stream);
    }
    xgdr_pool_free(&pool);
    return passed;
}

static bool try_method(xgdr_path_t *path, xgdr_method_t method, CUcontext context,
                       const void *sample, xhd_reason_t *why_not)
{
    if (xgdr_settings.gpudirect != XGDR_AUTO && xgdr_settings.gpudirect != method) {
        xhd_explain(why_not, "btl_xgdr_gpudirect turns it off");
        return false;
    }
    if (!xgdr_path_supports(path, method)) {
        xhd_explain(why_not, "the GPU or its driver lacks it");
        return false;
    }
    if (!xhd_cuda_enter_context(context, why_not)) {
        return false;
    }
    path->method = method;
    const bool passed = self_test(path, context, sample, why_not);

    xhd_cuda_leave();
    return passed;
}

void xgdr_gpudirect_prove(xgdr_rail_t *rail, void *context, const void *buffer)
{
    static const char *const method_names[] = {"staging", "dma-buf", "peermem"};
    static const char *const flush_names[] = {"none", "driver", "read"};
    const int ordinal = xhd_cuda_describe(buffer).ordinal;
    xgdr_path_t *path =
        xgdr_path_find(rail, ordinal) == NULL ? xgdr_path_create(rail, ordinal) : NULL;
    xhd_reason_t no_dma_buf, no_peermem;

    if (path == NULL) {
        return;
    }
    if (try_method(path, XGDR_DMA_BUF, context, buffer, &no_dma_buf) ||
        try_method(path, XGDR_PEERMEM, context, buffer, &no_peermem)) {
        xhd_note("GPUDirect on %s for GPU %d: %s, flush %s%s%s", rail->port->name, ordinal,
                 method_names[path->method], flush_names[path->flush],
                 path->method == XGDR_PEERMEM ? "; no dma-buf: " : "",
                 path->method == XGDR_PEERMEM ? no_dma_buf.text : "");
    } else {
        path->method = XGDR_STAGING;
        xhd_explain(&path->why_staging, "no GPUDirect (dma-buf: %.43s; peermem: %.43s)",
                    no_dma_buf.text, no_peermem.text);
        xhd_note("GPUDirect on %s for GPU %d: staging, because of dma-buf: %s; peermem: %s",
                 rail->port->name, ordinal, no_dma_buf.text, no_peermem.text);
    }
    xgdr_path_publish(path);
}
