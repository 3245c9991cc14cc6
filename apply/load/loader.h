/* Writes a load into the target, in the caller's transaction, on a connection that
 * has become a replica (session.h). */
#pragma once

#include "apply/schema/binding.h"

/* Begins the transaction, marked as ours and as coming from `source`. */
bool loader_begin(struct pg *pg, const char *cluster, const char *source, struct error *error);

/* Gives back the space that an interrupted load left in the table. */
bool loader_truncate(struct pg *pg, const struct binding *binding, struct error *error);

/* For a reload. Readers keep seeing the old rows until the transaction commits. */
bool loader_delete_rows(struct pg *pg, const struct binding *binding, struct error *error);

/* Appends a byte for each column: whether the source should send it. */
void loader_put_wanted(const struct binding *binding, struct buffer *wanted);

/* Begins a COPY of those columns, in binary unless table_needs_text, for pg_copy_write and
 * pg_copy_end. */
bool loader_copy(struct pg *pg, const struct binding *binding, struct error *error);
