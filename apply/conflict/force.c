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
                                   .checks_keys = change->suspect,
                                   .position = change->position,
                                   .late = true};
    route_write_change(change->route, &row, batch);
    return true;
}

bool force_write(const struct source_change *change, const char *reason, enum mode mode,
                 unsigned way, struct batch *batch)
{
    const struct binding *binding = change->route->binding;
    g_autofree struct source_rows *rows = source_change_rows(change);
    const struct slice *old = rows->old_fields;
    const struct slice *new = rows->new_fields;
    if (strcmp(reason, REASON_CHECK_FAILED) == 0)
        return way == 0 && write_row(change, change->kind, old, new != NULL ? new : old, batch);
    if (new == NULL)
        return false;
    if (change->kind == CHANGE_INSERT)
        return way == 0 && binding->by_key && write_row(change, CHANGE_UPDATE, new, new, batch);
    bool displaces = mode == MODE_ONE_WAY && changes_key(binding, rows);
    if (strcmp(reason, REASON_DUPLICATE) == 0)
        return way == 0 && displaces && write_row(change, CHANGE_DELETE, new, new, batch) &&
               write_row(change, CHANGE_UPDATE, old, new, batch);
    if (!is_whole(binding, new))
        return false;
    if (way == 0)
        return write_row(change, CHANGE_INSERT, new, new, batch);
    return way == 1 && displaces && write_row(change, CHANGE_UPDATE, new, new, batch);
}

void force_look_for(const struct source_change *change, struct batch *batch)
{
    g_autofree struct source_rows *rows = source_change_rows(change);
    route_ask_for_row(change->route, VERB_FIND, rows->old_fields, batch);
}
