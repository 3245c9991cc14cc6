/* The samples of the codecs' tests, as a server stores them, each with the types that it needs. */
#include "tests/fuzz/targets/codec.h"

#include "capture/codec/encoder.h"
#include "capture/codec/live_catalog.h"
#include "tests/capture/codec/samples.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/parts.h"
#include "tests/fuzz/seeds/servers.h"

enum {
    VALUE_SIZE_LIMIT = 1500,
    RANDOM_VALUES = 3,
    FEW_STRIDE = 7,
};

/* Only an array of xml reaches its encoder, and the tests' deep jsonb is too long for a seed. */
static const struct sample own_samples[] = {
    {"jsonb", "(repeat('[', 140) || repeat(']', 140))", "NULL", false},
    {"xml[]", "(ARRAY['<?xml version=\"1.0\" encoding=''LATIN1''?><a/>'::xml])", "NULL", false},
    {0},
};

struct harvest {
    GPtrArray *seeds;
    bool few;
    PGconn *session;
    const struct type_catalog *catalog;
};

static void put_function(const struct type_catalog *catalog, uint32_t function, struct buffer *out)
{
    struct function_facts send;
    if (!catalog->find_function(catalog->self, function, &send))
        return;
    put_slice(out, send.library);
    put_u8(out, 0);
    put_slice(out, send.symbol);
    put_u8(out, 0);
}

/* With those that it is made of. */
static void put_type(const struct type_catalog *catalog, uint32_t type, struct buffer *out)
{
    struct type_facts facts;
    if (scalar_type_find(type) != NULL || !catalog->find_type(catalog->self, type, &facts))
        return;
    uint32_t inner = facts.kind == 'd' ? facts.base : facts.element;
    if (facts.kind == 'r' || facts.kind == 'm')
        inner = catalog->find_range_subtype(catalog->self, type);
    put_u32(out, type);
    put_u16(out, (uint16_t)facts.length);
    put_u8(out, (uint8_t)facts.alignment);
    put_u8(out, (uint8_t)facts.kind);
    put_u32(out, inner);
    if (facts.kind == 'b' && inner == 0)
        put_function(catalog, facts.send, out);
    struct field_facts field;
    for (size_t index = 0; catalog->find_field(catalog->self, type, index, &field); index++) {
        put_u32(out, field.type);
        put_u16(out, (uint16_t)field.length);
        put_u8(out, (uint8_t)field.alignment);
    }
    end_part(out);
    put_type(catalog, inner, out);
    for (size_t index = 0; catalog->find_field(catalog->self, type, index, &field); index++)
        put_type(catalog, field.type, out);
}

static void add_value(const struct harvest *harvest, enum value_form form, uint32_t type,
                      struct slice bytes)
{
    if (bytes.size > VALUE_SIZE_LIMIT)
        return;
    struct buffer input = {0};
    put_u8(&input, (uint8_t)form);
    put_u32(&input, type);
    put_slice(&input, bytes);
    end_part(&input);
    put_type(harvest->catalog, type, &input);
    seeds_add(harvest->seeds, &input);
}

static void add_table(const struct harvest *harvest, uint32_t type)
{
    struct type_facts facts;
    harvest->catalog->find_type(harvest->catalog->self, type, &facts);
    g_autoptr(PGresult) tuples = binary_rows(
        harvest->session, "SELECT t_data FROM generate_series(0, pg_relation_size('t') / 8192 - 1)"
                          " page, heap_page_items(get_raw_page('t', page)) WHERE t_data <> ''");
    for (int row = 0; row < PQntuples(tuples); row++) {
        struct slice stored = cell(tuples, row, 0);
        struct reader reader = reader_of(stored);
        struct stored_value value;
        read_attribute(&reader, stored.size, facts.length, 1, &value);
        if (value.form != STORED_PLAIN || row == 0)
            add_value(harvest, VALUE_STORED, type, stored);
        if (value.form != STORED_EXTERNAL)
            add_value(harvest, value.form == STORED_PLAIN ? VALUE_BARE : VALUE_COMPRESSED, type,
                      value.data);
    }
}

static void add_samples(const struct harvest *harvest, const struct sample *samples)
{
    for (const struct sample *sample = samples; sample->type != NULL; sample++) {
        /* Some builds of 16 have no LZ4. */
        if ((harvest->few && (sample - samples) % FEW_STRIDE != 0) ||
            (strstr(sample->type, "lz4") != NULL &&
             PQserverVersion(harvest->session) / 10000 == 16))
            continue;
        g_autofree char *type = g_strndup(sample->type, strcspn(sample->type, " "));
        const char *oid =
            sql_session_value(harvest->session,
                              "DROP TABLE IF EXISTS t; CREATE TABLE t (v %s);"
                              "INSERT INTO t SELECT column1::%s FROM (VALUES %s) edges;"
                              "INSERT INTO t SELECT (%s)::%s FROM generate_series(1, %d);"
                              "SELECT '%s'::regtype::oid",
                              sample->type, type, sample->edges, sample->random, type,
                              harvest->few ? 0 : RANDOM_VALUES, type);
        add_table(harvest, (uint32_t)number_of(oid));
    }
}

static void add_all_samples(const struct harvest *harvest, int version)
{
    sql_session_run(harvest->session, "SET client_min_messages = error; %s; SELECT setseed(%f)",
                    sample_definitions, (test_seed() + (uint32_t)version) % 1000 / 1000.0);
    add_samples(harvest, scalar_samples);
    add_samples(harvest, container_samples);
    add_samples(harvest, extension_samples);
    add_samples(harvest, own_samples);
    if (version >= 17)
        add_samples(harvest, samples_since_17);
    if (!harvest->few &&
        sql_session_value(harvest->session,
                          "SELECT name FROM pg_available_extensions WHERE name = 'vector'")[0]) {
        sql_session_run(harvest->session, "%s", pgvector_definitions);
        add_samples(harvest, pgvector_samples);
    }
}

void seed_codec(GPtrArray *seeds, bool few)
{
    for (int version = 0; (version = next_version(version, few)) != 0;) {
        struct server *server = server_new(.version = version);
        struct database database = {
            .node = "seeder", .connection_string = server_connection_string(server, "postgres")};
        struct error error;
        g_autoptr(pg_handle) pg = pg_connect(&database, PG_MODE_SQL, "seeder", &error);
        if (pg == NULL)
            test_abort("%s", error.text);
        struct live_catalog *catalog = live_catalog_new(pg);
        add_all_samples(
            &(struct harvest){seeds, few, pg_connection(pg), live_catalog_types(catalog)}, version);
        live_catalog_free(catalog);
        server_stop(server);
    }
}
