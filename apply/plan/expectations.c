#include "apply/plan/expectations.h"

static bool is_compared(const struct binding *binding, size_t index, enum change_kind kind,
                        bool is_changed)
{
    const struct bound_column *column = &binding->columns[index];
    if (kind == CHANGE_INSERT || column->key || !column->written)
        return false;
    /* A counter that has its old value can simply be given the new one. */
    if (binding->rules.among_peers)
        return column->counter && kind == CHANGE_UPDATE;
    return binding->rules.rule == RULE_ALL || kind == CHANGE_DELETE || is_changed;
}

void expectations_set(const struct binding *binding, struct row_change *change,
                      struct slice *fields)
{
    static const uint8_t unchanged_word[FIELD_WORD_SIZE] = {0xFF, 0xFF, 0xFF, 0xFE};
    const struct slice unchanged = {unchanged_word, sizeof unchanged_word};
    const struct bound_rules *rules = &binding->rules;
    size_t count = binding->table->shape.column_count;
    for (size_t index = 0; index < count; index++) {
        struct slice old = change->old_fields[index];
        if (change->kind == CHANGE_DELETE ||
            (rules->among_peers && field_word(fields[index]) == FIELD_UNCHANGED))
            fields[index] = old;
        if (!rules->compares)
            continue;
        bool is_changed =
            field_word(fields[index]) != FIELD_UNCHANGED && !slice_equal(fields[index], old);
        fields[count + index] =
            is_compared(binding, index, change->kind, is_changed) ? old : unchanged;
        if (rules->rule == RULE_CHANGED && change->kind == CHANGE_UPDATE && !is_changed &&
            !binding->columns[index].key)
            fields[index] = unchanged;
    }
    change->new_fields = fields;
    change->expected = rules->compares ? fields + count : NULL;
}

static void add_claim(struct batch *batch, struct claim claim)
{
    if (batch->claims == NULL)
        batch->claims = g_array_new(FALSE, FALSE, sizeof claim);
    g_array_append_val(batch->claims, claim);
}

void expectations_claim_table(const struct binding *binding, uint64_t version, struct batch *batch)
{
    add_claim(batch, (struct claim){binding->rules.identity, version, true});
}

void expectations_claim(const struct binding *binding, const struct row_change *change,
                        uint64_t version, struct batch *batch)
{
    const struct identity whole = binding->rules.identity;
    if (change == NULL) {
        add_claim(batch, (struct claim){whole, version, false});
        return;
    }
    if (!binding->by_key) {
        batch->is_doubtful |= change->kind != CHANGE_INSERT;
        return;
    }
    struct identity row = identity_of_row(binding->table, whole, change->new_fields);
    struct identity former = change->kind == CHANGE_UPDATE
                                 ? identity_of_row(binding->table, whole, change->old_fields)
                                 : row;
    add_claim(batch, (struct claim){row, version, false});
    if (!identity_equal(row, former))
        add_claim(batch, (struct claim){former, version, false});
}

bool expectations_end_row(const struct binding *binding, const struct row_change *change)
{
    for (size_t index = 0;
         change->kind == CHANGE_UPDATE && index < binding->table->shape.column_count; index++) {
        if (binding->columns[index].key &&
            !slice_equal(change->old_fields[index], change->new_fields[index]))
            return true;
    }
    return change->kind == CHANGE_DELETE;
}
