/* Publishes the rows of a sitting's snapshot (sitting.c). */
#include "capture/snapshot/walk.h"
#include "ctl/node/publisher/parts.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"

/* Each try publishes a whole family again, so the next is left to `wait` or `resume` for so long.
 */
#define SPOILT_SPAN (3600 * SECOND)

struct reading {
    struct session *session;
    struct transaction occasion;
    enum event_cause cause;
    bool is_on_blank;    /* The sink has had no event of any table. */
    GHashTable *kin;     /* The source_tables that share their name with another. */
    GHashTable *cleared; /* Those whose family has had its truncate. */
    uint64_t deadline;
    bool is_over;
    bool has_spoilt_family;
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
           !reading->session->publisher->publication->style.drops_truncates &&
           !g_hash_table_contains(reading->cleared, source) &&
           (owing == OWES_REPLACEMENT ||
            (!table_has_key(source->projection->table) && !reading->is_on_blank));
}

/* If it were left for another sitting, that would begin its whole family again. */
static bool is_urgent(const struct reading *reading, const struct source_table *source)
{
    return g_hash_table_contains(reading->cleared, source) &&
           !table_has_key(source->projection->table);
}

/* Tables that go by one name have one truncate, before any of their rows, and are all read then. */
static bool clear_family(struct reading *reading, const GPtrArray *members, struct error *error)
{
    json_t *agenda = reading->session->standing->agenda;
    bool truncates = false;
    for (unsigned index = 0; members->len > 1 && index < members->len; index++) {
        struct source_table *source = members->pdata[index];
        enum owing owing = OWES_ROWS;
        g_hash_table_add(reading->kin, source);
        truncates |= source->fault == NULL && agenda_owes(agenda, source->label, &owing) &&
                     agenda_bookmark(agenda, source->label) == NULL &&
                     needs_truncate(reading, source, owing);
    }
    for (unsigned index = 0; truncates && index < members->len; index++) {
        struct source_table *source = members->pdata[index];
        agenda_owe_rows(agenda, source->label);
        g_hash_table_add(reading->cleared, source);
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
    /* One whose mapping has a fault may be of any family. */
    for (unsigned index = 0;
         g_hash_table_size(reading->cleared) > 0 && index < inventory->tables->len; index++) {
        const struct source_table *source = inventory->tables->pdata[index];
        if (source->projection == NULL)
            agenda_add_table(reading->session->standing->agenda, source->label, OWES_ROWS);
    }
    return true;
}

/* A table with no bookmark is read to its end, or it might never be. */
static bool walk_table(struct reading *reading, const struct source_table *source,
                       struct walk *walk, enum owing owing, struct error *error)
{
    struct session *session = reading->session;
    json_t *agenda = session->standing->agenda;
    g_autofree char *start = walk_bookmark(walk);
    bool truncates = start == NULL && needs_truncate(reading, source, owing);
    if (truncates && g_hash_table_contains(reading->kin, source)) {
        /* Its bookmark was of no use. The next sitting clears its family. */
        agenda_set_bookmark(agenda, source->label, NULL);
        return true;
    }
    for (bool is_done = false; !is_done && !reading->is_over; truncates = false) {
        struct error fault;
        if (!walk_step(walk, &is_done, &fault)) {
            fail(&reading->fault, fault.kind, "cannot read %s: %s", source->label, fault.text);
            reading->has_spoilt_family |= is_urgent(reading, source);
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
                           ((is_done || can_go_on) && !is_urgent(reading, source) &&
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

static bool read_some(struct reading *reading, const struct inventory *inventory, bool urgent,
                      struct error *error)
{
    for (unsigned index = 0; index < inventory->tables->len && !reading->is_over; index++) {
        const struct source_table *source = inventory->tables->pdata[index];
        if (is_urgent(reading, source) == urgent && !read_table(reading, source, error))
            return false;
    }
    return true;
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
    if (!read_some(reading, inventory, true, error) || !read_some(reading, inventory, false, error))
        return false;
    standing->is_reading = false;
    return session_checkpoint(session, error);
}

bool sitting_read(struct session *session, struct error *error)
{
    const struct publisher *publisher = session->publisher;
    const struct sitting *sitting = &session->sitting;
    uint64_t life = publisher->publication->flow->snapshot_life;
    g_autoptr(GHashTable) cleared = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) kin = g_hash_table_new(NULL, NULL);
    struct reading reading = {
        .session = session,
        .kin = kin,
        .cleared = cleared,
        .occasion = {.position = sitting->position, .commit_time = sitting->time},
        .deadline = life != 0 ? clock_now() + life : NEVER};
    struct error fault;
    g_autoptr(inventory_handle) inventory = sitting_list_tables(publisher, sitting->pg, &fault);
    if (inventory != NULL)
        health_clear(publisher->healths[TROUBLE_OF_SNAPSHOT]);
    bool is_sound = inventory == NULL || read_tables(&reading, inventory, error);
    if (inventory == NULL || reading.fault.kind != ERROR_NONE)
        sitting_note_failure(session, inventory == NULL ? &fault : &reading.fault);
    if (reading.has_spoilt_family && reading.fault.kind != ERROR_UNAVAILABLE)
        session->sitting.next_at = clock_now() + SPOILT_SPAN;
    sitting_end(session);
    return is_sound;
}
