#include "tests/support/clients.h"

#include "tests/support/settings.h"
#include "tests/support/sql.h"

void psql_run(const struct server *server, const char *database, const char *script)
{
    child_check(.arguments = STRINGS(server_program(server, "psql"), "--no-psqlrc",
                                     "--set=ON_ERROR_STOP=1", database),
                .input = script);
}

void pgbench_stop(struct child *pgbench, const char *database)
{
    if (child_wait(pgbench, 0) != CHILD_RUNNING)
        test_abort("pgbench has ended early:\n%s", child_errors(pgbench));
    child_kill(pgbench);
    sql_await(database,
              "SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'"
              " AND datname = current_database()");
}
