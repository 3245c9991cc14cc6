/* The planner gathers changes into the next batch. It folds what it safely can, and writes the rest
 * in source order. It marks the steps that depend on earlier batches. One thread. */
#pragma once

#include "apply/plan/batch.h"
#include "apply/plan/dependency.h"
#include "apply/plan/key_checks.h"
#include "dataplane/message/log_reader.h"

struct planner;

/* A table as the planner knows it, under one descriptor. */
struct planned_table;

/* `memory` is for all the batches that `agents` can have at once, and the one being planned. */
struct planner *planner_new(uint64_t memory, unsigned agents);

/* After the batches that it made. NULL is allowed. */
void planner_free(struct planner *planner);

/* Takes over the binding. The planner owns the result. */
struct planned_table *planner_adopt(struct planner *planner, struct binding *binding);

/* An insert, update, delete or truncate of that transaction. With `row_by_row`, which must be the
 * same for a whole batch, nothing is folded. Fails if the change is malformed, or lacks old values
 * that the table's rules need. */
bool planner_add(struct planner *planner, struct planned_table *table, const struct change *change,
                 const struct transaction *transaction, bool row_by_row, struct error *error);

/* In a batch that goes row by row: a change that is only to be recorded. The descriptor is borrowed
 * for the planner's life, and `planned` may be NULL. */
void planner_skip(struct planner *planner, struct table *table, struct planned_table *planned,
                  const struct change *change, const struct transaction *transaction);

/* Whether it holds as much as one batch should. */
bool planner_is_full(const struct planner *planner);

/* Between source transactions: whether the target's should take no further one. */
bool planner_should_commit(const struct planner *planner);

/* The batch so far, for the caller to free. The planner starts on the next, which belongs to a new
 * target transaction if this one `commits`. */
struct batch *planner_take(struct planner *planner, bool commits);

/* The oldest target transaction that was taken has committed. */
void planner_note_commit(struct planner *planner);

/* Drops the batch so far. All that were taken have committed or been rolled back. */
void planner_rewind(struct planner *planner);

/* A unique or exclusion value of that table was taken before it was free. For a while its changes
 * keep their order between batches, and `within` them too. */
void planner_take_care(struct planner *planner, const struct binding *binding, bool within);

/* Borrowed. */
struct key_checks *planner_key_checks(const struct planner *planner);

/* Since the last call. */
struct late_rows planner_take_late_rows(struct planner *planner);
