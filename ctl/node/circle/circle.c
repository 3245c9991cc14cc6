#include "ctl/node/circle/parts.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"
#include "store/control/marker.h"

#define OPENING_PATIENCE (2 * SECOND)
#define OPENING_PAUSE (2 * MILLISECOND)

static void add_peerage(struct circle *circle)
{
    const struct circle_options *options = &circle->options;
    circle->cursor_name = g_strconcat("versions of ", options->lead->name, NULL);
    circle->index_health = host_health(options->host, "versions", options->lead->name);
    circle->barrier_health = host_health(options->host, "barriers", options->lead->name);
    circle->waker = waker_new();
    circle->peerage = peerage_new(&(struct peerage_options){.node = circle->database->node,
                                                            .others = circle->others,
                                                            .ever = options->peers,
                                                            .cursor = circle->cursor_name,
                                                            .queue = circle->queue,
                                                            .state = circle->database->state,
                                                            .health = circle->index_health,
                                                            .waker = runner_waker(options->runner),
                                                            .marker = circle->waker});
    runner_add(options->runner, peerage_stage(circle->peerage));
}

struct circle *circle_new(const struct circle_options *options, struct error *error)
{
    const struct site *site = options->host->site;
    bool leads = options->lead->source == site->node;
    g_autofree char *return_name =
        leads ? NULL : subscription_name_return(options->lead, site->node);
    uint64_t opening = 0;
    if (!leads && !topology_opening(site->database.state, return_name, &opening, error))
        return NULL;
    struct circle *circle = g_new(struct circle, 1);
    *circle = (struct circle){.options = *options,
                              .database = &site->database,
                              .queue = g_hash_table_lookup(options->host->queues, SITE_SEND_QUEUE),
                              .others = subscription_other_writers(options->lead, site->node),
                              .inflows = g_ptr_array_new_with_free_func(g_free),
                              .return_name = g_steal_pointer(&return_name),
                              .opening = opening,
                              .tables = leads};
    if (options->lead->policy.mode == MODE_PEERS)
        add_peerage(circle);
    return circle;
}

void circle_start(struct circle *circle)
{
    if (circle->peerage != NULL)
        thread_start(&circle->thread, "barriers", barriers_run, circle);
}

void circle_stop(struct circle *circle)
{
    thread_join(&circle->thread);
}

void circle_free(void *circle)
{
    struct circle *self = circle;
    if (self->peerage != NULL) {
        peerage_free(self->peerage);
        health_free(self->index_health);
        health_free(self->barrier_health);
        waker_free(self->waker);
    }
    g_ptr_array_unref(self->inflows);
    g_free(self->cursor_name);
    g_free(self->return_name);
    g_free((void *)self->others);
    g_free(self);
}

json_t *circle_report(struct circle *circle, json_t *problems)
{
    if (circle->peerage == NULL)
        return NULL;
    report_problem(problems, circle->index_health);
    report_problem(problems, circle->barrier_health);
    struct peerage_report report = peerage_report(circle->peerage);
    return json_pack("{ss ss sI sI sI}", "node", circle->database->node, "subscription",
                     circle->options.lead->name, "versions", (json_int_t)report.versions,
                     "tombstones", (json_int_t)report.tombstones, "barriers",
                     (json_int_t)report.barriers);
}

bool circle_has_cuts(const struct circle *circle)
{
    return circle != NULL && circle->others[1] != NULL;
}

struct inflow *circle_join(struct circle *circle, const struct subscription_config *subscription,
                           struct queue *queue, struct waker *stages, struct waker *owner)
{
    struct inflow *inflow = g_new(struct inflow, 1);
    *inflow = (struct inflow){.subscription = subscription, .owner = owner};
    if (circle->peerage != NULL)
        inflow->seat = peerage_add_seat(circle->peerage, subscription->source->name, queue, stages);
    g_ptr_array_add(circle->inflows, inflow);
    return inflow;
}

void circle_wake_inflows(const struct circle *circle)
{
    for (unsigned index = 0; index < circle->inflows->len; index++)
        waker_wake(inflow_at(circle, index)->owner);
}

void circle_show_tables(struct circle *circle, struct circle_tables tables)
{
    uint64_t packed = 2 * tables.edition + tables.are_whole;
    if (atomic_exchange(&circle->tables, packed) != packed)
        circle_wake_inflows(circle);
}

struct circle_tables circle_tables(struct circle *circle)
{
    uint64_t packed = atomic_load(&circle->tables);
    return (struct circle_tables){packed / 2, packed % 2 != 0};
}

uint64_t circle_commit_marker(struct pg *pg, const char *content, struct error *error)
{
    g_autoptr(PGresult) position =
        pg_query_often(pg, MARKER_EMIT_SQL, PG_ARGUMENTS(content), error);
    return position != NULL ? lsn_parse(PQgetvalue(position, 0, 0)) : 0;
}

uint64_t circle_commit_barrier(struct pg *pg, struct barrier barrier, struct error *error)
{
    g_autofree char *content = barrier_text(barrier);
    return circle_commit_marker(pg, content, error);
}

bool circle_is_open(const struct circle *circle)
{
    return atomic_load(&circle->opening) != 0;
}

bool circle_open(struct circle *circle, struct pg *pg, struct error *error)
{
    if (circle_is_open(circle))
        return true;
    uint64_t position = circle_commit_marker(pg, MARKER_WAIT, error);
    if (position == 0 ||
        !topology_set_opening(circle->database->state, circle->return_name, position, error))
        return false;
    atomic_store(&circle->opening, position);
    return true;
}

bool circle_await_opening(struct circle *circle, uint64_t *position, struct error *error)
{
    uint64_t deadline = clock_now() + OPENING_PATIENCE;
    while ((*position = atomic_load(&circle->opening)) == 0) {
        if (clock_now() >= deadline || !halt_pause(circle->database->halt, OPENING_PAUSE))
            return fail(error, ERROR_UNAVAILABLE,
                        "node %s sends its writes only once it has met node %s, and any manual "
                        "load is done",
                        circle->database->node, circle->options.lead->source->name);
    }
    return true;
}
