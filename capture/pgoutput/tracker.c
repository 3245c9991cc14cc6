#include "capture/pgoutput/tracker.h"

#include "capture/filter/aside.h"
#include "capture/pgoutput/verdicts.h"
#include "dataplane/base/counted_bytes.h"

#define REASON_JUST_ALTERED REASON_LOSS " changes that were made just after it was altered"

struct notice {
    struct table *table; /* Retained; NULL if there is no notice. */
    const char *reason;
};

/* How a table differs from one view to the next, kept until the stream has reached the later. */
struct step {
    uint32_t oid;
    uint64_t position;
    struct seen_table *before; /* NULL for a new table. */
    struct notice gone;
    struct notice reload;
    const char *missed; /* As from verdict_missed. There is a reload then. */
};

/* A table as the stream last described it, and what becomes of its changes. */
struct route {
    GBytes *message;
    uint64_t generation;
    struct table *table; /* Borrowed, as are the notices, for as long as the generation lasts. */
    struct notice gone;
    struct notice reload;
    struct table *withheld; /* What describes the rows that those stand for, if anything does. */
    uint64_t noticed_in;
};

struct tracker {
    const struct capture_options *options;
    struct view *view;
    uint64_t view_position;
    GQueue steps;
    GHashTable *steps_by_oid; /* To a GQueue of them, oldest first. */
    GHashTable *routes;
    uint64_t generation; /* Rises with every change of the view or the steps. */
    uint64_t transaction;
    struct asides asides;
    bool is_loosened; /* A constraint is gone, which the next rows may count on. */
};

static void free_step(void *item)
{
    struct step *step = item;
    g_clear_pointer(&step->before, seen_table_release);
    table_release(step->gone.table);
    table_release(step->reload.table);
    g_free(step);
}

static void free_queue(void *queue)
{
    g_queue_free(queue);
}

static void free_route(void *item)
{
    g_bytes_unref(((struct route *)item)->message);
    g_free(item);
}

struct tracker *tracker_new(const struct capture_options *options, struct view *view)
{
    struct tracker *tracker = g_new0(struct tracker, 1);
    tracker->options = options;
    tracker->view = view;
    tracker->steps_by_oid = g_hash_table_new_full(NULL, NULL, NULL, free_queue);
    tracker->routes = g_hash_table_new_full(NULL, NULL, NULL, free_route);
    tracker->generation = 1;
    tracker->asides.published = options->published;
    return tracker;
}

void tracker_free(struct tracker *tracker)
{
    if (tracker == NULL)
        return;
    g_hash_table_unref(tracker->routes);
    g_hash_table_unref(tracker->steps_by_oid);
    g_queue_clear_full(&tracker->steps, free_step);
    asides_forget(&tracker->asides);
    view_free(tracker->view);
    g_free(tracker);
}

const struct view *tracker_view(const struct tracker *tracker)
{
    return tracker->view;
}

/* ---- Views ---- */

static struct notice notice_of(const struct seen_table *seen, const char *reason)
{
    return (struct notice){reason != NULL ? table_retain(seen->table) : NULL, reason};
}

static GQueue *steps_of(const struct tracker *tracker, uint32_t oid)
{
    return g_hash_table_lookup(tracker->steps_by_oid, GUINT_TO_POINTER(oid));
}

static void add_step(struct tracker *tracker, uint32_t oid, struct seen_table *before,
                     struct notice gone, struct notice reload, const char *missed)
{
    struct step *step = g_new(struct step, 1);
    *step = (struct step){oid,
                          tracker->view_position,
                          before != NULL ? g_rc_box_acquire(before) : NULL,
                          gone,
                          reload,
                          missed};
    g_queue_push_tail(&tracker->steps, step);
    if (steps_of(tracker, oid) == NULL)
        g_hash_table_insert(tracker->steps_by_oid, GUINT_TO_POINTER(oid), g_queue_new());
    g_queue_push_tail(steps_of(tracker, oid), step);
}

void tracker_adopt(struct tracker *tracker, struct view *view, uint64_t position)
{
    const struct capture_options *options = tracker->options;
    g_autoptr(GHashTable) altered_types = view_altered_types(tracker->view, view);
    tracker->view_position = position;
    tracker->is_loosened |= options->describes_alterations &&
                            g_hash_table_contains(altered_types, GUINT_TO_POINTER(VIEW_RESTRAINTS));
    for (unsigned index = 0; index < tracker->view->tables->len; index++) {
        struct seen_table *before = tracker->view->tables->pdata[index];
        if (view_find(view, before->oid) == NULL)
            add_step(tracker, before->oid, before,
                     notice_of(before, verdict_gone(options, before, NULL)), (struct notice){0},
                     NULL);
    }
    for (unsigned index = 0; index < view->tables->len; index++) {
        const struct seen_table *after = view->tables->pdata[index];
        struct seen_table *before = view_find(tracker->view, after->oid);
        const char *gone = before != NULL ? verdict_gone(options, before, after) : NULL;
        const char *reload = verdict_reload(options, before, after, altered_types);
        if (gone != NULL || reload != NULL ||
            (before != NULL && before->table->outline != after->table->outline))
            add_step(tracker, after->oid, before, notice_of(before, gone), notice_of(after, reload),
                     verdict_missed(before, after));
    }
    view_free(tracker->view);
    tracker->view = view;
    tracker->generation++;
}

static void write_notice(struct log_writer *log, enum change_kind kind, struct notice notice)
{
    if (notice.table != NULL)
        log_writer_notice(log, kind, notice.table, notice.reason);
}

static void drop_oldest_step(struct tracker *tracker)
{
    struct step *step = g_queue_pop_head(&tracker->steps);
    GQueue *own = steps_of(tracker, step->oid);
    g_queue_pop_head(own);
    if (own->length == 0)
        g_hash_table_remove(tracker->steps_by_oid, GUINT_TO_POINTER(step->oid));
    free_step(step);
    tracker->generation++;
}

/* Every GONE comes first, since another table may have taken the name. */
void tracker_settle(struct tracker *tracker, uint64_t position, struct log_writer *log)
{
    unsigned due = 0;
    for (GList *link = tracker->steps.head;
         link != NULL && ((struct step *)link->data)->position < position; link = link->next, due++)
        write_notice(log, CHANGE_GONE, ((struct step *)link->data)->gone);
    for (; due > 0; due--) {
        const struct step *step = tracker->steps.head->data;
        write_notice(log, CHANGE_RELOAD, step->reload);
        if (step->missed != NULL)
            asides_tell_loss(&tracker->asides, log, step->reload.table, step->missed);
        drop_oldest_step(tracker);
    }
}

/* ---- Routes ---- */

void tracker_describe(struct tracker *tracker, uint32_t oid, struct slice message)
{
    struct route *route = g_new0(struct route, 1);
    route->message = g_bytes_new(message.bytes, message.size);
    g_hash_table_insert(tracker->routes, GUINT_TO_POINTER(oid), route);
}

void tracker_begin(struct tracker *tracker)
{
    tracker->transaction++;
    asides_forget(&tracker->asides);
}

static bool is_named(const struct seen_table *seen, const char *name, const char *sent)
{
    g_autofree char *converted = encoding_to_utf8(seen->table->shape.encoding, sent);
    return strcmp(name, converted) == 0;
}

/* Not by schema, since not every server describes a table anew when its schema is renamed. */
static bool is_described_by(const struct seen_table *seen, const struct pgoutput_relation *relation)
{
    if (seen == NULL || !is_named(seen, seen->table->shape.name.name, relation->name))
        return false;
    struct reader columns = reader_of(relation->columns);
    for (size_t index = 0; index < seen->table->shape.column_count; index++) {
        const struct column *column = &seen->table->shape.columns[index];
        if ((column->flags & COLUMN_VIRTUAL) != 0)
            continue;
        struct pgoutput_column sent = pgoutput_read_column(&columns);
        if (!is_named(seen, column->name, sent.name) || sent.type != seen->columns[index].type ||
            sent.type_modifier != column->type_modifier ||
            (relation->identity != 'f' && sent.in_identity != ((column->flags & COLUMN_KEY) != 0)))
            return false;
    }
    return reader_finished(&columns);
}

static void resolve(const struct tracker *tracker, struct route *route)
{
    struct pgoutput_message message;
    struct error ignored;
    pgoutput_parse(slice_of_bytes(route->message), &message, &ignored);
    const struct pgoutput_relation *relation = &message.relation;
    route->generation = tracker->generation;
    route->table = NULL;
    route->gone = route->reload = (struct notice){0};
    const struct seen_table *latest = view_find(tracker->view, relation->oid);
    const struct seen_table *match = is_described_by(latest, relation) ? latest : NULL;
    const GQueue *steps = steps_of(tracker, relation->oid);
    for (GList *link = steps != NULL ? steps->tail : NULL; link != NULL; link = link->prev) {
        const struct step *step = link->data;
        latest = latest != NULL ? latest : step->before;
        if (match == NULL && is_described_by(step->before, relation))
            match = step->before;
        if (route->reload.table == NULL)
            route->reload = step->reload;
        if (step->gone.table != NULL && step->reload.table != NULL)
            route->gone = step->gone;
    }
    route->withheld = match != NULL ? match->table : NULL;
    if (latest == NULL || (latest->membership == 0 && route->reload.table == NULL))
        route->gone = route->reload = (struct notice){0};
    else if (route->reload.table == NULL && match != NULL)
        route->table = match->table;
    else if (route->reload.table == NULL)
        route->reload = (struct notice){latest->table, "was altered more than once in a row"};
}

bool tracker_route(struct tracker *tracker, uint32_t oid, struct log_writer *log,
                   struct table **table)
{
    struct route *route = g_hash_table_lookup(tracker->routes, GUINT_TO_POINTER(oid));
    if (route == NULL)
        return false;
    if (tracker->is_loosened)
        log_writer_announce(log, CHANGE_ALTERING, "a constraint was dropped");
    tracker->is_loosened = false;
    if (route->generation != tracker->generation)
        resolve(tracker, route);
    *table = route->table;
    if (route->table == NULL && route->noticed_in != tracker->transaction) {
        route->noticed_in = tracker->transaction;
        write_notice(log, CHANGE_GONE, route->gone);
        write_notice(log, CHANGE_RELOAD, route->reload);
        if (tracker->options->tells_of_losses)
            write_notice(log, CHANGE_RELOAD,
                         (struct notice){route->reload.table, REASON_JUST_ALTERED});
    }
    if (route->reload.table != NULL && route->withheld != NULL)
        *table = asides_describe(&tracker->asides, route->withheld);
    else if (route->reload.table != NULL)
        asides_tell_loss(&tracker->asides, log, route->reload.table, REASON_JUST_ALTERED);
    return true;
}
