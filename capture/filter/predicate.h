/* A filter, bound to one descriptor's columns. It judges the log's rows here, and gives the SQL by
 * which a server judges a table's, and the two always agree. One thread at a time. */
#pragma once

#include "capture/filter/expression.h"
#include "dataplane/message/table.h"

struct predicate;

/* Both are borrowed. Fails, with ERROR_OPERATOR, if the filter does not suit the columns. */
struct predicate *predicate_new(const GArray *terms, const struct table *table,
                                struct error *error);

/* NULL is allowed. */
void predicate_free(struct predicate *predicate);

enum column_use {
    USE_READ = 1,
    USE_EQUATED = 2, /* This and the next: as text, under the column's own collation. */
    USE_ORDERED = 4,
};

/* A set of enum column_use. */
unsigned predicate_use(const struct predicate *predicate, size_t column);

/* False if a field that it reads is unchanged or malformed. */
bool predicate_judge(struct predicate *predicate, const struct slice *fields, bool *passes);

/* `names` has one for each column that it reads, or is NULL for their own. For g_free. */
char *predicate_sql(const struct predicate *predicate, const char *const *names);
