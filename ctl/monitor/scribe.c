#include "ctl/monitor/scribe.h"

#include <math.h>

#include "ctl/monitor/logbook.h"
#include "ctl/monitor/trend.h"
#include "ctl/node/latency.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/thread.h"
#include "store/control/monitor.h"

#define LOG_NAME "log"
#define LOG_SPAN (5 * SECOND)

enum {
    KEPT_ENTRY_LIMIT = 500
};

struct scribe {
    const struct site *site;
    struct watch *watch;
    struct thread log_thread; /* Apart, since a database may hang. */
    struct thread figures_thread;
    uint64_t next_entry;
    json_t *written; /* By subscription, the status of its last row. */
    bool has_complained;
};

struct scribe *scribe_new(const struct site *site, struct watch *watch)
{
    struct scribe *scribe = g_new(struct scribe, 1);
    *scribe = (struct scribe){.site = site, .watch = watch, .written = json_object()};
    return scribe;
}

/* ---- The log ---- */

json_t *scribe_read_log(const struct site *site)
{
    struct error ignored;
    g_autofree char *text = NULL;
    state_get_text(site->database.state, LOG_NAME, &text, &ignored);
    json_auto_t *stored = json_loads(text != NULL ? text : "[]", 0, NULL);
    json_t *entries = json_array();
    json_array_extend(entries, stored);
    return entries;
}

/* A data_dir that cannot be written has its own message. */
static void keep_log(struct scribe *scribe)
{
    json_auto_t *news = logbook_read(&scribe->next_entry);
    if (json_array_size(news) == 0)
        return;
    json_auto_t *entries = scribe_read_log(scribe->site);
    json_array_extend(entries, news);
    while (json_array_size(entries) > KEPT_ENTRY_LIMIT)
        json_array_remove(entries, 0);
    struct error ignored;
    g_autofree char *text = json_dumps(entries, JSON_COMPACT);
    state_put_text(scribe->site->database.state, LOG_NAME, text, &ignored);
}

/* ---- Figures ---- */

static json_t *time_of(const json_t *status)
{
    return report_time((int64_t)(member_number(status, "time") * G_USEC_PER_SEC));
}

static void add_latencies(json_t *row, const json_t *earlier, const json_t *subscription)
{
    for (enum latency latency = 0; latency < LATENCY_COUNT; latency++) {
        struct spread spread = spread_between(earlier, subscription, latency);
        g_autofree char *column = g_strconcat(latency_names[latency], "_seconds", NULL);
        json_object_set_new(row, column, report_number(spread_mean(&spread)));
    }
    struct spread total = spread_between(earlier, subscription, LATENCY_TOTAL);
    json_t *buckets = json_array();
    for (size_t index = 0; index < HISTOGRAM_BUCKETS; index++)
        json_array_append_new(buckets, json_integer((json_int_t)total.buckets[index]));
    json_object_set_new(row, "total_buckets", buckets);
}

static char *compose_row(const struct scribe *scribe, const json_t *before, const json_t *status,
                         json_t *subscription)
{
    const json_t *earlier = flow_before(before, subscription);
    json_t *counters = json_copy(subscription);
    json_object_del(counters, "latencies");
    json_object_del(counters, "recent");
    json_auto_t *row =
        json_pack("{so so ss sI sI sO? so}", "started_at",
                  earlier != NULL ? time_of(before)
                                  : json_copy(json_object_get(subscription, "counting_since")),
                  "ended_at", time_of(status), "state", member_text(subscription, "state"),
                  "transactions", (json_int_t)flow_gain(earlier, subscription, "transactions"),
                  "rows", (json_int_t)flow_gain(earlier, subscription, "rows"), "capture",
                  flow_capture(status, subscription), "apply", counters);
    json_object_update_new(row, watch_take_peaks(scribe->watch, subscription));
    add_latencies(row, earlier, subscription);
    /* The server refuses an escape for a character that its encoding lacks, so each stays text. */
    g_autofree char *text =
        json_dumps(row, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    g_autoptr(GRegex) escape = g_regex_new("\\\\[^u](*SKIP)(*FAIL)|\\\\u", G_REGEX_RAW, 0, NULL);
    return g_regex_replace_literal(escape, text, -1, 0, "\\\\u", 0, NULL);
}

/* After a failure, the next row covers this one's time too. */
static bool write_rows(struct scribe *scribe, json_t *status, struct error *error)
{
    const struct site *site = scribe->site;
    g_autoptr(pg_handle) pg = NULL;
    size_t index = 0;
    json_t *subscription = NULL;
    json_array_foreach(json_object_get(status, "subscriptions"), index, subscription)
    {
        const struct progress_key key = {site->config->cluster, member_text(subscription, "name")};
        const json_t *before = json_object_get(scribe->written, key.subscription);
        if (strcmp(member_text(subscription, "target"), site->node->name) != 0 ||
            strcmp(member_text(subscription, "state"), "starting") == 0 ||
            member_number(before, "time") == member_number(status, "time"))
            continue;
        if (pg == NULL && (pg = pg_connect(&site->database, PG_MODE_SQL, "monitor", error)) == NULL)
            return false;
        g_autofree char *row = compose_row(scribe, before, status, subscription);
        if (!monitor_add(pg, &key, row, site->config->monitoring.retention, error))
            return false;
        json_object_set(scribe->written, key.subscription, status);
    }
    return true;
}

static void write_figures(struct scribe *scribe)
{
    struct error error;
    json_auto_t *status = watch_latest(scribe->watch);
    bool failed = !write_rows(scribe, status, &error) && error.kind != ERROR_UNAVAILABLE;
    if (failed && !scribe->has_complained)
        log_warning("history_unwritten", scribe->site->node->name,
                    "cannot write to tailrace.monitor: %s", error.text);
    scribe->has_complained = failed;
}

static void *run_log(void *argument)
{
    struct scribe *scribe = argument;
    while (halt_pause(scribe->site->database.halt, LOG_SPAN))
        keep_log(scribe);
    return NULL;
}

static void *run_figures(void *argument)
{
    struct scribe *scribe = argument;
    while (halt_pause(scribe->site->database.halt, scribe->site->config->monitoring.interval))
        write_figures(scribe);
    return NULL;
}

void scribe_start(struct scribe *scribe)
{
    thread_start(&scribe->log_thread, "scribe", run_log, scribe);
    if (scribe->site->config->monitoring.interval != 0)
        thread_start(&scribe->figures_thread, "history", run_figures, scribe);
}

void scribe_stop(struct scribe *scribe)
{
    thread_join(&scribe->log_thread);
    thread_join(&scribe->figures_thread);
    keep_log(scribe);
}

void scribe_free(struct scribe *scribe)
{
    json_decref(scribe->written);
    g_free(scribe);
}
