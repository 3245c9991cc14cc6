/* [queue] and [topic] sections. */
#include "ctl/config/queues.h"

#include "ctl/config/builder.h"
#include "ctl/config/nearest.h"
#include "dataplane/client/tailrace.h"

enum {
    QUEUE_COUNT_LIMIT = 1000,
    USUAL_DEPTH = 1000000,
    DEPTH_LIMIT = 1000000000,
    USUAL_SIZE = 4 << 20,
    USUAL_BACKOUT_LIMIT = 5,
    BACKOUT_LIMIT_LIMIT = 1000000,
    WEIGHT_LIMIT = 100,
    NEAR_ENOUGH = 2, /* For a name to be a slip of another, and not one that is missing. */
};

const struct queue_rules *config_queue(const struct config *config, const char *name,
                                       struct error *error)
{
    const struct queue_rules *queue = rules_find_queue(&config->broker, name);
    struct nearest nearest = {.typed = name};
    for (unsigned index = 0; queue == NULL && index < config->broker.queues->len; index++)
        nearest_offer(&nearest, ((struct queue_rules *)config->broker.queues->pdata[index])->name);
    nearest.name = nearest.distance <= NEAR_ENOUGH ? nearest.name : NULL;
    if (queue == NULL)
        nearest_fail(&nearest, "queue", error);
    return queue;
}

bool config_check_destination(const struct config *config, const char *name, struct error *error)
{
    return rules_find_topic(&config->broker, name) != NULL ||
           config_queue(config, name, error) != NULL;
}

/* The names of those that the key lists, as their own sections spell them. For g_strfreev. */
static char **build_names(struct builder *builder, const char *key, bool of_nodes)
{
    char **names = builder_list(builder, key);
    for (char **name = names; *name != NULL && !builder->failed; name++) {
        const struct node_config *node =
            of_nodes ? config_node(builder->config, *name, builder->error) : NULL;
        const struct queue_rules *queue =
            of_nodes ? NULL : config_queue(builder->config, *name, builder->error);
        if (node == NULL && queue == NULL) {
            builder_blame(builder, key);
            break;
        }
        g_free(*name);
        *name = g_strdup(node != NULL ? node->name : queue->name);
        for (char **earlier = names; earlier < name; earlier++)
            builder_require(builder, strcmp(*earlier, *name) != 0, key,
                            "has a name twice; give it once");
    }
    return names;
}

/* ---- Queues ---- */

static void build_ranks(struct builder *builder, struct queue_rules *queue, const char *key)
{
    bool are_weights = strcmp(key, "weights") == 0;
    const char *text = builder_optional(builder, key);
    struct error ignored;
    json_auto_t *ranks = text != NULL ? parse_owners(text, &ignored) : json_object();
    bool is_sound = ranks != NULL;
    const char *node = NULL;
    json_t *value = NULL;
    json_object_foreach(ranks, node, value)
    {
        struct host_rules *host = rules_find_host(queue, node);
        guint64 rank = 0;
        is_sound &=
            host != NULL && g_ascii_string_to_unsigned(json_string_value(value), 10, are_weights,
                                                       WEIGHT_LIMIT, &rank, NULL);
        if (is_sound)
            *(are_weights ? &host->weight : &host->priority) = (unsigned)rank;
    }
    builder_require(builder, is_sound, key,
                    are_weights ? "takes some of the queue's `nodes`, each with a number from 1 to "
                                  "100, as in east:2, west:1"
                                : "takes some of the queue's `nodes`, each with a number from 0 to "
                                  "100, as in east:1, west:0");
}

static void build_hosts(struct builder *builder, struct queue_rules *queue)
{
    builder_required(builder, "nodes");
    g_auto(GStrv) nodes = build_names(builder, "nodes", true);
    builder_require(builder, nodes[0] != NULL, "nodes", "names no node; add one");
    for (char **node = nodes; *node != NULL; node++)
        g_array_append_val(queue->hosts, ((struct host_rules){g_strdup(*node), 1, 0}));
    build_ranks(builder, queue, "weights");
    build_ranks(builder, queue, "priorities");
    queue->is_exclusive = builder_says(builder, "exclusive", "yes");
    builder_require(builder, !queue->is_exclusive || queue->hosts->len == 1, "exclusive",
                    "needs a queue on one node; give that a [mirror] in place of more `nodes`");
}

static void build_limits(struct builder *builder, struct queue_rules *queue)
{
    unsigned depth = builder_count(builder, "max_depth", DEPTH_LIMIT);
    queue->max_depth = depth != 0 ? depth : USUAL_DEPTH;
    queue->max_size = builder_amount(builder, "max_size", USUAL_SIZE, parse_small_size);
    builder_require(builder, queue->max_size <= TAILRACE_SIZE_LIMIT, "max_size",
                    "can be at most 15MB");
    queue->expiry = builder_amount(builder, "expiry", 0, parse_span_or_off);
    queue->keeps_expired = builder_says(builder, "on_expiry", "dead-letter");
    queue->retry_delay = builder_amount(builder, "retry_delay", 0, parse_span_or_off);
    const char *limit = builder_optional(builder, "backout_limit");
    if (limit == NULL)
        queue->backout_limit = USUAL_BACKOUT_LIMIT;
    else if (g_ascii_strcasecmp(limit, "off") != 0)
        queue->backout_limit = builder_count(builder, "backout_limit", BACKOUT_LIMIT_LIMIT);
}

static void build_trigger(struct builder *builder, struct queue_rules *queue)
{
    static const char *const kinds[] = {"first", "every", "depth", NULL};
    queue->trigger = g_strdup(builder_optional(builder, "trigger"));
    queue->trigger_kind = builder_choice(builder, "trigger_on", kinds);
    queue->trigger_depth = builder_count(builder, "trigger_depth", (unsigned)queue->max_depth);
    if (queue->trigger == NULL)
        builder_forbid(builder, (const char *const[]){"trigger_on", "trigger_depth", NULL},
                       "needs a command to start; add `trigger = COMMAND`");
    if (queue->trigger_depth != 0 && section_get(builder->section, "trigger_on") == NULL)
        queue->trigger_kind = TRIGGER_DEPTH;
    builder_require(builder, queue->trigger_kind != TRIGGER_DEPTH || queue->trigger_depth != 0,
                    "trigger_on", "needs a number of messages; add `trigger_depth = N`");
    builder_require(builder, queue->trigger_kind == TRIGGER_DEPTH || queue->trigger_depth == 0,
                    "trigger_depth", "is only for `trigger_on = depth`; remove one of them");
}

static void add_own_dead_letters(struct broker_rules *rules, struct queue_rules *queue)
{
    queue->dead_letter = g_strconcat(queue->name, DEAD_LETTER_SUFFIX, NULL);
    struct queue_rules *dead = rules_add_queue(rules, queue->dead_letter);
    dead->max_depth = DEPTH_LIMIT;
    dead->max_size = TAILRACE_SIZE_LIMIT;
    for (unsigned index = 0; index < queue->hosts->len; index++) {
        struct host_rules host = g_array_index(queue->hosts, struct host_rules, index);
        host.node = g_strdup(host.node);
        g_array_append_val(dead->hosts, host);
    }
}

void build_queue(struct builder *builder)
{
    struct broker_rules *rules = &builder->config->broker;
    struct queue_rules *queue = rules_add_queue(rules, builder->section->name);
    builder_require(builder, ++builder->queue_count <= QUEUE_COUNT_LIMIT, "[queue]",
                    "is one more than the 1000 that a file can have; join some");
    builder_require(builder, !g_regex_match_simple("^(send$|receive-|publish-)", queue->name, 0, 0),
                    "[queue]", "has a name that replication's own queues use; give it another");
    build_hosts(builder, queue);
    build_limits(builder, queue);
    build_trigger(builder, queue);
    if (builder_optional(builder, "dead_letter") == NULL)
        add_own_dead_letters(rules, queue);
}

void build_dead_letter(struct builder *builder)
{
    struct broker_rules *rules = &builder->config->broker;
    struct queue_rules *queue = (void *)rules_find_queue(rules, builder->section->name);
    g_auto(GStrv) names = build_names(builder, "dead_letter", false);
    if (builder->failed || queue->dead_letter != NULL)
        return;
    builder_require(builder, g_strv_length(names) == 1, "dead_letter", "takes one queue's name");
    for (const char *next = names[0]; !builder->failed && next != NULL;
         next = rules_find_queue(rules, next)->dead_letter)
        builder_require(builder, strcmp(next, queue->name) != 0, "dead_letter",
                        "leads back to this queue; name another");
    queue->dead_letter = g_strdup(names[0]);
}

/* ---- Topics ---- */

void build_topic(struct builder *builder)
{
    struct topic_rules *topic = g_new0(struct topic_rules, 1);
    topic->name = g_ascii_strdown(builder->section->name, -1);
    g_ptr_array_add(builder->config->broker.topics, topic);
    builder_require(builder, rules_find_queue(&builder->config->broker, topic->name) == NULL,
                    "[topic]", "has the name of a queue; give it another");
    builder_required(builder, "subscribers");
    builder_required(builder, "publishers");
    topic->subscribers = build_names(builder, "subscribers", false);
    topic->publishers = build_names(builder, "publishers", true);
    builder_require(builder, topic->subscribers[0] != NULL, "subscribers",
                    "names no queue; add one");
    builder_require(builder, topic->publishers[0] != NULL, "publishers", "names no node; add one");
}
