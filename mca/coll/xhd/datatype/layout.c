/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/datatype/layout.h"

#include <stdlib.h>
#include <string.h>

#include "opal/datatype/opal_convertor.h"
#include "opal/datatype/opal_datatype_internal.h"

/*
 * Open MPI describes an element by a list of entries. An entry repeats either one run of bytes or,
 * if it is a loop, the list of entries that follows it.
 */
typedef const dt_elem_desc_t entry_t;

static bool is_loop(entry_t *entry)
{
    return entry->elem.common.type == OPAL_DATATYPE_LOOP;
}

/* For a loop, the entry that ends it. */
static entry_t *last_of(entry_t *entry)
{
    return is_loop(entry) ? entry + entry->loop.items : entry;
}

static size_t repetitions_of(entry_t *entry)
{
    return is_loop(entry) ? entry->loop.loops : entry->elem.count;
}

static size_t bytes_of_repetition(entry_t *entry)
{
    return is_loop(entry)
               ? last_of(entry)->end_loop.size
               : entry->elem.blocklen * opal_datatype_basicDatatypes[entry->elem.common.type]->size;
}

/* ---- The index ---- */

#define ENTRIES_PER_BOOKMARK 64

/* An entry, and how many packed bytes come before it in the list that starts at `list`. */
typedef struct {
    entry_t *list;
    size_t offset;
    entry_t *entry;
} bookmark_t;

struct xhd_index {
    size_t count;
    bookmark_t bookmarks[]; /* by list, and then by offset */
};

static void add_bookmarks(xhd_index_t *index, entry_t *list, entry_t *end)
{
    size_t offset = 0, passed = 0;

    for (entry_t *entry = list; entry < end; entry = last_of(entry) + 1) {
        if (++passed % ENTRIES_PER_BOOKMARK == 0) {
            index->bookmarks[index->count++] = (bookmark_t){list, offset, entry};
        }
        offset += repetitions_of(entry) * bytes_of_repetition(entry);
    }
    for (entry_t *entry = list; entry < end; entry = last_of(entry) + 1) {
        if (is_loop(entry)) {
            add_bookmarks(index, entry + 1, last_of(entry));
        }
    }
}

xhd_index_t *xhd_index_create(const ompi_datatype_t *type)
{
    const dt_type_desc_t *description = &type->super.opt_desc;
    const size_t most = description->used / ENTRIES_PER_BOOKMARK;
    xhd_index_t *index = most > 0 ? malloc(sizeof *index + most * sizeof(bookmark_t)) : NULL;

    if (index != NULL) {
        index->count = 0;
        add_bookmarks(index, description->desc, description->desc + description->used);
    }
    return index;
}

/* The last bookmark of the list that is at or before `offset`, or else the list's start. */
static bookmark_t look_up(const xhd_index_t *index, entry_t *list, size_t offset)
{
    size_t before = 0;

    for (size_t after = index != NULL ? index->count : 0; before < after;) {
        const size_t middle = before + (after - before) / 2;
        const bookmark_t *bookmark = &index->bookmarks[middle];

        if (bookmark->list < list || (bookmark->list == list && bookmark->offset <= offset)) {
            before = middle + 1;
        } else {
            after = middle;
        }
    }
    return before > 0 && index->bookmarks[before - 1].list == list ? index->bookmarks[before - 1]
                                                                   : (bookmark_t){list, 0, list};
}

/* ---- Visiting ---- */

/* A walk over the same span of each of `count` elements. */
typedef struct {
    const xhd_index_t *index;
    xhd_visitor_t *visitor;
    void *context;
    size_t count, size;
    ptrdiff_t extent;
    xhd_span_t span;
    xhd_rows_t stripe; /* the first element's latest runs, which are not visited yet */
} walk_t;

/* Visits the stripe of every element, along whichever direction makes fewer visits. */
static void visit_stripe(const walk_t *walk)
{
    const xhd_rows_t *along = &walk->stripe;
    const xhd_rows_t across = {along->start, walk->extent, along->packed,
                               walk->size,   along->bytes, walk->count};
    const bool by_runs = along->count <= across.count;
    const xhd_rows_t *outer = by_runs ? along : &across;
    xhd_rows_t rows = by_runs ? across : *along;

    for (size_t i = 0; i < outer->count; i++) {
        walk->visitor(walk->context, &rows);
        rows.start = xhd_displace(rows.start, outer->pitch);
        rows.packed += outer->packed_pitch;
    }
}

static void add_run(walk_t *walk, char *start, size_t bytes)
{
    xhd_rows_t *stripe = &walk->stripe;
    const ptrdiff_t distance = (intptr_t)start - (intptr_t)stripe->start;

    if (bytes == stripe->bytes && stripe->count == 1) {
        stripe->pitch = distance;
    } else if (bytes != stripe->bytes || distance != (ptrdiff_t)stripe->count * stripe->pitch) {
        visit_stripe(walk);
        *stripe = (xhd_rows_t){.start = start,
                               .packed = stripe->packed + stripe->count * stripe->bytes,
                               .packed_pitch = bytes,
                               .bytes = bytes};
    }
    stripe->count++;
}

/* How many repetitions of `each` packed bytes, from `position` on, end before the walk's span. */
static size_t skippable(const walk_t *walk, size_t position, size_t each, size_t repetitions)
{
    return position >= walk->span.offset || each == 0
               ? 0
               : xhd_min((walk->span.offset - position) / each, repetitions);
}

/*
 * Adds those runs of the entries from `entry` to before `end` that lie in the walk's span. They
 * start at `position` of the packed element.
 * Open MPI's convertor will not do: it cannot stop within a basic type, nor see a device pointer.
 */
static void walk_list(walk_t *walk, entry_t *entry, entry_t *end, char *base, size_t position)
{
    const size_t limit = walk->span.offset + walk->span.bytes;

    if (position < walk->span.offset) {
        const bookmark_t bookmark = look_up(walk->index, entry, walk->span.offset - position);

        entry = bookmark.entry;
        position += bookmark.offset;
    }
    for (; entry < end && position < limit; entry = last_of(entry) + 1) {
        const size_t repetitions = repetitions_of(entry), each = bytes_of_repetition(entry);
        const ptrdiff_t extent = is_loop(entry) ? entry->loop.extent : entry->elem.extent;
        size_t i = skippable(walk, position, each, repetitions);

        for (position += i * each; i < repetitions && position < limit; i++, position += each) {
            char *origin = xhd_displace(base, (ptrdiff_t)i * extent);
            const xhd_span_t run = xhd_span_clip((xhd_span_t){position, each}, walk->span);

            if (is_loop(entry)) {
                walk_list(walk, entry + 1, last_of(entry), origin, position);
            } else if (run.bytes > 0) {
                add_run(walk,
                        xhd_displace(origin, entry->elem.disp + (ptrdiff_t)(run.offset - position)),
                        run.bytes);
            }
        }
    }
}

static bool lies_packed(const ompi_datatype_t *type, xhd_span_t span)
{
    return span.bytes > 0 &&
           (xhd_is_dense(type, SIZE_MAX) ||
            (xhd_is_dense(type, 1) && span.offset + span.bytes <= type->super.size));
}

/* What a span has from byte `done` on is the rest of an element, whole elements, and the start of
 * one. Gives the length of the first of these parts. */
static size_t next_part(xhd_span_t span, size_t done, size_t size)
{
    const size_t within = (span.offset + done) % size, left = span.bytes - done;

    return within > 0 || left < size ? xhd_min(size - within, left) : left - left % size;
}

static char *element_at(const ompi_datatype_t *type, void *buffer, size_t position)
{
    return xhd_displace(buffer, (ptrdiff_t)(position / type->super.size) *
                                    (type->super.ub - type->super.lb));
}

void xhd_visit(const ompi_datatype_t *type, void *buffer, xhd_span_t span, const xhd_index_t *index,
               xhd_visitor_t *visitor, void *context)
{
    const dt_type_desc_t *description = &type->super.opt_desc;
    walk_t walk = {index, visitor, context, .size = type->super.size,
                   .extent = type->super.ub - type->super.lb};

    if (lies_packed(type, span)) {
        visitor(context, &(xhd_rows_t){.start = xhd_first_byte(type, buffer) + span.offset,
                                       .bytes = span.bytes,
                                       .count = 1});
        return;
    }
    for (size_t done = 0, part; done < span.bytes; done += part) {
        const size_t position = span.offset + done;

        part = next_part(span, done, walk.size);
        walk.span = (xhd_span_t){position % walk.size, xhd_min(part, walk.size)};
        walk.count = part / walk.span.bytes;
        walk.stripe = (xhd_rows_t){.packed = done};
        walk_list(&walk, description->desc, description->desc + description->used,
                  element_at(type, buffer, position), 0);
        visit_stripe(&walk);
    }
}

/* ---- Converting on the host ---- */

static void pack_rows(void *packed, const xhd_rows_t *rows)
{
    for (size_t row = 0; row < rows->count; row++) {
        memcpy((char *)packed + rows->packed + row * rows->packed_pitch,
               xhd_displace(rows->start, (ptrdiff_t)row * rows->pitch), rows->bytes);
    }
}

static void unpack_rows(void *packed, const xhd_rows_t *rows)
{
    for (size_t row = 0; row < rows->count; row++) {
        memcpy(xhd_displace(rows->start, (ptrdiff_t)row * rows->pitch),
               (char *)packed + rows->packed + row * rows->packed_pitch, rows->bytes);
    }
}

static void convert_elements(xhd_packing_t way, const ompi_datatype_t *type, char *element,
                             size_t count, char *packed)
{
    opal_convertor_t convertor;
    size_t bytes = count * type->super.size;
    struct iovec run = {packed, bytes};
    uint32_t runs = 1;

    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    if (way == XHD_PACK) {
        opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &type->super, count,
                                                 element, 0, &convertor);
        opal_convertor_pack(&convertor, &run, &runs, &bytes);
    } else {
        opal_convertor_copy_and_prepare_for_recv(ompi_mpi_local_convertor, &type->super, count,
                                                 element, 0, &convertor);
        opal_convertor_unpack(&convertor, &run, &runs, &bytes);
    }
    OBJ_DESTRUCT(&convertor);
}

void xhd_convert(xhd_packing_t way, const ompi_datatype_t *type, void *buffer, xhd_span_t span,
                 char *packed, const xhd_index_t *index)
{
    if (lies_packed(type, span)) {
        char *run = xhd_first_byte(type, buffer) + span.offset;

        memcpy(way == XHD_PACK ? packed : run, way == XHD_PACK ? run : packed, span.bytes);
        return;
    }
    for (size_t done = 0, part; done < span.bytes; done += part) {
        const size_t position = span.offset + done;

        part = next_part(span, done, type->super.size);
        if (part >= type->super.size) {
            convert_elements(way, type, element_at(type, buffer, position), part / type->super.size,
                             packed + done);
        } else {
            xhd_visit(type, buffer, (xhd_span_t){position, part}, index,
                      way == XHD_PACK ? pack_rows : unpack_rows, packed + done);
        }
    }
}
