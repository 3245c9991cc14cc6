#include "capture/source/feed.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"

#define STALL_LIMIT (2 * SECOND)
/* The server's request for a reply can lie behind a backlog, so replies do not wait for one. */
#define REPLY_INTERVAL SECOND

enum {
    STATUS_SIZE = 34,
    MESSAGES_A_POLL = 16,
};

struct feed {
    struct pg *pg;
    uint64_t flushed;
    uint64_t received;
    uint64_t timeline_end; /* The server ends the stream there. */
    struct feed_chunk held;
    uint64_t held_since;
    bool ended;
    bool asked;
    uint64_t reply_at;
    bool unsent;
};

static bool start_stream(struct feed *feed, const struct wal_identity *identity, uint64_t wanted,
                         struct error *error)
{
    g_autoptr(PGresult) system = pg_query(feed->pg, "IDENTIFY_SYSTEM", NULL, error);
    if (system == NULL)
        return false;
    if (g_ascii_strtoull(PQgetvalue(system, 0, 0), NULL, 10) != identity->system_identifier ||
        pg_number(system, 0, 1) != identity->timeline)
        return fail(error, ERROR_UNAVAILABLE,
                    "the replication connection reached another server than the SQL connection");
    feed->flushed = lsn_parse(PQgetvalue(system, 0, 2));
    feed->received = MIN(wanted, feed->flushed);
    const struct wal_timeline timeline = wal_timeline_at(identity, feed->received);
    feed->timeline_end = timeline.end;
    g_autofree char *command =
        g_strdup_printf("START_REPLICATION PHYSICAL " LSN_FORMAT " TIMELINE %u",
                        LSN_PARTS(feed->received), timeline.number);
    return pg_run(feed->pg, command, NULL, error);
}

struct feed *feed_open(const struct database *database, const struct wal_identity *identity,
                       uint64_t wanted, struct error *error)
{
    struct feed *feed = g_new0(struct feed, 1);
    feed->pg = pg_connect(database, PG_MODE_PHYSICAL,
                          wanted == FEED_NOTHING ? "doorbell" : "stream", error);
    if (feed->pg != NULL && start_stream(feed, identity, wanted, error))
        return feed;
    feed_close(feed);
    return NULL;
}

void feed_chunk_clear(struct feed_chunk *chunk)
{
    PQfreemem(chunk->message);
    *chunk = (struct feed_chunk){0};
}

void feed_close(struct feed *feed)
{
    if (feed == NULL)
        return;
    feed_chunk_clear(&feed->held);
    pg_close(feed->pg);
    g_free(feed);
}

uint64_t feed_flushed(const struct feed *feed)
{
    return feed->flushed;
}

/* Takes over the message, and holds it. False if it makes no sense. */
static bool hear(struct feed *feed, char *message, size_t size)
{
    struct reader reader = reader_of((struct slice){(const uint8_t *)message, size});
    feed->held = (struct feed_chunk){.start = feed->received, .message = message};
    uint8_t kind = read_u8(&reader);
    uint64_t start = kind == 'w' ? read_be64(&reader) : feed->received;
    uint64_t end = read_be64(&reader);
    read_be64(&reader); /* The server's clock. */
    if (kind == 'k')
        feed->asked |= read_u8(&reader) != 0;
    else
        feed->held.bytes = read_slice(&reader, reader.left);
    if (reader.failed || (kind != 'w' && kind != 'k') || start != feed->received)
        return false;
    feed->received += feed->held.bytes.size;
    feed->flushed = MAX(feed->flushed, end);
    return true;
}

static bool holds_wanted(struct feed *feed, uint64_t wanted)
{
    if (feed->held.bytes.size == 0 || feed->received <= wanted)
        feed_chunk_clear(&feed->held);
    return feed->held.message != NULL;
}

/* The socket is read only when libpq has no whole message, or its buffer would take the backlog. */
static int next_message(PGconn *connection, char **message)
{
    int size = PQgetCopyData(connection, message, 1);
    if (size != 0)
        return size;
    bool alive = PQconsumeInput(connection) == 1;
    size = PQgetCopyData(connection, message, 1);
    return size == 0 && !alive ? -2 : size;
}

static enum feed_news explain_end(struct feed *feed, struct error *error)
{
    PGconn *connection = pg_connection(feed->pg);
    g_autoptr(PGresult) result = PQisBusy(connection) ? NULL : PQgetResult(connection);
    pg_fail(feed->pg, result, error);
    return error->kind == ERROR_OPERATOR ? FEED_FAILED : FEED_ENDED;
}

static bool reply(struct feed *feed, uint64_t now)
{
    PGconn *connection = pg_connection(feed->pg);
    if (feed->asked) {
        uint8_t status[STATUS_SIZE] = {'r'};
        store_be64(status + 1, feed->received);
        if (PQputCopyData(connection, (const char *)status, sizeof status) < 0)
            return false;
        feed->reply_at = now + REPLY_INTERVAL;
    }
    int unsent = feed->asked || feed->unsent ? PQflush(connection) : 0;
    feed->asked = false;
    feed->unsent = unsent == 1;
    return unsent >= 0;
}

enum feed_news feed_poll(struct feed *feed, uint64_t wanted, uint64_t now, struct error *error)
{
    enum feed_news news = FEED_QUIET;
    for (unsigned count = 0; !holds_wanted(feed, wanted) && count < MESSAGES_A_POLL; count++) {
        char *message = NULL;
        int size = next_message(pg_connection(feed->pg), &message);
        if (size == 0)
            break;
        if (size < 0)
            return feed->received >= feed->timeline_end ? FEED_ENDED : explain_end(feed, error);
        if (!hear(feed, message, (size_t)size)) {
            fail(error, ERROR_OPERATOR,
                 "the source's replication stream makes no sense after " LSN_FORMAT
                 "; check what stands between Tailrace and the server",
                 LSN_PARTS(feed->received));
            return FEED_FAILED;
        }
        feed->held_since = now;
        feed->asked |= now >= feed->reply_at;
        news = FEED_HEARD;
    }
    bool stalled = feed->held.message != NULL && now >= feed->held_since + STALL_LIMIT;
    return feed->ended || stalled || !reply(feed, now) ? FEED_ENDED : news;
}

void feed_take(struct feed *feed, uint64_t position, struct feed_chunk *chunk)
{
    if (feed_chunk_holds(&feed->held, position)) {
        *chunk = feed->held;
        feed->held = (struct feed_chunk){0};
    } else if (feed->received > position) {
        feed->ended = true;
    }
}

void feed_rest(struct feed *feed, struct rest *rest)
{
    short events =
        (short)((feed->held.message == NULL ? POLLIN : 0) | (feed->unsent ? POLLOUT : 0));
    if (events != 0)
        rest_watch(rest, PQsocket(pg_connection(feed->pg)), events);
    if (feed->held.message != NULL)
        rest_no_later_than(rest, feed->held_since + STALL_LIMIT);
    if (feed->ended)
        rest_no_later_than(rest, 0);
}
