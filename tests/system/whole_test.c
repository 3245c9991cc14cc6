/* Whole databases, moved to empty ones. */
#include "tests/system/cases.h"
#include "tests/system/schemas.h"

#define NOT_REPLICATED "lending.searches,lending.deliveries"

struct library {
    struct server *server, *target_server;
    const char *source, *target, *migration;
    struct cluster *cluster;
};

static struct library library_new(int target_version)
{
    require_postgresql(target_version);
    struct library library = {.server = server_new(),
                              .target_server = server_new(.version = target_version)};
    library.source = server_create_database(library.server, "library");
    library.target = server_create_database(library.target_server, "library");
    g_auto(GStrv) halves = g_strsplit(case_text("application.sql"), "-- migration\n", 2);
    psql_run(library.server, library.source, halves[0]);
    library.migration = text_of("%s", halves[1]);
    library.cluster = cluster_new(ONE_PROCESS, library.source, library.target);
    library.cluster->subscriptions = WHOLE_SUBSCRIPTION;
    cluster_write(library.cluster);
    return library;
}

static void require_same_library(const struct library *library)
{
    static const char *const queries[] = {
        "TABLE lending.bindings",
        "SELECT oid, lomowner::regrole, md5(lo_get(oid)) FROM pg_largeobject_metadata",
        "SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = 'lending'",
        "SELECT setrole::regrole, unnest(setconfig) FROM pg_db_role_setting",
        "SELECT datdba::regrole, datacl, shobj_description(oid, 'pg_database') FROM pg_database"
        " WHERE datname = 'library'",
        "SELECT rolname, rolcanlogin, rolconnlimit, rolpassword, pg_has_role(oid, 'readers',"
        " 'MEMBER') FROM pg_authid WHERE rolname !~ '^(pg_|bystander)'"};
    cluster_wait(library->cluster);
    schemas_require_same_tables(library->cluster, "searches");
    for (size_t index = 0; index < G_N_ELEMENTS(queries); index++)
        assert_same_rows(library->source, queries[index], library->target, queries[index]);
    schemas_require_same_dump(library->cluster, library->target_server);
    cluster_command(library->cluster, 0, "diff", "--schema", "--accept", NOT_REPLICATED);
}

Test(whole, an_application_moves_from_15_to_18_under_load_and_through_a_migration)
{
    struct library library = library_new(18);
    struct cluster *cluster = library.cluster;
    unlink(cluster->config_path);
    struct child *writer = shop_keep_writing(library.server, library.source, 500, "CALL lend(:n);");
    cluster_start_as(cluster, "run", "--from", library.source, "--to", library.target, "--yes");
    node_expect_log(EAST(cluster), "CREATE");
    cluster_wait(cluster);
    psql_run(library.server, library.source, library.migration);
    cluster_wait(cluster);
    pgbench_stop(writer, library.source);
    require_same_library(&library);

    assert_value(library.target, "", "SELECT to_regrole('bystander')");
    assert_contains(schemas_notes(cluster), "lending.searches is unlogged");
    assert_contains(cluster_command(cluster, 0, "status"), "lending.deliveries");
    assert_contains(cluster_command(cluster, 1, "diff", "--schema"), "lending.searches");
    cluster_stop(cluster, NULL);
    sql_run(library.target, "CALL lend(7); INSERT INTO members (mail) VALUES ('new@example.org');"
                            "INSERT INTO books (title) VALUES ('Next')");
}

Test(whole, kills_while_it_is_created_and_a_migration_from_behind)
{
    struct library library = library_new(15);
    static const char *const signs[] = {"SELECT to_regrole('librarian') IS NOT NULL",
                                        "SELECT count(*) > 0 FROM lending.books",
                                        "SELECT to_regclass('lending.books_in_cloth') IS NOT NULL"};
    for (size_t index = 0; index < G_N_ELEMENTS(signs); index++) {
        cluster_start(library.cluster, NULL);
        sql_await(library.target, "%s", signs[index]);
        cluster_kill(library.cluster, NULL);
    }
    psql_run(library.server, library.source, library.migration);
    cluster_start(library.cluster, NULL);
    require_same_library(&library);
    cluster_stop(library.cluster, NULL);
}

static const struct {
    const char *change;
    const char *name;
} drifts[] = {
    {"ALTER TABLE books ALTER binding SET DEFAULT 'cloth'", "lending.books.binding"},
    {"ALTER TABLE members ADD own int", "lending.members.own"},
    {"DROP INDEX books_in_cloth", "lending.books.books_in_cloth"},
    {"ALTER TABLE members DROP CONSTRAINT members_loan_count_check",
     "lending.members.members_loan_count_check"},
    {"ALTER POLICY own_row ON members USING (true)", "lending.members.own_row"},
    {"ALTER TABLE loans DISABLE TRIGGER counted", "lending.loans.counted"},
    {"ALTER TABLE loans DETACH PARTITION loans_2030", "lending.loans_2030"},
    {"ALTER TABLE books DISABLE TRIGGER ALL", "lending.loans.loans_book_fkey"},
    {"COMMENT ON INDEX books_pkey IS 'other'", "lending.books.books_pkey"},
    {"ALTER TYPE binding ADD VALUE 'spiral'", "lending.binding"},
    {"ALTER FUNCTION new_card() STRICT", "lending.new_card"},
    {"ALTER VIEW lent RESET (security_barrier)", "lending.lent"},
    {"ALTER TABLE rooms OWNER TO kiosk", "lending.rooms"},
    {"COMMENT ON COLUMN books.cover IS 'other'", "lending.books.cover"},
    {"GRANT USAGE ON SEQUENCE tickets TO kiosk", "lending.tickets"},
    {"REFRESH MATERIALIZED VIEW bindings WITH NO DATA", "lending.bindings"},
    {"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO kiosk", "database"},
    {"ALTER ROLE kiosk NOLOGIN", "kiosk"},
    {"SELECT lo_put(cover, 0, 'x') FROM books WHERE id = 1", "large object"},
    {"CREATE EXTENSION hstore", "hstore"},
    {"CREATE TABLE stray ()", "lending.stray"},
};

Test(whole, the_gate_names_each_difference_until_it_is_accepted)
{
    struct library library = library_new(15);
    struct cluster *cluster = library.cluster;
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    const char *before = cluster_command(cluster, 1, "diff", "--schema");
    for (size_t index = 0; index < G_N_ELEMENTS(drifts); index++) {
        cr_assert_null(strstr(before, drifts[index].name), "%s", before);
        sql_run(library.target, "%s", drifts[index].change);
    }
    const char *after = cluster_command(cluster, 1, "diff", "--schema", "--limit", "99");
    for (size_t index = 0; index < G_N_ELEMENTS(drifts); index++)
        assert_contains(after, drifts[index].name);
    const json_t *report = cluster_json(cluster, 1, "diff", "--schema", "--limit", "99");
    GString *names = g_string_new("");
    const char *name = NULL;
    for (int index = 0;
         (name = report_at(report, text_of("comparisons/0/differences/%d/name", index)))[0] != '\0';
         index++)
        g_string_append_printf(names, "%s%s", index > 0 ? "," : "", name);
    const char *all = scratch_keep(g_string_free(names, FALSE));
    cluster_command(cluster, 0, "diff", "--schema", "--accept", all);
    sql_run(library.target, "ALTER TABLE books ALTER title DROP NOT NULL");
    assert_contains(cluster_command(cluster, 1, "diff", "--schema", "--accept", all),
                    "lending.books.title");
    cluster_stop(cluster, NULL);
}

Test(whole, chosen_tables_bring_only_what_they_need)
{
    struct library library = library_new(15);
    library.cluster->subscriptions = "[subscription orders]\nsource = east\ntarget = west\n"
                                     "tables = lending.members, lending.loans\n";
    cluster_write(library.cluster);
    cluster_start(library.cluster, NULL);
    cluster_wait(library.cluster);
    assert_same_rows(library.source, "TABLE lending.loans", library.target, "TABLE lending.loans");
    assert_value(
        library.target, "citext loans_member_fkey",
        "SELECT concat_ws(' ', to_regclass('lending.books'), to_regrole('librarian'),"
        " to_regtype('lending.binding'), (SELECT string_agg(extname, ' ')"
        " FROM pg_extension WHERE extname <> 'plpgsql'), (SELECT string_agg(DISTINCT conname, ' ')"
        " FROM pg_constraint WHERE contype = 'f'))");
    assert_value(library.target, "51 C1500",
                 "INSERT INTO lending.members (mail) VALUES ('')"
                 " RETURNING id || ' ' || card");
    cluster_command(library.cluster, 0, "diff", "--schema");
    cluster_stop(library.cluster, NULL);
}

Test(whole, sequences_never_fall_behind_the_rows)
{
    struct shop shop =
        shop_running_apart(ONE_PROCESS,
                           "CREATE SEQUENCE loose; CREATE SEQUENCE falling INCREMENT -1;"
                           "CREATE TABLE tickets (id serial PRIMARY KEY)",
                           "", "");
    sql_run(shop.source, "SELECT setval('loose', 41), nextval('falling'), nextval('falling')");
    cluster_wait(shop.cluster);
    assert_value(shop.target, "42 -3", "SELECT nextval('loose') || ' ' || nextval('falling')");
    sql_run(shop.source, "INSERT INTO tickets SELECT FROM generate_series(1, 500)");
    sql_await(shop.target, "SELECT count(*) = 500 FROM tickets");
    server_kill(shop.server);
    sql_await(shop.target, "SELECT last_value >= 500 FROM tickets_id_seq");
    cluster_stop(shop.cluster, NULL);
}

Test(whole, a_standby_that_catches_up_without_its_source_can_take_its_place)
{
    struct shop shop =
        shop_running_apart(OVER_SOCKETS, "CREATE TABLE tickets (id serial PRIMARY KEY)", "", "");
    struct cluster *cluster = shop.cluster;
    cluster_command(cluster, 0, "pause", "apply");
    sql_run(shop.source, "INSERT INTO tickets SELECT FROM generate_series(1, 40)");
    g_usleep(2 * G_USEC_PER_SEC);
    sql_run(shop.source, "INSERT INTO tickets SELECT FROM generate_series(1, 460)");
    for (int64_t start = g_get_monotonic_time();
         report_at(cluster_json(cluster, 0, "queue", "show", "receive-orders"),
                   "queues/0/transactions/1/position")[0] == '\0';)
        cr_assert(cluster_pause_within(start), "the second insert is never queued");
    cluster_kill(cluster, EAST(cluster));
    server_kill(shop.server);
    g_usleep(3 * G_USEC_PER_SEC);
    cluster_command(cluster, 0, "-n", "west", "resume");
    sql_await(shop.target, "SELECT last_value >= 500 FROM tickets_id_seq");

    cluster_stop(cluster, WEST(cluster));
    sql_run(shop.target, "SELECT setval('tickets_id_seq', 7)");
    cluster_command(cluster, 0, "-n", "west", "remove", "--yes");
    assert_value(shop.target, "501", "SELECT nextval('tickets_id_seq')");
}

/* ---- Managed servers ---- */

static const char service[] =
    "CREATE ROLE rdsadmin SUPERUSER; CREATE ROLE rds_superuser IN ROLE pg_monitor;"
    "CREATE ROLE %1$s LOGIN CREATEROLE CREATEDB REPLICATION IN ROLE rds_superuser;"
    "ALTER DATABASE app OWNER TO %1$s; CREATE EXTENSION pg_cron;"
    "GRANT USAGE ON SCHEMA cron TO %1$s; GRANT ALL ON ALL FUNCTIONS IN SCHEMA cron TO %1$s;"
    "GRANT SET ON PARAMETER session_replication_role TO %1$s";

static struct server *managed_server(const char *administrator, const char **database)
{
    struct server *server = server_new(.settings = STRINGS("shared_preload_libraries = pg_cron",
                                                           "cron.database_name = app"));
    sql_run(server_create_database(server, "app"), service, administrator);
    *database = text_of("%s user=%s", server_connection_string(server, "app"), administrator);
    return server;
}

Test(whole, between_managed_servers_with_no_superuser)
{
    const char *source = NULL;
    const char *target = NULL;
    managed_server("chief", &source);
    struct server *target_server = managed_server("boss", &target);
    sql_run(source, "CREATE ROLE web LOGIN PASSWORD 'hidden'; CREATE EXTENSION citext;"
                    "CREATE TABLE notes (id serial PRIMARY KEY, body citext);"
                    "INSERT INTO notes (body) VALUES ('a'); GRANT SELECT ON notes TO web, rdsadmin;"
                    "SELECT cron.schedule('purge', '0 0 30 2 *', 'DELETE FROM notes')");
    struct cluster *cluster = cluster_new(ONE_PROCESS, source, target);
    cluster->subscriptions = WHOLE_SUBSCRIPTION "owners = chief:boss\n";
    EAST(cluster)->settings = "log = pgoutput";
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    sql_run(source, "ALTER TABLE notes ADD seen bool; CREATE TABLE later AS SELECT 1 AS id;"
                    "INSERT INTO notes (body) VALUES ('b')");
    cluster_converge(cluster);
    const char *inside = server_connection_string(target_server, "app");
    assert_value(inside, "boss {boss=arwdDxt/boss,web=r/boss}",
                 "SELECT concat_ws(' ', relowner::regrole, relacl, to_regrole('chief')) FROM "
                 "pg_class WHERE relname = 'notes'");
    assert_value(inside, "purge f boss",
                 "SELECT concat_ws(' ', jobname, active, username) FROM cron.job");
    const char *notes = schemas_notes(cluster);
    assert_contains(notes, "web.password is hidden");
    assert_contains(notes, "purge is kept off");
    cluster_stop(cluster, NULL);
}
