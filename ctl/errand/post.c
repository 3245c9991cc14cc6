/* queue drain, resume, abandon and salvage, and what `queue list` and `queue purge` do with
 * application queues. */
#include "ctl/errand/post.h"

#include <inttypes.h>

#include "ctl/config/queues.h"
#include "ctl/node/post/post.h"
#include "ctl/node/report.h"

enum work {
    WORK_DRAIN,
    WORK_RESUME,
    WORK_ABANDON,
    WORK_SALVAGE
};

struct order {
    const struct errand *errand;
    uint64_t count;
};

static struct post *post_of(const struct errand *errand)
{
    return errand->node != NULL ? node_host(errand->node)->post : NULL;
}

/* ---- Listing and purging ---- */

static bool purge(struct broker *broker, void *context, struct error *error)
{
    struct order *order = context;
    return broker_purge(broker, order->errand->words[0], order->errand->confirmed, &order->count,
                        error);
}

bool errand_visit_application_queues(const struct errand *errand, bool purges, struct error *error)
{
    const char *name = errand->words[0];
    if (purges && errand->node == NULL &&
        rules_find_queue(&errand->site->config->broker, name) != NULL)
        return fail(error, ERROR_OPERATOR, "it is not running; start it, or leave it out with -n");
    json_auto_t *problems = json_array();
    json_auto_t *reports = errand->node != NULL || purges ? post_report(post_of(errand), problems)
                                                          : post_survey(errand->site, error);
    for (size_t index = 0; index < json_array_size(reports); index++) {
        json_t *report = json_array_get(reports, index);
        struct order order = {errand, 0};
        if (name[0] != '\0' && g_ascii_strcasecmp(name, member_text(report, "name")) != 0)
            continue;
        if (purges && !post_order(post_of(errand), purge, &order, error))
            return false;
        if (purges)
            json_object_set_new(report, "purged", json_integer((json_int_t)order.count));
        errand_add(errand, json_incref(report));
    }
    return reports != NULL;
}

/* ---- Draining ---- */

static bool check_drain(const struct errand *errand, const struct config *config,
                        struct error *error)
{
    const struct queue_rules *queue = config_queue(config, errand->words[0], error);
    if (queue == NULL)
        return false;
    if (queue->hosts->len == 1)
        return fail(error, ERROR_USAGE,
                    "queue %s is on one node, so its messages have nowhere to go; add another to "
                    "its `nodes` first",
                    queue->name);
    return errand->narrowed || errand->kind->variant == WORK_RESUME ||
           fail(error, ERROR_USAGE, "say which node to drain, as in: tailrace -n %s queue drain %s",
                g_array_index(queue->hosts, struct host_rules, 0).node, queue->name);
}

static bool drain(struct broker *broker, void *context, struct error *error)
{
    const struct errand *errand = ((struct order *)context)->errand;
    bool is_drained = errand->kind->variant == WORK_DRAIN;
    g_autofree char *dead = g_strconcat(errand->words[0], DEAD_LETTER_SUFFIX, NULL);
    return broker_drain(broker, errand->words[0], is_drained, error) &&
           (rules_find_queue(&errand->site->config->broker, dead) == NULL ||
            broker_drain(broker, dead, is_drained, error));
}

static bool perform_drain(const struct errand *errand, struct error *error)
{
    const struct queue_rules *queue = config_queue(errand->site->config, errand->words[0], error);
    if (queue == NULL || rules_find_host(queue, errand->site->node->name) == NULL)
        return queue != NULL;
    if (!post_order(post_of(errand), drain, &(struct order){errand, 0}, error))
        return false;
    errand_add(errand, json_pack("{ss sb}", "name", queue->name, "drained",
                                 errand->kind->variant == WORK_DRAIN));
    return true;
}

static void render_drain(const json_t *items, GString *text)
{
    for (size_t index = 0; index < json_array_size(items); index++) {
        const json_t *item = json_array_get(items, index);
        g_string_append_printf(
            text, "Queue %s on node %s %s.\n", member_text(item, "name"), member_text(item, "node"),
            member_flag(item, "drained")
                ? "is drained, until `tailrace queue resume`. `tailrace queue list` shows what has "
                  "yet to leave it"
                : "takes messages");
    }
}

/* ---- After a loss ---- */

static bool mend(struct broker *broker, void *context, struct error *error)
{
    struct order *order = context;
    const struct errand *errand = order->errand;
    return errand->kind->variant == WORK_ABANDON
               ? broker_abandon(broker, errand->words[0], errand->confirmed, &order->count, error)
               : broker_salvage(broker, errand->confirmed, &order->count, error);
}

static bool perform_mending(const struct errand *errand, struct error *error)
{
    struct order order = {errand, 0};
    bool salvages = errand->kind->variant == WORK_SALVAGE;
    if (post_of(errand) == NULL)
        return true;
    if (!post_order(post_of(errand), mend, &order, error))
        return salvages && error->kind == ERROR_UNAVAILABLE;
    errand_add(errand, json_pack("{sI}", "messages", (json_int_t)order.count));
    if (salvages && errand->confirmed)
        node_order_restart(errand->node);
    return true;
}

static void render_abandon(const json_t *items, GString *text)
{
    for (size_t index = 0; index < json_array_size(items); index++) {
        const json_t *item = json_array_get(items, index);
        g_string_append_printf(text,
                               "  node %s: the messages that may or may not have reached it become "
                               "dead letters (%" PRIu64 ")\n",
                               member_text(item, "node"), member_count(item, "messages"));
    }
    g_string_append(text, "Its groups go on at other nodes, without the messages that it had.\n");
}

static void render_salvage(const json_t *items, GString *text)
{
    for (size_t index = 0; index < json_array_size(items); index++) {
        const json_t *item = json_array_get(items, index);
        g_string_append_printf(text, "  node %s: at most %" PRIu64 " messages\n",
                               member_text(item, "node"), member_count(item, "messages"));
    }
    g_string_append(text, "Others may be lost, and some that were delivered may come again.\n");
}

#define POST_ERRAND(word, work, count)                                                       \
    .command = "queue", .verb = (word), .list = "queues", .least_words = (count),            \
    .most_words = (count), .roles = ANY_ROLE, .need = NEEDS_RUNNING_NODE, .variant = (work), \
    .needs_items = true

const struct errand_kind post_errands[] = {
    {POST_ERRAND("drain", WORK_DRAIN, 1), .empty = "that node does not host the queue",
     .check = check_drain, .perform = perform_drain, .render = render_drain},
    {POST_ERRAND("resume", WORK_RESUME, 1), .empty = "that node does not host the queue",
     .check = check_drain, .perform = perform_drain, .render = render_drain},
    {POST_ERRAND("abandon", WORK_ABANDON, 1), .empty = "no other node has application queues",
     .spares_named_node = true, .plan = "Tailrace will give that node up:", .done = "Given up:",
     .perform = perform_mending, .render = render_abandon},
    {POST_ERRAND("salvage", WORK_SALVAGE, 0), .empty = "no journal is known to be damaged",
     .plan = "Tailrace will start again with what it can read of the journal:",
     .done = "Starting again with:", .perform = perform_mending, .render = render_salvage},
    {0},
};
