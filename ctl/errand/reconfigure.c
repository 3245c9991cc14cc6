/* A node's part in `reconfigure`: it reads its file again, refuses what it could not start with,
 * and has its process start again. Its item has the "changes", and the file's "digests". */
#include "ctl/config/certificate.h"
#include "ctl/config/courses.h"
#include "ctl/config/differences.h"
#include "ctl/errand/errand.h"
#include "ctl/ha/instance.h"
#include "ctl/node/move/steward.h"
#include "ctl/node/post/post.h"
#include "ctl/node/publisher/publisher.h"
#include "ctl/node/report.h"
#include "ctl/setup/retirement.h"
#include "dataplane/base/log.h"
#include "store/mirror/adoption.h"

static bool check_instances(const struct errand *errand, const struct node_config *node, bool alone,
                            struct error *error)
{
    const struct node_config *now = errand->site->node;
    for (unsigned index = 0; index < now->instances->len; index++) {
        const char *name = node_instance(now, index)->name;
        if (node_find_instance(node, name) != INSTANCE_LIMIT)
            continue;
        if (index == now->instance ||
            instance_counts_on(node_instance_running(errand->node), index))
            return fail(error, ERROR_OPERATOR, "the file no longer has the mirror %s; %s", name,
                        index == now->instance
                            ? "it is active, so run `tailrace handover` first"
                            : "try again once it has been stopped for 5 seconds");
    }
    return alone || !node_has_mirrors(node) ||
           fail(
               error, ERROR_OPERATOR,
               "a node with mirrors needs a process of its own; stop this one, and start each node "
               "by its name");
}

/* Of a node that the file no longer has. */
static bool check_messages(const struct errand *errand, struct error *error)
{
    json_auto_t *problems = json_array();
    json_auto_t *queues = post_report(node_host(errand->node)->post, problems);
    if (json_array_size(queues) < errand->site->config->broker.queues->len)
        return fail(error, ERROR_OPERATOR,
                    "it is still reading its journal; try again in a moment");
    for (size_t index = 0; index < json_array_size(queues); index++) {
        const json_t *queue = json_array_get(queues, index);
        if (member_count(queue, "waiting") + member_count(queue, "held") +
                member_count(queue, "outbound") >
            0)
            return fail(error, ERROR_OPERATOR,
                        "the file no longer has it, but it has messages of queue %s; put it back, "
                        "and get, drain or purge them first",
                        member_text(queue, "name"));
    }
    return true;
}

static bool check_node(const struct errand *errand, struct config *config, struct error *error)
{
    const struct site *site = errand->site;
    const char *name = site->node->name;
    const struct network *network = node_host(errand->node)->network;
    bool alone = network_is_remote(network);
    bool was_source = site_is_source(site);
    const struct node_config *node = config_node(config, name, error);
    if (node != NULL && !site_impose_directions(site, config, node, error))
        return false;
    if (node != NULL ? was_source && (config_roles(config, node) & ROLE_SOURCE) == 0
                     : was_source || alone)
        return fail(
            error, ERROR_OPERATOR,
            "the file no longer has it%s; stop it, and run `tailrace -n %s remove` with the "
            "old file first",
            was_source ? " as a source, and its slot would go on keeping WAL" : "", name);
    if (node == NULL)
        return check_messages(errand, error);
    if (!check_instances(errand, node, alone, error))
        return false;
    if (strcmp(config->cluster, site->config->cluster) != 0 ||
        strcmp(node->data_dir, site->node->data_dir) != 0)
        return fail(
            error, ERROR_OPERATOR,
            "the cluster's `name` and a `data_dir` cannot change while it runs; put that back");
    if (node->database_problem.kind != ERROR_NONE) {
        *error = node->database_problem;
        return false;
    }
    if (!http_check(&node->http, error))
        return false;
    struct site later = *site;
    later.config = config;
    later.node = node;
    later.database.connection_string = later.database.login = node->database;
    bool moves = node->database != NULL && g_strcmp0(node->database, site->node->database) != 0;
    g_autoptr(pg_handle) pg =
        moves ? pg_connect(&later.database, PG_MODE_SQL, "check", error) : NULL;
    return (pg != NULL || !moves) && (!later.has_chosen || site_follow_config(&later, error)) &&
           (!alone || network_check_successor(network, config, node, error));
}

static bool retire_subscriptions(const struct errand *errand, const struct config *config,
                                 json_t *changes, struct error *error)
{
    const struct site *site = errand->site;
    struct error ignored;
    const struct node_config *node = config_node(config, site->node->name, &ignored);
    for (unsigned index = 0; node != NULL && index < site->config->subscriptions->len; index++) {
        const struct subscription_config *before = site->config->subscriptions->pdata[index];
        const struct subscription_config *after =
            config_subscription(config, before->name, &ignored);
        if (!subscription_has_target(before, site->node) ||
            (after != NULL && subscription_has_target(after, node)))
            continue;
        json_array_append_new(changes,
                              json_sprintf("node %s deletes its queue of subscription %s, with any "
                                           "changes not yet applied; the rows stay",
                                           node->name, before->name));
        if (errand->confirmed && !retirement_order(site, before->name, error))
            return false;
    }
    return true;
}

static bool retire_publications(const struct errand *errand, const struct config *config,
                                json_t *changes, struct error *error)
{
    const struct site *site = errand->site;
    for (unsigned index = 0; index < site->config->publications->len; index++) {
        const struct subscription_config *before =
            ((const struct publication_config *)site->config->publications->pdata[index])->flow;
        struct error ignored;
        const struct publication_config *after = config_publication(config, before->name, &ignored);
        if (after != NULL && strcmp(after->flow->name, before->name) == 0)
            continue;
        if (before->source == site->node)
            json_array_append_new(
                changes, json_sprintf("node %s deletes its queue of publication %s, with any "
                                      "events not yet published",
                                      site->node->name, before->name));
        if (errand->confirmed && !publisher_order_retirement(site, before->name, error))
            return false;
    }
    return true;
}

static void tell_of_leavers(const struct site *site, const struct config *config, json_t *changes)
{
    struct error ignored;
    for (unsigned index = 0; index < site->config->nodes->len; index++) {
        const char *name = ((const struct node_config *)site->config->nodes->pdata[index])->name;
        if (site->config->broker.queues->len > 0 && config_node(config, name, &ignored) == NULL)
            json_array_append_new(changes, json_sprintf(POST_LEAVER_FORMAT, name, name));
    }
}

static bool perform(const struct errand *errand, struct error *error)
{
    const struct site *site = errand->site;
    g_autoptr(config_handle) config = config_reload(site->config, error);
    json_auto_t *courses = steward_courses(node_steward(errand->node));
    if (config == NULL || !config_impose_courses(config, courses, error) ||
        !check_node(errand, config, error))
        return false;
    json_t *changes = config_changes(site->config, config);
    errand_add(errand, json_pack("{so so}", "changes", changes, "digests", config_digests(config)));
    tell_of_leavers(site, config, changes);
    if (!retire_subscriptions(errand, config, changes, error) ||
        !retire_publications(errand, config, changes, error))
        return false;
    if (errand->confirmed && json_array_size(changes) > 0) {
        log_info("restarting", site->node->name, "starts again, since %s has changed",
                 config->path);
        adoption_forget(site->node->data_dir);
        node_order_restart(errand->node);
    }
    return true;
}

const struct errand_kind reconfigure_errands[] = {
    {.command = "reconfigure", .verb = "", .perform = perform},
    {0},
};
