/* SPDX-License-Identifier: BSD-3-Clause */
/* First-in first-out lists of records that start with a link. All zeroes is an empty list. */
#ifndef XGDR_FIFO_H
#define XGDR_FIFO_H

#include <stddef.h>

#define XGDR_CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define XGDR_FOREACH(type, record, fifo)                         \
    for (type *record = xgdr_fifo_first(fifo); (record) != NULL; \
         (record) = (void *)((xgdr_link_t *)(record))->next)

typedef struct xgdr_link {
    struct xgdr_link *next;
} xgdr_link_t;

typedef struct {
    xgdr_link_t *first, *last;
} xgdr_fifo_t;

static inline void *xgdr_fifo_first(const xgdr_fifo_t *fifo)
{
    return fifo->first;
}

static inline void xgdr_fifo_push(xgdr_fifo_t *fifo, void *record)
{
    xgdr_link_t *link = record;

    link->next = NULL;
    *(fifo->first != NULL ? &fifo->last->next : &fifo->first) = link;
    fifo->last = link;
}

/* NULL if the list is empty. */
static inline void *xgdr_fifo_pop(xgdr_fifo_t *fifo)
{
    xgdr_link_t *link = fifo->first;

    if (link != NULL) {
        fifo->first = link->next;
    }
    return link;
}

/* Empties the list into the result, for a loop that puts some records back. */
static inline xgdr_fifo_t xgdr_fifo_take(xgdr_fifo_t *fifo)
{
    const xgdr_fifo_t all = *fifo;

    fifo->first = NULL;
    return all;
}

#endif
