#include "capture/pgoutput/view.h"

#include "dataplane/base/counted_bytes.h"

enum {
    TRAIT_SIZE = 12
};

enum {
    FACT_TABLE,
    FACT_PARENT,
    FACT_FILE,
    FACT_NUMBER,
    FACT_XMIN,
    FACT_HAS_MISSING,
};

/* A row for each column, or one for a table that has none. */
static const char facts_sql[] =
    "SELECT c.oid, i.inhparent, c.relfilenode, a.attnum, a.xmin, a.atthasmissing FROM pg_class c"
    " LEFT JOIN pg_inherits i ON c.relispartition AND i.inhrelid = c.oid"
    " LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped"
    " WHERE c.oid = ANY ('{%s}') ORDER BY c.oid, a.attnum";

/* A composite is one trait, so that a new field loses it. A new label only adds one. */
static const char traits_sql[] =
    "WITH RECURSIVE held (root, type) AS (SELECT oid, oid FROM pg_type WHERE oid = ANY ('{%s}')"
    " UNION SELECT root, part FROM held JOIN pg_type t ON t.oid = type, LATERAL ("
    "  SELECT t.typelem UNION ALL SELECT t.typbasetype"
    "  UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)"
    "  UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0"
    " ) parts (part) WHERE part <> 0)"
    " SELECT DISTINCT root, hashtextextended(trait, 0) & 9223372036854775807"
    " FROM held JOIN pg_type t ON t.oid = type, LATERAL ("
    "  SELECT concat(e.oid, ' ', e.xmin) FROM pg_enum e WHERE enumtypid = t.oid"
    "  UNION ALL SELECT string_agg(concat_ws(' ', attrelid, attname, atttypid), ' '"
    "   ORDER BY attnum) FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0"
    " ) traits (trait) WHERE trait IS NOT NULL"
    " UNION SELECT 0, hashtextextended(restraint, 0) & 9223372036854775807"
    " FROM unnest('{%s}'::oid[]) t, LATERAL ("
    "  SELECT oid::text FROM pg_constraint WHERE conrelid = t AND contype = 'c'"
    "  UNION ALL SELECT indexrelid::text FROM pg_index WHERE indrelid = t AND NOT indisprimary"
    "   AND (indisunique OR indisexclusion)"
    "  UNION ALL SELECT t || ' ' || attnum FROM pg_attribute WHERE attrelid = t AND attnum > 0"
    "   AND attnotnull) restraints (restraint) ORDER BY 1, 2";

static void append_oid(GString *list, uint32_t oid)
{
    g_string_append_printf(list, "%s%u", list->len > 0 ? "," : "", oid);
}

static void list_oids(const GPtrArray *tables, GString *oids, GString *types)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
    for (unsigned index = 0; index < tables->len; index++) {
        const struct source_table *source = tables->pdata[index];
        append_oid(oids, source->oid);
        for (size_t at = 0; at < source->table->shape.column_count; at++) {
            uint32_t type = source->column_types[at];
            /* Built-in types never change. */
            if (type >= FIRST_USER_TYPE && g_hash_table_add(listed, GUINT_TO_POINTER(type)))
                append_oid(types, type);
        }
    }
}

static void put_table(struct buffer *bytes, const struct source_table *source,
                      const struct publication *publication, const PGresult *facts, int first)
{
    struct error ignored;
    const struct membership *member = publication_member(publication, source->oid);
    bool followed = member != NULL && publication_check_table(publication, source, &ignored);
    put_u32(bytes, source->oid);
    put_u32(bytes, (uint32_t)pg_number(facts, first, FACT_PARENT));
    put_u32(bytes, (uint32_t)pg_number(facts, first, FACT_FILE));
    put_u64(bytes, followed ? member->stamp : 0);
    put_u8(bytes, followed && member->listed);
    put_u32(bytes, (uint32_t)source->table->encoded.size);
    put_slice(bytes, source->table->encoded);
    for (size_t at = 0; at < source->table->shape.column_count; at++) {
        int row = first + (int)at;
        put_u16(bytes, (uint16_t)pg_number(facts, row, FACT_NUMBER));
        put_u32(bytes, source->column_types[at]);
        put_u32(bytes, (uint32_t)pg_number(facts, row, FACT_XMIN));
        put_u8(bytes, pg_flag(facts, row, FACT_HAS_MISSING));
    }
}

GBytes *view_take(struct pg *pg, const GPtrArray *tables, const struct publication *publication,
                  struct error *error)
{
    g_autoptr(GString) oids = g_string_new(NULL);
    g_autoptr(GString) types = g_string_new(NULL);
    list_oids(tables, oids, types);
    g_autofree char *facts_query = g_strdup_printf(facts_sql, oids->str);
    g_autofree char *traits_query = g_strdup_printf(traits_sql, types->str, oids->str);
    g_autoptr(PGresult) facts = pg_query(pg, facts_query, NULL, error);
    g_autoptr(PGresult) traits = facts != NULL ? pg_query(pg, traits_query, NULL, error) : NULL;
    if (traits == NULL)
        return NULL;
    struct buffer bytes = {0};
    put_u32(&bytes, tables->len);
    int first = 0;
    for (unsigned index = 0; index < tables->len; index++) {
        const struct source_table *source = tables->pdata[index];
        put_table(&bytes, source, publication, facts, first);
        first += MAX(1, (int)source->table->shape.column_count);
    }
    for (int row = 0; row < PQntuples(traits); row++) {
        put_u32(&bytes, (uint32_t)pg_number(traits, row, 0));
        put_u64(&bytes, (uint64_t)pg_number(traits, row, 1));
    }
    GBytes *taken = g_bytes_new(bytes.bytes, bytes.size);
    buffer_free(&bytes);
    return taken;
}

static void clear_seen_table(void *table)
{
    table_release(((struct seen_table *)table)->table);
}

void seen_table_release(void *table)
{
    g_rc_box_release_full(table, clear_seen_table);
}

static struct seen_table *read_table(struct reader *reader)
{
    struct seen_table head = {.oid = read_u32(reader)};
    head.parent = read_u32(reader);
    head.file = read_u32(reader);
    head.membership = read_u64(reader);
    head.listed = read_u8(reader) != 0;
    head.table = table_decode(read_slice(reader, read_u32(reader)));
    if (head.table == NULL)
        return NULL;
    size_t count = head.table->shape.column_count;
    struct seen_table *seen = g_rc_box_alloc(sizeof head + count * sizeof(struct seen_column));
    *seen = head;
    for (size_t index = 0; index < count; index++) {
        seen->columns[index].number = read_u16(reader);
        seen->columns[index].type = read_u32(reader);
        seen->columns[index].xmin = read_u32(reader);
        seen->columns[index].has_missing = read_u8(reader) != 0;
    }
    return seen;
}

struct view *view_open(GBytes *bytes)
{
    struct view *view = g_new0(struct view, 1);
    view->bytes = g_bytes_ref(bytes);
    view->tables = g_ptr_array_new_with_free_func(seen_table_release);
    view->by_oid = g_hash_table_new(NULL, NULL);
    struct reader reader = reader_of(slice_of_bytes(bytes));
    for (uint32_t left = read_u32(&reader); left > 0 && !reader.failed; left--) {
        struct seen_table *seen = read_table(&reader);
        reader.failed |= seen == NULL;
        if (seen == NULL)
            break;
        g_ptr_array_add(view->tables, seen);
        g_hash_table_insert(view->by_oid, GUINT_TO_POINTER(seen->oid), seen);
    }
    view->traits = read_slice(&reader, reader.left);
    if (!reader.failed && view->traits.size % TRAIT_SIZE == 0)
        return view;
    view_free(view);
    return NULL;
}

void view_free(struct view *view)
{
    if (view == NULL)
        return;
    g_hash_table_unref(view->by_oid);
    g_ptr_array_unref(view->tables);
    g_bytes_unref(view->bytes);
    g_free(view);
}

struct seen_table *view_find(const struct view *view, uint32_t oid)
{
    return g_hash_table_lookup(view->by_oid, GUINT_TO_POINTER(oid));
}

static bool trait_precedes(const uint8_t *left, const uint8_t *right)
{
    return load_u32(left) != load_u32(right) ? load_u32(left) < load_u32(right)
                                             : load_u64(left + 4) < load_u64(right + 4);
}

GHashTable *view_altered_types(const struct view *before, const struct view *after)
{
    GHashTable *altered = g_hash_table_new(NULL, NULL);
    struct slice kept = after->traits;
    size_t next = 0;
    for (size_t at = 0; at < before->traits.size; at += TRAIT_SIZE) {
        const uint8_t *trait = before->traits.bytes + at;
        while (next < kept.size && trait_precedes(kept.bytes + next, trait))
            next += TRAIT_SIZE;
        if (next == kept.size || trait_precedes(trait, kept.bytes + next))
            g_hash_table_add(altered, GUINT_TO_POINTER(load_u32(trait)));
    }
    return altered;
}
