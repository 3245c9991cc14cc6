#include "capture/retention/forfeit.h"

#include "capture/snapshot/inventory.h"
#include "dataplane/base/lsn.h"
#include "store/control/marker.h"

static const char position_name[] = "capture/forfeited";

GPtrArray *forfeit_tables(struct pg *pg, const struct capture_options *options, struct error *error)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new_with_free_func(table_release);
    g_ptr_array_add(tables, table_of_all());
    for (size_t number = 0; number < options->selection_count; number++) {
        g_autoptr(inventory_handle) inventory =
            inventory_take(pg, options->selections[number], error);
        if (inventory == NULL)
            return NULL;
        for (unsigned index = 0; index < inventory->tables->len; index++) {
            const struct source_table *source = inventory->tables->pdata[index];
            g_ptr_array_add(tables, table_retain(source->table));
        }
    }
    return g_steal_pointer(&tables);
}

bool forfeit_mirror(struct state *state, uint64_t position, struct error *error)
{
    struct lsn_text text = lsn_text(position);
    return state_put_text(state, position_name, text.text, error);
}

bool forfeit_position(struct state *state, uint64_t *position, struct error *error)
{
    g_autofree char *text = NULL;
    if (!state_get_text(state, position_name, &text, error))
        return false;
    *position = text != NULL ? lsn_parse(text) : 0;
    return true;
}

/* The debt is saved first: with it alone, a restart loses nothing in silence. */
bool forfeit_log(struct pg *pg, const struct capture_options *options, struct shedder *shedder,
                 struct error *error)
{
    shedder_close(shedder);
    /* A commit, so that the position lies past any message that was on its way to the queue. */
    if (!pg_run(pg, MARKER_EMIT_SQL, PG_ARGUMENTS(MARKER_WAIT), error))
        return false;
    g_autofree char *text = pg_value(pg, "SELECT pg_current_wal_flush_lsn()", NULL, error);
    g_autoptr(GPtrArray) tables = text != NULL ? forfeit_tables(pg, options, error) : NULL;
    if (tables == NULL)
        return false;
    shedder_owe(shedder, tables, lsn_parse(text));
    if (!shedder_save(shedder, error))
        return false;
    if (appender_durable_position(shedder_appender(shedder)) < lsn_parse(text))
        return fail(error, ERROR_UNAVAILABLE, "the send queue has yet to commit what it holds");
    if (!forfeit_mirror(options->database->state, lsn_parse(text), error))
        return false;
    struct error ignored; /* The limit on retained WAL comes first. */
    state_await_mirrors(options->database->state, options->database->halt, &ignored);
    return pg_run(pg, "SELECT pg_replication_slot_advance($1, $2)",
                  PG_ARGUMENTS(options->plan->slot, text), error);
}
