/* The status report as aligned tables. */
#include <inttypes.h>

#include "ctl/config/values.h"
#include "ctl/monitor/grid.h"
#include "ctl/monitor/readiness.h"
#include "ctl/monitor/status.h"
#include "ctl/node/latency.h"
#include "ctl/node/report.h"

enum {
    LISTED_TABLE_LIMIT = 20,
    BAR_WIDTH = 20
};

static void add_queue(struct grid *grid, const json_t *queue)
{
    g_autofree char *size = size_rounded(member_count(queue, "bytes"));
    g_autofree char *outlook = outlook_text(queue);
    grid_add(grid, queue == NULL
                       ? g_strdup("-")
                       : g_strconcat(size, outlook[0] != '\0' ? " (" : NULL, outlook, ")", NULL));
}

static void render_nodes(const json_t *nodes, GString *text)
{
    struct grid grid = grid_new("NODE|STATE|CAPTURE|READ TO|SEND QUEUE|WAL HELD|HELD BY");
    for (size_t index = 0; index < json_array_size(nodes); index++) {
        const json_t *node = json_array_get(nodes, index);
        const json_t *capture = json_object_get(node, "capture");
        const json_t *retained = json_object_get(capture, "retained_wal");
        grid_add_member(&grid, node, "name");
        grid_add_member(&grid, node, "state");
        grid_add_member(&grid, capture, "state");
        grid_add_member(&grid, capture, "read");
        add_queue(&grid, json_object_get(capture, "queue"));
        grid_add_size(&grid, json_object_get(retained, "bytes"));
        grid_add_member(&grid, retained, "held_by");
    }
    grid_finish(&grid, text);
}

void status_render_instances(const json_t *status, GString *text)
{
    const json_t *nodes = json_object_get(status, "nodes");
    struct grid grid = grid_new("NODE|INSTANCE|STATE|EXPOSED FOR|EXPOSED WAL|VERSION");
    for (size_t index = 0; index < json_array_size(nodes); index++) {
        const json_t *node = json_array_get(nodes, index);
        json_auto_t *instances = json_array();
        json_array_extend(instances, member_at(node, "mirroring/instances"));
        if (member_flag(node, "standby"))
            json_array_append_new(instances,
                                  json_pack("{ss ss}", "name", "(standby)", "state", "waiting"));
        for (size_t place = 0; place < json_array_size(instances); place++) {
            const json_t *instance = json_array_get(instances, place);
            grid_add_member(&grid, node, "name");
            grid_add_member(&grid, instance, "name");
            grid_add_member(&grid, instance, "state");
            grid_add_span(&grid, json_object_get(instance, "exposure_seconds"));
            grid_add_size(&grid, json_object_get(instance, "exposure_bytes"));
            grid_add_member(&grid, instance, "version");
        }
    }
    grid_finish(&grid, text);
}

static void render_links(const json_t *links, GString *text)
{
    struct grid grid = grid_new("LINK|STATE|PORT|ROUND TRIP|SENT|RECEIVED");
    for (size_t index = 0; index < json_array_size(links); index++) {
        const json_t *link = json_array_get(links, index);
        if (strcmp(member_text(link, "state"), "local") == 0)
            continue;
        bool up = strcmp(member_text(link, "state"), "up") == 0;
        grid_add(&grid,
                 g_strconcat(member_text(link, "node"), " -> ", member_text(link, "peer"), NULL));
        grid_add_member(&grid, link, "state");
        grid_add_member(&grid, link, "port");
        grid_add_span(&grid, up ? json_object_get(link, "round_trip_seconds") : NULL);
        grid_add_size(&grid, json_object_get(link, "bytes_sent"));
        grid_add_size(&grid, json_object_get(link, "bytes_received"));
    }
    grid_finish(&grid, text);
}

static void add_state(struct grid *grid, const json_t *subscription)
{
    const char *state = member_text(subscription, "state");
    g_autofree char *loaded = size_rounded(member_count(subscription, "loaded_bytes"));
    g_autofree char *delay = report_delay_text(subscription);
    const char *halted = member_text(json_object_get(subscription, "tables"), "halted");
    if (halted[0] != '\0' && strcmp(state, "replicating") == 0) {
        grid_add(grid, g_strdup_printf("%s, until `tailrace start`", halted));
        return;
    }
    if (delay != NULL && strcmp(state, "replicating") == 0) {
        grid_add(grid, g_strdup_printf("replicating (delay %s)", delay));
        return;
    }
    grid_add(grid, strcmp(state, "loading") == 0 ? g_strdup_printf("loading (%s)", loaded)
                                                 : g_strdup(state));
}

static void add_table_counts(struct grid *grid, const json_t *tables)
{
    static const char *const others[] = {"loading", "failed", "inactive"};
    GString *text = g_string_new("-");
    if (tables != NULL)
        g_string_printf(text, "%" PRIu64 " active", member_count(tables, "active"));
    for (size_t index = 0; index < G_N_ELEMENTS(others); index++) {
        if (member_count(tables, others[index]) > 0)
            g_string_append_printf(text, ", %" PRIu64 " %s", member_count(tables, others[index]),
                                   others[index]);
    }
    grid_add(grid, g_string_free(text, FALSE));
}

static void render_subscriptions(const json_t *subscriptions, GString *text)
{
    struct grid grid =
        grid_new("SUBSCRIPTION|FLOW|STATE|TABLES|APPLIED TO|RECEIVE QUEUE|BEHIND|LAG");
    for (size_t index = 0; index < json_array_size(subscriptions); index++) {
        const json_t *subscription = json_array_get(subscriptions, index);
        const json_t *tables = json_object_get(subscription, "tables");
        grid_add_member(&grid, subscription, "name");
        grid_add(&grid, g_strconcat(member_text(subscription, "source"), " -> ",
                                    member_text(subscription, "target"), NULL));
        add_state(&grid, subscription);
        if (json_object_get(subscription, "lead") != NULL)
            grid_add(&grid, g_strconcat("of ", member_text(subscription, "lead"), NULL));
        else
            add_table_counts(&grid, tables);
        grid_add_member(&grid, subscription, "position");
        add_queue(&grid, json_object_get(subscription, "queue"));
        grid_add_size(&grid, json_object_get(subscription, "lag_bytes"));
        grid_add_span(&grid, json_object_get(subscription, "lag_seconds"));
    }
    grid_finish(&grid, text);
}

void status_render_publications(const json_t *status, GString *text)
{
    const json_t *publications = json_object_get(status, "publications");
    struct grid grid = grid_new("PUBLICATION|NODE|SINK|STATE|PUBLISHED TO|EVENTS|QUEUE|LAG");
    for (size_t index = 0; index < json_array_size(publications); index++) {
        const json_t *publication = json_array_get(publications, index);
        uint64_t tables = member_count(publication, "snapshot_tables");
        grid_add_member(&grid, publication, "name");
        grid_add_member(&grid, publication, "node");
        grid_add_member(&grid, publication, "sink");
        if (tables > 0)
            grid_add(&grid, g_strdup_printf("%s (%" PRIu64 " to read)",
                                            member_text(publication, "state"), tables));
        else
            grid_add_member(&grid, publication, "state");
        grid_add_member(&grid, publication, "position");
        grid_add(&grid, g_strdup_printf("%" PRIu64, member_count(publication, "events")));
        add_queue(&grid, json_object_get(publication, "queue"));
        grid_add_span(&grid, json_object_get(publication, "lag_seconds"));
    }
    grid_finish(&grid, text);
}

static void add_outbound(struct grid *grid, const json_t *queue)
{
    GString *text = g_string_new(NULL);
    const json_t *transmit = json_object_get(queue, "transmit");
    g_string_printf(text, "%" PRIu64, member_count(queue, "outbound"));
    for (size_t index = 0; index < json_array_size(transmit); index++) {
        const json_t *route = json_array_get(transmit, index);
        g_string_append_printf(text, "%s%" PRIu64 " to %s%s", index == 0 ? " (" : ", ",
                               member_count(route, "waiting") + member_count(route, "in_doubt"),
                               member_text(route, "to"),
                               index + 1 == json_array_size(transmit) ? ")" : "");
    }
    grid_add(grid, g_string_free(text, FALSE));
}

void status_render_queues(const json_t *queues, bool shows_all, GString *text)
{
    static const char *const counts[] = {"waiting", "held", "consumers"};
    struct grid grid = grid_new("APPLICATION QUEUE|NODE|STATE|WAITING|HELD|CONSUMERS|OUTBOUND");
    for (size_t index = 0; index < json_array_size(queues); index++) {
        const json_t *queue = json_array_get(queues, index);
        const char *state = member_text(queue, "state");
        bool is_listed =
            (strcmp(state, "hosted") == 0 || strcmp(state, "drained") == 0) &&
            (shows_all || !g_str_has_suffix(member_text(queue, "name"), DEAD_LETTER_SUFFIX));
        if (!is_listed && member_count(queue, "waiting") + member_count(queue, "held") +
                                  member_count(queue, "outbound") ==
                              0)
            continue;
        grid_add_member(&grid, queue, "name");
        grid_add_member(&grid, queue, "node");
        grid_add_member(&grid, queue, "state");
        for (size_t place = 0; place < G_N_ELEMENTS(counts); place++)
            grid_add(&grid, g_strdup_printf("%" PRIu64, member_count(queue, counts[place])));
        add_outbound(&grid, queue);
    }
    grid_finish(&grid, text);
}

void status_render_latencies(const json_t *status, GString *text)
{
    struct grid grid =
        grid_new("LATENCY OF|TO|ROWS/S|CAPTURE|TRANSACTION|QUEUE|APPLY|END TO END|TOTAL|HEARTBEAT");
    size_t index = 0;
    json_t *subscription = NULL;
    json_array_foreach(json_object_get(status, "subscriptions"), index, subscription)
    {
        const json_t *latencies = member_at(subscription, "recent/latencies");
        if (!json_is_number(json_object_get(latencies, "total")) &&
            !json_is_number(json_object_get(latencies, "heartbeat")))
            continue;
        grid_add_member(&grid, subscription, "name");
        grid_add_member(&grid, subscription, "target");
        grid_add_rate(&grid, member_number(subscription, "recent/rows_per_second"));
        for (enum latency latency = 0; latency < LATENCY_COUNT; latency++)
            grid_add_span(&grid, json_object_get(latencies, latency_names[latency]));
    }
    grid_finish(&grid, text);
}

void status_render_tables(const json_t *status, GString *text)
{
    const json_t *subscriptions = json_object_get(status, "subscriptions");
    struct grid grid = grid_new("TABLE|TARGET|STATE|DETAIL");
    size_t count = 0;
    for (size_t index = 0; index < json_array_size(subscriptions); index++) {
        const json_t *subscription = json_array_get(subscriptions, index);
        const char *name = NULL;
        json_t *state = NULL;
        const json_t *tables = json_object_get(subscription, "tables");
        json_object_foreach(json_object_get(tables, "list"), name, state)
        {
            if (g_strcmp0(json_string_value(state), "active") == 0 || ++count > LISTED_TABLE_LIMIT)
                continue;
            grid_add(&grid, g_strdup(name));
            grid_add_member(&grid, subscription, "target");
            grid_add(&grid, g_strconcat("", json_string_value(state), NULL));
            grid_add(&grid, g_strdup(member_text(json_object_get(tables, "details"), name)));
        }
    }
    grid_finish(&grid, text);
    if (count > LISTED_TABLE_LIMIT)
        g_string_append_printf(text, "and %zu more that are not active; --json lists them all\n",
                               count - LISTED_TABLE_LIMIT);
}

void status_render_loads(const json_t *status, GString *text)
{
    const json_t *subscriptions = json_object_get(status, "subscriptions");
    for (size_t index = 0; index < json_array_size(subscriptions); index++) {
        const json_t *subscription = json_array_get(subscriptions, index);
        const json_t *load = json_object_get(subscription, "load");
        if (!json_is_object(load) || strcmp(member_text(subscription, "state"), "loading") != 0)
            continue;
        uint64_t percent = MIN(member_count(load, "percent"), 100);
        const json_t *left = json_object_get(load, "seconds_left");
        g_autofree char *bar = g_strnfill(percent * BAR_WIDTH / 100, '#');
        g_autofree char *total = size_rounded(member_count(load, "total_bytes"));
        g_autofree char *time = rough_span_text(json_number_value(left));
        g_string_append_printf(text, "%s on %s [%-*s] %" PRIu64 "%% of %s",
                               member_text(subscription, "name"),
                               member_text(subscription, "target"), BAR_WIDTH, bar, percent, total);
        if (json_is_number(left) && percent < 100)
            g_string_append_printf(text, ", about %s left", time);
        g_string_append_c(text, '\n');
    }
}

static void render_schemas(const json_t *subscriptions, GString *text)
{
    for (size_t index = 0; index < json_array_size(subscriptions); index++) {
        const json_t *subscription = json_array_get(subscriptions, index);
        const json_t *schema = json_object_get(subscription, "schema");
        const char *name = member_text(subscription, "name");
        const char *target = member_text(subscription, "target");
        if (member_count(schema, "chores") > 0)
            g_string_append_printf(text,
                                   "\n%s on %s has %" PRIu64
                                   " indexes, keys, views or large objects still to build\n",
                                   name, target, member_count(schema, "chores"));
        if (member_count(schema, "note_count") > 0)
            g_string_append_printf(text, "\nBefore a cut-over of %s to %s:\n", name, target);
        render_notes(json_object_get(schema, "notes"), member_count(schema, "note_count"), text);
    }
}

static void render_log_plans(const json_t *nodes, GString *text)
{
    for (size_t index = 0; index < json_array_size(nodes); index++) {
        const json_t *node = json_array_get(nodes, index);
        const json_t *capture = json_object_get(node, "capture");
        if (json_object_get(capture, "log") != NULL)
            g_string_append_c(text, '\n');
        render_log_plan(member_text(node, "name"), capture, text);
    }
}

static void render_pauses(const json_t *pauses, GString *text)
{
    for (size_t index = 0; index < json_array_size(pauses); index++) {
        const json_t *pause = json_array_get(pauses, index);
        const char *subject = member_text(pause, "subject");
        g_autofree char *part =
            g_strconcat(member_text(pause, "name"), subject[0] != '\0' ? " " : "", subject, NULL);
        g_string_append_printf(text, "\n%s %s is paused, until `tailrace resume %s`\n",
                               member_text(pause, "node"), part, part);
    }
}

void status_render_verdict(const json_t *status, GString *text)
{
    size_t alerts = json_array_size(json_object_get(status, "alerts"));
    g_string_append_printf(text, "Cluster %s %s%s", member_text(status, "cluster"),
                           member_flag(status, "healthy") ? "is healthy" : "is NOT healthy",
                           json_array_size(json_object_get(status, "paused")) > 0 ? ", and PAUSED"
                                                                                  : "");
    if (alerts > 0)
        g_string_append_printf(text, ", with %zu ALERT%s", alerts, alerts == 1 ? "" : "S");
    g_string_append_c(text, '\n');
}

static void render_alerts(const json_t *status, GString *text)
{
    size_t index = 0;
    json_t *alert = NULL;
    json_array_foreach(json_object_get(status, "alerts"), index, alert) g_string_append_printf(
        text, "%sAlert %s for %s, since %.19sZ: %s\n", index == 0 ? "\n" : "",
        member_text(alert, "name"), member_text(alert, "subject"), member_text(alert, "since"),
        member_text(alert, "message"));
    if (member_flag(status, "muted"))
        g_string_append(text, "\nAlerts are muted, by `maintenance` or `tailrace set mute`\n");
}

void status_render_troubles(const json_t *status, GString *text)
{
    render_alerts(status, text);
    render_pauses(json_object_get(status, "paused"), text);
    const json_t *warnings = json_object_get(status, "warnings");
    for (size_t index = 0; index < json_array_size(warnings); index++)
        g_string_append_printf(text, "\nWarning: %s\n",
                               json_string_value(json_array_get(warnings, index)));
    const json_t *problems = json_object_get(status, "problems");
    for (size_t index = 0; index < json_array_size(problems); index++) {
        const json_t *problem = json_array_get(problems, index);
        g_string_append_printf(text, "\n%s (%s): %s\n", member_text(problem, "part"),
                               strcmp(member_text(problem, "kind"), "retrying") == 0
                                   ? "retrying"
                                   : "needs an operator",
                               member_text(problem, "message"));
    }
}

char *status_render(const json_t *status)
{
    GString *text = g_string_new(NULL);
    status_render_verdict(status, text);
    render_nodes(json_object_get(status, "nodes"), text);
    status_render_instances(status, text);
    render_links(json_object_get(status, "links"), text);
    render_subscriptions(json_object_get(status, "subscriptions"), text);
    status_render_publications(status, text);
    status_render_queues(json_object_get(status, "queues"), false, text);
    status_render_latencies(status, text);
    size_t length = text->len;
    status_render_loads(status, text);
    if (text->len > length)
        g_string_insert_c(text, (gssize)length, '\n');
    status_render_tables(status, text);
    render_schemas(json_object_get(status, "subscriptions"), text);
    readiness_render(status, text);
    render_log_plans(json_object_get(status, "nodes"), text);
    status_render_troubles(status, text);
    return g_string_free(text, FALSE);
}
