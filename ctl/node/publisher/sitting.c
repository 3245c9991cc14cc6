/* Snapshots. Each holds exactly the commits up to a position, and its rows are published when the
 * stream has reached that, so they stand in order among the changes. A sitting that is cut short
 * leaves a bookmark, and the next goes on from there with a newer snapshot. */
#include "capture/pgoutput/publication.h"
#include "capture/snapshot/identity.h"
#include "capture/snapshot/mapped.h"
#include "capture/snapshot/snapshot.h"
#include "capture/snapshot/walk.h"
#include "ctl/node/publisher/parts.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"

#define RETRY_SPAN SECOND
#define FAULT_SPAN (10 * SECOND)

/* So that a sink that stands still does not hold the source's vacuum back for ever. */
#define SQL_END_WHEN_IDLE "SET idle_in_transaction_session_timeout = '10min'"

static struct inventory *list_tables(const struct publisher *publisher, struct pg *pg,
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
    g_autoptr(inventory_handle) inventory = pg != NULL ? list_tables(publisher, pg, &error) : NULL;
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

static void note_failure(struct session *session, const struct error *error)
{
    const struct publisher *publisher = session->publisher;
    session->sitting.next_at =
        clock_now() + (error->kind == ERROR_UNAVAILABLE ? RETRY_SPAN : FAULT_SPAN);
    if (!halt_raised(publisher->database->halt))
        health_set(publisher->healths[TROUBLE_OF_SNAPSHOT], error);
}

struct taking {
    const struct publisher *publisher;
    struct pg *pg;
};

static void explain_delay(void *context)
{
    const struct taking *taking = context;
    const struct publisher *publisher = taking->publisher;
    struct error error;
    g_autoptr(pg_handle) other =
        pg_connect(publisher->database, PG_MODE_SQL, "publication", &error);
    g_autofree char *blocker = other != NULL ? snapshot_blocker(other, taking->pg, &error) : NULL;
    uint64_t limit = capture_own_options(source_capture(publisher->options.source))->retained_limit;
    if (blocker == NULL || blocker[0] == '\0')
        return;
    fail(&error, ERROR_UNAVAILABLE, "%s", blocker);
    health_set(publisher->healths[TROUBLE_OF_SNAPSHOT], &error);
    if (limit != 0)
        snapshot_abandon_past(other, taking->pg, limit / 2);
}

static bool take(const struct publisher *publisher, struct sitting *sitting, struct error *error)
{
    g_autoptr(pg_handle) pg = pg_connect(publisher->database, PG_MODE_LOGICAL, "snapshot", error);
    struct taking taking = {publisher, pg};
    if (pg == NULL)
        return false;
    pg_watch_delays(pg, explain_delay, &taking);
    g_autofree char *name =
        snapshot_begin(pg, &sitting->position, error) ? snapshot_export(pg, error) : NULL;
    sitting->time = clock_wall();
    sitting->pg = name != NULL ? snapshot_join(publisher->database, name, "snapshot", error) : NULL;
    /* So that the stream passes it, even on an idle source. */
    source_request_mark(publisher->options.source);
    return sitting->pg != NULL && pg_run(sitting->pg, SQL_END_WHEN_IDLE, NULL, error);
}

void sitting_begin(struct session *session)
{
    struct error error;
    if (!agenda_has_work(session->standing->agenda) || !sink_flush(session->sink, &error) ||
        take(session->publisher, &session->sitting, &error))
        return;
    sitting_end(session);
    note_failure(session, &error);
}

void sitting_end(struct session *session)
{
    g_clear_pointer(&session->sitting.pg, pg_close);
    session->sitting.position = 0;
}

/* ---- Reading ---- */

struct reading {
    struct session *session;
    struct transaction occasion;
    enum event_cause cause;
    bool is_on_blank; /* The sink has had no event of any table. */
    uint64_t deadline;
    bool is_over;
    struct error fault; /* The last of the source's. */
};

static bool publish_step(const struct reading *reading, const struct source_table *source,
                         struct walk *walk, bool truncates, struct error *error)
{
    struct composer *composer = reading->session->composer;
    composer_tick(composer, clock_wall());
    composer_begin(composer, &reading->occasion, reading->cause);
    struct layout *layout = composer_layout(composer, source->projection->table->encoded);
    if (!composer_announce(composer, layout, NULL, error) ||
        (truncates &&
         !composer_change(composer, layout, &(struct change){.kind = CHANGE_TRUNCATE}, error)))
        return false;
    for (struct change row = {.kind = CHANGE_INSERT}; walk_take_row(walk, &row.new_row);) {
        if (!composer_change(composer, layout, &row, error))
            return false;
        counter_add(&reading->session->publisher->snapshot_rows, 1);
    }
    return composer_end(composer, error);
}

/* Rows with no key cannot be told from those that were published before. */
static bool needs_truncate(const struct reading *reading, const struct source_table *source,
                           enum owing owing)
{
    return !source->projection->mapping->drops_deletes &&
           (owing == OWES_REPLACEMENT ||
            (!table_has_key(source->projection->table) && !reading->is_on_blank));
}

/* A table with no bookmark is read to its end, or it might never be. */
static bool walk_table(struct reading *reading, const struct source_table *source,
                       struct walk *walk, enum owing owing, struct error *error)
{
    struct session *session = reading->session;
    json_t *agenda = session->standing->agenda;
    g_autofree char *start = walk_bookmark(walk);
    bool truncates = start == NULL && needs_truncate(reading, source, owing);
    for (bool is_done = false; !is_done && !reading->is_over; truncates = false) {
        struct error fault;
        if (!walk_step(walk, &is_done, &fault)) {
            fail(&reading->fault, fault.kind, "cannot read %s: %s", source->label, fault.text);
            return true;
        }
        if (!publish_step(reading, source, walk, truncates, error))
            return false;
        g_autofree char *bookmark = walk_bookmark(walk);
        bool can_go_on = bookmark != NULL && table_has_key(source->projection->table);
        agenda_set_bookmark(agenda, source->label, can_go_on ? bookmark : NULL);
        if (is_done)
            agenda_strike(agenda, source->label);
        session->is_dirty = true;
        if (!session_checkpoint_if_due(session, error))
            return false;
        reading->is_over = session_is_interrupted(session) ||
                           ((is_done || can_go_on) && clock_now() >= reading->deadline);
    }
    return true;
}

static bool read_table(struct reading *reading, const struct source_table *source,
                       struct error *error)
{
    const struct session *session = reading->session;
    const json_t *agenda = session->standing->agenda;
    enum owing owing = OWES_ROWS;
    if (!agenda_owes(agenda, source->label, &owing))
        return true;
    if (source->fault != NULL) {
        fail(&reading->fault, ERROR_OPERATOR, "%s", source->fault);
        return true;
    }
    g_autoptr(walk_handle) walk = walk_new(session->sitting.pg, source,
                                           agenda_bookmark(agenda, source->label), &reading->fault);
    reading->is_over = walk == NULL;
    return walk == NULL || walk_table(reading, source, walk, owing, error);
}

/* A crash takes back whatever of it lies after the last checkpoint, so one stands at either end. */
static bool read_tables(struct reading *reading, const struct inventory *inventory,
                        struct error *error)
{
    struct session *session = reading->session;
    struct standing *standing = session->standing;
    reading->is_on_blank = agenda_is_silent(standing->agenda);
    agenda_resolve(standing->agenda, inventory);
    reading->cause =
        agenda_is_first(standing->agenda) ? CAUSE_FIRST_SNAPSHOT : CAUSE_LATER_SNAPSHOT;
    log_info("snapshot", session->publisher->subject,
             "publishes the rows as of " LSN_FORMAT "; tables to read: %zu",
             LSN_PARTS(reading->occasion.position), agenda_count_tables(standing->agenda));
    standing->is_reading = true;
    if (!session_checkpoint(session, error))
        return false;
    for (unsigned index = 0; index < inventory->tables->len && !reading->is_over; index++) {
        if (!read_table(reading, inventory->tables->pdata[index], error))
            return false;
    }
    standing->is_reading = false;
    return session_checkpoint(session, error);
}

bool sitting_read(struct session *session, struct error *error)
{
    const struct publisher *publisher = session->publisher;
    const struct sitting *sitting = &session->sitting;
    uint64_t life = publisher->publication->flow->snapshot_life;
    struct reading reading = {
        .session = session,
        .occasion = {.position = sitting->position, .commit_time = sitting->time},
        .deadline = life != 0 ? clock_now() + life : NEVER};
    struct error fault;
    g_autoptr(inventory_handle) inventory = list_tables(publisher, sitting->pg, &fault);
    if (inventory != NULL)
        health_clear(publisher->healths[TROUBLE_OF_SNAPSHOT]);
    bool is_sound = inventory == NULL || read_tables(&reading, inventory, error);
    if (inventory == NULL || reading.fault.kind != ERROR_NONE)
        note_failure(session, inventory == NULL ? &fault : &reading.fault);
    sitting_end(session);
    return is_sound;
}
