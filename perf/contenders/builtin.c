/* PostgreSQL's own logical replication, at its best settings. */
#include "perf/contenders/contender.h"
#include "tests/support/sql.h"

enum {
    FIRST_VERSION_WITH_PARALLEL_APPLY = 16
};

/* Its own first copy would start a worker for each table, which for 1,000 takes long. */
static void set_up(struct contender *contender, const struct run *run, enum layout layout)
{
    (void)run;
    (void)layout;
    bool parallel = server_version(contender->target.server) >= FIRST_VERSION_WITH_PARALLEL_APPLY;
    database_copy_rows(contender->source, &contender->target);
    sql_run(contender->source->address, "CREATE PUBLICATION builtin FOR TABLES IN SCHEMA public");
    sql_session_run(contender->session,
                    "CREATE SUBSCRIPTION builtin CONNECTION '%s' PUBLICATION builtin"
                    " WITH (binary, streaming = %s, synchronous_commit = off, copy_data = false)",
                    contender->source->far_address, parallel ? "parallel" : "on");
}

static void start(struct contender *contender)
{
    sql_session_run(contender->session, "ALTER SUBSCRIPTION builtin ENABLE");
}

static void stop(struct contender *contender)
{
    sql_session_run(contender->session, "ALTER SUBSCRIPTION builtin DISABLE");
    sql_await(contender->target.address, "SELECT count(pid) = 0 FROM pg_stat_subscription");
    contender_renew_slot(contender, "builtin", "pgoutput");
}

const struct contender_kind builtin_kind = {
    .name = "built-in", .set_up = set_up, .start = start, .stop = stop};
