#include "apply/conflict/retry.h"

#include "apply/agent/agent.h"
#include "apply/plan/planner.h"
#include "apply/plan/source_change.h"
#include "apply/session.h"
#include "dataplane/message/row.h"

enum {
    PLANNER_MEMORY = 16 << 20
};

struct retry {
    struct pg *pg;
    struct planner *planner;
    GHashTable *tables;      /* Of struct planned_table, by fingerprint. */
    struct table *described; /* Of the last change. */
};

struct retry *retry_new(struct pg *pg)
{
    struct retry *retry = g_new(struct retry, 1);
    *retry = (struct retry){pg, planner_new(PLANNER_MEMORY, 1),
                            g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL), NULL};
    return retry;
}

void retry_free(struct retry *retry)
{
    g_hash_table_unref(retry->tables);
    table_release(retry->described);
    planner_free(retry->planner);
    g_free(retry);
}

/* Binding needs the narrow search path, and the users' checks need their own. */
static struct planned_table *find_table(struct retry *retry, struct table *table,
                                        struct error *error)
{
    struct planned_table *planned = g_hash_table_lookup(retry->tables, &table->fingerprint);
    g_autoptr(binding_handle) binding = NULL;
    if (planned != NULL)
        return planned;
    if (!session_use_narrow_path(retry->pg, error) ||
        binding_new(retry->pg, table, false, &binding, error) != FIT_GOOD ||
        !session_use_own_path(retry->pg, true, error))
        return NULL;
    planned = planner_adopt(retry->planner, g_steal_pointer(&binding));
    g_hash_table_insert(retry->tables, g_memdup2(&table->fingerprint, sizeof table->fingerprint),
                        planned);
    return planned;
}

static bool run_step(struct pg *pg, const struct batch *batch, struct error *error)
{
    const struct step *step = batch_step(batch, 0);
    const struct statement *statement = step->statement;
    g_autoptr(PGresult) result =
        pg_query_fields(pg, statement->sql, statement->types, batch_parameters(batch, 0),
                        statement->encoding, error);
    if (result == NULL || step->expected_rows == ANY_ROW_COUNT ||
        (int64_t)pg_row_count(result) == step->expected_rows)
        return result != NULL;
    const struct agent_event failure = {.step = *step, .wrong_count = true};
    return fail(error, ERROR_OPERATOR, "%s", agent_failure_cause(&failure));
}

static bool write_change(struct retry *retry, struct planned_table *table,
                         const struct change *change, bool *is_missing, struct error *error)
{
    if (!planner_add(retry->planner, table, change, &(struct transaction){0}, true, error))
        return false;
    struct batch *batch = planner_take(retry->planner, true);
    planner_note_commit(retry->planner);
    bool applied = run_step(retry->pg, batch, error);
    *is_missing = !applied && PQtransactionStatus(pg_connection(retry->pg)) == PQTRANS_INTRANS;
    batch_free(batch);
    return applied;
}

static struct planned_table *read_change(struct retry *retry, struct slice bytes,
                                         struct change *change, struct error *error)
{
    struct source_change kept = {0};
    if (!source_change_decode(bytes, &kept)) {
        fail(error, ERROR_OPERATOR, "its column `change` is damaged; dismiss it");
        return NULL;
    }
    struct planned_table *table = find_table(retry, kept.table, error);
    *change = (struct change){.kind = kept.kind,
                              .old_kind = kept.old_kind,
                              .old_row = kept.old_row,
                              .new_row = kept.new_row};
    table_release(retry->described);
    retry->described = kept.table;
    return table;
}

bool retry_change(struct retry *retry, struct slice change, struct error *error)
{
    struct change entry;
    bool is_missing = false;
    struct planned_table *table = read_change(retry, change, &entry, error);
    return table != NULL && write_change(retry, table, &entry, &is_missing, error);
}

bool retry_overwriting(struct retry *retry, struct slice change, counter_test is_counter,
                       const void *context, struct error *error)
{
    struct change entry;
    bool is_missing = false;
    struct planned_table *table = read_change(retry, change, &entry, error);
    if (table == NULL || !table_has_key(retry->described) ||
        (entry.kind != CHANGE_INSERT && entry.kind != CHANGE_UPDATE))
        return table != NULL && write_change(retry, table, &entry, &is_missing, error);
    const struct table *described = retry->described;
    struct buffer whole = {0};
    struct buffer plain = {0};
    struct reader old_row = reader_of(entry.old_row);
    struct reader new_row = reader_of(entry.new_row);
    for (size_t index = 0; index < described->shape.column_count && new_row.left > 0; index++) {
        struct slice former = read_field(&old_row);
        struct slice field = read_field(&new_row);
        put_slice(&whole, !old_row.failed && !new_row.failed && field_word(field) == FIELD_UNCHANGED
                              ? former
                              : field);
        if (is_counter(context, described, described->shape.columns[index].name))
            put_be32(&plain, FIELD_UNCHANGED);
        else
            put_slice(&plain, field);
    }
    entry.kind = CHANGE_UPDATE;
    entry.new_row = buffer_slice(&plain);
    const struct change insert = {.kind = CHANGE_INSERT, .new_row = buffer_slice(&whole)};
    bool applied = write_change(retry, table, &entry, &is_missing, error) ||
                   (is_missing && write_change(retry, table, &insert, &is_missing, error));
    buffer_free(&whole);
    buffer_free(&plain);
    return applied;
}
