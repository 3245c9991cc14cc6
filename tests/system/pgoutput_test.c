/* What is particular to the pgoutput source: changes that its stream does not show, its
 * publication, and its slot. */
#include "tests/system/shop.h"

static struct shop open_shop(struct server *source, struct server *target, enum layout layout,
                             const char *settings)
{
    struct shop shop = shop_between(layout, source, target);
    EAST(shop.cluster)->settings = text_of("log = pgoutput\n%s", settings);
    cluster_write(shop.cluster);
    return shop;
}

static struct shop open_simple_shop(int version)
{
    require_postgresql(version);
    struct server *server = server_new(.version = version);
    return open_shop(server, server, ONE_PROCESS, "");
}

/* ---- Schema changes ---- */

static const char schema_sql[] =
    "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE pair AS (a mood, b int);"
    "CREATE DOMAIN pairs AS pair[]; CREATE TABLE moods (id int PRIMARY KEY, held pairs);"
    "CREATE TABLE stock (id int PRIMARY KEY, a int, b int); CREATE SCHEMA attic;"
    "CREATE TABLE days (id int PRIMARY KEY) PARTITION BY RANGE (id);"
    "CREATE TABLE early PARTITION OF days FOR VALUES FROM (0) TO (10);"
    "CREATE TABLE attic.late (id int PRIMARY KEY)";

/* The stream shows few of these, and none as what it is. */
static const struct {
    const char *target;
    const char *source;
} changes[] = {
    {"CREATE TABLE fresh (v text)", "CREATE TABLE fresh (v text); INSERT INTO fresh VALUES ('a'), "
                                    "('b'); UPDATE fresh SET v = 'c'"},
    {"ALTER TABLE stock ADD c int", "ALTER TABLE stock ADD c int DEFAULT 7"},
    {"ALTER TABLE stock ADD d float8", "ALTER TABLE stock ADD d float8 DEFAULT random()"},
    {NULL, "ALTER TABLE stock ALTER a TYPE int USING a * 2"},
    {NULL, "ALTER TABLE stock RENAME a TO x; ALTER TABLE stock RENAME b TO a;"
           "ALTER TABLE stock RENAME x TO b"},
    {NULL,
     "ALTER TYPE mood RENAME VALUE 'sad' TO 'x'; ALTER TYPE mood RENAME VALUE 'glad' TO 'sad';"
     "ALTER TYPE mood RENAME VALUE 'x' TO 'glad'"},
    {NULL, "ALTER TYPE pair DROP ATTRIBUTE b, ADD ATTRIBUTE b int"},
    {"ALTER TABLE days ATTACH PARTITION attic.late FOR VALUES FROM (10) TO (20)",
     "INSERT INTO attic.late VALUES (11);"
     "ALTER TABLE days ATTACH PARTITION attic.late FOR VALUES FROM (10) TO (20)"},
    /* These are undone before anybody can look. */
    {NULL,
     "ALTER TABLE stock ADD e int DEFAULT 1; UPDATE stock SET a = a + e; ALTER TABLE stock DROP e"},
    {NULL, "ALTER TABLE stock SET SCHEMA attic; UPDATE attic.stock SET b = b + 1;"
           "ALTER TABLE attic.stock SET SCHEMA public"},
    {NULL,
     "DO $$ DECLARE p text := (SELECT pubname FROM pg_publication); BEGIN"
     " EXECUTE format('ALTER PUBLICATION %I DROP TABLE stock', p); DELETE FROM stock WHERE id = 1;"
     " EXECUTE format('ALTER PUBLICATION %I ADD TABLE stock', p); END $$"},
    {NULL, "DO $$ BEGIN EXECUTE (SELECT format('ALTER PUBLICATION %I DROP TABLE stock', pubname)"
           " FROM pg_publication); END $$; DELETE FROM stock WHERE id = 2"},
};

static const char *orders_versions(const struct shop *shop)
{
    return sql_value(shop->target, "SELECT string_agg(DISTINCT xmin::text, ' ') FROM orders");
}

static void expect_detach_and_drop(const struct shop *shop)
{
    cluster_stop(shop->cluster, NULL);
    sql_run(shop->source, "ALTER TABLE days DETACH PARTITION early; INSERT INTO early VALUES (99)");
    cluster_start(shop->cluster, NULL);
    cluster_await_problem(shop->cluster, "needs_operator", "partition public.early");
    sql_run(shop->target, "ALTER TABLE days DETACH PARTITION early");
    cluster_await(shop->cluster, "healthy", "true");
    cluster_converge(shop->cluster);

    sql_run(shop->source, "INSERT INTO fresh VALUES ('last'); DROP TABLE fresh");
    cluster_wait(shop->cluster);
    assert_contains(node_log(EAST(shop->cluster)), "public.fresh is gone");
    assert_value(shop->target, "3", "SELECT count(*) FROM fresh");
    sql_run(shop->target, "DROP TABLE fresh");
}

/* A sample makes each change either live or from behind. */
static void run_schema_changes(int version, unsigned behind_parity)
{
    struct shop shop = open_simple_shop(version);
    shop_configure(&shop, "ddl = ignore\n");
    shop_run_on_both(&shop, schema_sql);
    sql_run(shop.source,
            "INSERT INTO moods VALUES (1, ARRAY[('sad', 5)::pair]);"
            "INSERT INTO stock SELECT g, g * 10, g * 100 FROM generate_series(1, 5) g");
    shop_start(&shop);
    const char *versions = orders_versions(&shop);
    for (size_t index = 0; index < G_N_ELEMENTS(changes); index++) {
        bool behind = index % 2 == behind_parity && !test_light();
        fprintf(stderr, "%s: %s\n", behind ? "behind" : "live", changes[index].source);
        if (behind)
            cluster_stop(shop.cluster, NULL);
        if (changes[index].target != NULL)
            sql_run(shop.target, "%s", changes[index].target);
        sql_run(shop.source, "%s", changes[index].source);
        if (behind)
            shop_start(&shop);
    }
    expect_detach_and_drop(&shop);

    shop_run_on_both(&shop, "ALTER TABLE orders ADD plain int; ALTER TYPE mood ADD VALUE 'new'");
    cluster_wait(shop.cluster);
    sql_run(shop.source, "VACUUM FULL");
    cluster_finish(shop.cluster);
    cr_assert_str_eq(orders_versions(&shop), versions, "orders was reloaded for nothing");
}

Test(pgoutput, schema_changes_are_noticed_before_wait_returns)
{
    run_schema_changes(test_seed() % 2 != 0 ? 18 : 15, test_seed() / 2 % 2);
    for (int version = 15; test_full() && version <= 18; version++)
        run_schema_changes(version, (unsigned)version % 2);
}

/* ---- Publications ---- */

static void expect_stop_until(const struct shop *shop, const char *cause, const char *fix)
{
    shop_trade(shop);
    cluster_command(shop->cluster, 1, "wait", "--timeout", "0.3");
    cluster_await_problem(shop->cluster, "needs_operator", cause);
    assert_contains(cluster_command(shop->cluster, 1, "check"), cause);
    if (strstr(cause, "filter") != NULL || strstr(cause, "not in the publication") != NULL) {
        cluster_await(shop->cluster, "subscriptions/0/tables/list/public.orders", "failed");
        cluster_await(shop->cluster, "nodes/0/capture/state", "capturing");
    } else if (strstr(cause, "leaves out") != NULL) {
        cluster_await(shop->cluster, "nodes/0/capture/state", "stopped");
    }
    sql_run(shop->source, "%s", fix);
    cluster_converge(shop->cluster);
}

Test(pgoutput, a_supplied_publication_and_slot_are_judged_and_left_alone)
{
    struct server *server = server_new();
    struct shop shop =
        open_shop(server, server, ONE_PROCESS, "publication = It's \"ours\"\nslot = theirs");
    EAST(shop.cluster)->database = text_of("%s user=reader", shop.source);
    cluster_write(shop.cluster);
    sql_run(shop.source, "CREATE ROLE reader LOGIN REPLICATION IN ROLE pg_read_all_data");
    const char *text = cluster_command(shop.cluster, 1, "check");
    assert_contains(text, "has no publication");
    assert_contains(text, "has no replication slot theirs");
#define OURS "PUBLICATION \"It's \"\"ours\"\"\" "
    sql_run(shop.source, "CREATE " OURS "FOR TABLE orders");
    sql_run(shop.source, "SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')");
    shop_start(&shop);

    static const char *const faults[][3] = {
        {"SET TABLE orders WHERE (id > 1)", "has a row filter", "SET TABLE orders"},
        {"SET (publish = 'insert')", "leaves out",
         "SET (publish = 'insert,update,delete,truncate')"},
        {"DROP TABLE orders", "is not in the publication", "ADD TABLES IN SCHEMA public"},
        {"SET (publish_via_partition_root)", "parent's name",
         "SET (publish_via_partition_root = 0)"},
        {"SET TABLE orders (id, note)", "or a column list", "SET TABLES IN SCHEMA public"},
    };
    size_t count = test_full() ? G_N_ELEMENTS(faults) : 3;
    for (size_t index = test_light() ? 2 : 0; index < count; index++) {
        sql_run(shop.source, "ALTER " OURS "%s", faults[index][0]);
        expect_stop_until(&shop, faults[index][1], text_of("ALTER " OURS "%s", faults[index][2]));
    }
    cluster_stop(shop.cluster, NULL);
    sql_run(shop.source, "ALTER TABLE orders SET UNLOGGED");
    shop_trade(&shop);
    sql_run(shop.source, "ALTER TABLE orders SET LOGGED");
    shop_start(&shop);
    cluster_stop(shop.cluster, NULL);
    assert_contains(cluster_command(shop.cluster, 0, "remove", "--yes"), "theirs is yours");
    assert_value(shop.source, "1 theirs",
                 "SELECT (SELECT count(*) FROM pg_publication) || ' ' || slot_name"
                 " FROM pg_replication_slots");
}

static void expect_unfit_tables_named(const struct shop *shop)
{
    struct cluster *cluster = shop->cluster;
    /* Published, the first would refuse the application's updates. Neither holds up the others. */
    shop_run_on_both(shop, "CREATE TABLE late (n int, twice int GENERATED ALWAYS AS (n * 2))");
    cluster_await_problem(cluster, "needs_operator", "generated column \"twice\"");
    sql_run(shop->source, "INSERT INTO late VALUES (1); UPDATE late SET n = 2;"
                          "ALTER TABLE late ADD PRIMARY KEY (n)");
    cluster_await_problem(cluster, "needs_operator", "only a role that owns the table");
    cluster_await(cluster, "subscriptions/0/tables/list/public.late", "failed");
    shop_trade(shop);
    sql_await(shop->target, "SELECT count(*) > %d FROM orders", SHOP_FIRST_ROWS);
    sql_run(shop->source, "CREATE ROLE other; ALTER TABLE late OWNER TO other");
    cluster_command(cluster, 1, "wait", "--timeout", "0.3");
    sql_run(shop->source, "GRANT other TO keeper");
}

Test(pgoutput, an_owner_with_replication_is_enough)
{
    struct shop shop = open_simple_shop(18);
    struct cluster *cluster = shop.cluster;
    EAST(cluster)->settings = "";
    EAST(cluster)->database = text_of("%s user=keeper", shop.source);
    cluster_write(cluster);
    sql_run(shop.target, "CREATE TABLE sums (n int, twice int)");
    sql_run(shop.source, "CREATE ROLE keeper LOGIN REPLICATION; ALTER TABLE orders OWNER TO keeper;"
                         "CREATE TABLE sums (n int, twice int GENERATED ALWAYS AS (n * 2) STORED);"
                         "ALTER TABLE sums OWNER TO keeper; REVOKE ALL ON FUNCTION pg_control_init"
                         " FROM PUBLIC");
    assert_contains(cluster_command(cluster, 1, "check"),
                    "GRANT CREATE ON DATABASE shop TO keeper");
    sql_run(shop.source, "GRANT CREATE ON DATABASE shop TO keeper");
    shop_start(&shop);
    cluster_await(cluster, "nodes/0/capture/log_reason",
                  "lacks the privilege to copy the catalogs");
    sql_run(shop.source, "INSERT INTO sums VALUES (1), (2); UPDATE sums SET n = 3 WHERE n = 1");
    cluster_converge(cluster);

    if (!test_light())
        expect_unfit_tables_named(&shop);
    cluster_finish(cluster);
    cluster_command(cluster, 0, "remove", "--yes");
    assert_value(
        shop.source, "0 0 d",
        "SELECT concat_ws(' ', (SELECT count(*) FROM pg_publication), (SELECT count(*) FROM"
        " pg_replication_slots), relreplident) FROM pg_class WHERE relname = 'sums'");
}

Test(pgoutput, a_new_table_that_is_in_use_is_waited_for_and_holds_up_no_other)
{
    struct shop shop = open_simple_shop(15);
    shop_run_on_both(&shop, "CREATE SCHEMA attic; CREATE TABLE attic.busy (n int)");
    shop_start(&shop);
    cluster_stop(shop.cluster, NULL);
    shop_run_on_both(&shop, "ALTER TABLE attic.busy SET SCHEMA public");
    PGconn *writer = sql_connect(shop.source);
    sql_session_run(writer, "BEGIN; INSERT INTO busy VALUES (1), (2)");
    shop_trade(&shop);
    cluster_start(shop.cluster, NULL);
    cluster_await_problem(shop.cluster, "retrying", "public.busy needs a replica identity");
    sql_await(shop.target, "SELECT count(*) > %d FROM orders", SHOP_FIRST_ROWS);
    sql_session_run(writer, "UPDATE busy SET n = 3 WHERE n = 1; COMMIT");
    PQfinish(writer);
    cluster_finish(shop.cluster);
}

Test(pgoutput, generated_columns_that_are_not_sent_are_never_taken_for_null)
{
    struct shop shop = open_simple_shop(15);
    sql_run(shop.source,
            "ALTER TABLE orders ADD twice int GENERATED ALWAYS AS (id * 2) STORED;"
            "CREATE TABLE keyed (n int, id int GENERATED ALWAYS AS (n) STORED PRIMARY KEY)");
    sql_run(shop.target, "ALTER TABLE orders ADD twice int; CREATE TABLE keyed (n int, id int)");
    const char *text = cluster_command(shop.cluster, 1, "check");
    assert_contains(text, "\"twice\" of public.orders is generated on the source only");
    assert_contains(text, "which is in the replica identity of public.keyed");
}

/* ---- The slot ---- */

static void await_slot_past_now(const struct shop *shop)
{
    const char *now = sql_value(shop->source, "SELECT pg_current_wal_insert_lsn()");
    sql_run(shop->source, "SELECT pg_logical_emit_message(true, 'other', '')");
    sql_await(shop->source,
              "SELECT confirmed_flush_lsn >= '%s' FROM pg_replication_slots WHERE NOT temporary",
              now);
}

static void expect_never_synchronous(const struct shop *shop)
{
    struct cluster *cluster = shop->cluster;
    sql_run(shop->source, "ALTER SYSTEM SET synchronous_standby_names = 'ANY 1 (real, \"*\")'");
    sql_run(shop->source, "ALTER SYSTEM SET synchronous_commit = local");
    server_restart(shop->server);
    cluster_await_problem(cluster, "needs_operator", "a synchronous standby");
    assert_contains(cluster_command(cluster, 1, "check"), "list the real standbys");
    assert_value(shop->source, "0",
                 "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'");
    sql_run(shop->source, "ALTER SYSTEM SET synchronous_standby_names = 'real'");
    sql_run(shop->source, "SELECT pg_reload_conf()");
    cluster_converge(cluster);
}

static void expect_reload(const struct shop *shop, const char *cause)
{
    cluster_start(shop->cluster, EAST(shop->cluster));
    cluster_converge(shop->cluster);
    assert_contains(node_log(EAST(shop->cluster)), cause);
    assert_contains(node_log(EAST(shop->cluster)), "every table needs a reload");
    cluster_stop(shop->cluster, EAST(shop->cluster));
    shop_trade(shop);
}

static void invalidate_slot(const struct shop *shop)
{
    sql_run(shop->source, "ALTER SYSTEM SET max_slot_wal_keep_size = 0");
    sql_run(shop->source, "SELECT pg_reload_conf()");
    while (!g_str_equal(sql_value(shop->source, "SELECT wal_status FROM pg_replication_slots"),
                        "lost"))
        sql_run(shop->source,
                "SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal(); CHECKPOINT");
    sql_run(shop->source, "ALTER SYSTEM RESET max_slot_wal_keep_size");
    sql_run(shop->source, "SELECT pg_reload_conf()");
}

Test(pgoutput, the_slot_follows_the_queue_and_one_that_is_moved_or_lost_costs_a_reload)
{
    struct server *server = server_new(.settings = STRINGS("wal_sender_timeout = 200ms"));
    struct shop shop = open_shop(server, server, OVER_SOCKETS, "");
    struct cluster *cluster = shop.cluster;
    shop_start(&shop);
    cluster_stop(cluster, WEST(cluster));
    shop_trade(&shop);
    await_slot_past_now(&shop);
    sql_run(shop.target, "CREATE TABLE elsewhere AS SELECT 1; DROP TABLE elsewhere");
    await_slot_past_now(&shop);
    cluster_start(cluster, WEST(cluster));

    if (!test_light())
        expect_never_synchronous(&shop);
    cluster_stop(cluster, EAST(cluster));
    shop_trade(&shop);
    sql_await(shop.source, "SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn())"
                           " IS NOT NULL FROM pg_replication_slots");
    expect_reload(&shop, "a logical slot cannot go back");
    invalidate_slot(&shop);
    expect_reload(&shop, "was invalidated");
    sql_await(shop.source,
              "SELECT pg_drop_replication_slot(slot_name) IS NOT NULL FROM pg_replication_slots");
    expect_reload(&shop, "is made again");
    cluster_stop(cluster, NULL);
}

/* The large ones exceed the spool's memory, the ring and the queue, and a repeat would show, since
 * the table has no key. */
Test(pgoutput, large_transactions_survive_a_full_queue_a_shutdown_and_kills)
{
    struct server *server = server_new();
    struct shop shop = open_shop(server, server_new(), OVER_SOCKETS, "queue_limit = 1MB");
    struct cluster *cluster = shop.cluster;
    shop_run_on_both(&shop, BULK_TABLE);
    shop_start(&shop);
    cluster_stop(cluster, WEST(cluster));
    static const char fill[] =
        "INSERT INTO bulk SELECT g, repeat('x', 1500) FROM generate_series(1, %d) g";
    sql_run(shop.source, fill, 1000);
    cluster_await(cluster, "nodes/0/capture/queue/full", "true");
    /* The first shutdown finds all read but not confirmed, and the second finds the stream unread.
     */
    shop_trade(&shop);
    cluster_await(cluster, "nodes/0/capture/rows", "1002");
    server_restart(server);
    sql_run(shop.source, fill, 7000);
    sql_run(shop.source, fill, 7000);
    sql_await(shop.source, "SELECT active FROM pg_replication_slots");
    if (test_full())
        server_restart(server);
    cluster_kill(cluster, EAST(cluster));
    cluster_start(cluster, NULL);
    sql_await(shop.target, "SELECT count(*) > 0 FROM bulk");
    sql_run(shop.source, "SELECT pg_terminate_backend(pid) FROM pg_stat_replication");
    cluster_finish(cluster);
    assert_value(shop.target, "15000", "SELECT count(*) FROM bulk");
}
