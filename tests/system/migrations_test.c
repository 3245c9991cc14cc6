/* Schema changes that are made on the source alone. */
#include "tests/system/cases.h"
#include "tests/system/schemas.h"

static const struct case_book book = {"schema-changes.sql", "more_schema_changes.sql",
                                      .at_least = 32, .changes_schemas = true};

Test(migrations, first_share)
{
    cases_run_share(&book, 0);
}

Test(migrations, second_share)
{
    cases_run_share(&book, 1);
}

Test(migrations, third_share)
{
    cases_run_share(&book, 2);
}

Test(migrations, fourth_share)
{
    cases_run_share(&book, 3);
}

static struct cluster *follow_whole(const char *source, const char *target, const char *log)
{
    struct cluster *cluster = cluster_new(ONE_PROCESS, source, target);
    cluster->subscriptions = WHOLE_SUBSCRIPTION;
    EAST(cluster)->settings = text_of("log = %s", log);
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    return cluster;
}

/* ---- At random ---- */

static void alter_among_kills(struct cluster *cluster, PGconn *session, GRand *random)
{
    for (unsigned changes = 0; changes < (test_light() ? 25U : 50U);) {
        changes += sql_session_value(session, "SELECT dice.alter()")[0] == 't';
        g_usleep((gulong)g_rand_int_range(random, 0, 60) * 1000);
        if (g_rand_int_range(random, 0, 15) > 0)
            continue;
        if (EAST(cluster)->process != NULL)
            cluster_kill(cluster, NULL);
        if (g_rand_boolean(random))
            cluster_start(cluster, NULL);
    }
    if (EAST(cluster)->process == NULL)
        cluster_start(cluster, NULL);
}

static void alter_at_random(const char *log)
{
    require_postgresql(18);
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed() + g_str_hash(log));
    struct server *server = server_new(.version = g_rand_int_range(random, 15, 19));
    const char *source = server_create_database(server, "dice");
    sql_run(source, "%s", case_text("random_ddl.sql"));
    struct cluster *cluster =
        follow_whole(source, server_create_database(server_new(.version = 18), "dice"), log);
    PGconn *session = sql_connect(source);
    sql_session_run(session, "SELECT setseed(%f)", g_rand_double(random));
    for (unsigned round = 0; round < (test_full() ? 10U : 1U); round++) {
        struct child *writer = shop_keep_writing(
            server, source, 1, "SELECT dice.write(), dice.write(), dice.write(), dice.write();");
        alter_among_kills(cluster, session, random);
        pgbench_stop(writer, source);
        schemas_converge(cluster);
    }
    PQfinish(session);
    cluster_stop(cluster, NULL);
}

Test(migrations, at_random_among_writes_and_kills)
{
    alter_at_random("files");
}

Test(migrations, at_random_under_pgoutput)
{
    alter_at_random("pgoutput");
}

/* The target makes these in another order or by other steps, and passes those down too. */
Test(migrations, a_partition_keeps_only_what_its_parent_gave_it_on_the_source)
{
    struct server *server = server_new();
    const char *source = server_create_database(server, "source");
    sql_run(source, "CREATE TABLE t (id int PRIMARY KEY, v text DEFAULT 7) PARTITION BY RANGE (id);"
                    "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);"
                    "CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20);"
                    "INSERT INTO t VALUES (1, 'low'), (11, 'high')");
    struct cluster *cluster =
        follow_whole(source, server_create_database(server, "target"), "pgoutput");
    sql_run(source, "ALTER TABLE t ALTER v TYPE bigint USING length(v)");
    schemas_converge(cluster);
    cluster_stop(cluster, NULL);
    sql_run(source, "ALTER TABLE t DETACH PARTITION low; ALTER TABLE t ADD w int;"
                    "INSERT INTO t VALUES (12, 12, 12)");
    cluster_start(cluster, NULL);
    schemas_converge(cluster);
    cluster_stop(cluster, NULL);
}

/* The parent is loosened for its next row, while the target still has the partition attached. */
Test(migrations, a_detached_partition_keeps_what_its_parent_lost_afterwards)
{
    struct server *server = server_new();
    const char *source = server_create_database(server, "source");
    sql_run(source, "CREATE TABLE t (id int PRIMARY KEY, v varchar(3) NOT NULL CHECK (id <> 13),"
                    " CONSTRAINT pair UNIQUE (v, id)) PARTITION BY RANGE (id);"
                    "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);"
                    "CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20);"
                    "CREATE INDEX by_v ON t (v); INSERT INTO t VALUES (1, 'low'), (11, 'up')");
    struct cluster *cluster =
        follow_whole(source, server_create_database(server, "target"), "pgoutput");
    cluster_stop(cluster, NULL);
    sql_run(source, "ALTER TABLE t DETACH PARTITION low; DROP INDEX by_v;"
                    "ALTER TABLE t ALTER v TYPE text, ALTER v DROP NOT NULL, DROP CONSTRAINT pair,"
                    " DROP CONSTRAINT t_id_check; INSERT INTO t VALUES (12, 'longer'), (13, NULL)");
    cluster_start(cluster, NULL);
    schemas_converge(cluster);
    cluster_stop(cluster, NULL);
}

/* ---- Real tools ---- */

static void migrate(const struct server *server, const char *application, const char *migration)
{
    child_check(.arguments = STRINGS("/usr/bin/python3", "-B", "-m", "django", "migrate",
                                     "--settings=settings", application, migration),
                .environment = STRINGS("PYTHONPATH=" TAILRACE_SOURCE_DIR "/tests/cases/django",
                                       text_of("BLOG_HOST=%s", server_socket_folder(server))));
}

/* Each test of a tool has a round with Tailrace running, and one with it stopped. */
static void follow_django(const char *log)
{
    require_postgresql(18);
    struct server *server = server_new();
    struct server *target = server_new(.version = 18);
    struct cluster *cluster = follow_whole(server_create_database(server, "blog"),
                                           server_create_database(target, "blog"), log);
    migrate(server, "auth", "0004");
    migrate(server, "blog", "0001");
    cluster_wait(cluster);
    migrate(server, NULL, NULL);
    schemas_converge(cluster);
    assert_value(WEST(cluster)->database, "4851", "SELECT sum(stars) FROM blog_article");
    cluster_stop(cluster, NULL);
    migrate(server, "blog", "0001");
    migrate(server, "sites", "zero");
    migrate(server, NULL, NULL);
    cluster_start(cluster, NULL);
    schemas_converge(cluster);
    schemas_require_same_dump(cluster, target);
    cluster_stop(cluster, NULL);
}

static void maintain_partitions(const char *source, int days)
{
    sql_run(source,
            "INSERT INTO events SELECT now() + g * interval '5 hours', g"
            " FROM generate_series(-40, %d) g ON CONFLICT DO NOTHING",
            days * 5 + 20);
    sql_run(source, "CALL partman.partition_data_proc('public.events', p_wait := 0)");
    sql_run(source,
            "UPDATE partman.part_config SET premake = %d, retention = '%d days',"
            " retention_keep_table = %s",
            days, 8 - days, days < 5 ? "true" : "false");
    sql_run(source, "CALL partman.run_maintenance_proc()");
    sql_run(source, "UPDATE events SET weight = weight + 1");
}

static void follow_partman(const char *log)
{
    struct server *server = server_new();
    struct server *target = server_new();
    const char *source = server_create_database(server, "events");
    struct cluster *cluster = follow_whole(source, server_create_database(target, "events"), log);
    sql_run(source, "CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman;"
                    "CREATE TABLE events (at timestamptz PRIMARY KEY, weight int)"
                    " PARTITION BY RANGE (at); CREATE INDEX ON events (weight);"
                    "SELECT partman.create_parent('public.events', 'at', 'native', 'daily',"
                    " p_premake := 2)");
    maintain_partitions(source, 3);
    schemas_converge(cluster);
    cluster_stop(cluster, NULL);
    maintain_partitions(source, 6);
    cluster_start(cluster, NULL);
    schemas_converge(cluster);
    schemas_require_same_dump(cluster, target);
    assert_value(WEST(cluster)->database, "6", "SELECT premake FROM partman.part_config");
    assert_value(WEST(cluster)->database, "t",
                 "SELECT min(at) > now() - interval '4 days' FROM events");
    cluster_stop(cluster, NULL);
}

/* A sample has each tool under one kind of log. */
static void follow_tool(void (*follow)(const char *log), unsigned turn)
{
    static const char *const logs[] = {"files", "pgoutput"};
    for (unsigned index = 0; index < (test_full() ? 2U : 1U); index++)
        follow(logs[(test_seed() + turn + index) % 2]);
}

Test(migrations, of_a_django_project)
{
    follow_tool(follow_django, 1);
}

Test(migrations, of_pg_partman)
{
    follow_tool(follow_partman, 0);
}

/* ---- Policies ---- */

static void stop_for_changes(const char *log)
{
    struct shop shop =
        shop_running_apart(ONE_PROCESS, "SELECT", text_of("log = %s", log), "ddl = stop\n");
    static const char *const changes[] = {"ALTER TABLE orders ADD due date",
                                          "CREATE INDEX by_amount ON orders (amount)"};
    for (size_t index = 0; index < G_N_ELEMENTS(changes); index++) {
        sql_run(shop.source, "%s", changes[index]);
        shop_trade(&shop);
        cluster_command(shop.cluster, 1, "wait", "--timeout", "0.1");
        shop_expect_stop(&shop, "public.orders", index == 0 ? "ALTER TABLE" : "CREATE INDEX");
        sql_run(shop.target, "%s", changes[index]);
        schemas_converge(shop.cluster);
    }
    sql_run(shop.source, "DROP TABLE orders; CREATE TABLE other AS SELECT 1 AS id");
    /* `wait` may name the missing table instead. */
    assert_contains(cluster_await_problem(shop.cluster, "needs_operator", "DROP TABLE"),
                    "ddl = apply");
    cluster_command(shop.cluster, 1, "wait");
    assert_value(shop.target, "102", "SELECT count(*) FROM orders");
    shop.cluster->subscriptions =
        "[subscription orders]\nsource = east\ntarget = west\ntables = public.*\n";
    cluster_stop(shop.cluster, NULL);
    cluster_write(shop.cluster);
    cluster_start(shop.cluster, NULL);
    schemas_converge(shop.cluster);
    cluster_stop(shop.cluster, NULL);
}

Test(migrations, stop_waits_for_the_operator)
{
    follow_tool(stop_for_changes, 1);
}

Test(migrations, ignore_leaves_the_target_alone)
{
    struct shop shop = shop_running_apart(ONE_PROCESS, "CREATE TABLE old (id int PRIMARY KEY)", "",
                                          "ddl = ignore\n");
    sql_run(shop.source, "CREATE INDEX by_amount ON orders (amount); DROP TABLE old;"
                         "ALTER TABLE orders DROP note");
    shop_trade(&shop);
    cluster_wait(shop.cluster);
    assert_value(shop.target, "101 100 old",
                 "SELECT concat_ws(' ', count(*), count(note),"
                 " to_regclass('old'), to_regclass('by_amount')) FROM orders");
    const char *differences = cluster_command(shop.cluster, 1, "diff", "--schema");
    assert_contains(differences, "public.orders.by_amount");
    assert_contains(differences, "public.orders.note");
    cluster_stop(shop.cluster, NULL);
}

Test(migrations, ignore_drops_nothing_of_a_table_that_is_not_quite_made)
{
    struct shop shop = shop_new(ONE_PROCESS);
    sql_run(shop.target, "CREATE TABLE clash ()");
    sql_run(shop.source,
            "CREATE TABLE visits (id serial PRIMARY KEY, page text);"
            "CREATE INDEX clash ON visits (page); INSERT INTO visits VALUES (0, 'home')");
    shop_configure(&shop, "ddl = ignore\n");
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    assert_contains(schemas_notes(shop.cluster), "public.visits.clash");
    sql_run(shop.source,
            "ALTER TABLE visits DROP page; ALTER SEQUENCE visits_id_seq RENAME TO other;"
            "INSERT INTO visits SELECT FROM generate_series(1, 5)");
    cluster_wait(shop.cluster);
    sql_run(shop.source, "DROP TABLE visits");
    cluster_wait(shop.cluster);
    assert_value(shop.target, "home 6",
                 "SELECT max(page) || ' ' || nextval('visits_id_seq') FROM visits");
    cluster_stop(shop.cluster, NULL);
}

static void spare_the_users_own(const char *log)
{
    struct shop shop = shop_between(ONE_PROCESS, server_new(), server_new());
    sql_run(
        shop.target,
        "CREATE TABLE report (id int PRIMARY KEY, v text, note text);"
        "INSERT INTO report VALUES (1, 'word', 'precious'); SELECT lo_from_bytea(90000, 'mine')");
    shop.cluster = follow_whole(shop.source, shop.target, log);
    sql_run(shop.source, "CREATE TABLE report (id int PRIMARY KEY, v text, note text);"
                         "SELECT lo_from_bytea(90000, 'theirs')");
    shop_expect_stop(&shop, "already holds rows", "TRUNCATE");
    sql_run(shop.source, "ALTER TABLE report DROP note, ALTER v TYPE int USING v::int");
    cluster_command(shop.cluster, 1, "wait");
    sql_run(shop.source, "DROP TABLE report; SELECT lo_unlink(90000)");
    cluster_await(shop.cluster, "healthy", "true");
    cluster_wait(shop.cluster);
    assert_value(shop.target, "word precious mine",
                 "SELECT concat_ws(' ', v, note, encode(lo_get(90000), 'escape')) FROM report");
    cluster_stop(shop.cluster, NULL);
}

Test(migrations, what_the_target_had_under_the_same_name_is_spared)
{
    follow_tool(spare_the_users_own, 1);
}

Test(migrations, grants_outlast_owners_and_nothing_harmful_is_copied)
{
    struct shop shop = shop_between(ONE_PROCESS, server_new(), server_new());
    sql_run(shop.source,
            "CREATE ROLE first; CREATE ROLE second; CREATE ROLE reader; CREATE SCHEMA reader;"
            "CREATE TABLE reader.own (id int PRIMARY KEY); ALTER TABLE orders OWNER TO first;"
            "GRANT SELECT, SELECT (id) ON orders TO reader; CREATE FUNCTION raise() RETURNS trigger"
            " LANGUAGE plpgsql AS 'BEGIN NEW.amount = NEW.amount + 1; RETURN NEW; END';"
            "CREATE TRIGGER raise BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION raise();"
            "ALTER TABLE orders ENABLE ALWAYS TRIGGER raise;"
            "ALTER DATABASE shop SET session_preload_libraries = auto_explain");
    shop.cluster = follow_whole(shop.source, shop.target, "files");
    sql_run(shop.source,
            "ALTER TABLE orders OWNER TO second; GRANT UPDATE ON orders TO first;"
            "REVOKE SELECT ON orders FROM reader; GRANT SELECT (id) ON orders TO reader");
    shop_trade(&shop);
    cluster_converge(shop.cluster);
    assert_value(shop.target, "t",
                 "SELECT has_table_privilege('first', 'orders', 'UPDATE')"
                 " AND has_column_privilege('reader', 'orders', 'id', 'SELECT')"
                 " AND current_setting('session_preload_libraries') = ''");
    assert_contains(schemas_notes(shop.cluster), "public.orders.raise would act");
    assert_contains(schemas_notes(shop.cluster), "session_preload_libraries is not carried");
    sql_run(shop.target,
            "ALTER TABLE orders ENABLE ALWAYS TRIGGER raise; ALTER TABLE reader.own ADD v int");
    cluster_command(shop.cluster, 1, "diff", "--schema", "--accept", "database,reader");
    cluster_command(shop.cluster, 0, "diff", "--schema", "--accept", "database,reader.*");
    cluster_stop(shop.cluster, NULL);
}

Test(migrations, what_an_older_target_refuses_is_named_and_the_rows_go_on)
{
    require_postgresql(18);
    struct shop shop = shop_between(ONE_PROCESS, server_new(.version = 18), server_new());
    struct cluster *cluster = shop.cluster = follow_whole(shop.source, shop.target, "files");
    sql_run(
        shop.source,
        "CREATE VIEW any_order AS SELECT any_value(id) FROM orders;"
        "ALTER TABLE orders ADD CONSTRAINT documented CHECK (note IS NOT JSON ARRAY);"
        "CREATE TABLE tickets (id uuid PRIMARY KEY, n int, m int GENERATED ALWAYS AS (n) VIRTUAL)");
    shop_trade(&shop);
    sql_await(shop.target, "SELECT count(*) = 101 FROM orders");
    cluster_await_problem(cluster, "needs_operator", "public.tickets");
    const char *notes = schemas_notes(cluster);
    assert_contains(notes, "public.any_order is not carried over");
    assert_contains(notes, "public.orders.documented is not carried over");
    assert_contains(notes, "public.tickets is not carried over");
    shop_trade(&shop);
    sql_await(shop.target, "SELECT count(*) = 102 FROM orders");
    sql_run(shop.source, "DROP VIEW any_order; DROP TABLE tickets;"
                         "ALTER TABLE orders DROP CONSTRAINT documented");
    schemas_converge(cluster);
    cr_assert_str_empty(schemas_notes(cluster));
    cluster_stop(cluster, NULL);
}
