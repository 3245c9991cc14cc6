#include "ctl/node/publisher/feed.h"

#include "capture/filter/log_filter.h"
#include "capture/history/historian.h"
#include "ctl/node/laggards.h"
#include "ctl/node/report.h"

/* Both ends are in this process, and so agree. */
enum {
    TERMS = 1
};

struct feed {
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
    const struct feed *feed = (const struct feed *)cursor;
    cursor_seek(feed->queued, MAX(position, counter_read(&feed->whole_from)));
}

static struct message *next(struct cursor *cursor)
{
    const struct feed *feed = (const struct feed *)cursor;
    uint64_t whole_from = counter_read(&feed->whole_from);
    struct message *message = NULL;
    while ((message = cursor_next(feed->queued)) != NULL && whole_from != 0 &&
           log_header_of_head((struct slice){message->bytes, message->size}).after < whole_from)
        message_release(message);
    return message;
}

static uint64_t lacks(const struct cursor *cursor)
{
    return cursor_lacks(((const struct feed *)cursor)->queued);
}

static void release(struct cursor *cursor, uint64_t position)
{
    cursor_release(((struct feed *)cursor)->queued, position);
}

static void prod(void *source)
{
    source_request_mark(source);
}

struct feed *feed_new(const struct host *host, struct source *source,
                      const struct subscription_config *flow, struct queue *queue,
                      struct waker *owner)
{
    static const struct cursor_operations operations = {seek, next, lacks, release};
    struct runner *runner = source_runner(source);
    struct waker *waker = runner_waker(runner);
    struct feed *feed = g_new0(struct feed, 1);
    feed->name = g_strconcat("publication ", flow->name, NULL);
    feed->cursor.operations = &operations;
    feed->queued = queue_cursor(source_queue(source), feed->name, waker);
    feed->health = host_health(host, "send", feed->name);
    /* No transaction has that for its origin, so none is taken for an echo. */
    feed->filter = log_filter_new(&(struct log_filter_options){
        flow->selection, feed->name, flow->mappings, .tells_of_losses = true});
    feed->historian = historian_new(&(struct historian_options){
        capture_own_options(source_capture(source)), flow->selection, feed->health, prod, source});
    for (size_t index = 0; index < G_N_ELEMENTS(feed->ends); index++)
        feed->ends[index] = lane_new(feed->name);
    lane_join(feed->ends[0], feed->ends[1]);
    lane_set_user(feed->ends[0], waker);
    lane_set_user(feed->ends[1], waker);
    feed->sender = sender_new(&(struct sender_options){
        .cursor = &feed->cursor,
        .lane = feed->ends[0],
        .health = feed->health,
        .terms = TERMS,
        .filter = log_filter_apply,
        .filter_context = feed->filter,
        .mender = historian_mender(feed->historian),
        .log = queue_appender(source_queue(source)),
        .began_at = &capture_counters(source_capture(source))->began_at,
    });
    feed->receiver = receiver_new(
        &(struct receiver_options){queue_appender(queue), feed->ends[1], feed->health, waker, owner,
                                   log_header_of_head(queue_last_head(queue))});
    runner_add(runner, sender_stage(feed->sender));
    runner_add(runner, receiver_stage(feed->receiver));
    laggards_watch(source_laggards(source), feed->sender, feed->name, feed->health);
    return feed;
}

void feed_start(struct feed *feed)
{
    historian_start(feed->historian);
}

void feed_free(struct feed *feed)
{
    if (feed == NULL)
        return;
    receiver_free(feed->receiver);
    sender_free(feed->sender);
    historian_free(feed->historian);
    lane_free(feed->ends[0]);
    lane_free(feed->ends[1]);
    log_filter_free(feed->filter);
    health_free(feed->health);
    g_free(feed->name);
    g_free(feed);
}

void feed_order(struct feed *feed, const struct receiver_order *order, uint64_t whole_from)
{
    struct receiver_order agreed = *order;
    agreed.terms = TERMS;
    counter_set(&feed->whole_from, whole_from);
    receiver_start(feed->receiver, &agreed);
}

struct receiver *feed_receiver(const struct feed *feed)
{
    return feed->receiver;
}

bool feed_report(const struct feed *feed, json_t *report, json_t *problems)
{
    const struct withheld *withheld = log_filter_withheld(feed->filter);
    const struct sender_counters *counters = sender_counters(feed->sender);
    report_problem(problems, feed->health);
    json_object_update_new(report,
                           json_pack("{so so so}", "confirmed",
                                     report_position(counter_read(&counters->position)),
                                     "filtered_rows", report_count(&withheld->filtered),
                                     "suppressed_rows", report_count(&withheld->suppressed)));
    return counter_read(&counters->state) == SENDER_STOPPED;
}
