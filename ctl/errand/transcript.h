/* A queue's transactions, in readable form. */
#pragma once

#include <jansson.h>

#include "dataplane/message/log_reader.h"
#include "dataplane/message/table.h"
#include "store/queue/queue.h"

/* Appends those that end after `after` and have any changes, until they come to `limit` changes.
 * The last then says how many "more" it has. Blocks. */
bool transcript_read(struct queue *queue, uint64_t after, uint64_t limit, json_t *transactions,
                     struct error *error);

/* One of a transaction's "changes", as a new reference. */
json_t *transcript_change(const struct change *change, const struct table *table);

void transcript_render(const json_t *transactions, GString *text);

enum {
    TRANSCRIPT_VALUE_LIMIT = 200 /* In characters. */
};

/* Valid UTF-8 as a new reference, cut to that with "…". */
json_t *transcript_value(const char *text);
