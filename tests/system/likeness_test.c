/* Columns that have the same names and types on both sides, and would yet hold other values. */
#include "tests/system/shop.h"

static const struct {
    const char *source;
    const char *target;
    const char *columns;
    const char *message;
} unlike_types[] = {
    {"DOMAIN size AS numeric(10, 4)", "DOMAIN size AS numeric(10, 1)", "v size",
     "has public.size AS numeric(10,4), and the target public.size AS numeric(10,1)"},
    {"DOMAIN tally AS int8", "DOMAIN tally AS float8", "v tally[]", "public.tally AS bigint"},
    {"TYPE spot AS (lat float8, lon float8)", "TYPE spot AS (lon float8, lat float8)", "v spot",
     "the target public.spot AS (lon double precision, lat double precision)"},
    {"TYPE span AS RANGE (subtype = timestamp)", "TYPE span AS RANGE (subtype = timestamptz)",
     "v span_multirange", "RANGE (subtype = timestamp with time zone)"},
    {"DOMAIN deep AS time(6); CREATE TYPE nest AS (v deep[])",
     "DOMAIN deep AS time(0); CREATE TYPE nest AS (v deep[])", "v nest", "public.deep AS time(6)"},
    {"TYPE mood AS ENUM ('glad')", "DOMAIN mood AS int", "v mood", "has another kind of type"},
};

Test(likeness, check_looks_inside_types_and_expressions)
{
    struct shop shop = shop_new(ONE_PROCESS);
    for (size_t index = 0; index < G_N_ELEMENTS(unlike_types); index++) {
        sql_run(shop.source, "CREATE %s", unlike_types[index].source);
        sql_run(shop.target, "CREATE %s", unlike_types[index].target);
        shop_run_on_both(&shop,
                         text_of("CREATE TABLE t%zu (%s)", index, unlike_types[index].columns));
    }
    static const char sums[] =
        "CREATE TABLE sums (n int, v int GENERATED ALWAYS AS (n * %d) STORED);"
        "CREATE TABLE codes (v varchar(%d0))";
    sql_run(shop.source, sums, 5, 5);
    sql_run(shop.target, sums, 2, 2);
    const char *text = cluster_command(shop.cluster, 1, "check");
    for (size_t index = 0; index < G_N_ELEMENTS(unlike_types); index++)
        assert_contains(text, unlike_types[index].message);
    assert_contains(text, "The source has (n * 5), and the target (n * 2)");
    assert_contains(text, "varying(20) on the target, and character varying(50) on the source");
}

Test(likeness, a_restored_dump_is_alike_in_any_version_and_time_zone)
{
    require_postgresql(18);
    struct shop shop =
        shop_between(ONE_PROCESS, server_new(.version = 15),
                     server_new(.version = 18, .settings = STRINGS("timezone = 'Asia/Tokyo'")));
    static const char table[] =
        "CREATE TYPE pair AS (a int, %s b text); ALTER TYPE pair DROP ATTRIBUTE IF EXISTS gone;"
        "CREATE TABLE flags (id int PRIMARY KEY, code varchar(9), at timestamptz, held pair,"
        " flag bool GENERATED ALWAYS AS (%s) STORED)";
    sql_run(shop.source, table, "gone int,",
            "id BETWEEN 1 AND 9 AND code IN ('a', 'b') AND at > '2020-01-01 00:00+00'");
    sql_run(shop.target, table, "",
            sql_value(shop.source, "SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef"));
    sql_run(shop.source, "INSERT INTO flags VALUES (1, 'a', now(), (1, 'b'))");
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    assert_value(shop.target, "(1,b) true", "SELECT held || ' ' || flag FROM flags");
    cluster_stop(shop.cluster, NULL);
}

static void stop_until_repeated(const struct shop *shop, const char *sql, const char *cause)
{
    sql_run(shop->source, "%s", sql);
    shop_expect_stop(shop, cause, "alter the target's to match");
    sql_run(shop->target, "%s", sql);
    cluster_converge(shop->cluster);
}

static void alter_definitions(const struct shop *shop, bool published)
{
    stop_until_repeated(shop, "ALTER TABLE sums ALTER stored SET EXPRESSION AS (n * 3)",
                        "\"stored\" of public.sums is generated differently");
    if (!published) /* The server would refuse it. */
        stop_until_repeated(shop, "ALTER TABLE sums ALTER virtual SET EXPRESSION AS (n * 4)",
                            "\"virtual\" of public.sums is generated differently");
    stop_until_repeated(shop, "ALTER TYPE spot DROP ATTRIBUTE lat, ADD ATTRIBUTE height int",
                        "The source has public.spot AS (lon integer, height integer)");
    sql_run(shop->target,
            "SET timezone = 'Asia/Tokyo'; ALTER TABLE sums ALTER at TYPE timestamptz");
    sql_run(shop->source, "SET timezone = 'UTC'; ALTER TABLE sums ALTER at TYPE timestamptz");
    cluster_converge(shop->cluster);
}

static void add_column(const struct shop *shop, const char *target, const char *source)
{
    sql_run(shop->target, "%s", target);
    sql_run(shop->source, "%s", source);
    shop_trade(shop);
    cluster_converge(shop->cluster);
}

static void add_columns(const struct shop *shop)
{
    const char *version = sql_value(shop->target, "SELECT xmin FROM orders WHERE id = 50");
    add_column(shop, "ALTER TABLE orders ADD plain int", "ALTER TABLE orders ADD plain int");
    assert_value(shop->target, version, "SELECT xmin FROM orders WHERE id = 50");
    add_column(shop, "ALTER TABLE orders ADD own int; UPDATE orders SET own = 7 WHERE id = 50",
               "ALTER TABLE orders ADD own int");
    add_column(shop, "ALTER TABLE orders ADD late int; ALTER TABLE orders ALTER late SET DEFAULT 5",
               "INSERT INTO orders VALUES (-1, 0); ALTER TABLE orders ADD late int;"
               "ALTER TABLE orders ALTER late SET DEFAULT 5; INSERT INTO orders VALUES (-2, 0)");
    sql_run(shop->target, "CREATE DOMAIN tally AS float8; ALTER TABLE orders ADD tally tally");
    sql_run(shop->source, "CREATE DOMAIN tally AS int8; ALTER TABLE orders ADD tally tally;"
                          "UPDATE orders SET tally = 42");
    shop_expect_stop(shop, "public.tally AS bigint", "alter the target's to match");
    assert_value(shop->target, "0", "SELECT count(tally) FROM orders");
    sql_run(shop->target, "DROP DOMAIN tally CASCADE; CREATE DOMAIN tally AS int8;"
                          "ALTER TABLE orders ADD tally tally");
}

static void change_schema(const char *log)
{
    require_postgresql(18);
    struct server *server = server_new(.version = 18);
    struct shop shop = shop_between(ONE_PROCESS, server, server);
    EAST(shop.cluster)->settings = text_of("log = %s", log);
    shop_configure(&shop, "ddl = ignore\n");
    shop_run_on_both(&shop, "CREATE TYPE spot AS (lat int, lon int);"
                            "CREATE TABLE sums (n int PRIMARY KEY, at timestamp, spot spot,"
                            " stored int GENERATED ALWAYS AS (n * 2) STORED,"
                            " virtual int GENERATED ALWAYS AS (n * 2))");
    sql_run(shop.source, "INSERT INTO sums VALUES (1, '2020-01-01', (1, 2))");
    shop_start(&shop);
    if (!test_light())
        alter_definitions(&shop, strcmp(log, "pgoutput") == 0);
    add_columns(&shop);
    cluster_finish(shop.cluster);
}

Test(likeness, no_schema_change_leaves_other_values_on_the_target)
{
    change_schema("files");
}

Test(likeness, and_the_same_under_pgoutput)
{
    change_schema("pgoutput");
}
