/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Uses xgdr's chunk queues directly, between two ranks, in ways that xhd never does. Each rank both
 * sends and receives, and every scenario has channels of its own.
 *
 *   rounds=N  the operations each way in `flood` (default 10000)
 */
#include "mca/btl/xgdr/queue/xgdr_queues.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "opal/mca/btl/base/base.h"
#include "opal/runtime/opal_progress.h"

#include "mca/btl/xgdr/base/windows.h"
#include "payload.h"
#include "support/gpu.h"
#include "support/job.h"

enum {
    SHORT = 100,
    LONG = 70001
};

/* One direction of a queue. */
struct lane {
    size_t started, finished, failed;
    int status; /* of the last */
};

struct end {
    xgdr_channel_t *channel;
    xgdr_address_t peer;
    xgdr_queue_t *queue;
    struct lane sends, receives;
};

struct transfer {
    xgdr_operation_t operation; /* first, for the callback */
    struct lane *lane;
    size_t number;
    struct buffer buffer;
};

static const xgdr_queues_t *queues(void)
{
    mca_base_component_list_item_t *item;
    OPAL_LIST_FOREACH (item, &opal_btl_base_framework.framework_components,
                       mca_base_component_list_item_t) {
        if (strcmp(item->cli_component->mca_component_name, "xgdr") == 0) {
            return ((const xgdr_component_t *)item->cli_component)->queues;
        }
    }
    job_fail(__FILE__, __LINE__, "btl/xgdr is not loaded");
}

static int peer(void)
{
    return 1 - job_rank;
}

static struct end end_open_channel(void)
{
    xgdr_address_t mine;
    xhd_reason_t why_not = {""};
    struct end end = {.channel = queues()->open_channel(&mine, &why_not)};
    REQUIRE(end.channel && job_size == 2, "no channel between two ranks: %s", why_not.text);
    MPI_Sendrecv(&mine, sizeof mine, MPI_BYTE, peer(), 0, &end.peer, sizeof end.peer, MPI_BYTE,
                 peer(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return end;
}

static void end_open_queue(struct end *end)
{
    xhd_reason_t why_not = {""};
    end->queue = queues()->open_queue(end->channel, &end->peer, peer(), &why_not);
    REQUIRE(end->queue, "no queue: %s", why_not.text);
}

static struct end end_open(void)
{
    struct end end = end_open_channel();
    end_open_queue(&end);
    return end;
}

static void end_wait(const struct end *end)
{
    while (end->sends.finished < end->sends.started ||
           end->receives.finished < end->receives.started) {
        opal_progress();
    }
}

static void end_close(const struct end *end, bool may_fail)
{
    end_wait(end);
    REQUIRE(may_fail || end->sends.failed + end->receives.failed == 0, "an operation failed");
    job_barrier(MPI_COMM_WORLD);
    queues()->close_channel(end->channel);
}

static void call_back(xgdr_operation_t *operation, int status)
{
    const struct transfer *transfer = (struct transfer *)operation;
    REQUIRE(transfer->number == transfer->lane->finished, "callback %zu came as number %zu",
            transfer->number, transfer->lane->finished);
    transfer->lane->finished++;
    transfer->lane->status = status;
    transfer->lane->failed += status != OPAL_SUCCESS;
}

static struct transfer *prepare(struct lane *lane, enum memory memory, size_t bytes)
{
    struct transfer *transfer = job_alloc(sizeof *transfer);
    const struct place place = {.memory = memory, .offset = 3 + 8 * (size_t)job_rank};
    transfer->buffer = buffer_new(place, bytes, NULL);
    transfer->operation = (xgdr_operation_t){
        .buffer = transfer->buffer.data, .bytes = bytes, .stamp = lane->started, .done = call_back};
    transfer->lane = lane;
    transfer->number = lane->started++;
    return transfer;
}

static struct transfer *start_send(struct end *end, size_t bytes)
{
    struct transfer *transfer = prepare(&end->sends, MEMORY_HOST, bytes);
    payload_fill(transfer->buffer.data, bytes, transfer->number, job_rank);
    queues()->send(end->queue, &transfer->operation);
    return transfer;
}

static struct transfer *start_receive(struct end *end, size_t bytes)
{
    struct transfer *transfer = prepare(&end->receives, MEMORY_HOST, bytes);
    queues()->receive(end->queue, &transfer->operation);
    return transfer;
}

/* Checks the guards, and that the buffer holds what this rank sent, unless that is -1. */
static void finish(struct transfer *transfer, int sender)
{
    void *found = buffer_fetch(&transfer->buffer);
    if (sender >= 0) {
        payload_expect(found, transfer->buffer.bytes, transfer->number, sender);
    }
    free(found);
    buffer_free(&transfer->buffer);
    free(transfer);
}

static size_t flood_bytes(size_t index)
{
    return index % 3 == 0 ? 0 : index % 500 == 1 ? LONG : index % 200;
}

/* Every send is started before the first receive. */
static void flood(void)
{
    size_t rounds = (size_t)job_number("rounds", 10000);
    struct end end = end_open();
    struct transfer **transfers = job_alloc(2 * rounds * sizeof(struct transfer *));
    for (size_t i = 0; i < rounds; i++) {
        transfers[i] = start_send(&end, flood_bytes(i));
    }
    payload_let_arrive();
    for (size_t i = 0; i < rounds; i++) {
        transfers[rounds + i] = start_receive(&end, flood_bytes(i));
    }
    end_close(&end, false);
    for (size_t i = 0; i < 2 * rounds; i++) {
        finish(transfers[i], i < rounds ? job_rank : peer());
    }
    free((void *)transfers);
}

static void exchange(struct end *end, size_t bytes)
{
    struct transfer *in = start_receive(end, bytes);
    struct transfer *out = start_send(end, bytes);
    end_wait(end);
    finish(out, job_rank);
    finish(in, peer());
}

static void stalled_channel(void)
{
    struct end stalled = end_open();
    struct end busy = end_open();
    struct transfer *waiting[300]; /* more than there are credits or receive slots */
    for (size_t i = 0; i < LENGTH(waiting); i++) {
        waiting[i] = start_send(&stalled, i < LENGTH(waiting) - 1 ? SHORT : LONG);
    }
    exchange(&busy, SHORT);
    exchange(&busy, LONG);
    end_close(&busy, false);
    struct transfer *late[LENGTH(waiting)];
    for (size_t i = 0; i < LENGTH(late); i++) {
        late[i] = start_receive(&stalled, waiting[i]->buffer.bytes);
    }
    end_close(&stalled, false);
    for (size_t i = 0; i < LENGTH(late); i++) {
        finish(waiting[i], job_rank);
        finish(late[i], peer());
    }
}

/* Tries for as long as that may work. Returns whether it did; if not, an operation has started. */
static bool try_or_start(struct end *end, struct transfer *transfer)
{
    const bool sending = transfer->lane == &end->sends;
    xgdr_operation_t *operation = &transfer->operation;
    xgdr_attempt_t attempt = XGDR_NOT_YET;
    while (attempt == XGDR_NOT_YET) {
        attempt = sending ? queues()->try_send(end->queue, operation->buffer, operation->bytes,
                                               operation->stamp)
                          : queues()->try_receive(end->queue, operation->buffer, operation->bytes,
                                                  operation->stamp);
        opal_progress();
    }
    if (attempt == XGDR_MADE) {
        call_back(operation, OPAL_SUCCESS);
    } else {
        (sending ? queues()->send : queues()->receive)(end->queue, operation);
    }
    return attempt == XGDR_MADE;
}

/* Each pairing of the two forms, among long transfers that a short one must not overtake. */
static void on_the_spot(void)
{
    struct end end = end_open();
    struct transfer *transfers[2 * 120];
    size_t made[2] = {0};
    for (size_t i = 0; i < LENGTH(transfers) / 2; i++) {
        const size_t bytes = i % 7 == 3 ? LONG : 1 + i;
        struct transfer **out = &transfers[2 * i], **in = out + 1;
        if (i % 2) {
            *out = prepare(&end.sends, MEMORY_HOST, bytes);
            payload_fill((*out)->buffer.data, bytes, i, job_rank);
            made[0] += try_or_start(&end, *out);
        } else {
            *out = start_send(&end, bytes);
        }
        if (i % 3) {
            *in = prepare(&end.receives, MEMORY_HOST, bytes);
            made[1] += try_or_start(&end, *in);
        } else {
            *in = start_receive(&end, bytes);
        }
        if (i % 5 == 0) {
            end_wait(&end);
        }
    }
    end_close(&end, false);
    REQUIRE(made[0] > 0 && made[1] > 0, "%zu sends and %zu receives were made", made[0], made[1]);
    for (size_t i = 0; i < LENGTH(transfers); i++) {
        finish(transfers[i], i % 2 ? peer() : job_rank);
    }
}

static bool is_stamp(uint64_t stamp, void *wanted)
{
    return stamp == *(uint64_t *)wanted;
}

static int find_stamp(const struct end *end, uint64_t stamp)
{
    return queues()->find_stamp(end->channel, is_stamp, &stamp);
}

/* Rank 1 opens its queue only when two sends and a receive of rank 0 are waiting for it. */
static void late_queue(void)
{
    struct end end = end_open_channel();
    while (job_rank == 1 && find_stamp(&end, 1) != peer()) {
        opal_progress();
    }
    REQUIRE(find_stamp(&end, 2) == -1, "found a stamp that nobody has sent");
    end_open_queue(&end);
    struct transfer *transfers[] = {(job_rank ? start_send : start_receive)(&end, LONG),
                                    (job_rank ? start_receive : start_send)(&end, SHORT),
                                    (job_rank ? start_receive : start_send)(&end, LONG)};
    end_wait(&end);
    REQUIRE(find_stamp(&end, 1) == -1, "found the stamp of a finished transfer");
    end_close(&end, false);
    for (size_t i = 0; i < LENGTH(transfers); i++) {
        finish(transfers[i], i == 0);
    }
}

/* The peer names another length than the receive has, which must not be believed. */
static void other_lengths(void)
{
    const size_t pairs[][2] = {
        {SHORT + 1, SHORT}, {LONG + 1, LONG}, {LONG, SHORT}, {SHORT, LONG}, {LONG, LONG + 1},
    };
    for (size_t i = 0; i < LENGTH(pairs); i++) {
        job_describe("%zu bytes for a receive of %zu", pairs[i][0], pairs[i][1]);
        struct end end = end_open();
        struct transfer *transfer =
            job_rank == 0 ? start_send(&end, pairs[i][0]) : start_receive(&end, pairs[i][1]);
        end_close(&end, true);
        REQUIRE(job_rank == 0 || end.receives.status == MPI_ERR_TRUNCATE, "the receive gave %d",
                end.receives.status);
        finish(transfer, -1);
    }
}

/* Rank 1 gives up with its targets already offered, just as rank 0 starts to write to them. */
static void broken_channel(void)
{
    struct end end = end_open();
    struct transfer *transfers[8];
    exchange(&end, SHORT);
    if (job_rank == 0) {
        job_barrier(MPI_COMM_WORLD);
    }
    for (size_t i = 0; i < LENGTH(transfers); i++) {
        transfers[i] = (job_rank ? start_receive : start_send)(&end, LONG);
    }
    if (job_rank == 1) {
        job_barrier(MPI_COMM_WORLD);
        queues()->break_channel(end.channel);
    }
    end_wait(&end);
    for (size_t i = 0; i < LENGTH(transfers); i++) {
        payload_fill(transfers[i]->buffer.data, LONG, transfers[i]->number, job_size);
    }
    payload_let_arrive();
    struct transfer *later = start_receive(&end, SHORT);
    end_close(&end, true);
    REQUIRE(end.receives.failed == (job_rank ? LENGTH(transfers) + 1 : 1), "%zu receives failed",
            end.receives.failed);
    REQUIRE(end.receives.status == (job_rank ? OPAL_ERROR : OPAL_ERR_PROC_ABORTED), "status %d",
            end.receives.status);
    finish(later, -1);
    for (size_t i = 0; i < LENGTH(transfers); i++) {
        finish(transfers[i], job_size);
    }
}

/* For a job in which no connection can be made. */
static void failed_probe(void)
{
    struct end end = end_open();
    xhd_reason_t reason;
    queues()->set_quiet(end.channel, true);
    struct transfer *probe = start_receive(&end, queues()->probe_bytes);
    end_wait(&end);
    queues()->explain_failure(end.channel, &reason);
    REQUIRE(end.receives.status == OPAL_ERR_UNREACH && strstr(reason.text, "with rank"),
            "status %d, %s", end.receives.status, reason.text);
    end_close(&end, true);
    finish(probe, -1);
}

/* The least of both ranks, which may have pinned a few pages more or less so far. */
static size_t lockable_bytes(void)
{
    struct rlimit limit;
    REQUIRE(getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY,
            "this needs a limit on locked memory");
    uint64_t room = limit.rlim_cur - job_memory("VmPin");
    MPI_Allreduce(MPI_IN_PLACE, &room, 1, MPI_UINT64_T, MPI_MIN, MPI_COMM_WORLD);
    return room;
}

/* Moves the start of a buffer from one rank to the other, and says whether it was staged here. */
static bool was_staged(struct end *end, int sender, void *context, void *data, size_t bytes)
{
    struct lane *lane = job_rank == sender ? &end->sends : &end->receives;
    struct transfer transfer = {
        .operation = {.buffer = data, .bytes = bytes, .context = context, .done = call_back},
        .lane = lane,
        .number = lane->started++};
    (job_rank == sender ? queues()->send : queues()->receive)(end->queue, &transfer.operation);
    end_wait(end);
    return transfer.operation.staged;
}

static void little_room(void)
{
    struct end end = end_open();
    const size_t room = lockable_bytes();
    for (int sender = 0; sender < 2; sender++) {
        job_describe("a buffer that fits only in place of one that is unmapped");
        const size_t bytes = room / 3 * 2;
        void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        REQUIRE(data != MAP_FAILED, "no memory");
        payload_fill(data, bytes, 0, job_rank);
        REQUIRE(!was_staged(&end, sender, NULL, data, bytes), "it was staged");
        payload_expect(data, bytes, 0, sender);
        munmap(data, bytes);
    }
    job_describe("a receive that leaves no room for the send, nor for a stage");
    exchange(&end, room - 8192);
    end_close(&end, false);
}

#if XHD_HAVE_CUDA
/* The shim's registrations of device memory count as locked memory, which stands in for BAR1. */
static void little_device_room(void)
{
    struct end end = end_open();
    struct buffer buffer =
        buffer_new((struct place){.memory = MEMORY_DEVICE}, 2 * lockable_bytes(), NULL);
    REQUIRE(was_staged(&end, 0, gpu_context(0), buffer.data, buffer.bytes), "all of it fitted");
    REQUIRE(!was_staged(&end, 0, gpu_context(0), buffer.data, LONG), "a small part was staged");
    end_close(&end, false);
    buffer_free(&buffer);
}

/* Queues a copy, which the stand-in runs only when asked, and makes the transfer wait for it. */
static void gate(struct transfer *transfer, CUstream stream, void *to, const void *from)
{
    CUevent event = NULL;
    CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    CU(cuMemcpyAsync, (uintptr_t)to, (uintptr_t)from, transfer->buffer.bytes, stream);
    CU(cuEventRecord, event, stream);
    transfer->operation.context = gpu_context(0);
    transfer->operation.event = event;
}

/* The payload is yet to be made, and the target's old bytes are yet to be read. */
static void exchange_gated(struct end *end, CUstream streams[2], size_t bytes)
{
    job_describe("%zu bytes of device memory behind events", bytes);
    struct transfer *out = prepare(&end->sends, MEMORY_DEVICE, bytes);
    struct transfer *in = prepare(&end->receives, MEMORY_DEVICE, bytes);
    struct buffer source = buffer_new((struct place){.memory = MEMORY_PINNED}, bytes, NULL);
    struct buffer saved = buffer_new((struct place){.memory = MEMORY_PINNED}, bytes, NULL);
    void *old = buffer_fetch(&in->buffer);
    payload_fill(source.data, bytes, out->number, job_rank);
    gate(out, streams[0], out->buffer.data, source.data);
    gate(in, streams[1], saved.data, in->buffer.data);
    queues()->send(end->queue, &out->operation);
    queues()->receive(end->queue, &in->operation);
    end_wait(end);
    CU(cuStreamSynchronize, streams[1]);
    buffer_expect(&saved, old, "bytes read before the receive's event");
    CU(cuEventDestroy, out->operation.event);
    CU(cuEventDestroy, in->operation.event);
    finish(out, job_rank);
    finish(in, peer());
    buffer_free(&source);
    buffer_free(&saved);
    free(old);
}

static void events(void)
{
    CUstream streams[2];
    CU(cuCtxSetCurrent, gpu_context(0));
    CU(cuStreamCreate, &streams[0], CU_STREAM_NON_BLOCKING);
    CU(cuStreamCreate, &streams[1], CU_STREAM_NON_BLOCKING);
    struct end end = end_open();
    const size_t sizes[] = {1, 64, SHORT, 4096, LONG};
    for (size_t i = 0; i < 2 * LENGTH(sizes); i++) {
        exchange_gated(&end, streams, sizes[i / 2]);
    }
    end_close(&end, false);
}

/* There are more queues than a rail has stages, which take 64 KiB each. */
static void staging_on_many_queues(void)
{
    struct end ends[XGDR_RAIL_STAGES + 16];
    struct transfer *transfers[LENGTH(ends)];
    for (size_t i = 0; i < LENGTH(ends); i++) {
        ends[i] = end_open();
    }
    const long pinned = (long)job_memory("VmPin");
    for (size_t i = 0; i < LENGTH(ends); i++) {
        char contents[8192];
        struct end *end = &ends[i];
        transfers[i] =
            prepare(job_rank ? &end->receives : &end->sends, MEMORY_DEVICE, sizeof contents);
        payload_fill(contents, sizeof contents, 0, job_rank);
        buffer_write(&transfers[i]->buffer, 0, contents, sizeof contents);
        transfers[i]->operation.context = gpu_context(0);
        (job_rank ? queues()->receive : queues()->send)(end->queue, &transfers[i]->operation);
    }
    for (size_t i = 0; i < LENGTH(ends); i++) {
        end_close(&ends[i], false);
        finish(transfers[i], 0);
    }
    const long growth = (long)job_memory("VmPin") - pinned;
    REQUIRE(growth <= XGDR_RAIL_STAGES * 65536L, "%ld more bytes are pinned", growth);
}

/* More live allocations than a bounded cache may keep registered. */
static void many_allocations(void)
{
    struct end end = end_open();
    struct transfer *transfers[200];
    for (size_t i = 0; i < LENGTH(transfers); i++) {
        transfers[i] = prepare(job_rank ? &end.receives : &end.sends, MEMORY_DEVICE, SHORT);
        char contents[SHORT];
        payload_fill(contents, SHORT, i, job_rank);
        buffer_write(&transfers[i]->buffer, 0, contents, SHORT);
        transfers[i]->operation.context = gpu_context(0);
        (job_rank ? queues()->receive : queues()->send)(end.queue, &transfers[i]->operation);
        end_wait(&end);
    }
    end_close(&end, false);
    for (size_t i = 0; i < LENGTH(transfers); i++) {
        finish(transfers[i], 0);
    }
}
#endif

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"flood", flood},
        {"stalled_channel", stalled_channel},
        {"on_the_spot", on_the_spot},
        {"late_queue", late_queue},
        {"other_lengths", other_lengths},
        {"broken_channel", broken_channel},
        {"failed_probe", failed_probe},
        {"little_room", little_room},
#if XHD_HAVE_CUDA
        {"little_device_room", little_device_room},
        {"events", events},
        {"staging_on_many_queues", staging_on_many_queues},
        {"many_allocations", many_allocations},
#endif
    };
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
