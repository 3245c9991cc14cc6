#include "ctl/monitor/wait.h"

#include "ctl/config/publications.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"

enum {
    FIRST_PAUSE_MILLISECONDS = 2,
    PAUSE_LIMIT_MILLISECONDS = 20
};

/* Parts try again about once a second, so a problem may be on show although it was just mended. */
#define OPERATOR_GRACE (2500 * MILLISECOND)

struct watched_node {
    json_t *report; /* The latest; NULL if it did not answer. */
    char *instance; /* The one that gave the ticket. */
    uint64_t ticket;
    uint64_t mark;        /* 0 until it is committed. */
    uint64_t latest_mark; /* For anybody's ticket. */
};

struct vigil {
    struct node *asker;
    const struct config *config;
    struct watched_node *nodes; /* In the order of the configuration. */
    char *problem;              /* The first that needs an operator, and since when. */
    uint64_t problem_since;
    bool to_stop;
    const struct node_config *only; /* The node whose subscriptions count, or NULL for all. */
    json_t *marks;                  /* By name, the only subscriptions that count; or NULL. */
};

static bool counts(const struct vigil *vigil, const struct subscription_config *subscription)
{
    return vigil->marks == NULL || json_object_get(vigil->marks, subscription->name) != NULL;
}

/* A move waits only for the publications that go with it, and only until its turn. */
static bool counts_publication(const struct vigil *vigil,
                               const struct publication_config *publication)
{
    if (vigil->marks != NULL)
        return publication->heir != NULL && counts(vigil, publication->follows);
    return vigil->only == NULL || vigil->only == publication->flow->source;
}

/* One that is in none may be gone for good, and would only be waited for at each look. */
static unsigned roles_of(const struct vigil *vigil, const struct node_config *node)
{
    unsigned roles = 0;
    for (unsigned index = 0; index < vigil->config->subscriptions->len; index++) {
        const struct subscription_config *subscription = vigil->config->subscriptions->pdata[index];
        if (!counts(vigil, subscription) || subscription->targets->len == 0)
            continue;
        roles |= subscription->source == node ? ROLE_SOURCE : 0U;
        roles |= subscription_has_target(subscription, node) ? ROLE_TARGET : 0U;
    }
    for (unsigned index = 0; index < vigil->config->publications->len; index++) {
        const struct publication_config *publication = vigil->config->publications->pdata[index];
        if (publication->flow->source == node && counts_publication(vigil, publication))
            roles |= ROLE_SOURCE;
    }
    return roles;
}

/* Neither a move nor a node that stops by itself waits for application queues. */
static bool serves_queues(const struct vigil *vigil, const struct node_config *node)
{
    const GPtrArray *queues = vigil->config->broker.queues;
    bool serves = !node_has_database(node);
    for (unsigned index = 0; !serves && index < queues->len; index++)
        serves = rules_find_host(queues->pdata[index], node->name) != NULL;
    return serves && vigil->marks == NULL && !vigil->to_stop;
}

static struct watched_node *watched(const struct vigil *vigil, const struct node_config *node)
{
    unsigned index = 0;
    g_ptr_array_find(vigil->config->nodes, node, &index);
    return &vigil->nodes[index];
}

static void refresh(struct vigil *vigil, const struct node_config *node)
{
    struct watched_node *state = watched(vigil, node);
    unsigned roles = roles_of(vigil, node);
    if (roles == 0 && !serves_queues(vigil, node))
        return;
    bool needs_ticket = (roles & ROLE_SOURCE) != 0 && state->ticket == 0;
    bool marks = needs_ticket || state->report == NULL;
    json_decref(state->report);
    state->report = node_ask(vigil->asker, node, marks ? NODE_MARK : NODE_BRIEF_REPORT);
    const json_t *mark = json_object_get(json_object_get(state->report, "capture"), "mark");
    state->latest_mark = MAX(state->latest_mark, member_position(mark, "position"));
    if (state->report == NULL || state->mark != 0)
        return;
    const char *instance = member_text(state->report, "instance");
    if (needs_ticket) {
        g_free(state->instance);
        state->instance = g_strdup(instance);
        state->ticket = member_count(state->report, "ticket");
    } else if (g_strcmp0(instance, state->instance) != 0) {
        state->ticket = 0;
    } else if (member_count(mark, "ticket") >= state->ticket) {
        state->mark = member_position(mark, "position");
    }
}

/* A sink's trouble is none of a move's. */
static const json_t *find_problem(const struct vigil *vigil, const char *kind)
{
    for (unsigned index = 0; index < vigil->config->nodes->len; index++) {
        const json_t *problems = json_object_get(vigil->nodes[index].report, "problems");
        for (size_t place = 0; place < json_array_size(problems); place++) {
            const json_t *problem = json_array_get(problems, place);
            if (strcmp(member_text(problem, "kind"), kind) == 0 &&
                (vigil->marks == NULL ||
                 !g_str_has_prefix(member_text(problem, "code"), "publication")))
                return problem;
        }
    }
    return NULL;
}

static bool check_no_operator_needed(struct vigil *vigil, bool last_look, struct error *error)
{
    const json_t *problem = find_problem(vigil, "needs_operator");
    const char *message = problem != NULL ? member_text(problem, "message") : NULL;
    if (g_strcmp0(message, vigil->problem) != 0) {
        g_free(vigil->problem);
        vigil->problem = g_strdup(message);
        vigil->problem_since = clock_now();
    }
    if (problem == NULL || (!last_look && clock_now() - vigil->problem_since < OPERATOR_GRACE))
        return true;
    return fail(error, ERROR_OPERATOR, "%s: %s", member_text(problem, "part"), message);
}

static bool leaves_tables_behind(const json_t *subscription)
{
    const json_t *tables = json_object_get(subscription, "tables");
    return member_count(tables, "failed") + member_count(tables, "outdated") > 0;
}

static bool is_settled(const json_t *subscription)
{
    return strcmp(member_text(subscription, "state"), "replicating") == 0 &&
           !member_flag(json_object_get(subscription, "schema"), "pending");
}

static bool check_arrived(const struct vigil *vigil, const struct subscription_config *subscription,
                          const struct node_config *target, struct error *error)
{
    const struct watched_node *source = watched(vigil, subscription->source);
    const json_t *target_report = watched(vigil, target)->report;
    if (source->report == NULL || target_report == NULL)
        return fail(error, ERROR_UNAVAILABLE, "node %s cannot be reached",
                    source->report == NULL ? subscription->source->name : target->name);
    if (source->mark == 0)
        return fail(error, ERROR_UNAVAILABLE, "node %s has not reached its database",
                    subscription->source->name);
    const json_t *report =
        find_by_member(json_object_get(target_report, "subscriptions"), "name", subscription->name);
    uint64_t position = member_position(report, "position");
    if (leaves_tables_behind(report))
        return fail(error, ERROR_UNAVAILABLE, "subscription %s leaves tables behind on node %s",
                    subscription->name, target->name);
    if (member_count(json_object_get(report, "tables"), "awaited") > 0)
        return fail(
            error, ERROR_UNAVAILABLE,
            "subscription %s waits on node %s for your load, and then for `tailrace loaded`",
            subscription->name, target->name);
    /* A position that the sender has not confirmed may be of a log that the source has lost. */
    const json_t *sending =
        find_sending(json_object_get(source->report, "capture"), subscription->name, target->name);
    position = MIN(position, member_position(sending, "position"));
    if (position >= source->mark && strcmp(member_text(report, "state"), "replicating") == 0)
        return is_settled(report) ||
               fail(error, ERROR_UNAVAILABLE, "subscription %s is still at the schema on node %s",
                    subscription->name, target->name);
    g_autofree char *delay = report_delay_text(report);
    return fail(error, ERROR_UNAVAILABLE,
                "subscription %s is %s on node %s, at " LSN_FORMAT " of " LSN_FORMAT "%s%s",
                subscription->name, report != NULL ? member_text(report, "state") : "unknown",
                target->name, LSN_PARTS(position), LSN_PARTS(source->mark),
                delay != NULL ? ", with a delay of " : "", delay != NULL ? delay : "");
}

/* Both ends may be about to stop, and whichever goes first leaves the other enough to go by: they
 * share the latest mark, and a target stays until its source has heard that this is flushed. */
static bool check_may_stop(const struct vigil *vigil,
                           const struct subscription_config *subscription,
                           const struct node_config *target, struct error *error)
{
    if (vigil->only != NULL && vigil->only != target && vigil->only != subscription->source)
        return true;
    const struct watched_node *source = watched(vigil, subscription->source);
    const json_t *report =
        find_by_member(json_object_get(watched(vigil, target)->report, "subscriptions"), "name",
                       subscription->name);
    const json_t *sending =
        find_sending(json_object_get(source->report, "capture"), subscription->name, target->name);
    uint64_t flushed = member_position(report, "flushed");
    if (source->report != NULL)
        flushed = source->mark == 0 ? 0
                                    : MIN(member_position(sending, "released"),
                                          member_position(sending, "position"));
    return (source->latest_mark != 0 && flushed >= source->latest_mark &&
            (report == NULL || (is_settled(report) && !leaves_tables_behind(report)))) ||
           fail(error, ERROR_UNAVAILABLE, "subscription %s had not caught up on node %s",
                subscription->name, target->name);
}

/* For a move it is enough that its own queue has all, which it then publishes in its own time. */
static bool check_published(const struct vigil *vigil, const struct publication_config *publication,
                            struct error *error)
{
    const struct subscription_config *flow = publication->flow;
    const struct watched_node *source = watched(vigil, flow->source);
    if (source->report == NULL || source->mark == 0)
        return fail(error, ERROR_UNAVAILABLE, "node %s %s", flow->source->name,
                    source->report == NULL ? "cannot be reached" : "has not reached its database");
    const json_t *report =
        find_by_member(json_object_get(source->report, "publications"), "name", flow->name);
    const char *phase = member_text(report, "phase");
    bool is_done = strcmp(phase, "publishing") == 0 && !member_flag(report, "pending");
    bool suffices = is_done || (vigil->marks != NULL && (strcmp(phase, "publishing") == 0 ||
                                                         strcmp(phase, "snapshotting") == 0));
    uint64_t position = MIN(member_position(report, vigil->marks != NULL ? "queued" : "position"),
                            member_position(report, "confirmed"));
    return (suffices && position >= source->mark) ||
           fail(error, ERROR_UNAVAILABLE,
                "publication %s is %s on node %s, at " LSN_FORMAT " of " LSN_FORMAT, flow->name,
                report != NULL ? member_text(report, "state") : "unknown", flow->source->name,
                LSN_PARTS(position), LSN_PARTS(source->mark));
}

static bool check_all_arrived(const struct vigil *vigil, struct error *error)
{
    for (unsigned index = 0; index < vigil->config->nodes->len; index++) {
        const struct node_config *node = vigil->config->nodes->pdata[index];
        if (roles_of(vigil, node) == 0 && serves_queues(vigil, node) &&
            strcmp(member_text(vigil->nodes[index].report, "state"), "running") != 0)
            return fail(error, ERROR_UNAVAILABLE, "timed out: node %s is not running", node->name);
    }
    for (unsigned index = 0; index < vigil->config->subscriptions->len; index++) {
        const struct subscription_config *subscription = vigil->config->subscriptions->pdata[index];
        for (unsigned target = 0;
             counts(vigil, subscription) && target < subscription->targets->len; target++) {
            if (!(vigil->to_stop ? check_may_stop : check_arrived)(
                    vigil, subscription, subscription->targets->pdata[target], error))
                return false;
        }
    }
    for (unsigned index = 0; index < vigil->config->publications->len; index++) {
        const struct publication_config *publication = vigil->config->publications->pdata[index];
        if (counts_publication(vigil, publication) && !check_published(vigil, publication, error))
            return false;
    }
    return true;
}

static void forget_marks(struct vigil *vigil)
{
    for (unsigned index = 0; index < vigil->config->nodes->len; index++) {
        vigil->nodes[index].ticket = vigil->nodes[index].mark = 0;
        g_clear_pointer(&vigil->nodes[index].report, json_decref);
    }
}

/* What a node applies it may send on, after its own mark. Each relay therefore takes a pass. */
static unsigned count_passes(const struct vigil *vigil)
{
    const struct config *config = vigil->config;
    unsigned passes = 1;
    for (unsigned index = 0; index < config->nodes->len; index++)
        passes += roles_of(vigil, config->nodes->pdata[index]) == (ROLE_SOURCE | ROLE_TARGET);
    return passes;
}

static const json_t *find_pause(const struct vigil *vigil)
{
    const json_t *pause = NULL;
    for (unsigned index = 0; pause == NULL && index < vigil->config->nodes->len; index++)
        pause = json_array_get(json_object_get(vigil->nodes[index].report, "paused"), 0);
    return pause;
}

static void explain_delay(const struct vigil *vigil, struct error *error)
{
    const json_t *problem = find_problem(vigil, "retrying");
    if (problem != NULL)
        fail(error, ERROR_UNAVAILABLE, "%s; %s: %s", error->text, member_text(problem, "part"),
             member_text(problem, "message"));
    const json_t *pause = find_pause(vigil);
    if (pause != NULL)
        fail(error, ERROR_UNAVAILABLE, "%s; %s is paused on node %s, until `tailrace resume`",
             error->text, member_text(pause, "name"), member_text(pause, "node"));
}

static bool follow_marks(struct vigil *vigil, uint64_t deadline, int client, struct error *error)
{
    struct pollfd ends[] = {
        {.fd = client},
        {.fd = halt_descriptor(node_site(vigil->asker)->database.halt), .events = POLLIN},
    };
    for (int pause = FIRST_PAUSE_MILLISECONDS;; pause = MIN(pause + 1, PAUSE_LIMIT_MILLISECONDS)) {
        bool last_look = clock_now() >= deadline;
        for (unsigned index = 0; index < vigil->config->nodes->len; index++)
            refresh(vigil, vigil->config->nodes->pdata[index]);
        if (check_all_arrived(vigil, error))
            return true;
        if (!check_no_operator_needed(vigil, last_look, error))
            return false;
        if (last_look || (vigil->to_stop && find_pause(vigil) != NULL) ||
            poll(ends, G_N_ELEMENTS(ends), pause) > 0)
            break;
    }
    explain_delay(vigil, error);
    return false;
}

static bool keep_vigil(struct vigil vigil, uint64_t deadline, int client, struct error *error)
{
    const struct config *config = node_site(vigil.asker)->config;
    vigil.config = config;
    vigil.nodes = g_new0(struct watched_node, config->nodes->len);
    bool arrived = true;
    for (unsigned pass = vigil.only != NULL ? 1 : count_passes(&vigil); arrived && pass > 0;
         pass--) {
        forget_marks(&vigil);
        arrived = follow_marks(&vigil, deadline, client, error);
    }
    for (unsigned index = 0; vigil.marks != NULL && index < config->subscriptions->len; index++) {
        const struct subscription_config *subscription = config->subscriptions->pdata[index];
        if (counts(&vigil, subscription))
            json_object_set_new(vigil.marks, subscription->name,
                                report_position(watched(&vigil, subscription->source)->mark));
    }
    for (unsigned index = 0; index < config->nodes->len; index++) {
        json_decref(vigil.nodes[index].report);
        g_free(vigil.nodes[index].instance);
    }
    g_free(vigil.nodes);
    g_free(vigil.problem);
    return arrived;
}

bool wait_for_cluster(struct node *node, uint64_t deadline, int client, struct error *error)
{
    return keep_vigil((struct vigil){.asker = node}, deadline, client, error);
}

bool wait_for_subscriptions(struct node *node, json_t *marks, uint64_t deadline,
                            struct error *error)
{
    return keep_vigil((struct vigil){.asker = node, .marks = marks}, deadline, -1, error);
}

bool wait_to_stop(struct node *node, bool alone, struct error *error)
{
    const struct node_config *only = alone ? node_site(node)->node : NULL;
    return keep_vigil((struct vigil){.asker = node, .to_stop = true, .only = only}, NEVER, -1,
                      error);
}
