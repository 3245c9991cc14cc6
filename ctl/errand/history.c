/* history. An item is one subscription's figures over some time. Its words are --since and --until.
 */
#include <math.h>

#include "ctl/config/values.h"
#include "ctl/errand/errand.h"
#include "ctl/monitor/grid.h"
#include "ctl/node/latency.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "store/control/monitor.h"
#include "store/control/schema.h"

/* For g_free; NULL if it is neither a time nor a span. */
static char *read_time(const char *word, struct error *error)
{
    uint64_t span = 0;
    if (parse_span(word, &span, error))
        return log_time_text(clock_wall() - (int64_t)(span / MICROSECOND));
    g_autoptr(GRegex) brief =
        g_regex_new("^(\\d{4}-\\d\\d-\\d\\d[ T]\\d\\d:\\d\\d)(?!:)", G_REGEX_RAW, 0, NULL);
    g_autofree char *dated =
        g_strconcat(word, strlen(word) == strlen("2030-01-31") ? " 00:00" : "", NULL);
    g_autofree char *whole = g_regex_replace(brief, dated, -1, 0, "\\1:00", 0, NULL);
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(whole, utc);
    if (time == NULL)
        fail(error, ERROR_USAGE,
             "\"%s\" is not a time; write how long ago it was, as 2h, or '2030-01-31 14:00' in "
             "UTC, or add a zone as +02",
             word);
    return time != NULL ? g_date_time_format_iso8601(time) : NULL;
}

static bool check(const struct errand *errand, const struct config *config, struct error *error)
{
    (void)config;
    g_autofree char *from = read_time(errand->words[0], error);
    g_autofree char *to = from != NULL ? read_time(errand->words[1], error) : NULL;
    if (to == NULL)
        return false;
    g_autoptr(GDateTime) start = g_date_time_new_from_iso8601(from, NULL);
    g_autoptr(GDateTime) end = g_date_time_new_from_iso8601(to, NULL);
    *error = (struct error){0};
    return start == NULL || end == NULL || g_date_time_compare(start, end) <= 0 ||
           fail(error, ERROR_USAGE,
                "--since, which is an hour ago unless given, is later than --until; make it "
                "earlier");
}

static void add_rows(const struct errand *errand, const char *subscription, const char *text)
{
    json_auto_t *rows = json_loads(text, 0, NULL);
    size_t index = 0;
    json_t *row = NULL;
    json_array_foreach(rows, index, row)
    {
        struct spread total = spread_of_buckets(json_object_get(row, "total_buckets"));
        json_object_del(row, "place");
        json_object_update_new(row, json_pack("{ss so}", "subscription", subscription,
                                              "total_99_seconds",
                                              report_number(spread_quantile(&total, 0.99))));
        errand_add(errand, json_incref(row));
    }
}

static bool perform(const struct errand *errand, struct error *error)
{
    const struct config *config = errand->site->config;
    g_autofree char *from = read_time(errand->words[0], error);
    g_autofree char *to = read_time(errand->words[1], error);
    g_autoptr(pg_handle) pg = from != NULL && to != NULL ? pg_connect(&errand->site->database,
                                                                      PG_MODE_SQL, "history", error)
                                                         : NULL;
    bool exists = false;
    if (pg == NULL || !control_schema_exists(pg, &exists, error))
        return false;
    for (unsigned index = 0; exists && index < config->subscriptions->len; index++) {
        const struct subscription_config *subscription = config->subscriptions->pdata[index];
        if (!errand_is_for(errand, subscription))
            continue;
        g_autofree char *rows =
            monitor_read(pg, &(struct progress_key){config->cluster, subscription->name},
                         (struct monitor_range){from, to, errand->limit}, error);
        if (rows == NULL)
            return false;
        add_rows(errand, subscription->name, rows);
    }
    return true;
}

static void render(const json_t *items, GString *text)
{
    static const char *const spans[] = {"capture_seconds",   "capture_transaction_seconds",
                                        "queue_seconds",     "apply_seconds",
                                        "total_seconds",     "total_99_seconds",
                                        "heartbeat_seconds", "peak_lag_seconds"};
    struct grid grid = grid_new("UNTIL (UTC)|SUBSCRIPTION|TO|STATE|ROWS/S|CAPTURE|TRANSACTION|"
                                "QUEUE|APPLY|TOTAL|99%|HEARTBEAT|PEAK LAG|PEAK QUEUE");
    size_t index = 0;
    json_t *item = NULL;
    json_array_foreach(items, index, item)
    {
        grid_add(&grid, g_strdelimit(
                            g_strndup(member_text(item, "ended_at"), strlen("2030-01-31 14:00:00")),
                            "T", ' '));
        grid_add_member(&grid, item, "subscription");
        grid_add_member(&grid, item, "node");
        grid_add_member(&grid, item, "state");
        grid_add_rate(&grid, member_number(item, "rows") / member_number(item, "seconds"));
        for (size_t span = 0; span < G_N_ELEMENTS(spans); span++)
            grid_add_span(&grid, json_object_get(item, spans[span]));
        grid_add_size(&grid, json_object_get(item, "peak_queue_bytes"));
    }
    grid_finish(&grid, text);
}

const struct errand_kind history_errands[] = {
    {.command = "history",
     .verb = "",
     .list = "history",
     .least_words = 2,
     .most_words = 2,
     .roles = ROLE_TARGET,
     .need = NEEDS_DATABASE,
     .empty = "There are no figures for that time. A target writes them at each "
              "`monitor_interval`, by default a minute.",
     .check = check,
     .perform = perform,
     .render = render},
    {0},
};
