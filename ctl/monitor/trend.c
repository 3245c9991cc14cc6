#include "ctl/monitor/trend.h"

#include <math.h>

#include "ctl/monitor/status.h"
#include "ctl/node/latency.h"
#include "ctl/node/report.h"

enum {
    POINT_LIMIT = 300,
    RECENT_POINTS = 10,
    GROWTH_POINTS = 60,
    LEAST_GROWTH_POINTS = 6,
};

/* The first LATENCY_COUNT are those latencies' means. */
enum series {
    SERIES_TIME = LATENCY_COUNT,
    SERIES_ROWS,
    SERIES_TRANSACTIONS,
    SERIES_LAG,
    SERIES_SEND_QUEUE,
    SERIES_RECEIVE_QUEUE,
    SERIES_WAL,
    SERIES_COUNT
};

static const char *name_of(unsigned series)
{
    static const char *const names[] = {"time",
                                        "rows_per_second",
                                        "transactions_per_second",
                                        "lag_seconds",
                                        "send_queue_bytes",
                                        "receive_queue_bytes",
                                        "retained_wal_bytes"};
    return series < LATENCY_COUNT ? latency_names[series] : names[series - LATENCY_COUNT];
}

/* What is not known is NAN. */
struct trend {
    double points[POINT_LIMIT][SERIES_COUNT];
    uint64_t count;
    double heartbeat; /* The latest. */
    double peak_lag;
    double peak_queue;
};

struct trends {
    GHashTable *flows;
};

struct trends *trends_new(void)
{
    struct trends *trends = g_new(struct trends, 1);
    trends->flows = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return trends;
}

void trends_free(struct trends *trends)
{
    g_hash_table_unref(trends->flows);
    g_free(trends);
}

static struct trend *trend_of(const struct trends *trends, const json_t *subscription)
{
    char *key = g_strconcat(member_text(subscription, "name"), " ",
                            member_text(subscription, "target"), NULL);
    struct trend *trend = g_hash_table_lookup(trends->flows, key);
    if (trend != NULL) {
        g_free(key);
        return trend;
    }
    trend = g_new0(struct trend, 1);
    trend->heartbeat = trend->peak_lag = trend->peak_queue = NAN;
    g_hash_table_insert(trends->flows, key, trend);
    return trend;
}

const json_t *flow_before(const json_t *before, const json_t *subscription)
{
    const json_t *earlier = status_find_flow(before, member_text(subscription, "name"),
                                             member_text(subscription, "target"));
    return json_equal(json_object_get(earlier, "counting_since"),
                      json_object_get(subscription, "counting_since"))
               ? earlier
               : NULL;
}

double flow_gain(const json_t *earlier, const json_t *subscription, const char *count)
{
    return member_number(subscription, count) - (double)member_count(earlier, count);
}

json_t *flow_capture(const json_t *status, const json_t *subscription)
{
    json_t *capture =
        json_object_get(status_find_node(status, member_text(subscription, "source")), "capture");
    return json_is_object(capture) ? capture : NULL;
}

static void add_point(struct trend *trend, const json_t *before, const json_t *status,
                      const json_t *subscription)
{
    const json_t *earlier = flow_before(before, subscription);
    const json_t *capture = flow_capture(status, subscription);
    double *point = trend->points[trend->count++ % POINT_LIMIT];
    point[SERIES_TIME] = member_number(status, "time");
    double seconds = earlier != NULL ? point[SERIES_TIME] - member_number(before, "time") : NAN;
    for (enum latency latency = 0; latency < LATENCY_COUNT; latency++) {
        struct spread spread = spread_between(earlier, subscription, latency);
        point[latency] = spread_mean(&spread);
    }
    point[SERIES_ROWS] = flow_gain(earlier, subscription, "rows") / seconds;
    point[SERIES_TRANSACTIONS] = flow_gain(earlier, subscription, "transactions") / seconds;
    point[SERIES_LAG] = member_number(subscription, "lag_seconds");
    point[SERIES_SEND_QUEUE] = member_number(capture, "queue/bytes");
    point[SERIES_RECEIVE_QUEUE] = member_number(subscription, "queue/bytes");
    point[SERIES_WAL] = member_number(capture, "retained_wal/bytes");
    trend->heartbeat =
        isnan(point[LATENCY_HEARTBEAT]) ? trend->heartbeat : point[LATENCY_HEARTBEAT];
    trend->peak_lag = fmax(trend->peak_lag, point[SERIES_LAG]);
    trend->peak_queue =
        fmax(trend->peak_queue, fmax(point[SERIES_SEND_QUEUE], point[SERIES_RECEIVE_QUEUE]));
}

void trends_add(struct trends *trends, const json_t *before, const json_t *status)
{
    size_t index = 0;
    json_t *subscription = NULL;
    json_array_foreach(json_object_get(status, "subscriptions"), index, subscription)
        add_point(trend_of(trends, subscription), before, status, subscription);
}

/* ---- Reading ---- */

/* An age of 0 is the latest. */
static double value_at(const struct trend *trend, uint64_t age, unsigned series)
{
    return age < MIN(trend->count, POINT_LIMIT)
               ? trend->points[(trend->count - 1 - age) % POINT_LIMIT][series]
               : NAN;
}

/* A latency counts by its transactions. */
static json_t *recent_mean(const struct trend *trend, unsigned series)
{
    double sum = 0;
    double weights = 0;
    for (uint64_t age = 0; age < RECENT_POINTS; age++) {
        double value = value_at(trend, age, series);
        double weight =
            series < LATENCY_COUNT ? fmax(value_at(trend, age, SERIES_TRANSACTIONS), 0.1) : 1;
        sum += isfinite(value) ? value * weight : 0;
        weights += isfinite(value) ? weight : 0;
    }
    return weights > 0 ? report_number(sum / weights) : json_null();
}

static json_t *report_recent(const struct trend *trend)
{
    json_t *latencies = json_object();
    for (unsigned latency = 0; latency < LATENCY_HEARTBEAT; latency++)
        json_object_set_new(latencies, name_of(latency), recent_mean(trend, latency));
    json_object_set_new(latencies, name_of(LATENCY_HEARTBEAT), report_number(trend->heartbeat));
    return json_pack("{so so so}", name_of(SERIES_ROWS), recent_mean(trend, SERIES_ROWS),
                     name_of(SERIES_TRANSACTIONS), recent_mean(trend, SERIES_TRANSACTIONS),
                     "latencies", latencies);
}

/* For each second of the latest `count` points, or NAN. A queue that keeps up rises and falls, so
 * it counts as growing only if the last third of them lies above all of the first. */
static double growth_over(const struct trend *trend, unsigned series, uint64_t count)
{
    double highest_then = NAN;
    double lowest_now = NAN;
    for (uint64_t age = 0; age < count / 3; age++) {
        highest_then = fmax(highest_then, value_at(trend, count - 1 - age, series));
        lowest_now = fmin(lowest_now, value_at(trend, age, series));
    }
    double growth = value_at(trend, 0, series) - value_at(trend, count - 1, series);
    double seconds = value_at(trend, 0, SERIES_TIME) - value_at(trend, count - 1, SERIES_TIME);
    return count >= LEAST_GROWTH_POINTS && lowest_now > highest_then && growth > 0
               ? growth / seconds
               : NAN;
}

/* The long view is the steadier, and the short one sees a stall that has just begun. */
static void forecast(const struct trend *trend, unsigned series, json_t *store)
{
    double growth = growth_over(trend, series, MIN(trend->count, GROWTH_POINTS));
    if (isnan(growth))
        growth = growth_over(trend, series, MIN(trend->count, RECENT_POINTS));
    double room = member_number(store, "limit") - member_number(store, "bytes");
    json_object_set_new(store, "seconds_until_full", report_number((room < 0 ? 0 : room) / growth));
}

static json_t *report_series(const struct trend *trend)
{
    json_t *report = json_object();
    for (unsigned series = 0; series < SERIES_COUNT; series++) {
        json_t *values = json_array();
        for (uint64_t age = MIN(trend->count, POINT_LIMIT); age-- > 0;) {
            double value = value_at(trend, age, series);
            /* A time is in seconds before the latest. */
            json_array_append_new(
                values,
                report_number(series == SERIES_TIME ? value - value_at(trend, 0, series) : value));
        }
        json_object_set_new(report, name_of(series), values);
    }
    return report;
}

void trends_annotate(const struct trends *trends, json_t *status, bool series)
{
    size_t index = 0;
    json_t *subscription = NULL;
    json_array_foreach(json_object_get(status, "subscriptions"), index, subscription)
    {
        const struct trend *trend = trend_of(trends, subscription);
        const json_t *capture = flow_capture(status, subscription);
        json_object_set_new(subscription, "recent", report_recent(trend));
        forecast(trend, SERIES_RECEIVE_QUEUE, json_object_get(subscription, "queue"));
        forecast(trend, SERIES_SEND_QUEUE, json_object_get(capture, "queue"));
        forecast(trend, SERIES_WAL, json_object_get(capture, "retained_wal"));
        if (series)
            json_object_set_new(subscription, "series", report_series(trend));
    }
}

json_t *trends_take_peaks(struct trends *trends, const json_t *subscription)
{
    struct trend *trend = trend_of(trends, subscription);
    json_t *peaks = json_pack(
        "{so so}", "peak_lag_seconds", report_number(trend->peak_lag), "peak_queue_bytes",
        trend->peak_queue < 0x1p62 ? json_integer((json_int_t)trend->peak_queue) : json_null());
    trend->peak_lag = trend->peak_queue = NAN;
    return peaks;
}
