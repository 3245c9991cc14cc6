#include "capture/history/lineage.h"

struct lineage {
    struct inventory *inventory;
    GHashTable *written; /* From an xid to an array of the tables' OIDs. */
    GHashTable *altered; /* A set of those. */
};

/* Rows of (table, xmin). VACUUM and ANALYZE write in place, which leaves xmin alone. An index that
 * was dropped leaves no row, but the decoder sees by itself that the key is missing. */
static const char writers_sql[] =
    "WITH RECURSIVE chosen AS"
    "  (SELECT oid, reltoastrelid FROM pg_class WHERE oid = ANY ($1::oid[])),"
    " family (root, member) AS (SELECT oid, oid FROM chosen"
    "  UNION SELECT root, inhparent FROM family JOIN pg_inherits ON inhrelid = member),"
    " held (root, type) AS (SELECT attrelid, atttypid FROM chosen"
    "   JOIN pg_attribute ON attrelid = chosen.oid WHERE atttypid >= 16384"
    "  UNION SELECT root, part FROM held JOIN pg_type t ON t.oid = type, LATERAL ("
    "   SELECT t.typelem UNION ALL SELECT t.typbasetype"
    "   UNION ALL SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid"
    "   UNION ALL SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid"
    "   UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid"
    "  ) parts (part) WHERE part >= 16384)"
    " SELECT DISTINCT root, writer::text FROM ("
    "  SELECT root, unnest(ARRAY[c.xmin, n.xmin]) FROM family JOIN pg_class c ON c.oid = member"
    "   JOIN pg_namespace n ON n.oid = relnamespace"
    "  UNION ALL SELECT root, i.xmin FROM family JOIN pg_inherits i ON inhrelid = member"
    "  UNION ALL SELECT chosen.oid, c.xmin FROM chosen"
    "   JOIN pg_class c ON c.oid = chosen.reltoastrelid"
    "  UNION ALL SELECT attrelid, a.xmin FROM chosen JOIN pg_attribute a ON attrelid = chosen.oid"
    "  UNION ALL SELECT indrelid, i.xmin FROM chosen JOIN pg_index i ON indrelid = chosen.oid"
    "   WHERE indisprimary OR indisreplident"
    "  UNION ALL SELECT root, unnest(ARRAY[t.xmin, n.xmin]) FROM held"
    "   JOIN pg_type t ON t.oid = type JOIN pg_namespace n ON n.oid = typnamespace"
    "  UNION ALL SELECT root, e.xmin FROM held JOIN pg_enum e ON enumtypid = type"
    "  UNION ALL SELECT root, a.xmin FROM held JOIN pg_type t ON t.oid = type"
    "   JOIN pg_attribute a ON attrelid = t.typrelid"
    " ) writers (root, writer)";

static bool read_writers(struct lineage *lineage, struct pg *pg, struct error *error)
{
    g_autofree char *oids = source_tables_oids(lineage->inventory->tables);
    g_autoptr(PGresult) rows = pg_query(pg, writers_sql, PG_ARGUMENTS(oids), error);
    for (int row = 0; row < PQntuples(rows); row++) {
        void *xid = GUINT_TO_POINTER((uint32_t)pg_number(rows, row, 1));
        GPtrArray *written = g_hash_table_lookup(lineage->written, xid);
        if (written == NULL)
            g_hash_table_insert(lineage->written, xid, written = g_ptr_array_new());
        g_ptr_array_add(written, GUINT_TO_POINTER((uint32_t)pg_number(rows, row, 0)));
    }
    return rows != NULL;
}

struct lineage *lineage_read(struct pg *pg, const struct selection *selection, struct error *error)
{
    g_autoptr(lineage_handle) lineage = g_new0(struct lineage, 1);
    lineage->written = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    lineage->altered = g_hash_table_new(NULL, NULL);
    bool read = pg_run(pg, SQL_BEGIN_SNAPSHOT, NULL, error) &&
                (lineage->inventory = inventory_take(pg, selection, error)) != NULL &&
                read_writers(lineage, pg, error) && pg_run(pg, "COMMIT", NULL, error);
    return read ? g_steal_pointer(&lineage) : NULL;
}

void lineage_free(struct lineage *lineage)
{
    if (lineage == NULL)
        return;
    inventory_free(lineage->inventory);
    g_hash_table_unref(lineage->written);
    g_hash_table_unref(lineage->altered);
    g_free(lineage);
}

void lineage_note_commit(struct lineage *lineage, uint32_t xid)
{
    const GPtrArray *written = g_hash_table_lookup(lineage->written, GUINT_TO_POINTER(xid));
    for (unsigned index = 0; written != NULL && index < written->len; index++)
        g_hash_table_add(lineage->altered, written->pdata[index]);
}

const GPtrArray *lineage_tables(const struct lineage *lineage)
{
    return lineage->inventory->tables;
}

bool lineage_is_unaltered(const struct lineage *lineage, const struct source_table *table)
{
    return !g_hash_table_contains(lineage->altered, GUINT_TO_POINTER(table->oid));
}
