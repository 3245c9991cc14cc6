/* A route: one binding's way into a batch. It turns rows into steps, and keeps the statements that
 * it has needed so far. */
#pragma once

#include "apply/plan/batch.h"

struct route {
    struct binding *binding;
    GHashTable *statements; /* By their form. */
    GPtrArray *key_checks;  /* Two for each reference, or NULLs. */
    GString *form;          /* Scratch: verb, manner, then a usage for each column. */
    uint8_t *usages;        /* Within the form. */
    size_t column_count;
    unsigned *statement_count;
    bool loaded_as_text;
};

/* Takes over the binding. Prepared statements are named from `*statement_count`, which all routes
 * of one planner share. */
void route_init(struct route *route, struct binding *binding, unsigned *statement_count);
void route_free(struct route *route);

/* One change, as the source made it. `old_fields` holds the row's identity, in full if
 * `old_is_full`; it is unused by an insert, as `new_fields` is by a delete. */
struct row_change {
    enum change_kind kind;
    const struct slice *old_fields;
    const struct slice *new_fields;
    const struct slice *expected; /* What the row must have, unless unchanged. May be NULL. */
    bool old_is_full;
    bool checks_keys; /* The foreign ones, in steps that follow it. */
    uint64_t position;
    bool late;
    const struct source_change *source; /* For its step. May be NULL. */
};

void route_write_change(struct route *route, const struct row_change *change, struct batch *batch);

/* Adds a late step that asks whether the row with the key of those fields is there. The verb is
 * VERB_FIND or VERB_LOCK. */
void route_ask_for_row(struct route *route, enum verb verb, const struct slice *fields,
                       struct batch *batch);

/* Fills in the values that could break the foreign key once the change is made. False if there are
 * none. An update that leaves a child's alone counts only if it is to be `thorough`. */
bool route_find_reference(const struct reference *reference, const struct row_change *change,
                          bool thorough, struct slice *values);

/* Of the reference with that index. */
const struct statement *route_key_check(struct route *route, unsigned index, bool for_set);

/* Adds that step for those values, after filling in its statement and reference. */
void route_write_key_check(struct route *route, unsigned index, const struct slice *values,
                           struct step step, struct batch *batch);

/* A step is made by setting each column's usage, and then asking for its statement. */
void route_set_usage(struct route *route, size_t index, bool writes, bool matches);
void route_add_check(struct route *route, size_t index);
const struct statement *route_statement(struct route *route, enum verb verb, enum manner manner,
                                        struct batch *batch);

/* `usage` is of enum usage, and may name several. */
static inline bool route_uses(const struct route *route, size_t index, unsigned usage)
{
    return (route->usages[index] & usage) != 0;
}

/* Appends one row's parameters of that usage. */
void route_put_fields(struct route *route, enum usage usage, const struct slice *fields,
                      struct buffer *parameters);
