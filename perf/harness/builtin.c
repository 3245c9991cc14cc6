#include "perf/harness/builtin.h"

#include "tests/support/sql.h"

enum {
    FIRST_VERSION_WITH_PARALLEL_APPLY = 16
};

struct builtin builtin_new(const struct database *source, const struct database *target)
{
    struct builtin builtin = {source, target, sql_connect(target->address)};
    bool parallel = server_version(target->server) >= FIRST_VERSION_WITH_PARALLEL_APPLY;
    sql_run(source->address, "CREATE PUBLICATION builtin FOR TABLES IN SCHEMA public");
    sql_session_run(builtin.session, "SET client_min_messages = warning");
    sql_session_run(builtin.session,
                    "CREATE SUBSCRIPTION builtin CONNECTION '%s' PUBLICATION builtin "
                    "WITH (binary, streaming = %s, synchronous_commit = off)",
                    source->address, parallel ? "parallel" : "on");
    sql_await(target->address, "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel");
    return builtin;
}

void builtin_end(struct builtin *builtin)
{
    PQfinish(builtin->session);
}

void builtin_start(struct builtin *builtin)
{
    sql_session_run(builtin->session, "ALTER SUBSCRIPTION builtin ENABLE");
}

/* A slot's restart position trails what it has sent, so the next start would decode the last
 * backlog again. A new slot spares it that. */
void builtin_stop(struct builtin *builtin)
{
    const char *source = builtin->source->address;
    sql_session_run(builtin->session, "ALTER SUBSCRIPTION builtin DISABLE");
    sql_await(builtin->target->address, "SELECT count(pid) = 0 FROM pg_stat_subscription");
    sql_await(source, "SELECT NOT active FROM pg_replication_slots WHERE slot_name = 'builtin'");
    sql_run(source, "SELECT pg_drop_replication_slot('builtin')");
    sql_run(source, "SELECT pg_create_logical_replication_slot('builtin', 'pgoutput')");
}
