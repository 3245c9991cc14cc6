#include "store/versions/authorship.h"

#include "dataplane/message/row.h"
#include "store/control/marker.h"

void authorship_clear(struct authorship *authorship)
{
    g_clear_pointer(&authorship->burials, g_hash_table_unref);
}

void authorship_begin(struct authorship *authorship, const struct transaction *transaction)
{
    if (transaction->position != authorship->position)
        authorship_clear(authorship);
    authorship->position = transaction->position;
    authorship->is_foreign = g_strv_contains(authorship->others, transaction->origin);
}

bool authorship_hear(struct authorship *authorship, const char *text)
{
    struct identity row;
    if (!g_str_has_prefix(text, MARKER_BURIAL) ||
        !identity_parse(text + strlen(MARKER_BURIAL), &row))
        return false;
    if (authorship->burials == NULL)
        authorship->burials = identity_set_new();
    g_hash_table_add(authorship->burials, g_memdup2(&row, sizeof row));
    return true;
}

bool authorship_is_burial(const struct authorship *authorship, const struct table *table,
                          const struct change *change)
{
    if (authorship->burials == NULL || change->kind != CHANGE_DELETE)
        return false;
    g_autofree struct slice *fields = g_new(struct slice, table->shape.column_count);
    if (!row_split(change->old_row, table->shape.column_count, fields))
        return false;
    struct identity row = identity_of_row(table, identity_of_table(table), fields);
    return g_hash_table_contains(authorship->burials, &row);
}
