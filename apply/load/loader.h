/* Writes a load into the target, in the caller's transaction, on a connection that has become a
 * replica (session.h). A stage is a table in the control schema, named without that. */
#pragma once

#include "apply/schema/binding.h"

/* Begins the transaction, marked as ours and as coming from `source`. */
bool loader_begin(struct pg *pg, const char *cluster, const char *source, struct error *error);

/* Takes out all our rows, by TRUNCATE where it can. */
bool loader_truncate(struct pg *pg, const struct binding *binding, struct error *error);

/* Readers keep seeing them until the transaction commits. */
bool loader_delete_rows(struct pg *pg, const struct binding *binding, const char *condition,
                        uint64_t *count, struct error *error);

/* Appends a byte for each column: whether the source should send it. */
void loader_put_wanted(const struct binding *binding, struct buffer *wanted);

/* Begins a COPY of those columns, in binary unless table_needs_text, for pg_copy_write and
 * pg_copy_end. It goes into the stage, unless that is NULL. */
bool loader_copy(struct pg *pg, const struct binding *binding, const char *stage,
                 struct error *error);

bool loader_create_stage(struct pg *pg, const struct binding *binding, const char *stage,
                         struct error *error);

/* So that its rows can be found by key. */
bool loader_index_stage(struct pg *pg, const struct binding *binding, const char *stage,
                        struct error *error);

/* Adds the stage's rows to the table, and drops it. With `overwrites`, they replace those that have
 * their keys. */
bool loader_empty_stage(struct pg *pg, const struct binding *binding, const char *stage,
                        bool overwrites, struct error *error);

/* Before a new copy from the snapshot at that position takes their place: a copy's rows are
 * deleted, a condensed history's are marked as deleted, and the other kinds keep theirs. */
bool loader_retire_rows(struct pg *pg, const struct binding *binding, uint64_t position,
                        struct error *error);

bool loader_analyze(struct pg *pg, const struct binding *binding, struct error *error);
