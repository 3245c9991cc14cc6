#include "perf/workloads/writers.h"

#include <glib.h>
#include <stdlib.h>

#include "tests/support/settings.h"
#include "tests/support/sql.h"

/* Commits what is due, and sleeps unless more is. */
static const char pace[] =
    "CREATE PROCEDURE pace(rate float8, seconds float8, INOUT done int) LANGUAGE plpgsql AS $$"
    " DECLARE most CONSTANT int := 100; started timestamptz := clock_timestamp();"
    " elapsed float8; due int; BEGIN LOOP"
    "  elapsed := extract(epoch FROM clock_timestamp() - started);"
    "  EXIT WHEN elapsed >= seconds;"
    "  due := least(floor(rate * elapsed) - done, most);"
    "  CALL work(due);"
    "  done := done + due;"
    "  IF due < most THEN PERFORM pg_sleep(0.002); END IF;"
    " END LOOP; END $$";

void writers_define(const char *database, unsigned size, const char *declarations,
                    const char *statements)
{
    sql_run(database,
            "CREATE SEQUENCE writers; CREATE PROCEDURE work(transactions int) LANGUAGE plpgsql"
            " AS $$ DECLARE size CONSTANT int := %u; %s"
            " BEGIN FOR i IN 1..transactions LOOP %s COMMIT; END LOOP; END $$; %s",
            size, declarations, statements, pace);
}

/* Each writer of each load draws other rows. */
static PGconn *start_writer(const char *database, const char *call)
{
    PGconn *session = sql_connect(database);
    sql_session_run(session, "SET synchronous_commit = off");
    sql_session_run(session, "SELECT setseed(hashtext('%u ' || nextval('writers')) / 2147483648.0)",
                    test_seed());
    if (!PQsendQuery(session, call))
        test_abort("cannot start the load: %s", PQerrorMessage(session));
    return session;
}

void writers_run(const char *database, unsigned transactions)
{
    struct writers writers;
    for (unsigned writer = 0; writer < WRITER_COUNT; writer++) {
        g_autofree char *call =
            g_strdup_printf("CALL work(%u)", (transactions + writer) / WRITER_COUNT);
        writers.sessions[writer] = start_writer(database, call);
    }
    writers_finish(&writers);
}

struct writers writers_start_paced(const char *database, double per_second, double seconds)
{
    struct writers writers;
    g_autofree char *call =
        g_strdup_printf("CALL pace(%f, %f, 0)", per_second / WRITER_COUNT, seconds);
    for (unsigned writer = 0; writer < WRITER_COUNT; writer++)
        writers.sessions[writer] = start_writer(database, call);
    return writers;
}

unsigned writers_finish(const struct writers *writers)
{
    unsigned transactions = 0;
    for (unsigned writer = 0; writer < WRITER_COUNT; writer++) {
        PGconn *session = writers->sessions[writer];
        PGresult *result = PQgetResult(session);
        if (PQresultStatus(result) == PGRES_TUPLES_OK)
            transactions += (unsigned)strtoul(PQgetvalue(result, 0, 0), NULL, 10);
        else if (PQresultStatus(result) != PGRES_COMMAND_OK)
            test_abort("the load failed: %s", PQerrorMessage(session));
        PQclear(result);
        PQfinish(session);
    }
    return transactions;
}
