#include "ctl/monitor/watch.h"

#include <math.h>

#include "ctl/alert/alarms.h"
#include "ctl/alert/conditions.h"
#include "ctl/alert/herald.h"
#include "ctl/monitor/scribe.h"
#include "ctl/monitor/status.h"
#include "ctl/monitor/trend.h"
#include "ctl/node/offset.h"
#include "ctl/node/report.h"
#include "ctl/node/target/subscriber.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/thread.h"

#define WATCH_SPAN SECOND
/* So that the first look does not slow the start. */
#define FIRST_SPAN (250 * MILLISECOND)
#define STALE_SPAN (30 * SECOND)
/* For the links to come up, and the ledgers to be merged. */
#define SETTLING_SPAN (3 * SECOND)

struct watch {
    struct node *node;
    const struct site *site;
    struct thread thread;
    struct herald *herald;
    struct scribe *scribe;
    struct offset *offsets; /* The thread's, for each node. */
    uint64_t *heard_at;
    uint64_t started_at;

    pthread_mutex_t lock;
    json_t *latest;
    uint64_t latest_at;
    struct trends *trends;
    json_t *alarms;
};

struct watch *watch_new(struct node *node)
{
    const struct site *site = node_site(node);
    struct watch *watch = g_new(struct watch, 1);
    *watch = (struct watch){.node = node,
                            .site = site,
                            .herald = herald_new(site),
                            .scribe = scribe_new(site, watch),
                            .offsets = g_new0(struct offset, site->config->nodes->len),
                            .heard_at = g_new0(uint64_t, site->config->nodes->len),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .trends = trends_new(),
                            .alarms = json_object()};
    return watch;
}

static int64_t microseconds_of(const json_t *report, const char *name)
{
    double seconds = member_number(report, name);
    return fabs(seconds) < 1e10 ? (int64_t)(seconds * G_USEC_PER_SEC) : 0;
}

static void correct_clocks(const struct watch *watch, const struct node_config *source,
                           int64_t offset, const json_t *report)
{
    const GPtrArray *subscriptions = watch->site->config->subscriptions;
    int64_t of_database = offset + microseconds_of(report, "capture/database_clock_offset_seconds");
    for (unsigned index = 0; index < subscriptions->len; index++) {
        const struct subscription_config *subscription = subscriptions->pdata[index];
        struct subscriber *subscriber = node_subscriber(watch->node, subscription->name);
        if (subscriber != NULL && subscription->source == source)
            subscriber_set_offsets(subscriber, offset, of_database);
    }
}

static void hear_nodes(struct watch *watch, const json_t *status, uint64_t now)
{
    const GPtrArray *nodes = watch->site->config->nodes;
    for (unsigned index = 0; index < nodes->len; index++) {
        json_t *report = json_array_get(json_object_get(status, "nodes"), index);
        if (strcmp(member_text(report, "state"), "unreachable") == 0)
            continue;
        watch->heard_at[index] = now;
        herald_merge(watch->herald, json_object_get(report, "ledger"));
        json_object_del(report, "ledger");
        offset_improve(&watch->offsets[index],
                       (struct offset){microseconds_of(report, "clock_offset_seconds"),
                                       microseconds_of(report, "clock_doubt_seconds"),
                                       clock_wall()});
        correct_clocks(watch, nodes->pdata[index], offset_correction(watch->offsets[index]),
                       report);
    }
}

static bool is_muted(const struct watch *watch)
{
    int64_t time = clock_wall();
    return (int64_t)dials_read(node_host(watch->node)->dials, DIAL_MUTE, "") > time ||
           alerts_are_in_maintenance(&watch->site->config->alerts, time);
}

/* A node takes over only after the hold, and gives way at once, so two never speak together unless
 * they are cut off from each other. */
static bool may_speak(const struct watch *watch, uint64_t now)
{
    const struct config *config = watch->site->config;
    uint64_t patience = MAX(config->alerts.hold, SETTLING_SPAN);
    for (unsigned index = 0; config->nodes->pdata[index] != watch->site->node; index++) {
        if (now - MAX(watch->heard_at[index], watch->started_at) < patience)
            return false;
    }
    return now - watch->started_at >= SETTLING_SPAN && !is_muted(watch);
}

static void look(struct watch *watch)
{
    const struct alerts_config *alerts = &watch->site->config->alerts;
    json_t *status = status_gather(watch->node, NODE_WATCH_REPORT);
    uint64_t now = clock_now();
    hear_nodes(watch, status, now);
    json_auto_t *conditions = conditions_judge(alerts, status);
    pthread_mutex_lock(&watch->lock);
    trends_add(watch->trends, watch->latest, status);
    alarms_update(watch->alarms, conditions, alerts->hold, now, clock_wall());
    json_decref(watch->latest);
    watch->latest = status;
    watch->latest_at = now;
    /* The nodes that a stop takes away are no news. */
    bool speaks = may_speak(watch, now) && !halt_raised(watch->site->database.halt);
    herald_brief(watch->herald, speaks ? watch->alarms : NULL);
    pthread_mutex_unlock(&watch->lock);
}

static void *run(void *argument)
{
    struct watch *watch = argument;
    for (uint64_t span = FIRST_SPAN; halt_pause(watch->site->database.halt, span);
         span = WATCH_SPAN)
        look(watch);
    return NULL;
}

void watch_start(struct watch *watch)
{
    watch->started_at = clock_now();
    herald_start(watch->herald);
    scribe_start(watch->scribe);
    thread_start(&watch->thread, "watch", run, watch);
}

void watch_stop(struct watch *watch)
{
    if (watch == NULL)
        return;
    thread_join(&watch->thread);
    scribe_stop(watch->scribe);
    herald_stop(watch->herald);
}

void watch_free(struct watch *watch)
{
    if (watch == NULL)
        return;
    scribe_free(watch->scribe);
    herald_free(watch->herald);
    trends_free(watch->trends);
    json_decref(watch->latest);
    json_decref(watch->alarms);
    g_free(watch->offsets);
    g_free(watch->heard_at);
    g_free(watch);
}

void watch_annotate(struct watch *watch, json_t *status, bool series)
{
    pthread_mutex_lock(&watch->lock);
    trends_annotate(watch->trends, status, series);
    json_object_set_new(status, "alerts", alarms_report(watch->alarms));
    pthread_mutex_unlock(&watch->lock);
    json_object_set_new(status, "muted", json_boolean(is_muted(watch)));
}

json_t *watch_latest(struct watch *watch)
{
    pthread_mutex_lock(&watch->lock);
    json_t *status =
        clock_now() - watch->latest_at < STALE_SPAN ? json_deep_copy(watch->latest) : NULL;
    pthread_mutex_unlock(&watch->lock);
    if (status != NULL)
        watch_annotate(watch, status, false);
    return status;
}

json_t *watch_take_peaks(struct watch *watch, const json_t *subscription)
{
    pthread_mutex_lock(&watch->lock);
    json_t *peaks = trends_take_peaks(watch->trends, subscription);
    pthread_mutex_unlock(&watch->lock);
    return peaks;
}

void watch_report(struct watch *watch, json_t *report, bool for_watch)
{
    json_object_set_new(report, "warnings", herald_failures(watch->herald));
    if (for_watch)
        json_object_set_new(report, "ledger", herald_ledger(watch->herald));
}
