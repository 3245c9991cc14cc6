#include "capture/schema/scope.h"

#include "dataplane/base/embed.h"

EMBED_TEXT(scope_digest_sql, "capture/schema/digest.sql");
EMBED_TEXT(scope_needs_sql, "capture/schema/needs.sql");

enum {
    ANCESTOR_LIMIT = 100,
    SEQUENCES_A_BATCH = 200
};

static const json_t *parent_of(const json_t *listing, const json_t *object)
{
    const char *key = fact_text(object, "parent");
    return key != NULL ? json_object_get(listing, key) : NULL;
}

static bool holds_rows(const json_t *object)
{
    return fact_is(object, "TABLE") || fact_is(object, "FOREIGN TABLE");
}

/* Marks a relation as "selected", and a table whose copy has another shape as "mapped". */
static void judge_relation(const struct schema_scope *scope, const json_t *listing, json_t *object)
{
    struct qualified_name ancestors[ANCESTOR_LIMIT];
    struct table_shape shape = {.name = fact_name(object), .ancestors = ancestors};
    for (const json_t *parent = object;
         shape.ancestor_count < ANCESTOR_LIMIT && (parent = parent_of(listing, parent)) != NULL;)
        ancestors[shape.ancestor_count++] = fact_name(parent);
    if (!selection_matches(scope->selection, &shape))
        return;
    bool is_mapped = holds_rows(object) && !mappings_keep_shape(scope->mappings, &shape);
    json_object_set_new(object, is_mapped ? "mapped" : "selected", json_true());
    if (holds_rows(object) && mappings_find(scope->mappings, &shape) != NULL)
        json_object_set_new(object, "filtered", json_true());
}

static json_t *list_objects(const struct schema_scope *scope, struct pg *pg, struct error *error)
{
    const struct facts_query query = {selection_is_whole(scope->selection),
                                      .owners = scope->owners};
    json_t *listing = facts_list(pg, &query, error);
    const char *key = NULL;
    json_t *object = NULL;
    json_object_foreach(listing, key, object)
    {
        if (g_str_has_prefix(key, "1259:"))
            judge_relation(scope, listing, object);
    }
    return listing;
}

/* The keys of the selected tables and sequences and all that those need, as a new object. */
static json_t *find_needs(struct pg *pg, const json_t *listing, bool with_mapped,
                          struct error *error)
{
    g_autoptr(GString) oids = g_string_new("{}");
    const char *key = NULL;
    json_t *object = NULL;
    json_object_foreach((json_t *)listing, key, object)
    {
        if ((holds_rows(object) || fact_is(object, "SEQUENCE")) &&
            (fact_has(object, "selected") || (with_mapped && fact_has(object, "mapped"))))
            pg_list_add(oids, strchr(key, ':') + 1);
    }
    g_autoptr(PGresult) rows = pg_query(pg, scope_needs_sql, PG_ARGUMENTS(oids->str), error);
    json_t *needs = rows != NULL ? json_object() : NULL;
    for (int row = 0; row < PQntuples(rows); row++)
        json_object_set_new(needs, PQgetvalue(rows, row, 0), json_true());
    return needs;
}

static bool is_inside(const char *key, const json_t *object, const json_t *needs, bool whole)
{
    if (fact_has(needs, key))
        return true;
    return whole && (!g_str_has_prefix(key, "1259:") || fact_has(object, "selected"));
}

/* A link to a table that stays behind cannot be made, and nor can a key that a filter may break. */
static void cut_links(const json_t *facts, json_t *object)
{
    const char *key = NULL;
    json_t *part = NULL;
    void *next = NULL;
    json_object_foreach_safe(fact_parts(object), next, key, part)
    {
        const char *other_key = fact_text(part, "refers_to");
        const json_t *other = other_key != NULL ? json_object_get(facts, other_key) : NULL;
        if (fact_has(other, "outside") ||
            (fact_is(part, "foreign key") && fact_has(other, "filtered")))
            json_object_del(fact_parts(object), key);
    }
    const char *owner = fact_text(object, "refers_to");
    if (owner != NULL && fact_has(json_object_get(facts, owner), "outside")) {
        json_object_del(fact_properties(object), "owning column");
        if (fact_has(object, "of_identity"))
            json_object_set_new(object, "outside", json_true());
    }
}

static void complete(json_t *facts, json_t *listing)
{
    const char *key = NULL;
    json_t *listed = NULL;
    json_object_foreach(listing, key, listed)
    {
        if (!fact_has(facts, key)) {
            json_object_set_new(listed, "outside", json_true());
            json_object_set(facts, key, listed);
        } else if (fact_has(listed, "filtered")) {
            json_object_set_new(json_object_get(facts, key), "filtered", json_true());
        }
    }
    json_object_foreach(facts, key, listed) cut_links(facts, listed);
}

json_t *scope_read(const struct schema_scope *scope, struct pg *pg, bool outline,
                   struct error *error)
{
    bool whole = selection_is_whole(scope->selection);
    json_auto_t *listing = list_objects(scope, pg, error);
    json_auto_t *needs = listing != NULL ? find_needs(pg, listing, false, error) : NULL;
    if (needs == NULL)
        return NULL;
    g_autoptr(GString) wanted = g_string_new("{0:0}");
    const char *key = NULL;
    json_t *object = NULL;
    json_object_foreach(listing, key, object)
    {
        if (is_inside(key, object, needs, whole))
            pg_list_add(wanted, key);
    }
    json_t *facts = facts_read(
        pg, &(struct facts_query){whole, outline, false, scope->owners, wanted->str}, error);
    if (facts != NULL)
        complete(facts, listing);
    return facts;
}

uint64_t scope_digest(const struct schema_scope *scope, struct pg *pg, struct error *error)
{
    bool whole = selection_is_whole(scope->selection);
    g_autoptr(PGresult) row =
        pg_query_often(pg, scope_digest_sql, PG_ARGUMENTS(whole ? "t" : "f"), error);
    if (row == NULL)
        return 0;
    g_autoptr(GString) digest = g_string_new(PQgetvalue(row, 0, 0));
    if (whole && !facts_digest_hidden(pg, digest, error))
        return 0;
    return table_fingerprint((struct slice){(uint8_t *)digest->str, digest->len}) | 1;
}

/* An extension's own are in no listing. pg_cron's number the target's own jobs. */
static bool add_extensions_sequences(struct pg *pg, json_t *batches, struct error *error)
{
    g_autofree char *oids =
        pg_value(pg,
                 "SELECT array_agg(seqrelid) FROM pg_sequence JOIN pg_depend ON classid = 1259"
                 " AND objid = seqrelid AND deptype = 'e' JOIN pg_extension e ON e.oid = refobjid"
                 " WHERE extname <> 'pg_cron'",
                 NULL, error);
    if (oids != NULL && oids[0] != '\0')
        json_array_append_new(batches, json_string(oids));
    return oids != NULL;
}

json_t *scope_list_sequences(const struct schema_scope *scope, struct pg *pg, struct error *error)
{
    g_autofree char *any = pg_value(pg, "SELECT true FROM pg_sequence LIMIT 1", NULL, error);
    if (any == NULL || any[0] == '\0')
        return any != NULL ? json_array() : NULL;
    json_auto_t *listing = list_objects(scope, pg, error);
    json_auto_t *needs = listing != NULL ? find_needs(pg, listing, true, error) : NULL;
    if (needs == NULL)
        return NULL;
    json_t *batches = json_array();
    g_autoptr(GString) oids = g_string_new(NULL);
    unsigned count = 0;
    const char *key = NULL;
    json_t *object = NULL;
    json_object_foreach(listing, key, object)
    {
        if (!fact_is(object, "SEQUENCE") || !fact_has(needs, key))
            continue;
        pg_list_add(oids, strchr(key, ':') + 1);
        if (++count % SEQUENCES_A_BATCH == 0) {
            json_array_append_new(batches, json_string(oids->str));
            g_string_truncate(oids, 0);
        }
    }
    if (oids->len > 0)
        json_array_append_new(batches, json_string(oids->str));
    if (selection_is_whole(scope->selection) && !add_extensions_sequences(pg, batches, error))
        g_clear_pointer(&batches, json_decref);
    return batches;
}

/* The function is far quicker, but gives nothing for one that was set and not used since. */
static const char sequences_sql[] =
    "SELECT '1259:' || seqrelid, seqrelid::regclass, value, CASE WHEN value IS NULL"
    " AND has_sequence_privilege(seqrelid, 'SELECT') THEN 'SELECT last_value, is_called FROM '"
    " || seqrelid::regclass END FROM pg_sequence, LATERAL (SELECT CASE"
    "  WHEN has_sequence_privilege(seqrelid, 'SELECT, USAGE')"
    "  THEN pg_sequence_last_value(seqrelid) END OFFSET 0) last (value)"
    " WHERE seqrelid = ANY ($1::oid[])";

static void note_value(json_t *sequence, int64_t value, bool used)
{
    json_object_update_new(sequence,
                           json_pack("{sI sb}", "value", (json_int_t)value, "used", used));
}

json_t *scope_read_sequences(struct pg *pg, const char *oids, struct error *error)
{
    g_autoptr(PGresult) rows = pg_query_often(pg, sequences_sql, PG_ARGUMENTS(oids), error);
    json_auto_t *sequences = json_array();
    g_autoptr(GString) sql = g_string_new("SELECT 0, 0::bigint, false WHERE false");
    bool has_unused = false;
    for (int row = 0; row < PQntuples(rows); row++) {
        g_autofree char *name = g_utf8_make_valid(PQgetvalue(rows, row, 1), -1);
        json_t *sequence = json_pack("{ss ss}", "key", PQgetvalue(rows, row, 0), "name", name);
        json_array_append_new(sequences, sequence);
        if (!PQgetisnull(rows, row, 2))
            note_value(sequence, pg_number(rows, row, 2), true);
        if (!PQgetisnull(rows, row, 3))
            g_string_append_printf(sql, " UNION ALL SELECT %d, * FROM (%s) own", row,
                                   PQgetvalue(rows, row, 3));
        has_unused |= !PQgetisnull(rows, row, 3);
    }
    g_autoptr(PGresult) unused = has_unused ? pg_query(pg, sql->str, NULL, error) : NULL;
    for (int row = 0; row < PQntuples(unused); row++)
        note_value(json_array_get(sequences, (size_t)pg_number(unused, row, 0)),
                   pg_number(unused, row, 1), pg_flag(unused, row, 2));
    return rows != NULL && (!has_unused || unused != NULL) ? json_incref(sequences) : NULL;
}

#define NAMES_SQL                                                                           \
    "(SELECT 'c' || oid, relnamespace || relname FROM pg_class WHERE oid >= 16384"          \
    " AND relkind <> 't' AND relpersistence <> 't'"                                         \
    " UNION ALL SELECT concat('a', attrelid, ' ', attnum), attname FROM pg_attribute"       \
    "  WHERE attrelid >= 16384 AND attnum > 0 AND NOT attisdropped"                         \
    " UNION ALL SELECT 't' || oid, typnamespace || typname FROM pg_type WHERE oid >= 16384" \
    " UNION ALL SELECT 'p' || oid, pronamespace || proname FROM pg_proc WHERE oid >= 16384" \
    " UNION ALL SELECT 'n' || oid, nspname FROM pg_namespace"                               \
    " UNION ALL SELECT 'e' || oid, enumlabel FROM pg_enum) names (key, name)"

bool scope_require_same_names(struct pg *snapshot, struct pg *now, struct error *error)
{
    g_autofree char *names = pg_value(
        snapshot, "SELECT json_object_agg(key, hashtext(name)) FROM " NAMES_SQL, NULL, error);
    g_autofree char *renamed =
        names != NULL ? pg_value(now,
                                 "SELECT true FROM " NAMES_SQL " WHERE ($1::jsonb -> key)::int"
                                 " <> hashtext(name) LIMIT 1",
                                 PG_ARGUMENTS(names), error)
                      : NULL;
    return renamed != NULL &&
           (renamed[0] == '\0' ||
            fail(error, ERROR_UNAVAILABLE, "the source's schema changed while it was being read"));
}
