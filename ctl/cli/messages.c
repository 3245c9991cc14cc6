#include "ctl/cli/messages.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "ctl/config/queues.h"
#include "ctl/node/post/post.h"
#include "dataplane/client/unix_socket.h"

enum {
    USUAL_PATIENCE_MILLISECONDS = 10000
};

static const struct verb {
    const char *name;
    const char *options; /* Each with a space after it. */
    bool (*perform)(struct delivery *delivery);
} verbs[] = {
    {"put", "data-dir timeout id correlation group reply-to priority expiry non-persistent ",
     delivery_put},
    {"get", "data-dir timeout id correlation limit wait exclusive exec ", delivery_get},
    {"browse", "data-dir timeout id correlation limit ", delivery_browse},
    {"retry", "data-dir timeout id correlation limit ", delivery_retry},
};

static const struct verb *find_verb(const struct invocation *invocation)
{
    for (size_t index = 0; index < G_N_ELEMENTS(verbs); index++) {
        if (g_strcmp0(invocation->arguments[0], verbs[index].name) == 0)
            return &verbs[index];
    }
    return NULL;
}

bool is_about_messages(const struct invocation *invocation)
{
    return strcmp(invocation->command->name, "queue") == 0 && find_verb(invocation) != NULL;
}

static bool check_usage(const struct invocation *invocation, struct error *error)
{
    const struct verb *verb = find_verb(invocation);
    const char *options = verb != NULL ? verb->options : "all limit after ";
    for (const struct option_rule *rule = option_rules; rule->name != NULL; rule++) {
        g_autofree char *word = g_strconcat(rule->name, " ", NULL);
        if (rule->commands != 0 && invocation_has(invocation, rule) &&
            strstr(options, word) == NULL)
            return fail(error, ERROR_USAGE, "`queue %s` takes no --%s; see `tailrace queue --help`",
                        invocation->arguments[0] != NULL ? invocation->arguments[0] : "",
                        rule->name);
    }
    unsigned count = g_strv_length(invocation->arguments);
    return verb == NULL || count == 2 || (count > 2 && verb->perform == delivery_put) ||
           fail(error, ERROR_USAGE, "name one queue, as in: tailrace queue %s jobs", verb->name);
}

/* ---- For the verbs ---- */

bool delivery_fail(struct delivery *delivery, enum tailrace_status status)
{
    enum error_kind kind = ERROR_OPERATOR;
    if (status == TAILRACE_UNKNOWN_QUEUE || status == TAILRACE_INVALID)
        kind = ERROR_USAGE;
    else if (status == TAILRACE_UNAVAILABLE || status == TAILRACE_ROLLED_BACK)
        kind = ERROR_UNAVAILABLE;
    return fail(&delivery->outcome->error, kind, "%s", tailrace_error(delivery->connection));
}

bool delivery_connect(struct delivery *delivery, struct tailrace_options options)
{
    double timeout = delivery->invocation->timeout;
    options.data_dir = delivery->invocation->data_dir;
    options.patience_ms =
        timeout < 0 ? USUAL_PATIENCE_MILLISECONDS : (int)CLAMP(timeout * 1000, 1, INT_MAX);
    tailrace_close(delivery->connection);
    enum tailrace_status status = client_connect(&options, delivery->dialer, &delivery->connection);
    return status == TAILRACE_OK || delivery_fail(delivery, status);
}

bool delivery_read_number(const struct delivery *delivery, const char *option, const char *text,
                          uint64_t limit, uint64_t *number)
{
    return text == NULL || g_ascii_string_to_unsigned(text, 10, 0, limit, number, NULL) ||
           fail(&delivery->outcome->error, ERROR_USAGE, "--%s takes a number from 0 to %" PRIu64,
                option, limit);
}

static bool deliver(struct delivery *delivery)
{
    const struct config *config = delivery->config;
    delivery->queue = delivery->invocation->arguments[1];
    bool is_done = (config == NULL ||
                    config_check_destination(config, delivery->queue, &delivery->outcome->error)) &&
                   find_verb(delivery->invocation)->perform(delivery);
    json_object_set_new(delivery->outcome->report, "count",
                        json_integer((json_int_t)delivery->count));
    tailrace_close(delivery->connection);
    return is_done;
}

/* ---- On the command line ---- */

/* Whichever of its instances is the active one. */
static int dial_node(void *context)
{
    const struct node_config *node = context;
    int descriptor = -1;
    for (unsigned index = 0; descriptor < 0 && index < node->instances->len; index++)
        descriptor = socket_at(node_instance(node, index)->data_dir, QUEUE_SOCKET_FILE, connect);
    return descriptor;
}

/* One that hosts the queue, if such a one runs here, since that saves a hop. */
static const struct node_config *find_door(const struct config *config,
                                           const struct invocation *invocation, struct error *error)
{
    const struct queue_rules *queue = rules_find_queue(&config->broker, invocation->arguments[1]);
    const struct topic_rules *topic = rules_find_topic(&config->broker, invocation->arguments[1]);
    if (invocation->node != NULL)
        return config_node(config, invocation->node, error);
    const struct node_config *found = NULL;
    bool is_shut_out = false;
    for (unsigned index = 0; index < config->nodes->len; index++) {
        const struct node_config *node = config->nodes->pdata[index];
        int descriptor = dial_node((void *)node);
        is_shut_out |= descriptor < 0 && errno == EACCES;
        if (descriptor < 0)
            continue;
        close(descriptor);
        if ((queue != NULL && rules_find_host(queue, node->name) != NULL) ||
            (topic != NULL && g_strv_contains((const char *const *)topic->publishers, node->name)))
            return node;
        found = found != NULL ? found : node;
    }
    if (found == NULL && is_shut_out)
        fail(error, ERROR_OPERATOR,
             "no permission to reach a node's " QUEUE_SOCKET_FILE "; name this user in an [access] "
             "section, and let it pass through the folders above the data_dir");
    else if (found == NULL)
        fail(error, ERROR_UNAVAILABLE,
             "no node of %s is running with queues on this machine; start one with `tailrace run`",
             config->path);
    return found;
}

static bool run_by_config(struct delivery *delivery, const char *path)
{
    const struct invocation *invocation = delivery->invocation;
    struct error *error = &delivery->outcome->error;
    g_autoptr(config_handle) config =
        config_override(config_load(path, error), invocation->overrides, error);
    if (config == NULL || !config_check_destination(config, invocation->arguments[1], error))
        return false;
    const struct node_config *door = find_door(config, invocation, error);
    delivery->config = config;
    delivery->dialer = (struct dialer){dial_node, (void *)door, -1};
    return door != NULL && deliver(delivery);
}

/* A trigger is told its own node's data_dir, and so gets from the instance that has started it. */
bool run_queue(const struct invocation *invocation, struct outcome *outcome)
{
    if (!check_usage(invocation, &outcome->error))
        return false;
    if (!is_about_messages(invocation))
        return run_errand(invocation, outcome);
    struct delivery delivery = {invocation, outcome, .dialer.cancel = -1, .client = -1};
    bool names_file = invocation->config_path != NULL || invocation->node != NULL;
    if (invocation->data_dir != NULL && names_file)
        return fail(&outcome->error, ERROR_USAGE,
                    "--data-dir stands in for a configuration, so it goes with neither -c nor -n");
    if (invocation->data_dir != NULL || (!names_file && g_getenv("TAILRACE_DATA_DIR") != NULL))
        return deliver(&delivery);
    const char *path = config_find(invocation->config_path);
    return path != NULL ? run_by_config(&delivery, path)
                        : fail(&outcome->error, ERROR_USAGE,
                               "there is no ./tailrace.conf or /etc/tailrace/tailrace.conf; name a "
                               "configuration file with -c, or a node's folder with --data-dir");
}

/* ---- In a running node ---- */

bool serve_queue(struct node *node, const struct invocation *invocation, int client,
                 struct outcome *outcome)
{
    if (!check_usage(invocation, &outcome->error))
        return false;
    if (!is_about_messages(invocation))
        return serve_errand(node, invocation, client, outcome);
    const struct site *site = node_site(node);
    if (node_host(node)->post == NULL)
        return fail(&outcome->error, ERROR_USAGE, "the node has no queues; add a [queue] section");
    if (invocation->data_dir != NULL || invocation->node != NULL)
        return fail(
            &outcome->error, ERROR_USAGE,
            "messages go through the node whose socket this is; leave out -n and --data-dir");
    if (invocation->exec != NULL)
        return fail(&outcome->error, ERROR_USAGE,
                    "a running node takes no --exec; give it on the command line");
    g_auto(caller_handle) caller = caller_identify(site->config, client);
    struct post_door door = {node_host(node)->post, &caller};
    return deliver(&(struct delivery){invocation, outcome, site->config,
                                      .dialer = post_dialer(&door), .client = client});
}
