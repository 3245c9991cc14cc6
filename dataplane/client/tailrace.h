/* libtailrace: put messages on Tailrace's application queues, and get them.
 *
 * A connection is to a node on this machine, and reaches the queues of the whole cluster. Its puts
 * and gets form a unit, which takes effect as a whole at tailrace_commit, or not at all. It
 * reconnects by itself when its node restarts or is taken over.
 *
 * Every call blocks. One thread at a time may use a connection; connections share nothing.
 * Build with `pkg-config --cflags --libs libtailrace`. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum tailrace_status {
    TAILRACE_OK,
    TAILRACE_EMPTY, /* No message came in time. */

    /* The connection was lost, and the unit with it: its puts are undone, and its gets will be
     * delivered again. tailrace_rolled_back counts them. The next call begins a new unit. */
    TAILRACE_ROLLED_BACK,
    /* The node went away during a commit, and is not back. Call tailrace_commit again to learn
     * what became of it; until then every other call gives this too. */
    TAILRACE_IN_DOUBT,
    TAILRACE_UNAVAILABLE, /* No node could serve it in time. Nothing has changed. */

    /* These leave the unit as it was. */
    TAILRACE_FULL,
    TAILRACE_TOO_LARGE,
    TAILRACE_DENIED,
    TAILRACE_UNKNOWN_QUEUE,
    TAILRACE_INVALID,
};

enum {
    TAILRACE_TOP_PRIORITY = 9,
    TAILRACE_TEXT_LIMIT = 255,      /* Of each text in a message, and of a bookmark. */
    TAILRACE_SIZE_LIMIT = 15 << 20, /* Of a body, and of all the messages in one call. */
    TAILRACE_FOREVER = -1,
    /* As a wait: until no other node has a message on its way to this consumer. */
    TAILRACE_WHILE_COMING = -2,
};

enum tailrace_message_flag {
    TAILRACE_NON_PERSISTENT = 1 /* It stays off the disk, and is lost when its node stops. */
};

/* In a put, all but the body may be left zeroed. After a get no text is NULL, and a NUL follows the
 * body. */
struct tailrace_message {
    const void *body;
    size_t size;
    const char *id;          /* A put that has none fills in a unique one. */
    const char *correlation; /* By custom, the id of the message that this one answers. */
    const char *reply_to;    /* By custom, the queue for the answer. */
    /* The messages of a group come in the order of their commits, and to one consumer at a time. */
    const char *group;
    unsigned priority; /* Higher ones come first, but never overtake within a group. */
    unsigned flags;
    uint64_t lifetime_ms; /* It expires this long after `time`. With 0, as its queue says. */

    /* Tailrace sets the rest. */
    int64_t time;       /* Of its commit, in microseconds since 1970. */
    unsigned backouts;  /* How often it has been rolled back. */
    const char *origin; /* The topic that it was put to; for a dead letter, its queue. */
    const char *reason; /* For a dead letter: "backouts", "expired" or "in doubt". */
};

enum tailrace_flag {
    /* No other consumer gets messages while this one does. It waits for those that came earlier. */
    TAILRACE_EXCLUSIVE = 1,
    TAILRACE_BROWSE_ONLY = 2, /* It does not count as a consumer, and cannot get. */
};

/* Any may be left zeroed. */
struct tailrace_options {
    /* A node's data_dir, or several to try in turn with colons between. Without it,
     * $TAILRACE_DATA_DIR. */
    const char *data_dir;
    const char *queue; /* The one that it gets from or browses. It can put to any. */
    const char *host;  /* Of a clustered queue, the node whose instance that is. */
    unsigned flags;
    /* A producer's lasting name, under which its node keeps its bookmark. One connection of a user
     * can have it at a time. */
    const char *name;
    int patience_ms; /* How long a call tries to reach a node, or TAILRACE_FOREVER. 0 is 30 s. */
};

/* Which messages, if not just the next. Either may be NULL. It overrides the order within a group.
 */
struct tailrace_selector {
    const char *id;
    const char *correlation;
};

struct tailrace_counts {
    size_t puts;
    size_t gets;
};

struct tailrace;

/* Sets `*connection` even on failure, for tailrace_error and tailrace_close. */
enum tailrace_status tailrace_connect(const struct tailrace_options *options,
                                      struct tailrace **connection);

/* Rolls back what is not committed. NULL is allowed. */
void tailrace_close(struct tailrace *connection);

/* Puts all of the messages on a queue or a topic, or none. The ids that it fills in are valid until
 * the next put. It replaces them if it meets them again, but another connection cannot tell them
 * from your own. */
enum tailrace_status tailrace_put(struct tailrace *connection, const char *queue,
                                  struct tailrace_message *messages, size_t count);

/* Waits for one message, and takes as many as are there, up to `*count`, which it sets. They are
 * valid until the next get or browse. One that has been rolled back comes alone. The selector may
 * be NULL. */
enum tailrace_status tailrace_get(struct tailrace *connection,
                                  const struct tailrace_selector *selector, int wait_ms,
                                  struct tailrace_message *messages, size_t *count);

/* The same, but it leaves them on the queue, and does not wait. Each call goes on after the last,
 * in the order of their arrival. */
enum tailrace_status tailrace_browse(struct tailrace *connection, struct tailrace_message *messages,
                                     size_t *count);

/* On TAILRACE_OK the unit is on disk, and on that of each synchronous mirror. */
enum tailrace_status tailrace_commit(struct tailrace *connection);
enum tailrace_status tailrace_rollback(struct tailrace *connection);

/* For a connection with a name: commits, and stores the bookmark as a part of the unit. After a
 * crash of its own, a producer reads there how far it had come. */
enum tailrace_status tailrace_commit_at(struct tailrace *connection, const char *bookmark);
const char *tailrace_bookmark(const struct tailrace *connection); /* "" if there is none. */

/* What the last TAILRACE_ROLLED_BACK undid. */
struct tailrace_counts tailrace_rolled_back(const struct tailrace *connection);

/* The cause of the last failure, and its fix. Valid until the next call. */
const char *tailrace_error(const struct tailrace *connection);

#ifdef __cplusplus
}
#endif
