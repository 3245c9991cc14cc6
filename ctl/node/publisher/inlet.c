#include "ctl/node/publisher/inlet.h"

#include "capture/filter/log_filter.h"
#include "capture/history/historian.h"
#include "ctl/node/laggards.h"
#include "ctl/node/report.h"

/* Both ends are in this process, and so agree. */
enum {
    TERMS = 1
};

struct inlet {
    struct cursor cursor; /* The send queue's, less what lies before `whole_from`. */
    struct cursor *queued;
    struct counter whole_from;
    char *name;
    struct health *health;
    struct log_filter *filter;
    struct historian *historian;
    struct lane *ends[2];
    struct sender *sender;
    struct receiver *receiver;
};

static void seek(struct cursor *cursor, uint64_t position)
{
    const struct inlet *inlet = (const struct inlet *)cursor;
    cursor_seek(inlet->queued, MAX(position, counter_read(&inlet->whole_from)));
}

static struct message *next(struct cursor *cursor)
{
    const struct inlet *inlet = (const struct inlet *)cursor;
    uint64_t whole_from = counter_read(&inlet->whole_from);
    struct message *message = NULL;
    while ((message = cursor_next(inlet->queued)) != NULL && whole_from != 0 &&
           log_header_of_head((struct slice){message->bytes, message->size}).after < whole_from)
        message_release(message);
    return message;
}

static uint64_t lacks(const struct cursor *cursor)
{
    return cursor_lacks(((const struct inlet *)cursor)->queued);
}

static void release(struct cursor *cursor, uint64_t position)
{
    cursor_release(((struct inlet *)cursor)->queued, position);
}

static void prod(void *source)
{
    source_request_mark(source);
}

struct inlet *inlet_new(const struct host *host, struct source *source,
                        const struct subscription_config *flow, struct queue *queue,
                        struct waker *owner)
{
    static const struct cursor_operations operations = {seek, next, lacks, release};
    struct runner *runner = source_runner(source);
    struct waker *waker = runner_waker(runner);
    struct inlet *inlet = g_new0(struct inlet, 1);
    inlet->name = g_strconcat("publication ", flow->name, NULL);
    inlet->cursor.operations = &operations;
    inlet->queued = queue_cursor(source_queue(source), inlet->name, waker);
    inlet->health = host_health(host, "send", inlet->name);
    /* No transaction has that for its origin, so none is taken for an echo. */
    inlet->filter = log_filter_new(&(struct log_filter_options){
        flow->selection, inlet->name, flow->mappings, .tells_of_losses = true});
    inlet->historian = historian_new(&(struct historian_options){
        capture_own_options(source_capture(source)), flow->selection, inlet->health, prod, source});
    for (size_t index = 0; index < G_N_ELEMENTS(inlet->ends); index++)
        inlet->ends[index] = lane_new(inlet->name);
    lane_join(inlet->ends[0], inlet->ends[1]);
    lane_set_user(inlet->ends[0], waker);
    lane_set_user(inlet->ends[1], waker);
    inlet->sender = sender_new(&(struct sender_options){
        .cursor = &inlet->cursor,
        .lane = inlet->ends[0],
        .health = inlet->health,
        .terms = TERMS,
        .filter = log_filter_apply,
        .filter_context = inlet->filter,
        .mender = historian_mender(inlet->historian),
        .log = queue_appender(source_queue(source)),
        .began_at = &capture_counters(source_capture(source))->began_at,
    });
    inlet->receiver = receiver_new(
        &(struct receiver_options){queue_appender(queue), inlet->ends[1], inlet->health, waker,
                                   owner, log_header_of_head(queue_last_head(queue))});
    runner_add(runner, sender_stage(inlet->sender));
    runner_add(runner, receiver_stage(inlet->receiver));
    laggards_watch(source_laggards(source), inlet->sender, inlet->name, inlet->health);
    return inlet;
}

void inlet_start(struct inlet *inlet)
{
    historian_start(inlet->historian);
}

void inlet_free(struct inlet *inlet)
{
    if (inlet == NULL)
        return;
    receiver_free(inlet->receiver);
    sender_free(inlet->sender);
    historian_free(inlet->historian);
    lane_free(inlet->ends[0]);
    lane_free(inlet->ends[1]);
    log_filter_free(inlet->filter);
    health_free(inlet->health);
    g_free(inlet->name);
    g_free(inlet);
}

void inlet_order(struct inlet *inlet, const struct receiver_order *order, uint64_t whole_from)
{
    struct receiver_order agreed = *order;
    agreed.terms = TERMS;
    counter_set(&inlet->whole_from, whole_from);
    receiver_start(inlet->receiver, &agreed);
}

struct receiver *inlet_receiver(const struct inlet *inlet)
{
    return inlet->receiver;
}

bool inlet_report(const struct inlet *inlet, json_t *report, json_t *problems)
{
    const struct withheld *withheld = log_filter_withheld(inlet->filter);
    const struct sender_counters *counters = sender_counters(inlet->sender);
    report_problem(problems, inlet->health);
    json_object_update_new(report,
                           json_pack("{so so so}", "confirmed",
                                     report_position(counter_read(&counters->position)),
                                     "filtered_rows", report_count(&withheld->filtered),
                                     "suppressed_rows", report_count(&withheld->suppressed)));
    return counter_read(&counters->state) == SENDER_STOPPED;
}
