#include "tests/capture/differential/schema.h"

#include "tests/capture/differential/rows.h"
#include "tests/capture/differential/values.h"

enum {
    FEWEST_TABLES = 8,
    MOST_TABLES = 16
};

/* PostgreSQL lets a type be altered while another transaction writes or adds a column of it. Then
 * pgoutput sends the type as it was at the row, and capture as it is at the commit, which is what
 * the reloaded target has. The locks in `note` and `note_holders` keep such transactions apart. */
static const char definitions[] =
    "CREATE SEQUENCE ids;"
    "CREATE FUNCTION note(head regclass, verb text) RETURNS void LANGUAGE plpgsql AS $$"
    " DECLARE c record; said text := verb; BEGIN PERFORM pg_advisory_xact_lock_shared(1);"
    " FOR c IN SELECT * FROM pg_class WHERE relkind = 'r' AND oid = ANY (head::oid ||"
    "  ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = head)) LOOP"
    /* A rewrite changes no value of an empty table. */
    "  IF verb = 'rewrite' THEN EXECUTE format('SELECT CASE WHEN EXISTS (SELECT FROM %s)"
    "   THEN ''reload'' ELSE ''see'' END', c.oid::regclass) INTO said; END IF;"
    "  PERFORM pg_logical_emit_message(true, '" NOTE_PREFIX "', concat_ws(' ', c.oid, said,"
    "   coalesce(parent_of(c.oid), 0), (SELECT string_agg(CASE WHEN attisdropped THEN '-' ELSE 'x'"
    "    END, '' ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0),"
    "   CASE WHEN c.relpersistence = 'p' AND c.relnamespace = 'public'::regnamespace"
    "    THEN c.relname ELSE '-' END));"
    " END LOOP; END $$;"
    "CREATE FUNCTION note_holders(types regtype[]) RETURNS void LANGUAGE plpgsql AS $$"
    " DECLARE holder regclass; BEGIN PERFORM pg_advisory_xact_lock(1);"
    " FOR holder IN SELECT DISTINCT attrelid FROM pg_attribute JOIN pg_class c ON c.oid = attrelid"
    "  WHERE relkind = 'r' AND atttypid = ANY (types) LOOP"
    "  EXECUTE format('LOCK %s IN SHARE MODE', holder); PERFORM note(holder, 'reload');"
    " END LOOP; END $$";

static const char no_partition[] = "NOT relispartition";
static const char plain_table[] = "relkind = 'r' AND NOT relispartition";
static const char any_leaf[] = "relkind = 'r'";

void schema_install(PGconn *session)
{
    sql_session_run(session, "CREATE SCHEMA aside; SET allow_in_place_tablespaces = on");
    sql_session_run(session, "CREATE TABLESPACE spare LOCATION ''");
    values_install(session);
    sql_session_run(session, "%s; %s", subject_definitions, definitions);
}

static unsigned new_name(struct writer *writer)
{
    return ++writer->scene->names;
}

static const char *compression(struct writer *writer)
{
    return writer_roll(writer, 2) == 0 && writer->scene->has_lz4 ? "lz4" : "pglz";
}

/* The same columns in a new order at each call. */
static char *shuffled(struct writer *writer, GPtrArray *columns)
{
    GString *text = g_string_new(NULL);
    for (unsigned index = 0; index < columns->len; index++) {
        unsigned other = index + writer_roll(writer, columns->len - index);
        void *column = columns->pdata[other];
        columns->pdata[other] = columns->pdata[index];
        columns->pdata[index] = column;
        g_string_append_printf(text, "%s%s", index > 0 ? ", " : "", (const char *)column);
    }
    return g_string_free(text, FALSE);
}

static GPtrArray *random_columns(struct writer *writer, bool partitioned)
{
    GPtrArray *columns = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(columns, g_strdup("id int NOT NULL"));
    g_ptr_array_add(columns, g_strdup("tag text NOT NULL"));
    g_ptr_array_add(columns, g_strconcat("doc text COMPRESSION ", compression(writer), NULL));
    for (unsigned count = writer_roll(writer, 10); count > 0; count--) {
        g_autofree char *type = values_column_type(writer->scene->random);
        g_ptr_array_add(columns, g_strdup_printf("c%u %s", new_name(writer), type));
    }
    if (writer_roll(writer, 3) == 0)
        g_ptr_array_add(columns, g_strdup("twice int8 GENERATED ALWAYS AS (id * 2) STORED"));
    if (writer_roll(writer, 6) == 0 && server_version(writer->scene->server) >= 18)
        g_ptr_array_add(columns, g_strdup("half int GENERATED ALWAYS AS (id / 2) VIRTUAL"));
    if (writer_roll(writer, 3) == 0 && !partitioned)
        g_ptr_array_add(columns, g_strdup("serial int8 GENERATED ALWAYS AS IDENTITY"));
    return columns;
}

/* A partition that is made apart and attached has its own order of columns. */
static void append_partition(struct writer *writer, GString *sql, GPtrArray *columns,
                             unsigned parent, unsigned remainder)
{
    unsigned name = new_name(writer);
    g_autofree char *list = shuffled(writer, columns);
    if (writer_roll(writer, 2) == 0)
        g_string_append_printf(sql, "CREATE TABLE t%u PARTITION OF t%u", name, parent);
    else
        g_string_append_printf(sql, "CREATE TABLE t%u (%s); ALTER TABLE t%u ATTACH PARTITION t%u",
                               name, list, parent, name);
    g_string_append_printf(sql, " FOR VALUES WITH (MODULUS 2, REMAINDER %u);", remainder);
}

static void append_key(struct writer *writer, GString *sql, unsigned name, bool partitioned)
{
    const char *key = writer_choose(writer, STRINGS("id", "id, tag"));
    unsigned kind = partitioned ? 0 : writer_roll(writer, 6);
    if (kind <= 3)
        g_string_append_printf(sql, "ALTER TABLE t%u ADD PRIMARY KEY (%s);", name, key);
    if (kind == 3 || kind == 4)
        g_string_append_printf(sql, "ALTER TABLE t%u REPLICA IDENTITY FULL;", name);
    if (kind == 5)
        g_string_append_printf(sql,
                               "CREATE UNIQUE INDEX i%u ON t%u (%s) INCLUDE (tag);"
                               "ALTER TABLE t%u REPLICA IDENTITY USING INDEX i%u;",
                               name, name, key, name, name);
}

static unsigned table_count(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    subject_pick(&subject, writer, any_leaf);
    return (unsigned)PQntuples(subject.tables);
}

bool schema_create_table(struct writer *writer)
{
    if (table_count(writer) >= MOST_TABLES)
        return false;
    unsigned name = new_name(writer);
    bool partitioned = name == 1 || writer_roll(writer, 6) == 0;
    g_autoptr(GPtrArray) columns = random_columns(writer, partitioned);
    g_autofree char *list = shuffled(writer, columns);
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "CREATE TABLE t%u (%s)%s;", name, list,
                    partitioned ? " PARTITION BY HASH (id)" : "");
    for (unsigned remainder = 0; partitioned && remainder < 2; remainder++)
        append_partition(writer, sql, columns, name, remainder);
    append_key(writer, sql, name, partitioned);
    return writer_try_ddl(
        writer, "%s ALTER TABLE t%u ALTER tag SET STORAGE EXTERNAL; SELECT note('t%u', 'new')",
        sql->str, name, name);
}

/* With rows in the transaction that makes it. */
static bool create_table_like(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    unsigned name = new_name(writer);
    return table_count(writer) < MOST_TABLES && subject_pick(&subject, writer, plain_table) &&
           writer_try_ddl(writer,
                          "CREATE TABLE t%u (LIKE %s INCLUDING ALL); SELECT note('t%u', 'new');"
                          "ALTER TABLE t%u REPLICA IDENTITY FULL;"
                          "INSERT INTO t%u (id, tag, doc) SELECT id, tag, doc FROM %s"
                          " ORDER BY id LIMIT 5",
                          name, subject.name, name, name, name, subject.name);
}

/* The first table stays, so that there always is a partitioned one. */
static bool drop_table(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    return table_count(writer) > FEWEST_TABLES &&
           subject_pick(&subject, writer,
                        "NOT relispartition AND oid <> (SELECT min(partrelid)"
                        " FROM pg_partitioned_table)") &&
           writer_try_ddl(writer, "SELECT note('%s', 'drop'); DROP TABLE %s", subject.name,
                          subject.name);
}

static bool alter(struct writer *writer, const struct subject *subject, const char *verb,
                  const char *format, ...) SQL_FORMAT(4);

static bool alter(struct writer *writer, const struct subject *subject, const char *verb,
                  const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *change = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return writer_try_ddl(writer,
                          "SELECT note(%s, 'see'); ALTER TABLE %s %s; SELECT note(%s, '%s')",
                          subject->oid, subject->name, change, subject->oid, verb);
}

static bool alter_any(struct writer *writer, const char *condition, const char *verb,
                      const char *change)
{
    g_auto(subject_handle) subject = {0};
    return subject_pick(&subject, writer, condition) && alter(writer, &subject, verb, "%s", change);
}

static bool rename_table(struct writer *writer)
{
    g_autofree char *change = g_strdup_printf("RENAME TO t%u", new_name(writer));
    return alter_any(writer, "true", "see", change);
}

static bool add_column(struct writer *writer)
{
    g_autofree char *type = values_column_type(writer->scene->random);
    g_autofree char *change = g_strdup_printf("ADD c%u %s", new_name(writer), type);
    return alter_any(writer, no_partition, "see", change);
}

bool schema_add_default(struct writer *writer)
{
    g_autofree char *type = values_column_type(writer->scene->random);
    g_autoptr(PGresult) value =
        writer_query(writer, "SELECT quote_literal(sample(NULL::%s)::text)", type);
    if (value == NULL || PQgetisnull(value, 0, 0))
        return false;
    g_autofree char *change = g_strdup_printf("ADD c%u %s DEFAULT %s::%s", new_name(writer), type,
                                              PQgetvalue(value, 0, 0), type);
    return alter_any(writer, no_partition, "reload", change);
}

/* NULL if there is none. */
static const char *pick_column(struct writer *writer, struct subject *subject)
{
    if (!subject_pick(subject, writer, no_partition) || PQntuples(subject->columns) == 0)
        return NULL;
    unsigned row = writer_roll(writer, (unsigned)PQntuples(subject->columns));
    return PQgetvalue(subject->columns, (int)row, 0);
}

static bool drop_column(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    const char *column = pick_column(writer, &subject);
    return column != NULL && alter(writer, &subject, "see", "DROP %s", column);
}

static bool rename_column(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    const char *column = pick_column(writer, &subject);
    return column != NULL &&
           alter(writer, &subject, "reload", "RENAME %s TO c%u", column, new_name(writer));
}

static bool retype_column(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    const char *column = pick_column(writer, &subject);
    g_autofree char *type = values_column_type(writer->scene->random);
    if (column == NULL)
        return false;
    g_autoptr(PGresult) verb = writer_query(
        writer,
        "SELECT CASE WHEN atttypid = new OR ARRAY[atttypid::regtype, new] <@ '{text,varchar}'"
        " THEN 'rewrite' ELSE 'reload' END FROM pg_attribute, pg_typeof(NULL::%s) new"
        " WHERE attrelid = %s AND attname = '%s'",
        type, subject.oid, column);
    return PQntuples(verb) > 0 &&
           alter(writer, &subject, PQgetvalue(verb, 0, 0),
                 "ALTER %s DROP DEFAULT, ALTER %s TYPE %s USING sample(NULL::%s)", column, column,
                 type, type);
}

static bool retype_in_place(struct writer *writer)
{
    return alter_any(
        writer, no_partition, "see",
        writer_choose(writer, STRINGS("ALTER doc TYPE varchar", "ALTER doc TYPE text")));
}

static bool change_storage(struct writer *writer)
{
    const char *storage =
        writer_choose(writer, STRINGS("EXTERNAL", "EXTENDED", "EXTENDED", "MAIN"));
    g_autofree char *change = g_strdup_printf(
        "ALTER doc SET STORAGE %s, ALTER doc SET COMPRESSION %s", storage, compression(writer));
    return alter_any(writer, any_leaf, "see", change);
}

/* The publication makes the server refuse updates and deletes where there is no identity. */
static bool change_identity(struct writer *writer)
{
    g_autofree char *change = g_strconcat(
        "REPLICA IDENTITY ",
        writer_choose(writer, STRINGS("FULL", "FULL", "DEFAULT", "DEFAULT", "DEFAULT", "NOTHING")),
        NULL);
    return alter_any(writer, any_leaf, "see", change);
}

static bool change_primary_key(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    if (!subject_pick(&subject, writer, plain_table))
        return false;
    const char *old = sql_session_value(
        writer->session, "SELECT conname FROM pg_constraint WHERE conrelid = %s AND contype = 'p'",
        subject.oid);
    unsigned name = new_name(writer);
    return alter(writer, &subject, "see",
                 "DROP CONSTRAINT IF EXISTS %s, ADD CONSTRAINT k%u PRIMARY KEY (%s)",
                 old[0] != '\0' ? old : "absent", name,
                 writer_choose(writer, STRINGS("id", "id, tag")));
}

static bool change_tablespace(struct writer *writer)
{
    return alter_any(
        writer, any_leaf, "see",
        writer_choose(writer, STRINGS("SET TABLESPACE spare", "SET TABLESPACE pg_default")));
}

/* These two bring a table back if they can, so that most are captured at any time. */
/* PostgreSQL 15 has failed to recover from a crash with SET UNLOGGED still to replay. */
static bool change_persistence(struct writer *writer)
{
    return alter_any(writer, "relpersistence = 'u'", "reload", "SET LOGGED") ||
           alter_any(writer, "relkind = 'r' AND NOT relispartition AND relpersistence = 'p'",
                     "reload", "SET UNLOGGED; CHECKPOINT");
}

static bool change_schema(struct writer *writer)
{
    return alter_any(writer, "relnamespace = 'aside'::regnamespace", "see", "SET SCHEMA public") ||
           alter_any(writer, plain_table, "see", "SET SCHEMA aside");
}

/* In one transaction or in several, with or without rows between. */
static bool detach_and_attach(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    if (!subject_pick(&subject, writer, "relispartition") ||
        !writer_try_ddl(writer,
                        "SELECT note(%s, 'see'); ALTER TABLE %s DETACH PARTITION %s;"
                        " SELECT note(%s, 'see')",
                        subject.oid, subject.parent, subject.name, subject.oid))
        return false;
    if (writer_roll(writer, 2) == 0)
        rows_insert(writer, &subject);
    g_autofree char *detached = g_strdup_printf(
        "oid = %s AND relname = '%s' AND NOT relispartition", subject.oid, subject.name);
    g_auto(subject_handle) still = {0};
    return subject_pick(&still, writer, detached) &&
           writer_try_ddl(writer,
                          "SELECT note(%s, 'see'); ALTER TABLE %s ATTACH PARTITION %s %s;"
                          " SELECT note(%s, 'see')",
                          subject.oid, subject.parent, subject.name, subject.bound, subject.oid);
}

static bool cluster_table(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    if (!subject_pick(&subject, writer, "relkind = 'r' AND key_of(oid) <> ''"))
        return false;
    return writer_try_ddl(writer,
                          "DO $$ BEGIN EXECUTE (SELECT format('CLUSTER %s USING %%I', relname)"
                          " FROM pg_index JOIN pg_class ON oid = indexrelid"
                          " WHERE indrelid = '%s'::regclass AND indisvalid"
                          " ORDER BY indexrelid LIMIT 1); END $$",
                          subject.name, subject.name);
}

static bool add_label(struct writer *writer)
{
    return writer_try_ddl(writer, "ALTER TYPE tone ADD VALUE 'l%u'%s", new_name(writer),
                          writer_choose(writer, STRINGS("", " BEFORE 'do'")));
}

static bool rename_label(struct writer *writer)
{
    const char *label = sql_session_value(
        writer->session,
        "SELECT enumlabel FROM pg_enum WHERE enumtypid = 'tone'::regtype AND enumlabel <> 'do'"
        " ORDER BY md5(enumlabel || '%u') LIMIT 1",
        writer_roll(writer, 1000));
    return writer_try_ddl(writer,
                          "SELECT note_holders('{" HOLDERS_OF_TONE "}');"
                          " ALTER TYPE tone RENAME VALUE '%s' TO 'l%u'",
                          label, new_name(writer));
}

static bool change_fields(struct writer *writer)
{
    static const char note[] = "SELECT note_holders('{" HOLDERS_OF_BLEND "}')";
    g_autoptr(PGresult) fields = sql_session_query(
        writer->session, "SELECT attname FROM pg_attribute WHERE attrelid = 'blend'::regclass"
                         " AND attname LIKE 'f%%' ORDER BY attnum");
    int row = (int)writer_roll(writer, 5);
    if (row < PQntuples(fields))
        return writer_try_ddl(writer, "%s; ALTER TYPE blend DROP ATTRIBUTE %s", note,
                              PQgetvalue(fields, row, 0));
    const char *type = values_field_type(writer->scene->random);
    return writer_try_ddl(writer, "%s; ALTER TYPE blend ADD ATTRIBUTE f%u %s", note,
                          new_name(writer), type);
}

const struct action schema_actions[] = {
    {"CREATE TABLE", 2, schema_create_table},
    {"CREATE TABLE with rows", 1, create_table_like},
    {"DROP TABLE", 3, drop_table},
    {"RENAME of a table", 1, rename_table},
    {"ADD COLUMN", 2, add_column},
    {"ADD COLUMN with a default", 1, schema_add_default},
    {"DROP COLUMN", 3, drop_column},
    {"RENAME of a column", 1, rename_column},
    {"type change with a rewrite", 1, retype_column},
    {"type change in place", 1, retype_in_place},
    {"SET STORAGE and COMPRESSION", 1, change_storage},
    {"REPLICA IDENTITY", 1, change_identity},
    {"primary key replaced", 1, change_primary_key},
    {"SET TABLESPACE", 1, change_tablespace},
    {"SET LOGGED or UNLOGGED", 1, change_persistence},
    {"SET SCHEMA", 1, change_schema},
    {"DETACH and ATTACH", 1, detach_and_attach},
    {"CLUSTER", 1, cluster_table},
    {"enum label added", 1, add_label},
    {"enum label renamed", 1, rename_label},
    {"composite type altered", 1, change_fields},
    {0},
};
