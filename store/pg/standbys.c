#include "store/pg/standbys.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"

#define ABSENCE_PATIENCE (30 * SECOND)

/* A logical reader has a database, and an archiver such as pg_receivewal replays nothing. */
static const char standbys_sql[] =
    "SELECT left(pg_walfile_name(f), 8), f, s.* FROM pg_current_wal_flush_lsn() f LEFT JOIN ("
    " SELECT r.application_name, r.application_name || coalesce(' at ' || host(r.client_addr), ''),"
    "  min(flush_lsn), bool_or(r.state = 'streaming')"
    " FROM pg_stat_replication r JOIN pg_stat_activity a USING (pid)"
    " WHERE datid IS NULL AND flush_lsn IS NOT NULL AND replay_lsn IS NOT NULL GROUP BY 1, 2"
    ") s ON true";

enum {
    COLUMN_TIMELINE,
    COLUMN_CURRENT,
    COLUMN_NAME,
    COLUMN_PLACE,
    COLUMN_FLUSHED,
    COLUMN_STREAMS
};

/* One that is new and still catching up would only hold everything back. */
static void note_row(const struct standbys *standbys, const PGresult *rows, int row)
{
    const char *key = PQgetvalue(rows, row, COLUMN_PLACE);
    uint64_t flushed = lsn_parse(PQgetvalue(rows, row, COLUMN_FLUSHED));
    if (json_object_get(standbys->known, key) != NULL || pg_flag(rows, row, COLUMN_STREAMS))
        json_object_set_new(
            standbys->known, key,
            json_pack("{sI sI}", "flushed", (json_int_t)flushed, "seen", (json_int_t)clock_now()));
}

static void find_slowest(struct standbys *standbys)
{
    const char *key = NULL;
    json_t *entry = NULL;
    void *next = NULL;
    standbys->flushed = UINT64_MAX;
    json_object_foreach_safe(standbys->known, next, key, entry)
    {
        uint64_t flushed = (uint64_t)json_integer_value(json_object_get(entry, "flushed"));
        uint64_t seen = (uint64_t)json_integer_value(json_object_get(entry, "seen"));
        if (clock_now() - seen > ABSENCE_PATIENCE) {
            json_object_del(standbys->known, key);
        } else if (flushed < standbys->flushed) {
            standbys->flushed = flushed;
            g_strlcpy(standbys->slowest, key, sizeof standbys->slowest);
        }
    }
}

/* A promoted server is no longer its own standby, so each timeline starts afresh. */
bool standbys_look(struct standbys *standbys, struct pg *pg, struct error *error)
{
    const char *const *names = (const char *const *)pg_database(pg)->promotable;
    g_autoptr(PGresult) rows = pg_query_often(pg, standbys_sql, (const char *const[]){NULL}, error);
    if (rows == NULL)
        return false;
    uint32_t timeline = (uint32_t)g_ascii_strtoull(PQgetvalue(rows, 0, COLUMN_TIMELINE), NULL, 16);
    if (timeline != standbys->timeline) {
        standbys_clear(standbys);
        *standbys = (struct standbys){.known = json_object(), .timeline = timeline};
    }
    standbys->current = lsn_parse(PQgetvalue(rows, 0, COLUMN_CURRENT));
    for (int row = 0; row < PQntuples(rows); row++) {
        if (names == NULL || g_strv_contains(names, PQgetvalue(rows, row, COLUMN_NAME)))
            note_row(standbys, rows, row);
    }
    find_slowest(standbys);
    return true;
}

void standbys_clear(struct standbys *standbys)
{
    json_decref(standbys->known);
    *standbys = (struct standbys){0};
}
