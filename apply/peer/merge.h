/* Merging: how a peer writes a batch that goes row by row.
 *
 * It locks the rows that are there, awaits a barrier, and only then has each change ruled on
 * (ruling.h). A row that was not there is inserted and vouched for afterwards, behind a second
 * barrier. The first has given every later local write a higher version, so a batch that fails
 * that test loses the row when it is written again, and cannot fail for ever. */
#pragma once

#include "apply/peer/bench.h"

/* Carries out the bench's order, its commit included. Blocks. */
bool merge_batch(struct bench *bench);

/* The rest is for clash.c. */

/* What the batch has found and made of one row. */
struct merged_row {
    struct identity identity;
    const struct binding *binding;
    const struct slice *key; /* Fields that have it. */
    bool is_present;
};

/* An insert, an update or a delete, of one key. */
struct merged_write {
    const struct source_change *change;
    enum change_kind kind;
    struct merged_row *row;
    const struct slice *old_fields;
    const struct slice *new_fields;
};

/* Adds a step that locks the row, and asks whether it is there. */
void merge_lock(struct bench *bench, const struct merged_row *row);

/* Adds the steps that delete the row with that key as this node's own write, for all peers. */
void merge_bury(struct bench *bench, const struct source_change *cause, const struct slice *key);
