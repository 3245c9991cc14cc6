#include "apply/conflict/retry.h"

#include "apply/agent/agent.h"
#include "apply/plan/planner.h"
#include "apply/plan/source_change.h"
#include "apply/session.h"

enum {
    PLANNER_MEMORY = 16 << 20
};

struct retry {
    struct pg *pg;
    struct planner *planner;
    GHashTable *tables; /* Of struct planned_table, by fingerprint. */
};

struct retry *retry_new(struct pg *pg)
{
    struct retry *retry = g_new(struct retry, 1);
    *retry = (struct retry){pg, planner_new(PLANNER_MEMORY, 1),
                            g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL)};
    return retry;
}

void retry_free(struct retry *retry)
{
    g_hash_table_unref(retry->tables);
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
    if (!pg_run(retry->pg, "SET LOCAL search_path = pg_catalog, pg_temp", NULL, error) ||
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
    const struct step *step = &g_array_index(batch->steps, struct step, 0);
    const struct statement *statement = step->statement;
    g_autoptr(PGresult) result =
        pg_query_fields(pg, statement->sql, statement->types, batch_parameters(batch, 0),
                        statement->encoding, error);
    if (result == NULL || step->expected_rows == ANY_ROW_COUNT ||
        g_ascii_strtoll(PQcmdTuples(result), NULL, 10) == step->expected_rows)
        return result != NULL;
    const struct agent_event failure = {.step = *step, .wrong_count = true};
    return fail(error, ERROR_OPERATOR, "%s", agent_failure_cause(&failure));
}

bool retry_change(struct retry *retry, struct slice change, struct error *error)
{
    struct source_change kept = {0};
    if (!source_change_decode(change, &kept))
        return fail(error, ERROR_OPERATOR, "its column `change` is damaged; dismiss it");
    struct planned_table *table = find_table(retry, kept.table, error);
    table_release(kept.table);
    const struct change entry = {.kind = kept.kind,
                                 .old_kind = kept.old_kind,
                                 .old_row = kept.old_row,
                                 .new_row = kept.new_row};
    if (table == NULL ||
        !planner_add(retry->planner, table, &entry, &(struct transaction){0}, true, error))
        return false;
    struct batch *batch = planner_take(retry->planner, true);
    planner_note_commit(retry->planner);
    bool applied = run_step(retry->pg, batch, error);
    batch_free(batch);
    return applied;
}
