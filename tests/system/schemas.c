#include "tests/system/schemas.h"

/* Only version 18 has NOT NULL among its constraints. */
static const char shapes_sql[] =
    "SET search_path = ''; SELECT string_agg(line, E'\\n' ORDER BY line) FROM pg_class c, LATERAL ("
    " SELECT concat_ws(' ', relpersistence, pg_get_expr(relpartbound, 0), pg_get_partkeydef(c.oid),"
    "  (SELECT array_agg(inhparent::regclass) FROM pg_inherits WHERE inhrelid = c.oid))"
    " UNION ALL SELECT concat_ws(' ', row_number() OVER (ORDER BY attnum), attname,"
    "  format_type(atttypid, atttypmod), attnotnull, attidentity, attgenerated,"
    "  pg_get_expr(adbin, adrelid), (SELECT array_agg(enumlabel ORDER BY enumsortorder)"
    "  FROM pg_enum WHERE enumtypid = atttypid))"
    "  FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum"
    "  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped"
    " UNION ALL SELECT conname || ' ' || pg_get_constraintdef(oid) FROM pg_constraint"
    "  WHERE conrelid = c.oid AND contype <> 'n' AND conparentid = 0"
    " UNION ALL SELECT tgname || tgenabled::text FROM pg_trigger WHERE tgrelid = c.oid"
    "  AND NOT tgisinternal"
    " UNION ALL SELECT indisvalid || pg_get_indexdef(indexrelid) FROM pg_index"
    "  WHERE indrelid = c.oid) facts (fact), concat(c.oid::regclass, ': ', fact) line"
    " WHERE relkind IN ('r', 'p') AND relnamespace::regnamespace::text"
    " !~ '^(pg_|information_schema$|tailrace$)'";

static const char rows_sql[] =
    "SET search_path = ''; SELECT string_agg(name || ' ' || query_to_xml(format("
    " 'SELECT count(*), sum(hashtextextended(t::text, 0)) FROM ONLY %%s t', name), false, true, "
    "''),"
    " E'\\n' ORDER BY name) FROM pg_class, concat(oid::regclass) name WHERE relkind = 'r'"
    " AND name !~ '^(pg_|information_schema\\.|tailrace\\.)' AND name !~ '%s'";

/* Shows the lines that only one has. */
static void require_same_text(const struct cluster *cluster, const char *source, const char *target)
{
    cr_assert_str_not_empty(source);
    if (g_str_equal(source, target))
        return;
    cluster_show_logs(cluster);
    cr_assert_fail("the target differs:\n%s",
                   child_run(.arguments = STRINGS("diff", scratch_write("source.txt", source),
                                                  scratch_write("target.txt", target)))
                       .output);
}

void schemas_require_same_tables(const struct cluster *cluster, const char *but)
{
    const char *source = EAST(cluster)->database;
    const char *target = WEST(cluster)->database;
    require_same_text(cluster, sql_value(source, "%s", shapes_sql),
                      sql_value(target, "%s", shapes_sql));
    require_same_text(cluster, sql_value(source, rows_sql, but), sql_value(target, rows_sql, but));
}

void schemas_converge(const struct cluster *cluster)
{
    cluster_wait(cluster);
    schemas_require_same_tables(cluster, "^$");
    cluster_command(cluster, 0, "diff", "--schema");
}

static const char *dump_of(const struct server *server, const char *database)
{
    const char *dump = child_check(.arguments = STRINGS(server_program(server, "pg_dump"),
                                                        "--schema-only", "--no-publications",
                                                        "--exclude-schema=tailrace", database));
    g_autoptr(GRegex) passing = g_regex_new(
        "^(\\\\(un)?restrict |--).*\n|CONSTRAINT \\S+ (?=NOT NULL)", G_REGEX_MULTILINE, 0, NULL);
    return scratch_keep(g_regex_replace_literal(passing, dump, -1, 0, "", 0, NULL));
}

void schemas_require_same_dump(const struct cluster *cluster, const struct server *target)
{
    static unsigned count;
    const char *model = server_create_database(target, text_of("model%u", count++));
    psql_run(target, model, dump_of(target, EAST(cluster)->database));
    require_same_text(cluster, dump_of(target, model), dump_of(target, WEST(cluster)->database));
}

const char *schemas_notes(const struct cluster *cluster)
{
    const json_t *status = cluster_json(cluster, 0, "status");
    const json_t *subscription = json_array_get(json_object_get(status, "subscriptions"), 0);
    const json_t *notes = json_object_get(json_object_get(subscription, "schema"), "notes");
    cr_assert_not_null(notes, "%s", report_at(status, ""));
    GString *lines = g_string_new(NULL);
    for (size_t index = 0; index < json_array_size(notes); index++)
        g_string_append_printf(lines, "%s %s\n", report_at(json_array_get(notes, index), "name"),
                               report_at(json_array_get(notes, index), "reason"));
    return scratch_keep(g_string_free(lines, FALSE));
}
