#include "ctl/monitor/status.h"

#include "ctl/config/differences.h"
#include "ctl/config/publications.h"
#include "ctl/monitor/readiness.h"
#include "ctl/node/move/steward.h"
#include "ctl/node/offset.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"

/* A source hears of what has been applied up to this many seconds later. */
#define RELEASE_SECONDS 2

#define SKEW_TOLERANCE_SECONDS 0.5

/* Moves a node's list into the cluster's. */
static void hoist(json_t *status, json_t *report, const char *name)
{
    json_array_extend(json_object_get(status, name), json_object_get(report, name));
    json_object_del(report, name);
}

static void hoist_publications(json_t *status, json_t *report)
{
    const json_t *publications = json_object_get(report, "publications");
    for (size_t index = 0; index < json_array_size(publications); index++) {
        json_t *publication = json_array_get(publications, index);
        if (json_object_del(publication, "phase") != 0)
            continue;
        static const char *const internals[] = {"term", "queued", "confirmed", "pending"};
        for (size_t place = 0; place < G_N_ELEMENTS(internals); place++)
            json_object_del(publication, internals[place]);
        json_array_append(json_object_get(status, "publications"), publication);
    }
    json_object_del(report, "publications");
}

static void add_node(json_t *status, struct node *asker, const struct node_config *node,
                     enum node_question question)
{
    int64_t asked_at = clock_wall();
    json_t *report = node_ask(asker, node, question);
    struct offset offset =
        offset_measure(asked_at, (int64_t)member_count(report, "time"), clock_wall());
    json_object_del(report, "time");
    json_object_update_new(
        report, json_pack("{sf sf}", "clock_offset_seconds", (double)offset.value / G_USEC_PER_SEC,
                          "clock_doubt_seconds", (double)offset.doubt / G_USEC_PER_SEC));
    if (report == NULL)
        report = json_pack("{ss ss sn}", "name", node->name, "state", "unreachable", "capture");
    hoist(status, report, "links");
    hoist(status, report, "subscriptions");
    hoist_publications(status, report);
    hoist(status, report, "queues");
    hoist(status, report, "paused");
    hoist(status, report, "problems");
    hoist(status, report, "warnings");
    steward_hear(node_steward(asker), json_object_get(report, "courses"));
    json_object_del(report, "courses");
    json_object_del(report, "instance");
    json_object_del(json_object_get(report, "capture"), "mark");
    json_array_append_new(json_object_get(status, "nodes"), report);
}

json_t *status_find_node(const json_t *status, const char *name)
{
    return find_by_member(json_object_get(status, "nodes"), "name", name);
}

json_t *status_find_link(const json_t *status, const char *node, const char *peer)
{
    return find_by_members(json_object_get(status, "links"), "node", node, "peer", peer);
}

json_t *status_find_flow(const json_t *status, const char *name, const char *target)
{
    return find_by_members(json_object_get(status, "subscriptions"), "name", name, "target",
                           target);
}

json_t *status_find_publication(const json_t *status, const char *name, const char *node)
{
    return find_by_members(json_object_get(status, "publications"), "name", name, "node", node);
}

/* A target knows the age only of changes that have reached it. That it lacks none takes the
 * source's word, and without that the lag is unknown. */
static void add_lag(json_t *report, const json_t *capture)
{
    uint64_t applied = member_position(report, "position");
    uint64_t queued = member_position(json_object_get(capture, "queue"), "position");
    uint64_t read = member_position(capture, "read");
    uint64_t flushed = member_position(capture, "flushed");
    if (applied == 0 || flushed == 0) {
        json_object_set_new(report, "lag_bytes", json_null());
        return;
    }
    uint64_t reached = applied >= queued ? MAX(applied, read) : applied;
    uint64_t behind = flushed > reached ? flushed - reached : 0;
    json_object_set_new(report, "lag_bytes", json_integer((json_int_t)behind));
    const char *state = member_text(report, "state");
    bool flowing = strcmp(member_text(capture, "state"), "capturing") == 0 &&
                   (strcmp(state, "replicating") == 0 || strcmp(state, "loading") == 0);
    if (flowing && json_is_null(json_object_get(report, "lag_seconds")))
        json_object_set_new(report, "lag_seconds",
                            behind == 0 ? json_real(0)
                                        : json_copy(json_object_get(report, "latency_seconds")));
}

/* For changes that have not reached the target, the source knows how long it has had them. */
static void add_debt(json_t *report, const json_t *capture)
{
    const json_t *sending =
        find_sending(capture, member_text(report, "name"), member_text(report, "target"));
    double owed = member_number(sending, "owed_seconds");
    bool is_silent = strcmp(member_text(report, "state"), "unknown") == 0;
    if ((is_silent || member_count(report, "lag_bytes") > 0) && owed > RELEASE_SECONDS &&
        !json_is_string(json_object_get(report, "oldest_in_flight")) &&
        strcmp(member_text(report, "state"), "loading") != 0)
        json_object_set_new(report, "lag_seconds", json_real(owed));
}

/* A target that is sent nothing cannot tell. */
static void note_sender(json_t *report, const json_t *capture)
{
    const json_t *sending =
        find_sending(capture, member_text(report, "name"), member_text(report, "target"));
    if (strcmp(member_text(report, "state"), "replicating") == 0 &&
        strcmp(member_text(sending, "state"), "stopped") == 0)
        json_object_update_new(
            report, json_pack("{ss sn sn}", "state", "stopped", "lag_bytes", "lag_seconds"));
}

/* Peers agree whatever their clocks say, but the one that is ahead wins more than its share. */
static void add_skew(json_t *status, json_t *report)
{
    const json_t *target = status_find_node(status, member_text(report, "target"));
    double skew = member_number(report, "clock_offset_seconds") -
                  member_number(target, "capture/database_clock_offset_seconds");
    json_object_set_new(report, "clock_skew_seconds", report_number(skew));
    if (skew > SKEW_TOLERANCE_SECONDS)
        json_array_append_new(
            json_object_get(status, "warnings"),
            json_sprintf("the clock of node %s's database is %.1f s ahead of node %s's, so its "
                         "writes beat ones that were made later; synchronize the clocks",
                         member_text(report, "source"), skew, member_text(report, "target")));
}

static bool complete_subscription(json_t *status, const struct subscription_config *subscription)
{
    const char *source = subscription->source->name;
    const json_t *capture = json_object_get(status_find_node(status, source), "capture");
    bool healthy = json_is_object(capture) || subscription->targets->len == 0;
    for (unsigned index = 0; index < subscription->targets->len; index++) {
        const char *target =
            ((const struct node_config *)subscription->targets->pdata[index])->name;
        json_t *report = status_find_flow(status, subscription->name, target);
        if (report == NULL) {
            report = json_pack("{ss ss ss ss sn sn}", "name", subscription->name, "source", source,
                               "target", target, "state", "unknown", "position", "lag_seconds");
            json_array_append_new(json_object_get(status, "subscriptions"), report);
            healthy = false;
        }
        add_lag(report, capture);
        add_debt(report, capture);
        note_sender(report, capture);
        if (subscription->policy.mode == MODE_PEERS)
            add_skew(status, report);
        if (!json_is_object(capture) && strcmp(member_text(report, "state"), "replicating") == 0)
            json_object_set_new(report, "state", json_string("retrying"));
    }
    return healthy;
}

static bool complete_publication(json_t *status, const struct publication_config *publication)
{
    json_t *publications = json_object_get(status, "publications");
    const struct subscription_config *flow = publication->flow;
    if (status_find_publication(status, flow->name, flow->source->name) != NULL)
        return true;
    json_array_append_new(publications,
                          json_pack("{ss ss so ss sn sn}", "name", flow->name, "node",
                                    flow->source->name, "sink", report_text(publication->sink.text),
                                    "state", "unknown", "position", "lag_seconds"));
    return false;
}

static void compare_files(json_t *status, const struct node_config *own)
{
    const json_t *nodes = json_object_get(status, "nodes");
    const json_t *ours = json_object_get(status_find_node(status, own->name), "configuration");
    for (size_t index = 0; index < json_array_size(nodes); index++) {
        const json_t *node = json_array_get(nodes, index);
        const json_t *theirs = json_object_get(node, "configuration");
        g_autofree char *titles = theirs != NULL ? config_digests_differ(ours, theirs) : NULL;
        if (titles != NULL)
            json_array_append_new(
                json_object_get(status, "warnings"),
                json_sprintf("the configurations of nodes %s and %s differ in %s; give both the "
                             "same file, and run `tailrace reconfigure`",
                             own->name, member_text(node, "name"), titles));
    }
}

void status_compare_file(json_t *status, const struct config *config)
{
    json_t *warnings = json_object_get(status, "warnings");
    const json_t *running = json_object_get(
        find_by_member(json_object_get(status, "nodes"), "state", "running"), "configuration");
    json_auto_t *digests = config_digests(config);
    g_autofree char *titles = running != NULL ? config_digests_differ(running, digests) : NULL;
    g_autofree char *said = json_dumps(warnings, 0);
    if (titles != NULL && said != NULL && strstr(said, "the configurations of nodes") == NULL)
        json_array_append_new(warnings,
                              json_sprintf("the configuration file has changed in %s since the "
                                           "nodes started; `tailrace reconfigure` applies it",
                                           titles));
}

json_t *status_gather(struct node *node, enum node_question question)
{
    const struct config *config = node_site(node)->config;
    json_t *status = json_pack("{ss sb s[] s[] s[] s[] s[] s[] s[] s[]}", "cluster",
                               config->cluster, "healthy", false, "nodes", "links", "subscriptions",
                               "publications", "queues", "paused", "problems", "warnings");
    for (unsigned index = 0; index < config->nodes->len; index++)
        add_node(status, node, config->nodes->pdata[index], question);
    json_object_set_new(status, "time", json_real((double)clock_wall() / G_USEC_PER_SEC));
    compare_files(status, node_site(node)->node);
    bool healthy = json_array_size(json_object_get(status, "problems")) == 0;
    for (unsigned index = 0; index < config->subscriptions->len; index++)
        healthy &= complete_subscription(status, config->subscriptions->pdata[index]);
    for (unsigned index = 0; index < config->publications->len; index++)
        healthy &= complete_publication(status, config->publications->pdata[index]);
    json_object_set_new(status, "healthy", json_boolean(healthy));
    json_auto_t *courses = steward_courses(node_steward(node));
    readiness_add(status, config, courses);
    return status;
}
