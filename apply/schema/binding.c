#include "apply/schema/binding.h"

#include "apply/schema/likeness.h"
#include "store/pg/definition.h"

#define NAMED_TABLE(alias, schema, name)                                                 \
    "pg_class " alias " WHERE " alias ".relname = " name " AND " alias ".relnamespace =" \
    " (SELECT oid FROM pg_namespace WHERE nspname = " schema ")"

enum {
    RELATION_OID,
    RELATION_KIND,
    RELATION_WRITABLE,
    RELATION_ROW_SECURITY,
    RELATION_OBSERVED,
    RELATION_DEFERS,
    RELATION_CHECKS_BY_FUNCTION,
    RELATION_GUARDED,
    RELATION_UNATTACHED,
    RELATION_PERSISTENCE,
    RELATION_OWNED,
    RELATION_OF_EXTENSION,
};

/* The table and its partitions, without the locks that pg_partition_tree would wait for. */
#define FAMILY                                                                             \
    "ANY (ARRAY(WITH RECURSIVE family (member) AS (SELECT c.oid UNION ALL SELECT inhrelid" \
    " FROM family JOIN pg_inherits ON inhparent = member WHERE c.relkind = 'p') TABLE family))"

#define FOR_REPLICAS " IN ('A', 'R')"

static const char relation_sql[] =
    "SELECT c.oid, c.relkind,"
    " has_schema_privilege(c.relnamespace, 'USAGE') AND (SELECT bool_and(has_table_privilege("
    "  c.oid, p)) FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p),"
    " row_security_active(c.oid),"
    " EXISTS (SELECT FROM pg_trigger WHERE tgrelid = " FAMILY " AND tgenabled" FOR_REPLICAS ")"
    "  OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_enabled" FOR_REPLICAS "),"
    " EXISTS (SELECT FROM pg_trigger WHERE tgrelid = " FAMILY " AND tgenabled" FOR_REPLICAS
    "  AND tginitdeferred),"
    " EXISTS (SELECT FROM pg_constraint k JOIN pg_depend d ON d.objid = k.oid"
    "  AND d.classid = 'pg_constraint'::regclass AND d.refclassid = 'pg_proc'::regclass"
    "  WHERE k.conrelid = c.oid),"
    " EXISTS (SELECT FROM pg_index WHERE indrelid = " FAMILY " AND (indisexclusion OR indisunique"
    "  AND (indexprs IS NOT NULL OR indpred IS NOT NULL OR indrelid <> c.oid"
    "  AND NOT (SELECT relispartition FROM pg_class WHERE oid = indexrelid)))),"
    " NOT c.relispartition AND EXISTS (SELECT FROM " NAMED_TABLE(
        "p", "$3",
        "$4") "),"
              " c.relpersistence, pg_has_role(c.relowner, 'USAGE'), EXISTS (SELECT FROM pg_depend"
              " WHERE classid = 1259 AND objid = c.oid AND deptype = 'e') FROM " NAMED_TABLE(
                  "c", "$1", "$2");

enum {
    COLUMN_NAME,
    COLUMN_TYPE,
    COLUMN_ARRAY_TYPE,
    COLUMN_TYPE_SCHEMA,
    COLUMN_TYPE_NAME,
    COLUMN_MODIFIER,
    COLUMN_TYPE_TEXT,
    COLUMN_IS_GENERATED,
    COLUMN_ALWAYS_IDENTITY,
    COLUMN_NEEDS_VALUE,
    COLUMN_BASE_CAST,
    COLUMN_DELIMITER,
    COLUMN_TEXT_CAST,
    COLUMN_HAS_DEFAULT,
    COLUMN_TYPES,
    COLUMN_EXPRESSION,
};

/* Expressions are read only if they are to be compared: that takes the table's lock, which an agent
 * may hold while it awaits this very binding. */
static const char columns_sql[] =
    "SELECT a.attname, t.oid, t.typarray, n.nspname, t.typname, a.atttypmod,"
    " format_type(t.oid, a.atttypmod), a.attgenerated <> '', a.attidentity = 'a',"
    " a.attnotnull AND NOT a.atthasdef AND a.attidentity = '' AND t.typdefault IS NULL,"
    " CASE WHEN t.typtype = 'd' THEN (WITH RECURSIVE chain(type) AS (SELECT t.typbasetype UNION ALL"
    "  SELECT typbasetype FROM chain JOIN pg_type ON oid = type WHERE typtype = 'd')"
    "  SELECT '::' || format_type(oid, -1) FROM chain JOIN pg_type ON oid = type"
    "  WHERE typtype <> 'd') END, t.typdelim,"
    " CASE WHEN t.typarray = 0 AND t.typtype = 'b' AND NOT EXISTS (SELECT FROM pg_cast"
    "  WHERE castsource = 'text'::regtype AND casttarget = t.oid)"
    "  THEN format('::%I.%I', n.nspname, t.typname) END,"
    " a.atthasdef OR a.attidentity <> '', " COLUMN_TYPES_SQL ","
    " CASE WHEN $2 THEN " COLUMN_EXPRESSION_SQL " END"
    " FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid"
    " JOIN pg_namespace n ON n.oid = t.typnamespace"
    " WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";

/* The same of a procedure's parameters. */
static const char parameters_sql[] =
    "SELECT a.name, t.oid, t.typarray, n.nspname, t.typname, -1, format_type(t.oid, NULL), false,"
    " false, a.place <= p.pronargs - p.pronargdefaults, NULL, t.typdelim, NULL, false,"
    " " COLUMN_TYPES_SQL ", NULL FROM pg_proc p,"
    " unnest(p.proargnames, p.proargtypes::oid[]) WITH ORDINALITY a (name, atttypid, place)"
    " JOIN pg_type t ON t.oid = a.atttypid JOIN pg_namespace n ON n.oid = t.typnamespace"
    " WHERE p.oid = $1 ORDER BY a.place";

static const char procedures_sql[] =
    "SELECT p.oid, has_function_privilege(p.oid, 'EXECUTE')"
    " AND has_schema_privilege(n.oid, 'USAGE'), proargmodes IS NULL OR proargmodes <@ '{i,b}'"
    " FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace"
    " WHERE nspname = $1 AND proname = $2 AND prokind = 'p'";

enum {
    INDEX_OID,
    INDEX_UNIQUE,
    INDEX_COLUMN,
    INDEX_NOT_NULL,
    INDEX_EQUALITY
};

/* A row for each key column of each plain B-tree, the most telling indexes first. */
static const char indexes_sql[] =
    "SELECT x.indexrelid, x.indisunique AND x.indimmediate, a.attname, a.attnotnull,"
    " (SELECT format('OPERATOR(%I.%s)', n.nspname, o.oprname) FROM pg_opclass k"
    "  JOIN pg_amop m ON m.amopfamily = k.opcfamily AND m.amopstrategy = 3"
    "  AND m.amoplefttype = k.opcintype AND m.amoprighttype = k.opcintype"
    "  JOIN pg_operator o ON o.oid = m.amopopr JOIN pg_namespace n ON n.oid = o.oprnamespace"
    "  WHERE k.oid = x.indclass[place])"
    " FROM pg_index x JOIN pg_class i ON i.oid = x.indexrelid"
    " JOIN pg_am am ON am.oid = i.relam AND am.amname = 'btree',"
    " generate_series(0, x.indnkeyatts - 1) place, pg_attribute a"
    " WHERE x.indrelid = $1 AND x.indisvalid AND x.indpred IS NULL AND x.indexprs IS NULL"
    " AND a.attrelid = x.indrelid AND a.attnum = x.indkey[place]"
    " ORDER BY NOT x.indisprimary, NOT x.indisunique,"
    " NOT (SELECT attnotnull FROM pg_attribute WHERE attrelid = $1 AND attnum = x.indkey[0]), "
    "x.indexrelid, place";

void binding_free(void *binding)
{
    struct binding *self = binding;
    if (self == NULL)
        return;
    for (size_t index = 0; index < self->table->shape.column_count; index++) {
        g_free(self->columns[index].sql_name);
        g_free(self->columns[index].equality);
        g_free(self->columns[index].base_cast);
        g_free(self->columns[index].text_cast);
    }
    g_free(self->columns);
    g_ptr_array_unref(self->other_columns);
    g_ptr_array_unref(self->uniques);
    g_clear_pointer(&self->rules.references, g_ptr_array_unref);
    g_free(self->rules.rivals_sql);
    g_free(self->label);
    g_free(self->target_label);
    g_free(self->sql_name);
    g_free(self->sql_rows);
    table_release(self->table);
    g_free(self);
}

static char *quoted(const char *identifier)
{
    GString *sql = g_string_new(NULL);
    sql_append_identifier(sql, identifier);
    return g_string_free(sql, FALSE);
}

static struct binding *start_binding(struct table *table)
{
    struct binding *binding = g_new0(struct binding, 1);
    binding->table = table_retain(table);
    binding->label = qualified_name_text(table->shape.name);
    binding->columns = g_new0(struct bound_column, table->shape.column_count);
    binding->other_columns = g_ptr_array_new_with_free_func(g_free);
    binding->uniques = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    GString *name = g_string_new(NULL);
    const struct destination *destination = &table->shape.destination;
    binding->target_label = qualified_name_text(destination->name);
    binding->sql_share = destination->share[0] != '\0' ? destination->share : "true";
    sql_append_name(name, destination->name);
    binding->sql_name = g_string_free(name, FALSE);
    return binding;
}

static bool bind_relation(struct binding *binding, const PGresult *relation, const char *user,
                          struct error *error)
{
    const char *label = binding->target_label;
    char kind = PQgetvalue(relation, 0, RELATION_KIND)[0];
    if (kind != 'r' && kind != 'p')
        return fail(error, ERROR_OPERATOR,
                    "%s is not an ordinary table on the target; replace it with one, or add it to "
                    "`exclude`",
                    label);
    if (PQgetvalue(relation, 0, RELATION_PERSISTENCE)[0] == 'u')
        return fail(
            error, ERROR_OPERATOR,
            "%s is unlogged on the target, where a crash would empty it; run ALTER TABLE %s "
            "SET LOGGED there",
            label, label);
    if (!pg_flag(relation, 0, RELATION_WRITABLE))
        return fail(error, ERROR_OPERATOR,
                    "role %s lacks privileges on %s at the target; GRANT USAGE on its schema, and "
                    "GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON %s TO %s",
                    user, label, label, user);
    if (pg_flag(relation, 0, RELATION_ROW_SECURITY))
        return fail(
            error, ERROR_OPERATOR,
            "row-level security on %s at the target would hide rows from role %s; run ALTER "
            "ROLE %s BYPASSRLS",
            label, user, user);
    if (pg_flag(relation, 0, RELATION_UNATTACHED)) {
        g_autofree char *parent = qualified_name_text(binding->table->shape.ancestors[0]);
        return fail(error, ERROR_OPERATOR,
                    "%s is a partition of %s on the source but not on the target; attach it there",
                    label, parent);
    }
    binding->oid = (uint32_t)pg_number(relation, 0, RELATION_OID);
    binding->sql_rows = g_strconcat(kind == 'r' ? "ONLY " : "", binding->sql_name, NULL);
    binding->partitioned = kind == 'p';
    binding->owned = pg_flag(relation, 0, RELATION_OWNED);
    binding->of_extension = pg_flag(relation, 0, RELATION_OF_EXTENSION);
    binding->observed = pg_flag(relation, 0, RELATION_OBSERVED);
    binding->defers = pg_flag(relation, 0, RELATION_DEFERS);
    binding->guarded = pg_flag(relation, 0, RELATION_GUARDED);
    binding->checks_by_function = pg_flag(relation, 0, RELATION_CHECKS_BY_FUNCTION);
    return true;
}

static bool check_column(struct pg *pg, const struct binding *binding, size_t index,
                         const PGresult *columns, int row, struct error *error)
{
    const struct table_shape *shape = &binding->table->shape;
    const struct column *source = &shape->columns[index];
    struct qualified_name type = {PQgetvalue(columns, row, COLUMN_TYPE_SCHEMA),
                                  PQgetvalue(columns, row, COLUMN_TYPE_NAME)};
    if (!likeness_of_type(source, type, pg_number(columns, row, COLUMN_MODIFIER))) {
        g_autofree char *wanted = likeness_spell_type(pg, source);
        return fail(error, ERROR_OPERATOR,
                    "column \"%s\" of %s is %s on the target, and %s on the source; alter the "
                    "target's to match",
                    source->name, binding->target_label, PQgetvalue(columns, row, COLUMN_TYPE_TEXT),
                    wanted);
    }
    bool generated = pg_flag(columns, row, COLUMN_IS_GENERATED);
    if (generated ? (source->flags & COLUMN_GENERATED) == 0 : (source->flags & COLUMN_VIRTUAL) != 0)
        return fail(error, ERROR_OPERATOR,
                    "column \"%s\" of %s is generated on the %s only; define it alike on both",
                    source->name, binding->target_label, generated ? "target" : "source");
    struct column_definition definition = {PQgetvalue(columns, row, COLUMN_TYPES),
                                           PQgetvalue(columns, row, COLUMN_EXPRESSION)};
    struct error difference;
    return shape->definitions == NULL ||
           likeness_of_definition(shape->definitions[index], definition, &difference) ||
           fail(error, ERROR_OPERATOR, "column \"%s\" of %s %s", source->name,
                binding->target_label, difference.text);
}

static void bind_column(struct binding *binding, size_t index, const PGresult *columns, int row)
{
    const struct column *source = &binding->table->shape.columns[index];
    binding->columns[index] = (struct bound_column){
        .sql_name = quoted(source->name),
        .type = (uint32_t)pg_number(columns, row, COLUMN_TYPE),
        .array_type = (uint32_t)pg_number(columns, row, COLUMN_ARRAY_TYPE),
        .written = !pg_flag(columns, row, COLUMN_IS_GENERATED),
        .key = (source->flags & COLUMN_KEY) != 0,
        .always_identity = pg_flag(columns, row, COLUMN_ALWAYS_IDENTITY),
        .base_cast = g_strdup(PQgetvalue(columns, row, COLUMN_BASE_CAST)),
        .delimiter = PQgetvalue(columns, row, COLUMN_DELIMITER)[0],
        .text_cast = g_strdup(PQgetvalue(columns, row, COLUMN_TEXT_CAST)),
        .has_default = pg_flag(columns, row, COLUMN_HAS_DEFAULT),
        .holds_layout = !PQgetisnull(columns, row, COLUMN_TYPES),
    };
}

/* From a source column's name to its index, plus one. */
static GHashTable *index_columns(const struct table_shape *shape)
{
    GHashTable *numbers = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t index = 0; index < shape->column_count; index++)
        g_hash_table_insert(numbers, (char *)shape->columns[index].name,
                            GSIZE_TO_POINTER(index + 1));
    return numbers;
}

static bool check_column_is_there(struct pg *pg, const struct binding *binding, size_t index,
                                  struct error *error)
{
    const struct table_shape *shape = &binding->table->shape;
    bool is_call = shape->destination.kind == DESTINATION_PROCEDURE;
    if (binding->columns[index].sql_name != NULL ||
        (is_call && index > shape->column_count - HISTORY_COLUMN_COUNT + HISTORY_OPERATION))
        return true;
    g_autofree char *type = likeness_spell_type(pg, &shape->columns[index]);
    return fail(error, ERROR_OPERATOR, "%s has no %s \"%s\" (%s) on the target; %s",
                binding->target_label, is_call ? "parameter" : "column", shape->columns[index].name,
                type,
                shape->destination.mapping != 0 ? "add it there, or change the table's mapping"
                                                : "add it there as it is on the source, or rename "
                                                  "the one that it was, with ALTER TABLE");
}

static bool bind_columns(struct pg *pg, struct binding *binding, GHashTable *numbers,
                         const PGresult *columns, struct error *error)
{
    const char *unfilled = NULL;
    for (int row = 0; row < PQntuples(columns); row++) {
        const char *name = PQgetvalue(columns, row, COLUMN_NAME);
        size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(numbers, name));
        if (number > 0 && !check_column(pg, binding, number - 1, columns, row, error))
            return false;
        if (number > 0)
            bind_column(binding, number - 1, columns, row);
        if (number == 0 && pg_flag(columns, row, COLUMN_NEEDS_VALUE))
            unfilled = name;
        if (number == 0 && !pg_flag(columns, row, COLUMN_IS_GENERATED))
            g_ptr_array_add(binding->other_columns, quoted(name));
    }
    for (size_t index = 0; index < binding->table->shape.column_count; index++) {
        if (!check_column_is_there(pg, binding, index, error))
            return false;
    }
    if (unfilled != NULL && binding_destination(binding)->kind == DESTINATION_PROCEDURE)
        return fail(error, ERROR_OPERATOR,
                    "nothing is sent for the parameter \"%s\" of %s; name each after a column that "
                    "is sent, or give it a default",
                    unfilled, binding->target_label);
    if (unfilled != NULL)
        return fail(error, ERROR_OPERATOR,
                    "column \"%s\" of %s is only on the target, and is NOT NULL with no default; "
                    "drop it there, or give it a default",
                    unfilled, binding->target_label);
    return true;
}

/* The rows [first, end) of the index query are one index. */
struct index_rows {
    const PGresult *result;
    GHashTable *numbers;
    int first;
    int end;
};

static struct bound_column *indexed_column(struct binding *binding, const struct index_rows *rows,
                                           int row)
{
    const char *name = PQgetvalue(rows->result, row, INDEX_COLUMN);
    size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(rows->numbers, name));
    return number > 0 ? &binding->columns[number - 1] : NULL;
}

static size_t key_count(const struct binding *binding)
{
    size_t count = 0;
    for (size_t index = 0; index < binding->table->shape.column_count; index++)
        count += binding->columns[index].key;
    return count;
}

static bool covers_key_exactly(struct binding *binding, const struct index_rows *rows)
{
    g_autoptr(GHashTable) covered = g_hash_table_new(NULL, NULL);
    for (int row = rows->first; row < rows->end; row++) {
        struct bound_column *column = indexed_column(binding, rows, row);
        if (column == NULL || !column->key)
            return false;
        g_hash_table_add(covered, column);
    }
    return pg_flag(rows->result, rows->first, INDEX_UNIQUE) &&
           g_hash_table_size(covered) == key_count(binding);
}

/* Takes the leading columns whose old values are always known, up to the first that may be null. */
static bool adopt_index(struct binding *binding, const struct index_rows *rows)
{
    bool keyless = key_count(binding) == 0;
    int row = rows->first;
    for (; row < rows->end; row++) {
        struct bound_column *column = indexed_column(binding, rows, row);
        if (column == NULL || !(column->key || (keyless && column->written)))
            break;
        g_free(column->equality);
        column->equality = g_strdup(PQgetvalue(rows->result, row, INDEX_EQUALITY));
        column->may_be_null = !pg_flag(rows->result, row, INDEX_NOT_NULL);
        if (keyless && column->may_be_null)
            return true;
    }
    return row > rows->first;
}

static bool next_index(struct index_rows *rows)
{
    rows->first = rows->end;
    while (rows->end < PQntuples(rows->result) &&
           pg_number(rows->result, rows->end, INDEX_OID) ==
               pg_number(rows->result, rows->first, INDEX_OID))
        rows->end++;
    return rows->end > rows->first;
}

/* One that takes in the whole key can clash only where the key does. */
static void add_unique(struct binding *binding, const struct index_rows *rows)
{
    g_autoptr(GArray) indexes = g_array_new(FALSE, FALSE, sizeof(size_t));
    size_t keys = 0;
    bool known = true;
    for (int row = rows->first; row < rows->end; row++) {
        const struct bound_column *column = indexed_column(binding, rows, row);
        known &= column != NULL && column->written;
        if (column == NULL)
            continue;
        size_t index = (size_t)(column - binding->columns);
        g_array_append_val(indexes, index);
        keys += column->key;
    }
    if (binding->by_key && keys >= key_count(binding))
        return;
    binding->guarded |= !known;
    if (known)
        g_ptr_array_add(binding->uniques, g_steal_pointer(&indexes));
}

static void bind_index(struct binding *binding, GHashTable *numbers, const PGresult *indexes)
{
    struct index_rows rows = {indexes, numbers, 0, 0};
    while (!binding->by_key && next_index(&rows))
        binding->by_key = covers_key_exactly(binding, &rows) && adopt_index(binding, &rows);
    rows.end = 0;
    while (!binding->by_key && next_index(&rows) && !adopt_index(binding, &rows))
        continue;
    for (rows.end = 0; next_index(&rows);) {
        if (pg_flag(indexes, rows.first, INDEX_UNIQUE))
            add_unique(binding, &rows);
    }
}

/* It sees each change by itself and in order, as a trigger does. */
static enum fit bind_procedure(struct pg *pg, struct binding *binding, struct error *error)
{
    struct qualified_name name = binding_destination(binding)->name;
    g_autoptr(PGresult) found =
        pg_query(pg, procedures_sql, PG_ARGUMENTS(name.schema, name.name), error);
    if (found == NULL)
        return FIT_UNKNOWN;
    if (PQntuples(found) != 1 || !pg_flag(found, 0, 1) || !pg_flag(found, 0, 2)) {
        fail(error, ERROR_OPERATOR,
             "the target must have just one procedure named %s, with no OUT or VARIADIC parameter, "
             "which role %s may execute; create it, or correct `into`",
             binding->target_label, pg_identity(pg)->user);
        return FIT_BAD;
    }
    g_autoptr(PGresult) parameters =
        pg_query(pg, parameters_sql, PG_ARGUMENTS(PQgetvalue(found, 0, 0)), error);
    if (parameters == NULL)
        return FIT_UNKNOWN;
    g_autoptr(GHashTable) numbers = index_columns(&binding->table->shape);
    binding->observed = true;
    return bind_columns(pg, binding, numbers, parameters, error) ? FIT_GOOD : FIT_BAD;
}

/* Otherwise a change could reach the wrong one of two rows. */
static bool check_chosen_key(const struct binding *binding, struct error *error)
{
    const struct table_shape *shape = &binding->table->shape;
    for (size_t index = 0; index < shape->column_count; index++) {
        if ((shape->columns[index].flags & COLUMN_CHOSEN_KEY) != 0 &&
            (!binding->by_key || binding->columns[index].may_be_null))
            return fail(
                error, ERROR_OPERATOR,
                "the `key` of %s must tell its rows apart, so %s needs a primary key on just "
                "those columns, or a unique index and NOT NULL; add that on the target",
                binding->label, binding->target_label);
    }
    return true;
}

static bool bind_overwriting(struct binding *binding, struct error *error)
{
    if (!check_chosen_key(binding, error))
        return false;
    enum destination_kind kind = binding_destination(binding)->kind;
    binding->overwrites = (kind == DESTINATION_ARCHIVE || kind == DESTINATION_CONDENSED) &&
                          table_has_key(binding->table);
    return !binding->overwrites || binding->by_key ||
           fail(error, ERROR_OPERATOR,
                "%s keeps deleted rows, so it needs a unique index on just its key, by which a row "
                "that comes back is found; create one on the target",
                binding->target_label);
}

static enum fit bind_table(struct pg *pg, struct binding *binding, bool is_followed,
                           struct error *error)
{
    const struct table_shape *shape = &binding->table->shape;
    struct qualified_name name = shape->destination.name;
    bool keeps_name = strcmp(binding->label, binding->target_label) == 0;
    struct qualified_name parent = keeps_name && !is_followed && shape->ancestor_count > 0
                                       ? shape->ancestors[0]
                                       : (struct qualified_name){"", ""};
    g_autoptr(PGresult) relation = pg_query_often(
        pg, relation_sql, PG_ARGUMENTS(name.schema, name.name, parent.schema, parent.name), error);
    if (relation == NULL)
        return FIT_UNKNOWN;
    if (PQntuples(relation) == 0) {
        fail(error, ERROR_OPERATOR,
             "the table %s is missing on the target; create it there, as with `pg_dump "
             "--schema-only --table`, or add it to `exclude`",
             binding->target_label);
        return FIT_MISSING;
    }
    const char *oid = PQgetvalue(relation, 0, RELATION_OID);
    const char *compares = shape->definitions != NULL ? "true" : "false";
    g_autoptr(PGresult) columns =
        pg_query_often(pg, columns_sql, PG_ARGUMENTS(oid, compares), error);
    g_autoptr(PGresult) indexes =
        columns != NULL ? pg_query_often(pg, indexes_sql, PG_ARGUMENTS(oid), error) : NULL;
    if (indexes == NULL)
        return FIT_UNKNOWN;
    g_autoptr(GHashTable) numbers = index_columns(shape);
    if (!bind_relation(binding, relation, pg_identity(pg)->user, error) ||
        !bind_columns(pg, binding, numbers, columns, error))
        return FIT_BAD;
    bind_index(binding, numbers, indexes);
    return bind_overwriting(binding, error) ? FIT_GOOD : FIT_BAD;
}

enum fit binding_new(struct pg *pg, struct table *table, bool is_followed, struct binding **binding,
                     struct error *error)
{
    g_autoptr(binding_handle) started = start_binding(table);
    enum fit fit = table->shape.destination.kind == DESTINATION_PROCEDURE
                       ? bind_procedure(pg, started, error)
                       : bind_table(pg, started, is_followed, error);
    if (fit == FIT_UNKNOWN && pg_is_encoding_failure(pg_sqlstate(pg))) {
        fit = FIT_BAD;
        fail_within(error,
                    "the table %s has a name that does not convert between the encodings; "
                    "rename it, or add it to `exclude`",
                    started->target_label);
    }
    *binding = fit == FIT_GOOD ? g_steal_pointer(&started) : NULL;
    return fit;
}

bool binding_finds_by_index(const struct binding *binding)
{
    for (size_t index = 0; index < binding->table->shape.column_count; index++) {
        if (binding->columns[index].equality != NULL)
            return true;
    }
    return false;
}

bool binding_sum_observers(struct pg *pg, uint64_t *sum, struct error *error)
{
    g_autoptr(PGresult) row =
        pg_query_often(pg,
                       "SELECT coalesce(sum(hashoid(oid)), 0) FROM (SELECT oid FROM pg_trigger"
                       " WHERE tgenabled" FOR_REPLICAS " UNION ALL SELECT oid FROM pg_rewrite"
                       " WHERE ev_enabled" FOR_REPLICAS ") observers",
                       NULL, error);
    if (row != NULL)
        *sum = (uint64_t)pg_number(row, 0, 0);
    return row != NULL;
}
