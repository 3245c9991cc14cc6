#include "dataplane/message/row.h"
#include "dataplane/value/text.h"
#include "tests/support/test.h"

static const char *shown(const char *type, struct slice value)
{
    const struct column column = {"v", {"pg_catalog", type}, -1, 0, 0, .recipe = NULL};
    struct table *table =
        table_new(&(struct table_shape){.name = {"s", "t"}, .columns = &column, .column_count = 1});
    struct buffer field = {0};
    put_be32(&field, (uint32_t)value.size);
    put_slice(&field, value);
    char *text = value_text(table, 0, buffer_slice(&field));
    buffer_free(&field);
    table_release(table);
    return scratch_keep(text);
}

/* Any part of a value must be safe to show, too. */
static void check_like_server(PGconn *session, const char *type, const char *literal)
{
    g_autofree char *sql = g_strdup_printf("SELECT $1::%s", type);
    PGresult *binary = PQexecParams(session, sql, 1, NULL, &literal, NULL, NULL, 1);
    PGresult *text = PQexecParams(session, sql, 1, NULL, &literal, NULL, NULL, 0);
    cr_assert_eq(PQntuples(binary), 1, "%s", PQerrorMessage(session));
    struct slice value = {(uint8_t *)PQgetvalue(binary, 0, 0), (size_t)PQgetlength(binary, 0, 0)};
    cr_assert_str_eq(shown(type, value), PQgetvalue(text, 0, 0), "%s is shown as %s, and not %s",
                     type, shown(type, value), PQgetvalue(text, 0, 0));
    while (value.size-- > 0)
        cr_assert(g_utf8_validate(shown(type, value), -1, NULL));
    PQclear(binary);
    PQclear(text);
}

Test(value_text, common_types_read_as_the_server_prints_them)
{
    static const char *const samples[] = {
        "int2|-32768|0",
        "int4|2147483647|-1",
        "int8|-9223372036854775808",
        "oid|4294967295",
        "float4|0.1|-Infinity|NaN|1e30",
        "float8|0.1|1.7976931348623157e308|-0|100",
        "numeric|0|0.00|-12345678.000900|0.00001|1e20|NaN|Infinity",
        "text||naïve 'x'",
        "jsonb|{\"a\": [1.50, null]}",
        "bytea|\\x00ff",
        "date|2026-12-30|0044-03-15 BC|infinity",
        "time|00:00|23:59:59.000001|24:00",
        "timestamp|1969-12-31 23:59:59.5|-infinity",
        "timestamptz|2026-12-30 01:02:03+05",
        "interval|0|1 year 2 mons -3 days 04:05:06.7|-1 day -00:00:01",
        "uuid|a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "inet|192.0.2.1|2001:db8::1/64",
        "cidr|192.0.2.1/32",
        "_int4|{}|{{1,2},{NULL,4}}",
        "_text|{\"\",\"null\",\"a b\",\"q\\\"\\\\\"}",
    };
    PGconn *session = sql_connect(server_connection_string(server_new(), "postgres"));
    sql_session_run(session, "SET TimeZone = UTC");
    for (size_t index = 0; index < G_N_ELEMENTS(samples); index++) {
        g_auto(GStrv) words = g_strsplit(samples[index], "|", -1);
        for (char **literal = words + 1; *literal != NULL; literal++)
            check_like_server(session, words[0], *literal);
    }
    PQfinish(session);
}

Test(value_text, other_values_are_plain_or_hex_and_long_ones_are_cut)
{
    cr_assert_str_eq(shown("bool", (struct slice){(uint8_t[]){1}, 1}), "true");
    cr_assert_str_eq(shown("mood", (struct slice){(const uint8_t *)"happy", 5}), "happy");
    cr_assert_str_eq(shown("point", (struct slice){(uint8_t[]){0, 1}, 2}), "\\x0001");
    g_autofree char *long_text = g_strnfill(VALUE_TEXT_LIMIT + 1, 'x');
    cr_assert_str_eq(shown("text", (struct slice){(uint8_t *)long_text, VALUE_TEXT_LIMIT + 1}) +
                         VALUE_TEXT_LIMIT,
                     "…");
}
