#include "tests/system/journey.h"

#define FENCED_STATE "25006"

enum {
    WRITES_TO_AWAIT = 5,
    POLL_MICROSECONDS = 2000,
    WRITE_MICROSECONDS = 15000
};

struct journey *journey_new(enum layout layout)
{
    struct journey *journey = scratch_keep(g_new0(struct journey, 1));
    journey->servers[0] = server_new();
    journey->servers[1] = server_new();
    journey->shop = shop_between(layout, journey->servers[0], journey->servers[1]);
    journey->cluster = journey->shop.cluster;
    journey->east = journey->shop.source;
    journey->west = journey->shop.target;
    sql_run(journey->east, "CREATE TABLE tally (id int PRIMARY KEY, n bigint);"
                           "CREATE TABLE ledger (id bigserial PRIMARY KEY, n bigint);"
                           "INSERT INTO tally VALUES (1, 0)");
    shop_configure(&journey->shop, "fence = yes\n");
    return journey;
}

void await_fence(const char *database)
{
    sql_await(database,
              "SELECT bool_and(EXISTS (SELECT FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid"
              " WHERE tgrelid = c.oid AND prosrc ~ 'RAISE read_only')) FROM pg_class c"
              " WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace");
}

void journey_start(struct journey *journey)
{
    cluster_write(journey->cluster);
    cluster_start(journey->cluster, NULL);
    cluster_wait(journey->cluster);
    await_fence(journey->west);
}

static bool is_refusal(const PGresult *result)
{
    return g_strcmp0(PQresultErrorField(result, PG_DIAG_SQLSTATE), FENCED_STATE) == 0;
}

void assert_fenced(const char *database, const char *sql)
{
    PGconn *session = sql_connect(database);
    PGresult *result = PQexec(session, sql);
    cr_assert(is_refusal(result), "%s was not fenced: %s", sql, PQerrorMessage(session));
    PQclear(result);
    PQfinish(session);
}

/* ---- The client ---- */

static void write_once(struct journey *journey, PGconn *session, unsigned side)
{
    PGresult *result = PQexec(session, "WITH t AS (UPDATE tally SET n = n + 1 RETURNING n)"
                                       " INSERT INTO ledger (n) SELECT n FROM t RETURNING n");
    if (PQresultStatus(result) == PGRES_TUPLES_OK) {
        long number = PQntuples(result) == 1 ? strtol(PQgetvalue(result, 0, 0), NULL, 10) : -1;
        if (journey->last != 0 && number != journey->last + 1)
            test_abort("database %u has counted to %ld, after %ld", side, number, journey->last);
        journey->last = number;
        journey->writes[side]++;
    } else if (!is_refusal(result) && PQstatus(session) == CONNECTION_OK) {
        test_abort("database %u: %s", side, PQerrorMessage(session));
    }
    PQclear(result);
}

/* A database that is down as it begins is left out. */
static void *keep_writing(void *argument)
{
    struct journey *journey = argument;
    PGconn *sessions[] = {PQconnectdb(journey->east), PQconnectdb(journey->west)};
    while (journey->is_writing) {
        for (unsigned side = 0; side < G_N_ELEMENTS(sessions); side++)
            write_once(journey, sessions[side], side);
        g_usleep(test_full() ? POLL_MICROSECONDS : WRITE_MICROSECONDS);
    }
    PQfinish(sessions[0]);
    PQfinish(sessions[1]);
    return NULL;
}

void journey_start_client(struct journey *journey)
{
    journey->is_writing = true;
    journey->last = 0;
    cr_assert_eq(pthread_create(&journey->client, NULL, keep_writing, journey), 0);
}

void journey_stop_client(struct journey *journey)
{
    if (atomic_exchange(&journey->is_writing, false))
        pthread_join(journey->client, NULL);
}

void journey_await_writes(struct journey *journey, const char *database)
{
    const atomic_uint *writes = &journey->writes[database == journey->west];
    unsigned goal = *writes + WRITES_TO_AWAIT;
    gint64 deadline = g_get_monotonic_time() + (gint64)TEST_PATIENCE_SECONDS * G_USEC_PER_SEC;
    while (*writes < goal && g_get_monotonic_time() < deadline)
        g_usleep(POLL_MICROSECONDS);
    cr_assert_geq(*writes, goal, "%s takes no writes", database);
}

void journey_finish(struct journey *journey, const struct cluster_node *source)
{
    bool was_writing = journey->is_writing;
    if (was_writing)
        journey_await_writes(journey, source->database);
    journey_stop_client(journey);
    cluster_converge(journey->cluster);
    if (was_writing)
        assert_value(journey->west, text_of("%ld", journey->last), "SELECT n FROM tally");
    json_t *status = cluster_await(journey->cluster, "moves/0/step", "null");
    cr_assert_str_eq(report_at(status, "moves/0/source"), source->name);
    cr_assert_str_eq(report_at(status, "subscriptions/0/source"), source->name);
    for (unsigned index = 0; index < journey->cluster->node_count; index++) {
        const struct cluster_node *node = &journey->cluster->nodes[index];
        assert_value(node->database, node == source ? "1" : "0",
                     "SELECT count(*) FROM pg_replication_slots WHERE slot_name ~ '^tailrace'"
                     " AND NOT temporary");
        if (node != source)
            assert_fenced(node->database, "DELETE FROM orders");
    }
    cluster_stop(journey->cluster, NULL);
}
