#include "ctl/web/metrics.h"

#include <math.h>

#include "ctl/node/latency.h"
#include "ctl/node/report.h"

enum owner {
    OF_CLUSTER,
    OF_NODE,
    OF_LINK,
    OF_SENDER,
    OF_FLOW,
    OF_PUBLICATION,
    OF_QUEUE,
    OF_PEER,
    OF_PROBLEM,
    OF_ALERT,
    OWNER_COUNT
};

/* Each label's name, and the member that has its value. */
static const struct {
    const char *list;
    const char *labels[4][2];
} owners[OWNER_COUNT] = {
    [OF_CLUSTER] = {"clusters", {{NULL}}},
    [OF_NODE] = {"nodes", {{"node", "name"}}},
    [OF_LINK] = {"links", {{"node", "node"}, {"peer", "peer"}}},
    [OF_SENDER] = {"senders", {{"subscription", "subscription"}, {"target", "target"}}},
    [OF_FLOW] = {"subscriptions",
                 {{"subscription", "name"}, {"source", "source"}, {"target", "target"}}},
    [OF_PUBLICATION] = {"publications", {{"publication", "name"}, {"node", "node"}}},
    [OF_QUEUE] = {"queues", {{"queue", "name"}, {"node", "node"}}},
    [OF_PEER] = {"peers", {{"subscription", "subscription"}, {"node", "node"}}},
    [OF_PROBLEM] = {"problems", {{"part", "part"}, {"kind", "kind"}, {"code", "code"}}},
    [OF_ALERT] = {"alerts", {{"alert", "name"}, {"subject", "subject"}}},
};

/* One whose name ends in _total is a counter. A path that ends in "=A|B" gives 1 for those texts,
 * and a path of "" gives 1. A time is given in seconds. */
static const struct metric {
    const char *name;
    enum owner owner;
    const char *path;
    const char *help;
} metrics[] = {
    {"healthy", OF_CLUSTER, "healthy", "Whether every node answers, and none has a problem"},
    {"alerts_muted", OF_CLUSTER, "muted", "Whether notifications are held back"},
    {"problem", OF_PROBLEM, "", "A problem that a part has now"},
    {"alert", OF_ALERT, "", "An alert that is firing"},
    {"node_up", OF_NODE, "state=running|starting", "Whether the node answers"},
    {"node_start_time_seconds", OF_NODE, "started", "When the node started"},
    {"node_recent_errors", OF_NODE, "recent_errors", "Errors logged in the last five minutes"},
    {"node_clock_offset_seconds", OF_NODE, "clock_offset_seconds",
     "How far the node's clock is ahead of that of the node that was asked"},
    {"capture_running", OF_NODE, "capture/state=capturing",
     "Whether the source's log is being read"},
    {"capture_transactions_total", OF_NODE, "capture/transactions",
     "Transactions with rows that were captured"},
    {"capture_rows_total", OF_NODE, "capture/rows", "Rows that were captured"},
    {"capture_ignored_transactions_total", OF_NODE, "capture/ignored_transactions",
     "Transactions that were left out by order"},
    {"capture_spilled_transactions_total", OF_NODE, "capture/spilled_transactions",
     "Transactions that outgrew memory"},
    {"capture_largest_transaction_rows", OF_NODE, "capture/largest_transaction_rows",
     "The most rows in one transaction"},
    {"capture_memory_bytes", OF_NODE, "capture/memory_bytes", "What open transactions hold"},
    {"capture_idle_seconds_total", OF_NODE, "capture/idle_seconds",
     "Time in which capture's thread had no work"},
    {"capture_log_time_seconds", OF_NODE, "capture/log_time", "The time of the last commit read"},
    {"retained_wal_bytes", OF_NODE, "capture/retained_wal/bytes", "The WAL that the slot keeps"},
    {"retained_wal_limit_bytes", OF_NODE, "capture/retained_wal/limit",
     "The node's max_retained_wal"},
    {"send_queue_bytes", OF_NODE, "capture/queue/bytes", "What some target has not yet flushed"},
    {"send_queue_limit_bytes", OF_NODE, "capture/queue/limit", "The source's queue_limit"},
    {"link_up", OF_LINK, "state=up|local", "Whether the link is connected"},
    {"link_sent_bytes_total", OF_LINK, "bytes_sent", "Bytes sent to the peer"},
    {"link_received_bytes_total", OF_LINK, "bytes_received", "Bytes received from the peer"},
    {"link_round_trip_seconds", OF_LINK, "round_trip_seconds", "The link's round trip"},
    {"sender_stopped", OF_SENDER, "state=stopped", "Whether sending needs an operator"},
    {"filtered_rows_total", OF_SENDER, "filtered_rows",
     "Changes that no filter or chosen column let through"},
    {"suppressed_rows_total", OF_SENDER, "suppressed_rows", "Deletes that were suppressed"},
    {"subscription_replicating", OF_FLOW, "state=replicating|loading",
     "Whether changes are being applied"},
    {"subscription_stopped", OF_FLOW, "state=stopped", "Whether it needs an operator"},
    {"lag_seconds", OF_FLOW, "lag_seconds", "The age of the oldest commit that the target lacks"},
    {"lag_bytes", OF_FLOW, "lag_bytes", "The source's WAL beyond what is applied"},
    {"delay_seconds", OF_FLOW, "delay_seconds", "How far the target is kept behind"},
    {"applied_as_of_seconds", OF_FLOW, "applied_as_of",
     "All that was committed by this time is applied"},
    {"receive_queue_bytes", OF_FLOW, "queue/bytes", "What has arrived, and is not yet flushed"},
    {"receive_queue_limit_bytes", OF_FLOW, "queue/limit", "The target's queue_limit"},
    {"tables_active", OF_FLOW, "tables/active", "Tables whose changes are applied"},
    {"tables_loading", OF_FLOW, "tables/loading", "Tables that are being loaded"},
    {"tables_failed", OF_FLOW, "tables/failed", "Tables that cannot be loaded, or hold apply up"},
    {"tables_inactive", OF_FLOW, "tables/inactive", "Tables that are stopped, gone or outdated"},
    {"tables_outdated", OF_FLOW, "tables/outdated", "Tables that wait for a reload"},
    {"load_done_bytes", OF_FLOW, "load/bytes", "How much of the current load is done"},
    {"load_size_bytes", OF_FLOW, "load/total_bytes", "The size of the current load"},
    {"open_exceptions", OF_FLOW, "open_exceptions",
     "Exceptions that are not yet closed, up to 10000"},
    {"apply_transactions_total", OF_FLOW, "transactions", "Source transactions applied"},
    {"apply_rows_total", OF_FLOW, "rows", "Rows applied"},
    {"apply_unapplied_rows_total", OF_FLOW, "unapplied_rows",
     "Changes that the target did not take"},
    {"apply_tolerated_errors_total", OF_FLOW, "tolerated_errors", "Errors among ok_sqlstates"},
    {"apply_spilled_rows_total", OF_FLOW, "spilled_rows",
     "Rows that waited for their table's load"},
    {"apply_batches_total", OF_FLOW, "batches", "Target transactions committed"},
    {"apply_serialized_transactions_total", OF_FLOW, "serialized_transactions",
     "Transactions applied row by row"},
    {"apply_oversized_transactions_total", OF_FLOW, "oversized_transactions",
     "Transactions that took several batches"},
    {"apply_key_dependencies_total", OF_FLOW, "key_dependencies",
     "Rows that waited for an earlier batch with their key"},
    {"apply_unique_dependencies_total", OF_FLOW, "unique_dependencies",
     "Rows that waited for one with their unique value"},
    {"apply_table_dependencies_total", OF_FLOW, "table_dependencies",
     "Rows that waited for one with their table"},
    {"apply_foreign_key_dependencies_total", OF_FLOW, "foreign_key_dependencies",
     "Rows that waited for one with their parent or their children"},
    {"apply_unique_retries_total", OF_FLOW, "unique_retries",
     "Batches written again after a unique violation"},
    {"apply_deadlock_retries_total", OF_FLOW, "deadlock_retries",
     "Batches written again after a deadlock"},
    {"apply_memory_full_seconds_total", OF_FLOW, "memory_full_seconds",
     "Time in which apply had no room to read on"},
    {"apply_idle_seconds_total", OF_FLOW, "idle_seconds",
     "Time in which apply's thread had no work"},
    {"apply_agents", OF_FLOW, "agents", "Connections open for writing"},
    {"publication_running", OF_PUBLICATION, "state=publishing|snapshotting|closing",
     "Whether events are being written"},
    {"publication_lag_seconds", OF_PUBLICATION, "lag_seconds",
     "How long its queue has had changes that the sink lacks"},
    {"publication_queue_bytes", OF_PUBLICATION, "queue/bytes",
     "What is captured, and not yet in the sink"},
    {"publication_events_total", OF_PUBLICATION, "events",
     "Changes and snapshots' rows that were published"},
    {"publication_bytes_total", OF_PUBLICATION, "bytes",
     "The size of the messages that were published"},
    {"queue_waiting_messages", OF_QUEUE, "waiting", "Messages that wait for a consumer here"},
    {"queue_held_messages", OF_QUEUE, "held",
     "Messages that consumers have, and have not committed"},
    {"queue_outbound_messages", OF_QUEUE, "outbound",
     "Messages that are yet to reach another node"},
    {"queue_consumers", OF_QUEUE, "consumers", "Connections that get from this instance"},
    {"queue_puts_total", OF_QUEUE, "put", "Messages that were put through this node"},
    {"queue_gets_total", OF_QUEUE, "got", "Messages whose gets were committed here"},
    {"queue_backouts_total", OF_QUEUE, "backouts", "Gets that were rolled back"},
    {"queue_dead_letters_total", OF_QUEUE, "dead_letters", "Messages that became dead letters"},
    {"queue_expired_total", OF_QUEUE, "expired", "Messages that expired"},
    {"peer_clock_skew_seconds", OF_FLOW, "clock_skew_seconds",
     "How far the clock of the source's database is ahead of the target's"},
    {"peer_versions", OF_PEER, "versions", "Rows whose versions are stored"},
    {"peer_tombstones", OF_PEER, "tombstones", "Those of them that were deleted"},
    {"peer_barriers_total", OF_PEER, "barriers",
     "Messages committed to learn of the node's latest writes"},
};

static double value_of(const json_t *item, const char *path)
{
    g_auto(GStrv) parts = g_strsplit_set(path, "=|", -1);
    const json_t *member = parts[0] != NULL ? member_at(item, parts[0]) : json_true();
    if (!json_is_string(member))
        return json_is_boolean(member) ? json_is_true(member) : member_number(item, path);
    if (parts[1] != NULL)
        return g_strv_contains((const char *const *)parts + 1, json_string_value(member));
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(json_string_value(member), NULL);
    return time != NULL ? (double)g_date_time_to_unix(time) : NAN;
}

/* Without the closing brace. Every value is a name from the configuration, or made of such. */
static char *labels_of(const json_t *lists, enum owner owner, const json_t *item)
{
    GString *labels = g_string_new(NULL);
    g_string_printf(labels, "{cluster=\"%s\"", member_text(lists, "cluster"));
    for (size_t index = 0; owners[owner].labels[index][0] != NULL; index++) {
        g_autofree char *value = g_strdelimit(
            g_strdup(member_text(item, owners[owner].labels[index][1])), "\"\\\n", '_');
        g_string_append_printf(labels, ",%s=\"%s\"", owners[owner].labels[index][0], value);
    }
    return g_string_free(labels, FALSE);
}

static void render_metric(const json_t *lists, const struct metric *metric, GString *text)
{
    g_string_append_printf(text, "# HELP tailrace_%s %s.\n# TYPE tailrace_%s %s\n", metric->name,
                           metric->help, metric->name,
                           g_str_has_suffix(metric->name, "_total") ? "counter" : "gauge");
    size_t index = 0;
    json_t *item = NULL;
    json_array_foreach(json_object_get(lists, owners[metric->owner].list), index, item)
    {
        double value = value_of(item, metric->path);
        g_autofree char *labels = labels_of(lists, metric->owner, item);
        if (!isnan(value))
            g_string_append_printf(text, "tailrace_%s%s} %.15g\n", metric->name, labels, value);
    }
}

static void render_latency(const json_t *flow, const char *flow_labels, enum latency latency,
                           GString *text)
{
    struct spread spread = spread_between(NULL, flow, latency);
    g_autofree char *labels =
        g_strdup_printf("%s,stage=\"%s\"", flow_labels, latency_names[latency]);
    double below = 0;
    for (size_t index = 0; index + 1 < HISTOGRAM_BUCKETS; index++) {
        below += spread.buckets[index];
        g_string_append_printf(text, "tailrace_latency_seconds_bucket%s,le=\"%g\"} %.0f\n", labels,
                               (double)histogram_bounds[index] / G_USEC_PER_SEC, below);
    }
    g_string_append_printf(
        text,
        "tailrace_latency_seconds_bucket%s,le=\"+Inf\"} %.0f\n"
        "tailrace_latency_seconds_sum%s} %.6f\ntailrace_latency_seconds_count%s} %.0f\n",
        labels, spread.count, labels, spread.sum, labels, spread.count);
}

static void render_latencies(const json_t *lists, GString *text)
{
    g_string_append(
        text, "# HELP tailrace_latency_seconds The time that transactions spent in each stage.\n"
              "# TYPE tailrace_latency_seconds histogram\n");
    size_t index = 0;
    json_t *flow = NULL;
    json_array_foreach(json_object_get(lists, "subscriptions"), index, flow)
    {
        g_autofree char *labels = labels_of(lists, OF_FLOW, flow);
        for (enum latency latency = 0;
             latency < LATENCY_COUNT && json_object_get(flow, "latencies") != NULL; latency++)
            render_latency(flow, labels, latency, text);
    }
}

char *metrics_render(const json_t *status)
{
    json_auto_t *lists = json_pack("{s[O] s[] s[]}", "clusters", status, "senders", "peers");
    json_object_update(lists, (json_t *)status);
    size_t index = 0;
    json_t *node = NULL;
    json_array_foreach(json_object_get(status, "nodes"), index, node)
    {
        json_array_extend(json_object_get(lists, "senders"), member_at(node, "capture/sending"));
        json_array_extend(json_object_get(lists, "peers"), json_object_get(node, "peers"));
    }
    GString *text = g_string_new(NULL);
    for (const struct metric *metric = metrics; metric < metrics + G_N_ELEMENTS(metrics); metric++)
        render_metric(lists, metric, text);
    render_latencies(lists, text);
    return g_string_free(text, FALSE);
}
