/* Statements about one change at a time, for where speed matters little. These block. */
#pragma once

#include "apply/plan/source_change.h"
#include "apply/schema/binding.h"

/* A connection's bindings, each made when it is first asked for. */
struct bindings;

struct bindings *bindings_new(struct pg *pg);
void bindings_free(struct bindings *bindings);

/* Borrowed. NULL if the table does not fit, or with ERROR_UNAVAILABLE if that is not known. */
const struct binding *bindings_find(struct bindings *bindings, struct table *table,
                                    struct error *error);

/* Runs `head`, which calls the table `t`, with a condition for the key of those fields, and `tail`.
 */
PGresult *row_query(struct pg *pg, const struct binding *binding, const char *head,
                    const struct slice *fields, const char *tail, struct error *error);

/* Appends the change as a statement with literals, on a line of its own. The server prints them, so
 * they are exact, for a session that reads text as ours do. */
bool row_append_statement(struct pg *pg, const struct binding *binding,
                          const struct source_change *change, GString *sql, struct error *error);

typedef struct bindings bindings_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(bindings_handle, bindings_free)
