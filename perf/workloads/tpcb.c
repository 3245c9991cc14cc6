/* pgbench's TPC-B: three updates and an insert in each transaction. A procedure makes the backlog,
 * since pgbench would spend most of its time on round trips. */
#include <glib.h>

#include "perf/workloads/workload.h"
#include "tests/support/settings.h"
#include "tests/support/sql.h"

enum {
    TRANSACTIONS_PER_BRANCH = 30000,
    WRITERS = 2
};

static const char procedure[] =
    "CREATE PROCEDURE tpcb(transactions int) LANGUAGE plpgsql AS $$\n"
    "DECLARE\n"
    "  branches int := (SELECT count(*) FROM pgbench_branches);\n"
    "  account int; teller int; branch int; amount int;\n"
    "BEGIN\n"
    "  FOR i IN 1..transactions LOOP\n"
    "    account := 1 + floor(random() * branches * 100000);\n"
    "    teller := 1 + floor(random() * branches * 10);\n"
    "    branch := 1 + floor(random() * branches);\n"
    "    amount := floor(random() * 10001) - 5000;\n"
    "    UPDATE pgbench_accounts SET abalance = abalance + amount WHERE aid = account;\n"
    "    UPDATE pgbench_tellers SET tbalance = tbalance + amount WHERE tid = teller;\n"
    "    UPDATE pgbench_branches SET bbalance = bbalance + amount WHERE bid = branch;\n"
    "    INSERT INTO pgbench_history VALUES (teller, branch, account, amount, now());\n"
    "    COMMIT;\n"
    "  END LOOP;\n"
    "END $$";

static void create(const struct server *server, const char *database)
{
    child_check(.arguments = STRINGS(server_program(server, "pgbench"), "--initialize",
                                     "--init-steps=dtp", database));
}

static void fill(const struct server *server, const char *database, unsigned transactions)
{
    g_autofree char *scale =
        g_strdup_printf("--scale=%u", MAX(transactions / TRANSACTIONS_PER_BRANCH, 1));
    child_check(.arguments = STRINGS(server_program(server, "pgbench"), "--initialize",
                                     "--init-steps=Gv", scale, database));
    sql_run(database, "%s", procedure);
}

/* The length of the history goes into the seed, so that each backlog draws other rows. */
static PGconn *start_writer(const char *database, unsigned writer, const char *history,
                            unsigned transactions)
{
    PGconn *session = sql_connect(database);
    sql_session_run(session, "SET synchronous_commit = off");
    sql_session_run(session, "SELECT setseed(hashtext('%u %u %s') / 2147483648.0)", test_seed(),
                    writer, history);
    g_autofree char *call = g_strdup_printf("CALL tpcb(%u)", transactions);
    if (!PQsendQuery(session, call))
        test_abort("cannot start the backlog: %s", PQerrorMessage(session));
    return session;
}

static void write_backlog(const char *database, unsigned transactions)
{
    const char *history = sql_value(database, "SELECT count(*) FROM pgbench_history");
    PGconn *sessions[WRITERS];
    for (unsigned writer = 0; writer < WRITERS; writer++)
        sessions[writer] =
            start_writer(database, writer, history, (transactions + writer) / WRITERS);
    for (unsigned writer = 0; writer < WRITERS; writer++) {
        PGresult *result = PQgetResult(sessions[writer]);
        if (PQresultStatus(result) != PGRES_COMMAND_OK)
            test_abort("cannot make the backlog: %s", PQerrorMessage(sessions[writer]));
        PQclear(result);
        PQfinish(sessions[writer]);
    }
}

const struct workload tpcb_workload = {
    .name = "TPC-B",
    .transactions = 300000,
    .create = create,
    .fill = fill,
    .write = write_backlog,
};

struct child *tpcb_start_steady(const struct server *server, const char *database,
                                unsigned per_second)
{
    g_autofree char *rate = g_strdup_printf("--rate=%u", per_second);
    return child_start(.arguments = STRINGS(server_program(server, "pgbench"), "--no-vacuum",
                                            "--time=86400", rate, database));
}
