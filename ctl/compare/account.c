#include "ctl/compare/account.h"

#include <inttypes.h>

#include "ctl/node/report.h"

#define NULL_TEXT "\\N"

enum {
    SHOWN_KEY_LIMIT = 200
};

struct account {
    const struct comparison *comparison;
    const struct binding *binding;
    struct buffer wanted;
    struct reading reading;
    GArray *columns;
    /* Each end's rows, as the texts of their columns, by name_place. */
    GHashTable *source;
    GHashTable *target;
};

static char *name_place(uint64_t place, uint64_t partition)
{
    return g_strdup_printf("%" PRIu64 " %" PRIu64, place, partition);
}

static bool add_lines(const struct account *account, struct buffer *bytes, GHashTable *rows,
                      bool with_partition)
{
    put_u8(bytes, 0);
    g_autofree char *converted =
        encoding_to_utf8(account->binding->table->shape.encoding, (char *)bytes->bytes);
    g_autofree char *valid = encoding_escape(converted, false);
    g_auto(GStrv) lines = g_strsplit(valid, "\n", -1);
    bool sound = true;
    for (char **line = lines; *line != NULL && **line != '\0'; line++) {
        char *rest = NULL;
        uint64_t place = place_parse(*line, (const char **)&rest);
        uint64_t partition = with_partition ? strtoul(rest, &rest, 10) : 0;
        char **fields = g_strsplit(rest, "\t", -1); /* The first is empty. */
        sound &= g_strv_length(fields) == account->columns->len + (account->columns->len > 0);
        g_hash_table_insert(rows, name_place(place, partition), fields);
    }
    bytes->size = 0;
    return sound;
}

static bool append_bytes(void *bytes, struct slice more, struct error *error)
{
    (void)error;
    put_slice(bytes, more);
    return true;
}

static bool fetch_some(const struct account *account, const GArray *source, const GArray *target,
                       struct error *error)
{
    const struct comparison *comparison = account->comparison;
    const struct fetch fetch = {comparison->position, comparison->index, account->reading.wanted,
                                true};
    struct buffer bytes = {0};
    bool done = false;
    bool fetched =
        surveyor_fetch(comparison->surveyor, &fetch, (uint64_t *)source->data, source->len,
                       error) &&
        surveyor_pour(comparison->surveyor, append_bytes, &bytes, error) &&
        (add_lines(account, &bytes, account->source, false) || load_fail_malformed(error)) &&
        reading_of_places(&account->reading, comparison->pg, (uint64_t *)target->data, target->len,
                          error) &&
        pg_copy_read(comparison->pg, &bytes, SIZE_MAX, &done, error) &&
        add_lines(account, &bytes, account->target, account->reading.with_partition);
    buffer_free(&bytes);
    return fetched;
}

static char **row_at(GHashTable *rows, uint64_t place, uint64_t partition)
{
    g_autofree char *name = name_place(place, partition);
    char **fields = g_hash_table_lookup(rows, name);
    return fields != NULL ? fields + 1 : NULL;
}

static bool open_account(struct account *account, const struct comparison *comparison,
                         const GArray *differences, struct error *error)
{
    *account = (struct account){.comparison = comparison,
                                .binding = comparison->binding,
                                .source = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                                (GDestroyNotify)g_strfreev),
                                .target = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                                (GDestroyNotify)g_strfreev)};
    account->reading = comparison_reading(account->binding, &account->wanted);
    account->columns = reading_columns(&account->reading);
    for (unsigned first = 0; first < differences->len; first += PLACE_LIMIT) {
        g_autoptr(GArray) source = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        g_autoptr(GArray) target = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        const struct difference *some = &g_array_index(differences, struct difference, first);
        for (unsigned index = 0; index < MIN(differences->len - first, PLACE_LIMIT); index++) {
            g_array_append_val(source, some[index].source);
            g_array_append_val(target, some[index].target);
        }
        if (!fetch_some(account, source, target, error))
            return false;
    }
    for (unsigned index = 0; index < differences->len; index++) {
        const struct difference *difference = &g_array_index(differences, struct difference, index);
        if ((difference->source != 0 && row_at(account->source, difference->source, 0) == NULL) ||
            (difference->target != 0 &&
             row_at(account->target, difference->target, difference->partition) == NULL))
            return load_fail_malformed(error);
    }
    return true;
}

static void close_account(struct account *account)
{
    buffer_free(&account->wanted);
    g_array_unref(account->columns);
    g_hash_table_unref(account->source);
    g_hash_table_unref(account->target);
}

typedef struct account account_handle;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(account_handle, close_account)

static const struct bound_column *column_at(const struct account *account, unsigned place)
{
    return &account->binding->columns[g_array_index(account->columns, size_t, place)];
}

static const char *name_at(const struct account *account, unsigned place)
{
    return account->binding->table->shape.columns[g_array_index(account->columns, size_t, place)]
        .name;
}

/* ---- For people ---- */

static json_t *describe_key(const struct account *account, char **row)
{
    bool keyed = table_has_key(account->binding->table);
    g_autoptr(GString) key = g_string_new(NULL);
    for (unsigned place = 0; place < account->columns->len; place++) {
        if (!keyed || column_at(account, place)->key)
            g_string_append_printf(key, "%s%s=%s", place > 0 ? ", " : "", name_at(account, place),
                                   strcmp(row[place], NULL_TEXT) == 0 ? "NULL" : row[place]);
    }
    if (key->len > SHOWN_KEY_LIMIT)
        g_string_append(g_string_truncate(key, SHOWN_KEY_LIMIT), "...");
    return report_text(key->str);
}

json_t *account_list(const struct comparison *comparison, const GArray *differences,
                     struct error *error)
{
    g_auto(account_handle) account;
    if (!open_account(&account, comparison, differences, error))
        return NULL;
    json_t *list = json_array();
    for (unsigned index = 0; index < differences->len; index++) {
        const struct difference *difference = &g_array_index(differences, struct difference, index);
        char **source = row_at(account.source, difference->source, 0);
        char **target = row_at(account.target, difference->target, difference->partition);
        json_t *columns = source != NULL && target != NULL ? json_array() : NULL;
        for (unsigned place = 0; source != NULL && target != NULL && place < account.columns->len;
             place++) {
            if (strcmp(source[place], target[place]) != 0)
                json_array_append_new(columns, report_text(name_at(&account, place)));
        }
        const char *kind = columns != NULL ? "changed" : source != NULL ? "missing" : "extra";
        json_array_append_new(list,
                              json_pack("{ss so so*}", "kind", kind, "key",
                                        describe_key(&account, source != NULL ? source : target),
                                        "columns", columns));
    }
    return list;
}

/* ---- As SQL ---- */

/* COPY's escapes are those of an escape string, but for one. */
static void append_value(const char *field, GString *sql)
{
    if (strcmp(field, NULL_TEXT) == 0) {
        g_string_append(sql, "NULL");
        return;
    }
    g_string_append(sql, strchr(field, '\\') != NULL ? "E'" : "'");
    for (bool escaped = false; *field != '\0'; field++) {
        if (*field == '\'' || (escaped && *field == 'v'))
            g_string_append(sql, *field == 'v' ? "013" : "''");
        else
            g_string_append_c(sql, *field);
        escaped = !escaped && *field == '\\';
    }
    g_string_append_c(sql, '\'');
}

/* Without a unique key there may be twins, of which one is meant. */
static void append_condition(const struct account *account, char **row, GString *sql)
{
    const struct binding *binding = account->binding;
    if (!binding->by_key)
        g_string_append_printf(sql, " WHERE (tableoid, ctid) = (SELECT tableoid, ctid FROM %s",
                               binding->sql_rows);
    for (unsigned place = 0; place < account->columns->len; place++) {
        const struct bound_column *column = column_at(account, place);
        if (binding->by_key && !column->key)
            continue;
        g_string_append(sql, place > 0 ? " AND " : " WHERE ");
        if (strcmp(row[place], NULL_TEXT) == 0) {
            g_string_append_printf(sql, "num_nulls(%s) = 1", column->sql_name);
            continue;
        }
        if (binding->by_key)
            g_string_append_printf(
                sql, "%s%s %s ", column->sql_name, column->base_cast,
                strstr(column->equality, "pg_catalog") != NULL ? "=" : column->equality);
        else
            g_string_append_printf(sql, "num_nulls(%s) = 0 AND format('%%s', %s) COLLATE \"C\" = ",
                                   column->sql_name, column->sql_name);
        append_value(row[place], sql);
    }
    g_string_append(sql, binding->by_key ? ";\n" : " LIMIT 1);\n");
}

static void append_update(const struct account *account, char **source, char **target, GString *sql)
{
    const char *separator = " SET ";
    g_string_append_printf(sql, "UPDATE %s", account->binding->sql_rows);
    for (unsigned place = 0; place < account->columns->len; place++) {
        if (strcmp(source[place], target[place]) == 0)
            continue;
        g_string_append_printf(sql, "%s%s = ", separator, column_at(account, place)->sql_name);
        append_value(source[place], sql);
        separator = ", ";
    }
    append_condition(account, target, sql);
}

static void append_insert(const struct account *account, char **source, GString *sql)
{
    g_autoptr(GString) names = g_string_new(NULL);
    g_autoptr(GString) values = g_string_new(NULL);
    bool overrides = false;
    for (unsigned place = 0; place < account->columns->len; place++) {
        const struct bound_column *column = column_at(account, place);
        if (!column->written)
            continue;
        g_string_append(values, names->len > 0 ? ", " : "");
        g_string_append_printf(names, "%s%s", names->len > 0 ? ", " : "", column->sql_name);
        append_value(source[place], values);
        overrides |= column->always_identity;
    }
    g_string_append_printf(sql, "INSERT INTO %s ", account->binding->sql_name);
    if (names->len > 0)
        g_string_append_printf(sql, "(%s)%s VALUES (%s);\n", names->str,
                               overrides ? " OVERRIDING SYSTEM VALUE" : "", values->str);
    else
        g_string_append(sql, "DEFAULT VALUES;\n");
}

/* Deletes come first and inserts last, so that a unique value is free before it is taken. */
char *account_sql(const struct comparison *comparison, const GArray *differences,
                  struct error *error)
{
    g_auto(account_handle) account;
    if (!open_account(&account, comparison, differences, error))
        return NULL;
    g_autoptr(GString) deletes = g_string_new(NULL);
    g_autoptr(GString) updates = g_string_new(NULL);
    g_autoptr(GString) inserts = g_string_new(NULL);
    bool replaces =
        binding_has_hand_overs(account.binding) && account.binding->other_columns->len == 0;
    for (unsigned index = 0; index < differences->len; index++) {
        const struct difference *difference = &g_array_index(differences, struct difference, index);
        char **source = row_at(account.source, difference->source, 0);
        char **target = row_at(account.target, difference->target, difference->partition);
        if (source != NULL && target != NULL && !replaces) {
            append_update(&account, source, target, updates);
            continue;
        }
        if (target != NULL) {
            g_string_append_printf(deletes, "DELETE FROM %s", account.binding->sql_rows);
            append_condition(&account, target, deletes);
        }
        if (source != NULL)
            append_insert(&account, source, inserts);
    }
    return g_strconcat(deletes->str, updates->str, inserts->str, NULL);
}
