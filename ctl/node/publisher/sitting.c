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
            note_failure(session, &error);
    }
    if (sitting->horizon != 0)
        sitting->next_at = clock_now() + RETRY_SPAN;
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
    bool is_on_blank;      /* The sink has had no event of any table. */
    GHashTable *cleared;   /* The source_tables whose family has had its truncate. */
    unsigned keyless_left; /* Of those. Another sitting would begin their families again. */
    uint64_t deadline;
    bool is_over;
    struct error fault; /* The last of the source's. */
};

/* With NULL for the walk, it has no rows. */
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
    for (struct change row = {.kind = CHANGE_INSERT};
         walk != NULL && walk_take_row(walk, &row.new_row);) {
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
           !g_hash_table_contains(reading->cleared, source) &&
           (owing == OWES_REPLACEMENT ||
            (!table_has_key(source->projection->table) && !reading->is_on_blank));
}

/* A table with no bookmark is read to its end, or it might never be. */
/* Tables that go by one name have one truncate, before any of their rows, and are all read then. */
static bool clear_family(struct reading *reading, const GPtrArray *members, struct error *error)
{
    json_t *agenda = reading->session->standing->agenda;
    bool truncates = false;
    for (unsigned index = 0; members->len > 1 && index < members->len; index++) {
        const struct source_table *source = members->pdata[index];
        enum owing owing = OWES_ROWS;
        truncates |= source->fault == NULL && agenda_owes(agenda, source->label, &owing) &&
                     agenda_bookmark(agenda, source->label) == NULL &&
                     needs_truncate(reading, source, owing);
    }
    for (unsigned index = 0; truncates && index < members->len; index++) {
        struct source_table *source = members->pdata[index];
        agenda_owe_rows(agenda, source->label);
        g_hash_table_add(reading->cleared, source);
        reading->keyless_left += !table_has_key(source->projection->table);
    }
    return !truncates || publish_step(reading, members->pdata[0], NULL, true, error);
}

static bool clear_families(struct reading *reading, const struct inventory *inventory,
                           struct error *error)
{
    g_autoptr(GHashTable) families =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    for (unsigned index = 0; index < inventory->tables->len; index++) {
        struct source_table *source = inventory->tables->pdata[index];
        if (source->projection == NULL)
            continue;
        composer_tick(reading->session->composer, clock_wall());
        g_autofree char *name = layout_family(
            composer_layout(reading->session->composer, source->projection->table->encoded));
        if (!g_hash_table_contains(families, name))
            g_hash_table_insert(families, g_strdup(name), g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(families, name), source);
    }
    g_autoptr(GList) all = g_hash_table_get_values(families);
    for (const GList *each = all; each != NULL; each = each->next) {
        if (!clear_family(reading, each->data, error))
            return false;
    }
    return true;
}

static bool walk_table(struct reading *reading, const struct source_table *source,
                       struct walk *walk, enum owing owing, struct error *error)
{
    struct session *session = reading->session;
    json_t *agenda = session->standing->agenda;
    g_autofree char *start = walk_bookmark(walk);
    bool truncates = start == NULL && needs_truncate(reading, source, owing);
    reading->keyless_left -= g_hash_table_contains(reading->cleared, source) &&
                             !table_has_key(source->projection->table);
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
                           ((is_done || can_go_on) && reading->keyless_left == 0 &&
                            clock_now() >= reading->deadline);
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
    json_auto_t *forgotten = agenda_resolve(standing->agenda, inventory);
    if (json_object_size(forgotten) > 0)
        log_warning("table_gone", session->publisher->subject,
                    "no snapshot is taken of tables that no longer have their names, such as %s",
                    json_object_iter_key(json_object_iter(forgotten)));
    reading->cause =
        agenda_is_first(standing->agenda) ? CAUSE_FIRST_SNAPSHOT : CAUSE_LATER_SNAPSHOT;
    log_info("snapshot", session->publisher->subject,
             "publishes the rows as of " LSN_FORMAT "; tables to read: %zu",
             LSN_PARTS(reading->occasion.position), agenda_count_tables(standing->agenda));
    standing->is_reading = true;
    if (!session_checkpoint(session, error) || !clear_families(reading, inventory, error))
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
    g_autoptr(GHashTable) cleared = g_hash_table_new(NULL, NULL);
    struct reading reading = {
        .session = session,
        .cleared = cleared,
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
