#include "perf/harness/database.h"

#include <glib.h>
#include <stdio.h>
#include <stdlib.h>

#include "perf/harness/copy.h"
#include "tests/support/scratch.h"
#include "tests/support/settings.h"
#include "tests/support/sql.h"
#include "tests/support/text.h"

enum {
    SHORTEST_POLL_MICROSECONDS = 2000,
    POLLS_A_SPAN = 200,
    ARRIVAL_PATIENCE_SECONDS = 600
};

/* No checkpoint falls within a measurement. The last line spares a built-in subscription the pause
 * of up to 5 s between two starts of its worker. */
static const char settings[] = "fsync = on\n"
                               "shared_buffers = 512MB\n"
                               "max_wal_size = 16GB\n"
                               "checkpoint_timeout = 1h\n"
                               "max_locks_per_transaction = 512\n"
                               "wal_retrieve_retry_interval = 100ms";

struct database database_new_at(const struct site *site, const char *setting, int version,
                                const struct workload *workload)
{
    site_enter(site);
    struct server *server = server_new(.version = version, .settings = STRINGS(settings, setting));
    site_leave(site);
    const char *address = server_connection_string(server, "postgres");
    struct database database = {server, address, address, site};
    if (workload->create != NULL)
        workload->create(server, address);
    sql_run(address, "CREATE TABLE marks (id int PRIMARY KEY);"
                     "CREATE TABLE probes (id bigint PRIMARY KEY, at timestamptz)");
    return database;
}

struct database database_new(int version, const struct workload *workload)
{
    return database_new_at(NULL, NULL, version, workload);
}

void database_listen(struct database *database)
{
    sql_run(database->address,
            "COPY (VALUES ('local all all trust'), ('local replication all trust'),"
            " ('host all all samenet trust')) TO '%s/pg_hba.conf'",
            server_data_folder(database->server));
    sql_run(database->address, "ALTER SYSTEM SET listen_addresses = '%s'", database->site->host);
    site_enter(database->site);
    server_restart(database->server);
    site_leave(database->site);
    database->far_address =
        text_of("host=%s port=5432 user=postgres dbname=postgres", database->site->host);
}

void database_end(const struct database *database)
{
    server_discard(database->server);
}

static PGresult *list_tables(PGconn *session)
{
    return sql_session_query(session,
                             "SELECT oid::regclass FROM pg_class WHERE relkind = 'r'"
                             " AND relnamespace = 'public'::regnamespace ORDER BY relname");
}

void database_copy_rows(const struct database *from, const struct database *to)
{
    PGconn *reader = sql_connect(from->address);
    PGconn *writer = sql_connect(to->address);
    PGresult *tables = list_tables(reader);
    sql_session_run(writer, "BEGIN");
    for (int row = 0; row < PQntuples(tables); row++) {
        const char *table = PQgetvalue(tables, row, 0);
        g_autoptr(GBytes) rows = copy_out(reader, table);
        copy_in(writer, table, rows);
    }
    sql_session_run(writer, "COMMIT");
    PQclear(tables);
    PQfinish(writer);
    PQfinish(reader);
}

/* Catalogs that hardly changed are left out, since they are most of a small database. */
void database_settle(const struct database *database)
{
    const char *tables =
        sql_value(database->address,
                  "SELECT string_agg(relid::regclass::text, ',') FROM pg_stat_all_tables"
                  " WHERE schemaname NOT IN ('pg_catalog', 'pg_toast', 'information_schema')"
                  " OR n_mod_since_analyze > 500");
    PGconn *session = sql_connect(database->address);
    sql_session_run(session, "SET synchronous_commit = off");
    sql_session_run(session, "VACUUM ANALYZE %s", tables);
    sql_session_run(session, "CHECKPOINT");
    PQfinish(session);
}

unsigned database_mark(const struct database *source)
{
    const char *id =
        sql_value(source->address,
                  "INSERT INTO marks SELECT coalesce(max(id), 0) + 1 FROM marks RETURNING id");
    return (unsigned)strtoul(id, NULL, 10);
}

static bool has_mark(PGconn *session, unsigned mark)
{
    PGresult *result = sql_session_query(session, "SELECT FROM marks WHERE id = %u", mark);
    bool found = PQntuples(result) > 0;
    PQclear(result);
    return found;
}

/* The pauses grow with the wait, so that looking takes little from what is being timed. */
static void poll_for_mark(PGconn *session, unsigned mark)
{
    for (gint64 started = g_get_monotonic_time(); !has_mark(session, mark);) {
        gint64 waited = g_get_monotonic_time() - started;
        if (waited > (gint64)ARRIVAL_PATIENCE_SECONDS * G_USEC_PER_SEC)
            test_abort("mark %u never arrived; TAILRACE_TEST_KEEP=1 keeps the logs", mark);
        g_usleep((gulong)MAX(SHORTEST_POLL_MICROSECONDS, waited / POLLS_A_SPAN));
    }
}

void database_await_mark(const struct database *target, unsigned mark)
{
    PGconn *session = sql_connect(target->address);
    poll_for_mark(session, mark);
    PQfinish(session);
}

double database_time_arrival(const struct database *target, unsigned mark, void (*start)(void *),
                             void *context)
{
    PGconn *session = sql_connect(target->address);
    if (has_mark(session, mark))
        test_abort("mark %u arrived while replication should have been stopped", mark);
    g_autoptr(GTimer) timer = g_timer_new();
    start(context);
    poll_for_mark(session, mark);
    double seconds = g_timer_elapsed(timer, NULL);
    PQfinish(session);
    return seconds;
}

/* Several times faster than sql_digest, since no value is turned into text. A row's hash is a
 * weighted sum of its columns', so it is hashed again, or two rows could swap a value unnoticed. */
const char *database_digest(const struct database *database)
{
    PGconn *session = sql_connect(database->address);
    sql_session_run(session, "BEGIN ISOLATION LEVEL REPEATABLE READ");
    PGresult *tables = list_tables(session);
    GString *digest = g_string_new("");
    for (int row = 0; row < PQntuples(tables); row++) {
        const char *table = PQgetvalue(tables, row, 0);
        PGresult *sums = sql_session_query(
            session,
            "SELECT count(*), sum(hashint8extended(hash_record_extended(t.*, 0), 0)) FROM %s t",
            table);
        g_string_append_printf(digest, "%s %s %s\n", table, PQgetvalue(sums, 0, 0),
                               PQgetvalue(sums, 0, 1));
        PQclear(sums);
    }
    PQclear(tables);
    PQfinish(session);
    return scratch_keep(g_string_free(digest, false));
}

void database_verify(const struct database *copy, const char *digest)
{
    const char *found = database_digest(copy);
    if (g_str_equal(found, digest))
        return;
    fprintf(stderr, "THE COPIES DIFFER. The source has\n%sand the copy has\n%s", digest, found);
    exit(EXIT_FAILURE);
}
