/* Each mistake gets its cause and its fix, and after the fix nothing is missing. */
#include "store/control/schema.h"
#include "tests/system/pooler.h"
#include "tests/system/shop.h"

/* Neither `check` nor a first `run` gets past it. */
static void expect_refusal(const struct shop *shop, int status, const char *cause, const char *fix)
{
    const char *texts[] = {cluster_command(shop->cluster, status, "check"),
                           cluster_command(shop->cluster, status, "run", "--yes")};
    for (size_t index = 0; index < G_N_ELEMENTS(texts); index++) {
        assert_contains(texts[index], cause);
        assert_contains(texts[index], fix);
    }
}

static void expect_no_slot(const struct shop *shop)
{
    assert_value(shop->source, "0", "SELECT count(*) FROM pg_replication_slots");
}

static void start_and_finish(const struct shop *shop)
{
    cluster_command(shop->cluster, 0, "check");
    cluster_start(shop->cluster, NULL);
    cluster_wait(shop->cluster);
    shop_trade(shop);
    cluster_finish(shop->cluster);
}

/* Replicating has begun, and a change waits to be captured. */
static struct shop shop_paused(enum layout layout)
{
    struct shop shop = shop_running(layout);
    cluster_stop(shop.cluster, NULL);
    shop_trade(&shop);
    return shop;
}

Test(errors, a_mistyped_key_gets_its_file_line_and_nearest_name)
{
    struct cluster *cluster = cluster_without_databases();
    file_write(cluster->config_path, "[node east]\ndatabase = host=/nowhere\ndata_dri = east\n");
    const char *commands[] = {"check", "setup", "run", "status", "wait", "remove"};
    for (size_t index = 0; index < G_N_ELEMENTS(commands); index++) {
        const char *text = cluster_command(cluster, 2, commands[index]);
        assert_contains(text, "tailrace.conf:3");
        assert_contains(text, "`data_dri`");
        assert_contains(text, "did you mean `data_dir`");
    }
}

Test(errors, wal_level_too_low)
{
    struct server *server = server_new(.settings = STRINGS("wal_level = replica"));
    struct shop shop = shop_between(ONE_PROCESS, server, server);
    expect_refusal(&shop, 1, "wal_level is replica", "ALTER SYSTEM SET wal_level = logical");
    expect_no_slot(&shop);
    sql_run(shop.source, "ALTER SYSTEM SET wal_level = logical");
    server_restart(server);
    start_and_finish(&shop);
}

/* What is written meanwhile cannot be decoded, so the one wrong outcome is a `wait` that passes. */
Test(errors, wal_level_lowered_later_is_never_passed_over)
{
    struct shop shop = shop_running(ONE_PROCESS);
    sql_run(shop.source, "ALTER SYSTEM SET wal_level = replica");
    server_restart(shop.server);
    shop_expect_stop(&shop, "wal_level", "logical");
    shop_trade(&shop);
    sql_run(shop.source, "ALTER SYSTEM SET wal_level = logical");
    server_restart(shop.server);
    assert_contains(cluster_command(shop.cluster, 1, "wait", "--timeout", "30"), "wal_level");
    cluster_stop(shop.cluster, NULL);
    cluster_command(shop.cluster, 0, "remove", "--yes");
    sql_run(shop.target, "TRUNCATE orders");
    start_and_finish(&shop);
}

/* Runs the statements that the problems name, and returns their number. */
static unsigned follow_advice(const struct shop *shop, const json_t *problems)
{
    g_autoptr(GRegex) statement =
        g_regex_new("(GRANT (?!USAGE on)[^;]*? TO \\w+|ALTER ROLE \\w+ [A-Z]+|"
                    "ALTER TABLE .*? REPLICA IDENTITY \\w+)",
                    0, 0, NULL);
    unsigned count = 0;
    for (size_t index = 0; index < json_array_size(problems); index++) {
        const json_t *problem = json_array_get(problems, index);
        const char *message = report_at(problem, "message");
        bool at_source = g_str_equal(report_at(problem, "node"), "east");
        g_autoptr(GMatchInfo) match = NULL;
        cr_assert(g_regex_match(statement, message, 0, &match), "no fix in: %s", message);
        for (; g_match_info_matches(match); g_match_info_next(match, NULL), count++) {
            g_autofree char *sql = g_match_info_fetch(match, 0);
            sql_run(at_source ? shop->source : shop->target, "%s", sql);
        }
    }
    return count;
}

static void run_without_privileges(int version)
{
    require_postgresql(version);
    struct server *server = server_new(.version = version);
    struct shop shop = shop_between(ONE_PROCESS, server, server);
    shop_run_on_both(&shop, "CREATE TABLE visits (page text)");
    shop_run_on_both(&shop, "CREATE TABLE notes (line text)");
    sql_run(
        shop.source,
        "CREATE ROLE reader LOGIN; CREATE ROLE writer LOGIN; ALTER TABLE notes OWNER TO reader");
    EAST(shop.cluster)->database = text_of("%s user=reader", shop.source);
    WEST(shop.cluster)->database = text_of("%s user=writer", shop.target);
    EAST(shop.cluster)->settings = "log = files";
    cluster_write(shop.cluster);
    expect_refusal(&shop, 1, "lacks the privilege", "ALTER ROLE reader REPLICATION");
    expect_no_slot(&shop);
    json_t *report = cluster_json(shop.cluster, 1, "check");
    cr_assert_geq(follow_advice(&shop, json_object_get(report, "problems")), 6);
    start_and_finish(&shop);

    cluster_start(shop.cluster, NULL);
    sql_run(shop.target, "REVOKE UPDATE ON orders FROM writer");
    shop_trade(&shop);
    sql_run(shop.source, "INSERT INTO visits VALUES ('a'); TRUNCATE visits");
    shop_expect_stop(&shop, "role writer lacks privileges on public.orders", "GRANT SELECT");
    sql_run(shop.target, "GRANT UPDATE ON orders TO writer");
    cluster_finish(shop.cluster);
    sql_run(shop.source, "ALTER TABLE notes OWNER TO CURRENT_USER");
    assert_contains(cluster_command(shop.cluster, 0, "remove", "--yes"),
                    "have them run ALTER TABLE ONLY public.notes REPLICA IDENTITY DEFAULT;");
    expect_no_slot(&shop);
}

Test(errors, a_role_works_on_15_with_just_what_was_asked_for)
{
    run_without_privileges(15);
}

Test(errors, a_role_works_on_18_with_just_what_was_asked_for)
{
    run_without_privileges(18);
}

static const char *start_pooler(const struct shop *shop, const char *mode)
{
    const char *folder = scratch_path("%s", mode);
    child_make_postgres_folder(folder);
    const char *settings = scratch_write(
        text_of("%s.ini", mode),
        text_of("[databases]\n* = host=%s user=postgres\n[pgbouncer]\nunix_socket_dir = %s\n"
                "listen_port = 6432\nauth_type = any\npool_mode = %s\n",
                server_socket_folder(shop->server), folder, mode));
    child_check(.arguments = STRINGS("chmod", "644", settings));
    child_start(.arguments = STRINGS(POOLER_PROGRAM, settings), .as_postgres = true);
    const char *address = text_of("host=%s port=6432 user=postgres", folder);
    sql_await(text_of("%s dbname=shop", address), "SELECT true");
    return address;
}

Test(errors, a_connection_through_a_pooler)
{
    require_program(POOLER_PROGRAM);
    struct shop shop = shop_new(ONE_PROCESS);
    EAST(shop.cluster)->database = text_of("%s dbname=shop", start_pooler(&shop, "transaction"));
    cluster_write(shop.cluster);
    expect_refusal(&shop, 1, "node east goes through a connection pooler", "server itself");
    EAST(shop.cluster)->database = shop.source;
    WEST(shop.cluster)->database = text_of("%s dbname=copy", start_pooler(&shop, "session"));
    cluster_write(shop.cluster);
    expect_refusal(&shop, 1, "node west goes through a connection pooler", "server itself");
    expect_no_slot(&shop);
    WEST(shop.cluster)->database = shop.target;
    cluster_write(shop.cluster);
    start_and_finish(&shop);
}

static const struct {
    const char *cause, *fix, *mend;
} unfit_targets[] = {
    {"public.orders has no column \"note\"", "ALTER TABLE", "ALTER TABLE orders ADD note text"},
    {"public.orders already holds rows", "TRUNCATE public.orders",
     "DO 'BEGIN ASSERT (SELECT array_agg(id) FROM orders) = ARRAY[-1]; END'; TRUNCATE orders"},
};

static const char unfit_orders[] =
    "ALTER TABLE orders DROP note; INSERT INTO orders VALUES (-1, 0)";

Test(errors, an_unfit_target_is_refused_in_one_process)
{
    struct shop shop = shop_new(ONE_PROCESS);
    sql_run(shop.target, "%s", unfit_orders);
    for (size_t index = 0; index < G_N_ELEMENTS(unfit_targets); index++) {
        expect_refusal(&shop, 1, unfit_targets[index].cause, unfit_targets[index].fix);
        expect_no_slot(&shop);
        sql_run(shop.target, "%s", unfit_targets[index].mend);
    }
    start_and_finish(&shop);
}

/* A node by itself learns the source's tables only once it runs. */
Test(errors, an_unfit_target_waits_in_two_processes)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    sql_run(shop.target, "%s", unfit_orders);
    cluster_start(shop.cluster, NULL);
    for (size_t index = 0; index < G_N_ELEMENTS(unfit_targets); index++) {
        shop_expect_stop(&shop, unfit_targets[index].cause, unfit_targets[index].fix);
        assert_contains(cluster_command(shop.cluster, 1, "check"), unfit_targets[index].cause);
        shop_trade(&shop);
        sql_run(shop.target, "%s", unfit_targets[index].mend);
    }
    cluster_finish(shop.cluster);
}

Test(errors, a_target_table_or_column_that_goes_missing)
{
    struct shop shop = shop_running(ONE_PROCESS);
    sql_run(shop.target, "ALTER TABLE orders RENAME TO aside");
    shop_trade(&shop);
    shop_expect_stop(&shop, "public.orders is missing on the target", "create it there");
    sql_run(shop.target, "ALTER TABLE aside RENAME TO orders");
    cluster_converge(shop.cluster);
    sql_run(shop.target, "ALTER TABLE orders RENAME note TO aside");
    shop_trade(&shop);
    shop_expect_stop(&shop, unfit_targets[0].cause, unfit_targets[0].fix);
    sql_run(shop.target, "ALTER TABLE orders RENAME aside TO note");
    cluster_finish(shop.cluster);
}

Test(errors, a_wrong_key)
{
    struct shop shop = shop_paused(OVER_SOCKETS);
    struct cluster *cluster = shop.cluster;
    cluster_start(cluster, EAST(cluster));
    cluster_await(cluster, "nodes/0/state", "running");
    const char *right = cluster->key_file;
    cluster->key_file = scratch_path("other.key");
    cluster_write(cluster);
    assert_contains(cluster_command(cluster, 1, "check"), "other.key");
    cluster_command(cluster, 0, "keygen", cluster->key_file);
    cluster_start(cluster, WEST(cluster));
    shop_expect_stop(&shop, "has a different key", "key");
    cluster_stop(cluster, WEST(cluster));
    assert_value(shop.target, "100", "SELECT count(*) FROM orders");
    cluster->key_file = right;
    cluster_write(cluster);
    cluster_start(cluster, WEST(cluster));
    cluster_await(cluster, "links/0/state", "up");
    cluster_finish(cluster);
}

Test(errors, a_second_process_on_one_data_dir)
{
    struct shop shop = shop_running(OVER_SOCKETS);
    const char *text = cluster_command(shop.cluster, 1, "run", "west");
    assert_contains(text, text_of("in use by another Tailrace process (process id %d)",
                                  child_pid(WEST(shop.cluster)->process)));
    assert_contains(text, "stop that one first");
    assert_contains(cluster_command(shop.cluster, 1, "run"), "in use by another");
    assert_contains(cluster_command(shop.cluster, 1, "remove", "--yes"), "stop it first");
    cluster_command(shop.cluster, 0, "-n", "west", "status");
    shop_trade(&shop);
    cluster_finish(shop.cluster);
}

Test(errors, a_data_dir_of_another_database_or_node)
{
    struct shop shop = shop_paused(ONE_PROCESS);
    const char *other = server_create_database(shop.server, "other");
    for (unsigned index = 0; index < 2; index++) {
        struct cluster_node *node = &shop.cluster->nodes[index];
        const char *right = node->database;
        node->database = other;
        cluster_write(shop.cluster);
        expect_refusal(&shop, 1, "belongs to another database", "correct `database`");
        node->database = right;
    }
    struct cluster swapped = *shop.cluster;
    EAST(&swapped)->data_dir = WEST(shop.cluster)->data_dir;
    WEST(&swapped)->data_dir = EAST(shop.cluster)->data_dir;
    cluster_write(&swapped);
    expect_refusal(&shop, 1, "belongs to node west", "new, empty data_dir");
    assert_value(other, "", "SELECT to_regnamespace('tailrace')");
    cluster_write(shop.cluster);
    start_and_finish(&shop);
}

Test(errors, an_unknown_format_of_the_data_dir_or_a_queue)
{
    struct shop shop = shop_paused(ONE_PROCESS);
    const char *folders[] = {"east/state", "east/queues/send", "west/queues/receive-orders"};
    for (size_t index = 0; index < G_N_ELEMENTS(folders); index++) {
        const char *path = text_of("%s/%s/format", shop.cluster->folder, folders[index]);
        const char *known = file_text(path);
        file_write(path, "99");
        expect_refusal(&shop, 1, text_of("%s has format version 99", folders[index]),
                       "run the release");
        cluster_command(shop.cluster, 1, "remove", "--yes");
        cr_assert_str_eq(file_text(path), "99");
        file_write(path, known);
    }
    start_and_finish(&shop);
}

Test(errors, an_unknown_format_of_the_control_schema)
{
    struct shop shop = shop_paused(ONE_PROCESS);
    sql_run(shop.target, "UPDATE tailrace.format SET version = 99");
    assert_contains(cluster_command(shop.cluster, 1, "check"), "has format version 99");
    assert_contains(cluster_command(shop.cluster, 1, "remove", "--yes"), "has format version 99");
    cluster_start(shop.cluster, NULL);
    shop_expect_stop(&shop, "control schema has format version 99", "run the release");
    assert_value(shop.target, "100", "SELECT count(*) FROM orders");
    sql_run(shop.target, "UPDATE tailrace.format SET version = %d", CONTROL_SCHEMA_VERSION);
    cluster_finish(shop.cluster);
}

static void outlast_absent_databases(enum layout layout)
{
    struct server *servers[] = {server_new(), server_new()};
    struct shop shop = shop_between(layout, servers[0], servers[1]);
    for (int round = 0; round < 4; round++) {
        const char *absent = text_of("database of node %s", shop.cluster->nodes[round % 2].name);
        /* Each is away once before set-up has been done, and once in the flow. */
        server_stop(servers[round % 2]);
        if (round == 0) {
            server_stop(servers[1]);
            assert_contains(cluster_command(shop.cluster, 1, "check"), absent);
            cluster_start(shop.cluster, NULL);
        }
        cluster_await_problem(shop.cluster, "retrying", absent);
        cr_assert_str_eq(report_at(cluster_json(shop.cluster, 0, "status"), "healthy"), "false");
        assert_contains(cluster_command(shop.cluster, 0, "status"), absent);
        assert_contains(cluster_command(shop.cluster, 1, "wait", "--timeout", "0.2"), "timed out");
        server_start(servers[round % 2]);
        shop_trade(&shop);
        if (round > 0)
            cluster_converge(shop.cluster);
    }
    cluster_await(shop.cluster, "healthy", "true");
    cluster_finish(shop.cluster);
}

Test(errors, an_absent_database_is_retried_in_one_process)
{
    outlast_absent_databases(ONE_PROCESS);
}

Test(errors, an_absent_database_is_retried_in_two_processes)
{
    outlast_absent_databases(OVER_SOCKETS);
}

Test(errors, an_absent_peer_is_retried)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    struct cluster *cluster = shop.cluster;
    cluster_start(cluster, WEST(cluster));
    cluster_await_problem(cluster, "retrying", "east does not answer at");
    cluster_start(cluster, EAST(cluster));
    cluster_converge(cluster);
    cluster_kill(cluster, WEST(cluster));
    shop_trade(&shop);
    cluster_await_problem(cluster, "retrying", "west does not answer at");
    json_t *status = cluster_await(cluster, "links/0/state", "down");
    cr_assert_str_eq(report_at(status, "nodes/1/state"), "unreachable");
    assert_contains(cluster_command(cluster, 1, "wait", "--timeout", "0.2"), "west");
    cluster_start(cluster, WEST(cluster));
    cluster_await(cluster, "healthy", "true");
    cluster_finish(cluster);
}
