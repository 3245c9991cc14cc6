#include "store/pg/matching.h"

enum {
    PARAMETER_LIMIT = 10000
};

struct matching {
    struct pg *pg;
    GArray *types;
    GString *equalities;
};

/* A domain's value is compared as its base type's. */
static const char equality_sql[] =
    "WITH RECURSIVE chain (type, depth) AS (SELECT atttypid, 0 FROM pg_attribute"
    "  WHERE attrelid = $1 AND attname = $2 UNION ALL SELECT typbasetype, depth + 1"
    "  FROM chain JOIN pg_type ON oid = type WHERE typtype = 'd')"
    " SELECT type, format('t.%I::%s %s', $2, format_type(type, -1), coalesce(("
    "  SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname)"
    "  FROM pg_index x, generate_series(0, x.indnkeyatts - 1) place, pg_attribute a, pg_opclass k,"
    "  pg_amop m, pg_operator o WHERE x.indrelid = $1 AND a.attrelid = $1 AND a.attname = $2"
    "  AND a.attnum = x.indkey[place] AND k.oid = x.indclass[place] AND m.amopfamily = k.opcfamily"
    "  AND m.amopmethod = (SELECT oid FROM pg_am WHERE amname = 'btree') AND m.amopstrategy = 3"
    "  AND m.amoplefttype = k.opcintype AND m.amoprighttype = k.opcintype AND o.oid = m.amopopr"
    "  ORDER BY NOT x.indisunique LIMIT 1), 'OPERATOR(pg_catalog.=)'))"
    " FROM chain ORDER BY depth DESC LIMIT 1";

struct matching *matching_new(struct pg *pg, uint32_t table, const GPtrArray *names,
                              struct error *error)
{
    g_autoptr(matching_handle) matching = g_new(struct matching, 1);
    *matching = (struct matching){pg, g_array_new(FALSE, FALSE, sizeof(Oid)), g_string_new(NULL)};
    for (unsigned index = 0; index < names->len; index++) {
        g_autoptr(PGresult) column = pg_query(
            pg, equality_sql, PG_ARGUMENTS(number_text(table).text, names->pdata[index]), error);
        if (column != NULL && PQntuples(column) == 0)
            fail(error, ERROR_UNAVAILABLE, "a column of the key has just been dropped or renamed");
        if (PQntuples(column) == 0)
            return NULL;
        Oid type = (Oid)pg_number(column, 0, 0);
        g_array_append_val(matching->types, type);
        g_string_append_printf(matching->equalities, " AND %s tailrace_keys.tailrace_key%u",
                               PQgetvalue(column, 0, 1), index);
    }
    return g_steal_pointer(&matching);
}

void matching_free(struct matching *matching)
{
    if (matching == NULL)
        return;
    g_array_unref(matching->types);
    g_string_free(matching->equalities, TRUE);
    g_free(matching);
}

size_t matching_capacity(const struct matching *matching)
{
    return PARAMETER_LIMIT / matching->types->len;
}

PGresult *matching_query(const struct matching *matching, const char *sql, const char *condition,
                         struct slice keys, const char *encoding, struct error *error)
{
    unsigned width = matching->types->len;
    g_autoptr(GArray) types = g_array_new(FALSE, FALSE, sizeof(Oid));
    g_autoptr(GString) whole = g_string_new(sql);
    struct buffer parameters = {0};
    struct reader fields = reader_of(keys);
    g_string_append(whole, " (VALUES ");
    while (fields.left > 0 && types->len < PARAMETER_LIMIT) {
        struct slice field = read_field(&fields);
        if (fields.failed)
            break;
        unsigned column = types->len % width;
        g_array_append_val(types, g_array_index(matching->types, Oid, column));
        pg_put_parameter(&parameters, field);
        g_string_append_printf(whole, "%s$%u%s",
                               column > 0       ? ", "
                               : types->len > 1 ? ", ("
                                                : "(",
                               types->len, column + 1 == width ? ")" : "");
    }
    for (unsigned column = 0; column < width; column++)
        g_string_append_printf(whole, "%stailrace_key%u", column > 0 ? ", " : ") tailrace_keys (",
                               column);
    g_string_append_printf(whole, ") WHERE %s%s", condition, matching->equalities->str);
    PGresult *result = NULL;
    if (reader_finished(&fields) && width > 0 && types->len > 0 && types->len % width == 0)
        result = pg_query_fields(matching->pg, whole->str, types, buffer_slice(&parameters),
                                 encoding, error);
    else
        fail(error, ERROR_OPERATOR, "a list of keys is malformed; " FIX_SAME_RELEASE);
    buffer_free(&parameters);
    return result;
}
