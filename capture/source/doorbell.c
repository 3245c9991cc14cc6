#include "capture/source/doorbell.h"

#include "dataplane/base/lsn.h"

enum {
    STATUS_SIZE = 34
};

struct doorbell {
    struct pg *pg;
    uint64_t flushed;
    uint64_t received;
    bool unsent;
};

static bool start_stream(struct doorbell *doorbell, const struct wal_identity *identity,
                         struct error *error)
{
    g_autoptr(PGresult) system = pg_query(doorbell->pg, "IDENTIFY_SYSTEM", NULL, error);
    if (system == NULL)
        return false;
    if (g_ascii_strtoull(PQgetvalue(system, 0, 0), NULL, 10) != identity->system_identifier ||
        pg_number(system, 0, 1) != identity->timeline)
        return fail(error, ERROR_UNAVAILABLE,
                    "the replication connection reached another server than the SQL connection");
    doorbell->flushed = lsn_parse(PQgetvalue(system, 0, 2));
    doorbell->received = doorbell->flushed;
    g_autofree char *command =
        g_strdup_printf("START_REPLICATION PHYSICAL " LSN_FORMAT " TIMELINE %u",
                        LSN_PARTS(doorbell->flushed), identity->timeline);
    return pg_run(doorbell->pg, command, NULL, error);
}

struct doorbell *doorbell_open(const struct database *database, const struct wal_identity *identity,
                               struct error *error)
{
    struct doorbell *doorbell = g_new0(struct doorbell, 1);
    doorbell->pg = pg_connect(database, PG_MODE_PHYSICAL, "doorbell", error);
    if (doorbell->pg != NULL && start_stream(doorbell, identity, error))
        return doorbell;
    doorbell_close(doorbell);
    return NULL;
}

void doorbell_close(struct doorbell *doorbell)
{
    if (doorbell == NULL)
        return;
    pg_close(doorbell->pg);
    g_free(doorbell);
}

/* Returns whether the server asks for a reply. */
static bool hear(struct doorbell *doorbell, struct slice message)
{
    struct reader reader = reader_of(message);
    uint8_t kind = read_u8(&reader);
    uint64_t start = kind == 'w' ? read_be64(&reader) : 0;
    uint64_t end = read_be64(&reader);
    read_be64(&reader); /* The server's clock. */
    if (reader.failed || (kind != 'w' && kind != 'k'))
        return false;
    doorbell->flushed = MAX(doorbell->flushed, end);
    doorbell->received = MAX(doorbell->received, kind == 'w' ? start + reader.left : end);
    return kind == 'k' && read_u8(&reader) != 0;
}

enum doorbell_news doorbell_poll(struct doorbell *doorbell, uint64_t *flushed)
{
    PGconn *connection = pg_connection(doorbell->pg);
    bool alive = PQconsumeInput(connection) == 1;
    bool asked = false;
    enum doorbell_news news = DOORBELL_QUIET;
    char *message = NULL;
    int size;
    while ((size = PQgetCopyData(connection, &message, 1)) > 0) {
        asked |= hear(doorbell, (struct slice){(const uint8_t *)message, (size_t)size});
        PQfreemem(message);
        news = DOORBELL_RANG;
    }
    *flushed = MAX(*flushed, doorbell->flushed);
    if (!alive || size < 0)
        return DOORBELL_ENDED;
    if (asked) {
        uint8_t status[STATUS_SIZE] = {'r'};
        store_be64(status + 1, doorbell->received);
        if (PQputCopyData(connection, (const char *)status, sizeof status) < 0)
            return DOORBELL_ENDED;
    }
    int unsent = asked || doorbell->unsent ? PQflush(connection) : 0;
    doorbell->unsent = unsent == 1;
    return unsent < 0 ? DOORBELL_ENDED : news;
}

void doorbell_rest(struct doorbell *doorbell, struct rest *rest)
{
    rest_watch(rest, PQsocket(pg_connection(doorbell->pg)),
               doorbell->unsent ? POLLIN | POLLOUT : POLLIN);
}
