/* What each type looks like in an event. In the expected JSON, ' stands for ". */
#include "dataplane/message/row.h"
#include "tests/capture/events/column.h"

struct example {
    const char *type;
    const char *literal; /* NULL for an unchanged value. */
    const char *json;
    const char *schema; /* NULL if it is not checked. */
};

static const struct example precise_examples[] = {
    {"bool", "t", "true", "'type':'boolean','optional':false"},
    {"bit(1)", "0", "false", "'type':'boolean','optional':false"},
    {"bit(10)", "1000000011", "'AwI='",
     "'type':'bytes','optional':false,'name':'io.debezium.data.Bits','version':1,'parameters':{'"
     "length':'10'}"},
    {"varbit", "0010", "'Ag=='",
     "'type':'bytes','optional':false,'name':'io.debezium.data.Bits','version':1,'parameters':{'"
     "length':'2147483647'}"},
    {"int2", "-32768", "-32768", "'type':'int16','optional':false"},
    {"int4", "7", "7", "'type':'int32','optional':false"},
    {"int8", "9007199254740993", "9007199254740993", "'type':'int64','optional':false"},
    {"oid", "4294967295", "4294967295", "'type':'int64','optional':false"},
    {"float4", "0.1", "0.1", "'type':'float','optional':false"},
    {"float8", "-0", "-0.0", "'type':'double','optional':false"},
    {"float8", "1e300", "1e+300", NULL},
    {"float8", "NaN", "'NaN'", NULL},
    {"float8", "-inf", "'-Infinity'", NULL},
    {"char(3)", "a", "'a  '", "'type':'string','optional':false"},
    {"citext", "Ab", "'Ab'", "'type':'string','optional':false"},
    {"text", "long \"enough\"\\ to\tscan\001 é", "'long \\'enough\\'\\\\ to\\tscan\\u0001 é'",
     NULL},
    {"bytea", "\\x00fffe01", "'AP/+AQ=='", "'type':'bytes','optional':false"},
    {"json", "[1,  2]", "'[1,  2]'",
     "'type':'string','optional':false,'name':'io.debezium.data.Json','version':1"},
    {"jsonb", "{\"a\":1.50}", "'{\\'a\\': 1.50}'",
     "'type':'string','optional':false,'name':'io.debezium.data.Json','version':1"},
    {"xml", "<a/>", "'<a/>'",
     "'type':'string','optional':false,'name':'io.debezium.data.Xml','version':1"},
    {"uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'",
     "'type':'string','optional':false,'name':'io.debezium.data.Uuid','version':1"},
    {"ltree", "a.b", "'a.b'",
     "'type':'string','optional':false,'name':'io.debezium.data.Ltree','version':1"},
    {"tsvector", "", "''",
     "'type':'string','optional':false,'name':'io.debezium.data.Tsvector','version':1"},
    {"hstore", "a=>NULL, b=>\"x\\\"y\"", "'{\\'a\\':null,\\'b\\':\\'x\\\\\\'y\\'}'",
     "'type':'string','optional':false,'name':'io.debezium.data.Json','version':1"},
    {"hstore", "", "'{}'", NULL},
    {"mood", "ok", "'ok'",
     "'type':'string','optional':false,'name':'io.debezium.data.Enum','version':1,'parameters':{'"
     "allowed':'sad,so-so,ok'}"},
    {"point", "(1,-2.5)", "{'x':1.0,'y':-2.5,'wkb':'AQEAAAAAAAAAAADwPwAAAAAAAATA','srid':null}",
     "'type':'struct','fields':[{'type':'double','optional':false,'field':'x'},{'type':'double','"
     "optional':false,'field':'y'},{'type':'bytes','optional':true,'field':'wkb'},{'type':'int32','"
     "optional':true,'field':'srid'}],'optional':false,'name':'io.debezium.data.geometry.Point','"
     "version':1,'doc':'Geometry (POINT)'"},
    {"date", "2018-06-20", "17702",
     "'type':'int32','optional':false,'name':'io.debezium.time.Date','version':1"},
    {"date", "0001-12-31 BC", "-719163", NULL},
    {"date", "infinity", "-2147472692", NULL},
    {"date", "-infinity", "-2147472691", NULL},
    {"time(3)", "00:00:01.5", "1500",
     "'type':'int32','optional':false,'name':'io.debezium.time.Time','version':1"},
    {"time", "24:00", "86400000000",
     "'type':'int64','optional':false,'name':'io.debezium.time.MicroTime','version':1"},
    {"timestamp(0)", "1969-12-31 23:59:59", "-1000",
     "'type':'int64','optional':false,'name':'io.debezium.time.Timestamp','version':1"},
    {"timestamp(0)", "-infinity", "-9223372036832400000", NULL},
    {"timestamp", "2018-06-20 15:13:16.945104", "1529507596945104",
     "'type':'int64','optional':false,'name':'io.debezium.time.MicroTimestamp','version':1"},
    {"timestamp", "infinity", "9223372036825200000", NULL},
    {"timestamp", "294276-12-31 23:59:59.999999", "9224318015999999999", NULL},
    {"timestamptz", "2018-06-20 15:13:16.9+02", "'2018-06-20T13:13:16.900000Z'",
     "'type':'string','optional':false,'name':'io.debezium.time.ZonedTimestamp','version':1"},
    {"timestamptz", "0044-03-15 00:00Z BC", "'-0043-03-15T00:00:00.000000Z'", NULL},
    {"timestamptz", "10000-01-01 00:00Z", "'+10000-01-01T00:00:00.000000Z'", NULL},
    {"timestamptz", "-infinity", "'-infinity'", NULL},
    {"timestamptz(2)", "2000-01-01 00:00:00.5Z", "'2000-01-01T00:00:00.50Z'", NULL},
    {"timestamptz(0)", "2000-01-01 00:00Z", "'2000-01-01T00:00:00Z'", NULL},
    {"timetz", "13:51:30.12+00", "'13:51:30.12Z'",
     "'type':'string','optional':false,'name':'io.debezium.time.ZonedTime','version':1"},
    {"timetz", "24:00+14", "'10:00:00Z'", NULL},
    {"timetz", "23:00:00.5-03:30:01", "'02:30:01.5Z'", NULL},
    {"interval", "1 year 2 mons -3 days 04:05:06.78", "36572706780000",
     "'type':'int64','optional':false,'name':'io.debezium.time.MicroDuration','version':1"},
    {"interval", "-178000000 years", "-5617252800000000000000", NULL},
    {"interval", "-00:00:00.000001", "-1", NULL},
    {"interval", "infinity", "9223372036854775807", NULL},
    {"numeric(10, 2)", "1.28", "'AIA='",
     "'type':'bytes','optional':false,'name':'org.apache.kafka.connect.data.Decimal','version':1,'"
     "parameters':{'scale':'2','connect.decimal.precision':'10'}"},
    {"numeric(10, 2)", "-1.28", "'gA=='", NULL},
    {"numeric(10, 2)", "-1.29", "'/38='", NULL},
    {"numeric(10, 2)", "0", "'AA=='", NULL},
    {"numeric(10, 2)", "NaN", "'NaN'", NULL},
    {"numeric(5, -2)", "12345", "'ew=='",
     "'type':'bytes','optional':false,'name':'org.apache.kafka.connect.data.Decimal','version':1,'"
     "parameters':{'scale':'-2','connect.decimal.precision':'5'}"},
    {"numeric(5, -2)", "0", "'AA=='", NULL},
    {"numeric", "1.50", "{'scale':2,'value':'AJY='}",
     "'type':'struct','fields':[{'type':'int32','optional':false,'field':'scale'},{'type':'bytes','"
     "optional':false,'field':'value'}],'optional':false,'name':'io.debezium.data."
     "VariableScaleDecimal','version':1,'doc':'Variable scaled decimal'"},
    {"numeric", "-99999999999999999999999999999999999999",
     "{'scale':0,'value':'tMSzV6V5O4X2dd3AAAAAAQ=='}", NULL},
    {"numeric", "43556142965880123323311949751266331066368",
     "{'scale':0,'value':'AIAAAAAAAAAAAAAAAAAAAAAA'}", NULL},
    {"numeric", "-43556142965880123323311949751266331066368",
     "{'scale':0,'value':'gAAAAAAAAAAAAAAAAAAAAAA='}", NULL},
    {"numeric", "-1e-40", "{'scale':40,'value':'/w=='}", NULL},
    {"numeric", "-Infinity", "'-Infinity'", NULL},
    {"money", "-1234.5", "'/h3G'",
     "'type':'bytes','optional':false,'name':'org.apache.kafka.connect.data.Decimal','version':1,'"
     "parameters':{'scale':'2'}"},
    {"price", "3", "'ASw='",
     "'type':'bytes','optional':false,'name':'org.apache.kafka.connect.data.Decimal','version':1,'"
     "parameters':{'scale':'2','connect.decimal.precision':'6'}"},
    {"price[]", "{3,NULL}", "['ASw=',null]",
     "'type':'array','items':{'type':'bytes','optional':true,'name':'org.apache.kafka.connect.data."
     "Decimal','version':1,'parameters':{'scale':'2','connect.decimal.precision':'6'}},'optional':"
     "false"},
    {"int4[]", "{}", "[]",
     "'type':'array','items':{'type':'int32','optional':true},'optional':false"},
    {"int4[]", "{{1,NULL},{3,4}}", "[[1,null],[3,4]]", NULL},
    {"int4[]", "[0:1]={1,2}", "'[0:1]={1,2}'", NULL},
    {"text[]", "{\"NULL\",NULL,\"a,b\",\"\"}", "['NULL',null,'a,b','']", NULL},
    {"box[]", "{(1,1),(0,0);(2,2),(0,0)}", "['(1,1),(0,0)','(2,2),(0,0)']", NULL},
    {"inet", "10.0.0.1/8", "'10.0.0.1/8'", "'type':'string','optional':false"},
    {"int4range", "[1,3]", "'[1,4)'", "'type':'string','optional':false"},
    {"int4multirange", "{[1,2)}", "'{[1,2)}'", "'type':'string','optional':false"},
    {"pair", "(1,ok)", "'(1,ok)'", "'type':'string','optional':false"},
    {"vector", "[1,0.1]", "[1.0,0.1]",
     "'type':'array','items':{'type':'double','optional':false},'optional':false,'name':'io."
     "debezium.data.DoubleVector','version':1"},
    {"halfvec", "[-2.5]", "[-2.5]",
     "'type':'array','items':{'type':'float','optional':false},'optional':false,'name':'io."
     "debezium.data.FloatVector','version':1"},
    {"sparsevec(9)", "{1:3,9:0.5}/9", "{'dimensions':9,'vector':[[1,3.0],[9,0.5]]}",
     "'type':'struct','fields':[{'type':'int16','optional':false,'field':'dimensions'},{'type':'"
     "map','keys':{'type':'int16','optional':false},'values':{'type':'double','optional':false},'"
     "optional':false,'field':'vector'}],'optional':false,'name':'io.debezium.data."
     "SparseDoubleVector','version':1,'doc':'Sparse double vector'"},
};

static const struct example string_examples[] = {
    {"numeric(10, 2)", "-1.5", "'-1.50'", "'type':'string','optional':false"},
    {"numeric(10, 2)", "NaN", "'NAN'", NULL},
    {"numeric", "1e-7", "'0.0000001'", "'type':'string','optional':false"},
    {"numeric", "Infinity", "'POSITIVE_INFINITY'", NULL},
    {"money", "-1234.5", "'-1234.50'", "'type':'string','optional':false"},
    {"numeric[]", "{1.0}", "['1.0']",
     "'type':'array','items':{'type':'string','optional':true},'optional':false"},
};

static const struct example exact_examples[] = {
    {"varbit", "0010", "'0010'", "'type':'string','optional':false"},
    {"timetz", "24:00+14", "'24:00:00+14:00'", NULL},
    {"timetz", "01:00-03:30", "'01:00:00-03:30'", NULL},
    {"interval", "1 year 2 mons 3 days 04:05:06.78", "'P1Y2M3DT4H5M6.78S'",
     "'type':'string','optional':false,'name':'io.debezium.time.Interval','version':1"},
    {"interval", "-14 mons 3 days -25:01:00.000001", "'P-1Y-2M3DT-25H-1M-0.000001S'", NULL},
    {"interval", "-infinity", "'-infinity'", NULL},
};

static const struct example unchanged_examples[] = {
    {"text", NULL, "'__debezium_unavailable_value'", NULL},
    {"jsonb", NULL, "'__debezium_unavailable_value'", NULL},
    {"pair", NULL, "'__debezium_unavailable_value'", NULL},
    {"bytea", NULL, "'X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=='", NULL},
    {"numeric(900)", NULL, "'X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=='", NULL},
    {"numeric", NULL, "{'scale':0,'value':'X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=='}", NULL},
    {"hstore", NULL, "'{\\'__debezium_unavailable_value\\':\\'__debezium_unavailable_value\\'}'",
     NULL},
    {"text[]", NULL, "['__debezium_unavailable_value']", NULL},
    {"bytea[]", NULL, "['X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==']", NULL},
    {"int8[]", NULL,
     "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,"
     "108,117,101]",
     NULL},
    {"date[]", NULL,
     "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,"
     "108,117,101]",
     NULL},
    {"vector", NULL,
     "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,"
     "108,117,101]",
     NULL},
    {"uuid[]", NULL, "['b68a35a7-17ad-35b3-af2a-ae46edb4545a']", NULL},
};

static void assert_json(const struct example *example, const char *json, const char *expected)
{
    g_autofree char *quoted = g_strdelimit(g_strdup(expected), "'", '"');
    cr_assert(g_strcmp0(json, quoted) == 0, "%s gives %s, and not %s", example->type,
              json != NULL ? json : "a refusal", quoted);
}

static void check_example(struct source *source, const struct example *example, unsigned choices)
{
    sql_session_run(source->session,
                    "DROP TABLE IF EXISTS t; CREATE TABLE t (v %s); INSERT INTO t VALUES"
                    " ($value$%s$value$)",
                    example->type, example->literal);
    struct table *table = source_describe(source);
    struct event_value *value = event_value_new(table, 0, choices);
    for (int as_text = 0; as_text < 2; as_text++) {
        g_autoptr(PGresult) values = source_values(source, as_text);
        g_autoptr(GBytes) field = field_of_row(values, 0);
        assert_json(example, scratch_keep(json_of_field(value, field)), example->json);
    }
    struct buffer schema = {0};
    event_value_put_schema(value, false, &schema);
    put_u8(&schema, 0);
    if (example->schema != NULL)
        assert_json(example, (char *)schema.bytes, example->schema);
    buffer_free(&schema);
    event_value_free(value);
    table_release(table);
}

static void start(struct source *source)
{
    require_postgresql(18);
    const char *database = server_connection_string(server_new(.version = 18), "postgres");
    require_pgvector(database);
    source_open(source, database);
    sql_session_run(source->session,
                    "CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE EXTENSION ltree;"
                    "CREATE EXTENSION vector; CREATE TYPE mood AS ENUM ('sad', 'ok');"
                    "ALTER TYPE mood ADD VALUE 'so-so' BEFORE 'ok';"
                    "CREATE DOMAIN amount AS numeric(6, 2); CREATE DOMAIN price AS amount;"
                    "CREATE TYPE pair AS (a int, b mood)");
}

Test(event_forms, each_type_has_its_json_and_its_schema)
{
    struct source source;
    start(&source);
    for (size_t index = 0; index < G_N_ELEMENTS(precise_examples); index++)
        check_example(&source, &precise_examples[index], 0);
    for (size_t index = 0; index < G_N_ELEMENTS(string_examples); index++)
        check_example(&source, &string_examples[index], VALUES_DECIMAL_STRINGS);
    for (size_t index = 0; index < G_N_ELEMENTS(exact_examples); index++)
        check_example(&source, &exact_examples[index], VALUES_EXACT);
    pg_close(source.pg);
}

Test(event_forms, an_unchanged_value_is_a_placeholder_that_fits_the_schema)
{
    struct source source;
    start(&source);
    const uint32_t word = GUINT32_TO_BE(FIELD_UNCHANGED);
    g_autoptr(GBytes) unchanged = g_bytes_new(&word, sizeof word);
    for (size_t index = 0; index < G_N_ELEMENTS(unchanged_examples); index++) {
        const struct example *example = &unchanged_examples[index];
        sql_session_run(source.session, "DROP TABLE IF EXISTS t; CREATE TABLE t (v %s)",
                        example->type);
        struct table *table = source_describe(&source);
        struct event_value *value = event_value_new(table, 0, 0);
        assert_json(example, scratch_keep(json_of_field(value, unchanged)), example->json);
        event_value_free(value);
        table_release(table);
    }
    pg_close(source.pg);
}

Test(event_forms, a_type_without_a_codec_keeps_its_text_and_refuses_binary)
{
    struct source source;
    start(&source);
    sql_session_run(source.session, "CREATE TABLE t AS SELECT '{int4,text}'::regtype[] AS v");
    struct table *table = source_describe(&source);
    struct event_value *value = event_value_new(table, 0, 0);
    g_autoptr(PGresult) texts = source_values(&source, true);
    g_autoptr(PGresult) binaries = source_values(&source, false);
    g_autoptr(GBytes) text = field_of_row(texts, 0);
    g_autoptr(GBytes) binary = field_of_row(binaries, 0);
    cr_assert_str_eq(scratch_keep(json_of_field(value, text)), "[\"integer\",\"text\"]");
    cr_assert_null(json_of_field(value, binary));
    event_value_free(value);
    table_release(table);
    pg_close(source.pg);
}
