#include "perf/workloads/writers.h"

#include <glib.h>

#include "tests/support/settings.h"
#include "tests/support/sql.h"

enum {
    WRITERS = 2
};

void writers_define(const char *database, unsigned size, const char *declarations,
                    const char *statements)
{
    sql_run(database,
            "CREATE SEQUENCE writers; CREATE PROCEDURE work(transactions int) LANGUAGE plpgsql"
            " AS $$ DECLARE size CONSTANT int := %u; %s"
            " BEGIN FOR i IN 1..transactions LOOP %s COMMIT; END LOOP; END $$",
            size, declarations, statements);
}

/* Each writer of each backlog draws other rows. */
static PGconn *start_writer(const char *database, unsigned transactions)
{
    PGconn *session = sql_connect(database);
    sql_session_run(session, "SET synchronous_commit = off");
    sql_session_run(session, "SELECT setseed(hashtext('%u ' || nextval('writers')) / 2147483648.0)",
                    test_seed());
    g_autofree char *call = g_strdup_printf("CALL work(%u)", transactions);
    if (!PQsendQuery(session, call))
        test_abort("cannot start the backlog: %s", PQerrorMessage(session));
    return session;
}

void writers_run(const char *database, unsigned transactions)
{
    PGconn *sessions[WRITERS];
    for (unsigned writer = 0; writer < WRITERS; writer++)
        sessions[writer] = start_writer(database, (transactions + writer) / WRITERS);
    for (unsigned writer = 0; writer < WRITERS; writer++) {
        PGresult *result = PQgetResult(sessions[writer]);
        if (PQresultStatus(result) != PGRES_COMMAND_OK)
            test_abort("cannot make the backlog: %s", PQerrorMessage(sessions[writer]));
        PQclear(result);
        PQfinish(sessions[writer]);
    }
}
