/* The server is the oracle: it gives each value in binary, as text in UTC, and as text in a zone
 * whose old offsets have seconds. */
#include "dataplane/message/row.h"
#include "dataplane/value/type.h"
#include "tests/capture/codec/samples.h"
#include "tests/capture/events/column.h"

static void assert_same(const char *what, const char *ours, const char *expected)
{
    if (ours == NULL || expected == NULL || strcmp(ours, expected) != 0)
        cr_assert_fail("%s: %.300s is not %.300s", what, ours != NULL ? ours : "a refusal",
                       expected != NULL ? expected : "a refusal");
}

static void damage(struct event_value *value, GBytes *field, GRand *random)
{
    struct slice whole = field_value(slice_of_field(field));
    for (int round = 0; round < 8 && whole.size > 0 && whole.size < 4096; round++) {
        size_t at = g_rand_int(random) % (round % 2 == 0 ? whole.size : MIN(whole.size, 24));
        g_autofree uint8_t *bytes = g_memdup2(whole.bytes, whole.size);
        bytes[at] = g_rand_boolean(random) ? (uint8_t)g_rand_int(random)
                                           : whole.bytes[g_rand_int(random) % whole.size];
        g_autoptr(GBytes) damaged =
            field_of_bytes((struct slice){bytes, round < 2 ? at : whole.size},
                           field_is_text(slice_of_field(field)));
        g_free(json_of_field(value, damaged));
        g_free(text_of_field(value, damaged));
    }
}

static void check_values(const char *type, struct event_value *value, PGresult *const forms[3],
                         GRand *random)
{
    for (int row = 0; row < PQntuples(forms[0]); row++) {
        g_autofree char *first = NULL;
        for (size_t form = 0; form < 3 && !PQgetisnull(forms[0], row, 0); form++) {
            g_autoptr(GBytes) field = field_of_row(forms[form], row);
            g_autofree char *text = text_of_field(value, field);
            g_autofree char *json = json_of_field(value, field);
            first = form == 0 ? g_strdup(json) : first;
            assert_same(type, text, PQgetvalue(forms[0], row, 0));
            assert_same(type, json, first);
            if (form > 0 && random != NULL)
                damage(value, field, random);
        }
    }
}

static void check_table(struct source *source, const char *type, GRand *random)
{
    struct table *table = source_describe(source);
    PGresult *forms[3] = {source_values(source, true), source_values(source, false)};
    sql_session_run(source->session, "SET TimeZone = 'Asia/Kolkata'");
    forms[2] = source_values(source, true);
    sql_session_run(source->session, "SET TimeZone = UTC");
    const unsigned styles[] = {0, VALUES_DECIMAL_STRINGS | VALUES_EXACT};
    for (size_t style = 0; style < G_N_ELEMENTS(styles); style++) {
        struct event_value *value = event_value_new(table, 0, styles[style]);
        if (style == 0 || g_regex_match_simple("num|price|money|interval|time|bit", type, 0, 0))
            check_values(type, value, forms, random);
        event_value_free(value);
    }
    for (size_t form = 0; form < G_N_ELEMENTS(forms); form++)
        PQclear(forms[form]);
    table_release(table);
}

/* Each by itself, and then in an array. */
static void check_samples(struct source *source, const struct sample *samples, GRand *random)
{
    for (const struct sample *sample = samples; sample->type != NULL; sample++) {
        const char *type = sample->type;
        if (strstr(type, "COMPRESSION") != NULL)
            continue;
        sql_session_run(source->session,
                        "DROP TABLE IF EXISTS t; CREATE TABLE t (v %s);"
                        "INSERT INTO t SELECT column1::%s FROM (VALUES %s) edges;"
                        "DO $$ BEGIN FOR turn IN 1..%d LOOP INSERT INTO t VALUES ((%s)::%s);"
                        " END LOOP; END $$",
                        type, type, sample->edges, test_full() ? 1000 : 20, sample->random, type);
        check_table(source, type, random);
        if (strchr(type, '[') != NULL || g_strv_contains(STRINGS("int2vector", "oidvector"), type))
            continue;
        sql_session_run(source->session, "ALTER TABLE t ALTER v TYPE %s[] USING ARRAY[v, NULL::%s]",
                        type, type);
        check_table(source, type, random);
    }
}

static const struct sample more_samples[] = {
    {"timestamptz", "('294276-12-31 23:59:59.999999+00'), ('4714-11-24 00:00+00 BC')", "moment()",
     false},
    {"timestamptz(2)", "('2000-02-29 00:00:00.1+00')", "moment()", false},
    {"timestamp(3)", "('1969-12-31 23:59:59.999')", "moment()", false},
    {"time(0)", "('24:00')", "moment()", false},
    {"timetz", "('01:02:03-04:05:06'), ('00:00+00')", "zoned()", false},
    {"date", "('5874897-12-31'), ('0001-12-31 BC'), ('2100-03-01')", "moment()", false},
    {"interval", "('2562047788:00:54.775807'), ('-1 year 1 day -1 us')",
     "r(999) * '-1 h'::interval", false},
    {"numeric(60, 12)", "('NaN'), ('0')", "f()", false},
    {"numeric(30, -3)", "('0'), ('-500')", "big()", false},
    {"inet", "('::1.2.3.4'), ('::ffff:1.2.3.4'), ('::2'), ('1:0:0:2:0:0:0:3'), ('1:0:2::')",
     "address()", false},
    {"stamped", "('(,,,)')",
     "ROW(moment(), words(r(5)), ARRAY[tstzrange(moment(), NULL)],"
     " array_fill(moment(), '{2,2}', ARRAY[r(3), 1]))",
     false},
    {"hollow", "('()')", "ROW()", false},
    {0},
};

static void check_names(struct source *source)
{
    g_autoptr(PGresult) types = sql_session_query(
        source->session, "SELECT oid, typname, typarray FROM pg_type WHERE oid < 10000 AND"
                         " typtype IN ('b', 'r', 'm') AND typname !~ '^(_|reg)' AND typarray <> 0"
                         " AND typname NOT IN ('aclitem', 'gtsvector')");
    for (int row = 0; row < PQntuples(types); row++) {
        for (int column = 0; column <= 2; column += 2) {
            bool is_array;
            const char *name = value_type_name((uint32_t)pg_number(types, row, column), &is_array);
            assert_same("a built-in type", name, PQgetvalue(types, row, 1));
            cr_assert_eq(is_array, column == 2);
        }
    }
}

static void check_version(int version)
{
    require_postgresql(version);
    struct source source;
    source_open(&source, server_connection_string(server_new(.version = version), "postgres"));
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed());
    sql_session_run(
        source.session,
        "%s CREATE TYPE stamped AS (a timestamptz, b text, c tstzrange[],"
        " d timestamptz[]); CREATE TYPE hollow AS (); SELECT setseed(%u / 4294967296.0)",
        sample_definitions, test_seed());
    check_names(&source);
    check_samples(&source, scalar_samples, random);
    check_samples(&source, container_samples, random);
    check_samples(&source, extension_samples, random);
    check_samples(&source, more_samples, random);
    if (version >= 17) {
        require_pgvector(source.database.connection_string);
        sql_session_run(source.session, "%s", pgvector_definitions);
        check_samples(&source, pgvector_samples, random);
        check_samples(&source, samples_since_17, random);
    }
    pg_close(source.pg);
}

Test(event_values, read_as_15_prints_them_in_either_form)
{
    check_version(15);
}

Test(event_values, read_as_18_prints_them_in_either_form)
{
    check_version(18);
}

/* Powers of two have a lopsided interval, and round numbers may lie exactly on its end. */
Test(event_values, floats_have_the_digits_of_the_server)
{
    static const struct {
        const char *type;
        int least_two, most_two, least_ten, most_ten;
    } cases[] = {{"float8", -1074, 1023, -322, 305}, {"float4", -149, 127, -44, 35}};
    struct source source;
    source_open(&source, server_connection_string(server_new(), "postgres"));
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        sql_session_run(source.session,
                        "SELECT setseed(%u / 4294967296.0); DROP TABLE IF EXISTS t;"
                        "CREATE TABLE t (v %s); INSERT INTO t SELECT 2::float8 ^ n *"
                        " CASE k WHEN 0 THEN 1 ELSE 1 + random() * 0.99 END"
                        " FROM generate_series(%d, %d) n, generate_series(0, %d) k;"
                        "INSERT INTO t SELECT (k || 'e' || n)::float8"
                        " FROM generate_series(%d, %d) n, generate_series(1, 40) k",
                        test_seed(), cases[index].type, cases[index].least_two,
                        cases[index].most_two, test_full() ? 300 : 10, cases[index].least_ten,
                        cases[index].most_ten);
        check_table(&source, cases[index].type, NULL);
    }
    pg_close(source.pg);
}

Test(event_values, other_encodings_come_out_as_utf8)
{
    static const char *const cases[][4] = {
        {"LATIN1", "\\351\"\\377", "é\"ÿ", "\"é\\\"ÿ\""},
        {"EUC_JP", "\\306\\374a\\216\\261\\306\\374", "日aｱ日", "\"日aｱ日\""},
        {"WIN1252", "\\200\\201", "€\\x81", "\"€\\\\x81\""},
        {"SQL_ASCII", "\\303\\251\\351x", "é\\xe9x", "\"é\\\\xe9x\""},
    };
    struct server *server = server_new();
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        const char *const *row = cases[index];
        sql_run(server_connection_string(server, "postgres"),
                "CREATE DATABASE \"%s\" TEMPLATE template0 ENCODING '%s'", row[0], row[0]);
        struct source source;
        source_open(&source, server_connection_string(server, row[0]));
        sql_session_run(source.session,
                        "CREATE TYPE mood AS ENUM (E'%s'); CREATE TABLE t (v mood);"
                        "INSERT INTO t VALUES (E'%s')",
                        row[1], row[1]);
        struct table *table = source_describe(&source);
        struct event_value *value = event_value_new(table, 0, 0);
        for (int as_text = 0; as_text < 2; as_text++) {
            g_autoptr(PGresult) values = source_values(&source, as_text);
            g_autoptr(GBytes) field = field_of_row(values, 0);
            assert_same(row[0], scratch_keep(text_of_field(value, field)), row[2]);
            assert_same(row[0], scratch_keep(json_of_field(value, field)), row[3]);
        }
        struct buffer schema = {0};
        event_value_put_schema(value, true, &schema);
        put_u8(&schema, 0);
        assert_contains((char *)schema.bytes, row[3]);
        buffer_free(&schema);
        event_value_free(value);
        table_release(table);
        pg_close(source.pg);
    }
}

/* The WAL and loads give an xml column as it is stored, and pgoutput as it is printed. */
Test(event_values, stored_xml_reads_as_printed_xml)
{
    struct source source;
    source_open(&source, server_connection_string(server_new(), "postgres"));
    sql_session_run(source.session, "CREATE TABLE t (v xml); INSERT INTO t VALUES"
                                    " (E'<?xml version=\"1.0\" encoding=\"LATIN1\"?>\\n<a>é</a>'),"
                                    " (E'<?xml  version = ''1.0'' standalone=''yes'' ?>\\n<a/>'),"
                                    " ('<?xml version=\"1.1\"?><a/>'), ('<?xml-style a?><a/>')");
    struct table *table = source_describe(&source);
    struct event_value *value = event_value_new(table, 0, 0);
    PGresult *forms[3] = {source_values(&source, true), source_values(&source, false),
                          sql_session_query(source.session, "SELECT v::text FROM t ORDER BY ctid")};
    check_values("xml", value, forms, NULL);
    for (size_t form = 0; form < G_N_ELEMENTS(forms); form++)
        PQclear(forms[form]);
    event_value_free(value);
    table_release(table);
    pg_close(source.pg);
}
