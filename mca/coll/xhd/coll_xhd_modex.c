/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi_config.h"

#include "mca/coll/xhd/coll_xhd_modex.h"

#include "xhd_config.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ompi/communicator/communicator.h"

#include "mca/coll/xhd/coll_xhd_params.h"
#include "mca/coll/xhd/coll_xhd_selection.h"
#include "mca/common/xhd/modex.h"
#include "mca/common/xhd/params.h"
#include "mca/common/xhd/shim.h"

#define RECORD_KEY "xhd.settings"

/* Time enough for the lowest rank that finds a difference to end the job. */
#define SECONDS_FOR_LOWER_RANK 10

/* Lines of name=value: the release, the priority, the standing that the priority gives among the
 * other components, and each deciding parameter that is not at its default. */
static char *own_record;

static atomic_bool next_is_unchecked;

bool mca_coll_xhd_modex_open(void)
{
    const int priority = (int)mca_coll_xhd_params.priority;
    size_t bytes;
    FILE *record = open_memstream(&own_record, &bytes);

    if (record == NULL) {
        return false;
    }
    fprintf(record, "release=%s\npriority=%d\nstanding=%d\n", XHD_VERSION, priority,
            mca_coll_xhd_standing(priority));
    xhd_parameters_write_deciding(&mca_coll_xhd_parameters, record);
    return fclose(record) == 0 && xhd_modex_publish(RECORD_KEY, own_record);
}

void mca_coll_xhd_modex_close(void)
{
    free(own_record);
    own_record = NULL;
}

typedef struct {
    char text[104];
} value_t;

typedef struct {
    char subject[64];
    value_t own, other;
} difference_t;

static value_t value_in(const char *record, const char *name, const char *fallback)
{
    const size_t length = strlen(name);
    const char *text = fallback;
    value_t value;

    for (const char *line = record; *line != '\0'; line += strspn(line, "\n")) {
        if (strncmp(line, name, length) == 0 && line[length] == '=') {
            text = line + length + 1;
        }
        line += strcspn(line, "\n");
    }
    snprintf(value.text, sizeof value.text, "%.*s", (int)strcspn(text, "\n"), text);
    return value;
}

static bool texts_differ(const char *record, const char *name, const char *fallback,
                         difference_t *difference)
{
    snprintf(difference->subject, sizeof difference->subject, "coll_xhd_%s", name);
    difference->own = value_in(own_record, name, fallback);
    difference->other = value_in(record, name, fallback);
    return strcmp(difference->own.text, difference->other.text) != 0;
}

/* A process whose value is not valid ends its job by itself. */
static bool values_differ(const char *record, const xhd_parameter_t *row, difference_t *difference)
{
    int64_t own, other;

    return texts_differ(record, row->name, row->fallback, difference) &&
           xhd_parse(&row->syntax, difference->own.text, &own) &&
           xhd_parse(&row->syntax, difference->other.text, &other) && own != other;
}

static bool find_difference(const char *record, difference_t *difference)
{
    if (texts_differ(record, "release", "", difference)) {
        snprintf(difference->subject, sizeof difference->subject, "the release of xhd");
        return true;
    }
    if (texts_differ(record, "standing", "", difference) &&
        texts_differ(record, "priority", "", difference)) {
        return true;
    }
    for (int i = 0; i < mca_coll_xhd_parameters.count; i++) {
        const xhd_parameter_t *row = &mca_coll_xhd_parameters.rows[i];

        if (xhd_parameter_decides(row) && values_differ(record, row, difference)) {
            return true;
        }
    }
    return false;
}

static opal_process_name_t process_of(int world_rank)
{
    return (opal_process_name_t){.jobid = xhd_job_id(), .vpid = world_rank};
}

/* None does if the lower ranks are some without xhd, followed by some that agree with this one. */
static bool lower_rank_finds_difference(void)
{
    bool any_has_xhd = false, found = false;
    difference_t difference;

    for (int rank = 0; !found && rank < xhd_world_rank(); rank++) {
        char *record = xhd_modex_peek(process_of(rank), RECORD_KEY);

        found = record != NULL ? find_difference(record, &difference) : any_has_xhd;
        any_has_xhd |= record != NULL;
        free(record);
    }
    return found;
}

static int next_rank(void)
{
    return (xhd_world_rank() + 1) % xhd_modex_job_size();
}

void mca_coll_xhd_modex_fetch_next(void)
{
    next_is_unchecked = next_rank() != xhd_world_rank();
    if (next_is_unchecked) {
        free(xhd_modex_fetch(process_of(next_rank()), RECORD_KEY));
    }
}

bool mca_coll_xhd_modex_job_agrees(void)
{
    difference_t difference;

    if (!atomic_exchange(&next_is_unchecked, false)) {
        return true;
    }
    const int rank = xhd_world_rank(), next = next_rank();
    char *record = xhd_modex_peek(process_of(next), RECORD_KEY);
    const bool has_xhd = record != NULL, agrees = has_xhd && !find_difference(record, &difference);

    free(record);
    if (agrees) {
        return true;
    }
    if (lower_rank_finds_difference()) {
        sleep(SECONDS_FOR_LOWER_RANK);
    }
    if (has_xhd) {
        return xhd_error(false,
                         "%s must be the same on all ranks, but is \"%s\" on rank %d and \"%s\" on "
                         "rank %d",
                         difference.subject, difference.own.text, rank, difference.other.text,
                         next);
    }
    return xhd_error(false,
                     "rank %d uses xhd, but rank %d does not, or has an older release. Install xhd "
                     "%s on every host, and select it for all ranks or for none",
                     rank, next, XHD_VERSION);
}

static bool other_job_agrees(opal_process_name_t process)
{
    /* The launcher can take seconds to say that a record is missing. */
    static _Atomic int64_t last_job_without_xhd = -1;
    char *record =
        process.jobid != last_job_without_xhd ? xhd_modex_fetch(process, RECORD_KEY) : NULL;
    difference_t difference;
    const bool agrees = record != NULL && !find_difference(record, &difference);

    if (record == NULL) {
        last_job_without_xhd = process.jobid;
        xhd_note("a communicator is left to Open MPI: it joins a job that does not use xhd");
    } else if (!agrees) {
        xhd_note("a communicator is left to Open MPI: %s is \"%s\" in this job and \"%s\" in "
                 "another that it joins",
                 difference.subject, difference.own.text, difference.other.text);
    }
    free(record);
    return agrees;
}

/* MPI_Init has seen to it that any process speaks for its whole job. */
bool mca_coll_xhd_modex_jobs_agree(ompi_communicator_t *comm)
{
    const uint32_t own_job = xhd_job_id();
    uint32_t last_checked = own_job;

    for (int rank = 0; rank < ompi_comm_size(comm); rank++) {
        const opal_process_name_t process = ompi_group_get_proc_name(comm->c_local_group, rank);

        if (process.jobid != own_job && process.jobid != last_checked) {
            if (!other_job_agrees(process)) {
                return false;
            }
            last_checked = process.jobid;
        }
    }
    return true;
}
