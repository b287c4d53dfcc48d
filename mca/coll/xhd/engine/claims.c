/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/engine/claims.h"

#include <stdarg.h>
#include <stdio.h>

#include "opal/datatype/opal_datatype_internal.h"

#include "mca/common/xhd/shim.h"

enum {
    COLLECTIVE,
    ROOT,
    OP,
    TYPE,
    COUNT,
    COUNTS
};

static const struct {
    const char *name;
    int error;
} kinds[XHD_CLAIMED_ARGUMENTS] = {
    [COLLECTIVE] = {"collective", MPI_ERR_OTHER},
    [ROOT] = {"root", MPI_ERR_ROOT},
    [OP] = {"op", MPI_ERR_OP},
    [TYPE] = {"datatype", MPI_ERR_TYPE},
    [COUNT] = {"count", MPI_ERR_COUNT},
    [COUNTS] = {"counts", MPI_ERR_COUNT},
};

/* FNV-1a. */
static uint64_t digest(const void *data, size_t bytes)
{
    uint64_t hash = 0xcbf29ce484222325;

    for (size_t i = 0; i < bytes; i++) {
        hash = (hash ^ ((const unsigned char *)data)[i]) * 0x100000001b3;
    }
    return hash;
}

static XHD_PRINTF(3) void claim(xhd_claim_t extremes[2], uint64_t value, const char *format, ...)
{
    va_list arguments;

    extremes[0] = (xhd_claim_t){.value = value, .rank = xhd_world_rank()};
    va_start(arguments, format);
    vsnprintf(extremes[0].text, sizeof extremes[0].text, format, arguments);
    va_end(arguments);
    extremes[1] = extremes[0];
}

static void claim_op(xhd_claim_t extremes[2], ompi_op_t *op)
{
    if (ompi_op_is_intrinsic(op)) {
        claim(extremes, op->op_type, "%s", op->o_name);
    } else {
        claim(extremes, OMPI_OP_NUM_OF_TYPES + 1 + ompi_op_is_commute(op),
              "a %scommutative user op", ompi_op_is_commute(op) ? "" : "non-");
    }
}

/* Layouts may differ, so a type counts by the basic types in it. Bytes may stand for any. */
static void claim_operand(xhd_claims_t *claims, const xhd_arguments_t *arguments)
{
    const ompi_datatype_t *type =
        arguments->op != NULL ? arguments->send.type : arguments->receive.type;
    const char *name = ompi_datatype_is_predefined(type) ? type->name : "a derived type";

    if (arguments->op != NULL || type->super.bdt_used != 1U << OPAL_DATATYPE_UINT1) {
        claim(claims->extremes[TYPE], type->super.bdt_used, "%s", name);
    }
    claim(claims->extremes[COUNT], arguments->bytes, "%zu of %s in all (%zu bytes)",
          arguments->bytes / type->super.size, name, arguments->bytes);
}

static void claim_counts(xhd_claim_t extremes[2], const int *counts, int ranks)
{
    char list[sizeof extremes->text] = "equal ones";
    size_t used = 0;

    for (int rank = 0; counts != NULL && rank < ranks && used < sizeof list; rank++) {
        used +=
            snprintf(list + used, sizeof list - used, "%s%d", rank > 0 ? "," : "", counts[rank]);
    }
    claim(extremes, digest(counts, counts != NULL ? ranks * sizeof *counts : 0), "%.76s%s", list,
          used > 76 ? "..." : "");
}

void xhd_claims_make(xhd_claims_t *claims, const xhd_arguments_t *arguments, int ranks)
{
    for (int i = 0; i < 2 * XHD_CLAIMED_ARGUMENTS; i++) {
        claims->extremes[i / 2][i % 2] = (xhd_claim_t){.rank = -1};
    }
    claim(claims->extremes[COLLECTIVE], digest(arguments->name, strlen(arguments->name)), "%s",
          arguments->name);
    claim(claims->extremes[ROOT], arguments->root, "%d", arguments->root);
    if (arguments->op != NULL) {
        claim_op(claims->extremes[OP], arguments->op);
    }
    claim_operand(claims, arguments);
    claim_counts(claims->extremes[COUNTS], arguments->counts, ranks);
}

/* The lowest rank wins a tie, so that the order of merging does not matter. */
static bool replaces(const xhd_claim_t *new, const xhd_claim_t *old, bool greatest)
{
    if (new->rank < 0 || old->rank < 0) {
        return old->rank < 0;
    }
    return new->value == old->value ? new->rank < old->rank : (new->value > old->value) == greatest;
}

void xhd_claims_merge(void *known, const void *heard, __attribute__((unused)) size_t bytes)
{
    for (int i = 0; i < 2 * XHD_CLAIMED_ARGUMENTS; i++) {
        xhd_claim_t *mine = &((xhd_claims_t *)known)->extremes[i / 2][i % 2];
        const xhd_claim_t *theirs = &((const xhd_claims_t *)heard)->extremes[i / 2][i % 2];

        if (replaces(theirs, mine, i % 2 == 1)) {
            *mine = *theirs;
        }
    }
}

int xhd_claims_judge(const xhd_claims_t *claims, const char *collective, const char *communicator)
{
    for (int i = 0; i < XHD_CLAIMED_ARGUMENTS; i++) {
        const xhd_claim_t *both = claims->extremes[i];
        const int lower = both[1].rank < both[0].rank;

        if (both[0].value != both[1].value) {
            return xhd_error(kinds[i].error,
                             "%s on \"%s\": the ranks disagree on the %s: rank %d has %s, and rank "
                             "%d has %s",
                             collective, communicator, kinds[i].name, both[lower].rank,
                             both[lower].text, both[!lower].rank, both[!lower].text);
        }
    }
    return OMPI_SUCCESS;
}
