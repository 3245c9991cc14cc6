#include "perf/harness/database.h"

#include <glib.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/settings.h"
#include "tests/support/sql.h"

enum {
    POLL_MICROSECONDS = 2000,
    ARRIVAL_PATIENCE_SECONDS = 600
};

/* No checkpoint falls within a measurement. The last line spares a built-in subscription the pause
 * of up to 5 s between two starts of its worker. */
static const char *const settings[] = {"fsync = on",
                                       "shared_buffers = 512MB",
                                       "max_wal_size = 16GB",
                                       "checkpoint_timeout = 1h",
                                       "max_locks_per_transaction = 512",
                                       "wal_retrieve_retry_interval = 100ms",
                                       NULL};

struct database database_new(int version, const struct workload *workload)
{
    struct server *server = server_new(.version = version, .settings = settings);
    struct database database = {server, server_create_database(server, "bench")};
    workload->create(server, database.address);
    sql_run(database.address, "CREATE TABLE marks (id int PRIMARY KEY)");
    return database;
}

void database_end(const struct database *database)
{
    server_stop_immediately(database->server);
    if (getenv("TAILRACE_TEST_KEEP") == NULL)
        child_check(.arguments = STRINGS("rm", "-rf", server_data_folder(database->server)));
}

void database_settle(const struct database *database)
{
    sql_run(database->address, "VACUUM ANALYZE");
    sql_run(database->address, "CHECKPOINT");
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

double database_time_arrival(const struct database *target, unsigned mark, void (*start)(void *),
                             void *context)
{
    PGconn *session = sql_connect(target->address);
    if (has_mark(session, mark))
        test_abort("mark %u arrived while replication should have been stopped", mark);
    g_autoptr(GTimer) timer = g_timer_new();
    start(context);
    while (!has_mark(session, mark)) {
        if (g_timer_elapsed(timer, NULL) > ARRIVAL_PATIENCE_SECONDS)
            test_abort("mark %u never arrived; TAILRACE_TEST_KEEP=1 keeps the logs", mark);
        g_usleep(POLL_MICROSECONDS);
    }
    double seconds = g_timer_elapsed(timer, NULL);
    PQfinish(session);
    return seconds;
}

const char *database_digest(const struct database *database)
{
    return sql_digest(database->address, "public");
}

void database_verify(const struct database *copy, const char *digest)
{
    const char *found = database_digest(copy);
    if (g_str_equal(found, digest))
        return;
    fprintf(stderr, "THE COPIES DIFFER. The source has\n%sand the copy has\n%s", digest, found);
    exit(EXIT_FAILURE);
}
