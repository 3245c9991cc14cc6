#include "apply/conflict/force.h"

#include "apply/conflict/policy.h"
#include "dataplane/message/row.h"

static bool is_whole(const struct binding *binding, const struct slice *fields)
{
    for (size_t index = 0; index < binding->table->shape.column_count; index++) {
        if (binding->columns[index].written && field_word(fields[index]) == FIELD_UNCHANGED)
            return false;
    }
    return true;
}

static bool changes_key(const struct binding *binding, const struct source_rows *rows)
{
    for (size_t index = 0; binding->by_key && index < binding->table->shape.column_count; index++) {
        if (binding->columns[index].key &&
            !slice_equal(rows->old_fields[index], rows->new_fields[index]))
            return true;
    }
    return false;
}

static bool write_row(const struct source_change *change, enum change_kind kind,
                      const struct slice *old_fields, const struct slice *new_fields,
                      struct batch *batch)
{
    const struct row_change row = {.kind = kind,
                                   .old_fields = old_fields,
                                   .new_fields = new_fields,
                                   .position = change->position,
                                   .late = true};
    route_write_change(change->route, &row, batch);
    return true;
}

bool force_write(const struct source_change *change, const char *reason, unsigned way,
                 struct batch *batch)
{
    const struct binding *binding = change->route->binding;
    g_autofree struct source_rows *rows = source_change_rows(change);
    const struct slice *new = rows->new_fields;
    if (new == NULL)
        return false;
    if (change->kind == CHANGE_INSERT)
        return way == 0 && binding->by_key && write_row(change, CHANGE_UPDATE, new, new, batch);
    if (strcmp(reason, REASON_DUPLICATE) == 0)
        return way == 0 && changes_key(binding, rows) &&
               write_row(change, CHANGE_DELETE, new, new, batch) &&
               write_row(change, CHANGE_UPDATE, rows->old_fields, new, batch);
    if (!is_whole(binding, new))
        return false;
    if (way == 0)
        return write_row(change, CHANGE_INSERT, new, new, batch);
    return way == 1 && changes_key(binding, rows) &&
           write_row(change, CHANGE_UPDATE, new, new, batch);
}
