/* Statements about one change at a time, for where speed matters little. These block. */
#pragma once

#include "apply/plan/source_change.h"
#include "apply/schema/bindings.h"

/* Runs `head`, which calls the table `t`, with a condition for the key of those fields, and `tail`.
 */
PGresult *row_query(struct pg *pg, const struct binding *binding, const char *head,
                    const struct slice *fields, const char *tail, struct error *error);

/* Appends the change as a statement with literals, on a line of its own. The server prints them, so
 * they are exact, for a session that reads text as ours do. */
bool row_append_statement(struct pg *pg, const struct binding *binding,
                          const struct source_change *change, GString *sql, struct error *error);
