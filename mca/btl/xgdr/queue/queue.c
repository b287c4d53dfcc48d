/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/queue/queue.h"

#include "mpi.h"

xgdr_fifo_t xgdr_finished;
xhd_reason_t xgdr_staging_reason;

int xgdr_queue_report(xgdr_queue_t *queue, const xgdr_transfer_t *transfer, xgdr_fault_t fault)
{
    xgdr_endpoint_t *lost = queue->stripes.lost != NULL ? queue->stripes.lost : queue->endpoint;
    const struct {
        int status;
        const char *cause;
    } faults[] = {
        [XGDR_BROKEN_BY_USER] = {OPAL_ERROR, "the channel has been broken"},
        [XGDR_LOCAL_FAULT] = {OPAL_ERROR, queue->trouble.text},
        [XGDR_PEER_FAULT] = {OPAL_ERR_PROC_ABORTED, "that rank has failed"},
        [XGDR_PEER_LOST] = {OPAL_ERR_UNREACH, lost->trouble.text},
        [XGDR_MISMATCH] = {MPI_ERR_TRUNCATE, "it uses another length or stamp"},
        [XGDR_BAD_HEADER] = {OPAL_ERROR,
                             "it broke the protocol with a length or a number that does not fit"}};
    xgdr_channel_t *channel = queue->channel;

    if (channel->failure.text[0] == '\0') {
        xhd_explain(&channel->failure, "with rank %d: %.100s", queue->rank, faults[fault].cause);
    }
    if (channel->quiet || channel->reported || fault == XGDR_PEER_FAULT || fault == XGDR_MISMATCH) {
        return faults[fault].status;
    }
    channel->reported = true;
    if (fault == XGDR_PEER_LOST) {
        xgdr_endpoint_report(lost);
    } else {
        xhd_error(OPAL_ERROR, "cannot %s rank %d: %s",
                  transfer->sending ? "send to" : "receive from", queue->rank, faults[fault].cause);
    }
    return faults[fault].status;
}
