/* A backlog: the transactions that an old source has committed, and that its successor never got.
 * They are in its send queue, after the position at which the two parted. */
#pragma once

#include "capture/filter/selection.h"
#include "dataplane/message/log_reader.h"
#include "store/queue/queue.h"

/* All borrowed. */
struct backlog {
    struct queue *queue;
    const struct selection *selection;
    const char *successor; /* What has come from there since does not count. */
    uint64_t incarnation;  /* Of the stream that it followed; 0 for any. */
    uint64_t after;
    /* The successor has gone on applying, and so has what the queue has deleted on its word. */
    bool is_followed;
};

enum backlog_event {
    BACKLOG_BEGIN = 1,
    BACKLOG_CHANGE, /* A row's, a TRUNCATE, or a notice of what rows do not describe. */
    BACKLOG_COMMIT,
    BACKLOG_ABANDON /* The transaction is cut short, and may come again. */
};

/* All borrowed. The last two are only for a change. */
struct backlog_item {
    enum backlog_event event;
    const struct transaction *transaction;
    struct table *table;
    const struct change *change;
};

/* False ends the walk, which fails unless the error's kind is ERROR_NONE. */
typedef bool (*backlog_visitor)(void *context, const struct backlog_item *item,
                                struct error *error);

/* Blocks. Fails if the queue lacks any part of it. Transactions with no change are left out. */
bool backlog_walk(const struct backlog *backlog, backlog_visitor visit, void *context,
                  struct error *error);
