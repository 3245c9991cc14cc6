/* Finding many of a table's rows by their keys, which come as fields (row.h). */
#pragma once

#include "store/pg/pg.h"

struct matching;

/* `names` are those of the key's columns, which it compares as the table's indexes do. */
struct matching *matching_new(struct pg *pg, uint32_t table, const GPtrArray *names,
                              struct error *error);

/* NULL is allowed. */
void matching_free(struct matching *matching);

/* How many keys one statement can take. */
size_t matching_capacity(const struct matching *matching);

/* Runs `sql`, which calls the table `t` and ends with FROM's list or a comma in it, and the
 * condition, for each key's fields in turn. They are in that encoding. */
PGresult *matching_query(const struct matching *matching, const char *sql, const char *condition,
                         struct slice keys, const char *encoding, struct error *error);

typedef struct matching matching_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(matching_handle, matching_free)
