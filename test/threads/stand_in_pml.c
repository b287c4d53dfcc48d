/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A PML between threads, and the real channel over it. As in ob1, a short send is over at once, a
 * long one only when it is received, and a probe that finds nothing calls Open MPI's progress.
 */
#include "test/threads/stand_ins.h"

#include "ompi/mca/pml/pml.h"

/* Open MPI orders this flag with fences, which ThreadSanitizer does not follow. */
#undef opal_atomic_rmb
#define opal_atomic_rmb()
#undef REQUEST_COMPLETE
#define REQUEST_COMPLETE(request) \
    (__atomic_load_n(&(request)->req_complete, __ATOMIC_ACQUIRE) == REQUEST_COMPLETED)

#include "mca/coll/xhd/channel/pml.c"         /* NOLINT(bugprone-suspicious-include) */
#include "mca/coll/xhd/channel/pml_headers.c" /* NOLINT(bugprone-suspicious-include) */

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

#define LONGEST_EAGER 1024

typedef struct transfer {
    ompi_request_t super;
    atomic_int holders; /* the user, and the PML until it is matched */
    communicator_t *receiver;
    bool sending;
    int source, tag;
    char *data; /* NULL for a receive that drops it */
    size_t bytes;
    struct transfer *next;
    char copy[];
} pml_request_t;

static void let_go(pml_request_t *request)
{
    if (atomic_fetch_sub(&request->holders, 1) == 1) {
        free(request);
    }
}

/* An exchange, which `without_release` leaves alone, so that it weakens only xhd's own flags. */
static void mark_complete(pml_request_t *request)
{
    (void)__atomic_exchange_n(&request->super.req_complete, REQUEST_COMPLETED, __ATOMIC_RELEASE);
}

static int free_request(ompi_request_t **request)
{
    require_thread_level();
    let_go((pml_request_t *)*request);
    return OMPI_SUCCESS;
}

static int cancel_receive(ompi_request_t *base, int complete)
{
    pml_request_t *request = (pml_request_t *)base, **place = &request->receiver->unmatched;
    pthread_mutex_t *lock = &request->receiver->lock;

    pthread_mutex_lock(lock);
    while (*place != NULL && *place != request) {
        place = &(*place)->next;
    }
    if (*place != NULL) {
        *place = request->next;
        mark_complete(request);
        let_go(request);
    }
    pthread_mutex_unlock(lock);
    return OMPI_SUCCESS;
}

static pml_request_t **find(communicator_t *receiver, bool sending, int source, int tag)
{
    pml_request_t **place = &receiver->unmatched;

    while (*place != NULL && ((*place)->sending != sending || (*place)->tag != tag ||
                              (source != MPI_ANY_SOURCE && (*place)->source != source))) {
        place = &(*place)->next;
    }
    return place;
}

static void deliver(pml_request_t *send, pml_request_t *receive)
{
    require(send->bytes <= receive->bytes, "a message is longer than its receive");
    if (receive->data != NULL) {
        memcpy(receive->data, send->data, send->bytes);
    }
    if (send->data != send->copy) {
        mark_complete(send);
    }
    mark_complete(receive);
    let_go(send);
    let_go(receive);
}

static int post(pml_request_t wanted, bool is_eager, ompi_request_t **handle)
{
    require_thread_level();

    pml_request_t *request = allocate(1, sizeof *request + (is_eager ? wanted.bytes : 0));

    *request = wanted;
    request->holders = 2;
    request->super.req_free = free_request;
    request->super.req_cancel = cancel_receive;
    if (is_eager) {
        request->data = memcpy(request->copy, wanted.data, wanted.bytes);
        mark_complete(request);
    }
    *handle = &request->super;

    pthread_mutex_lock(&wanted.receiver->lock);
    pml_request_t **place = find(wanted.receiver, !wanted.sending, wanted.source, wanted.tag);
    pml_request_t *other = *place;

    *place = other != NULL ? other->next : request;
    if (other != NULL) {
        deliver(wanted.sending ? request : other, wanted.sending ? other : request);
    }
    pthread_mutex_unlock(&wanted.receiver->lock);
    return OMPI_SUCCESS;
}

static int start_send(const void *data, size_t bytes, ompi_datatype_t *type, int to, int tag,
                      mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
                      ompi_request_t **request)
{
    const int rank = ompi_comm_rank(comm);

    return post((pml_request_t){.receiver = (communicator_t *)comm - rank + to,
                                .sending = true,
                                .source = rank,
                                .tag = tag,
                                .data = (char *)data,
                                .bytes = bytes},
                bytes <= LONGEST_EAGER && mode == MCA_PML_BASE_SEND_STANDARD, request);
}

static int start_receive(void *data, size_t bytes, ompi_datatype_t *type, int from, int tag,
                         ompi_communicator_t *comm, ompi_request_t **request)
{
    return post((pml_request_t){.receiver = (communicator_t *)comm,
                                .source = from,
                                .tag = tag,
                                .data = type == MPI_BYTE ? data : NULL,
                                .bytes = bytes},
                false, request);
}

static int probe(int from, int tag, ompi_communicator_t *comm, int *found,
                 ompi_status_public_t *status)
{
    communicator_t *receiver = (communicator_t *)comm;

    require_thread_level();
    pthread_mutex_lock(&receiver->lock);
    const pml_request_t *send = *find(receiver, true, from, tag);

    *found = send != NULL;
    if (send != NULL) {
        *status = (ompi_status_public_t){.MPI_SOURCE = send->source, ._ucount = send->bytes};
    }
    pthread_mutex_unlock(&receiver->lock);
    if (!*found) {
        opal_progress();
    }
    return OMPI_SUCCESS;
}

/* The one datatype that is made is the one into which a drain receives. */
int32_t ompi_datatype_duplicate(const ompi_datatype_t *old, ompi_datatype_t **copy)
{
    static ompi_datatype_t type = {.super.flags = OPAL_DATATYPE_FLAG_COMMITTED};

    *copy = &type;
    return OMPI_SUCCESS;
}

void start_stand_in_pml(void)
{
    mca_pml.pml_isend = start_send;
    mca_pml.pml_irecv = start_receive;
    mca_pml.pml_iprobe = probe;
}
/* NOLINTEND(misc-unused-parameters) */
