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
    g_array_unref(batch->steps);
    g_ptr_array_unref(batch->own_statements);
    buffer_free(&batch->parameters);
    g_free(batch->origin);
    g_free(batch);
}

struct buffer *batch_add(struct batch *batch, struct step step)
{
    step.parameters = batch->parameters.size;
    batch->has_early_steps |= !step.late;
    batch->self_checking &= step.statement->checks_count;
    g_array_append_val(batch->steps, step);
    return &batch->parameters;
}

struct slice batch_parameters(const struct batch *batch, unsigned step)
{
    const struct step *steps = (const struct step *)batch->steps->data;
    size_t start = steps[step].parameters;
    size_t end = step + 1 < batch->steps->len ? steps[step + 1].parameters : batch->parameters.size;
    return end > start ? (struct slice){batch->parameters.bytes + start, end - start}
                       : (struct slice){0};
}
