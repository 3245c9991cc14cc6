#include "capture/pgoutput/publication.h"

#include "capture/snapshot/identity.h"

enum {
    GENERATED_SINCE = 180000
};

/* By JSON, since pubgencols exists only from version 18. */
static const char options_sql[] =
    "SELECT oid, pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot,"
    " to_jsonb(p) ->> 'pubgencols' = 's' FROM pg_publication p WHERE pubname = %s";

/* The server's own pg_publication_tables would wait for any table that is being altered, and does
 * not answer as of the transaction's snapshot. */
static const char members_sql[] =
    "WITH RECURSIVE line (leaf, member, path) AS ("
    " SELECT oid, oid, '' FROM pg_class WHERE relkind = 'r' AND relpersistence = 'p'"
    " UNION ALL SELECT leaf, i.inhparent, path || ' ' || i.xmin::text FROM line"
    "  JOIN pg_class c ON c.oid = member AND c.relispartition"
    "  JOIN pg_inherits i ON i.inhrelid = member)"
    " SELECT DISTINCT ON (leaf) leaf,"
    " hashtextextended(concat_ws(' ', p.oid, p.xmin, r.oid, s.oid, path,"
    "  CASE WHEN s.oid IS NOT NULL THEN (SELECT max(d.xmin::text) FROM pg_depend d"
    "   WHERE d.classid = 'pg_class'::regclass AND d.objid = member"
    "   AND d.refclassid = 'pg_namespace'::regclass) END), 0),"
    " r.oid IS NOT NULL AND leaf = member,"
    " r.prqual IS NOT NULL OR r.prattrs IS NOT NULL OR (p.puballtables AND r.oid IS NOT NULL)"
    " FROM line JOIN pg_class c ON c.oid = member JOIN pg_publication p ON p.oid = %s"
    " LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = member"
    " LEFT JOIN pg_publication_namespace s ON s.pnpubid = p.oid AND s.pnnspid = c.relnamespace"
    " WHERE p.puballtables OR r.oid IS NOT NULL OR s.oid IS NOT NULL"
    " ORDER BY leaf, r.oid IS NULL, length(path)";

void publication_free(struct publication *publication)
{
    if (publication == NULL)
        return;
    g_hash_table_unref(publication->members);
    g_free(publication->sql_name);
    g_free(publication);
}

static bool read_members(struct pg *pg, struct publication *publication, const char *oid,
                         struct error *error)
{
    g_autofree char *sql = g_strdup_printf(members_sql, oid);
    g_autoptr(PGresult) rows = pg_query(pg, sql, NULL, error);
    for (int row = 0; row < PQntuples(rows); row++) {
        struct membership member = {(uint64_t)pg_number(rows, row, 1) | 1, pg_flag(rows, row, 2),
                                    pg_flag(rows, row, 3)};
        g_hash_table_insert(publication->members, GUINT_TO_POINTER(pg_number(rows, row, 0)),
                            g_memdup2(&member, sizeof member));
    }
    return rows != NULL;
}

static PGresult *read_options(struct pg *pg, const char *name, struct error *error)
{
    char *literal = PQescapeLiteral(pg_connection(pg), name, strlen(name));
    if (literal == NULL) {
        pg_fail(pg, NULL, error);
        return NULL;
    }
    g_autofree char *sql = g_strdup_printf(options_sql, literal);
    PQfreemem(literal);
    return pg_query(pg, sql, NULL, error);
}

struct publication *publication_read(struct pg *pg, const struct log_plan *plan,
                                     struct error *error)
{
    g_autoptr(PGresult) options = read_options(pg, plan->publication, error);
    if (options == NULL)
        return NULL;
    GString *name = g_string_new(NULL);
    sql_append_identifier(name, plan->publication);
    g_autoptr(publication_handle) publication = g_new0(struct publication, 1);
    publication->plan = plan;
    publication->sql_name = g_string_free(name, FALSE);
    publication->server_version = PQserverVersion(pg_connection(pg));
    publication->members = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    publication->exists = PQntuples(options) > 0;
    publication->sends_generated = publication->server_version >= GENERATED_SINCE;
    if (!publication->exists)
        return g_steal_pointer(&publication);
    publication->sends_all_actions = pg_flag(options, 0, 1);
    publication->sends_as_root = pg_flag(options, 0, 2);
    publication->sends_generated = pg_flag(options, 0, 3);
    return read_members(pg, publication, PQgetvalue(options, 0, 0), error)
               ? g_steal_pointer(&publication)
               : NULL;
}

bool publication_check(const struct publication *publication, struct error *error)
{
    const char *name = publication->sql_name;
    if (!publication->exists)
        return fail(error, ERROR_OPERATOR,
                    "the publication %s is missing from the source; if it was renamed, rename it "
                    "back, and otherwise " FIX_START_AFRESH,
                    name);
    if (!publication->sends_all_actions)
        return fail(error, ERROR_OPERATOR,
                    "the publication %s leaves out some kinds of change; run ALTER PUBLICATION %s "
                    "SET (publish = 'insert, update, delete, truncate');",
                    name, name);
    if (publication->sends_as_root)
        return fail(error, ERROR_OPERATOR,
                    "the publication %s sends a partition's rows under its parent's name; run "
                    "ALTER PUBLICATION %s SET (publish_via_partition_root = false);",
                    name, name);
    return true;
}

const struct membership *publication_member(const struct publication *publication, uint32_t oid)
{
    return g_hash_table_lookup(publication->members, GUINT_TO_POINTER(oid));
}

static bool is_withheld(const struct publication *publication, const struct column *column)
{
    return (column->flags & COLUMN_VIRTUAL) != 0 ||
           ((column->flags & COLUMN_GENERATED) != 0 && !publication->sends_generated);
}

/* Before 18 a row could not be found by such a key. From 18 the server refuses the application's
 * updates and deletes of a table whose identity has such a column, and FULL has them all. */
bool publication_check_generated(const struct publication *publication,
                                 const struct source_table *source, struct error *error)
{
    bool refuses = publication->server_version >= GENERATED_SINCE;
    bool full = identity_to_be(source) == 'f';
    const struct table_shape *shape = &source->table->shape;
    for (size_t index = 0; index < shape->column_count; index++) {
        const struct column *column = &shape->columns[index];
        if (is_withheld(publication, column) &&
            ((column->flags & COLUMN_KEY) != 0 || (full && refuses)))
            return fail(error, ERROR_OPERATOR,
                        "pgoutput does not send the generated column \"%s\", which is in the "
                        "replica identity of %s; give the table a key of ordinary columns as its "
                        "identity, or exclude it",
                        column->name, source->label);
    }
    return true;
}

bool publication_check_table(const struct publication *publication,
                             const struct source_table *source, struct error *error)
{
    const struct membership *member = publication_member(publication, source->oid);
    if (member != NULL && member->filtered)
        return fail(
            error, ERROR_OPERATOR,
            "the publication %s has a row filter or a column list for %s, so the copy would "
            "miss changes; drop the table from the publication and add it again without "
            "them, or exclude it",
            publication->sql_name, source->label);
    if (!publication_check_generated(publication, source, error))
        return false;
    if (member != NULL || (!publication->plan->publication_supplied && source->owned))
        return true;
    g_autofree char *sql = publication_add_sql(publication, source);
    return fail(error, ERROR_OPERATOR,
                "%s is not in the publication %s, %s; exclude the table, or as its owner%s run %s",
                source->label, publication->sql_name,
                publication->plan->publication_supplied
                    ? "which Tailrace leaves as it was supplied"
                    : "and only a role that owns the table has the privilege to add it",
                source->identity_usable ? "" : " give it a replica identity and", sql);
}

void publication_adapt(const struct publication *publication, struct inventory *inventory)
{
    for (unsigned index = 0; index < inventory->tables->len; index++) {
        struct source_table *source = inventory->tables->pdata[index];
        struct table_shape shape = source->table->shape;
        g_autofree struct column *columns = g_new(struct column, shape.column_count);
        for (size_t at = 0; at < shape.column_count; at++) {
            columns[at] = shape.columns[at];
            if (is_withheld(publication, &columns[at]))
                columns[at].flags |= COLUMN_VIRTUAL;
        }
        shape.columns = columns;
        struct table *adapted = table_new(&shape);
        table_release(source->table);
        source->table = adapted;
    }
}

char *publication_create_sql(const struct publication *publication, const char *owner)
{
    GString *sql = g_string_new(NULL);
    g_string_printf(
        sql, "CREATE PUBLICATION %s%s; ALTER PUBLICATION %s OWNER TO ", publication->sql_name,
        publication->sends_generated ? " WITH (publish_generated_columns = stored)" : "",
        publication->sql_name);
    sql_append_identifier(sql, owner);
    g_string_append_c(sql, ';');
    return g_string_free(sql, FALSE);
}

char *publication_add_sql(const struct publication *publication, const struct source_table *source)
{
    GString *sql = g_string_new(NULL);
    g_string_printf(sql, "ALTER PUBLICATION %s ADD TABLE ONLY ", publication->sql_name);
    sql_append_name(sql, source->table->shape.name);
    g_string_append_c(sql, ';');
    return g_string_free(sql, FALSE);
}

/* Before the releases of May 2025, a table that was added during a transaction that wrote to it
 * could stay unpublished in a running stream. */
static bool loses_concurrent_writes(int version)
{
    return version < 150013 || (version >= 160000 && version < 160009) ||
           (version >= 170000 && version < 170005);
}

bool publication_add(struct pg *pg, const struct publication *publication,
                     const struct source_table *source, struct error *error)
{
    g_autofree char *add = publication_add_sql(publication, source);
    g_autoptr(GString) sql = g_string_new(add);
    if (loses_concurrent_writes(publication->server_version)) {
        g_string_append(sql, " LOCK TABLE ONLY ");
        sql_append_name(sql, source->table->shape.name);
        g_string_append(sql, " IN SHARE MODE");
    }
    if (!pg_run_briefly(pg, sql->str, error))
        return fail_within(error, "cannot add %s to the publication %s", source->label,
                           publication->sql_name);
    return true;
}
