#include "apply/conflict/record.h"

#include <inttypes.h>
#include <jansson.h>

#include "dataplane/base/lsn.h"
#include "dataplane/message/encoding.h"
#include "dataplane/message/row.h"
#include "dataplane/value/text.h"

enum {
    BYTEA_TYPE = 17,
    PREPARED_RECORD_LIMIT = 256
};

struct composer {
    const struct exception *exception;
    const struct table_shape *shape;
    enum record_form form;
    GString *sql;
    GArray *types;
    struct buffer *parameters;
};

static void add_parameter(struct composer *composer, Oid type)
{
    g_array_append_val(composer->types, type);
    g_string_append_printf(composer->sql, "$%u", composer->types->len);
}

/* As bytes, since the statement's texts are in the source's encoding. "" is null. */
static void add_escaped(struct composer *composer, const char *text, const char *type, bool ascii)
{
    g_autofree char *valid = encoding_escape(text, ascii);
    put_be32(composer->parameters, valid[0] != '\0' ? (uint32_t)strlen(valid) : FIELD_NULL);
    put_bytes(composer->parameters, valid, strlen(valid));
    g_string_append(composer->sql, "pg_catalog.convert_from(");
    add_parameter(composer, BYTEA_TYPE);
    g_string_append_printf(composer->sql, ", 'UTF8')::pg_catalog.%s, ", type);
}

static void add_text(struct composer *composer, const char *text, const char *type)
{
    add_escaped(composer, text, type, composer->form == RECORD_AT_ALL_COST);
}

static void add_field(struct composer *composer, size_t index, const struct slice *fields)
{
    pg_put_parameter(composer->parameters, fields[index]);
    add_parameter(composer, composer->exception->binding->columns[index].type);
}

static bool is_shown(const struct composer *composer, size_t index, const struct slice *fields,
                     bool only_key)
{
    unsigned flags = composer->shape->columns[index].flags;
    return field_word(fields[index]) != FIELD_UNCHANGED && (flags & COLUMN_VIRTUAL) == 0 &&
           (!only_key || (flags & COLUMN_KEY) != 0);
}

static void add_row_by_target(struct composer *composer, const struct slice *fields, bool only_key)
{
    const struct bound_column *columns = composer->exception->binding->columns;
    const char *separator = "";
    g_string_append(composer->sql, "(SELECT pg_catalog.to_jsonb(r.*) FROM (SELECT ");
    for (size_t index = 0; index < composer->shape->column_count; index++) {
        if (!is_shown(composer, index, fields, only_key) || columns[index].type == 0)
            continue;
        g_string_append(composer->sql, separator);
        add_field(composer, index, fields);
        g_string_append_printf(composer->sql, " AS %s", columns[index].sql_name);
        separator = ", ";
    }
    g_string_append(composer->sql, ") r), ");
}

static void add_row_by_texts(struct composer *composer, const struct slice *fields, bool only_key)
{
    bool ascii = composer->form == RECORD_AT_ALL_COST;
    json_auto_t *row = json_object();
    for (size_t index = 0; index < composer->shape->column_count; index++) {
        if (!is_shown(composer, index, fields, only_key))
            continue;
        bool null = field_word(fields[index]) == FIELD_NULL;
        g_autofree char *value =
            null ? NULL : value_text(composer->exception->change->table, index, fields[index]);
        g_autofree char *shown = null ? NULL : encoding_escape(value, ascii);
        g_autofree char *name = encoding_escape(composer->shape->columns[index].name, ascii);
        json_object_set_new(row, name, null ? json_null() : json_string(shown));
    }
    g_autofree char *text = json_dumps(row, JSON_COMPACT);
    add_text(composer, text, "jsonb");
}

static void add_row(struct composer *composer, const struct slice *fields, bool only_key)
{
    if (fields == NULL)
        g_string_append(composer->sql, "NULL, ");
    else if (composer->form == RECORD_BY_TARGET && composer->exception->binding != NULL)
        add_row_by_target(composer, fields, only_key);
    else
        add_row_by_texts(composer, fields, only_key);
}

/* ---- The target's row ---- */

/* Only where an index can find the values. */
static bool can_look_up(const struct composer *composer, const GArray *columns,
                        const struct slice *fields)
{
    bool can = fields != NULL && columns->len > 0;
    for (unsigned place = 0; can && place < columns->len; place++) {
        size_t index = g_array_index(columns, size_t, place);
        const struct bound_column *column = &composer->exception->binding->columns[index];
        can = field_word(fields[index]) < FIELD_UNCHANGED &&
              (column->equality != NULL ||
               (column->type < FIRST_USER_TYPE && composer->form == RECORD_BY_TARGET));
    }
    return can;
}

static void add_match(struct composer *composer, const GArray *columns, const struct slice *fields)
{
    for (unsigned place = 0; place < columns->len; place++) {
        size_t index = g_array_index(columns, size_t, place);
        const struct bound_column *column = &composer->exception->binding->columns[index];
        g_string_append_printf(composer->sql, "%st.%s%s %s ", place > 0 ? " AND " : "",
                               column->sql_name, column->base_cast, bound_column_equality(column));
        add_field(composer, index, fields);
        g_string_append(composer->sql, column->base_cast);
    }
}

/* With `other_than`, not the row that has its key. */
static void add_look_up(struct composer *composer, const GArray *columns,
                        const struct slice *fields, const GArray *key,
                        const struct slice *other_than)
{
    if (!can_look_up(composer, columns, fields))
        return;
    g_string_append_printf(composer->sql, "(SELECT pg_catalog.to_jsonb(t.*) FROM %s t WHERE ",
                           composer->exception->binding->sql_rows);
    add_match(composer, columns, fields);
    if (can_look_up(composer, key, other_than)) {
        g_string_append(composer->sql, " AND NOT (");
        add_match(composer, key, other_than);
        g_string_append_c(composer->sql, ')');
    }
    g_string_append(composer->sql, " LIMIT 1), ");
}

/* For a duplicate it is the row in the way, and otherwise the one that the change is for. */
static void add_target_row(struct composer *composer, const struct source_rows *rows)
{
    const struct binding *binding = composer->exception->binding;
    g_string_append(composer->sql, "COALESCE(");
    if (composer->exception->target_row != NULL) {
        add_text(composer, composer->exception->target_row, "jsonb");
    } else if (binding != NULL && rows != NULL && composer->form != RECORD_AT_ALL_COST) {
        g_autoptr(GArray) key = g_array_new(FALSE, FALSE, sizeof(size_t));
        for (size_t index = 0; index < composer->shape->column_count; index++) {
            if (binding->columns[index].key)
                g_array_append_val(key, index);
        }
        bool duplicate = strcmp(composer->exception->sqlstate, "23505") == 0;
        if (duplicate || rows->old_fields == NULL)
            add_look_up(composer, key, rows->new_fields, key, rows->old_fields);
        for (unsigned index = 0; duplicate && index < binding->uniques->len; index++)
            add_look_up(composer, binding->uniques->pdata[index], rows->new_fields, key,
                        rows->old_fields);
        add_look_up(composer, key, rows->old_fields, key, NULL);
    }
    g_string_append(composer->sql, "NULL::pg_catalog.jsonb)");
}

/* ---- The statement ---- */

static void add_facts(struct composer *composer)
{
    const struct exception *exception = composer->exception;
    const struct source_change *change = exception->change;
    g_autofree char *table = qualified_name_text(composer->shape->name);
    g_autofree char *time = value_time_text(change->commit_time);
    add_text(composer, exception->key->cluster, "text");
    add_text(composer, exception->key->subscription, "text");
    /* A target that has the table can hold its name, by which the record is found again. */
    add_escaped(composer, table, "text",
                composer->form == RECORD_AT_ALL_COST && exception->binding == NULL);
    add_text(composer, lsn_text(change->position).text, "pg_lsn");
    add_text(composer, time, "timestamptz");
    add_text(composer, number_text(change->xid).text, "int8");
    add_text(composer, change_kind_name(change->kind), "text");
    add_text(composer, exception->reason, "text");
    add_text(composer, strcmp(exception->state, EXCEPTION_FORCED) == 0 ? "t" : "f", "bool");
    add_text(composer, exception->state, "text");
    add_text(composer, exception->sqlstate, "text");
    add_text(composer, exception->message, "text");
    add_text(composer, exception->rule, "text");
    size_t start = field_begin(composer->parameters);
    source_change_encode(change, composer->parameters);
    field_end(composer->parameters, start);
    add_parameter(composer, BYTEA_TYPE);
    g_string_append(composer->sql, ", ");
}

/* For `statement_free`. Appends its parameters. */
static struct statement *record_compose(const struct exception *exception, enum record_form form,
                                        struct buffer *parameters)
{
    const struct source_change *change = exception->change;
    struct statement *statement = statement_new("", NULL, NULL);
    struct composer composer = {
        exception,
        &change->table->shape,
        form,
        g_string_new("INSERT INTO tailrace.exceptions (cluster, subscription, table_name,"
                     " source_position, source_time, source_xid, operation, reason, applied, state,"
                     " sqlstate, message, rule, change, old_row, new_row, target_row) VALUES ("),
        statement->types,
        parameters};
    g_autofree struct source_rows *rows = source_change_rows(change);
    add_facts(&composer);
    add_row(&composer, rows != NULL ? rows->old_fields : NULL, change->old_kind != OLD_ROW_FULL);
    add_row(&composer, rows != NULL ? rows->new_fields : NULL, false);
    add_target_row(&composer, rows);
    g_string_append_c(composer.sql, ')');
    statement->sql = g_string_free(composer.sql, FALSE);
    statement->encoding = change->table->shape.encoding;
    return statement;
}

struct recorder {
    char letter;
    GHashTable *statements; /* By their table and text. */
};

struct recorder *recorder_new(char letter)
{
    struct recorder *recorder = g_new(struct recorder, 1);
    *recorder = (struct recorder){
        letter, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, statement_free)};
    return recorder;
}

void recorder_free(struct recorder *recorder)
{
    g_hash_table_unref(recorder->statements);
    g_free(recorder);
}

/* Takes over the statement, and returns it or its equal. */
static const struct statement *keep(struct recorder *recorder, const struct table *table,
                                    struct statement *statement, struct batch *batch)
{
    g_autofree char *key = g_strdup_printf("%" PRIx64 " %s", table->fingerprint, statement->sql);
    const struct statement *known = g_hash_table_lookup(recorder->statements, key);
    unsigned count = g_hash_table_size(recorder->statements);
    if (known != NULL) {
        statement_free(statement);
        return known;
    }
    if (count < PREPARED_RECORD_LIMIT) {
        g_snprintf(statement->name, sizeof statement->name, "%c%u", recorder->letter, count);
        g_hash_table_insert(recorder->statements, g_steal_pointer(&key), statement);
    } else {
        g_ptr_array_add(batch->own_statements, statement);
    }
    return statement;
}

void recorder_add(struct recorder *recorder, const struct exception *exception,
                  enum record_form form, struct batch *batch)
{
    struct buffer parameters = {0};
    const struct step step = {.statement =
                                  keep(recorder, exception->change->table,
                                       record_compose(exception, form, &parameters), batch),
                              .expected_rows = 1,
                              .late = true};
    put_slice(batch_add(batch, step), buffer_slice(&parameters));
    buffer_free(&parameters);
}

static bool try_form(struct pg *pg, const struct exception *exception, enum record_form form,
                     struct error *error)
{
    struct buffer parameters = {0};
    struct statement *statement = record_compose(exception, form, &parameters);
    g_autoptr(PGresult) result =
        pg_query_fields(pg, statement->sql, statement->types, buffer_slice(&parameters),
                        statement->encoding, error);
    statement_free(statement);
    buffer_free(&parameters);
    return result != NULL;
}

bool record_once(struct pg *pg, const struct exception *exception, struct error *error)
{
    g_autofree char *table = qualified_name_text(exception->change->table->shape.name);
    bool recorded = false;
    if (!exceptions_have(pg, exception->key, table, exception->change->position, exception->reason,
                         &recorded, error))
        return false;
    for (enum record_form form = 0; !recorded && form < RECORD_FORM_COUNT; form++) {
        recorded = try_form(pg, exception, form, error);
        if (!recorded && error->kind == ERROR_UNAVAILABLE)
            break;
    }
    return recorded || fail_within(error, "cannot write to tailrace.exceptions");
}

bool record_within(struct pg *pg, const struct exception *exception, struct error *error)
{
    bool goes_on = pg_run(pg, "SAVEPOINT record", NULL, error);
    for (enum record_form form = 0; goes_on && form < RECORD_FORM_COUNT; form++) {
        if (try_form(pg, exception, form, error))
            return pg_run(pg, "RELEASE record", NULL, error);
        goes_on = error->kind != ERROR_UNAVAILABLE && pg_run(pg, "ROLLBACK TO record", NULL, error);
    }
    return fail_within(error, "cannot write to tailrace.exceptions");
}
