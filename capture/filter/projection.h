/* A projection: one descriptor of a source table under its mapping. One thread at a time. */
#pragma once

#include "capture/filter/mapping.h"
#include "capture/filter/predicate.h"

struct projection {
    struct table *source;
    /* As it is sent. Its columns are those that are chosen, under the target's names; then for a
     * history with before-values the same again; and then a history's own. */
    struct table *table;
    const struct mapping *mapping; /* Never NULL. */
    struct predicate *filter;      /* May be NULL. */
    size_t count;                  /* Of the chosen columns. */
    size_t *places;                /* Where the source has each. */
    /* An update or a delete cannot be sent without all of its old row. */
    bool needs_old_rows;
};

/* Retains the table, and borrows the mappings. Fails, with ERROR_OPERATOR, if the table does not
 * suit its mapping. */
struct projection *projection_new(const struct mappings *mappings, struct table *source,
                                  struct error *error);

/* NULL is allowed. */
void projection_free(struct projection *projection);

static inline bool projection_is_key(const struct projection *projection, size_t chosen)
{
    return (projection->table->shape.columns[chosen].flags & COLUMN_KEY) != 0;
}

/* Of a chosen column, on the source. */
static inline const struct column *projection_origin(const struct projection *projection,
                                                     size_t chosen)
{
    return &projection->source->shape.columns[projection->places[chosen]];
}
