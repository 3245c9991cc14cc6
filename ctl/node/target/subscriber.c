#include "ctl/node/target/subscriber.h"

#include "ctl/node/target/attempt.h"
#include "dataplane/base/clock.h"

#define FIRST_RETRY_SPAN (25 * MILLISECOND)
#define RETRY_SPAN_LIMIT (800 * MILLISECOND)

static void assemble(struct subscriber *subscriber, struct host *host, struct runner *runner)
{
    const struct subscription_config *subscription = subscriber->subscription;
    struct waker *stages = runner_waker(runner);
    struct lane *log_lane = host_flow_lane(host, subscription->source, LANE_LOG, subscription);
    lane_set_user(log_lane, stages);
    subscriber->receiver = receiver_new(
        &(struct receiver_options){.queue = queue_appender(subscriber->queue),
                                   .lane = log_lane,
                                   .health = subscriber->receiver_health,
                                   .waker = stages,
                                   .owner = subscriber->waker,
                                   .last = log_header_of_head(queue_last_head(subscriber->queue))});
    runner_add(runner, receiver_stage(subscriber->receiver));
    subscriber->circle = host_circle(host, subscription);
    if (subscriber->circle != NULL) {
        subscriber->inflow = circle_join(subscriber->circle, subscription, subscriber->queue,
                                         stages, subscriber->waker);
        subscriber->seat = subscriber->inflow->seat;
    }
    const struct writer_options writing = {subscriber->queue, runner,
                                           subscription,      &subscriber->key,
                                           subscriber->waker, subscriber->seat};
    writer_init(&subscriber->stream, false, &writing);
    writer_init(&subscriber->spill, true, &writing);
    if (subscriber->inflow != NULL)
        subscriber->inflow->position = &apply_counters(subscriber->stream.apply)->position;
    subscriber->porter = porter_new(host, subscription, &subscriber->key, subscriber->waker);
    subscriber->surveyor =
        surveyor_open(host, subscription, LANE_SURVEY, subscriber->health, subscriber->waker);
    subscriber->tailor = tailor_new(&(struct tailor_options){
        host, subscription, &subscriber->key, subscriber->waker, subscriber->porter,
        apply_counters(subscriber->stream.apply), &subscriber->loads_epoch});
    subscriber->auditor = auditor_new(host, subscriber);
}

struct subscriber *subscriber_new(struct host *host, const struct subscription_config *subscription,
                                  struct error *error)
{
    struct runner *runner = host_next_runner(host);
    g_autofree char *queue_name = g_strconcat(SITE_RECEIVE_QUEUE, subscription->name, NULL);
    struct queue *queue = host_queue(host, queue_name, 0, runner_waker(runner), error);
    if (queue == NULL)
        return NULL;
    struct subscriber *subscriber = g_new0(struct subscriber, 1);
    subscriber->database = &host->site->database;
    subscriber->subscription = subscription;
    subscriber->key = (struct progress_key){host->site->config->cluster, subscription->name};
    subscriber->waker = waker_new();
    subscriber->health = host_health(host, "apply", subscription->name);
    subscriber->receiver_health = host_health(host, "receive", subscription->name);
    subscriber->tables_health = host_health(host, "tables", subscription->name);
    subscriber->queue = queue;
    subscriber->orders = mailbox_new();
    subscriber->pause = dials_find(host->dials, DIAL_APPLY, subscription->name);
    subscriber->delay = dials_find(host->dials, DIAL_DELAY, subscription->name);
    subscriber->agents = dials_find(host->dials, DIAL_AGENTS, subscription->name);
    subscriber->memory = dials_find(host->dials, DIAL_APPLY_MEMORY, subscription->name);
    subscriber->runner = runner;
    subscriber->exceptions.last_id = -1;
    subscriber->has_stops = true;
    subscriber->replicated = queue_report(queue).released;
    counter_set(&subscriber->flushed, subscriber->replicated);
    subscriber->book = book_new(&subscriber->key, subscription->manual_reload);
    assemble(subscriber, host, runner);
    return subscriber;
}

static void *subscribe(void *argument)
{
    struct subscriber *subscriber = argument;
    const struct halt *halt = subscriber->database->halt;
    while (!halt_raised(halt)) {
        struct error error;
        if (subscriber_attempt(subscriber, &error) || halt_raised(halt))
            continue;
        health_set(subscriber->health, &error);
        subscriber->retry_span =
            CLAMP(subscriber->retry_span * 2, FIRST_RETRY_SPAN, RETRY_SPAN_LIMIT);
        halt_pause(halt, subscriber->retry_span);
    }
    return NULL;
}

void subscriber_start(struct subscriber *subscriber)
{
    queue_start(subscriber->queue);
    tailor_start(subscriber->tailor);
    thread_start(&subscriber->thread, "subscriber", subscribe, subscriber);
}

void subscriber_stop(struct subscriber *subscriber)
{
    thread_join(&subscriber->thread);
    porter_stop(subscriber->porter);
    tailor_stop(subscriber->tailor);
}

void subscriber_free(struct subscriber *subscriber)
{
    writer_clear(&subscriber->stream);
    writer_clear(&subscriber->spill);
    receiver_free(subscriber->receiver);
    queue_close(subscriber->queue);
    porter_free(subscriber->porter);
    tailor_free(subscriber->tailor);
    auditor_free(subscriber->auditor);
    mailbox_free(subscriber->orders);
    book_free(subscriber->book);
    standbys_clear(&subscriber->standbys);
    health_free(subscriber->health);
    health_free(subscriber->receiver_health);
    health_free(subscriber->tables_health);
    waker_free(subscriber->waker);
    g_free(subscriber);
}

const char *subscriber_name(const struct subscriber *subscriber)
{
    return subscriber->subscription->name;
}

json_t *subscriber_order(struct subscriber *subscriber, const json_t *request)
{
    json_t *reply = mailbox_ask(subscriber->orders, request);
    waker_wake(subscriber->waker);
    return reply;
}

void subscriber_obey_dials(struct subscriber *subscriber)
{
    uint64_t delay = atomic_load(&subscriber->delay->value);
    apply_set_delay(subscriber->stream.apply, delay);
    apply_set_delay(subscriber->spill.apply, delay);
    waker_wake(subscriber->waker);
}

void subscriber_hold(struct subscriber *subscriber, bool is_held)
{
    atomic_store(&subscriber->held, is_held);
    waker_wake(subscriber->waker);
}

bool subscriber_is_holding(const struct subscriber *subscriber)
{
    return atomic_load(&subscriber->holding);
}

void subscriber_read_positions(const struct subscriber *subscriber, uint64_t *visible,
                               uint64_t *stored)
{
    *stored = writer_stored(&subscriber->stream);
    *visible = writer_position(&subscriber->stream);
    *stored = MAX(*stored, writer_stored(&subscriber->stream));
}

bool subscriber_is_resting(const struct subscriber *subscriber)
{
    return atomic_load(&subscriber->resting);
}

json_t *subscriber_compare(struct subscriber *subscriber, const struct audit_order *order,
                           struct error *error)
{
    return auditor_compare(subscriber->auditor, order, error);
}

json_t *subscriber_compare_schema(struct subscriber *subscriber, char *const *accepted,
                                  struct error *error)
{
    return auditor_compare_schema(subscriber->auditor, accepted, error);
}

void subscriber_hurry(struct subscriber *subscriber)
{
    porter_hurry(subscriber->porter);
    tailor_hurry(subscriber->tailor);
}

void subscriber_set_offsets(struct subscriber *subscriber, int64_t node, int64_t database)
{
    apply_set_offsets(subscriber->stream.apply, node, database);
}
