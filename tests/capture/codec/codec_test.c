/* The server is the oracle: pageinspect gives a value's stored bytes, and a binary result gives
 * what its send function makes of them. */
#include "capture/codec/live_catalog.h"
#include "capture/codec/varlena.h"
#include "tests/capture/codec/samples.h"
#include "tests/support/test.h"

struct oracle {
    struct database database;
    struct pg *pg;
    struct live_catalog *catalog;
    GRand *random;
    GHashTable *sampled; /* The OIDs of types. */
    unsigned forms_seen[STORED_EXTERNAL + 1];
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
    oracle->sampled = g_hash_table_new(NULL, NULL);
    sql_session_run(session_of(oracle), "%s SELECT setseed(%u / 4294967296.0)", sample_definitions,
                    test_seed());
}

static void oracle_close(struct oracle *oracle)
{
    g_rand_free(oracle->random);
    g_hash_table_unref(oracle->sampled);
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

/* What is sent must also be taken: receive functions refuse some of what send functions give. */
static void check_reception(struct oracle *oracle, const struct codec *codec, Oid type,
                            struct slice value, const char *digest)
{
    struct buffer field = {0};
    struct buffer parameter = {0};
    struct error error;
    cr_assert(codec_put_field(codec, value, &field, &error), "%s", error.text);
    pg_put_parameter(&parameter, buffer_slice(&field));
    g_autoptr(GArray) types = g_array_append_val(g_array_new(FALSE, FALSE, sizeof type), type);
    g_autoptr(PGresult) received =
        pg_query_fields(oracle->pg, "SELECT md5(ROW($1)::text), left($1::text, 200)", types,
                        buffer_slice(&parameter), NULL, &error);
    if (received == NULL || strcmp(PQgetvalue(received, 0, 0), digest) != 0)
        cr_assert_fail("a value of type %u did not arrive: %s", type,
                       received == NULL ? error.text : PQgetvalue(received, 0, 1));
    buffer_free(&field);
    buffer_free(&parameter);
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
    g_autoptr(PGresult) rows =
        binary_rows(oracle, "SELECT t_data, v, left(v::text, 200), md5(ROW(v)::text) FROM t JOIN "
                            "(SELECT t_ctid, t_data FROM"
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
        check_reception(oracle, codec, type, buffer_slice(&raw), PQgetvalue(rows, row, 3));
        damage(oracle, sample, codec, buffer_slice(&raw));
        buffer_free(&raw);
        buffer_free(&wire);
    }
    codec_free(codec);
}

/* A statement for each random value, since one statement runs a subquery only once. */
static void fill_table(struct oracle *oracle, const struct sample *sample, const char *type)
{
    sql_session_run(session_of(oracle),
                    "DROP TABLE IF EXISTS t; CREATE TABLE t (pad bool, v %s);"
                    "INSERT INTO t SELECT true, column1::%s FROM (VALUES %s) edges;"
                    "DO $$ BEGIN FOR turn IN 1..%d LOOP INSERT INTO t VALUES (false, (%s)::%s);"
                    " END LOOP; END $$",
                    sample->type, type, sample->edges, test_full() ? 3000 : 60, sample->random,
                    type);
    const char *different = sql_session_value(
        session_of(oracle), "SELECT count(DISTINCT v::text) FROM t WHERE NOT pad");
    long fewest = g_strv_contains(STRINGS("bool", "mood"), type) ? 2 : 15;
    cr_assert_geq(strtol(different, NULL, 10), fewest, "%s has only %s random values", type,
                  different);
}

static void check_samples(struct oracle *oracle, const struct sample *samples)
{
    for (const struct sample *sample = samples; sample->type != NULL; sample++) {
        /* Some of conda-forge's builds of 16 have no LZ4. The other versions cover it. */
        if (strstr(sample->type, "lz4") != NULL &&
            PQserverVersion(session_of(oracle)) / 10000 == 16)
            continue;
        g_autofree char *type = g_strndup(sample->type, strcspn(sample->type, " "));
        fill_table(oracle, sample, type);
        g_hash_table_add(oracle->sampled, GUINT_TO_POINTER(type_oid(oracle, type)));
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

/* Every built-in type that a column can have is decoded and has samples, but those that
 * docs/types.md lists. */
static void check_exceptions(struct oracle *oracle)
{
    g_autoptr(PGresult) types = sql_session_query(
        session_of(oracle), "SELECT oid, typname FROM pg_type WHERE oid < 10000 AND typtype IN"
                            " ('b', 'r', 'm') AND typname NOT LIKE '\\_%%' ORDER BY 2");
    g_autoptr(GString) refused = g_string_new(NULL);
    for (int row = 0; row < PQntuples(types); row++) {
        struct error error;
        uint32_t type = (uint32_t)pg_number(types, row, 0);
        if (!live_catalog_decodes(oracle->catalog, type, &error))
            g_string_append_printf(refused, "%s ", PQgetvalue(types, row, 1));
        else if (!g_hash_table_contains(oracle->sampled, GUINT_TO_POINTER(type)))
            cr_assert_fail("%s has no samples", PQgetvalue(types, row, 1));
    }
    cr_assert_str_eq(refused->str,
                     "aclitem gtsvector pg_brin_bloom_summary pg_brin_minmax_multi_summary "
                     "pg_dependencies pg_mcv_list pg_ndistinct pg_node_tree regclass regcollation "
                     "regconfig regdictionary regnamespace regoper regoperator regproc "
                     "regprocedure regrole regtype ",
                     "%s", refused->str);
}

static void check_version(int version)
{
    struct oracle oracle;
    oracle_open(&oracle, version);
    check_samples(&oracle, scalar_samples);
    check_samples(&oracle, container_samples);
    check_samples(&oracle, extension_samples);
    if (version >= 17)
        check_samples(&oracle, samples_since_17);
    check_altered_composite(&oracle);
    check_exceptions(&oracle);
    for (size_t form = 0; form < G_N_ELEMENTS(oracle.forms_seen); form++)
        cr_assert_gt(oracle.forms_seen[form], 0);
    if (version >= 16) { /* deploy/install has no pgvector for Debian's 15. */
        require_pgvector(oracle.database.connection_string);
        sql_session_run(session_of(&oracle), "%s", pgvector_definitions);
        check_samples(&oracle, pgvector_samples);
    }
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

/* The server prints these without the brackets, as text that it cannot read. */
Test(codec, a_jsonpath_keeps_the_brackets_that_its_send_function_loses)
{
    struct oracle oracle;
    oracle_open(&oracle, 15);
    sql_session_run(session_of(&oracle),
                    "CREATE TABLE t AS SELECT true,"
                    " '$ ? (($.a + 1).abs() > (exists (@)).size())'::jsonpath AS v");
    g_autoptr(PGresult) rows =
        binary_rows(&oracle, "SELECT t_data FROM heap_page_items(get_raw_page('t', 0))");
    struct buffer raw = {0};
    struct buffer wire = {0};
    struct error error;
    extract(&oracle, cell(rows, 0, 0), &(struct type_facts){"jsonpath", -1, .alignment = 'i'},
            &raw);
    struct codec *codec =
        codec_new(live_catalog_types(oracle.catalog), type_oid(&oracle, "jsonpath"), &error);
    cr_assert(codec_encode(codec, buffer_slice(&raw), &wire, &error));
    put_u8(&wire, 0);
    cr_assert_str_eq((char *)wire.bytes + 1, "$?(($.\"a\" + 1).abs() > (exists (@)).size())");
    buffer_free(&raw);
    buffer_free(&wire);
    codec_free(codec);
    oracle_close(&oracle);
}

Test(codec, names_the_type_that_it_refuses)
{
    static const char *const cases[][2] = {
        {"tsquery[]", "type tsquery[] is not decoded from the WAL, since it holds tsquery"},
        {"seg", "type seg is not decoded from the WAL; exclude the table, or use the log"},
        {"vector", "type vector is not decoded"},
        {"regclass", "type regclass is not decoded"},
        {"aclitem[]", "in type aclitem[]: type aclitem is not decoded"},
        {"holder", "in type holder: in domain route: type regproc is not decoded"},
    };
    struct oracle oracle;
    oracle_open(&oracle, 15);
    sql_session_run(
        session_of(&oracle),
        "CREATE DOMAIN route AS regproc; CREATE TYPE holder AS (a int, b route);"
        "CREATE EXTENSION seg; CREATE TYPE vector;"
        "CREATE FUNCTION vector_in(cstring) RETURNS vector LANGUAGE internal AS 'byteain';"
        "CREATE FUNCTION vector_out(vector) RETURNS cstring LANGUAGE internal AS 'byteaout';"
        "CREATE FUNCTION vector_recv(internal) RETURNS vector LANGUAGE internal AS 'bytearecv';"
        "CREATE FUNCTION vector_send(vector) RETURNS bytea LANGUAGE internal AS 'byteasend';"
        "CREATE TYPE vector (INPUT = vector_in, OUTPUT = vector_out, RECEIVE = vector_recv, SEND = "
        "vector_send)");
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
