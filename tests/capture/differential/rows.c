#include "tests/capture/differential/rows.h"

static const char any_table[] = "true";
static const char no_partition[] = "NOT relispartition";

/* A long tag is stored out of line, and some tables have it in their key. */
static const char new_tag[] = "CASE r(8) WHEN 0 THEN repeat(noise(0), 70) ELSE r(99)::text END";

static unsigned row_count(struct writer *writer)
{
    return 1 + writer_roll(writer, writer_roll(writer, 12) == 0 ? 60 : 5);
}

/* Most of a table's columns, and values for all but the id and the tag. */
struct filling {
    GString *names;
    GString *values;
};

static void filling_clear(struct filling *filling)
{
    g_string_free(filling->names, TRUE);
    g_string_free(filling->values, TRUE);
}

typedef struct filling filling_handle;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(filling_handle, filling_clear)

static struct filling fill(struct writer *writer, const struct subject *subject)
{
    struct filling filling = {g_string_new("id, tag, doc"), g_string_new("bulk()")};
    for (int row = 0; row < PQntuples(subject->columns); row++) {
        if (writer_roll(writer, 8) == 0)
            continue;
        g_string_append_printf(filling.names, ", %s", PQgetvalue(subject->columns, row, 0));
        g_string_append_printf(filling.values, ", sample(NULL::%s)",
                               PQgetvalue(subject->columns, row, 1));
    }
    return filling;
}

static char *assignments(struct writer *writer, const struct subject *subject)
{
    GString *text = g_string_new(writer_choose(
        writer, STRINGS("doc = bulk()", "doc = t.doc || 'x'", "doc = t.doc", "tag = t.tag")));
    for (int row = 0; row < PQntuples(subject->columns); row++) {
        if (writer_roll(writer, 3) == 0)
            g_string_append_printf(text, ", %s = sample(NULL::%s)",
                                   PQgetvalue(subject->columns, row, 0),
                                   PQgetvalue(subject->columns, row, 1));
    }
    return g_string_free(text, FALSE);
}

/* A query for some of the rows that are there. */
static char *some_rows(struct writer *writer, const struct subject *subject, const char *columns)
{
    unsigned salt = writer_roll(writer, 1000000);
    unsigned count = row_count(writer);
    return g_strdup_printf("SELECT %s FROM %s ORDER BY hashint4(id + %u), id LIMIT %u%s", columns,
                           subject->name, salt, count,
                           writer_choose(writer, STRINGS("", " FOR UPDATE SKIP LOCKED")));
}

static bool changed_rows(PGresult *result)
{
    bool changed = result != NULL && strtoul(PQcmdTuples(result), NULL, 10) > 0;
    PQclear(result);
    return changed;
}

static char *new_rows(struct writer *writer, const struct subject *subject,
                      const struct filling *filling)
{
    g_autofree char *fits =
        subject->parent[0] == '\0'
            ? g_strdup("true")
            : g_strdup_printf("satisfies_hash_partition('%s'::regclass, 2, %d, id)",
                              subject->parent, strstr(subject->bound, "remainder 1") != NULL);
    return g_strdup_printf("SELECT id, %s, %s FROM (SELECT nextval('ids')::int AS id"
                           " FROM generate_series(1, %u)) ids WHERE %s",
                           new_tag, filling->values->str, row_count(writer), fits);
}

bool rows_insert(struct writer *writer, const struct subject *subject)
{
    g_auto(filling_handle) filling = fill(writer, subject);
    g_autofree char *rows = new_rows(writer, subject, &filling);
    return changed_rows(
        writer_query(writer, "INSERT INTO %s (%s) %s", subject->name, filling.names->str, rows));
}

static bool insert(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    return subject_pick(&subject, writer, any_table) && rows_insert(writer, &subject);
}

/* Values come as they are stored: compressed, or as pointers to another row's chunks. */
static bool insert_stored(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    if (!subject_pick(&subject, writer, no_partition))
        return false;
    g_auto(filling_handle) filling = fill(writer, &subject);
    g_autofree char *columns = g_strconcat("nextval('ids')", filling.names->str + 2, NULL);
    g_autofree char *rows = some_rows(writer, &subject, columns);
    return changed_rows(
        writer_query(writer, "INSERT INTO %s (%s) %s", subject.name, filling.names->str, rows));
}

static bool copy(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    if (!subject_pick(&subject, writer, any_table))
        return false;
    g_auto(filling_handle) filling = fill(writer, &subject);
    g_autofree char *rows = new_rows(writer, &subject, &filling);
    return changed_rows(
        writer_query(writer, "COPY (%s) TO '%s/rows.copy'; COPY %s (%s) FROM 'rows.copy'", rows,
                     server_data_folder(writer->scene->server), subject.name, filling.names->str));
}

bool rows_update(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    if (!subject_pick(&subject, writer, any_table))
        return false;
    g_autofree char *changes = assignments(writer, &subject);
    g_autofree char *rows = some_rows(writer, &subject, "id");
    return changed_rows(writer_query(writer, "UPDATE %s t SET %s WHERE id = ANY (ARRAY(%s))",
                                     subject.name, changes, rows));
}

/* In a partitioned table, this moves rows between partitions. */
static bool change_key(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    if (!subject_pick(&subject, writer, no_partition))
        return false;
    bool by_id = writer_roll(writer, 3) > 0;
    g_autofree char *rows = some_rows(writer, &subject, "id");
    return changed_rows(writer_query(writer, "UPDATE %s SET %s = %s WHERE id = ANY (ARRAY(%s))",
                                     subject.name, by_id ? "id" : "tag",
                                     by_id ? "nextval('ids')" : new_tag, rows));
}

bool rows_delete(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    if (!subject_pick(&subject, writer, any_table))
        return false;
    g_autofree char *rows = some_rows(writer, &subject, "id");
    return changed_rows(
        writer_query(writer, "DELETE FROM %s WHERE id = ANY (ARRAY(%s))", subject.name, rows));
}

/* Keys that are there, and one that is not. */
static char *some_keys(struct writer *writer, const struct subject *subject)
{
    g_autofree char *rows = some_rows(writer, subject, "id, tag");
    return g_strdup_printf("(SELECT * FROM (%s) present UNION ALL SELECT nextval('ids'), %s) keys",
                           rows, new_tag);
}

static bool upsert(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    if (!subject_pick(&subject, writer, "NOT relispartition AND key_of(oid) <> ''"))
        return false;
    g_auto(filling_handle) filling = fill(writer, &subject);
    g_autofree char *keys = some_keys(writer, &subject);
    g_autofree char *changes = assignments(writer, &subject);
    bool updates = writer_roll(writer, 4) > 0;
    return changed_rows(writer_query(
        writer, "INSERT INTO %s AS t (%s) SELECT id, tag, %s FROM %s ON CONFLICT (%s) DO %s%s",
        subject.name, filling.names->str, filling.values->str, keys, subject.key,
        updates ? "UPDATE SET " : "NOTHING", updates ? changes : ""));
}

static bool merge(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    if (!subject_pick(&subject, writer, no_partition))
        return false;
    g_auto(filling_handle) filling = fill(writer, &subject);
    g_autofree char *keys = some_keys(writer, &subject);
    g_autofree char *changes = assignments(writer, &subject);
    return changed_rows(writer_query(
        writer,
        "MERGE INTO %s t USING %s ON t.id = keys.id WHEN MATCHED AND t.id %% 3 = 0 THEN DELETE"
        " WHEN MATCHED THEN UPDATE SET %s"
        " WHEN NOT MATCHED THEN INSERT (%s) VALUES (keys.id, keys.tag, %s)",
        subject.name, keys, changes, filling.names->str, filling.values->str));
}

bool rows_insert_in_subtransactions(struct writer *writer, const struct subject *subject)
{
    return writer_try(
        writer,
        "DO $$ BEGIN FOR i IN 1..%u LOOP BEGIN INSERT INTO %s (id, tag, doc)"
        " VALUES (nextval('ids'), i, bulk()); IF i %% 5 = 0 THEN RAISE division_by_zero;"
        " END IF; EXCEPTION WHEN division_by_zero THEN END; END LOOP; END $$",
        85 + writer_roll(writer, 30), subject->name);
}

/* Too large for one message, so it travels in fragments. It does not stay, to keep the run short.
 */
static bool insert_huge(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    return subject_pick(&subject, writer, no_partition) &&
           writer_try(writer,
                      "INSERT INTO %s (id, tag, doc) VALUES (nextval('ids'), 'huge',"
                      " repeat(noise(500), 600 + r(2000))); DELETE FROM %s WHERE tag = 'huge'",
                      subject.name, subject.name);
}

/* They leave records, and multixacts in rows, that are no changes. */
static bool lock_rows(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    return subject_pick(&subject, writer, any_table) &&
           changed_rows(writer_query(writer, "SELECT FROM %s LIMIT 9 FOR KEY SHARE SKIP LOCKED",
                                     subject.name));
}

static bool truncate_tables(struct writer *writer)
{
    g_auto(subject_handle) first = {0};
    g_auto(subject_handle) second = {0};
    return subject_pick(&first, writer, any_table) && subject_pick(&second, writer, any_table) &&
           writer_try_ddl(writer, "TRUNCATE %s, %s", first.name,
                          writer_roll(writer, 3) == 0 ? second.name : first.name);
}

const struct action row_actions[] = {
    {"INSERT", 24, insert},
    {"INSERT of stored values", 4, insert_stored},
    {"INSERT of a huge value", 1, insert_huge},
    {"COPY", 10, copy},
    {"UPDATE", 22, rows_update},
    {"UPDATE of a key", 8, change_key},
    {"DELETE", 12, rows_delete},
    {"upsert", 8, upsert},
    {"MERGE", 6, merge},
    {"row locks", 2, lock_rows},
    {"TRUNCATE", 3, truncate_tables},
    {0},
};
