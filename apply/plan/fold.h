/* Folding: the net effect of many changes on the rows of one table.
 *
 * A folded row keeps the precondition of its first change, even if the rest undo it, so that a
 * conflict on the target is found just as it would be row by row. Keys are compared by their
 * bytes. Equal keys in different bytes (1.0 and 1.00) are safe as two rows, because the source
 * always names a row by the bytes that it has, and deletes are written before inserts. */
#pragma once

#include <glib.h>

#include "dataplane/base/arena.h"
#include "dataplane/message/log_format.h"

struct folded_row {
    struct slice key;
    uint64_t hash; /* Of the key and the fold's seed; 0 without a key. */
    bool existed;  /* The target must have had the key before. */
    bool removed;  /* The row that existed was deleted, whatever came after. */
    bool present;  /* There is a row at the end. */
    bool late;     /* As a step is (batch.h). */
    /* Its latest values; the key's, in any case. In a fold that compares, those that the target
     * must have had follow, where unchanged stands for any. */
    struct slice fields[];
};

struct fold {
    size_t column_count;
    bool compares;
    uint64_t seed;
    bool overwrites; /* An insert may follow a row that is there, and replaces it. */
    GPtrArray *rows; /* In the order of their first change. */
    /* Finds the first `indexed` rows by key. Inserts need no finding until another change comes. */
    struct fold_slot *slots;
    size_t slot_count;
    unsigned indexed;
};

/* How many fields a row has. */
static inline size_t fold_width(const struct fold *fold)
{
    return fold->compares ? 2 * fold->column_count : fold->column_count;
}

void fold_init(struct fold *fold);
void fold_free(struct fold *fold);

/* Its rows lie in the arena, which the caller resets. */
void fold_clear(struct fold *fold);

/* Adds a change that keeps its key. The bytes of the key and the fields are borrowed until the
 * clear. A NULL `key` is an insert into a table that has none. False, changing no row, if it
 * cannot follow the earlier changes, as an update cannot follow a delete, nor expect other values
 * than they leave. */
bool fold_add(struct fold *fold, struct arena *arena, enum change_kind kind,
              const struct slice *key, const struct slice *fields);

static inline bool fold_has_only_inserts(const struct fold *fold)
{
    return fold->slots == NULL;
}
