/* Extensions' types, types that only text can carry, and encodings, from end to end. */
#include "tests/system/shop.h"

static const char *const logs[] = {"files", "pgoutput"};

static struct shop open_shop(struct server *server, const char *log, const char *source_encoding,
                             const char *target_encoding)
{
    const char *encodings[] = {source_encoding, target_encoding};
    const char *databases[2];
    for (size_t side = 0; side < 2; side++) {
        const char *name = text_of("%s-%s-%s-%zu", log, source_encoding, target_encoding, side);
        sql_run(server_connection_string(server, "postgres"),
                "CREATE DATABASE \"%s\" ENCODING '%s' TEMPLATE template0", name, encodings[side]);
        databases[side] = server_connection_string(server, name);
    }
    struct shop shop = {server, databases[0], databases[1],
                        cluster_new(ONE_PROCESS, databases[0], databases[1])};
    EAST(shop.cluster)->settings = text_of("log = %s\n", log);
    cluster_write(shop.cluster);
    return shop;
}

static void close_shop(const struct shop *shop)
{
    cr_assert(g_utf8_validate(node_log(EAST(shop->cluster)), -1, NULL));
    cluster_stop(shop->cluster, NULL);
    cluster_command(shop->cluster, 0, "remove", "--yes");
}

static void check_extensions(struct server *server, const char *log)
{
    struct shop shop = open_shop(server, log, "UTF8", "UTF8");
    static const char fill_early[] =
        "INSERT INTO early SELECT 'Key' || n, ARRAY[hstore('k', n::text), NULL], ('a & (b & c' || n"
        " || ')')::tsquery, '1 2', '<?xml version=\"1.0\"?><a/>' FROM generate_series(%d, %d) n;"
        "INSERT INTO early VALUES ('empty%d', '{}', '', '', '')";
    shop_run_on_both(&shop,
                     "CREATE EXTENSION citext; CREATE EXTENSION hstore;"
                     "CREATE TABLE early (id citext, h hstore[], q tsquery, v int2vector, x xml);"
                     "ALTER TABLE early REPLICA IDENTITY FULL");
    sql_run(shop.source, fill_early, 1, 5, 1);
    shop_start(&shop);

    sql_run(shop.source, fill_early, 6, 9, 2);
    sql_run(shop.source, "UPDATE early SET id = upper(id)");
    shop_run_on_both(
        &shop,
        "CREATE SCHEMA far; CREATE EXTENSION ltree SCHEMA far;"
        "CREATE DOMAIN route AS far.ltree;"
        "CREATE TABLE live (id route PRIMARY KEY, q far.lquery, t far.ltxtquery, j jsonpath)");
    sql_run(shop.source,
            "INSERT INTO live VALUES ('a.b', 'a.*{1,2}', 'a & !b', '$.a[*] ? (@ > 1)')");
    cluster_converge(shop.cluster);

    cluster_stop(shop.cluster, NULL);
    shop_run_on_both(&shop, "CREATE EXTENSION vector SCHEMA far;"
                            "CREATE TYPE both_ways AS (h far.halfvec, s far.sparsevec[]);"
                            "ALTER TABLE live ADD v far.vector(2000), ADD b both_ways");
    sql_run(
        shop.source,
        "DO $$ BEGIN EXECUTE format('CREATE FUNCTION toasted() RETURNS text LANGUAGE sql AS %%L',"
        " (SELECT 'SELECT ' || quote_literal(string_agg(md5(n::text), '')) FROM generate_series(1, "
        "900) n)); END $$");
    sql_run(shop.source, "VACUUM FULL pg_proc");
    sql_run(shop.source,
            "INSERT INTO live (id, v, b) SELECT ('n.' || n)::far.ltree, ARRAY(SELECT random() FROM"
            " generate_series(1, 2000)), ROW('[1,0.5]', ARRAY['{2:1}/9'::far.sparsevec])::both_ways"
            " FROM generate_series(1, 3) n; UPDATE live SET j = '$'; DELETE FROM live WHERE "
            "id::text = 'n.2'");
    shop_start(&shop);
    /* The output function, which pgoutput calls, drops the declaration from rows that it sends. */
    assert_value(shop.target, g_str_equal(log, "files") ? "9" : "5",
                 "SELECT count(*) FROM early WHERE x::text LIKE '<?xml%%'");
    close_shop(&shop);
}

Test(types, extensions_created_before_during_and_between_runs)
{
    require_postgresql(18);
    struct server *server = server_new(.version = 18);
    require_pgvector(server_connection_string(server, "postgres"));
    for (size_t log = 0; log < (test_light() ? 1 : G_N_ELEMENTS(logs)); log++)
        check_extensions(server, logs[log]);
}

/* The source's own settings would print these values inexactly, or so as to be misread. */
Test(types, those_without_a_codec_are_loaded_and_followed_as_text)
{
    struct shop shop = open_shop(server_new(), "auto", "UTF8", "UTF8");
    shop_run_on_both(&shop,
                     "CREATE EXTENSION seg; CREATE TABLE odd (c regclass, a aclitem[], s seg,"
                     " f float8, d date, i interval, t text)");
    sql_run(shop.source, "ALTER DATABASE \"auto-UTF8-UTF8-0\" SET extra_float_digits = -5;"
                         "ALTER DATABASE \"auto-UTF8-UTF8-0\" SET DateStyle = 'SQL, DMY';"
                         "ALTER DATABASE \"auto-UTF8-UTF8-0\" SET IntervalStyle = sql_standard");
    static const char fill_odd[] =
        "INSERT INTO odd SELECT 'odd', '{postgres=r/postgres}', '1 .. 2', 0.1::float8 + 0.2,"
        " '2001-02-03', make_interval(days => -1, hours => -2), E'a\\t\\\\.\\n' FROM "
        "generate_series(1, 3)";
    sql_run(shop.source, fill_odd);
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    sql_run(shop.source, "%s; DELETE FROM odd WHERE ctid = '(0,1)'", fill_odd);
    cluster_wait(shop.cluster);
    assert_value(
        shop.target, "5",
        "SELECT count(*) FROM odd WHERE c = 'odd'::regclass AND a::text = '{postgres=r/postgres}'"
        " AND s = '1 .. 2' AND f = 0.1::float8 + 0.2 AND d = '2001-02-03'"
        " AND i::text = '-1 days -02:00:00' AND t = E'a\\t\\\\.\\n'");
    close_shop(&shop);
}

/* A pair of encodings, a name and a value that both can hold, and the value's bytes on the target.
 * The value is an SQL string for the source. */
struct pairing {
    const char *source, *target, *name, *value, *arrived;
};

/* In the target's bytes: every column of a row, whether it was loaded, sent in a set or alone. */
static void require_values(const struct shop *shop, const struct pairing *pairing, int count)
{
    const char *name = pairing->name;
    const char *query =
        text_of("SELECT count(*) FROM \"s%s\".\"t%s\", unnest(ARRAY[left(id, -1), \"c%s\"[1],"
                " j ->> 'k', (p).a]) v WHERE encode(textsend_raw(v), 'hex') = '%s'"
                " AND e::text = '%s' AND x::text = '<a>%s</a>'",
                name, name, name, pairing->arrived, name, name);
    cluster_wait(shop->cluster);
    assert_value(shop->target, text_of("%d", 4 * count), "%s", query);
}

static void fill(const struct shop *shop, const struct pairing *pairing, int first, int last)
{
    const char *name = pairing->name;
    sql_run(shop->source,
            "INSERT INTO \"s%s\".\"t%s\" SELECT v || n, ARRAY[v], jsonb_build_object('k', v),"
            " ROW(v)::holder, '%s', '<a>%s</a>' FROM generate_series(%d, %d) n, (VALUES (%s)) w(v);"
            "INSERT INTO plain SELECT %s FROM generate_series(%d, %d)",
            name, name, name, name, first, last, pairing->value, pairing->value, first, last);
}

static struct shop check_pairing(struct server *server, const char *log,
                                 const struct pairing *pairing)
{
    fprintf(stderr, "%s to %s by %s\n", pairing->source, pairing->target, log);
    struct shop shop = open_shop(server, log, pairing->source, pairing->target);
    const char *name = pairing->name;
    shop.cluster->subscriptions = text_of(
        "[subscription orders]\nsource = east\ntarget = west\ntables = public.*, \"s%s\".\"t%s\"\n",
        name, name);
    cluster_write(shop.cluster);
    shop_run_on_both(
        &shop,
        text_of("CREATE SCHEMA \"s%s\"; CREATE TYPE \"e%s\" AS ENUM ('%s'); CREATE TYPE holder AS "
                "(a text);"
                "CREATE TABLE \"s%s\".\"t%s\" (id text PRIMARY KEY, \"c%s\" text[], j jsonb, p "
                "holder, e \"e%s\", x xml);"
                "CREATE TABLE plain (v text); CREATE FUNCTION textsend_raw(v text) RETURNS bytea"
                " RETURN convert_to(v, getdatabaseencoding())",
                name, name, name, name, name, name, name));
    shop_run_on_both(
        &shop, text_of("CREATE SEQUENCE \"s%s\".q OWNED BY \"s%s\".\"t%s\".id", name, name, name));
    fill(&shop, pairing, 1, 2);
    cluster_start(shop.cluster, NULL);
    require_values(&shop, pairing, 2);
    fill(&shop, pairing, 3, 6);
    sql_run(shop.source,
            "UPDATE \"s%s\".\"t%s\" SET id = left(id, -1) || 9 WHERE id LIKE '%%1';"
            "DELETE FROM \"s%s\".\"t%s\" WHERE id LIKE '%%2';"
            "DELETE FROM plain WHERE ctid = '(0,1)'",
            name, name, name, name);
    sql_run(shop.source, "SELECT setval('\"s%s\".q', 41)", name);
    require_values(&shop, pairing, 5);
    assert_value(shop.target, "41", "SELECT last_value FROM \"s%s\".q", name);
    assert_value(shop.target, "5", "SELECT count(*) FROM plain WHERE textsend_raw(v) = '\\x%s'",
                 pairing->arrived);
    sql_run(shop.source, "TRUNCATE \"s%s\".\"t%s\"", name, name);
    fill(&shop, pairing, 1, 1);
    require_values(&shop, pairing, 1);
    return shop;
}

Test(encodings, text_is_copied_or_converted_as_the_server_would)
{
    static const struct pairing pairings[] = {
        /* 0x81 has no Unicode equivalent, and 0xADF0 comes back from Unicode as 0xA2E2. */
        {"WIN1252", "WIN1252", "€é", "E'\\x81\\x80\"'", "818022"},
        {"EUC_JP", "EUC_JP", "表～", "E'\\xad\\xf0'", "adf0"},
        {"SQL_ASCII", "SQL_ASCII", "é", "E'\\xff\\xc3'", "ffc3"},
        {"LATIN1", "UTF8", "é", "'ÿ'", "c3bf"},
        {"EUC_JP", "UTF8", "表", "'あ'", "e38182"},
        {"WIN1251", "KOI8R", "я", "'ж'", "d6"},
        {"SQL_ASCII", "UTF8", "é", "'é'", "c3a9"},
    };
    struct server *server = server_new();
    size_t count = test_full() ? G_N_ELEMENTS(pairings) : 4;
    for (size_t index = 0; index < count; index++) {
        for (size_t log = 0; log < G_N_ELEMENTS(logs); log++) {
            if (test_light() && (index + log) % 2 != 0)
                continue;
            struct shop shop = check_pairing(server, logs[log], &pairings[index]);
            close_shop(&shop);
        }
    }
}

Test(encodings, a_character_that_the_target_cannot_hold_stops_apply)
{
    struct server *server = server_new();
    struct shop shop =
        check_pairing(server, "files", &(struct pairing){"UTF8", "LATIN1", "é", "'ÿ'", "ff"});
    assert_contains(cluster_command(shop.cluster, 0, "check"), "no equivalent in the target's");
    sql_run(shop.source, "INSERT INTO \"sé\".\"té\" (id) VALUES ('€')");
    shop_expect_stop(&shop, "an insert into \"sé\".\"té\"", "the target's encoding cannot hold");
    assert_value(shop.target, "\"sé\".\"té\"", "SELECT table_name FROM tailrace.exceptions");
    close_shop(&shop);

    shop = open_shop(server, "files", "WIN1252", "UTF8");
    shop_run_on_both(&shop, "CREATE TABLE odd (v text PRIMARY KEY)");
    sql_run(shop.source, "INSERT INTO odd VALUES (E'\\x81')");
    cluster_start(shop.cluster, NULL);
    assert_contains(cluster_await_problem(shop.cluster, "needs_operator", "has no equivalent"),
                    "public.odd");
    close_shop(&shop);

    shop = open_shop(server, "files", "LATIN1", "EUC_JP");
    shop_run_on_both(&shop, "CREATE TABLE t (id int PRIMARY KEY)");
    assert_contains(cluster_command(shop.cluster, 1, "check"),
                    "cannot convert the source's encoding");
}

/* Neither the name nor the key is UTF-8, yet all that reports on them is. */
Test(encodings, reports_stay_valid_whatever_bytes_a_database_holds)
{
    struct server *server = server_new();
    struct shop shop = open_shop(server, "files", "SQL_ASCII", "SQL_ASCII");
    static const char run[] = "DO $$ BEGIN EXECUTE format('%s', E'caf\\xe9'); END $$";
    shop_run_on_both(&shop, text_of(run, "CREATE TABLE %I (%1$I text)"));
    sql_run(shop.source, run, "INSERT INTO %I VALUES (%1$L)");
    assert_contains(report_at(cluster_json(shop.cluster, 0, "check"), "changes"), "caf\\\\xe9");
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    sql_run(shop.target, run, "DELETE FROM %I");
    sql_run(shop.source, run, "DELETE FROM %I");
    shop_expect_stop(&shop, "public.\"caf\\xe9\"", "put the row back");
    assert_contains(sql_value(shop.target, "SELECT message FROM tailrace.exceptions"), "Key (caf");
    close_shop(&shop);

    shop = open_shop(server, "files", "LATIN1", "LATIN1");
    shop_run_on_both(&shop, "CREATE TABLE t (é text PRIMARY KEY)");
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    sql_run(shop.target, "INSERT INTO t VALUES ('ÿ')");
    sql_run(shop.source, "INSERT INTO t VALUES ('ÿ')");
    cluster_await_problem(shop.cluster, "needs_operator", "=(ÿ) already exists");
    sql_await(shop.target, "SELECT message LIKE '%%(ÿ)%%' FROM tailrace.exceptions");
    close_shop(&shop);
}
