/* The server is the oracle: pageinspect gives a value's stored bytes, and a binary result gives
 * what its send function makes of them. */
#include "capture/codec/live_catalog.h"
#include "capture/codec/varlena.h"
#include "tests/support/test.h"

/* A type, its edge values as the rows of a VALUES list, and an expression for a random value. */
struct sample {
    const char *type;
    const char *edges;
    const char *random;
    bool loose; /* Half of a value may be a value too. */
};

struct oracle {
    struct database database;
    struct pg *pg;
    struct live_catalog *catalog;
    GRand *random;
    unsigned forms_seen[STORED_EXTERNAL + 1];
};

static const char definitions[] =
    "SET search_path = public; CREATE EXTENSION pageinspect;"
    "CREATE FUNCTION r(n int) RETURNS int RETURN floor(random() * n);"
    "CREATE FUNCTION big() RETURNS int8 RETURN ((random() - 0.5) * 10 ^ r(19))::int8;"
    "CREATE FUNCTION f() RETURNS float8 RETURN (random() - 0.5) * 10 ^ (r(60) - 30);"
    "CREATE FUNCTION num() RETURNS numeric RETURN (big() || 'e' || r((10 ^ r(4))::int) - "
    "5)::numeric;"
    "CREATE FUNCTION frac() RETURNS numeric RETURN (big() || 'e-' || r(90))::numeric;"
    "CREATE FUNCTION words(n int) RETURNS text RETURN (SELECT coalesce(string_agg("
    "  chr(1 + r((ARRAY[40, 127, 3000])[1 + r(3)])), ''), '') FROM generate_series(1, n));"
    "CREATE FUNCTION moment() RETURNS timestamp RETURN '2000-01-01'::timestamp"
    "  + (random() - 0.5) * interval '4000 years';"
    "CREATE FUNCTION doc(depth int) RETURNS jsonb LANGUAGE plpgsql AS $$ BEGIN"
    "  CASE r(CASE depth WHEN 0 THEN 5 ELSE 9 END)"
    "  WHEN 0 THEN RETURN to_jsonb(words(r(9))); WHEN 1 THEN RETURN to_jsonb(num());"
    "  WHEN 2 THEN RETURN to_jsonb(frac()); WHEN 3 THEN RETURN to_jsonb(r(2) = 0);"
    "  WHEN 4 THEN RETURN 'null';"
    "  WHEN 5, 6 THEN RETURN (SELECT coalesce(jsonb_agg(doc(depth - 1)), '[]')"
    "    FROM generate_series(1, r(CASE depth WHEN 1 THEN 70 ELSE 4 END)));"
    "  ELSE RETURN (SELECT coalesce(jsonb_object_agg(words(r(6)), doc(depth - 1)), '{}')"
    "    FROM generate_series(1, r(CASE depth WHEN 1 THEN 70 ELSE 4 END))); END CASE; END $$;"
    "CREATE TYPE mood AS ENUM ('sad', '', 'très bien');"
    "CREATE DOMAIN price AS numeric; CREATE DOMAIN prices AS price[];"
    "CREATE TYPE textrange AS RANGE (subtype = text);"
    "CREATE TYPE smallrange AS RANGE (subtype = int2);"
    "CREATE TYPE pair AS (a bool, b int8, c text, d mood, e int2[]);"
    "CREATE TYPE nest AS (a pair, b pair[], c numrange, d jsonb);"
    "CREATE TABLE packed AS SELECT repeat('abc', 9000) AS long;";

static const struct sample scalars[] = {
    {"bool", "('t'), ('f')", "r(2) = 0", false},
    {"int2", "('-32768'), ('32767')", "r(65536) - 32768", false},
    {"int4", "('-2147483648'), ('2147483647')", "big() % 2147483647", false},
    {"int8", "('-9223372036854775808'), ('9223372036854775807')", "big()", false},
    {"float4", "('NaN'), ('-0'), ('-Infinity'), ('1e-45')", "f()", false},
    {"float8", "('NaN'), ('-0'), ('Infinity'), ('5e-324')", "f()", false},
    {"numeric",
     "('NaN'), ('Infinity'), ('-Infinity'), ('0'), ('0.000'), ('1e131071'), ('-1e-16383'),"
     "('1e255'), ('1e256'), ('1e-63'), ('1e-64'), (repeat('9', 131072))",
     "CASE r(2) WHEN 0 THEN num() ELSE frac() END", true},
    {"money", "('-92233720368547758.08')", "big() / 1000", false},
    {"text", "(''), (repeat('x', 126)), (repeat('x', 127)), (repeat('ab', 5000)), (words(20000))",
     "repeat(words(r(300)), 1 + r(2) * r(40))", true},
    {"text COMPRESSION lz4",
     "(repeat('ab', 5000)), (repeat(words(9000), 9)), (repeat('a', 9000000))",
     "repeat(words(r(300)), r(40))", true},
    {"varchar", "('')", "words(r(20))", true},
    {"char(30)", "('')", "words(r(20))", true},
    {"name", "(''), (repeat('n', 63))", "words(r(20))", false},
    {"\"char\"", "(''), ('\\377')", "r(256) - 128", false},
    {"bytea", "(''), ('\\x0001ff')", "convert_to(words(r(200)), 'UTF8')", true},
    {"refcursor", "('')", "words(r(20))", true},
    {"uuid", "(repeat('f', 32))", "md5(words(9))", false},
    {"json", "(' {\"a\" : 1, \"a\":2} ')", "doc(2)::text", true},
    {"jsonb",
     "('{}'), ('[]'), ('0'), ('-0.0100'), ('\"\\u001f\\u007f\\\\\\\"/\"'), ('[1e-400, 1e400]'),"
     "('{\"\": {\"\": []}}'), (repeat('[{\"a\":', 1500) || '1' || repeat('}]', 1500))",
     "doc(3)", false},
    {"xml", "(''), ('<a b=\"encoding\">é</a>'), ('<?xml-x encoding=\"a\"?><a/>')",
     "xmlelement(name a, md5(words(3)))", true},
    {"date", "('infinity'), ('-infinity'), ('4713-01-01 BC')", "moment()", false},
    {"time", "('00:00'), ('24:00')", "moment()", false},
    {"timetz", "('24:00-15:59'), ('00:00+15:59')", "moment()::timestamptz", false},
    {"timestamp", "('infinity'), ('294276-12-31 23:59:59.999999')", "moment()", false},
    {"timestamptz", "('-infinity')", "moment()", false},
    {"interval", "('-178000000 years'), ('1 mon -2 days 3 us')", "age(moment(), moment())", false},
    {"inet", "('0.0.0.0/0'), ('::1'), ('2001:db8::1/33')", "'0.0.0.0'::inet + r(2000000000)",
     false},
    {"cidr", "('10/8'), ('2001:db8::/32')", "'::'::inet + abs(big())", false},
    {"macaddr", "('ff:ff:ff:ff:ff:ff')", "left(md5(words(9)), 12)", false},
    {"macaddr8", "('00:00:00:00:00:00:00:01')", "left(md5(words(9)), 16)", false},
    {"bit(13)", "('1000000000001')", "big()", false},
    {"varbit", "(''), ('1'), ('10000001')", "left(big()::bit(64)::text, r(65))", false},
    {"oid", "('4294967295')", "r(2000000000)", false},
    {"xid", "('4294967295')", "r(2000000000)::text", false},
    {"cid", "('0')", "r(2000000000)::text", false},
    {"xid8", "('18446744073709551615')", "abs(big())::text", false},
    {"tid", "('(4294967295,65535)')", "format('(%s,%s)', r(2000000000), r(65536))", false},
    {"pg_lsn", "('FFFFFFFF/FFFFFFFE')", "'0/0'::pg_lsn + abs(big())", false},
    {"pg_snapshot", "('10:20:'), ('10:20:10,14')", "format('1:999:%s', 1 + r(900))", false},
    {"txid_snapshot", "('10:20:10,14')", "format('1:999:%s', 1 + r(900))", false},
    {"point", "('(NaN,Infinity)')", "point(f(), f())", false},
    {"lseg", "('[(0,0),(0,0)]')", "lseg(point(f(), f()), point(f(), f()))", false},
    {"box", "('(0,0),(1,2)')", "box(point(f(), f()), point(f(), f()))", false},
    {"line", "('{1,2,3}')", "format('{1,%s,%s}', f(), f())", false},
    {"circle", "('<(0,0),0>')", "circle(point(f(), f()), abs(f()))", false},
    {"path", "('[(1,2)]'), ('((1,2),(3,4))')", "polygon(2 + r(20), circle '<(1,2),3>')", false},
    {"polygon", "('((1,2))')", "polygon(2 + r(20), circle(point(f(), f()), 1))", false},
    {"tsvector", "(''), ('a bb:1A,16383 ccc:2 d'), (repeat('w', 2046))",
     "to_tsvector('simple', words(r(200))) || strip(to_tsvector('simple', words(9)))", false},
    {0},
};

static const struct sample containers[] = {
    {"mood", "('sad'), ('')", "(enum_range(NULL::mood))[1 + r(3)]", false},
    {"price", "('NaN')", "frac()", true},
    {"prices", "('{}'), ('{NULL}')", "ARRAY[frac(), NULL, num()]", false},
    {"int4[]", "('{}'), ('[-3:-2][5:6]={{1,NULL},{3,4}}'), ('{{{{{{1}}}}}}')",
     "ARRAY(SELECT nullif(r(9), 0) FROM generate_series(1, r(90)))", false},
    {"text[]", "('{\"\",NULL}'), (array_fill('abc'::text, '{5000}')::text)",
     "ARRAY(SELECT nullif(words(r(7)), '') FROM generate_series(1, r(30)))", false},
    {"bool[]", "('{t,NULL,f}')", "array_fill(true, ARRAY[r(20)])", false},
    {"name[]", "('{a,b}')", "ARRAY[words(3)]", false},
    {"timetz[]", "('{01:00+1,02:00-2,NULL}')", "ARRAY[moment()::timestamptz, now()]", false},
    {"macaddr[]", "('{010203040506,0708090a0b0c}')", "ARRAY[left(md5(words(9)), 12)]", false},
    {"path[]", "('{\"[(1,2)]\",\"[(3,4)]\"}')", "ARRAY[path(polygon(box(point(f(), 1))))]", false},
    {"jsonb[]", "('{1,NULL,[]}')", "ARRAY[doc(1), doc(1)]", false},
    {"mood[]", "('{sad,NULL}')", "enum_range(NULL::mood)", false},
    {"int2vector", "(''), ('1 2')", "r(99)::text", false},
    {"int4range", "('empty'), ('(,)'), ('[1,)'), ('(,1]')", "int4range(-r(99), r(99))", true},
    {"int8range", "('(,5)')", "int8range(-abs(big()), abs(big()))", true},
    {"numrange", "('[1.0,1.00]')", "numrange(-abs(frac()), abs(num()), '(]')", true},
    {"daterange", "('[-infinity,infinity]')", "daterange(moment()::date, NULL)", true},
    {"tsrange", "('empty')", "tsrange(NULL, moment())", true},
    {"tstzrange[]", "('{empty,\"(,)\"}')", "ARRAY[tstzrange(moment(), NULL), 'empty']", false},
    {"textrange", "('[\"\",a]')", "textrange('a' || words(r(99)), 'b' || words(r(99)))", true},
    {"int4multirange", "('{}'), ('{(,)}'), ('{(,1),[5,6),[9,)}')",
     "(SELECT range_agg(int4range(n * 9, n * 9 + r(9))) FROM generate_series(0, r(30)) n)", false},
    {"tstzmultirange", "('{}')", "tstzmultirange(tstzrange(NULL, moment()))", false},
    {"smallmultirange", "('{(,1),[3,4],[6,)}')", "smallmultirange(smallrange('-1', r(9)::int2))",
     true},
    {"textmultirange", "('{[a,bb],[ccc,)}')",
     "(SELECT range_agg(textrange(n || 'a' || words(r(99)), n || 'b' || words(r(99))))"
     " FROM generate_series(0, r(9)) n)",
     false},
    {"pair", "('(,,,,)'), ('(t,1,x,sad,{1})')",
     "ROW(r(2) = 0, nullif(big(), 0), CASE r(4) WHEN 0 THEN (SELECT long FROM packed)"
     " ELSE words(r(99)) END, 'sad', ARRAY[r(9)])",
     false},
    {"nest", "('(,,,)')",
     "ROW(ROW(true, big(), words(3), NULL, NULL), ARRAY[ROW(NULL, 1, words(r(9)), '', '{}')::pair,"
     " NULL], numrange(frac(), NULL), doc(1))",
     false},
    {0},
};

static PGconn *session_of(const struct oracle *oracle)
{
    return pg_connection(oracle->pg);
}

static void oracle_open(struct oracle *oracle, int version)
{
    require_postgresql(version);
    const char *database = server_connection_string(server_new(.version = version), "postgres");
    *oracle = (struct oracle){.database = {.node = "oracle", .connection_string = database}};
    struct error error;
    oracle->pg = pg_connect(&oracle->database, PG_MODE_SQL, "test", &error);
    cr_assert_not_null(oracle->pg, "%s", error.text);
    oracle->catalog = live_catalog_new(oracle->pg);
    oracle->random = g_rand_new_with_seed(test_seed());
    sql_session_run(session_of(oracle), "%s SELECT setseed(%u / 4294967296.0)", definitions,
                    test_seed());
}

static void oracle_close(struct oracle *oracle)
{
    g_rand_free(oracle->random);
    live_catalog_free(oracle->catalog);
    pg_close(oracle->pg);
}

static PGresult *binary_rows(struct oracle *oracle, const char *sql)
{
    struct error error;
    PGresult *result = pg_query_binary(oracle->pg, sql, NULL, &error);
    cr_assert_not_null(result, "%s", error.text);
    return result;
}

static struct slice cell(const PGresult *result, int row, int column)
{
    return (struct slice){(const uint8_t *)PQgetvalue(result, row, column),
                          (size_t)PQgetlength(result, row, column)};
}

static uint32_t type_oid(struct oracle *oracle, const char *type)
{
    return (uint32_t)strtoul(
        sql_session_value(session_of(oracle), "SELECT '%s'::regtype::oid", type), NULL, 10);
}

static void unpack(struct slice bytes, bool compressed, struct buffer *raw)
{
    struct error error;
    if (compressed)
        cr_assert(varlena_decompress(bytes, raw, &error), "%s", error.text);
    else
        put_slice(raw, bytes);
}

static void fetch_external(struct oracle *oracle, struct toast_pointer pointer, struct buffer *raw)
{
    g_autofree char *sql = g_strdup_printf(
        "SELECT string_agg(chunk_data, '' ORDER BY chunk_seq) FROM %s WHERE chunk_id = %u",
        sql_session_value(session_of(oracle), "SELECT %u::regclass", pointer.relation),
        pointer.value_id);
    g_autoptr(PGresult) chunks = binary_rows(oracle, sql);
    cr_assert_eq(cell(chunks, 0, 0).size, pointer.stored_size);
    unpack(cell(chunks, 0, 0), pointer.compressed, raw);
    cr_assert_eq(raw->size, pointer.raw_size);
}

/* The tuple holds one byte, so that the value needs its padding, and then the value. */
static void extract(struct oracle *oracle, struct slice tuple, const struct type_facts *facts,
                    struct buffer *raw)
{
    struct reader reader = reader_of(tuple);
    struct stored_value value;
    read_u8(&reader);
    read_attribute(&reader, tuple.size, facts->length, alignment_bytes(facts->alignment), &value);
    cr_assert(reader_finished(&reader), "a tuple of %s does not parse", facts->name);
    oracle->forms_seen[value.form]++;
    if (value.form == STORED_EXTERNAL)
        fetch_external(oracle, value.external, raw);
    else
        unpack(value.data, value.form == STORED_COMPRESSED, raw);
}

/* From a block of exactly that size, at an odd address, so that sanitizers see any stray read. */
static bool accepts(const struct codec *codec, struct slice value, size_t flip_at, uint8_t flip)
{
    g_autofree uint8_t *block = g_malloc(value.size + 1);
    memcpy(block + 1, value.bytes, value.size);
    if (flip_at < value.size)
        block[1 + flip_at] ^= flip;
    struct buffer wire = {0};
    struct error error;
    bool accepted = codec_encode(codec, (struct slice){block + 1, value.size}, &wire, &error);
    if (!accepted && (wire.size != 0 || error.kind != ERROR_OPERATOR))
        cr_assert_fail("a refusal left output, or no error");
    buffer_free(&wire);
    return accepted;
}

static void damage(struct oracle *oracle, const struct sample *sample, const struct codec *codec,
                   struct slice value)
{
    if (value.size == 0 || value.size > 1 << 16)
        return;
    if (!sample->loose && accepts(codec, (struct slice){value.bytes, value.size / 2}, 0, 0))
        cr_assert_fail("half of a %s was accepted", sample->type);
    for (int round = 0; round < 16; round++) {
        size_t anywhere = g_rand_int(oracle->random) % value.size;
        uint8_t flip = (uint8_t)g_rand_int(oracle->random);
        accepts(codec, (struct slice){value.bytes, anywhere}, 0, 0);
        accepts(codec, value, anywhere, flip);
        accepts(codec, value, anywhere % 32, flip);
    }
}

/* Checks column v of the table t. */
static void check_table(struct oracle *oracle, const struct sample *sample, uint32_t type)
{
    const struct type_catalog *catalog = live_catalog_types(oracle->catalog);
    struct type_facts facts;
    struct error error;
    cr_assert(catalog->find_type(catalog->self, type, &facts));
    struct codec *codec = codec_new(catalog, type, &error);
    cr_assert_not_null(codec, "%s", error.text);
    g_autoptr(PGresult) rows = binary_rows(
        oracle, "SELECT t_data, v, left(v::text, 200) FROM t JOIN (SELECT t_ctid, t_data FROM"
                " generate_series(0, pg_relation_size('t') / 8192 - 1) page,"
                " heap_page_items(get_raw_page('t', page))) items ON t_ctid = t.ctid");
    cr_assert_gt(PQntuples(rows), 0);
    for (int row = 0; row < PQntuples(rows); row++) {
        struct buffer raw = {0};
        struct buffer wire = {0};
        extract(oracle, cell(rows, row, 0), &facts, &raw);
        if (!codec_encode(codec, buffer_slice(&raw), &wire, &error))
            cr_assert_fail("%s: %s", PQgetvalue(rows, row, 2), error.text);
        if (!slice_equal(buffer_slice(&wire), cell(rows, row, 1)))
            cr_assert_fail("%s differs for %s", sample->type, PQgetvalue(rows, row, 2));
        damage(oracle, sample, codec, buffer_slice(&raw));
        buffer_free(&raw);
        buffer_free(&wire);
    }
    codec_free(codec);
}

static void check_samples(struct oracle *oracle, const struct sample *samples)
{
    for (const struct sample *sample = samples; sample->type != NULL; sample++) {
        /* Some of conda-forge's builds of 16 have no LZ4. The other versions cover it. */
        if (strstr(sample->type, "lz4") != NULL &&
            PQserverVersion(session_of(oracle)) / 10000 == 16)
            continue;
        g_autofree char *type = g_strndup(sample->type, strcspn(sample->type, " "));
        sql_session_run(session_of(oracle),
                        "DROP TABLE IF EXISTS t; CREATE TABLE t (pad bool, v %s);"
                        "INSERT INTO t SELECT true, column1::%s FROM (VALUES %s) edges;"
                        "INSERT INTO t SELECT true, (%s)::%s FROM generate_series(1, %d)",
                        sample->type, type, sample->edges, sample->random, type,
                        test_full() ? 3000 : 60);
        check_table(oracle, sample, type_oid(oracle, type));
    }
}

/* Values that were stored before their type gained one field and lost two. */
static void check_altered_composite(struct oracle *oracle)
{
    sql_session_run(session_of(oracle),
                    "CREATE TYPE aged AS (a text, b int2, c int8, d text); DROP TABLE t;"
                    "CREATE TABLE t AS SELECT true, ROW(words(n), n, nullif(n, 3), 'd')::aged v"
                    " FROM generate_series(1, 9) n;"
                    "ALTER TYPE aged DROP ATTRIBUTE a, DROP ATTRIBUTE c, ADD ATTRIBUTE e int4;"
                    "INSERT INTO t VALUES (true, ROW(1, 'new', 2))");
    check_table(oracle, &(struct sample){.type = "aged"}, type_oid(oracle, "aged"));
}

static void check_version(int version)
{
    struct oracle oracle;
    oracle_open(&oracle, version);
    check_samples(&oracle, scalars);
    check_samples(&oracle, containers);
    check_altered_composite(&oracle);
    for (size_t form = 0; form < G_N_ELEMENTS(oracle.forms_seen); form++)
        cr_assert_gt(oracle.forms_seen[form], 0);
    oracle_close(&oracle);
}

Test(codec, equals_the_send_functions_of_15)
{
    check_version(15);
}

Test(codec, equals_the_send_functions_of_16)
{
    check_version(16);
}

Test(codec, equals_the_send_functions_of_17)
{
    check_version(17);
}

Test(codec, equals_the_send_functions_of_18)
{
    check_version(18);
}

Test(codec, xml_reaches_a_server_unharmed_whatever_it_declares)
{
    static const char *const cases[][2] = {
        {"<?xml version=\"1.0\" encoding = 'LATIN1' standalone=\"yes\"?><a>é</a>",
         "<?xml version=\"1.0\" standalone=\"yes\"?><a>é</a>"},
        {"<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<a>é</a>",
         "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<a>é</a>"},
        {"\n<a encoding='x'/>", "\n<a encoding='x'/>"},
    };
    struct oracle oracle;
    oracle_open(&oracle, 15);
    struct error error;
    struct codec *codec =
        codec_new(live_catalog_types(oracle.catalog), type_oid(&oracle, "xml"), &error);
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        struct slice stored = {(const uint8_t *)cases[index][0], strlen(cases[index][0])};
        struct buffer wire = {0};
        cr_assert(codec_encode(codec, stored, &wire, &error));
        g_autoptr(PGresult) received = PQexecParams(session_of(&oracle), "SELECT $1::xml::text", 1,
                                                    NULL, (const char *[]){(char *)wire.bytes},
                                                    (int[]){(int)wire.size}, (int[]){1}, 0);
        cr_assert_str_eq(PQgetvalue(received, 0, 0), cases[index][1]);
        damage(&oracle, &(struct sample){.loose = true}, codec, stored);
        buffer_free(&wire);
    }
    codec_free(codec);
    oracle_close(&oracle);
}

Test(codec, names_the_type_that_it_refuses)
{
    static const char *const cases[][2] = {
        {"tsquery", "type tsquery is not decoded"},
        {"regclass", "type regclass is not decoded"},
        {"aclitem[]", "in type aclitem[]: type aclitem is not decoded"},
        {"holder", "in type holder: in domain route: type jsonpath is not decoded"},
    };
    struct oracle oracle;
    oracle_open(&oracle, 15);
    sql_session_run(session_of(&oracle),
                    "CREATE DOMAIN route AS jsonpath; CREATE TYPE holder AS (a int, b route)");
    struct error error;
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        cr_assert_not(
            live_catalog_decodes(oracle.catalog, type_oid(&oracle, cases[index][0]), &error));
        cr_assert_eq(error.kind, ERROR_OPERATOR);
        assert_contains(error.text, cases[index][1]);
    }
    cr_assert(live_catalog_decodes(oracle.catalog, type_oid(&oracle, "nest"), &error));

    struct type_catalog plain = *live_catalog_types(oracle.catalog);
    plain.find_field = NULL;
    plain.find_range_subtype = NULL;
    cr_assert_null(codec_new(&plain, type_oid(&oracle, "pair"), &error));
    assert_contains(error.text, "type pair is not decoded");
    cr_assert_null(codec_new(&plain, type_oid(&oracle, "textrange"), &error));
    assert_contains(error.text, "type textrange is not decoded");

    uint32_t unasked = type_oid(&oracle, "prices");
    cr_assert_not(pg_run(oracle.pg, "SELECT pg_terminate_backend(pg_backend_pid())", NULL, &error));
    cr_assert_not(live_catalog_decodes(oracle.catalog, unasked, &error));
    cr_assert_eq(error.kind, ERROR_UNAVAILABLE);
    oracle_close(&oracle);
}
