/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/common/xhd/message.h"

#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "mca/common/xhd/shim.h"

#define MAX_NOTES 16
#define MAX_TEXT 512

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char notes[MAX_NOTES][MAX_TEXT];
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
    char host[HOST_NAME_MAX + 1] = "", text[MAX_TEXT];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    gethostname(host, sizeof host - 1);
    dprintf(STDERR_FILENO, "%s: rank %d on %s: %s\n", xhd_component, xhd_world_rank(), host, text);
    return status;
}

void xhd_note(const char *format, ...)
{
    char text[MAX_TEXT];
    va_list arguments;
    int index = 0;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&lock);
    while (index < note_count && strcmp(notes[index], text) != 0) {
        index++;
    }
    if (index == note_count && note_count < MAX_NOTES) {
        memcpy(notes[note_count++], text, strlen(text) + 1);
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
