/* The two ends of a log, as stages see them. store/queue implements both; tests use memory. */
#pragma once

#include "dataplane/message/message.h"
#include "dataplane/runtime/counter.h"

/* Reads a log in order. One thread reads and seeks; any thread may release. */
struct cursor {
    const struct cursor_operations *operations;
};

struct cursor_operations {
    /* Moves to the first message that reaches past `position`. Messages at or before it may still
     * follow, and readers skip them. */
    void (*seek)(struct cursor *cursor, uint64_t position);
    /* For the caller to release. NULL when there is nothing yet; the reader's waker is woken when
     * there is. What the log has lost is left out, so readers look for gaps. */
    struct message *(*next)(struct cursor *cursor);

    /* The end of the last message that the log is known to have deleted or lost before the cursor.
     * A reader that stands before this, and is given nothing, is at a gap. */
    uint64_t (*lacks)(const struct cursor *cursor);

    /* This reader has no more need of what lies at or before `position`. It may be lower than the
     * last time, which keeps what is still there. */
    void (*release)(struct cursor *cursor, uint64_t position);
};

static inline void cursor_seek(struct cursor *cursor, uint64_t position)
{
    cursor->operations->seek(cursor, position);
}

static inline struct message *cursor_next(struct cursor *cursor)
{
    return cursor->operations->next(cursor);
}

static inline uint64_t cursor_lacks(const struct cursor *cursor)
{
    return cursor->operations->lacks(cursor);
}

static inline void cursor_release(struct cursor *cursor, uint64_t position)
{
    cursor->operations->release(cursor, position);
}

/* Where a payload lies in its log. Payloads from a `first` to a `last` form one unit, and a unit
 * that a new `first` interrupts is discarded. */
struct log_mark {
    uint64_t through;
    bool first;
    bool last;
};

/* Writes a log. One thread appends; any thread may ask for positions. */
struct appender {
    const struct appender_operations *operations;
    struct counter clock; /* Of the last log message that this process has appended, or 0. */
};

struct appender_operations {
    /* After a false, the writer's waker is woken when room returns. */
    bool (*has_room)(struct appender *appender);
    /* Only with room. Takes over the caller's reference. Readers see the message at once. */
    void (*append)(struct appender *appender, struct message *message, struct log_mark mark);
    /* The end of the last whole unit appended, and of the last one on disk; 0 if there was none. */
    uint64_t (*position)(const struct appender *appender);
    uint64_t (*durable_position)(const struct appender *appender);

    /* Forgets the whole log, so that it can be written again from any position. Only a receiver's
     * log needs it. */
    void (*rewind)(struct appender *appender);
};

static inline bool appender_has_room(struct appender *appender)
{
    return appender->operations->has_room(appender);
}

static inline uint64_t appender_position(const struct appender *appender)
{
    return appender->operations->position(appender);
}

static inline uint64_t appender_durable_position(const struct appender *appender)
{
    return appender->operations->durable_position(appender);
}

/* Appends a well-formed log message under the mark that its header implies. */
void appender_append_log(struct appender *appender, struct message *message);
