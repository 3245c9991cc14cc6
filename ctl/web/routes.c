#include "ctl/web/routes.h"

#include "ctl/node/report.h"
#include "ctl/web/metrics.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/embed.h"

/* However many clients ask, a report is made no more often than this. */
#define REPORT_LIFE (500 * MILLISECOND)
#define FIRST_LOOK_PATIENCE (2 * SECOND)
#define TURN_PATIENCE (5 * SECOND)
#define FIRST_LOOK_PAUSE (20 * MILLISECOND)

EMBED_TEXT(dashboard_html, "ctl/web/dashboard.html");
EMBED_TEXT(dashboard_css, "ctl/web/dashboard.css");
EMBED_TEXT(dashboard_js, "ctl/web/dashboard.js");
EMBED_TEXT(dashboard_charts_js, "ctl/web/charts.js");

static const struct {
    const char *path;
    const char *type;
    const char *text;
} files[] = {
    {"/", "text/html; charset=utf-8", dashboard_html},
    {"/dashboard.css", "text/css; charset=utf-8", dashboard_css},
    {"/dashboard.js", "text/javascript; charset=utf-8", dashboard_js},
    {"/charts.js", "text/javascript; charset=utf-8", dashboard_charts_js},
};

/* Each is a command's JSON. No argument can make another command of it. */
static const struct report_route {
    const char *path;
    const char *command;
    bool has_limit;
    bool has_range;
} reports[] = {
    {.path = "/api/status", .command = "status"},
    {.path = "/api/top", .command = "top"},
    {.path = "/api/settings", .command = "set"},
    {.path = "/api/queues", .command = "queue list"},
    {.path = "/api/exceptions", .command = "exceptions", .has_limit = true},
    {.path = "/api/history", .command = "history", .has_limit = true, .has_range = true},
};

/* The lock is held while the report is made, so a crowd costs the nodes and databases one. */
struct cached {
    pthread_mutex_t lock;
    char *line;
    struct page page;
    uint64_t made_at;
};

struct routes {
    struct node *node;
    socket_handler handler;
    struct cached cache[G_N_ELEMENTS(reports)];
};

struct routes *routes_new(struct node *node, socket_handler handler)
{
    struct routes *routes = g_new0(struct routes, 1);
    routes->node = node;
    routes->handler = handler;
    for (size_t index = 0; index < G_N_ELEMENTS(reports); index++)
        pthread_mutex_init(&routes->cache[index].lock, NULL);
    return routes;
}

void routes_free(struct routes *routes)
{
    for (size_t index = 0; index < G_N_ELEMENTS(reports); index++) {
        g_free(routes->cache[index].line);
        g_free(routes->cache[index].page.body);
    }
    g_free(routes);
}

struct page page_of_text(unsigned status, const char *text)
{
    return (struct page){status, "text/plain; charset=utf-8", g_strconcat(text, "\n", NULL)};
}

static void append_argument(GString *line, const char *before, GHashTable *query, const char *name,
                            const char *usual)
{
    const char *value = g_hash_table_lookup(query, name);
    g_autofree char *quoted = g_shell_quote(value != NULL ? value : usual);
    g_string_append_printf(line, "%s%s", before, quoted);
}

static char *compose_line(const struct report_route *route, GHashTable *query)
{
    GString *line = g_string_new(route->command);
    if (route->has_limit)
        append_argument(line, " --limit=", query, "limit", "50");
    if (route->has_range) {
        append_argument(line, " --since=", query, "since", "1h");
        append_argument(line, " --until=", query, "until", "0");
    }
    return g_string_free(line, FALSE);
}

static struct page make_report(const struct routes *routes, const char *line)
{
    json_auto_t *report = routes->handler(routes->node, line, -1);
    unsigned failure = strcmp(member_text(report, "error_kind"), "usage") == 0 ? 400 : 503;
    return (struct page){member_flag(report, "ok") ? 200 : failure, "application/json",
                         json_dumps(report, JSON_COMPACT | JSON_REAL_PRECISION(12))};
}

static struct page answer_with_report(struct routes *routes, size_t index, GHashTable *query)
{
    struct cached *cached = &routes->cache[index];
    g_autofree char *line = compose_line(&reports[index], query);
    pthread_mutex_lock(&cached->lock);
    if (g_strcmp0(line, cached->line) != 0 || clock_now() - cached->made_at > REPORT_LIFE) {
        g_free(cached->line);
        g_free(cached->page.body);
        cached->page = make_report(routes, line);
        cached->line = g_steal_pointer(&line);
        cached->made_at = clock_now();
    }
    struct page page = {cached->page.status, cached->page.type, g_strdup(cached->page.body)};
    pthread_mutex_unlock(&cached->lock);
    return page;
}

static struct page answer_on_health(const json_t *status)
{
    if (member_flag(status, "healthy"))
        return page_of_text(200, "healthy");
    g_autoptr(GString) text = g_string_new("not healthy");
    size_t index = 0;
    json_t *item = NULL;
    json_array_foreach(json_object_get(status, "nodes"), index, item)
    {
        if (strcmp(member_text(item, "state"), "unreachable") == 0)
            g_string_append_printf(text, "\n%s: unreachable", member_text(item, "name"));
    }
    json_array_foreach(json_object_get(status, "problems"), index, item) g_string_append_printf(
        text, "\n%s: %s", member_text(item, "part"), member_text(item, "code"));
    return page_of_text(503, text->str);
}

/* These ask nobody, so they answer at once even while a node or a database hangs. */
static struct page answer_from_watch(const struct routes *routes, bool with_metrics)
{
    json_auto_t *status = NULL;
    uint64_t deadline = clock_now() + FIRST_LOOK_PATIENCE;
    while ((status = watch_latest(node_watch(routes->node))) == NULL && clock_now() < deadline &&
           halt_pause(node_site(routes->node)->database.halt, FIRST_LOOK_PAUSE))
        continue;
    if (status == NULL)
        return page_of_text(503, "the node has no recent status");
    return with_metrics ? (struct page){200, "text/plain; version=0.0.4; charset=utf-8",
                                        metrics_render(status)}
                        : answer_on_health(status);
}

/* Only what a restart could mend counts. One that waits for its database has no stages yet. */
static bool is_live(const struct node *node)
{
    uint64_t since = clock_now();
    while (node_has_started(node) && !node_has_turned(node, since)) {
        if (clock_now() - since > TURN_PATIENCE)
            return false;
        if (!halt_pause(node_site(node)->database.halt, FIRST_LOOK_PAUSE))
            break;
    }
    return true;
}

static bool is_own_problem(const json_t *problem, bool lacks_peer)
{
    static const char *const needing_no_peer[] = {"node_retrying", "capture_retrying",
                                                  "apply_retrying", NULL};
    return !lacks_peer || strcmp(member_text(problem, "kind"), "retrying") != 0 ||
           g_strv_contains(needing_no_peer, member_text(problem, "code"));
}

/* A peer that is away does not count, or one node's fault would hold up the update of all. */
static bool is_ready(struct node *node)
{
    const struct site *site = node_site(node);
    json_auto_t *report = node_ask(node, site->node, NODE_BRIEF_REPORT);
    const json_t *problems = json_object_get(report, "problems");
    bool lacks_peer = find_by_member(problems, "code", "link_retrying") != NULL;
    for (size_t index = 0; index < json_array_size(problems); index++) {
        if (is_own_problem(json_array_get(problems, index), lacks_peer))
            return false;
    }
    return node_has_started(node) && !halt_raised(site->database.halt);
}

bool routes_has_probe(const char *path)
{
    return strcmp(path, "/livez") == 0 || strcmp(path, "/readyz") == 0;
}

struct page routes_answer_probe(const struct routes *routes, const char *path)
{
    bool holds = strcmp(path, "/livez") == 0 ? is_live(routes->node) : is_ready(routes->node);
    return page_of_text(holds ? 200 : 503, holds ? "yes" : "no");
}

struct page routes_answer(struct routes *routes, const char *path, GHashTable *query)
{
    if (strcmp(path, "/metrics") == 0 || strcmp(path, "/healthz") == 0)
        return answer_from_watch(routes, strcmp(path, "/metrics") == 0);
    for (size_t index = 0; index < G_N_ELEMENTS(files); index++) {
        if (strcmp(path, files[index].path) == 0)
            return (struct page){200, files[index].type, g_strdup(files[index].text)};
    }
    for (size_t index = 0; index < G_N_ELEMENTS(reports); index++) {
        if (strcmp(path, reports[index].path) == 0)
            return answer_with_report(routes, index, query);
    }
    return page_of_text(404, "There is no such page. Try /, /metrics, /healthz or /api/status.");
}
