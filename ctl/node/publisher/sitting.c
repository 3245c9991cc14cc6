/* Snapshots. Each holds exactly the commits up to a position, and its rows are published when the
 * stream has reached that, so they stand in order among the changes. A sitting that is cut short
 * leaves a bookmark, and the next goes on from there with a newer snapshot. */
#include "capture/pgoutput/publication.h"
#include "capture/snapshot/identity.h"
#include "capture/snapshot/mapped.h"
#include "capture/snapshot/snapshot.h"
#include "ctl/node/publisher/parts.h"

#define RETRY_SPAN SECOND
#define FAULT_SPAN (10 * SECOND)

/* So that a sink that stands still does not hold the source's vacuum back for ever. */
#define SQL_END_WHEN_IDLE "SET idle_in_transaction_session_timeout = '10min'"

struct inventory *sitting_list_tables(const struct publisher *publisher, struct pg *pg,
                                      struct error *error)
{
    const struct subscription_config *flow = publisher->publication->flow;
    const struct log_plan *plan = &publisher->options.host->site->plan;
    g_autoptr(inventory_handle) inventory = inventory_take(pg, flow->selection, error);
    if (inventory != NULL && plan->source == LOG_SOURCE_PGOUTPUT) {
        g_autoptr(publication_handle) of_server = publication_read(pg, plan, error);
        if (of_server == NULL)
            return NULL;
        publication_adapt(of_server, inventory);
    }
    return inventory != NULL && inventory_map(pg, inventory, &flow->mappings, error)
               ? g_steal_pointer(&inventory)
               : NULL;
}

void sitting_ensure_identities(struct session *session)
{
    const struct publisher *publisher = session->publisher;
    struct error error = {0};
    g_autoptr(pg_handle) pg = pg_connect(publisher->database, PG_MODE_SQL, "publication", &error);
    g_autoptr(inventory_handle) inventory =
        pg != NULL ? sitting_list_tables(publisher, pg, &error) : NULL;
    session->needs_identities = inventory == NULL;
    for (unsigned index = 0; inventory != NULL && index < inventory->tables->len; index++) {
        const struct source_table *source = inventory->tables->pdata[index];
        struct error fault;
        if (source->fault != NULL)
            fail(&fault, ERROR_OPERATOR, "%s", source->fault);
        else if (identity_ensure_table(pg, publisher->database->state, source, publisher->subject,
                                       &fault))
            continue;
        error = fault;
        session->needs_identities = true;
    }
    if (session->needs_identities && !halt_raised(publisher->database->halt))
        health_set(publisher->healths[TROUBLE_OF_IDENTITY], &error);
    else
        health_clear(publisher->healths[TROUBLE_OF_IDENTITY]);
}

/* ---- Taking ---- */

void sitting_note_failure(struct session *session, const struct error *error)
{
    const struct publisher *publisher = session->publisher;
    session->sitting.next_at =
        clock_now() + (error->kind == ERROR_UNAVAILABLE ? RETRY_SPAN : FAULT_SPAN);
    if (!halt_raised(publisher->database->halt))
        health_set(publisher->healths[TROUBLE_OF_SNAPSHOT], error);
}

struct taking {
    const struct publisher *publisher;
    struct sitting *sitting;
    struct pg *pg;
    unsigned delays;
};

/* The changes cannot flow while it is being taken, since it may come to lie at any position. So it
 * is given up until the transactions in its way have ended, and has more patience each time. */
static void attend_delay(void *context)
{
    struct taking *taking = context;
    const struct publisher *publisher = taking->publisher;
    struct sitting *sitting = taking->sitting;
    struct error error;
    g_autoptr(pg_handle) other =
        pg_connect(publisher->database, PG_MODE_SQL, "publication", &error);
    g_autofree char *blocker = other != NULL ? snapshot_blocker(other, taking->pg, &error) : NULL;
    if (blocker == NULL || blocker[0] == '\0')
        return;
    g_autoptr(GString) text = g_string_new(blocker);
    g_string_replace(text, "the load", "its snapshot", 1);
    fail(&error, ERROR_UNAVAILABLE, "%s", text->str);
    health_set(publisher->healths[TROUBLE_OF_SNAPSHOT], &error);
    if (taking->delays++ < sitting->patience && !atomic_load(publisher->paused))
        return;
    g_autofree char *process = g_strdup_printf("%d", PQbackendPID(pg_connection(taking->pg)));
    g_autoptr(PGresult) row = pg_query(other, "SELECT pg_current_xact_id(), pg_cancel_backend($1)",
                                       PG_ARGUMENTS(process), &error);
    sitting->horizon = row != NULL ? (uint64_t)pg_number(row, 0, 0) : 0;
    sitting->patience = 2 * sitting->patience + 1;
}

static bool is_way_clear(const struct publisher *publisher, struct sitting *sitting)
{
    struct error ignored;
    g_autoptr(pg_handle) pg = sitting->horizon != 0 ? pg_connect(publisher->database, PG_MODE_SQL,
                                                                 "publication", &ignored)
                                                    : NULL;
    g_autoptr(PGresult) row =
        pg != NULL ? pg_query(pg, "SELECT pg_snapshot_xmin(pg_current_snapshot())", NULL, &ignored)
                   : NULL;
    if (row == NULL || (uint64_t)pg_number(row, 0, 0) > sitting->horizon)
        sitting->horizon = 0;
    return sitting->horizon == 0;
}

static bool take(const struct publisher *publisher, struct sitting *sitting, struct error *error)
{
    g_autoptr(pg_handle) pg = pg_connect(publisher->database, PG_MODE_LOGICAL, "snapshot", error);
    struct taking taking = {publisher, sitting, pg, 0};
    if (pg == NULL)
        return false;
    pg_watch_delays(pg, attend_delay, &taking);
    g_autofree char *name =
        snapshot_begin(pg, &sitting->position, error) ? snapshot_export(pg, error) : NULL;
    sitting->time = clock_wall();
    sitting->pg = name != NULL ? snapshot_join(publisher->database, name, "snapshot", error) : NULL;
    if (sitting->pg == NULL)
        return false;
    /* So that the stream passes it, even on an idle source. */
    source_request_mark(publisher->options.source);
    sitting->patience = 0;
    return pg_run(sitting->pg, SQL_END_WHEN_IDLE, NULL, error);
}

/* One from before capture is ready could miss commits to a table that it has just taken on. */
void sitting_begin(struct session *session)
{
    const struct publisher *publisher = session->publisher;
    struct sitting *sitting = &session->sitting;
    struct error error;
    if (!agenda_has_work(session->standing->agenda) ||
        counter_read(&capture_counters(source_capture(publisher->options.source))->ready) == 0)
        return;
    if (is_way_clear(publisher, sitting) && sink_flush(session->sink, &error) &&
        !take(publisher, sitting, &error)) {
        sitting_end(session);
        if (sitting->horizon == 0)
            sitting_note_failure(session, &error);
    }
    if (sitting->horizon != 0)
        sitting->next_at = clock_now() + RETRY_SPAN;
}

void sitting_end(struct session *session)
{
    g_clear_pointer(&session->sitting.pg, pg_close);
    session->sitting.position = 0;
}
