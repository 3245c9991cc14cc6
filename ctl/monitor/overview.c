#include "ctl/monitor/overview.h"

#include <inttypes.h>
#include <math.h>

#include "ctl/config/values.h"
#include "ctl/monitor/grid.h"
#include "ctl/monitor/status.h"
#include "ctl/monitor/trend.h"
#include "ctl/node/report.h"

enum {
    TABLE_LIMIT = 1000,
    LABEL_WIDTH = 14,
    VALUE_WIDTH = 34,
};

/* The active ones go first. */
static void shorten_tables(json_t *tables)
{
    json_t *list = json_object_get(tables, "list");
    json_t *details = json_object_get(tables, "details");
    for (int round = 0; round < 2; round++) {
        const char *name = NULL;
        json_t *state = NULL;
        void *next = NULL;
        json_object_foreach_safe(list, next, name, state)
        {
            if (json_object_size(list) <= TABLE_LIMIT ||
                (round == 0 && json_object_get(details, name) != NULL))
                continue;
            json_object_del(details, name);
            json_object_del(list, name);
        }
    }
}

json_t *overview_gather(struct node *node)
{
    json_t *status = status_gather(node, NODE_FULL_REPORT);
    watch_annotate(node_watch(node), status, true);
    size_t index = 0;
    json_t *subscription = NULL;
    json_array_foreach(json_object_get(status, "subscriptions"), index, subscription)
        shorten_tables(json_object_get(subscription, "tables"));
    json_object_set_new(status, "exceptions", watch_exceptions(node_watch(node), status));
    return status;
}

/* ---- For a terminal ---- */

struct canvas {
    GString *text;
    unsigned width;
    bool rich;
};

/* A column for each second, up to the highest value in view. Takes over `value`. */
static void draw_chart(const struct canvas *canvas, const char *label, char *value,
                       const json_t *series)
{
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const marks[] = {"_", ".", "-", "=", "+", "*", "%", "#"};
    size_t count = json_array_size(series);
    size_t first = count - MIN(count, MAX(canvas->width, LABEL_WIDTH + VALUE_WIDTH + 14) -
                                          LABEL_WIDTH - VALUE_WIDTH - 4);
    double highest = 0;
    for (size_t index = first; index < count; index++)
        highest = fmax(highest, json_number_value(json_array_get(series, index)));
    int extra_bytes = (int)((long)strlen(value) - g_utf8_strlen(value, -1));
    g_string_append_printf(canvas->text, "  %-*s%-*s ", LABEL_WIDTH, label,
                           VALUE_WIDTH + extra_bytes, value);
    for (size_t index = first; index < count; index++) {
        const json_t *point = json_array_get(series, index);
        long level = highest > 0 ? lround(7 * fmax(json_number_value(point), 0) / highest) : 0;
        g_string_append(canvas->text,
                        json_is_number(point) ? (canvas->rich ? blocks : marks)[level] : " ");
    }
    g_string_append_c(canvas->text, '\n');
    g_free(value);
}

static char *describe_store(const json_t *store)
{
    g_autofree char *size = size_rounded(member_count(store, "bytes"));
    g_autofree char *outlook = outlook_text(store);
    return store != NULL ? g_strconcat(size, outlook[0] != '\0' ? ", " : "", outlook, NULL)
                         : g_strdup("-");
}

static void draw_flow(const struct canvas *canvas, const json_t *overview, const json_t *flow)
{
    const json_t *series = json_object_get(flow, "series");
    const json_t *capture = flow_capture(overview, flow);
    const json_t *tables = json_object_get(flow, "tables");
    const json_t *link =
        status_find_link(overview, member_text(flow, "source"), member_text(flow, "target"));
    g_autofree char *count =
        json_object_get(flow, "lead") == NULL
            ? g_strdup_printf(", %" PRIu64 " tables active", member_count(tables, "active"))
            : g_strdup("");
    g_string_append_printf(canvas->text, "\n%s: %s (%s) --%s--> %s (%s)%s\n",
                           member_text(flow, "name"), member_text(flow, "source"),
                           capture != NULL ? member_text(capture, "state") : "unreachable",
                           link != NULL ? member_text(link, "state") : "down",
                           member_text(flow, "target"), member_text(flow, "state"), count);
    draw_chart(canvas, "throughput",
               g_strdup_printf("%.0f rows/s, %.0f commits/s",
                               fmax(member_number(flow, "recent/rows_per_second"), 0),
                               fmax(member_number(flow, "recent/transactions_per_second"), 0)),
               json_object_get(series, "rows_per_second"));
    draw_chart(canvas, "latency", brief_span_text(member_number(flow, "recent/latencies/total")),
               json_object_get(series, "total"));
    draw_chart(canvas, "lag", brief_span_text(member_number(flow, "lag_seconds")),
               json_object_get(series, "lag_seconds"));
    draw_chart(canvas, "retained WAL", describe_store(json_object_get(capture, "retained_wal")),
               json_object_get(series, "retained_wal_bytes"));
    draw_chart(canvas, "send queue", describe_store(json_object_get(capture, "queue")),
               json_object_get(series, "send_queue_bytes"));
    draw_chart(canvas, "receive queue", describe_store(json_object_get(flow, "queue")),
               json_object_get(series, "receive_queue_bytes"));
}

static void draw_exceptions(const json_t *overview, GString *text)
{
    static const char *const members[] = {"node",   "table_name", "operation",
                                          "reason", "state",      "message"};
    struct grid grid = grid_new("EXCEPTION|NODE|TABLE|OPERATION|REASON|STATE|MESSAGE");
    size_t index = 0;
    json_t *exception = NULL;
    json_array_foreach(json_object_get(overview, "exceptions"), index, exception)
    {
        grid_add(&grid, g_strdup_printf("%" PRIu64, member_count(exception, "id")));
        for (size_t member = 0; member < G_N_ELEMENTS(members); member++)
            grid_add_member(&grid, exception, members[member]);
    }
    grid_finish(&grid, text);
}

char *overview_render(const json_t *overview, unsigned width, bool rich)
{
    const struct canvas canvas = {g_string_new(NULL), width, rich};
    status_render_verdict(overview, canvas.text);
    status_render_troubles(overview, canvas.text);
    size_t index = 0;
    json_t *flow = NULL;
    json_array_foreach(json_object_get(overview, "subscriptions"), index, flow)
        draw_flow(&canvas, overview, flow);
    status_render_loads(overview, canvas.text);
    status_render_publications(overview, canvas.text);
    status_render_queues(json_object_get(overview, "queues"), false, canvas.text);
    status_render_latencies(overview, canvas.text);
    status_render_tables(overview, canvas.text);
    draw_exceptions(overview, canvas.text);
    return g_string_free(canvas.text, FALSE);
}
