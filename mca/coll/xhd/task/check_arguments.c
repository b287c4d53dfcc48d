/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * coll_xhd_check_args. Before a call each rank says what it was given. Merging keeps the least and
 * the greatest value of each argument, so all ranks come to the same verdict. The call has no stamp
 * yet, so one that is refused leaves the communicator usable.
 */
#include "mca/coll/xhd/task/task.h"

#include <stdarg.h>
#include <stdio.h>

#include "opal/datatype/opal_datatype_internal.h"

#include "mca/coll/xhd/channel/agreement.h"
#include "mca/common/xhd/shim.h"

enum {
    COLLECTIVE,
    ROOT,
    OP,
    TYPE,
    COUNT,
    COUNTS,
    ARGUMENT_COUNT
};

static const struct {
    const char *name;
    xhd_status_t error;
} kinds[ARGUMENT_COUNT] = {
    [COLLECTIVE] = {"collective", MPI_ERR_OTHER},
    [ROOT] = {"root", MPI_ERR_ROOT},
    [OP] = {"op", MPI_ERR_OP},
    [TYPE] = {"datatype", MPI_ERR_TYPE},
    [COUNT] = {"count", MPI_ERR_COUNT},
    [COUNTS] = {"counts", MPI_ERR_COUNT},
};

typedef struct {
    uint64_t value;
    int rank; /* in MPI_COMM_WORLD, or -1 for a rank that goes along with any value */
    char text[84];
} value_t;

typedef struct {
    xhd_agreement_t agreement;
    value_t known[ARGUMENT_COUNT][2], received[ARGUMENT_COUNT][2]; /* the least and the greatest */
} check_t;

static XHD_PRINTF(3) void state(value_t extremes[2], uint64_t value, const char *format, ...)
{
    va_list arguments;

    extremes[0] = (value_t){.value = value, .rank = xhd_world_rank()};
    va_start(arguments, format);
    vsnprintf(extremes[0].text, sizeof extremes[0].text, format, arguments);
    va_end(arguments);
    extremes[1] = extremes[0];
}

static void state_collective(value_t extremes[2], const char *name)
{
    uint64_t digest = 0;

    for (const char *letter = name; *letter != '\0'; letter++) {
        digest = xhd_digest(digest, *letter);
    }
    state(extremes, digest, "%s", name);
}

static void state_op(value_t extremes[2], ompi_op_t *op)
{
    if (ompi_op_is_intrinsic(op)) {
        state(extremes, op->op_type, "%s", op->o_name);
    } else {
        state(extremes, OMPI_OP_NUM_OF_TYPES + 1 + ompi_op_is_commute(op),
              "a %scommutative user op", ompi_op_is_commute(op) ? "" : "non-");
    }
}

/* Layouts may differ, so a type counts by the basic types in it. Bytes may stand for any. */
static void state_operand(check_t *check, const xhd_arguments_t *arguments)
{
    const ompi_datatype_t *type = arguments->receive.count > 0 || arguments->send.count == 0
                                      ? arguments->receive.type
                                      : arguments->send.type;
    const char *name = ompi_datatype_is_predefined(type) ? type->name : "a derived type";

    if (arguments->op != NULL || type->super.bdt_used != 1U << OPAL_DATATYPE_UINT1) {
        state(check->known[TYPE], type->super.bdt_used, "%s", name);
    }
    state(check->known[COUNT], arguments->bytes, "%zu of %s in all (%zu bytes)",
          arguments->bytes / xhd_max(type->super.size, 1), name, arguments->bytes);
}

/* Without an op the ranks' types may differ in size, so the counts are those of bytes. */
static void state_counts(value_t extremes[2], const xhd_arguments_t *arguments, int ranks)
{
    const size_t *offsets = arguments->offsets;
    char list[sizeof extremes->text] = "equal ones";
    const size_t unit = arguments->op != NULL ? arguments->send.type->super.size : 1;
    uint64_t digest = 0;
    size_t used = 0;

    for (int rank = 0; offsets != NULL && rank < ranks; rank++) {
        const size_t count = (offsets[rank + 1] - offsets[rank]) / unit;

        digest = xhd_digest(digest, count);
        if (used < sizeof list) {
            used += snprintf(list + used, sizeof list - used, "%s%zu", rank > 0 ? "," : "", count);
        }
    }
    state(extremes, digest, "%.76s%s", list, used > 76 ? "..." : "");
}

/* The lowest rank wins a tie, so that the order of merging does not matter. */
static bool replaces(const value_t *new, const value_t *old, bool greatest)
{
    if (new->rank < 0 || old->rank < 0) {
        return old->rank < 0;
    }
    return new->value == old->value ? new->rank < old->rank : (new->value > old->value) == greatest;
}

static void merge(void *known, const void *received)
{
    for (int i = 0; i < 2 * ARGUMENT_COUNT; i++) {
        value_t *mine = (value_t *)known + i;
        const value_t *theirs = (const value_t *)received + i;

        if (replaces(theirs, mine, i % 2 == 1)) {
            *mine = *theirs;
        }
    }
}

/* An empty call with an error takes part, since the other ranks' calls may not be empty. */
static bool is_needed(const xhd_request_t *request)
{
    return request->comm->settings->check_args &&
           (!xhd_is_empty(&request->arguments) || request->status != MPI_SUCCESS);
}

static bool start(xhd_task_t *task)
{
    const xhd_arguments_t *arguments = &task->request->arguments;
    const xhd_comm_t *comm = task->request->comm;
    check_t *check = task->state;

    for (int i = 0; i < 2 * ARGUMENT_COUNT; i++) {
        check->known[i / 2][i % 2].rank = -1;
    }
    state_collective(check->known[COLLECTIVE], arguments->name);
    state(check->known[ROOT], arguments->root, "%d", arguments->root);
    if (arguments->op != NULL) {
        state_op(check->known[OP], arguments->op);
    }
    if (!arguments->is_irregular) {
        state_operand(check, arguments);
    }
    state_counts(check->known[COUNTS], arguments, comm->size);
    check->agreement = (xhd_agreement_t){{comm->size, comm->rank, NULL},
                                         check->known,
                                         check->received,
                                         sizeof check->known,
                                         .merge = merge};
    return true;
}

static void judge(const check_t *check, xhd_request_t *request)
{
    for (int i = 0; i < ARGUMENT_COUNT; i++) {
        const value_t *both = check->known[i];
        const int lower = both[1].rank < both[0].rank;

        if (both[0].value != both[1].value) {
            request->status = xhd_error(
                kinds[i].error,
                "%s on \"%s\": the ranks disagree on the %s: rank %d has %s, and rank %d has %s",
                request->arguments.name, xhd_name_of(request->comm->sequence.comm), kinds[i].name,
                both[lower].rank, both[lower].text, both[!lower].rank, both[!lower].text);
            xhd_request_skip_the_rest(request);
            return;
        }
    }
}

static bool progress(xhd_task_t *task)
{
    check_t *check = task->state;
    const int64_t distance = check->agreement.distance;

    if (xhd_agreement_advance(&check->agreement, &task->request->comm->pml.super)) {
        judge(check, task->request);
        task->finished = 1;
    }
    return check->agreement.distance != distance;
}

xhd_task_class_t xhd_task_check_arguments = {
    .state_bytes = sizeof(check_t), .is_needed = is_needed, .start = start, .progress = progress};
