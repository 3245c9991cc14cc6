#include "ctl/node/node.h"

#include "ctl/config/differences.h"
#include "ctl/ha/instance.h"
#include "ctl/monitor/logbook.h"
#include "ctl/node/circle/circle.h"
#include "ctl/node/exchange.h"
#include "ctl/node/move/steward.h"
#include "ctl/node/parts.h"
#include "ctl/node/post/post.h"
#include "ctl/node/publisher/publisher.h"
#include "ctl/node/source.h"
#include "ctl/node/target/subscriber.h"
#include "ctl/setup/retirement.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"

/* For the answer to get out. The steps of a move are asked for again if it does not. */
#define RESTART_GRACE (200 * MILLISECOND)
#define MOVE_GRACE (10 * MILLISECOND)

struct subscriber *node_subscriber(const struct node *node, const char *subscription)
{
    for (unsigned index = 0; index < node->subscribers->len; index++) {
        if (strcmp(subscriber_name(node->subscribers->pdata[index]), subscription) == 0)
            return node->subscribers->pdata[index];
    }
    return NULL;
}

void node_obey_dials(struct node *node)
{
    GHashTableIter walk;
    void *queue = NULL;
    g_hash_table_iter_init(&walk, node->host.queues);
    while (g_hash_table_iter_next(&walk, NULL, &queue))
        host_tune_queue(node->host.dials, queue);
    logbook_set_level((enum log_level)dials_read(node->host.dials, DIAL_LOG_LEVEL, ""));
    if (node->source != NULL)
        source_obey_dials(node->source);
    for (unsigned index = 0; index < node->subscribers->len; index++)
        subscriber_obey_dials(node->subscribers->pdata[index]);
    for (unsigned index = 0; index < node->publishers->len; index++)
        publisher_hurry(node->publishers->pdata[index]);
    for (unsigned index = 0; index < node->host.runners->len; index++)
        waker_wake(runner_waker(node->host.runners->pdata[index]));
}

bool node_is_resting(const struct node *node)
{
    for (unsigned index = 0; atomic_load(&node->started) && index < node->subscribers->len;
         index++) {
        const struct subscriber *subscriber = node->subscribers->pdata[index];
        const struct dial *pause =
            dials_find(node->host.dials, DIAL_APPLY, subscriber_name(subscriber));
        if (atomic_load(&pause->paused) && !subscriber_is_resting(subscriber))
            return false;
    }
    for (unsigned index = 0; index < node->publishers->len; index++) {
        if (!publisher_is_resting(node->publishers->pdata[index]))
            return false;
    }
    return true;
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

static json_t *ask_briefly(void *node, const struct node_config *whom)
{
    return node_ask(node, whom, NODE_BRIEF_REPORT);
}

static bool add_circles(struct node *node, struct error *error)
{
    const struct site *site = node->host.site;
    for (unsigned index = 0; index < site->config->subscriptions->len; index++) {
        const struct subscription_config *subscription = site->config->subscriptions->pdata[index];
        if (subscription->policy.mode == MODE_ONE_WAY || subscription->source != site->node)
            continue;
        const struct subscription_config *lead = subscription_lead(subscription);
        struct circle *circle = circle_new(
            &(struct circle_options){&node->host, lead, source_capture(node->source),
                                     source_runner(node->source),
                                     source_peers(node->source, subscription), ask_briefly, node},
            error);
        if (circle == NULL)
            return false;
        g_ptr_array_add(node->circles, circle);
        g_hash_table_insert(node->host.circles, (void *)lead, circle);
    }
    return true;
}

static bool add_publishers(struct node *node, struct error *error)
{
    const GPtrArray *publications = node->host.site->config->publications;
    for (unsigned index = 0; index < publications->len; index++) {
        struct publisher *publisher =
            publisher_new(&(struct publisher_options){&node->host, publications->pdata[index],
                                                      node->source, ask_briefly, node},
                          error);
        if (publisher == NULL)
            return false;
        g_ptr_array_add(node->publishers, publisher);
    }
    return true;
}

static void restart_for_move(void *context)
{
    struct node *node = context;
    atomic_store(&node->restart_grace, MOVE_GRACE);
    waker_wake(node->owner);
}

static bool add_parts(struct node *node, struct error *error)
{
    struct host *host = &node->host;
    const struct site *site = host->site;
    node->digests = config_digests(site->config);
    if ((host->dials = dials_load(site, error)) == NULL ||
        (host->ignored = ignore_list_load(site->database.state, error)) == NULL)
        return false;
    if (network_is_remote(host->network) &&
        !network_attach(host->network, host_next_runner(host), site->database.epoch, error))
        return false;
    if (site_is_source(site) &&
        ((node->source = source_new(host, error)) == NULL || !add_circles(node, error)))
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
    if ((post_is_needed(site) && (host->post = post_new(host, error)) == NULL) ||
        !add_publishers(node, error))
        return false;
    node->steward = steward_new(
        &(struct steward_options){host, node->subscribers, restart_for_move, node}, error);
    if (node->steward == NULL)
        return false;
    node->watch = watch_new(node);
    node->exchange = exchange_new(host, node_answer, node);
    node_obey_dials(node);
    return true;
}

bool node_new(struct site *site, struct network *network, struct waker *owner, struct node **node,
              struct error *error)
{
    *node = g_new0(struct node, 1);
    (*node)->host =
        (struct host){.site = site,
                      .network = network,
                      .runners = make_runners(site->node),
                      .queues = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                      .circles = g_hash_table_new(NULL, NULL)};
    (*node)->circles = g_ptr_array_new_with_free_func(circle_free);
    (*node)->health = health_new("node", site->node->name);
    (*node)->owner = owner;
    (*node)->born = clock_wall();
    (*node)->instance = g_uuid_string_random();
    (*node)->subscribers = g_ptr_array_new_with_free_func(free_subscriber);
    (*node)->publishers = g_ptr_array_new_with_free_func(publisher_free);
    return add_parts(*node, error);
}

bool node_attach_instance(struct node *node, struct instance *instance, struct error *error)
{
    node->mirroring = instance;
    return instance_attach(instance, node->host.network, node->host.queues, error);
}

struct instance *node_instance_running(const struct node *node)
{
    return node->mirroring;
}

bool node_listen(struct node *node, errand_runner run_errand, struct error *error)
{
    node->couriers = couriers_new(run_errand, node);
    for (unsigned index = 0; index < node->host.runners->len; index++) {
        if (!runner_start(node->host.runners->pdata[index], error))
            return false;
    }
    exchange_start(node->exchange);
    watch_start(node->watch);
    return node->host.post == NULL || post_start(node->host.post, error);
}

bool node_start(struct node *node, struct error *error)
{
    if (!publishers_retire_others(node->host.site, error))
        return false;
    for (unsigned index = 0; index < node->publishers->len; index++) {
        if (!publisher_prepare(node->publishers->pdata[index], error))
            return false;
    }
    if (node->source != NULL && !source_start(node->source, error))
        return false;
    for (unsigned index = 0; index < node->publishers->len; index++)
        publisher_start(node->publishers->pdata[index]);
    for (unsigned index = 0; index < node->circles->len; index++)
        circle_start(node->circles->pdata[index]);
    for (unsigned index = 0; index < node->subscribers->len; index++)
        subscriber_start(node->subscribers->pdata[index]);
    steward_start(node->steward);
    json_auto_t *pauses = node_report_pauses(node);
    if (json_array_size(pauses) > 0)
        log_warning("setting_kept", node->host.site->node->name,
                    "is still paused in part; `tailrace status` shows where, and `tailrace resume` "
                    "goes on");
    atomic_store(&node->started, true);
    return true;
}

/* It would go on using the database, and a target would keep the first process from applying. One
 * that some peer has taken stays: where the peers disagree, both processes would otherwise end. */
static bool check_is_first(const struct node *node, struct error *error)
{
    const struct site *site = node->host.site;
    const char *objector = NULL;
    for (unsigned index = 0; index < site->config->nodes->len; index++) {
        const struct node_config *peer = site->config->nodes->pdata[index];
        const struct link *link = network_link(node->host.network, peer);
        if (link != NULL && counter_read(&link_counters(link)->was_taken) != 0)
            return true;
        if (link != NULL && counter_read(&link_counters(link)->is_second) != 0)
            objector = peer->name;
    }
    return objector == NULL ||
           fail(error, ERROR_USAGE,
                "node %s is linked with another process that runs as node %s; stop that first, or "
                "give this one a name of its own",
                objector, site->node->name);
}

bool node_tend(struct node *node, struct error *error)
{
    const struct site *site = node->host.site;
    struct state *state = site->database.state;
    bool mended = false;
    if (!check_is_first(node, error))
        return false;
    for (unsigned index = 0; index < node->publishers->len; index++)
        publisher_tend(node->publishers->pdata[index]);
    if (state_tend(state, &mended, error) && retirement_perform(site, error) &&
        (node->source == NULL || source_tend(node->source, error))) {
        if (mended)
            log_warning("files_deleted", site->node->name,
                        "its data_dir was deleted in use, and is written again");
        health_clear(node->health);
        return true;
    }
    health_set(node->health, error);
    return !state_is_taken(state);
}

void node_stop(struct node *node)
{
    for (unsigned index = 0; index < node->host.runners->len; index++)
        runner_stop(node->host.runners->pdata[index]);
    exchange_stop(node->exchange);
    for (unsigned index = 0; index < node->publishers->len; index++)
        publisher_stop(node->publishers->pdata[index]);
    post_stop(node->host.post);
    watch_stop(node->watch);
    g_clear_pointer(&node->couriers, couriers_free);
    steward_stop(node->steward);
    source_stop(node->source);
    for (unsigned index = 0; index < node->circles->len; index++)
        circle_stop(node->circles->pdata[index]);
    for (unsigned index = 0; index < node->subscribers->len; index++)
        subscriber_stop(node->subscribers->pdata[index]);
}

void node_free(struct node *node)
{
    exchange_free(node->exchange);
    watch_free(node->watch);
    steward_free(node->steward);
    g_ptr_array_unref(node->publishers);
    g_ptr_array_unref(node->subscribers);
    g_ptr_array_unref(node->circles);
    g_hash_table_unref(node->host.circles);
    source_free(node->source);
    post_free(node->host.post);
    g_ptr_array_unref(node->host.runners);
    g_hash_table_unref(node->host.queues);
    g_clear_pointer(&node->host.dials, g_ptr_array_unref);
    ignore_list_free(node->host.ignored);
    json_decref(node->digests);
    health_free(node->health);
    g_free(node->instance);
    g_free(node);
}

void node_order_restart(struct node *node)
{
    atomic_store(&node->restart_grace, RESTART_GRACE);
    waker_wake(node->owner);
}

void node_order_handover(struct node *node)
{
    atomic_store(&node->hands_over, true);
    node_order_restart(node);
}

bool node_hands_over(const struct node *node)
{
    return atomic_load(&node->hands_over);
}

uint64_t node_wants_restart(const struct node *node)
{
    bool is_replaced = node->mirroring != NULL && instance_wants_restart(node->mirroring);
    return is_replaced ? MOVE_GRACE : atomic_load(&node->restart_grace);
}

struct steward *node_steward(const struct node *node)
{
    return node->steward;
}

struct source *node_source(const struct node *node)
{
    return node->source;
}

const struct site *node_site(const struct node *node)
{
    return node->host.site;
}

struct watch *node_watch(const struct node *node)
{
    return node->watch;
}

bool node_has_started(const struct node *node)
{
    return atomic_load(&node->started);
}

bool node_has_turned(const struct node *node, uint64_t since)
{
    bool has_turned = true;
    for (unsigned index = 0; index < node->host.runners->len; index++) {
        has_turned &= runner_has_turned(node->host.runners->pdata[index], since);
        waker_wake(runner_waker(node->host.runners->pdata[index]));
    }
    return has_turned;
}

const struct host *node_host(const struct node *node)
{
    return &node->host;
}

struct health *node_health(struct node *node)
{
    return node->health;
}
