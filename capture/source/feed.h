/* A feed: a physical replication connection. It tells at once how far the source has flushed its
 * WAL, and brings those bytes. `stream` decodes them; `files` wants none, and uses it as a
 * doorbell.
 *
 * It reports what it has received and never a flush position. The server counts no such client as
 * a synchronous standby, whatever synchronous_standby_names says, and at shutdown waits only until
 * it has received everything. So a feed whose bytes nobody takes hangs up. One thread at a time. */
#pragma once

#include "capture/wal/format.h"
#include "dataplane/runtime/waker.h"
#include "store/pg/pg.h"

/* As a position: no byte is wanted. */
#define FEED_NOTHING UINT64_MAX

struct feed;

/* Blocks. Starts at `wanted`, or at the server's flush position if that is lower. Fails unless the
 * server that answers has this identity. */
struct feed *feed_open(const struct database *database, const struct wal_identity *identity,
                       uint64_t wanted, struct error *error);

/* NULL is allowed. */
void feed_close(struct feed *feed);

enum feed_news {
    FEED_QUIET,
    FEED_HEARD,  /* Poll again before resting: TLS may hold bytes that the socket does not show. */
    FEED_ENDED,  /* Another may be opened at once. */
    FEED_FAILED, /* Likewise, but the server gave a reason, which is in the error. */
};

/* Never blocks. Drops the bytes before `wanted`, and reads no further while it holds some after. */
enum feed_news feed_poll(struct feed *feed, uint64_t wanted, uint64_t now, struct error *error);

/* The server's flush position, as last heard. */
uint64_t feed_flushed(const struct feed *feed);

/* Zeroed memory is an empty one. */
struct feed_chunk {
    uint64_t start;
    struct slice bytes;
    char *message; /* Owns the bytes. */
};

static inline bool feed_chunk_holds(const struct feed_chunk *chunk, uint64_t position)
{
    return position >= chunk->start && position - chunk->start < chunk->bytes.size;
}

void feed_chunk_clear(struct feed_chunk *chunk);

/* Moves the chunk that holds `position`, if it has come, into an empty one. A feed cannot go back:
 * if it is past that position, it ends. */
void feed_take(struct feed *feed, uint64_t position, struct feed_chunk *chunk);

void feed_rest(struct feed *feed, struct rest *rest);
