/* What nodes ask of each other, and how one answers: with its report, or by taking an order. */
#include "ctl/ha/instance.h"
#include "ctl/ha/standby.h"
#include "ctl/monitor/logbook.h"
#include "ctl/node/circle/circle.h"
#include "ctl/node/exchange.h"
#include "ctl/node/move/steward.h"
#include "ctl/node/parts.h"
#include "ctl/node/post/post.h"
#include "ctl/node/publisher/publisher.h"
#include "ctl/node/report.h"
#include "ctl/node/source.h"
#include "ctl/node/target/subscriber.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"

#define ERROR_MEMORY (5 * G_TIME_SPAN_MINUTE)

static json_t *report_link(struct node *node, const struct node_config *peer, json_t *problems)
{
    const struct site *site = node->host.site;
    json_t *report = json_pack("{ss ss}", "node", site->node->name, "peer", peer->name);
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
                          site->node->device != NULL                 ? "dpdk"
                          : site->config->transport == TRANSPORT_TCP ? "tcp"
                                                                     : "socket",
                          "connections", report_count(&counters->connections), "bytes_sent",
                          report_count(&counters->bytes_sent), "bytes_received",
                          report_count(&counters->bytes_received), "packet_size",
                          report_count(&counters->packet_size), "round_trip_seconds",
                          (double)counter_read(&counters->round_trip) / (double)SECOND));
    json_object_set_new(report, "protocol", report_count(&counters->protocol));
    return report;
}

json_t *node_report_pauses(const struct node *node)
{
    json_t *pauses = json_array();
    for (unsigned index = 0; index < node->host.dials->len; index++) {
        const struct dial *dial = node->host.dials->pdata[index];
        if (dial_kind_pauses(dial->kind) && atomic_load(&dial->paused))
            json_array_append_new(pauses, dial_report(dial, node->host.site->node->name));
    }
    return pauses;
}

static json_t *report_subscription(const struct node *node, struct subscriber *subscriber,
                                   enum node_question question, json_t *problems)
{
    json_t *report = subscriber_report(subscriber, question == NODE_FULL_REPORT, problems);
    if (question != NODE_BRIEF_REPORT)
        json_object_update_new(report,
                               json_pack("{so so}", "counting_since", report_time(node->born),
                                         "latencies", subscriber_report_latencies(subscriber)));
    return report;
}

static json_t *report_node(struct node *node, enum node_question question)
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
        json_array_append_new(
            subscriptions,
            report_subscription(node, node->subscribers->pdata[index], question, problems));
    json_t *peers = json_array();
    for (unsigned index = 0; index < node->circles->len; index++)
        json_array_append_new(peers, circle_report(node->circles->pdata[index], problems));
    json_t *publications = json_array();
    for (unsigned index = 0; index < node->publishers->len; index++)
        json_array_append_new(publications,
                              publisher_report(node->publishers->pdata[index], problems));
    json_t *queues = question != NODE_BRIEF_REPORT ? post_report(node->host.post, problems) : NULL;
    return json_pack(
        "{so* ss ss ss so so so so so so so so*}", "queues", queues, "name", site->node->name,
        "state", atomic_load(&node->started) ? "running" : "starting", "instance", node->instance,
        "capture", capture, "links", links, "subscriptions", subscriptions, "publications",
        publications, "peers", peers, "paused", node_report_pauses(node), "problems", problems,
        "configuration", question != NODE_BRIEF_REPORT ? json_deep_copy(node->digests) : NULL);
}

/* Its "time" is the middle of the work, for the asker to compare clocks by. */
static json_t *report_in_depth(struct node *node, enum node_question question)
{
    int64_t began = clock_wall();
    json_t *report = report_node(node, question);
    steward_report(node->steward, report, json_object_get(report, "problems"));
    json_object_set_new(report, "standby",
                        json_boolean(standby_is_waiting(node->host.site->node->data_dir)));
    if (node->mirroring != NULL)
        json_object_set_new(report, "mirroring",
                            instance_report(node->mirroring, json_object_get(report, "problems")));
    watch_report(node->watch, report, question == NODE_WATCH_REPORT);
    unsigned errors = logbook_count_errors(node->host.site->node->name, began - ERROR_MEMORY);
    json_object_update_new(report,
                           json_pack("{ss so si sI}", "version", TAILRACE_VERSION, "started",
                                     report_time(node->born), "recent_errors", errors, "time",
                                     (json_int_t)((began + clock_wall()) / 2)));
    return report;
}

bool node_check_sender(const struct node *node, const json_t *request, const char *right,
                       struct error *error)
{
    const struct site *site = node->host.site;
    const char *name = member_text(request, EXCHANGE_SENDER);
    const struct node_config *sender =
        name[0] != '\0' ? config_node(site->config, name, error) : site->node;
    if (sender == site->node || grants_cover(sender->grants.commands, right))
        return true;
    fail(error, ERROR_OPERATOR,
         "it takes no `%s` from node %s; give the command on another node, or grant it with "
         "`commands` under [node %s]",
         right, name, name);
    log_refusal(site->node->name, error->text);
    return false;
}

/* One that has no verb needs the right to every command. */
static json_t *take_order(const struct node *node, const json_t *order)
{
    struct error error;
    bool is_plain =
        json_object_get(order, "skip") == NULL && json_object_get(order, "reviews") == NULL;
    if (!node_check_sender(node, order, is_plain ? member_text(order, "verb") : "skip", &error))
        return json_pack("{ss}", "error", error.text);
    struct subscriber *subscriber = node_subscriber(node, member_text(order, "subscription"));
    if (subscriber != NULL)
        return subscriber_order(subscriber, order);
    return json_pack("{ss}", "error",
                     "it has no such subscription; give every node the same configuration file");
}

json_t *node_answer(void *context, const json_t *request)
{
    struct node *node = context;
    if (json_object_get(request, "order") != NULL)
        return take_order(node, json_object_get(request, "order"));
    if (json_object_get(request, "errand") != NULL)
        return couriers_ask(node->couriers, json_object_get(request, "errand"));
    if (member_flag(request, "table_names"))
        return report_in_depth(node, NODE_FULL_REPORT);
    if (member_flag(request, "watch"))
        return report_in_depth(node, NODE_WATCH_REPORT);
    bool marks = member_flag(request, "mark");
    for (unsigned index = 0; marks && index < node->subscribers->len; index++)
        subscriber_hurry(node->subscribers->pdata[index]);
    for (unsigned index = 0; marks && index < node->publishers->len; index++)
        publisher_hurry(node->publishers->pdata[index]);
    json_t *report = report_node(node, NODE_BRIEF_REPORT);
    if (node->source != NULL && marks)
        json_object_set_new(report, "ticket",
                            json_integer((json_int_t)source_request_mark(node->source)));
    return report;
}

json_t *node_ask(struct node *node, const struct node_config *whom, enum node_question question)
{
    json_auto_t *request =
        json_pack("{sb sb sb}", "table_names", question == NODE_FULL_REPORT, "watch",
                  question == NODE_WATCH_REPORT, "mark", question == NODE_MARK);
    return exchange_ask(node->exchange, whom, request);
}

json_t *node_order(struct node *node, const struct node_config *whom, json_t *order)
{
    json_auto_t *request = json_pack("{sO}", "order", order);
    return exchange_ask(node->exchange, whom, request);
}

json_t *node_send_errand(struct node *node, const struct node_config *whom, json_t *errand)
{
    json_auto_t *request = json_pack("{sO}", "errand", errand);
    return exchange_ask(node->exchange, whom, request);
}
