/* The pglogical extension, with its defaults: binary values, batched inserts, asynchronous commits.
 */
#include "perf/contenders/contender.h"
#include "tests/support/sql.h"

#define PLUGIN "pglogical_output"

static void make_node(const struct database *database, const char *name)
{
    sql_run(database->address, "CREATE EXTENSION pglogical");
    sql_run(database->address, "SELECT pglogical.create_node('%s', '%s')", name,
            database->far_address);
}

/* The latest minor releases of PostgreSQL load only the output plugins that a setting lists. */
static void allow_plugin(const char *source)
{
    if (sql_value(source, "SELECT current_setting('output_plugin_libraries', true)")[0] == '\0')
        return;
    sql_run(source, "ALTER SYSTEM SET output_plugin_libraries = pgoutput, " PLUGIN);
    sql_run(source, "SELECT pg_reload_conf()");
    sql_await(source,
              "SELECT strpos(current_setting('output_plugin_libraries'), '" PLUGIN "') > 0");
}

/* It takes a table without a primary key only for inserts, which is all that pgbench_history gets.
 */
static void set_up(struct contender *contender, const struct run *run, enum layout layout)
{
    (void)run;
    (void)layout;
    database_copy_rows(contender->source, &contender->target);
    allow_plugin(contender->source->address);
    make_node(contender->source, "source");
    make_node(&contender->target, "target");
    sql_run(contender->source->address,
            "SELECT pglogical.replication_set_add_table(CASE WHEN relhasindex THEN 'default'"
            " ELSE 'default_insert_only' END, oid) FROM pg_class"
            " WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace");
    sql_session_run(contender->session,
                    "SELECT pglogical.create_subscription('peer', '%s', synchronize_data => false)",
                    contender->source->far_address);
    sql_await(contender->target.address,
              "SELECT status = 'replicating' FROM pglogical.show_subscription_status()");
}

static void start(struct contender *contender)
{
    sql_session_run(contender->session, "SELECT pglogical.alter_subscription_enable('peer')");
}

static void stop(struct contender *contender)
{
    sql_session_run(contender->session,
                    "SELECT pglogical.alter_subscription_disable('peer', true)");
    sql_await(
        contender->target.address,
        "SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name ^@ 'pglogical apply'");
    contender_renew_slot(
        contender,
        sql_session_value(contender->session, "SELECT sub_slot_name FROM pglogical.subscription"),
        PLUGIN);
}

const struct contender_kind pglogical_kind = {.name = "pglogical",
                                              .server_setting =
                                                  "shared_preload_libraries = pglogical",
                                              .set_up = set_up,
                                              .start = start,
                                              .stop = stop};
