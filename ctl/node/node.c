#include "ctl/node/node.h"

#include "ctl/node/exchange.h"
#include "ctl/node/report.h"
#include "ctl/node/source.h"
#include "ctl/node/target/subscriber.h"
#include "dataplane/base/clock.h"

struct node {
    struct host host;
    struct health *health;
    char *instance; /* Differs at each start, so that a ticket is never taken for another's. */
    atomic_bool started;
    struct source *source;
    GPtrArray *subscribers;
    struct exchange *exchange;
};

static json_t *report_link(struct node *node, const struct node_config *peer, json_t *problems)
{
    json_t *report = json_pack("{ss ss}", "node", node->host.site->node->name, "peer", peer->name);
    struct link *link = network_link(node->host.network, peer);
    if (link == NULL) {
        json_object_set_new(report, "state", json_string("local"));
        return report;
    }
    const struct link_counters *counters = link_counters(link);
    report_problem(problems, link_health(link));
    json_object_update_new(
        report, json_pack("{ss ss so so so so sf}", "state",
                          counter_read(&counters->up) != 0 ? "up" : "down", "port",
                          node->host.site->node->device != NULL ? "dpdk" : "socket", "connections",
                          report_count(&counters->connections), "bytes_sent",
                          report_count(&counters->bytes_sent), "bytes_received",
                          report_count(&counters->bytes_received), "packet_size",
                          report_count(&counters->packet_size), "round_trip_seconds",
                          (double)counter_read(&counters->round_trip) / (double)SECOND));
    return report;
}

static json_t *report_node(struct node *node, bool table_names)
{
    const struct site *site = node->host.site;
    json_t *problems = json_array();
    json_t *links = json_array();
    json_t *subscriptions = json_array();
    report_problem(problems, node->health);
    for (unsigned index = 0; index < site->config->nodes->len; index++) {
        if (site->config->nodes->pdata[index] != site->node)
            json_array_append_new(links,
                                  report_link(node, site->config->nodes->pdata[index], problems));
    }
    json_t *capture = node->source != NULL ? source_report(node->source, problems) : json_null();
    for (unsigned index = 0; index < node->subscribers->len; index++)
        json_array_append_new(subscriptions, subscriber_report(node->subscribers->pdata[index],
                                                               table_names, problems));
    return json_pack("{ss ss ss so so so so}", "name", site->node->name, "state",
                     atomic_load(&node->started) ? "running" : "starting", "instance",
                     node->instance, "capture", capture, "links", links, "subscriptions",
                     subscriptions, "problems", problems);
}

static json_t *take_order(const struct node *node, const json_t *order)
{
    for (unsigned index = 0; index < node->subscribers->len; index++) {
        struct subscriber *subscriber = node->subscribers->pdata[index];
        if (strcmp(subscriber_name(subscriber), member_text(order, "subscription")) == 0)
            return subscriber_order(subscriber, order);
    }
    return json_pack("{ss}", "error",
                     "it has no such subscription; give every node the same configuration file");
}

static json_t *answer(void *context, const json_t *request)
{
    struct node *node = context;
    if (json_object_get(request, "order") != NULL)
        return take_order(node, json_object_get(request, "order"));
    bool marks = json_is_true(json_object_get(request, "mark"));
    for (unsigned index = 0; marks && index < node->subscribers->len; index++)
        subscriber_hurry(node->subscribers->pdata[index]);
    json_t *report = report_node(node, json_is_true(json_object_get(request, "table_names")));
    if (node->source != NULL && marks)
        json_object_set_new(report, "ticket",
                            json_integer((json_int_t)source_request_mark(node->source)));
    return report;
}

json_t *node_ask(struct node *node, const struct node_config *whom, enum node_question question)
{
    json_auto_t *request = json_pack("{sb sb}", "table_names", question == NODE_FULL_REPORT, "mark",
                                     question == NODE_MARK);
    return exchange_ask(node->exchange, whom, request);
}

json_t *node_order(struct node *node, const struct node_config *whom, json_t *order)
{
    json_auto_t *request = json_pack("{sO}", "order", order);
    return exchange_ask(node->exchange, whom, request);
}

static void free_runner(void *runner)
{
    runner_free(runner);
}

static void free_subscriber(void *subscriber)
{
    subscriber_free(subscriber);
}

static GPtrArray *make_runners(const struct node_config *config)
{
    GPtrArray *runners = g_ptr_array_new_with_free_func(free_runner);
    for (unsigned index = 0; index < config->cores->len; index++)
        g_ptr_array_add(runners,
                        runner_new(config->name, g_array_index(config->cores, int, index)));
    if (runners->len == 0)
        g_ptr_array_add(runners, runner_new(config->name, RUNNER_UNPINNED));
    return runners;
}

static bool add_parts(struct node *node, struct error *error)
{
    struct host *host = &node->host;
    const struct site *site = host->site;
    if (network_is_remote(host->network) &&
        !network_attach(host->network, host_next_runner(host), error))
        return false;
    if ((config_roles(site->config, site->node) & ROLE_SOURCE) != 0 &&
        (node->source = source_new(host, error)) == NULL)
        return false;
    for (unsigned index = 0; index < site->config->subscriptions->len; index++) {
        const struct subscription_config *subscription = site->config->subscriptions->pdata[index];
        if (!subscription_has_target(subscription, site->node))
            continue;
        struct subscriber *subscriber = subscriber_new(host, subscription, error);
        if (subscriber == NULL)
            return false;
        g_ptr_array_add(node->subscribers, subscriber);
    }
    node->exchange = exchange_new(host, answer, node);
    return true;
}

bool node_new(struct site *site, struct network *network, struct node **node, struct error *error)
{
    *node = g_new0(struct node, 1);
    (*node)->host = (struct host){site, network, make_runners(site->node), 0};
    (*node)->health = health_new(site->node->name);
    (*node)->instance = g_uuid_string_random();
    (*node)->subscribers = g_ptr_array_new_with_free_func(free_subscriber);
    return add_parts(*node, error);
}

bool node_listen(struct node *node, struct error *error)
{
    for (unsigned index = 0; index < node->host.runners->len; index++) {
        if (!runner_start(node->host.runners->pdata[index], error))
            return false;
    }
    exchange_start(node->exchange);
    return true;
}

void node_start(struct node *node)
{
    if (node->source != NULL)
        source_start(node->source);
    for (unsigned index = 0; index < node->subscribers->len; index++)
        subscriber_start(node->subscribers->pdata[index]);
    atomic_store(&node->started, true);
}

void node_stop(struct node *node)
{
    for (unsigned index = 0; index < node->host.runners->len; index++)
        runner_stop(node->host.runners->pdata[index]);
    exchange_stop(node->exchange);
    source_stop(node->source);
    for (unsigned index = 0; index < node->subscribers->len; index++)
        subscriber_stop(node->subscribers->pdata[index]);
}

void node_free(struct node *node)
{
    exchange_free(node->exchange);
    g_ptr_array_unref(node->subscribers);
    source_free(node->source);
    g_ptr_array_unref(node->host.runners);
    health_free(node->health);
    g_free(node->instance);
    g_free(node);
}

const struct site *node_site(const struct node *node)
{
    return node->host.site;
}

struct health *node_health(struct node *node)
{
    return node->health;
}
