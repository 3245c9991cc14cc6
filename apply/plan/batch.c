#include "apply/plan/batch.h"

struct batch *batch_new(void)
{
    struct batch *batch = g_new0(struct batch, 1);
    batch->steps = g_array_new(FALSE, FALSE, sizeof(struct step));
    batch->own_statements = g_ptr_array_new_with_free_func(statement_free);
    batch->self_checking = true;
    return batch;
}

void batch_free(struct batch *batch)
{
    if (batch == NULL)
        return;
    for (unsigned number = 0; number < batch->steps->len; number++)
        PQclear(batch_step(batch, number)->answer);
    g_array_unref(batch->steps);
    g_clear_pointer(&batch->claims, g_array_unref);
    g_ptr_array_unref(batch->own_statements);
    g_clear_pointer(&batch->holders, g_ptr_array_unref);
    arena_free(&batch->changes);
    buffer_free(&batch->parameters);
    g_free(batch->origin);
    g_free(batch);
}

struct buffer *batch_add(struct batch *batch, struct step step)
{
    step.parameters = batch->parameters.size;
    batch->has_early_steps |= !step.late;
    batch->self_checking &= step.statement != NULL && step.statement->checks_count;
    g_array_append_val(batch->steps, step);
    return &batch->parameters;
}

struct buffer *batch_add_control(struct batch *batch, const struct statement *statement)
{
    return batch_add(
        batch, (struct step){.statement = statement, .expected_rows = ANY_ROW_COUNT, .late = true});
}

void batch_copy_step(struct batch *batch, const struct batch *from, unsigned step)
{
    put_slice(batch_add(batch, *batch_step(from, step)), batch_parameters(from, step));
}

struct batch *batch_new_part(const struct batch *whole)
{
    struct batch *part = batch_new();
    part->origin = g_strdup(whole->origin);
    part->span = whole->span;
    part->is_impatient = whole->is_impatient;
    part->self_checking = false;
    return part;
}

const struct source_change *batch_keep(struct batch *batch, const struct source_change *change,
                                       struct message *holder)
{
    if (batch->holders == NULL)
        batch->holders = g_ptr_array_new_with_free_func(message_release);
    GPtrArray *holders = batch->holders;
    if (holder != NULL && (holders->len == 0 || holders->pdata[holders->len - 1] != holder))
        g_ptr_array_add(holders, message_retain(holder));
    return memcpy(arena_allocate(&batch->changes, sizeof *change), change, sizeof *change);
}

struct slice batch_parameters(const struct batch *batch, unsigned step)
{
    const struct step *steps = (const struct step *)batch->steps->data;
    size_t start = steps[step].parameters;
    size_t end = step + 1 < batch->steps->len ? steps[step + 1].parameters : batch->parameters.size;
    return end > start ? (struct slice){batch->parameters.bytes + start, end - start}
                       : (struct slice){0};
}
