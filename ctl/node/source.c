#include "ctl/node/source.h"

#include "capture/capture.h"
#include "capture/filter/log_filter.h"
#include "capture/history/historian.h"
#include "ctl/node/laggards.h"
#include "ctl/node/marker.h"
#include "ctl/node/provider/provider.h"
#include "ctl/node/report.h"
#include "ctl/node/trail.h"
#include "dataplane/base/clock.h"
#include "dataplane/channel/sender.h"

/* One subscription's way to one target. */
struct outlet {
    const struct subscription_config *subscription;
    const struct node_config *target;
    char *name;
    atomic_bool spent; /* Its MARK_SPENT. */
    struct health *health;
    struct log_filter *filter;
    struct historian *historian;
    struct sender *sender;
    struct counter owed_since; /* The target has lacked some of the log from then on; or 0. */
    struct board board;
    GPtrArray *providers;
};

struct source {
    struct host *host;
    struct runner *runner;
    struct stream stream;
    atomic_bool inherited;
    struct counter start; /* These two: the stream's, for other threads. */
    GPtrArray *subscriptions;
    GPtrArray *selections;
    GPtrArray *published; /* Those of the publications, ending with NULL. */
    GHashTable *peers;    /* By subscription, as from host_peers_ever. */
    struct queue *queue;
    struct capture *capture;
    struct marker *marker;
    GPtrArray *outlets;
    struct laggards *laggards;
    struct trail trail;
    atomic_bool started; /* Until then set-up may be writing the plan. */
};

static void free_outlet(void *item)
{
    struct outlet *outlet = item;
    g_ptr_array_unref(outlet->providers);
    sender_free(outlet->sender);
    historian_free(outlet->historian);
    log_filter_free(outlet->filter);
    health_free(outlet->health);
    g_free(outlet->name);
    g_free(outlet);
}

static void prod(void *marker)
{
    marker_request(marker);
}

static void add_sender(struct source *source, struct outlet *outlet, uint64_t generation)
{
    struct host *host = source->host;
    const struct subscription_config *subscription = outlet->subscription;
    struct waker *waker = runner_waker(source->runner);
    outlet->name = g_strconcat(subscription->name, " to ", outlet->target->name, NULL);
    outlet->health = host_health(host, "send", outlet->name);
    outlet->filter = log_filter_new(&(struct log_filter_options){
        subscription->selection, outlet->target->name, subscription->mappings,
        host->site->config->cluster, subscription->name,
        g_hash_table_lookup(source->peers, subscription), subscription->lead != NULL});
    outlet->historian = historian_new(
        &(struct historian_options){capture_own_options(source->capture), subscription->selection,
                                    outlet->health, prod, source->marker});
    struct lane *log_lane = host_flow_lane(host, outlet->target, LANE_LOG, subscription);
    lane_set_user(log_lane, waker);
    outlet->sender = sender_new(&(struct sender_options){
        .cursor = queue_cursor(source->queue, outlet->name, waker),
        .lane = log_lane,
        .health = outlet->health,
        .terms = subscription_terms(subscription, source->stream.incarnation, generation),
        .filter = log_filter_apply,
        .filter_context = outlet->filter,
        .mender = historian_mender(outlet->historian),
        .log = queue_appender(source->queue),
        .began_at = &capture_counters(source->capture)->began_at,
        .paused = &dials_find(host->dials, DIAL_LINK, outlet->target->name)->paused,
    });
    runner_add(source->runner, sender_stage(outlet->sender));
    g_autofree char *reader = g_strconcat("node ", outlet->target->name, NULL);
    laggards_watch(source->laggards, outlet->sender, reader, outlet->health);
}

static void free_provider(void *provider)
{
    provider_free(provider);
}

static void add_provider(struct source *source, struct outlet *outlet,
                         struct provider_options options, const char *kind)
{
    options.lane = host_flow_lane(source->host, outlet->target, kind, outlet->subscription);
    g_ptr_array_add(outlet->providers, provider_new(&options));
}

static void add_outlet(struct source *source, const struct subscription_config *subscription,
                       const struct node_config *target, uint64_t generation)
{
    struct host *host = source->host;
    struct outlet *outlet = g_new0(struct outlet, 1);
    outlet->subscription = subscription;
    outlet->target = target;
    add_sender(source, outlet, generation);
    struct provider_options options = {
        .host = host,
        .target = target,
        .database = &host->site->database,
        .plan = &host->site->plan,
        .subscription = subscription,
        .capture = source->capture,
        .marker = source->marker,
        .queue = source->queue,
        .stream = source->stream,
        .start = &source->start,
        .spent = &outlet->spent,
        .paused = &dials_find(host->dials, DIAL_LINK, target->name)->paused,
        .generation = generation,
        .released = queue_report(source->queue).released,
    };
    outlet->providers = g_ptr_array_new_with_free_func(free_provider);
    outlet->board = BOARD_INITIALIZER;
    g_ptr_array_add(source->outlets, outlet);
    add_provider(source, outlet, options, LANE_SURVEY);
    if (subscription->lead != NULL)
        return;
    add_provider(source, outlet, options, LANE_COMPARE);
    add_provider(source, outlet, options, LANE_SCHEMA);
    options.board = &outlet->board;
    add_provider(source, outlet, options, LANE_LOAD);
    for (unsigned index = 0; index < subscription->load_lanes; index++) {
        g_autofree char *kind = g_strdup_printf(LANE_HAUL, index);
        add_provider(source, outlet, options, kind);
    }
}

static bool add_outlets(struct source *source, struct error *error)
{
    struct state *state = source->host->site->database.state;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (unsigned index = 0; index < source->subscriptions->len; index++) {
        const struct subscription_config *subscription = source->subscriptions->pdata[index];
        uint64_t generation = 0;
        if (!topology_generation(state, subscription->name, subscription->definition, &generation,
                                 error))
            return false;
        if (subscription->policy.mode == MODE_PEERS) {
            char **peers = host_peers_ever(source->host, subscription, error);
            if (peers == NULL)
                return false;
            g_hash_table_insert(source->peers, (void *)subscription, peers);
        }
        g_autoptr(GPtrArray) receivers = subscription_receivers(subscription);
        for (unsigned place = 0; place < receivers->len; place++)
            add_outlet(source, subscription, receivers->pdata[place], generation);
        g_ptr_array_add(names, subscription->name);
    }
    return topology_retire_others(state, names, error);
}

static bool assemble(struct source *source, struct error *error)
{
    struct site *site = source->host->site;
    bool describes = false;
    bool returns = false;
    for (unsigned index = 0; index < source->subscriptions->len; index++) {
        struct subscription_config *subscription = source->subscriptions->pdata[index];
        returns |= subscription->lead != NULL;
        describes |= subscription->ddl != DDL_IGNORE;
        g_ptr_array_add(source->selections, subscription->selection);
        if (subscription->publication != NULL)
            g_ptr_array_add(source->published, subscription->selection);
    }
    if (!topology_stream(site->database.state, &source->stream, error) ||
        (source->queue = host_queue(source->host, SITE_SEND_QUEUE, source->stream.incarnation,
                                    runner_waker(source->runner), error)) == NULL)
        return false;
    struct log_header last = log_header_of_head(queue_last_head(source->queue));
    counter_set(&source->start, source->stream.start);
    source->laggards = laggards_new(source->queue);
    source->capture = capture_new(&(struct capture_options){
        .cluster = site->config->cluster,
        .database = &site->database,
        .plan = &site->plan,
        .incarnation = source->stream.incarnation,
        .selections = (const struct selection *const *)source->selections->pdata,
        .selection_count = source->selections->len,
        .published = source->published->len > 0
                         ? (const struct selection *const *)source->published->pdata
                         : NULL,
        .describes_alterations = describes,
        .tells_of_losses = returns,
        .retained_limit = site->node->max_retained_wal,
        .memory_limit = site->node->capture_memory,
        .queue = queue_appender(source->queue),
        .waker = runner_waker(source->runner),
        .last = log_header_anchor(&last),
        .first = source->stream.ordered_position,
        .paused = &dials_find(source->host->dials, DIAL_CAPTURE, "")->paused,
        .inherited = &source->inherited,
        .ignored = source->host->ignored,
    });
    runner_add(source->runner, capture_stage(source->capture));
    return add_outlets(source, error);
}

struct source *source_new(struct host *host, struct error *error)
{
    struct source *source = g_new0(struct source, 1);
    source->host = host;
    source->runner = host_next_runner(host);
    source->subscriptions = config_captures(host->site->config, host->site->node);
    source->selections = g_ptr_array_new();
    source->published = g_ptr_array_new_null_terminated(0, NULL, TRUE);
    source->peers = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_strfreev);
    source->marker = marker_new(&host->site->database, host->site->config->monitoring.heartbeat);
    source->outlets = g_ptr_array_new_with_free_func(free_outlet);
    if (!assemble(source, error)) {
        source_free(source);
        return NULL;
    }
    return source;
}

/* An ordered position is for the target as it was then, and not for a backup of it. */
static bool note_spent(struct source *source, struct error *error)
{
    struct state *state = source->host->site->database.state;
    uint64_t ordered = source->stream.ordered_position;
    for (unsigned index = 0; ordered != 0 && index < source->outlets->len; index++) {
        struct outlet *outlet = source->outlets->pdata[index];
        bool spent = counter_read(&sender_counters(outlet->sender)->released) >= ordered;
        if (atomic_load(&outlet->spent))
            continue;
        if (!(spent ? topology_set_mark(state, MARK_SPENT, outlet->name, true, error)
                    : topology_has_mark(state, MARK_SPENT, outlet->name, &spent, error)))
            return false;
        atomic_store(&outlet->spent, spent);
    }
    return true;
}

bool source_start(struct source *source, struct error *error)
{
    /* Set-up may have added to it. */
    if (!topology_stream(source->host->site->database.state, &source->stream, error) ||
        !note_spent(source, error))
        return false;
    atomic_store(&source->inherited, source->stream.inherited);
    queue_start(source->queue);
    capture_start(source->capture);
    marker_start(source->marker, source->capture);
    atomic_store(&source->started, true);
    for (unsigned index = 0; index < source->outlets->len; index++) {
        const struct outlet *outlet = source->outlets->pdata[index];
        for (unsigned place = 0; place < outlet->providers->len; place++)
            provider_start(outlet->providers->pdata[place]);
        historian_start(outlet->historian);
    }
    return true;
}

static bool have_all_passed(const struct source *source, uint64_t position)
{
    for (unsigned index = 0; index < source->outlets->len; index++) {
        const struct outlet *outlet = source->outlets->pdata[index];
        if (counter_read(&sender_counters(outlet->sender)->released) < position)
            return false;
    }
    return true;
}

/* While some target has not been heard, what was known stands. */
static bool is_forked(const struct source *source)
{
    bool forked = false;
    for (unsigned index = 0; index < source->outlets->len; index++) {
        const struct outlet *outlet = source->outlets->pdata[index];
        const struct sender_counters *counters = sender_counters(outlet->sender);
        forked |= counter_read(&counters->forked) != 0 ||
                  (source->stream.forked && counter_read(&counters->position) == 0);
    }
    return forked;
}

/* A target that has all of the queue also has whatever was read past its end. */
static void note_debts(struct source *source)
{
    const struct capture_counters *counters = capture_counters(source->capture);
    trail_add(&source->trail, counter_read(&counters->flushed), clock_now());
    uint64_t read = counter_read(&counters->read);
    struct queue_report queue = queue_report(source->queue);
    uint64_t lowest = UINT64_MAX;
    for (unsigned index = 0; index < source->outlets->len; index++) {
        struct outlet *outlet = source->outlets->pdata[index];
        uint64_t released = counter_read(&sender_counters(outlet->sender)->released);
        uint64_t reached = MAX(released, queue.released);
        reached = reached >= queue.position ? MAX(reached, read) : reached;
        counter_set(&outlet->owed_since, trail_passed_at(&source->trail, reached));
        lowest = MIN(lowest, reached);
    }
    trail_forget(&source->trail, lowest);
}

void source_obey_dials(struct source *source)
{
    capture_set_limits(source->capture, dials_read(source->host->dials, DIAL_RETAINED_WAL, ""),
                       dials_read(source->host->dials, DIAL_CAPTURE_MEMORY, ""));
}

bool source_tend(struct source *source, struct error *error)
{
    struct stream next = source->stream;
    note_debts(source);
    if (!source->host->site->node->waits_for_slow_targets)
        laggards_tend(source->laggards);
    if (!note_spent(source, error) ||
        !ignore_list_tend(source->host->ignored,
                          counter_read(&capture_counters(source->capture)->slot), error))
        return false;
    next.forked = is_forked(source);
    if (next.start == 0)
        next.start = counter_read(&capture_counters(source->capture)->began_at);
    next.inherited &= next.start == 0 || !have_all_passed(source, next.start);
    if (next.start == source->stream.start && next.inherited == source->stream.inherited &&
        next.forked == source->stream.forked)
        return true;
    counter_set(&source->start, next.start);
    atomic_store(&source->inherited, next.inherited);
    if (!topology_set_stream(source->host->site->database.state, &next, error))
        return false;
    source->stream = next;
    return true;
}

void source_stop(struct source *source)
{
    if (source == NULL)
        return;
    marker_stop(source->marker);
    for (unsigned index = 0; index < source->outlets->len; index++) {
        const struct outlet *outlet = source->outlets->pdata[index];
        for (unsigned place = 0; place < outlet->providers->len; place++)
            provider_stop(outlet->providers->pdata[place]);
    }
}

void source_free(struct source *source)
{
    if (source == NULL)
        return;
    g_ptr_array_unref(source->outlets);
    laggards_free(source->laggards);
    capture_free(source->capture);
    queue_close(source->queue);
    marker_free(source->marker);
    g_hash_table_unref(source->peers);
    g_ptr_array_unref(source->selections);
    g_ptr_array_unref(source->published);
    g_ptr_array_unref(source->subscriptions);
    g_free(source);
}

struct capture *source_capture(const struct source *source)
{
    return source->capture;
}

const char *const *source_peers(const struct source *source,
                                const struct subscription_config *subscription)
{
    return g_hash_table_lookup(source->peers, subscription);
}

struct runner *source_runner(const struct source *source)
{
    return source->runner;
}

struct queue *source_queue(const struct source *source)
{
    return source->queue;
}

struct laggards *source_laggards(const struct source *source)
{
    return source->laggards;
}

uint64_t source_request_mark(struct source *source)
{
    return marker_request(source->marker);
}

bool source_reach_present(struct source *source, uint64_t deadline, uint64_t *position,
                          struct error *error)
{
    uint64_t ticket = marker_request(source->marker);
    do {
        json_auto_t *problems = json_array();
        json_auto_t *mark = marker_report(source->marker, problems);
        if (position != NULL)
            *position = member_position(mark, "position");
        if (member_count(mark, "ticket") >= ticket &&
            queue_report(source->queue).durable_position >= member_position(mark, "position"))
            return true;
    } while (clock_now() < deadline && halt_pause(source->host->site->database.halt, MILLISECOND));
    if (health_read(capture_health(source->capture), error))
        return fail_within(error, "capture on node %s", source->host->site->node->name);
    return fail(error, ERROR_UNAVAILABLE, "capture on node %s has not reached the end of its WAL",
                source->host->site->node->name);
}

static json_t *report_outlets(struct source *source, json_t *problems)
{
    static const char *const states[] = {[SENDER_WAITING] = "waiting",
                                         [SENDER_ANSWERING] = "waiting",
                                         [SENDER_SENDING] = "sending",
                                         [SENDER_MENDING] = "mending",
                                         [SENDER_STOPPED] = "stopped"};
    json_t *reports = json_array();
    for (unsigned index = 0; index < source->outlets->len; index++) {
        const struct outlet *outlet = source->outlets->pdata[index];
        const struct sender_counters *counters = sender_counters(outlet->sender);
        report_problem(problems, outlet->health);
        bool paused =
            atomic_load(&dials_find(source->host->dials, DIAL_LINK, outlet->target->name)->paused);
        const struct withheld *withheld = log_filter_withheld(outlet->filter);
        uint64_t owed_since = counter_read(&outlet->owed_since);
        json_t *report =
            json_pack("{ss ss ss so so so}", "subscription", outlet->subscription->name, "target",
                      outlet->target->name, "state",
                      paused ? "paused" : states[counter_read(&counters->state)], "bytes",
                      report_count(&counters->bytes), "position",
                      report_position(counter_read(&counters->position)), "released",
                      report_position(counter_read(&counters->released)));
        json_object_update_new(
            report,
            json_pack("{so so so}", "filtered_rows", report_count(&withheld->filtered),
                      "suppressed_rows", report_count(&withheld->suppressed), "owed_seconds",
                      report_span(owed_since != 0 ? clock_now() - owed_since : 0)));
        json_array_append_new(reports, report);
    }
    return reports;
}

static json_t *report_retention(struct source *source)
{
    struct retention retention = capture_retention(source->capture);
    uint64_t limit = dials_read(source->host->dials, DIAL_RETAINED_WAL, "");
    return json_pack("{sI so so so}", "bytes", (json_int_t)retention.bytes, "limit",
                     limit != 0 ? json_integer((json_int_t)limit) : json_null(), "transaction",
                     retention.transaction != 0 ? json_integer(retention.transaction) : json_null(),
                     "held_by",
                     retention.holder[0] != '\0' ? report_text(retention.holder) : json_null());
}

static json_t *report_work(const struct source *source)
{
    const struct capture_counters *counters = capture_counters(source->capture);
    return json_pack("{so so so so so so so sf}", "catalog_checks", report_count(&counters->audits),
                     "ignored_transactions", report_count(&counters->ignored),
                     "spilled_transactions", report_count(&counters->spilled),
                     "largest_transaction_rows", report_count(&counters->largest), "memory_bytes",
                     report_count(&counters->memory), "log_time",
                     report_time((int64_t)counter_read(&counters->log_time)), "idle_seconds",
                     report_span(runner_idle_span(source->runner)), "database_clock_offset_seconds",
                     (double)marker_clock_offset(source->marker) / G_USEC_PER_SEC);
}

json_t *source_report(struct source *source, json_t *problems)
{
    const struct capture_counters *counters = capture_counters(source->capture);
    enum error_kind obstacle = capture_obstacle(source->capture);
    const char *state = counter_read(&counters->ready) != 0 ? "capturing" : "starting";
    if (atomic_load(&dials_find(source->host->dials, DIAL_CAPTURE, "")->paused))
        state = "paused";
    else if (obstacle != ERROR_NONE)
        state = obstacle == ERROR_UNAVAILABLE ? "retrying" : "stopped";
    report_problem(problems, capture_health(source->capture));
    report_problem(problems, queue_health(source->queue));
    json_t *report = json_pack("{ss so so so so so so so so}", "state", state, "read",
                               report_position(counter_read(&counters->read)), "flushed",
                               report_position(counter_read(&counters->flushed)), "slot",
                               report_position(counter_read(&counters->slot)), "transactions",
                               report_count(&counters->transactions), "rows",
                               report_count(&counters->rows), "queue", report_queue(source->queue),
                               "mark", marker_report(source->marker, problems), "sending",
                               report_outlets(source, problems));
    if (atomic_load(&source->started))
        report_log_plan(report, &source->host->site->plan);
    json_object_set_new(report, "retained_wal", report_retention(source));
    json_object_update_new(report, report_work(source));
    return report;
}
