/* The status report as aligned tables. */
#include <inttypes.h>

#include "ctl/monitor/status.h"
#include "ctl/node/report.h"

enum {
    COLUMN_LIMIT = 8,
    LISTED_TABLE_LIMIT = 20
};

/* Cells are added row by row, headings first. */
struct grid {
    size_t columns;
    GPtrArray *cells;
};

static struct grid grid_new(const char *headings)
{
    struct grid grid = {0, g_ptr_array_new_with_free_func(g_free)};
    g_auto(GStrv) words = g_strsplit(headings, "|", COLUMN_LIMIT);
    for (; words[grid.columns] != NULL; grid.columns++)
        g_ptr_array_add(grid.cells, g_strdup(words[grid.columns]));
    return grid;
}

/* Takes over the text. */
static void add(struct grid *grid, char *text)
{
    g_ptr_array_add(grid->cells, text);
}

static void add_member(struct grid *grid, const json_t *object, const char *name)
{
    const char *text = member_text(object, name);
    add(grid, g_strdup(text[0] != '\0' ? text : "-"));
}

static void add_size(struct grid *grid, const json_t *bytes)
{
    add(grid,
        json_is_integer(bytes) ? g_format_size((guint64)json_integer_value(bytes)) : g_strdup("-"));
}

static void add_span(struct grid *grid, const json_t *span)
{
    double seconds = json_number_value(span);
    if (!json_is_number(span))
        add(grid, g_strdup("-"));
    else if (seconds < 1)
        add(grid, g_strdup_printf("%.1f ms", seconds * 1000));
    else
        add(grid, seconds < 600 ? g_strdup_printf("%.1f s", seconds)
                                : g_strdup_printf("%.0f min", seconds / 60));
}

static void add_queue(struct grid *grid, const json_t *queue)
{
    g_autofree char *size = g_format_size(member_count(queue, "bytes"));
    add(grid, queue == NULL
                  ? g_strdup("-")
                  : g_strconcat(size, json_is_true(json_object_get(queue, "full")) ? " (full)" : "",
                                NULL));
}

/* Frees the grid. One with only headings is left out. */
static void grid_finish(struct grid *grid, GString *text)
{
    g_autoptr(GPtrArray) cells = grid->cells;
    glong widths[COLUMN_LIMIT] = {0};
    if (grid->columns == 0 || cells->len == grid->columns)
        return;
    for (unsigned index = 0; index < cells->len; index++)
        widths[index % grid->columns] =
            MAX(widths[index % grid->columns], g_utf8_strlen(cells->pdata[index], -1));
    g_string_append_c(text, '\n');
    for (unsigned index = 0; index < cells->len; index++) {
        size_t column = index % grid->columns;
        int padding = (int)(widths[column] - g_utf8_strlen(cells->pdata[index], -1)) + 2;
        g_string_append(text, cells->pdata[index]);
        if (column + 1 < grid->columns)
            g_string_append_printf(text, "%*s", padding, "");
        else
            g_string_append_c(text, '\n');
    }
}

static void render_nodes(const json_t *nodes, GString *text)
{
    struct grid grid = grid_new("NODE|STATE|CAPTURE|READ TO|SEND QUEUE|WAL HELD|HELD BY");
    for (size_t index = 0; index < json_array_size(nodes); index++) {
        const json_t *node = json_array_get(nodes, index);
        const json_t *capture = json_object_get(node, "capture");
        const json_t *retained = json_object_get(capture, "retained_wal");
        add_member(&grid, node, "name");
        add_member(&grid, node, "state");
        add_member(&grid, capture, "state");
        add_member(&grid, capture, "read");
        add_queue(&grid, json_object_get(capture, "queue"));
        add_size(&grid, json_object_get(retained, "bytes"));
        add_member(&grid, retained, "held_by");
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
        add(&grid, g_strconcat(member_text(link, "node"), " -> ", member_text(link, "peer"), NULL));
        add_member(&grid, link, "state");
        add_member(&grid, link, "port");
        add_span(&grid, up ? json_object_get(link, "round_trip_seconds") : NULL);
        add_size(&grid, json_object_get(link, "bytes_sent"));
        add_size(&grid, json_object_get(link, "bytes_received"));
    }
    grid_finish(&grid, text);
}

static void add_state(struct grid *grid, const json_t *subscription)
{
    const char *state = member_text(subscription, "state");
    g_autofree char *loaded = g_format_size(member_count(subscription, "loaded_bytes"));
    add(grid,
        strcmp(state, "loading") == 0 ? g_strdup_printf("loading (%s)", loaded) : g_strdup(state));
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
    add(grid, g_string_free(text, FALSE));
}

static void render_subscriptions(const json_t *subscriptions, GString *text)
{
    struct grid grid =
        grid_new("SUBSCRIPTION|FLOW|STATE|TABLES|APPLIED TO|RECEIVE QUEUE|BEHIND|LAG");
    for (size_t index = 0; index < json_array_size(subscriptions); index++) {
        const json_t *subscription = json_array_get(subscriptions, index);
        const json_t *tables = json_object_get(subscription, "tables");
        add_member(&grid, subscription, "name");
        add(&grid, g_strconcat(member_text(subscription, "source"), " -> ",
                               member_text(subscription, "target"), NULL));
        add_state(&grid, subscription);
        add_table_counts(&grid, tables);
        add_member(&grid, subscription, "position");
        add_queue(&grid, json_object_get(subscription, "queue"));
        add_size(&grid, json_object_get(subscription, "lag_bytes"));
        add_span(&grid, json_object_get(subscription, "lag_seconds"));
    }
    grid_finish(&grid, text);
}

static void render_tables(const json_t *subscriptions, GString *text)
{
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
            add(&grid, g_strdelimit(g_strdup(name), "\n\r\033", ' '));
            add_member(&grid, subscription, "target");
            add(&grid, g_strconcat("", json_string_value(state), NULL));
            add(&grid, g_strdelimit(g_strdup(member_text(json_object_get(tables, "details"), name)),
                                    "\n\r\033", ' '));
        }
    }
    grid_finish(&grid, text);
    if (count > LISTED_TABLE_LIMIT)
        g_string_append_printf(text, "and %zu more that are not active; --json lists them all\n",
                               count - LISTED_TABLE_LIMIT);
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

char *status_render(const json_t *status)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "Cluster %s %s\n", member_text(status, "cluster"),
                    json_is_true(json_object_get(status, "healthy")) ? "is healthy"
                                                                     : "is NOT healthy");
    render_nodes(json_object_get(status, "nodes"), text);
    render_links(json_object_get(status, "links"), text);
    render_subscriptions(json_object_get(status, "subscriptions"), text);
    render_tables(json_object_get(status, "subscriptions"), text);
    render_log_plans(json_object_get(status, "nodes"), text);
    const json_t *problems = json_object_get(status, "problems");
    for (size_t index = 0; index < json_array_size(problems); index++) {
        const json_t *problem = json_array_get(problems, index);
        g_string_append_printf(text, "\n%s (%s): %s\n", member_text(problem, "part"),
                               strcmp(member_text(problem, "kind"), "retrying") == 0
                                   ? "retrying"
                                   : "needs an operator",
                               member_text(problem, "message"));
    }
    return g_string_free(text, FALSE);
}
