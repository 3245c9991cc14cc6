#include "capture/codec/live_catalog.h"

enum question {
    QUESTION_TYPE,
    QUESTION_LABEL,
    QUESTION_LABELS,
    QUESTION_SUBTYPE,
    QUESTION_FIELDS,
    QUESTION_FUNCTION,
    QUESTION_COUNT
};

/* Each is followed by an OID, since a replication connection takes no parameters. */
static const char *const queries[QUESTION_COUNT] = {
    [QUESTION_TYPE] =
        "SELECT format_type(oid, NULL), typlen, typalign, typtype,"
        " CASE typsubscript WHEN 'array_subscript_handler'::regproc THEN typelem END,"
        " typbasetype, CASE WHEN typreceive <> 0 THEN typsend::oid END, typtypmod, typdelim"
        " FROM pg_type WHERE oid = ",
    [QUESTION_FUNCTION] = "SELECT probin, prosrc FROM pg_proc WHERE prolang IN (12, 13) AND oid = ",
    [QUESTION_LABEL] = "SELECT enumlabel FROM pg_enum WHERE oid = ",
    /* In hex, since a label need not convert to the connection's encoding. */
    [QUESTION_LABELS] = "SELECT enumsortorder, encode(convert_to(enumlabel, getdatabaseencoding()),"
                        " 'hex') FROM pg_enum WHERE enumtypid = ",
    [QUESTION_SUBTYPE] = "SELECT rngsubtype FROM pg_range, unnest(ARRAY[rngtypid, rngmultitypid]) "
                         "type WHERE type = ",
    [QUESTION_FIELDS] = "SELECT attnum, atttypid, attlen, attalign FROM pg_attribute"
                        " JOIN pg_type t ON attrelid = typrelid WHERE attnum > 0 AND t.oid = ",
};

struct live_catalog {
    struct type_catalog types;
    struct pg *pg;
    GHashTable *answers[QUESTION_COUNT]; /* From an OID to a PGresult. */
    struct error failure;
};

/* Borrowed. NULL, which libpq takes for a result with no rows, if the query fails. */
static const PGresult *ask(struct live_catalog *catalog, enum question question, uint32_t oid)
{
    PGresult *result = g_hash_table_lookup(catalog->answers[question], GUINT_TO_POINTER(oid));
    if (result != NULL)
        return result;
    if (catalog->failure.kind != ERROR_NONE)
        return NULL;
    g_autofree char *sql = g_strdup_printf("%s'%u' ORDER BY 1", queries[question], oid);
    result = pg_query(catalog->pg, sql, NULL, &catalog->failure);
    if (result != NULL)
        g_hash_table_insert(catalog->answers[question], GUINT_TO_POINTER(oid), result);
    return result;
}

static bool find_type(void *self, uint32_t type, struct type_facts *facts)
{
    const PGresult *result = ask(self, QUESTION_TYPE, type);
    if (PQntuples(result) == 0)
        return false;
    *facts = (struct type_facts){.name = PQgetvalue(result, 0, 0),
                                 .length = (int16_t)pg_number(result, 0, 1),
                                 .alignment = PQgetvalue(result, 0, 2)[0],
                                 .kind = PQgetvalue(result, 0, 3)[0],
                                 .element = (uint32_t)pg_number(result, 0, 4),
                                 .base = (uint32_t)pg_number(result, 0, 5),
                                 .send = (uint32_t)pg_number(result, 0, 6),
                                 .modifier = (int32_t)pg_number(result, 0, 7),
                                 .delimiter = PQgetvalue(result, 0, 8)[0]};
    return true;
}

static const char *find_enum_label(void *self, uint32_t label)
{
    const PGresult *result = ask(self, QUESTION_LABEL, label);
    return PQntuples(result) > 0 ? PQgetvalue(result, 0, 0) : NULL;
}

static void list_enum_labels(void *self, uint32_t type, struct buffer *labels)
{
    const PGresult *result = ask(self, QUESTION_LABELS, type);
    for (int row = 0; row < PQntuples(result); row++) {
        for (const char *hex = PQgetvalue(result, row, 1); *hex != '\0'; hex += 2)
            put_u8(labels,
                   (uint8_t)(g_ascii_xdigit_value(hex[0]) * 16 + g_ascii_xdigit_value(hex[1])));
        put_u8(labels, 0);
    }
}

static uint32_t find_range_subtype(void *self, uint32_t type)
{
    const PGresult *result = ask(self, QUESTION_SUBTYPE, type);
    return PQntuples(result) > 0 ? (uint32_t)pg_number(result, 0, 0) : 0;
}

static bool find_field(void *self, uint32_t type, size_t index, struct field_facts *facts)
{
    const PGresult *result = ask(self, QUESTION_FIELDS, type);
    if (index >= (size_t)PQntuples(result))
        return false;
    int row = (int)index;
    *facts = (struct field_facts){.type = (uint32_t)pg_number(result, row, 1),
                                  .length = (int16_t)pg_number(result, row, 2),
                                  .alignment = PQgetvalue(result, row, 3)[0]};
    return true;
}

static struct slice first_row_slice(const PGresult *result, int column)
{
    return (struct slice){(const uint8_t *)PQgetvalue(result, 0, column),
                          (size_t)PQgetlength(result, 0, column)};
}

static bool find_function(void *self, uint32_t function, struct function_facts *facts)
{
    const PGresult *result = ask(self, QUESTION_FUNCTION, function);
    if (PQntuples(result) == 0)
        return false;
    *facts = (struct function_facts){first_row_slice(result, 0), first_row_slice(result, 1)};
    return true;
}

static void clear_result(void *result)
{
    PQclear(result);
}

struct live_catalog *live_catalog_new(struct pg *pg)
{
    struct live_catalog *catalog = g_new0(struct live_catalog, 1);
    catalog->types = (struct type_catalog){
        catalog,    find_type,     find_enum_label,  find_range_subtype,
        find_field, find_function, list_enum_labels, pg_identity(pg)->encoding};
    catalog->pg = pg;
    for (size_t question = 0; question < QUESTION_COUNT; question++)
        catalog->answers[question] = g_hash_table_new_full(NULL, NULL, NULL, clear_result);
    return catalog;
}

void live_catalog_free(struct live_catalog *catalog)
{
    if (catalog == NULL)
        return;
    for (size_t question = 0; question < QUESTION_COUNT; question++)
        g_hash_table_unref(catalog->answers[question]);
    g_free(catalog);
}

const struct type_catalog *live_catalog_types(struct live_catalog *catalog)
{
    return &catalog->types;
}

bool live_catalog_decodes(struct live_catalog *catalog, uint32_t type, struct error *error)
{
    catalog->failure.kind = ERROR_NONE;
    struct codec *codec = codec_new(&catalog->types, type, error);
    bool decoded = codec != NULL;
    codec_free(codec);
    return live_catalog_check(catalog, error) && decoded;
}

bool live_catalog_is_binary(struct live_catalog *catalog, uint32_t type)
{
    struct error ignored;
    struct codec *codec = codec_new(&catalog->types, type, &ignored);
    bool binary = codec != NULL && !codec_needs_text(codec);
    codec_free(codec);
    return binary;
}

bool live_catalog_check(const struct live_catalog *catalog, struct error *error)
{
    if (catalog->failure.kind != ERROR_NONE)
        *error = catalog->failure;
    return catalog->failure.kind == ERROR_NONE;
}
