#include <xxhash.h>

#include "ctl/node/publisher/parts.h"
#include "ctl/node/report.h"
#include "dataplane/base/log.h"
#include "store/lmdb/folder.h"

#define RETRY_PAUSE SECOND
#define ORDER_PAUSE (10 * MILLISECOND)

/* ---- Its standing ---- */

static void show(struct publisher *publisher, bool is_busy)
{
    const struct standing *standing = &publisher->standing;
    bool has_work = agenda_has_work(standing->agenda);
    const char *const states[PUBLISHER_PHASE_COUNT] = {
        "starting", "starting", "awaiting", has_work ? "snapshotting" : "publishing",
        "closing",  "away"};
    struct error loss;
    bool has_lost = standing->phase == PUBLISHER_FLOWING &&
                    agenda_has_outdated(standing->agenda, publisher->name, &loss);
    json_t *shown = json_pack("{ss so sb sI sI}", "state", states[standing->phase], "position",
                              report_position(standing->anchor.position), "pending",
                              has_work || is_busy || has_lost, "snapshot_tables",
                              (json_int_t)agenda_count_tables(standing->agenda), "term",
                              (json_int_t)standing->term);
    if (standing->phase == PUBLISHER_AWAY && standing->closed_in == standing->term)
        json_object_set_new(shown, "agenda", json_deep_copy(standing->agenda));
    if (has_lost && !has_work)
        health_set(publisher->healths[TROUBLE_OF_LOSS], &loss);
    else
        health_clear(publisher->healths[TROUBLE_OF_LOSS]);
    counter_set(&publisher->position, standing->anchor.position);
    pthread_mutex_lock(&publisher->lock);
    json_decref(publisher->shown);
    publisher->shown = shown;
    pthread_mutex_unlock(&publisher->lock);
}

bool publisher_store(struct publisher *publisher, bool is_busy, struct error *error)
{
    if (!standing_store(publisher->database->state, publisher->name, &publisher->standing, error))
        return false;
    show(publisher, is_busy);
    return true;
}

void publisher_release(struct publisher *publisher)
{
    uint64_t position = state_allow_release(publisher->database->state, &publisher->gate,
                                            counter_read(&publisher->position));
    cursor_release(publisher->cursor, position);
    if (publisher->standing.phase == PUBLISHER_FLOWING)
        receiver_release(inlet_receiver(publisher->inlet), position);
}

bool publisher_order_feed(struct publisher *publisher, struct error *error)
{
    const struct standing *standing = &publisher->standing;
    const struct halt *halt = publisher->database->halt;
    /* What was released may be of another log. */
    if (publisher->needs_refill)
        cursor_release(publisher->cursor, 0);
    inlet_order(publisher->inlet,
                &(struct receiver_order){.incarnation = standing->incarnation,
                                         .anchor = standing->anchor,
                                         .refill = publisher->needs_refill},
                standing->whole_from);
    publisher->needs_refill = false;
    for (waker_arm(publisher->waker);
         !receiver_has_started(inlet_receiver(publisher->inlet)) && !halt_raised(halt);
         waker_arm(publisher->waker))
        halt_sleep(halt, publisher->waker, clock_now() + ORDER_PAUSE);
    return !halt_raised(halt) || fail(error, ERROR_UNAVAILABLE, "stopping");
}

void publisher_note_loss(struct publisher *publisher, const char *label, const char *reason)
{
    json_t *agenda = publisher->standing.agenda;
    if (publisher->publication->flow->manual_reload) {
        agenda_outdate(agenda, label, reason);
        return;
    }
    log_warning("events_lost", publisher->subject,
                "%s %s, so a truncate and a snapshot take their place",
                label != NULL ? label : "every table", reason);
    if (label != NULL)
        agenda_add_table(agenda, label, OWES_REPLACEMENT);
    else
        agenda_add_patterns(agenda, "*", OWES_REPLACEMENT);
}

/* ---- Its thread ---- */

static bool take_step(struct publisher *publisher, struct error *error)
{
    struct standing *standing = &publisher->standing;
    if (!standing_load(publisher->database->state, publisher->name, standing, error))
        return false;
    if (standing->phase == PUBLISHER_OPENING)
        return opening_find(publisher, error);
    if (standing->phase == PUBLISHER_AWAITING)
        return opening_await(publisher, error);
    return session_run(publisher, error);
}

static void rest(struct publisher *publisher, uint64_t deadline)
{
    const struct halt *halt = publisher->database->halt;
    atomic_store(&publisher->is_resting, true);
    for (waker_arm(publisher->waker); !halt_raised(halt) && clock_now() < deadline &&
                                      !atomic_exchange(&publisher->is_hurried, false);
         waker_arm(publisher->waker))
        halt_sleep(halt, publisher->waker, deadline);
    atomic_store(&publisher->is_resting, false);
}

static void *run(void *argument)
{
    struct publisher *publisher = argument;
    const struct halt *halt = publisher->database->halt;
    while (!halt_raised(halt) && publisher->standing.phase != PUBLISHER_AWAY) {
        struct error error;
        publisher->is_held = false;
        if (take_step(publisher, &error)) {
            if (atomic_load(publisher->paused) && publisher->standing.phase != PUBLISHER_AWAY)
                rest(publisher, NEVER);
        } else if (!halt_raised(halt)) {
            if (publisher->is_held)
                fail(&error, error.kind, "%s. `tailrace resume` tries again", error.text);
            atomic_store(&publisher->is_hurried, false);
            health_set(publisher->healths[TROUBLE_OF_FLOW], &error);
            rest(publisher, publisher->is_held ? NEVER : clock_now() + RETRY_PAUSE);
        }
    }
    atomic_store(&publisher->is_resting, true);
    return NULL;
}

/* ---- Its life ---- */

static char *queue_name(const char *publication)
{
    return g_strconcat(PUBLISHER_QUEUE, publication, NULL);
}

static bool delete_queue(const struct site *site, const char *publication, struct error *error)
{
    g_autofree char *name = queue_name(publication);
    g_autofree char *directory = site_queue_directory(site, name);
    return folder_remove(directory, error);
}

bool publisher_order_retirement(const struct site *site, const char *publication,
                                struct error *error)
{
    return topology_set_mark(site->database.state, MARK_UNPUBLISHED, publication, true, error);
}

/* Should it come back, it publishes what its queue has, and then knows of the gap. */
static bool set_aside(const struct site *site, const char *name, struct error *error)
{
    struct standing standing = {0};
    bool is_done = standing_load(site->database.state, name, &standing, error);
    if (is_done && (standing.phase == PUBLISHER_FLOWING || standing.phase == PUBLISHER_AWAITING)) {
        log_warning("publication_retired", site->node->name,
                    "%s no longer has publication %s, whose changes are not captured from now on. "
                    "Its queue stays until it is put back, and taken out by `tailrace reconfigure`",
                    site->config->path, name);
        standing.left_in = standing.term;
        standing.phase = standing.phase == PUBLISHER_FLOWING ? PUBLISHER_CLOSING : PUBLISHER_AWAY;
        is_done = standing_store(site->database.state, name, &standing, error);
    }
    standing_clear(&standing);
    return is_done;
}

static bool retire(const struct site *site, const char *key, struct error *error)
{
    struct state *state = site->database.state;
    const char *name = key + strlen(STANDING_PREFIX);
    struct error ignored;
    const struct publication_config *kept = config_publication(site->config, name, &ignored);
    bool is_kept = kept != NULL && strcmp(kept->flow->name, name) == 0;
    bool is_ordered = false;
    if (!topology_has_mark(state, MARK_UNPUBLISHED, name, &is_ordered, error))
        return false;
    if (!is_ordered)
        return is_kept || set_aside(site, name, error);
    if (!is_kept)
        log_info("publication_retired", site->node->name,
                 "deletes the queue and the position of publication %s", name);
    return (is_kept || (delete_queue(site, name, error) && state_delete(state, key, error))) &&
           topology_set_mark(state, MARK_UNPUBLISHED, name, false, error);
}

bool publishers_retire_others(const struct site *site, struct error *error)
{
    g_autoptr(GPtrArray) keys = state_names(site->database.state, STANDING_PREFIX, error);
    for (unsigned index = 0; keys != NULL && index < keys->len; index++) {
        if (!retire(site, keys->pdata[index], error))
            return false;
    }
    return keys != NULL;
}

static bool find_circumstances(struct publisher *publisher, struct error *error)
{
    const struct node_config *node = publisher->options.host->site->node;
    const struct subscription_config *followed = publisher->publication->follows;
    const struct course course = followed != NULL ? followed->course : (struct course){0};
    const struct member *member = course_member(&course, node->name);
    bool is_source = publisher->publication->flow->source == node;
    const char *definition = publisher->publication->flow->definition;
    struct stream stream = {0};
    if (is_source && !topology_stream(publisher->database->state, &stream, error))
        return false;
    publisher->circumstances = (struct circumstances){
        .is_source = is_source,
        .is_stranded = !is_source && member != NULL && member->membership != MEMBER_FOLLOWS,
        .term = course.term,
        .opening = course.is_for_good ? 0 : course.junction.opening,
        .parting = course.junction.parting,
        .incarnation = stream.incarnation,
        .definition = XXH3_64bits(definition, strlen(definition)),
        .is_stream_new =
            is_source && queue_report(source_queue(publisher->options.source)).position == 0};
    return true;
}

static bool open_queue(struct publisher *publisher, struct error *error)
{
    struct host *host = publisher->options.host;
    struct source *source = publisher->options.source;
    bool is_fed =
        publisher->circumstances.is_source || publisher->publication->heir == host->site->node;
    if (!is_fed && publisher->standing.phase != PUBLISHER_CLOSING)
        return delete_queue(host->site, publisher->name, error);
    g_autofree char *name = queue_name(publisher->name);
    publisher->queue =
        host_queue(host, name, 0,
                   runner_waker(is_fed ? source_runner(source) : host_next_runner(host)), error);
    if (publisher->queue == NULL)
        return false;
    publisher->cursor = queue_cursor(publisher->queue, "sink", publisher->waker);
    if (is_fed)
        publisher->inlet = inlet_new(host, source, publisher->publication->flow, publisher->queue,
                                     publisher->waker);
    return true;
}

static bool adapt(struct publisher *publisher, struct error *error)
{
    struct standing *standing = &publisher->standing;
    if (!standing_load(publisher->database->state, publisher->name, standing, error) ||
        !find_circumstances(publisher, error))
        return false;
    bool had_begun = standing->phase == PUBLISHER_FLOWING || standing->phase == PUBLISHER_CLOSING;
    bool was_awaiting = standing->phase == PUBLISHER_AWAITING;
    standing_adapt(standing, &publisher->circumstances);
    /* New mappings hold for what is waiting too, so that they can get a publication past a value
     * that stops it. But its own queue may be all that has that. */
    publisher->needs_refill =
        standing->phase == PUBLISHER_OPENING ||
        (standing->phase == PUBLISHER_AWAITING && !was_awaiting) ||
        (standing->phase == PUBLISHER_FLOWING && standing->is_redefined &&
         queue_report(source_queue(publisher->options.source)).start <= standing->anchor.position);
    if (had_begun && standing->phase == PUBLISHER_AWAY)
        log_info("publication_moved", publisher->subject,
                 "has gone to node %s in a failover, and publishes no more of this node's changes",
                 publisher->publication->flow->source->name);
    return true;
}

struct publisher *publisher_new(const struct publisher_options *options, struct error *error)
{
    struct publisher *publisher = g_new0(struct publisher, 1);
    publisher->options = *options;
    publisher->publication = options->publication;
    publisher->name = options->publication->flow->name;
    publisher->database = &options->host->site->database;
    for (size_t index = 0; index < TROUBLE_COUNT; index++)
        publisher->healths[index] = host_health(options->host, "publication", publisher->name);
    publisher->subject = health_subject(publisher->healths[TROUBLE_OF_FLOW]);
    publisher->paused =
        &dials_find(options->host->dials, DIAL_PUBLICATION, publisher->name)->paused;
    publisher->waker = waker_new();
    publisher->shown = json_pack("{ss}", "state", "starting");
    atomic_init(&publisher->is_resting, true);
    pthread_mutex_init(&publisher->lock, NULL);
    if (adapt(publisher, error) && open_queue(publisher, error))
        return publisher;
    publisher_free(publisher);
    return NULL;
}

bool publisher_prepare(struct publisher *publisher, struct error *error)
{
    return opening_judge_inheritance(publisher, error) && publisher_store(publisher, true, error);
}

void publisher_start(struct publisher *publisher)
{
    if (publisher->queue != NULL)
        queue_start(publisher->queue);
    if (publisher->inlet != NULL)
        inlet_start(publisher->inlet);
    atomic_store(&publisher->is_resting, false);
    thread_start(&publisher->thread, "publisher", run, publisher);
}

void publisher_tend(struct publisher *publisher)
{
    if (publisher->queue == NULL)
        return;
    uint64_t position = counter_read(&publisher->position);
    trail_add(&publisher->trail, queue_report(publisher->queue).position, clock_now());
    counter_set(&publisher->owed_since, trail_passed_at(&publisher->trail, position));
    trail_forget(&publisher->trail, position);
}

void publisher_stop(struct publisher *publisher)
{
    thread_join(&publisher->thread);
}

void publisher_free(void *publisher)
{
    struct publisher *self = publisher;
    inlet_free(self->inlet);
    queue_close(self->queue);
    standing_clear(&self->standing);
    for (size_t index = 0; index < TROUBLE_COUNT; index++)
        health_free(self->healths[index]);
    json_decref(self->shown);
    waker_free(self->waker);
    pthread_mutex_destroy(&self->lock);
    g_free(self);
}

void publisher_hurry(struct publisher *publisher)
{
    atomic_store(&publisher->is_hurried, true);
    waker_wake(publisher->waker);
}

bool publisher_is_resting(const struct publisher *publisher)
{
    return !atomic_load(publisher->paused) || atomic_load(&publisher->is_resting);
}

/* ---- Reports ---- */

static const char *find_state(struct publisher *publisher, const char *shown, bool is_cut_off)
{
    struct error problem;
    if (atomic_load(publisher->paused))
        return "paused";
    if (health_read(publisher->healths[TROUBLE_OF_FLOW], &problem) ||
        health_read(publisher->healths[TROUBLE_OF_SINK], &problem))
        return problem.kind == ERROR_UNAVAILABLE ? "retrying" : "stopped";
    return is_cut_off ? "stopped" : shown;
}

/* A move asks often while it waits for the queue to be on disk. */
static void report_work(struct publisher *publisher, json_t *report, json_t *problems)
{
    bool is_cut_off = publisher->inlet != NULL && inlet_report(publisher->inlet, report, problems);
    for (size_t index = 0; index < TROUBLE_COUNT; index++) {
        struct error problem;
        /* A table's fault stops both its snapshot and its identity. */
        if (index != TROUBLE_OF_IDENTITY || !health_read(publisher->healths[index], &problem) ||
            find_by_member(problems, "message", problem.text) == NULL)
            report_problem(problems, publisher->healths[index]);
    }
    report_problem(problems, queue_health(publisher->queue));
    queue_hurry(publisher->queue);
    const struct queue_report queue = queue_report(publisher->queue);
    uint64_t since = counter_read(&publisher->owed_since);
    bool is_behind = since != 0 && counter_read(&publisher->position) < queue.position;
    const char *phase = member_text(report, "state");
    json_object_update_new(report,
                           json_pack("{ss ss so so so so so so}", "phase", phase, "state",
                                     find_state(publisher, phase, is_cut_off), "queue",
                                     report_queue(publisher->queue), "queued",
                                     report_position(queue.durable_position), "events",
                                     report_count(&publisher->counters.events), "bytes",
                                     report_count(&publisher->counters.bytes), "snapshot_rows",
                                     report_count(&publisher->snapshot_rows), "lag_seconds",
                                     report_span(is_behind ? clock_now() - since : 0)));
}

json_t *publisher_report(struct publisher *publisher, json_t *problems)
{
    pthread_mutex_lock(&publisher->lock);
    json_t *report = json_deep_copy(publisher->shown);
    pthread_mutex_unlock(&publisher->lock);
    json_object_update_new(report, json_pack("{ss ss so}", "name", publisher->name, "node",
                                             publisher->database->node, "sink",
                                             report_text(publisher->publication->sink.text)));
    if (publisher->queue != NULL && strcmp(member_text(report, "state"), "away") != 0)
        report_work(publisher, report, problems);
    return report;
}
