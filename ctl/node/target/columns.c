#include "ctl/node/target/columns.h"

#include "apply/schema/contents.h"

static GString *list_columns(const struct binding *binding)
{
    GString *literal = g_string_new("{}");
    for (size_t index = 0; index < binding->table->shape.column_count; index++)
        pg_list_add(literal, binding->table->shape.columns[index].name);
    return literal;
}

bool columns_note_loaded(const struct clerk *clerk, const struct binding *binding,
                         struct error *error)
{
    g_autoptr(GString) names = list_columns(binding);
    return tables_store_columns(clerk->pg, clerk->key, binding->label, names->str, false, error);
}

bool columns_are_known(const struct clerk *clerk, const struct binding *binding, bool *known,
                       struct error *error)
{
    /* Its older rows tell of a time before the column. */
    *known = destination_only_grows(binding_destination(binding));
    if (*known)
        return true;
    g_autoptr(GString) names = list_columns(binding);
    g_autoptr(PGresult) gained =
        tables_new_columns(clerk->pg, clerk->key, binding->label, names->str, error);
    *known = PQntuples(gained) == 0;
    return gained != NULL;
}

bool columns_adopt(const struct clerk *clerk, const struct binding *binding, char **doubt,
                   struct error *error)
{
    g_autoptr(GString) names = list_columns(binding);
    g_autoptr(PGresult) gained =
        tables_new_columns(clerk->pg, clerk->key, binding->label, names->str, error);
    if (PQntuples(gained) == 0)
        return gained != NULL;
    for (int row = 0; row < PQntuples(gained); row++) {
        size_t index = (size_t)pg_number(gained, row, 0);
        const struct bound_column *column = &binding->columns[index];
        /* A default would also fill the rows that came earlier in the same transaction. */
        const char *reason = column->has_default    ? "has a default on the target"
                             : column->holds_layout ? "holds a domain, a composite or a range"
                                                    : NULL;
        bool filled = false;
        if (reason == NULL &&
            !binding_has_values(clerk->pg, binding, column->sql_name, &filled, error))
            return false;
        if (reason != NULL || filled) {
            *doubt = g_strdup_printf("gained the column %s, which %s", column->sql_name,
                                     filled ? "already has values on the target" : reason);
            return true;
        }
    }
    return book_begin(clerk->book, clerk->pg, error) &&
           tables_store_columns(clerk->pg, clerk->key, binding->label, names->str, true, error) &&
           book_commit(clerk->book, clerk->pg, error);
}
