#include "tests/system/mailroom.h"

enum {
    BATCH_LIMIT = 1000
};

struct cluster *mailroom_new(unsigned count, const char *sections)
{
    struct cluster *cluster = cluster_new(OVER_SOCKETS, "", "");
    cluster_add_node(cluster, "north", "");
    cluster->node_count = count;
    cluster->subscriptions = sections;
    cluster_write(cluster);
    return cluster;
}

static bool are_links_up(const struct cluster *cluster)
{
    const json_t *links = json_object_get(cluster_poll_status(cluster), "links");
    size_t up = 0;
    for (size_t index = 0; index < json_array_size(links); index++)
        up += strcmp(report_at(json_array_get(links, index), "state"), "up") == 0;
    return up == (size_t)cluster->node_count * (cluster->node_count - 1);
}

struct cluster *mailroom_running(unsigned count, const char *sections)
{
    struct cluster *cluster = mailroom_new(count, sections);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    for (int64_t start = g_get_monotonic_time(); !are_links_up(cluster);)
        cr_assert(cluster_pause_within(start), "the links are not up");
    return cluster;
}

struct tailrace *mail_connect_with(const struct cluster_node *node, struct tailrace_options options)
{
    struct tailrace *connection = NULL;
    options.data_dir = options.data_dir != NULL ? options.data_dir : node->data_dir;
    enum tailrace_status status = tailrace_connect(&options, &connection);
    mail_require(connection, status);
    return connection;
}

void mail_expect(struct tailrace *connection, enum tailrace_status found,
                 enum tailrace_status expected, const char *part)
{
    cr_assert_eq(found, expected, "status %d, not %d: %s", found, expected,
                 tailrace_error(connection));
    if (part != NULL)
        assert_contains(tailrace_error(connection), part);
}

void mail_put_with(struct tailrace *connection, const char *queue, const char *words,
                   struct tailrace_message model)
{
    g_auto(GStrv) bodies = g_strsplit(words, " ", -1);
    for (char **body = bodies; *body != NULL; body++) {
        struct tailrace_message message = model;
        message.body = *body;
        message.size = strlen(*body);
        mail_require(connection, tailrace_put(connection, queue, &message, 1));
    }
}

static size_t get_into(GString *text, struct tailrace *connection, size_t count, int wait_ms)
{
    g_autofree struct tailrace_message *messages = g_new(struct tailrace_message, count);
    enum tailrace_status status = tailrace_get(connection, NULL, wait_ms, messages, &count);
    mail_expect(connection, status, count > 0 ? TAILRACE_OK : TAILRACE_EMPTY, NULL);
    for (size_t index = 0; index < count; index++)
        g_string_append_printf(text, "%s%s", text->len > 0 ? " " : "",
                               (const char *)messages[index].body);
    return count;
}

const char *mail_get(struct tailrace *connection, size_t count, int wait_ms)
{
    GString *text = g_string_new(NULL);
    get_into(text, connection, count, wait_ms);
    return scratch_keep(g_string_free(text, FALSE));
}

const char *mail_take(struct tailrace *connection, size_t count)
{
    GString *text = g_string_new(NULL);
    while (count > 0) {
        size_t got =
            get_into(text, connection, MIN(count, BATCH_LIMIT), TEST_PATIENCE_SECONDS * 1000);
        cr_assert_gt(got, 0, "%zu more did not come after: %s", count, text->str);
        mail_require(connection, tailrace_commit(connection));
        count -= got;
    }
    return scratch_keep(g_string_free(text, FALSE));
}

const char *mail_put_lines(const struct cluster *cluster, const struct cluster_node *node,
                           const char *queue, const char *input, int status)
{
    return cluster_collect(
        cluster,
        child_start(.arguments = STRINGS(TAILRACE_PROGRAM, "-n", node->name, "queue", "put", queue),
                    .folder = cluster->folder, .input = input),
        status);
}

const char *mail_numbers(unsigned first, unsigned last)
{
    GString *text = g_string_new(NULL);
    for (unsigned number = first; number <= last; number++)
        g_string_append_printf(text, "%u\n", number);
    return scratch_keep(g_string_free(text, FALSE));
}

const char *mail_fact(const struct cluster *cluster, const struct cluster_node *node,
                      const char *queue, const char *member)
{
    const json_t *queues = json_object_get(cluster_poll_status(cluster), "queues");
    for (size_t index = 0; index < json_array_size(queues); index++) {
        const json_t *report = json_array_get(queues, index);
        if (strcmp(report_at(report, "name"), queue) == 0 &&
            strcmp(report_at(report, "node"),
                   node->mirrored != NULL ? node->mirrored : node->name) == 0)
            return report_at(report, member);
    }
    return "";
}

void mail_await(const struct cluster *cluster, const struct cluster_node *node, const char *queue,
                const char *member, const char *value)
{
    const char *found = NULL;
    for (int64_t start = g_get_monotonic_time();
         strcmp(found = mail_fact(cluster, node, queue, member), value) != 0;) {
        if (cluster_pause_within(start))
            continue;
        cluster_show_logs(cluster);
        cr_assert_fail("%s of %s on %s is %s, not %s", member, queue, node->name, found, value);
    }
}
