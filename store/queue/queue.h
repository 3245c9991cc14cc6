/* A durable log of messages, in an LMDB environment of its own.
 *
 * An appended message goes at once to every cursor that is keeping up, and is written to disk
 * beside that, in group commits, by the queue's own thread. A cursor that falls behind reads from
 * disk, and rejoins the live path when it has caught up. Messages are deleted once every cursor
 * has released them. */
#pragma once

#include "dataplane/channel/cursor.h"
#include "dataplane/runtime/health.h"
#include "dataplane/runtime/waker.h"

struct queue_options {
    const char *directory; /* Created if missing. */
    const char *subject;   /* For the log. */
    /* Past this many bytes it pushes back, but never against the oldest unreleased unit. */
    uint64_t quota;
    struct waker *writer; /* Of the thread that appends. */
};

struct queue_report {
    uint64_t messages;
    uint64_t bytes;
    uint64_t position;
    uint64_t durable_position;
    bool full;
};

struct queue;

struct queue *queue_open(const struct queue_options *options, struct error *error);

/* Before `queue_start`. A cursor's name and released position are kept on disk; the stored cursors
 * that are not opened are forgotten. The queue owns the cursor. Seek before reading. */
struct cursor *queue_cursor(struct queue *queue, const char *name, struct waker *reader);

/* The same, for a reader that is seldom at work. It is never on the live path, so it costs the
 * writer nothing and keeps no message in memory. */
struct cursor *queue_disk_cursor(struct queue *queue, const char *name, struct waker *reader);

void queue_start(struct queue *queue);

/* After the writer and the readers have stopped. Commits what was appended. NULL is allowed. */
void queue_close(struct queue *queue);

struct appender *queue_appender(struct queue *queue);

/* Any thread. */
struct queue_report queue_report(const struct queue *queue);
struct health *queue_health(struct queue *queue);
