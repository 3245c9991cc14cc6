#include "perf/contenders/contender.h"

#include "perf/harness/process.h"
#include "tests/support/sql.h"

void contender_resume(struct contender *contender)
{
    contender->kind->start(contender);
    database_await_mark(&contender->target, database_mark(contender->source));
    database_settle(&contender->target);
}

void contender_pause(struct contender *contender)
{
    database_await_mark(&contender->target, database_mark(contender->source));
    contender->kind->stop(contender);
}

struct usage contender_usage(const struct contender *contender)
{
    struct usage usage = {
        .servers = {process_family_seconds(server_pid(contender->source->server)),
                    process_family_seconds(server_pid(contender->target.server))}};
    for (unsigned node = 0; contender->cluster != NULL && node < NODES_COUNT; node++) {
        const struct child *process = contender->cluster->nodes[node].process;
        usage.nodes[node] = process != NULL ? process_seconds(child_pid(process)) : 0;
    }
    return usage;
}

struct usage contender_usage_since(const struct contender *contender, const struct usage *before)
{
    struct usage usage = contender_usage(contender);
    for (unsigned node = 0; node < NODES_COUNT; node++) {
        usage.nodes[node] -= before->nodes[node];
        usage.servers[node] -= before->servers[node];
    }
    return usage;
}

void contender_renew_slot(const struct contender *contender, const char *slot, const char *plugin)
{
    const char *source = contender->source->address;
    sql_await(source, "SELECT NOT active FROM pg_replication_slots WHERE slot_name = '%s'", slot);
    sql_run(source, "SELECT pg_drop_replication_slot('%s')", slot);
    sql_run(source, "SELECT pg_create_logical_replication_slot('%s', '%s')", slot, plugin);
}
