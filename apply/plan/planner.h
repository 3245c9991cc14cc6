/* The planner gathers changes into the next batch. It folds what it safely can, and writes the rest
 * in source order. Its statements belong to one connection. One thread. */
#pragma once

#include "apply/plan/batch.h"
#include "dataplane/message/log_reader.h"

struct planner;

/* A table as the planner knows it, under one descriptor. */
struct planned_table;

struct planner *planner_new(void);

/* After the batches that it made. NULL is allowed. */
void planner_free(struct planner *planner);

/* Takes over the binding. The planner owns the result. */
struct planned_table *planner_adopt(struct planner *planner, struct binding *binding);

/* An insert, update, delete or truncate from the transaction at `position`. With `row_by_row`,
 * which must be the same for a whole batch, nothing is folded. Fails if the change is malformed. */
bool planner_add(struct planner *planner, struct planned_table *table, const struct change *change,
                 uint64_t position, bool row_by_row, struct error *error);

/* Whether it holds as much as one batch should. */
bool planner_is_full(const struct planner *planner);

/* The batch so far, for the caller to free. The planner starts on the next. */
struct batch *planner_take(struct planner *planner);
