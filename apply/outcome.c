#include "apply/outcome.h"

static void free_notice(void *item)
{
    struct notice *notice = item;
    table_release(notice->table);
    g_free(notice->reason);
    g_free(notice);
}

void apply_outcome_add_notice(struct apply_outcome *outcome, enum change_kind kind,
                              struct table *table, const char *reason)
{
    if (outcome->notices == NULL)
        outcome->notices = g_ptr_array_new_with_free_func(free_notice);
    struct notice *notice = g_new(struct notice, 1);
    *notice = (struct notice){kind, table, g_strdup(reason)};
    g_ptr_array_add(outcome->notices, notice);
}

void apply_outcome_clear(struct apply_outcome *outcome)
{
    table_release(outcome->table);
    g_clear_pointer(&outcome->notices, g_ptr_array_unref);
    g_free(outcome->missing_row.names);
    g_clear_pointer(&outcome->missing_row.types, g_array_unref);
    buffer_free(&outcome->missing_row.fields);
    buffer_free(&outcome->change);
    *outcome = (struct apply_outcome){0};
}

void apply_outcome_move(struct apply_outcome *to, struct apply_outcome *from)
{
    apply_outcome_clear(to);
    *to = *from;
    *from = (struct apply_outcome){0};
}
