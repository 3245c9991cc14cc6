#include "capture/snapshot/inventory.h"

#include "capture/codec/live_catalog.h"
#include "capture/codec/recipe.h"

enum {
    RELATION_OID,
    RELATION_SCHEMA,
    RELATION_NAME,
    RELATION_KIND,
    RELATION_PERSISTENCE,
    RELATION_PARENT,
};

static const char relations_sql[] =
    "SELECT c.oid, n.nspname, c.relname, c.relkind, c.relpersistence, i.inhparent"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    " LEFT JOIN pg_inherits i ON c.relispartition AND i.inhrelid = c.oid"
    " WHERE c.relkind IN ('r', 'p', 'f') AND c.relpersistence <> 't' ORDER BY c.oid";

enum {
    FACT_IDENTITY,
    FACT_HAS_PRIMARY_KEY,
    FACT_HAS_IDENTITY_INDEX,
    FACT_CANDIDATE_INDEX,
    FACT_OWNED,
    FACT_READABLE,
    FACT_ROW_SECURITY,
};

#define USABLE_INDEX "x.indrelid = c.oid AND x.indisvalid AND x.indimmediate"
#define KEY_COLUMNS "(x.indkey::int2[])[0 : x.indnkeyatts - 1]"

static const char facts_sql[] =
    "SELECT c.relreplident,"
    " EXISTS (SELECT FROM pg_index x WHERE " USABLE_INDEX " AND x.indisprimary),"
    " EXISTS (SELECT FROM pg_index x WHERE " USABLE_INDEX " AND x.indisreplident),"
    " (SELECT i.relname FROM pg_index x JOIN pg_class i ON i.oid = x.indexrelid"
    "  WHERE " USABLE_INDEX " AND x.indisunique AND x.indpred IS NULL AND x.indexprs IS NULL"
    "  AND NOT EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid"
    "   AND a.attnum = ANY (" KEY_COLUMNS ") AND NOT a.attnotnull)"
    "  ORDER BY NOT x.indisreplident, x.indnkeyatts, i.oid LIMIT 1),"
    " pg_has_role(c.relowner, 'USAGE'),"
    " has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(c.relnamespace, 'USAGE'),"
    " row_security_active(c.oid)"
    " FROM pg_class c WHERE c.oid = ANY ('{%s}') ORDER BY c.oid";

enum {
    COLUMN_TABLE,
    COLUMN_NAME,
    COLUMN_TYPE,
    COLUMN_TYPE_SCHEMA,
    COLUMN_TYPE_NAME,
    COLUMN_MODIFIER,
    COLUMN_GENERATION,
    COLUMN_KEY_PLACE,
    COLUMN_BASE,
};

static const char columns_sql[] =
    "SELECT c.oid, a.attname, t.oid, n.nspname, t.typname, a.atttypmod, a.attgenerated,"
    " (SELECT array_position(" KEY_COLUMNS ", a.attnum)"
    "  FROM pg_index x WHERE " USABLE_INDEX " AND a.attnum = ANY (" KEY_COLUMNS ")"
    "  AND CASE c.relreplident WHEN 'i' THEN x.indisreplident WHEN 'n' THEN false"
    "  ELSE x.indisprimary END),"
    " CASE WHEN t.typtype <> 'd' THEN t.typtype::text || t.oid ELSE (WITH RECURSIVE chain (type) AS"
    "  (SELECT t.typbasetype UNION ALL SELECT typbasetype FROM chain JOIN pg_type ON oid = type"
    "  WHERE typtype = 'd') SELECT typtype::text || oid FROM chain JOIN pg_type ON oid = type"
    "  WHERE typtype <> 'd') END"
    " FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid"
    " JOIN pg_type t ON t.oid = a.atttypid JOIN pg_namespace n ON n.oid = t.typnamespace"
    " WHERE c.oid = ANY ('{%s}') AND a.attnum > 0 AND NOT a.attisdropped"
    " ORDER BY c.oid, a.attnum";

struct listing {
    PGresult *relations;
    GHashTable *rows_by_oid; /* From an OID's text to its row, plus one. */
    GArray *ancestors;       /* Scratch, of struct qualified_name. */
    GArray *selected_rows;
    GString *selected_oids;
    PGresult *facts;
    PGresult *columns;
    int next_column;
    struct live_catalog *types;
    const char *encoding;
};

static void free_source_table(void *item)
{
    struct source_table *source = item;
    table_release(source->table);
    projection_free(source->projection);
    g_free(source->fault);
    g_free(source->label);
    g_free(source->column_types);
    g_free(source->identity_index);
    g_free(source);
}

void inventory_free(struct inventory *inventory)
{
    if (inventory == NULL)
        return;
    g_ptr_array_unref(inventory->tables);
    g_ptr_array_unref(inventory->left_out);
    g_free(inventory);
}

static struct qualified_name name_at(const struct listing *listing, int row)
{
    return (struct qualified_name){PQgetvalue(listing->relations, row, RELATION_SCHEMA),
                                   PQgetvalue(listing->relations, row, RELATION_NAME)};
}

/* Without columns. Valid until the next call. */
static struct table_shape shape_at(struct listing *listing, int row)
{
    g_array_set_size(listing->ancestors, 0);
    for (int child = row;;) {
        const char *parent = PQgetvalue(listing->relations, child, RELATION_PARENT);
        child = GPOINTER_TO_INT(g_hash_table_lookup(listing->rows_by_oid, parent)) - 1;
        if (child < 0)
            break;
        struct qualified_name name = name_at(listing, child);
        g_array_append_val(listing->ancestors, name);
    }
    return (struct table_shape){.name = name_at(listing, row),
                                .ancestors = (void *)listing->ancestors->data,
                                .ancestor_count = listing->ancestors->len};
}

static void select_relations(struct listing *listing, const struct selection *selection,
                             GPtrArray *left_out)
{
    const PGresult *relations = listing->relations;
    for (int row = 0; row < PQntuples(relations); row++)
        g_hash_table_insert(listing->rows_by_oid, PQgetvalue(relations, row, RELATION_OID),
                            GINT_TO_POINTER(row + 1));
    for (int row = 0; row < PQntuples(relations); row++) {
        char kind = PQgetvalue(relations, row, RELATION_KIND)[0];
        struct table_shape shape = shape_at(listing, row);
        if (kind == 'p' || !selection_matches(selection, &shape))
            continue;
        if (kind == 'f' || PQgetvalue(relations, row, RELATION_PERSISTENCE)[0] == 'u') {
            g_autofree char *label = qualified_name_text(shape.name);
            g_ptr_array_add(left_out,
                            g_strdup_printf("%s is %s table, so its rows are not in the "
                                            "WAL and it is not replicated",
                                            label, kind == 'f' ? "a foreign" : "an unlogged"));
            continue;
        }
        g_array_append_val(listing->selected_rows, row);
        g_string_append_printf(listing->selected_oids, "%s%s",
                               listing->selected_oids->len > 0 ? "," : "",
                               PQgetvalue(relations, row, RELATION_OID));
    }
}

static struct column column_at(const PGresult *columns, int row)
{
    char generation = PQgetvalue(columns, row, COLUMN_GENERATION)[0];
    const char *base = PQgetvalue(columns, row, COLUMN_BASE); /* Its kind, and its OID. */
    uint8_t key_place = (uint8_t)pg_number(columns, row, COLUMN_KEY_PLACE);
    return (struct column){
        .key_place = key_place,
        .base_type = base_type_of((uint32_t)strtoul(base + 1, NULL, 10), base[0]),
        .name = PQgetvalue(columns, row, COLUMN_NAME),
        .type = {PQgetvalue(columns, row, COLUMN_TYPE_SCHEMA),
                 PQgetvalue(columns, row, COLUMN_TYPE_NAME)},
        .type_modifier = (int32_t)pg_number(columns, row, COLUMN_MODIFIER),
        .flags = (uint8_t)((key_place != 0 ? COLUMN_KEY : 0) |
                           (generation != '\0' ? COLUMN_GENERATED : 0) |
                           (generation == 'v' ? COLUMN_VIRTUAL : 0)),
    };
}

static void describe(struct listing *listing, int row, struct source_table *source)
{
    int first = listing->next_column;
    while (listing->next_column < PQntuples(listing->columns) &&
           pg_number(listing->columns, listing->next_column, COLUMN_TABLE) == source->oid)
        listing->next_column++;
    struct table_shape shape = shape_at(listing, row);
    shape.column_count = (size_t)(listing->next_column - first);
    g_autofree struct column *columns = g_new(struct column, shape.column_count);
    g_autoptr(GPtrArray) recipes = g_ptr_array_new_with_free_func(g_free);
    source->column_types = g_new(uint32_t, shape.column_count);
    for (int at = first; at < listing->next_column; at++) {
        columns[at - first] = column_at(listing->columns, at);
        source->column_types[at - first] = (uint32_t)pg_number(listing->columns, at, COLUMN_TYPE);
        if (!live_catalog_is_binary(listing->types, source->column_types[at - first]))
            columns[at - first].flags |= COLUMN_NEEDS_TEXT;
        char *recipe =
            recipe_new(live_catalog_types(listing->types), source->column_types[at - first]);
        g_ptr_array_add(recipes, recipe);
        columns[at - first].recipe = recipe;
    }
    shape.columns = columns;
    shape.encoding = listing->encoding;
    source->table = table_new(&shape);
    source->label = qualified_name_text(shape.name);
}

static struct source_table *build_table(struct listing *listing, int index)
{
    int row = g_array_index(listing->selected_rows, int, index);
    const PGresult *facts = listing->facts;
    struct source_table *source = g_new0(struct source_table, 1);
    source->oid = (uint32_t)pg_number(listing->relations, row, RELATION_OID);
    describe(listing, row, source);
    source->identity = PQgetvalue(facts, index, FACT_IDENTITY)[0];
    source->has_primary_key = pg_flag(facts, index, FACT_HAS_PRIMARY_KEY);
    source->identity_usable =
        source->identity == 'f' || (source->identity == 'd' && source->has_primary_key) ||
        (source->identity == 'i' && pg_flag(facts, index, FACT_HAS_IDENTITY_INDEX));
    if (!PQgetisnull(facts, index, FACT_CANDIDATE_INDEX))
        source->identity_index = g_strdup(PQgetvalue(facts, index, FACT_CANDIDATE_INDEX));
    source->owned = pg_flag(facts, index, FACT_OWNED);
    source->readable = pg_flag(facts, index, FACT_READABLE);
    source->under_row_security = pg_flag(facts, index, FACT_ROW_SECURITY);
    return source;
}

static bool read_catalogs(struct pg *pg, const struct selection *selection, struct listing *listing,
                          struct inventory *inventory, struct error *error)
{
    if ((listing->relations = pg_query(pg, relations_sql, NULL, error)) == NULL)
        return false;
    select_relations(listing, selection, inventory->left_out);
    g_autofree char *facts = g_strdup_printf(facts_sql, listing->selected_oids->str);
    g_autofree char *columns = g_strdup_printf(columns_sql, listing->selected_oids->str);
    if ((listing->facts = pg_query(pg, facts, NULL, error)) == NULL ||
        (listing->columns = pg_query(pg, columns, NULL, error)) == NULL)
        return false;
    for (int index = 0; index < PQntuples(listing->facts); index++)
        g_ptr_array_add(inventory->tables, build_table(listing, index));
    return live_catalog_check(listing->types, error);
}

struct inventory *inventory_take(struct pg *pg, const struct selection *selection,
                                 struct error *error)
{
    bool own_snapshot = PQtransactionStatus(pg_connection(pg)) == PQTRANS_IDLE;
    if (own_snapshot && !pg_run(pg, SQL_BEGIN_SNAPSHOT, NULL, error))
        return NULL;
    g_autoptr(inventory_handle) inventory = g_new0(struct inventory, 1);
    inventory->tables = g_ptr_array_new_with_free_func(free_source_table);
    inventory->left_out = g_ptr_array_new_with_free_func(g_free);
    struct listing listing = {
        .rows_by_oid = g_hash_table_new(g_str_hash, g_str_equal),
        .ancestors = g_array_new(FALSE, FALSE, sizeof(struct qualified_name)),
        .selected_rows = g_array_new(FALSE, FALSE, sizeof(int)),
        .selected_oids = g_string_new(NULL),
        .types = live_catalog_new(pg),
        .encoding = pg_identity(pg)->encoding,
    };
    bool read = read_catalogs(pg, selection, &listing, inventory, error);
    if (!read && pg_is_encoding_failure(pg_sqlstate(pg)))
        fail_within(
            error,
            "a schema, table, column or type has a name that is not in Unicode, so rename it");
    live_catalog_free(listing.types);
    PQclear(listing.relations);
    PQclear(listing.facts);
    PQclear(listing.columns);
    g_hash_table_unref(listing.rows_by_oid);
    g_array_unref(listing.ancestors);
    g_array_unref(listing.selected_rows);
    g_string_free(listing.selected_oids, TRUE);
    if (!read || (own_snapshot && !pg_run(pg, "COMMIT", NULL, error)))
        return NULL;
    return g_steal_pointer(&inventory);
}

char *source_tables_oids(const GPtrArray *tables)
{
    GString *oids = g_string_new("{0");
    for (unsigned index = 0; index < tables->len; index++)
        g_string_append_printf(oids, ",%u",
                               ((const struct source_table *)tables->pdata[index])->oid);
    return g_string_free(g_string_append_c(oids, '}'), FALSE);
}
