/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/reduce/device.h"

#include "xhd_config.h"

#include "mca/coll/xhd/algorithm/placement.h"
#include "mca/coll/xhd/algorithm/span.h"
#include "mca/coll/xhd/reduce/device_args.h"

#if XHD_HAVE_CUDA
__asm__(".pushsection .rodata\n"
        ".balign 64\n"
        ".globl xhd_device_image\n" /* link-time optimisation may put its users in other objects */
        ".hidden xhd_device_image\n"
        "xhd_device_image: .incbin \"" XHD_DEVICE_IMAGE "\"\n"
        ".popsection");
extern __attribute__((visibility("hidden"))) const char xhd_device_image[];
#else
#define xhd_device_image NULL
#endif

#define INDEX(op, type, rule) INDEX_##op##_##type,
enum {
    XHD_VECTOR_ROWS(INDEX) INDEX_OF_COPY,
    INDEX_OF_PACK,
    KERNEL_COUNT
};
_Static_assert(KERNEL_COUNT <= XHD_MAX_KERNELS, "each GPU caches every kernel");

#define ROW(op, type, rule) \
    [XHD_OP_##op][XHD_TYPE_##type] = {xhd_device_image, "xhd_" #op "_" #type, INDEX_##op##_##type},
const xhd_kernel_t xhd_device_kernels[XHD_OP_COUNT][XHD_TYPE_COUNT] = {XHD_VECTOR_ROWS(ROW)};

const xhd_kernel_t xhd_copy_kernel = {xhd_device_image, "xhd_copy", INDEX_OF_COPY};
const xhd_kernel_t xhd_pack_kernel = {xhd_device_image, "xhd_pack", INDEX_OF_PACK};

void xhd_device_load_kernels(xhd_gpu_t *gpu)
{
#define ADDRESS(op, type, rule) &xhd_device_kernels[XHD_OP_##op][XHD_TYPE_##type],
    static const xhd_kernel_t *const all[] = {XHD_VECTOR_ROWS(ADDRESS) & xhd_copy_kernel,
                                              &xhd_pack_kernel};

    xhd_gpu_load_kernels(gpu, all, KERNEL_COUNT);
}

static void launch_with(const xhd_kernel_t *kernel, xhd_kernel_args_t args, char *const *sources,
                        xhd_queue_t *queue)
{
    for (uint32_t i = 0; i < args.sources; i++) {
        args.source[i] = sources[i];
    }
    xhd_queue_launch(queue, kernel,
                     xhd_divide_up(args.bytes, XHD_KERNEL_THREADS * XHD_KERNEL_PACKET),
                     XHD_KERNEL_THREADS, &args);
}

static void launch(const xhd_kernel_t *kernel, const xhd_reduction_t *job, xhd_queue_t *queue)
{
    const xhd_kernel_args_t args = {
        .target = {job->target, job->echo}, .bytes = job->bytes, .sources = job->count};

    launch_with(kernel, args, job->sources, queue);
}

void xhd_reduce_for_all(const xhd_kernel_t *kernel, char *const *sources, char *const *targets,
                        int count, size_t bytes, xhd_queue_t *queue)
{
    xhd_kernel_args_t args = {.bytes = bytes, .sources = count};

    for (int i = 0; i < count; i++) {
        args.target[i] = targets[i];
    }
    launch_with(kernel, args, sources, queue);
}

/* More sources than a kernel takes are first reduced in blocks, which are subtrees. A block's
 * result overwrites one of its own sources. */
void xhd_reduce_on_device(const xhd_kernel_t *kernel, const xhd_reduction_t *job,
                          xhd_queue_t *queue)
{
    if (job->count <= XHD_KERNEL_SOURCES) {
        launch(kernel, job, queue);
        return;
    }
    char *partials[XHD_MAX_GROUP / XHD_KERNEL_SOURCES];
    xhd_reduction_t rest = {partials, 0, -1, job->target, job->echo, job->bytes};

    for (int first = 0; first < job->count; first += XHD_KERNEL_SOURCES) {
        xhd_reduction_t block = {.sources = job->sources + first,
                                 .count = (int)xhd_min(XHD_KERNEL_SOURCES, job->count - first),
                                 .target = job->sources[first],
                                 .bytes = job->bytes};

        if (first == job->precious && block.count == 1) {
            rest.precious = rest.count;
        } else if (first == job->precious) {
            block.target = block.sources[1];
        }
        if (block.count > 1) {
            launch(kernel, &block, queue);
        }
        partials[rest.count++] = block.target;
    }
    xhd_reduce_on_device(kernel, &rest, queue);
}

/* Three sources of more than one block of threads, with a ragged end, against the host's bits. */
static bool self_test(xhd_queue_t *queue, char *room, xhd_reason_t *why_not)
{
    enum {
        SOURCES = 3,
        COUNT = XHD_KERNEL_THREADS * XHD_KERNEL_PACKET / sizeof(float) + 3,
        STRIDE = COUNT + 1
    };
    float data[SOURCES][STRIDE], expected[COUNT];
    char *sources[SOURCES];

    for (int source = 0; source < SOURCES; source++) {
        sources[source] = room + source * sizeof *data;
        for (int i = 0; i < STRIDE; i++) {
            data[source][i] = (float)((source + 1) * (i + 1));
        }
    }
    for (int i = 0; i < COUNT; i++) {
        expected[i] = data[0][i] + data[1][i] + data[2][i];
    }
    xhd_queue_copy(queue, room, data, sizeof data);
    launch(&xhd_device_kernels[XHD_OP_sum][XHD_TYPE_f32],
           &(xhd_reduction_t){sources, SOURCES, -1, room, NULL, sizeof expected}, queue);
    xhd_queue_copy(queue, data[0], room, sizeof expected);
    if (!xhd_queue_finish(queue, why_not)) {
        return false;
    }
    for (int i = 0; i < COUNT; i++) {
        if (data[0][i] != expected[i]) {
            xhd_explain(why_not, "the kernel self-test gave a wrong sum");
            return false;
        }
    }
    return true;
}

bool xhd_device_kernels_work(xhd_gpu_t *gpu, xhd_queue_t *queue, char *room, xhd_reason_t *why_not)
{
    xhd_verdict_t verdict = xhd_gpu_verdict(gpu, XHD_REDUCING);

    if (verdict.state == XHD_UNTRIED) {
        verdict.state = self_test(queue, room, &verdict.reason) ? XHD_PROVEN : XHD_REFUSED;
        xhd_gpu_set_verdict(gpu, XHD_REDUCING, &verdict);
    }
    *why_not = verdict.reason;
    return verdict.state == XHD_PROVEN;
}
