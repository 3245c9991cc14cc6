/* What the files of a queue share.
 *
 * Three kinds of thread meet here, and share nothing but rings and counters. The writer numbers
 * each message and offers it to every cursor's ring and to the committer's. A cursor whose ring was
 * full sees a hole in the numbers, and fills it from disk. Only the committer's ring pushes back.
 */
#pragma once

#include "dataplane/runtime/counter.h"
#include "dataplane/runtime/ring.h"
#include "dataplane/runtime/thread.h"
#include "store/queue/deliveries.h"
#include "store/queue/ledger.h"
#include "store/queue/queue.h"

enum {
    QUEUE_RING_CAPACITY = 8192,
    QUEUE_RING_WEIGHT_LIMIT = 16 << 20,
    /* Pages that were read stay resident until the map is renewed. */
    SHED_AFTER_BYTES = 16 << 20,

    /* A mark travels to the committer as a ring's tag: its position, and these two bits. */
    TAG_FIRST = 1,
    TAG_LAST = 2,
    TAG_BITS = 2,

    /* A rewind is one number, so that it is read whole: the first sequence number after it, and in
     * these bits a count that tells it from the one before. */
    REWIND_BITS = 12,
};

struct queue_cursor {
    struct cursor interface;
    struct queue *queue;
    char *name;
    struct waker *reader;
    struct ring *live; /* NULL for one that reads only from disk. */
    bool is_mirror;
    _Atomic uint64_t released;

    struct ledger_reading reading; /* Its messages are from disk, and not yet given out. */
    bool seeking;
    uint64_t seek_position;
};

/* Its thread's own. */
struct committer {
    struct thread thread;
    GArray *group; /* Of struct ledger_entry: taken from the ring, and not yet on disk. */
    struct ledger_summary summary;
    struct deliveries deliveries;
    struct buffer notes;
    uint64_t taken_bytes; /* Of all that has left the group. */
    uint64_t expired;
    bool more;           /* To delete. */
    bool renewing;       /* The file is still to be made again. */
    uint64_t step_bytes; /* Of a commit. It shrinks when the disk is full. */

    uint64_t due;        /* The next commit; 0 while there is nothing to commit. */
    bool retrying;       /* It cannot be hurried. */
    uint64_t next_round; /* Of housekeeping. */
    uint64_t failed_at;  /* 0 once that is a round ago. */
    uint64_t stalled_at; /* The deleted bytes, plus one, if it was full at the last round. */
    unsigned sparse_rounds;
};

struct queue {
    struct appender interface;
    struct environment *environment;
    struct health *health;
    struct waker *writer;
    GPtrArray *cursors;
    struct ring *unwritten;
    struct buffer stored_cursors; /* Until the start. */
    bool keeps_damage;
    uint8_t last_head[QUEUE_HEAD_SIZE];

    /* Anybody's. */
    _Atomic uint64_t quota;
    _Atomic uint64_t retain;
    _Atomic uint64_t touched_bytes;
    _Atomic uint64_t damages;
    _Atomic uint64_t purges_asked;
    atomic_bool overdrawn;
    atomic_bool hurried;
    atomic_bool started;
    atomic_bool stopping;
    struct waker *when_idle;
    struct waker *when_gathering;

    /* The writer's. */
    struct counter appended_sequence;
    struct counter appended_bytes;
    struct counter position;
    struct counter rewind;

    /* The committer's. The tallies are counted so that the writer's, less these, are depths. */
    struct committer committer;
    struct counter durable_sequence;
    struct counter durable_position;
    struct counter start;
    struct counter released;
    struct counter deleted_bytes;
    struct counter released_bytes;
    struct counter released_messages;
    struct counter rewind_done;
    struct counter purges_done;
};

/* Any thread. */
bool queue_is_full(const struct queue *queue);
uint64_t queue_start_position(const struct queue *queue);

/* Takes up what is on disk. */
bool committer_open(struct queue *queue, struct error *error);
void committer_close(struct queue *queue);

void queue_cursor_free(void *cursor);
