/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal_config.h"

#include "mca/common/xhd/message.h"

#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "opal/util/proc.h"

#define MAX_NOTES 16
#define MAX_TEXT 512

const char *xhd_component = "xhd";

/* Texts are put together here and not on the stack, which is small in a user-level thread. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char host[HOST_NAME_MAX + 1], line[4 * MAX_TEXT];
static char notes[MAX_NOTES + 1][MAX_TEXT]; /* the one after the last is being written */
static int note_count;

void xhd_explain(xhd_reason_t *reason, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(reason->text, sizeof reason->text, format, arguments);
    va_end(arguments);
}

/* Not through Open MPI's help system, whose aggregation can lose a message when the job aborts. */
int xhd_error(int status, const char *format, ...)
{
    va_list arguments;

    pthread_mutex_lock(&lock);
    gethostname(host, sizeof host - 1);
    size_t length = snprintf(line, MAX_TEXT, "%s: rank %d on %s: ", xhd_component,
                             (int)OPAL_PROC_MY_NAME.vpid, host);

    va_start(arguments, format);
    vsnprintf(line + length, 3 * MAX_TEXT, format, arguments);
    va_end(arguments);
    length = strlen(line);
    line[length++] = '\n';
    TEMP_FAILURE_RETRY(write(STDERR_FILENO, line, length));
    pthread_mutex_unlock(&lock);
    return status;
}

void xhd_note(const char *format, ...)
{
    va_list arguments;
    int index = 0;

    pthread_mutex_lock(&lock);
    va_start(arguments, format);
    vsnprintf(notes[note_count], MAX_TEXT, format, arguments);
    va_end(arguments);
    while (strcmp(notes[index], notes[note_count]) != 0) {
        index++;
    }
    if (index == note_count && note_count < MAX_NOTES) {
        note_count++;
    }
    pthread_mutex_unlock(&lock);
}

const char *xhd_noted(int index)
{
    return index < note_count ? notes[index] : NULL;
}

void xhd_forget_notes(void)
{
    note_count = 0;
}
