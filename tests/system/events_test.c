/* What a publication's messages say. */
#include "tests/system/cases.h"
#include "tests/system/events.h"

#define LARGE_VALUES                                               \
    "CREATE TABLE docs (id int PRIMARY KEY, hits int, body text);" \
    "ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;"            \
    "INSERT INTO docs VALUES (1, 0, repeat('x', 3000))"

static const char *const logs[] = {"log = files", "log = pgoutput"};

static const struct case_book book = {"rows.sql", .at_least = 25, .by_events = true};

Test(events, rebuild_the_first_share_of_the_cases)
{
    cases_run_share(&book, 0);
}

Test(events, rebuild_the_second_share_of_the_cases)
{
    cases_run_share(&book, 1);
}

Test(events, rebuild_the_third_share_of_the_cases)
{
    cases_run_share(&book, 2);
}

Test(events, rebuild_the_fourth_share_of_the_cases)
{
    cases_run_share(&book, 3);
}

static const char *members_of(json_t *object)
{
    GString *names = g_string_new(NULL);
    for (void *at = json_object_iter(object); at != NULL; at = json_object_iter_next(object, at))
        g_string_append_printf(names, "%s ", json_object_iter_key(at));
    return scratch_keep(g_string_free(names, FALSE));
}

Test(events, are_bare_envelopes_of_the_changes_by_default)
{
    struct shop shop = events_shop(FEED_TO_FILE);
    sql_run(shop.source, LARGE_VALUES);
    events_start(&shop);
    const char *xid =
        sql_value(shop.source, "INSERT INTO orders VALUES (201, 5, 'new'), (202, NULL, '');"
                               "SELECT pg_current_xact_id()");
    sql_run(shop.source,
            "UPDATE orders SET amount = 6 WHERE id = 201;"
            "UPDATE orders SET id = 203 WHERE id = 202; DELETE FROM orders WHERE id = 1;"
            "UPDATE docs SET hits = hits; TRUNCATE docs");
    cr_assert_str_eq(events_summary(&shop, 0),
                     "c orders null {'id':201,'amount':5,'note':'new'}\n"
                     "c orders null {'id':202,'amount':null,'note':''}\n"
                     "u orders null {'id':201,'amount':6,'note':'new'}\n"
                     "u orders {'id':202} {'id':203,'amount':null,'note':''}\n"
                     "d orders {'id':1} null\n"
                     "u docs null {'id':1,'hits':0,'body':'__debezium_unavailable_value'}\n"
                     "t docs null null\n");

    json_t *event = json_array_get(events_read(events_path(&shop)), 1);
    cr_assert_str_eq(members_of(event), "before after source transaction op ts_ms ts_us ts_ns ");
    cr_assert_str_eq(members_of(json_object_get(event, "source")),
                     "version connector name ts_ms snapshot db sequence ts_us ts_ns schema table "
                     "txId lsn xmin ");
    const char *const facts[][2] = {
        {"source/connector", "postgresql"},
        {"source/name", "feed"},
        {"source/snapshot", "false"},
        {"source/db", "shop"},
        {"source/schema", "public"},
        {"source/txId", xid},
        {"source/sequence", text_of("[\"%s\",\"2\"]", report_at(event, "source/lsn"))},
        {"source/ts_ns", text_of("%s000", report_at(event, "source/ts_us"))},
        {"source/ts_ms", text_of("%.13s", report_at(event, "source/ts_us"))},
        {"ts_ms", text_of("%.13s", report_at(event, "ts_us"))}};
    for (size_t index = 0; index < G_N_ELEMENTS(facts); index++)
        cr_assert_str_eq(report_at(event, facts[index][0]), facts[index][1], "%s", facts[index][0]);
    assert_value(shop.source, "t",
                 "SELECT %s BETWEEN extract(epoch FROM now()) * 1000 - 60000 AND %s",
                 report_at(event, "source/ts_ms"), report_at(event, "ts_ms"));

    const json_t *status = cluster_json(shop.cluster, 0, "status");
    cr_assert_str_eq(report_at(status, "publications/0/events"), "7");
    cr_assert_str_eq(report_at(status, "healthy"), "true");
    assert_contains(cluster_command(shop.cluster, 0, "status"), "publishing");
    cluster_stop(shop.cluster, NULL);
}

Test(events, can_have_before_values_or_only_the_changed_columns)
{
    static const struct {
        const char *settings;
        const char *events;
    } styles[] = {
        {"before_values = yes",
         "u docs {'id':1,'hits':0,'body':'long'} {'id':1,'hits':1,'body':'long'}\n"
         "d docs {'id':1,'hits':1,'body':'long'} null\n"},
        {"changed_only = yes", "u docs null {'id':1,'hits':1}\nd docs {'id':1} null\n"},
        {"changed_only = yes\nbefore_values = yes", "u docs {'id':1,'hits':0} {'id':1,'hits':1}\nd "
                                                    "docs {'id':1,'hits':1,'body':'long'} null\n"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(styles); index++) {
        struct shop shop = events_shop(text_of(FEED_TO_FILE "%s\n", styles[index].settings));
        sql_run(shop.source, LARGE_VALUES);
        events_start(&shop);
        sql_run(shop.source, "UPDATE docs SET hits = 1; DELETE FROM docs");
        g_autoptr(GString) summary = g_string_new(events_summary(&shop, 0));
        g_string_replace(summary, scratch_keep(g_strnfill(3000, 'x')), "long", 0);
        cr_assert_str_eq(summary->str, styles[index].events);
        cluster_stop(shop.cluster, NULL);
        cluster_command(shop.cluster, 0, "remove", "--yes");
        assert_value(shop.source, "d", "SELECT relreplident FROM pg_class WHERE relname = 'docs'");
    }
}

Test(events, pass_the_filters_of_subscriptions)
{
    struct shop shop = events_shop(
        FEED_TO_FILE "exclude = secrets\nsnapshot = initial\n"
                     "[table orders]\nfilter = amount > 99\ncolumns = id, amount AS total\n"
                     "into = sales.large\n");
    sql_run(shop.source, "CREATE TABLE secrets (id int PRIMARY KEY)");
    events_start(&shop);
    sql_run(shop.source, "INSERT INTO secrets VALUES (1); UPDATE orders SET note = 'unseen';"
                         "UPDATE orders SET amount = 500 WHERE id = 7;"
                         "UPDATE orders SET amount = 0 WHERE id IN (8, 100)");
    cr_assert_str_eq(events_summary(&shop, 0), "r large null {'id':100,'total':100}\n"
                                               "c large null {'id':7,'total':500}\n"
                                               "d large {'id':100,'total':100} null\n");
    cr_assert_str_eq(report_at(events_read(events_path(&shop)), "1/source/schema"), "sales");
    cluster_stop(shop.cluster, NULL);
}

Test(events, can_be_whole_transactions_in_parts_of_a_limited_size)
{
    struct shop shop = events_shop(FEED_TO_FILE "messages = transaction\nmessage_limit = 64kB\n");
    events_start(&shop);
    sql_run(shop.source,
            "DELETE FROM orders WHERE id < 3; UPDATE orders SET amount = 0 WHERE id = 3");
    sql_run(shop.source,
            "INSERT INTO orders SELECT g, g, 'bulk' FROM generate_series(1001, 9000) g");
    cluster_wait(shop.cluster);
    char **lines = events_lines(events_path(&shop));
    const json_t *messages = events_read(events_path(&shop));
    cr_assert_str_eq(report_at(messages, "0/events/2/op"), "u");
    cr_assert_str_eq(report_at(messages, "0/id"),
                     text_of("%s:%s", report_at(messages, "0/events/0/source/txId"),
                             report_at(messages, "0/events/0/source/lsn")));
    size_t rows = 0;
    for (size_t index = 0; lines[index] != NULL; index++) {
        const json_t *message = json_array_get(messages, index);
        cr_assert_leq(strlen(lines[index]), 64 << 10);
        cr_assert_eq(json_is_true(json_object_get(message, "first")), index <= 1);
        cr_assert_eq(json_is_true(json_object_get(message, "last")),
                     index == 0 || lines[index + 1] == NULL);
        cr_assert(index == 0 ||
                  strtoul(report_at(message, "events/0/after/id"), NULL, 10) == 998 + rows);
        rows += json_array_size(json_object_get(message, "events"));
    }
    cr_assert_eq(rows, 8003);
    cluster_stop(shop.cluster, NULL);
}

static const char *list_definitions(const json_t *messages)
{
    GString *list = g_string_new(NULL);
    for (size_t index = 0; index < json_array_size(messages); index++) {
        const json_t *message = json_array_get(messages, index);
        const json_t *change = json_array_get(json_object_get(message, "tableChanges"), 0);
        if (change != NULL)
            g_string_append_printf(
                list, "%s %s %zu, ", report_at(change, "type"), report_at(change, "id"),
                json_array_size(json_object_get(json_object_get(change, "table"), "columns")));
        else if (json_object_get(message, "op") != NULL)
            g_string_append_printf(list, "%s, ", report_at(message, "op"));
    }
    return scratch_keep(g_string_free(list, FALSE));
}

Test(events, can_come_with_schemas_and_heartbeats)
{
    struct shop shop = events_shop(FEED_TO_FILE "schema_messages = yes\nheartbeat_messages = 1s\n");
    events_start(&shop);
    sql_run(shop.source, "DELETE FROM orders WHERE id < 3");
    sql_run(shop.source,
            "ALTER TABLE orders ADD extra numeric(5, 2); DELETE FROM orders WHERE id = 3");
    sql_run(shop.source, "DROP TABLE orders");
    cluster_wait(shop.cluster);
    unsigned count = g_strv_length(events_lines(events_path(&shop)));
    for (int64_t start = g_get_monotonic_time();
         g_strv_length(events_lines(events_path(&shop))) < count + 2;)
        cr_assert(cluster_pause_within(start), "no heartbeat comes");
    cluster_stop(shop.cluster, NULL);
    const json_t *messages = events_read(events_path(&shop));
    cr_assert_str_eq(
        list_definitions(messages),
        "ALTER public.orders 3, d, d, ALTER public.orders 4, d, DROP public.orders 0, ");
    cr_assert_str_eq(members_of(json_array_get(messages, count)), "ts_ms ");
}

/* A target reloads such a table, and so is never sent its rows. */
Test(events, show_the_rows_of_tables_that_are_made_or_altered_with_them)
{
    for (size_t index = 0; index < G_N_ELEMENTS(logs); index++) {
        struct shop shop = shop_new(ONE_PROCESS);
        EAST(shop.cluster)->settings = logs[index];
        shop_configure(&shop, FEED_TO_FILE);
        events_start(&shop);
        sql_run(shop.source, "CREATE TABLE fresh AS SELECT 1 AS id");
        cr_assert_str_eq(events_summary(&shop, 0),
                         index == 0 ? "c fresh null {'id':1}\n"
                                    : "t fresh null null\nr fresh null {'id':1}\n");
        sql_run(shop.source, "UPDATE fresh SET id = 2");
        sql_run(shop.source, "ALTER TABLE orders ALTER amount TYPE bigint USING amount + 1;"
                             "UPDATE orders SET note = 'after' WHERE id = 1");
        cr_assert_str_eq(
            events_summary(&shop, 1 + (unsigned)index),
            "u fresh {'id':1} {'id':2}\nu orders null {'id':1,'amount':2,'note':'after'}\n");
        node_expect_log(EAST(shop.cluster), "which no event shows");
        cluster_finish(shop.cluster);
    }
}

Test(events, show_a_table_that_is_filled_before_it_comes_into_the_selection)
{
    struct shop shop = events_shop(FEED_TO_FILE "exclude = draft\n");
    events_start(&shop);
    sql_run(shop.source, "CREATE TABLE draft (id int PRIMARY KEY); INSERT INTO draft VALUES (1);"
                         "ALTER TABLE draft RENAME TO final");
    cr_assert_str_eq(events_summary(&shop, 0), "t final null null\nr final null {'id':1}\n");
    sql_run(shop.source, "CREATE TABLE next (id int PRIMARY KEY); INSERT INTO next VALUES (2);"
                         "DROP TABLE final; ALTER TABLE next RENAME TO final");
    cr_assert_str_eq(events_summary(&shop, 2),
                     "c next null {'id':2}\nt final null null\nr final null {'id':2}\n");
    sql_run(
        shop.source,
        "CREATE TABLE wide (id int PRIMARY KEY, body text);"
        "INSERT INTO wide SELECT 1, string_agg(md5(g::text), '') FROM generate_series(1, 999) g");
    cr_assert_eq(strlen(events_summary(&shop, 5)),
                 strlen("c wide null {'id':1,'body':''}\n") + 999 * 32);
    sql_run(shop.source,
            "BEGIN; CREATE TABLE draft (id int PRIMARY KEY); SAVEPOINT s;"
            "INSERT INTO draft VALUES (1); ROLLBACK TO s; INSERT INTO draft VALUES (2);"
            "ALTER TABLE draft RENAME TO last; COMMIT");
    cr_assert_str_eq(events_summary(&shop, 6), "t last null null\nr last null {'id':2}\n");
    cluster_stop(shop.cluster, NULL);
}

Test(events, hold_any_text_in_either_format)
{
    struct shop shop =
        events_shop(FEED_TO_FILE "schema_messages = yes\n"
                                 "[publication xml]\nsource = east\ntables = *\nformat = xml\n"
                                 "sink = file:xml\nschema_messages = yes\nheartbeat_messages = 1s\n"
                                 "[publication whole]\nsource = east\ntables = *\nformat = xml\n"
                                 "sink = file:whole\nmessages = transaction\n");
    static const char table[] = "U&\"<a>\"\"\\0001\\000A&_x0041_\"";
    sql_run(shop.source, "CREATE TABLE %1$s (%1$s text, sequence text)", table);
    events_start(&shop);
    sql_run(shop.source,
            "INSERT INTO %s SELECT text, '[\"1\",\"1\"]' FROM (SELECT chr(g) FROM "
            "generate_series(1, 160) g UNION ALL"
            " VALUES (E'a\\r\\n\\t]]>&amp;<\"\\\\'), (chr(65535)), (chr(8232) || chr(128512))) v "
            "(text)",
            table);
    cluster_wait(shop.cluster);
    cluster_stop(shop.cluster, NULL);
    cr_assert_eq(events_check_json(events_path(&shop)), 164);
    cr_assert_eq(events_check_xml(cluster_path(shop.cluster, "whole")), 1);
    cr_assert_geq(events_check_xml(cluster_path(shop.cluster, "xml")), 164);

    const json_t *events = events_read(events_path(&shop));
    for (size_t code = 1; code <= 160; code++) {
        const char *text = json_string_value(json_object_get(
            json_object_get(json_array_get(events, code), "after"), "<a>\"\001\n&_x0041_"));
        cr_assert_eq(g_utf8_get_char(text), code);
    }
    const char *const readings[][2] = {
        {"string(//*[161]/*/*[1])", "a\r\n\t]]>&amp;<\"\\\n"},
        {"string(/*/*[1]/*/*[1][@encoding='base64'])", "AQ==\n"},
        {"string(/*/*[1]/@table)", "<a>\"_x0001_\n&_x005F_x0041_\n"}};
    for (size_t index = 0; index < G_N_ELEMENTS(readings); index++)
        cr_assert_str_eq(child_check(.arguments = STRINGS("xmllint", "--xpath", readings[index][0],
                                                          cluster_path(shop.cluster, "whole"))),
                         readings[index][1]);
}

Test(events, are_in_utf8_whatever_the_source_is_in)
{
    struct shop shop = events_shop(FEED_TO_FILE "snapshot = initial\n");
    sql_run(shop.source, "CREATE DATABASE old ENCODING 'LATIN1' TEMPLATE template0");
    shop.source = EAST(shop.cluster)->database = server_connection_string(shop.server, "old");
    sql_run(shop.source, "CREATE TABLE U&\"gr\\00FC\\00DFe\" (id text PRIMARY KEY);"
                         "INSERT INTO U&\"gr\\00FC\\00DFe\" VALUES (U&'\\00E9')");
    events_start(&shop);
    sql_run(shop.source, "DELETE FROM U&\"gr\\00FC\\00DFe\"");
    cr_assert_str_eq(events_summary(&shop, 0),
                     "r grüße null {'id':'é'}\nd grüße {'id':'é'} null\n");
    cluster_stop(shop.cluster, NULL);
}
