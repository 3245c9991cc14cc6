#include "ctl/setup/occupied.h"

/* What fits in a message. */
enum {
    NAMED_LIMIT = 3,
    STATEMENT_LIMIT = 200
};

struct occupied {
    const struct inspected_site *target;
    GString *awaiting_oids; /* This and the next have commas between. */
    GString *occupied_oids;
    GString *names; /* Of the first few. */
    unsigned count;
    unsigned compared_count;
    bool shared;  /* Some of them hold the rows of others too. */
    bool swapped; /* Some subscription has rows at its target, and none at its source. */
};

/* TRUNCATE must name every table that refers to one of its own, even an empty one, and it takes a
 * partitioned table's partitions along. Gives each such table, and whether it must keep its rows.
 */
static const char reach_sql[] =
    "WITH RECURSIVE reached (oid) AS (SELECT unnest($1::oid[]) UNION"
    " SELECT next FROM reached JOIN (SELECT confrelid, conrelid FROM pg_constraint WHERE contype = "
    "'f'"
    "  UNION ALL SELECT inhparent, inhrelid FROM pg_inherits JOIN pg_class p ON p.oid = inhparent"
    "  WHERE p.relkind = 'p') step (oid, next) USING (oid))"
    " SELECT c.oid::regclass, relkind = 'r' AND relhassubclass,"
    " relkind <> 'p' AND c.oid <> ALL ($2::oid[]) AND NOT EXISTS"
    " (SELECT FROM pg_partition_ancestors(c.oid) WHERE relid::oid = ANY ($2::oid[]))"
    " FROM reached JOIN pg_class c USING (oid) ORDER BY c.oid";

enum {
    REACH_NAME,
    REACH_HAS_HEIRS,
    REACH_KEEPS_ROWS
};

struct occupied *occupied_new(const struct inspected_site *target)
{
    struct occupied *occupied = g_new(struct occupied, 1);
    *occupied = (struct occupied){.target = target,
                                  .awaiting_oids = g_string_new(NULL),
                                  .occupied_oids = g_string_new(NULL),
                                  .names = g_string_new(NULL)};
    return occupied;
}

void occupied_free(struct occupied *occupied)
{
    g_string_free(occupied->awaiting_oids, TRUE);
    g_string_free(occupied->occupied_oids, TRUE);
    g_string_free(occupied->names, TRUE);
    g_free(occupied);
}

static const char *comma(const GString *list)
{
    return list->len > 0 ? ", " : "";
}

bool occupied_examine(struct occupied *occupied, const struct binding *binding, struct error *error)
{
    g_autofree char *sql = g_strdup_printf("SELECT true FROM %s WHERE %s LIMIT 1",
                                           binding->sql_rows, binding->sql_share);
    g_autofree char *row = pg_value(occupied->target->pg, sql, NULL, error);
    if (row == NULL)
        return false;
    g_string_append_printf(occupied->awaiting_oids, "%s%u", comma(occupied->awaiting_oids),
                           binding->oid);
    if (row[0] == '\0')
        return true;
    g_string_append_printf(occupied->occupied_oids, "%s%u", comma(occupied->occupied_oids),
                           binding->oid);
    occupied->shared |= binding_destination(binding)->share[0] != '\0';
    if (++occupied->count <= NAMED_LIMIT)
        g_string_append_printf(occupied->names, "%s%s", comma(occupied->names),
                               binding->target_label);
    return true;
}

/* A table that cannot be read has a problem of its own, and may well hold rows. */
static bool is_known_empty(struct pg *pg, const struct inventory *inventory)
{
    for (unsigned index = 0; index < inventory->tables->len; index++) {
        const struct source_table *source = inventory->tables->pdata[index];
        g_autoptr(GString) sql = g_string_new("SELECT true FROM ONLY ");
        sql_append_name(sql, source->table->shape.name);
        g_string_append(sql, " LIMIT 1");
        struct error ignored;
        g_autofree char *row = pg_value(pg, sql->str, NULL, &ignored);
        if (row == NULL || row[0] != '\0')
            return false;
    }
    return true;
}

void occupied_compare(struct occupied *occupied, struct pg *source,
                      const struct inventory *inventory)
{
    if (occupied->count > occupied->compared_count && is_known_empty(source, inventory))
        occupied->swapped = true;
    occupied->compared_count = occupied->count;
}

/* Appends the advice, and sets `*sql` if there is a statement that would harm no other table. */
static bool advise(const struct occupied *occupied, GString *text, char **sql, struct error *error)
{
    g_autofree char *full = g_strdup_printf("{%s}", occupied->occupied_oids->str);
    g_autofree char *awaiting = g_strdup_printf("{%s}", occupied->awaiting_oids->str);
    g_autoptr(PGresult) reach =
        pg_query(occupied->target->pg, reach_sql, PG_ARGUMENTS(full, awaiting), error);
    if (reach == NULL)
        return false;
    g_autoptr(GString) tables = g_string_new(NULL);
    for (int row = 0; row < PQntuples(reach); row++) {
        const char *name = PQgetvalue(reach, row, REACH_NAME);
        if (pg_flag(reach, row, REACH_KEEPS_ROWS)) {
            g_string_append_printf(
                text,
                "use `exclude`, or delete the rows if they are not needed (a foreign key "
                "of %s, which awaits no load, rules out truncating)",
                name);
            return true;
        }
        g_string_append_printf(tables, "%s%s%s", comma(tables),
                               pg_flag(reach, row, REACH_HAS_HEIRS) ? "ONLY " : "", name);
    }
    *sql = g_strconcat("TRUNCATE ", tables->str, ";", NULL);
    g_string_append_printf(text, "use `exclude`, or if the rows are not needed, run this there: %s",
                           tables->len <= STATEMENT_LIMIT ? *sql : "");
    return true;
}

bool occupied_report(const struct occupied *occupied, struct inspection *inspection,
                     struct error *error)
{
    if (occupied->count == 0)
        return true;
    struct pg *pg = occupied->target->pg;
    g_autoptr(GString) text = g_string_new(NULL);
    if (occupied->count == 1)
        g_string_printf(text, "the table %s", occupied->names->str);
    else
        g_string_printf(text, "each of %u tables (%s%s)", occupied->count, occupied->names->str,
                        occupied->count > NAMED_LIMIT ? ", ..." : "");
    g_string_append_printf(
        text,
        " already holds rows in the target, database %s on %s port %s, and a load never "
        "overwrites them; if they are a copy, set `load = manual` and later run `tailrace loaded`; "
        "otherwise ",
        pg_identity(pg)->database_name, PQhost(pg_connection(pg)), PQport(pg_connection(pg)));
    char *sql = NULL;
    if (occupied->swapped)
        g_string_append(text, "use `exclude`, or empty them. The source's tables are all empty, so "
                              "are source and target swapped?");
    else if (occupied->shared)
        g_string_append(text, "delete those that the table's `filter` covers");
    else if (!advise(occupied, text, &sql, error))
        return false;
    inspection_add(inspection, FINDING_PROBLEM, occupied->target, "%s", text->str)->sql = sql;
    return true;
}
