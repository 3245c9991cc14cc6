/* Applying a change that was kept in tailrace.exceptions. */
#pragma once

#include "store/pg/pg.h"

struct retry;

/* The connection is borrowed, has become a replica, and is in the caller's transaction. */
struct retry *retry_new(struct pg *pg);
void retry_free(struct retry *retry);

/* `change` is the column of that name. Fails unless the target takes it as the source made it. */
bool retry_change(struct retry *retry, struct slice change, struct error *error);

/* Whether a column is a counter. */
typedef bool (*counter_test)(const void *context, const struct table *table, const char *column);

/* The same where the row may have come or gone since, for an insert or a change with its whole old
 * row. One that is there keeps its counters, since it has had the change's deltas already, or is
 * another by now. */
bool retry_overwriting(struct retry *retry, struct slice change, counter_test is_counter,
                       const void *context, struct error *error);

typedef struct retry retry_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(retry_handle, retry_free)
