#include "tests/system/cluster.h"

#include <errno.h>
#include <glib.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/ports.h"
#include "tests/support/scratch.h"
#include "tests/support/settings.h"
#include "tests/support/space.h"
#include "tests/support/sql.h"
#include "tests/support/text.h"

enum {
    LOG_TAIL_BYTES = 6000,
    POLL_MICROSECONDS = 25000
};

void cluster_show_logs(const struct cluster *cluster)
{
    for (unsigned index = 0; index < cluster->node_count; index++) {
        const struct cluster_node *node = &cluster->nodes[index];
        if (node->process == NULL || (index > 0 && cluster->layout == ONE_PROCESS))
            continue;
        const char *log = child_errors(node->process);
        fprintf(stderr, "The log of node %s:\n%s\n", node->name,
                log + strlen(log) - MIN(strlen(log), LOG_TAIL_BYTES));
    }
}

#define give_up(cluster, ...) (cluster_show_logs(cluster), test_abort(__VA_ARGS__))

const char *cluster_path(const struct cluster *cluster, const char *name)
{
    return text_of("%s/%s", cluster->folder, name);
}

struct cluster_node *cluster_add_node(struct cluster *cluster, const char *name,
                                      const char *database)
{
    g_assert(cluster->node_count < CLUSTER_NODE_LIMIT);
    struct cluster_node *node = &cluster->nodes[cluster->node_count++];
    *node = (struct cluster_node){.name = name,
                                  .database = database,
                                  .data_dir = cluster_path(cluster, name),
                                  .settings = "",
                                  .host = text_of("127.0.0.%u", cluster->node_count),
                                  .port = free_port()};
    return node;
}

struct cluster *cluster_new(enum layout layout, const char *source, const char *target)
{
    static atomic_uint made;
    struct cluster *cluster = scratch_keep(g_new0(struct cluster, 1));
    cluster->layout = layout;
    cluster->name = "shop";
    cluster->folder = scratch_path("cluster%u", made++);
    if (mkdir(cluster->folder, 0755) != 0)
        test_abort("cannot make %s: %s", cluster->folder, g_strerror(errno));
    cluster->config_path = cluster_path(cluster, "tailrace.conf");
    cluster->subscriptions =
        "[subscription orders]\nsource = east\ntarget = west\ntables = public.*\n";
    cluster_add_node(cluster, "east", source);
    cluster_add_node(cluster, "west", target);
    if (layout != ONE_PROCESS) {
        cluster->key_file = cluster_path(cluster, "key");
        cluster_command(cluster, 0, "keygen", cluster->key_file);
    }
    cluster_write(cluster);
    return cluster;
}

struct cluster *cluster_without_databases(void)
{
    return cluster_new(ONE_PROCESS, "host=/nowhere", "host=/nowhere");
}

void cluster_write(const struct cluster *cluster)
{
    g_autoptr(GString) text = g_string_new("");
    g_string_append_printf(text, "[cluster]\nname = %s\n", cluster->name);
    if (cluster->settings != NULL)
        g_string_append_printf(text, "%s\n", cluster->settings);
    if (cluster->key_file != NULL)
        g_string_append_printf(text, "key_file = %s\n", cluster->key_file);
    for (unsigned index = 0; index < cluster->node_count; index++) {
        const struct cluster_node *node = &cluster->nodes[index];
        g_string_append_printf(
            text,
            node->mirrored != NULL ? "[mirror %s]\nnode = %s\n" : "[node %s]\ndatabase = %s\n",
            node->name, node->mirrored != NULL ? node->mirrored : node->database);
        g_string_append_printf(text, "data_dir = %s\n%s\n", node->data_dir, node->settings);
        if (cluster->layout != ONE_PROCESS && node->host != NULL)
            g_string_append_printf(text, "address = %s:%u\n", node->host, node->port);
        if (cluster->layout == OVER_MEMIF)
            g_string_append_printf(
                text, "device = net_memif0,role=%s,socket=%s/memif,socket-abstract=no\n",
                index == 0 ? "server" : "client", cluster->folder);
    }
    g_string_append(text, cluster->subscriptions);
    if (!g_file_set_contents_full(cluster->config_path, text->str, -1,
                                  G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL))
        test_abort("cannot write %s", cluster->config_path);
}

/* ---- Processes ---- */

struct child *cluster_spawn_in(const struct cluster *cluster, const struct child *space,
                               const char *const *words)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    if (space != NULL)
        space_enter(builder, space);
    g_strv_builder_add(builder, TAILRACE_PROGRAM);
    g_strv_builder_addv(builder, (const char **)words);
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    return child_start(.arguments = (const char *const *)arguments, .folder = cluster->folder,
                       .environment = STRINGS("TAILRACE_CONFIG"));
}

/* A sanitizer may have been told not to abort, or been killed in the middle of its report. */
static bool has_report(const char *errors)
{
    return strstr(errors, "Sanitizer") != NULL || strstr(errors, "runtime error:") != NULL ||
           strstr(errors, "-CRITICAL **") != NULL;
}

const char *cluster_collect(const struct cluster *cluster, struct child *command, int status)
{
    int found = child_wait(command, 2 * TEST_PATIENCE_SECONDS);
    const char *text =
        scratch_keep(g_strconcat(child_output(command), child_errors(command), NULL));
    if (found != status || has_report(text))
        give_up(cluster, "tailrace ended with status %d, and %d was expected:\n%s", found, status,
                text);
    return text;
}

static void require_alive(const struct cluster *cluster)
{
    for (unsigned index = 0; index < cluster->node_count; index++) {
        const struct cluster_node *node = &cluster->nodes[index];
        int status = node->process != NULL ? child_wait(node->process, 0) : CHILD_RUNNING;
        if (status != CHILD_RUNNING)
            give_up(cluster, "node %s ended by itself, with status %d", node->name, status);
    }
}

static bool is_chosen(const struct cluster *cluster, const struct cluster_node *each,
                      const struct cluster_node *node)
{
    return node == NULL || node == each || cluster->layout == ONE_PROCESS;
}

struct child *cluster_start_as_with(struct cluster *cluster, const char *const *words)
{
    g_assert(cluster->layout == ONE_PROCESS && EAST(cluster)->process == NULL);
    struct child *process = cluster_spawn_with(cluster, words);
    for (unsigned index = 0; index < cluster->node_count; index++)
        cluster->nodes[index].process = process;
    return process;
}

void cluster_start(struct cluster *cluster, struct cluster_node *node)
{
    if (cluster->layout == ONE_PROCESS) {
        cluster_start_as(cluster, "run", "--yes");
        return;
    }
    for (unsigned index = 0; index < cluster->node_count; index++) {
        struct cluster_node *each = &cluster->nodes[index];
        if (!is_chosen(cluster, each, node))
            continue;
        g_assert(each->process == NULL);
        const char *const *sets = each->overrides;
        each->process =
            cluster_spawn_in(cluster, each->space,
                             STRINGS("run", each->name, "--yes", sets[0] != NULL ? "--set" : NULL,
                                     sets[0], sets[1] != NULL ? "--set" : NULL, sets[1]));
    }
}

static void end_by(struct cluster *cluster, const struct cluster_node *node, int signal)
{
    require_alive(cluster);
    for (unsigned index = 0; index < cluster->node_count; index++) {
        struct cluster_node *each = &cluster->nodes[index];
        if (!is_chosen(cluster, each, node) || each->process == NULL)
            continue;
        struct child *process = g_steal_pointer(&each->process);
        child_signal(process, signal);
        cluster_collect(cluster, process, signal == SIGKILL ? 128 + SIGKILL : 0);
    }
}

void cluster_stop(struct cluster *cluster, struct cluster_node *node)
{
    end_by(cluster, node, SIGTERM);
}

void cluster_kill(struct cluster *cluster, struct cluster_node *node)
{
    end_by(cluster, node, SIGKILL);
}

/* ---- Reports ---- */

json_t *report_parse(const char *text)
{
    json_error_t problem;
    json_t *report = json_loads(text, 0, &problem);
    if (!json_is_object(report))
        test_abort("not a JSON object (%s): %s", problem.text, text);
    scratch_keep(g_memdup2((const void *)&report, sizeof(json_t *)));
    return report;
}

const char *report_at(const json_t *report, const char *path)
{
    g_auto(GStrv) steps = g_strsplit(path, "/", -1);
    for (char **step = steps; *step != NULL; step++)
        report = json_is_array(report) ? json_array_get(report, strtoul(*step, NULL, 10))
                                       : json_object_get(report, *step);
    if (report == NULL)
        return "";
    return json_is_string(report) ? json_string_value(report)
                                  : scratch_keep(json_dumps(report, JSON_ENCODE_ANY));
}

double report_number_at(const json_t *report, const char *path)
{
    const char *text = report_at(report, path);
    if (text[0] == '\0')
        test_abort("there is no %s in %s", path, report_at(report, ""));
    return g_ascii_strtod(text, NULL);
}

json_t *cluster_json_with(const struct cluster *cluster, int status, const char *const *words)
{
    struct child *command = cluster_spawn_with(cluster, words);
    cluster_collect(cluster, command, status);
    return report_parse(child_output(command));
}

json_t *cluster_poll_status(const struct cluster *cluster)
{
    require_alive(cluster);
    struct child *command = cluster_spawn(cluster, "status", "--json");
    cluster_collect(cluster, command, child_wait(command, TEST_PATIENCE_SECONDS) == 1 ? 1 : 0);
    return report_parse(child_output(command));
}

bool cluster_pause_within(int64_t started)
{
    g_usleep(POLL_MICROSECONDS);
    return g_get_monotonic_time() - started < (gint64)TEST_PATIENCE_SECONDS * G_USEC_PER_SEC;
}

static bool shows(const char *value, const char *part)
{
    bool is_number = part[strspn(part, "0123456789")] == '\0';
    return is_number ? g_str_equal(value, part) : strstr(value, part) != NULL;
}

json_t *cluster_await(const struct cluster *cluster, const char *path, const char *part)
{
    for (gint64 started = g_get_monotonic_time();;) {
        json_t *report = cluster_poll_status(cluster);
        if (shows(report_at(report, path), part))
            return report;
        if (!cluster_pause_within(started))
            give_up(cluster, "status never had \"%s\" at %s: %s", part, path,
                    report_at(report, ""));
    }
}

void cluster_await_above(const struct cluster *cluster, const char *path, uint64_t count)
{
    for (gint64 started = g_get_monotonic_time();;) {
        json_t *report = cluster_poll_status(cluster);
        if (g_ascii_strtoull(report_at(report, path), NULL, 10) > count)
            return;
        if (!cluster_pause_within(started))
            give_up(cluster, "status never had over %" G_GUINT64_FORMAT " at %s: %s", count, path,
                    report_at(report, ""));
    }
}

const char *cluster_await_problem(const struct cluster *cluster, const char *kind, const char *part)
{
    for (gint64 started = g_get_monotonic_time();;) {
        json_t *report = cluster_poll_status(cluster);
        const json_t *problems = json_object_get(report, "problems");
        for (size_t index = 0; index < json_array_size(problems); index++) {
            const json_t *problem = json_array_get(problems, index);
            const char *message = report_at(problem, "message");
            if (g_str_equal(report_at(problem, "kind"), kind) && strstr(message, part) != NULL)
                return message;
        }
        if (!cluster_pause_within(started))
            give_up(cluster, "status never had a problem of kind %s with \"%s\": %s", kind, part,
                    report_at(report, ""));
    }
}

/* ---- Outcomes ---- */

void cluster_wait(const struct cluster *cluster)
{
    g_autofree char *seconds = g_strdup_printf("%d", TEST_PATIENCE_SECONDS);
    struct child *command = cluster_spawn(cluster, "wait", "--timeout", seconds);
    for (gint64 started = g_get_monotonic_time();
         child_wait(command, 0) == CHILD_RUNNING && cluster_pause_within(started);)
        require_alive(cluster);
    cluster_collect(cluster, command, 0);
}

void cluster_require_equal(const struct cluster *cluster, const char *one, const char *other)
{
    const char *digest = sql_digest(one, "public");
    const char *other_digest = sql_digest(other, "public");
    if (digest[0] == '\0' || !g_str_equal(digest, other_digest))
        give_up(cluster, "the copies differ, or have no table:\n%s\n%s\n%s\n%s", one, digest, other,
                other_digest);
}

void cluster_converge(const struct cluster *cluster)
{
    cluster_wait(cluster);
    for (unsigned index = 1; index < cluster->node_count; index++)
        cluster_require_equal(cluster, cluster->nodes[0].database, cluster->nodes[index].database);
}

void cluster_finish(struct cluster *cluster)
{
    cluster_converge(cluster);
    cluster_stop(cluster, NULL);
}
