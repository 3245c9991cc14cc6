/* A durable log of messages, in an LMDB environment of its own.
 *
 * An appended message goes at once to every cursor that is keeping up, and is written to disk
 * beside that, in group commits, by the queue's own thread. A cursor that falls behind reads from
 * disk, and rejoins the live path when it has caught up. Messages are deleted once every cursor
 * has released them, and they have been retained for as long as is asked.
 *
 * A queue mends itself by forgetting. A damaged message is left out, and a damaged file is replaced
 * by an empty one. Its readers then see a gap, and it is for them to have that filled. */
#pragma once

#include "dataplane/channel/cursor.h"
#include "dataplane/runtime/halt.h"
#include "dataplane/runtime/health.h"
#include "dataplane/runtime/waker.h"
#include "store/lmdb/format.h"

enum {
    QUEUE_HEAD_SIZE = 96
};

struct queue_options {
    const char *directory; /* Created if missing. */
    const char *subject;   /* For the log. */
    /* Past this many bytes it pushes back, but never against the oldest unreleased unit. */
    uint64_t quota;
    struct waker *writer; /* Of the thread that appends. */
};

struct queue_report {
    uint64_t messages; /* These two: what some cursor has not released. */
    uint64_t bytes;
    uint64_t retained_bytes; /* The rest. */
    uint64_t file_bytes;
    uint64_t quota;
    uint64_t retain;
    uint64_t start; /* It has deleted all up to here. */
    uint64_t released;
    uint64_t position;
    uint64_t durable_position;
    uint64_t stored;  /* Rises with each message that reaches the disk. */
    uint64_t rewinds; /* These two count from its opening. */
    uint64_t damages;
    bool full;
    bool is_damaged; /* Its file, which has not been replaced. */
};

struct queue;

/* A damaged file is no failure, and stays as it is until the queue is started. */
struct queue *queue_open(const struct queue_options *options, struct error *error);

/* Before `queue_start`. A cursor's name and released position are kept on disk; the stored cursors
 * that are not opened are forgotten. The queue owns the cursor. Seek before reading. */
struct cursor *queue_cursor(struct queue *queue, const char *name, struct waker *reader);

/* The same, for a reader that is seldom at work. It is never on the live path, so it costs the
 * writer nothing and keeps no message in memory. */
struct cursor *queue_disk_cursor(struct queue *queue, const char *name, struct waker *reader);

/* The same, for a mirror. It reads only what is committed, and hurries no commit. It can keep
 * messages that the other cursors have released, but its own release frees none. */
struct cursor *queue_mirror_cursor(struct queue *queue, const char *name, struct waker *reader);

/* Before `queue_start`, for one that nobody could fill again: a damaged file is then replaced only
 * by a purge, and nothing is committed meanwhile. */
void queue_keep_when_damaged(struct queue *queue);

void queue_start(struct queue *queue);

/* In place of `queue_start`, for an owner that has no threads: does what the queue's thread would,
 * and returns when to call again if nothing else happens. It blocks on the disk. */
uint64_t queue_work(struct queue *queue, uint64_t now);

/* After the writer and the readers have stopped. If it was started, it commits what was appended.
 * NULL is allowed. */
void queue_close(struct queue *queue);

struct appender *queue_appender(struct queue *queue);

/* The first bytes of the payload that the queue ended with when it was opened, even if that had
 * been deleted. They are zeros if it never had one. Borrowed. */
struct slice queue_last_head(const struct queue *queue);

/* The rest is for any thread. */

struct queue_report queue_report(const struct queue *queue);
struct health *queue_health(struct queue *queue);

/* Unlike the report's, this is never behind a deletion that a release has allowed. */
uint64_t queue_released_by_all(const struct queue *queue);

/* Has what was appended committed now. */
void queue_hurry(struct queue *queue);

void queue_set_quota(struct queue *queue, uint64_t bytes);

/* While this is on, it takes messages although it is full. */
void queue_overdraw(struct queue *queue, bool overdrawn);

/* Keeps released messages for this span, as far as the quota and the disk have room for them. */
void queue_set_retain(struct queue *queue, uint64_t span);

/* Has all that is on disk deleted, and its space given back. Returns a ticket. */
uint64_t queue_purge(struct queue *queue);
bool queue_has_purged(const struct queue *queue, uint64_t ticket);

struct queue_visitor {
    /* Borrows the message. False ends the walk. */
    bool (*visit)(void *context, struct message *message);
    /* Messages that reached that position are damaged. May be NULL. */
    void (*miss)(void *context, uint64_t through);
    void *context;
};

/* Walks the messages that reach past `position`, once those appended so far are on disk, or a
 * failing disk has had its time. Blocks. Fails if the file is damaged. */
bool queue_browse(struct queue *queue, uint64_t position, const struct queue_visitor *visitor,
                  struct error *error);

/* Where a queue begins and ends on disk. */
struct queue_extent {
    uint64_t start;
    uint64_t position;
    uint8_t head[QUEUE_HEAD_SIZE]; /* As from queue_last_head. */
};

/* Blocks. */
bool queue_read_extent(struct queue *queue, struct queue_extent *extent, struct error *error);

/* Empties a queue that is not open, and leaves it as if it had deleted all up to the extent's
 * start. If that is its end too, the queue ends there. Blocks. */
bool queue_begin_at(const char *directory, const struct queue_extent *extent, struct error *error);

/* Checks the file's structure, so that a walk fails if that is damaged anywhere. Blocks. */
void queue_examine(struct queue *queue);
