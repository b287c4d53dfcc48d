/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/coll_xhd_staging.h"

#include "mca/coll/xhd/reduce/device.h"
#include "mca/common/xhd/idle.h"
#include "mca/common/xhd/scratch.h"

/* What the blocks of one buffer amount to. */
typedef struct {
    int blocks;
    uintptr_t low, high; /* the first byte of any block, and the end of the last */
    size_t bytes, bytes_with_gaps;
} outline_t;

/* The copy of one buffer. It is all zeroes if the buffer is in host memory. */
typedef struct {
    int count;
    xhd_view_t *blocks, whole;
    outline_t outline;
    xhd_scratch_t *image;  /* of the blocks and all between them, which is never touched */
    xhd_scratch_t *packed; /* the blocks that have gaps, on their way to or from the image */
    ptrdiff_t distance;    /* from the buffer to the image */
} copy_t;

struct mca_coll_xhd_staging {
    const char *name;
    bool writes;
    copy_t copies[MCA_COLL_XHD_SIDES];
};

static int fail(const char *name, int status, const char *cause)
{
    return xhd_error(status, "%s cannot stage its device buffers through host memory: %s", name,
                     cause);
}

static void add_to_outline(void *context, const xhd_operand_t *block)
{
    outline_t *outline = context;
    const opal_datatype_t *type = &block->type->super;
    const ptrdiff_t last = (ptrdiff_t)(block->count - 1) * (type->ub - type->lb);
    const char *low = xhd_displace(block->buffer, type->true_lb + (last < 0 ? last : 0));
    const char *high = xhd_displace(block->buffer, type->true_ub + (last > 0 ? last : 0));

    outline->blocks++;
    outline->low = xhd_min(outline->low, (uintptr_t)low);
    outline->high = xhd_max(outline->high, (uintptr_t)high);
    outline->bytes += xhd_operand_bytes(block);
    outline->bytes_with_gaps += xhd_operand_is_dense(block) ? 0 : xhd_operand_bytes(block);
}

/* One question to the driver settles this for most host buffers. */
static bool may_be_on_gpu(const outline_t *outline)
{
    if (outline->blocks == 0) {
        return false;
    }
    const xhd_gpu_region_t region = xhd_gpu_region((void *)outline->low);

    return region.on_gpu || region.end < outline->high;
}

static void add_to_copy(void *context, const xhd_operand_t *block)
{
    copy_t *copy = context;

    copy->blocks[copy->count++] = (xhd_view_t){.operand = *block};
    if (!ompi_datatype_is_predefined(block->type)) {
        OBJ_RETAIN(block->type);
    }
}

static void free_copy(copy_t *copy)
{
    for (int i = 0; i < copy->count; i++) {
        if (!ompi_datatype_is_predefined(copy->blocks[i].operand.type)) {
            OBJ_RELEASE(copy->blocks[i].operand.type);
        }
    }
    free(copy->blocks);
    xhd_scratch_return(copy->image);
    xhd_scratch_return(copy->packed);
    *copy = (copy_t){0};
}

/* The image keeps the buffer's alignment, for a user op. Pinning would give memory to all of its
 * pages, so it is pinned only if most of it is copied straight to or from the GPU. */
static bool borrow_image(copy_t *copy, const outline_t *outline)
{
    const uintptr_t low = outline->low - outline->low % XHD_SCRATCH_ALIGNMENT;
    const size_t span = xhd_round_up(outline->high - low, XHD_SCRATCH_ALIGNMENT);
    const bool pins =
        outline->bytes - outline->bytes_with_gaps >= (outline->high - outline->low) / 2;

    copy->image = xhd_scratch_borrow(span, pins ? copy->whole.gpu : NULL);
    if (copy->image != NULL) {
        copy->distance = (ptrdiff_t)((uintptr_t)copy->image->base - low);
    }
    return copy->image != NULL;
}

/* Buffers whose blocks lie among each other's share an image. On MPI_BOTTOM they may reach from the
 * heap to a GPU, and the address space has room for at most one image of that length. */
static bool borrow_images(copy_t *send, copy_t *receive)
{
    const outline_t *one = &send->outline, *other = &receive->outline;

    if (one->low >= other->high || other->low >= one->high) {
        return (send->count == 0 || borrow_image(send, one)) &&
               (receive->count == 0 || borrow_image(receive, other));
    }
    const outline_t both = {.low = xhd_min(one->low, other->low),
                            .high = xhd_max(one->high, other->high),
                            .bytes = one->bytes + other->bytes,
                            .bytes_with_gaps = one->bytes_with_gaps + other->bytes_with_gaps};
    const bool borrowed = borrow_image(send, &both);

    receive->distance = send->distance;
    return borrowed;
}

static int make_copy(copy_t *copy, const mca_coll_xhd_call_t *call, mca_coll_xhd_side_t side,
                     const outline_t *outline)
{
    const char *name = mca_coll_xhd_stock_names[call->collective];
    xhd_reason_t why_not;

    copy->blocks = malloc(outline->blocks * sizeof *copy->blocks);
    if (copy->blocks == NULL) {
        return fail(name, MPI_ERR_NO_MEM, "out of memory");
    }
    mca_coll_xhd_visit_blocks(call, side, add_to_copy, copy);
    if (!xhd_views_locate(copy->blocks, copy->count, &copy->whole, &why_not)) {
        return fail(name, MPI_ERR_BUFFER, why_not.text);
    }
    if (copy->whole.gpu == NULL) {
        free_copy(copy);
        return MPI_SUCCESS;
    }
    copy->outline = *outline;
    if (outline->bytes_with_gaps == 0) {
        return MPI_SUCCESS;
    }
    xhd_device_load_kernels(copy->whole.gpu);
    copy->packed = xhd_scratch_borrow(outline->bytes_with_gaps, copy->whole.gpu);
    return copy->packed != NULL ? MPI_SUCCESS : MPI_ERR_NO_MEM;
}

int mca_coll_xhd_staging_create(mca_coll_xhd_call_t *call, mca_coll_xhd_staging_t **staging)
{
    const char *name = mca_coll_xhd_stock_names[call->collective];
    mca_coll_xhd_staging_t *made = NULL;
    int status = MPI_SUCCESS;

    for (int side = 0; side < MCA_COLL_XHD_SIDES && status == MPI_SUCCESS; side++) {
        outline_t outline = {.low = UINTPTR_MAX};

        mca_coll_xhd_visit_blocks(call, side, add_to_outline, &outline);
        if (!may_be_on_gpu(&outline)) {
            continue;
        }
        if (made == NULL && (made = calloc(1, sizeof *made)) == NULL) {
            return fail(name, MPI_ERR_NO_MEM, "out of memory");
        }
        status = make_copy(&made->copies[side], call, side, &outline);
    }
    if (made == NULL) {
        return MPI_SUCCESS;
    }
    copy_t *send = &made->copies[MCA_COLL_XHD_SEND], *receive = &made->copies[MCA_COLL_XHD_RECEIVE];

    if (status == MPI_SUCCESS && !borrow_images(send, receive)) {
        status = fail(name, MPI_ERR_NO_MEM,
                      "a copy needs address space from a buffer's first block to its last");
    }
    if (status != MPI_SUCCESS || send->count + receive->count == 0) {
        mca_coll_xhd_staging_free(made);
        return status;
    }
    made->name = name;
    made->writes = mca_coll_xhd_call_writes(call);
    call->send = xhd_displace(call->send, send->distance);
    call->receive = xhd_displace(call->receive, receive->distance);
    *staging = made;
    return MPI_SUCCESS;
}

void mca_coll_xhd_staging_free(mca_coll_xhd_staging_t *staging)
{
    free_copy(&staging->copies[MCA_COLL_XHD_SEND]);
    free_copy(&staging->copies[MCA_COLL_XHD_RECEIVE]);
    free(staging);
}

/* Converts between the image and the packed form of the blocks that have gaps. */
static void convert_image(const copy_t *copy, xhd_packing_t way)
{
    size_t offset = 0;

    for (const xhd_view_t *view = copy->blocks; view < copy->blocks + copy->count; view++) {
        const xhd_operand_t *block = &view->operand;

        if (!xhd_operand_is_dense(block)) {
            xhd_convert(way, block->type, xhd_displace(block->buffer, copy->distance),
                        (xhd_span_t){0, xhd_operand_bytes(block)}, copy->packed->base + offset,
                        NULL);
            offset += xhd_operand_bytes(block);
        }
    }
}

/* Converts between the program's blocks and their packed form, which for a dense block is its place
 * in the image. */
static bool convert_buffer(copy_t *copy, xhd_packing_t way, xhd_reason_t *why_not)
{
    size_t offset = 0;

    if (!xhd_view_open(&copy->whole, why_not)) {
        return false;
    }
    xhd_views_open(copy->blocks, copy->count, &copy->whole);
    for (xhd_view_t *view = copy->blocks; view < copy->blocks + copy->count; view++) {
        const xhd_span_t all = {0, xhd_operand_bytes(&view->operand)};

        if (xhd_operand_is_dense(&view->operand)) {
            xhd_view_convert(view, way, all,
                             xhd_displace(xhd_operand_start(&view->operand), copy->distance));
        } else {
            xhd_view_convert(view, way, all, copy->packed->base + offset);
            offset += all.bytes;
        }
    }
    const bool finished = xhd_queue_finish(copy->whole.queue, why_not);

    xhd_views_close(copy->blocks, copy->count);
    xhd_view_close(&copy->whole);
    return finished;
}

bool mca_coll_xhd_await_streams(const xhd_view_t *send, const xhd_view_t *receive,
                                xhd_stream_t stream, xhd_reason_t *why_not)
{
    xhd_fences_t fences;
    bool passed = false, sound = xhd_fences_set(&fences, send, receive, stream, why_not);

    for (unsigned spins = 0; sound && !passed; xhd_idle(&spins, false)) {
        sound = xhd_fences_poll(&fences, &passed, why_not);
    }
    return sound;
}

/* The receive buffer is loaded too. Open MPI lets a block be longer than the message that arrives
 * for it, and does not say how long that was, so the rest must go back as it came. */
int mca_coll_xhd_staging_load(mca_coll_xhd_staging_t *staging, xhd_stream_t stream)
{
    copy_t *copies = staging->copies;
    xhd_reason_t why_not;

    if (!mca_coll_xhd_await_streams(&copies[MCA_COLL_XHD_SEND].whole,
                                    &copies[MCA_COLL_XHD_RECEIVE].whole, stream, &why_not)) {
        return fail(staging->name, MPI_ERR_OTHER, why_not.text);
    }
    for (copy_t *copy = copies; copy < copies + MCA_COLL_XHD_SIDES; copy++) {
        if (copy->count == 0) {
            continue;
        }
        if (!convert_buffer(copy, XHD_PACK, &why_not)) {
            return fail(staging->name, MPI_ERR_OTHER, why_not.text);
        }
        convert_image(copy, XHD_UNPACK);
    }
    return MPI_SUCCESS;
}

int mca_coll_xhd_staging_store(mca_coll_xhd_staging_t *staging)
{
    copy_t *copy = &staging->copies[MCA_COLL_XHD_RECEIVE];
    xhd_reason_t why_not;

    if (copy->count == 0 || !staging->writes) {
        return MPI_SUCCESS;
    }
    convert_image(copy, XHD_PACK);
    return convert_buffer(copy, XHD_UNPACK, &why_not)
               ? MPI_SUCCESS
               : fail(staging->name, MPI_ERR_OTHER, why_not.text);
}
