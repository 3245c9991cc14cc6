#include "ctl/cli/links.h"

#include "ctl/cli/scope.h"
#include "ctl/monitor/status.h"
#include "ctl/node/network.h"
#include "ctl/node/report.h"
#include "ctl/socket/socket.h"
#include "dataplane/quic/probe.h"
#include "dataplane/runtime/thread.h"

/* From one node, at one instance of a peer. */
struct trial {
    const struct node_config *peer;
    const struct instance_config *instance;
    struct probe probe;
    struct probe_result result;
    struct thread thread;
};

struct link_check {
    struct inspection *inspection;
    const struct inspected_site *at;
    const json_t *status; /* NULL unless its node runs. */
    json_t *reports;
    GString *text;
    bool may_be_blocked;
    unsigned elsewhere; /* Nodes that seem to be of another machine. */
};

/* Of the machines that share a disk, only one runs the node. */
static void *run_trial(void *argument)
{
    struct trial *trial = argument;
    g_auto(GStrv) addresses = g_strsplit(trial->instance->address, ",", -1);
    for (char **address = addresses; *address != NULL; address++) {
        trial->probe.address = g_strstrip(*address);
        struct probe_result result = probe_run(&trial->probe);
        if (address == addresses || result.outcome < trial->result.outcome)
            trial->result = result;
    }
    return NULL;
}

/* "up", "down" or "local"; or "" if the node does not run, and for one of its own mirrors. */
static const char *state_of_link(const struct link_check *link_check,
                                 const struct node_config *peer)
{
    return member_text(
        status_find_link(link_check->status, link_check->at->site->node->name, peer->name),
        "state");
}

static void add_line(struct link_check *link_check, const char *peer, const char *result,
                     const char *words)
{
    const char *node = link_check->at->site->node->name;
    g_string_append_printf(link_check->text, "%s  - %s to %s: %s\n",
                           link_check->text->len == 0 ? "Links:\n" : "", node, peer, words);
    json_array_append_new(link_check->reports, json_pack("{ss ss ss ss}", "node", node, "peer",
                                                         peer, "result", result, "message", words));
}

/* What the running node knows, which a probe cannot: a certificate's fault, for one. */
static void blame_running_link(struct link_check *link_check, const struct node_config *peer)
{
    g_autofree char *subject =
        g_strdup_printf("%s link to %s", link_check->at->site->node->name, peer->name);
    const json_t *problem =
        find_by_member(json_object_get(link_check->status, "problems"), "part", subject);
    bool is_refused = strcmp(member_text(problem, "kind"), "needs_operator") == 0;
    link_check->may_be_blocked = true;
    inspection_add(link_check->inspection, is_refused ? FINDING_PROBLEM : FINDING_WARNING,
                   link_check->at, "its link to %s is down%s%s", peer->name,
                   problem != NULL ? ": " : "", member_text(problem, "message"));
}

static void judge_answer(struct link_check *link_check, const struct trial *trial, bool is_down)
{
    unsigned keys = trial->probe.keys != NULL ? trial->probe.keys->count : 0;
    g_autofree char *words =
        g_strdup_printf("answers by %s in %.1f ms%s", transport_name(trial->probe.transport),
                        (double)trial->result.round_trip / (double)MILLISECOND,
                        keys < KEYRING_LIMIT                ? ""
                        : trial->result.shared_keys == keys ? ", and has both keys"
                                                            : ", and has only one of the two keys");
    add_line(link_check, trial->instance->name, "answered", words);
    if (is_down)
        blame_running_link(link_check, trial->peer);
}

/* With `listen`, a proxy may stand before a loopback address. */
static bool can_be_dialled(const struct node_config *node, const struct trial *trial)
{
    return node->address != NULL &&
           (node->listen != NULL || !address_is_loopback(&trial->probe.own));
}

/* One side that gets through is enough, and from here only this side's way can be tried. */
static void judge_block(struct link_check *link_check, const struct trial *trial, const char *state)
{
    const char *name = trial->instance->name;
    const char *cause = trial->result.cause.text;
    if (strcmp(state, "up") == 0) {
        g_autofree char *words = g_strconcat("is up, though a call from here fails: ", cause, NULL);
        add_line(link_check, name, "blocked", words);
        if (trial->result.is_too_narrow)
            inspection_add(link_check->inspection, FINDING_WARNING, link_check->at,
                           "its link to %s is about to fail: %s", name, cause);
        return;
    }
    bool is_certain = state[0] != '\0' || !can_be_dialled(link_check->at->site->node, trial);
    /* A kernel says that nothing listens only once a second, and the running node hears it. */
    bool may_be_absent = state[0] != '\0' && trial->result.outcome == PROBE_BLOCKED;
    add_line(link_check, name, "blocked", "blocked");
    link_check->may_be_blocked = true;
    inspection_add(link_check->inspection, is_certain ? FINDING_PROBLEM : FINDING_WARNING,
                   link_check->at, "%s link to %s: %s%s",
                   is_certain ? "it has no" : "unless it is dialled, it will have no", name, cause,
                   may_be_absent ? ". First see that the node there is running" : "");
}

static void judge_trial(struct link_check *link_check, const struct trial *trial)
{
    const char *state = state_of_link(link_check, trial->peer);
    const char *name = trial->instance->name;
    switch (trial->result.outcome) {
    case PROBE_ANSWERED:
        judge_answer(link_check, trial, strcmp(state, "down") == 0);
        break;
    case PROBE_ABSENT:
        /* A firewall that rejects looks the same, so it counts once the node needs the link. */
        if (state[0] != '\0')
            judge_block(link_check, trial, state);
        else
            add_line(link_check, name, "absent", trial->result.cause.text);
        break;
    case PROBE_BLOCKED:
        judge_block(link_check, trial, state);
        break;
    case PROBE_MISMATCH:
        add_line(link_check, name, "refused", "refused");
        inspection_add(link_check->inspection, FINDING_PROBLEM, link_check->at,
                       "it has no link to %s: %s", name, trial->result.cause.text);
    }
}

static void pass_over(struct link_check *link_check, const struct node_config *peer)
{
    const char *state = state_of_link(link_check, peer);
    g_autofree char *words =
        state[0] != '\0'        ? g_strconcat("is ", state, NULL)
        : peer->address == NULL ? g_strdup_printf("only %s dials, so run `check` there", peer->name)
                                : g_strdup("a `device` cannot be tried until its node runs");
    add_line(link_check, peer->name, state[0] != '\0' ? state : "untried", words);
    if (strcmp(state, "down") == 0)
        blame_running_link(link_check, peer);
}

/* All at once, since each that is blocked takes seconds. */
static void try_peers(struct link_check *link_check, struct probe model)
{
    const struct site *site = link_check->at->site;
    g_autoptr(GPtrArray) trials = g_ptr_array_new_with_free_func(g_free);
    for (unsigned index = 0; index < site->config->nodes->len; index++) {
        const struct node_config *peer = site->config->nodes->pdata[index];
        bool can_try = site->node->device == NULL && peer->address != NULL;
        if (strcmp(state_of_link(link_check, peer), "local") == 0)
            continue;
        if (!can_try && peer != site->node)
            pass_over(link_check, peer);
        for (unsigned place = 0; can_try && place < peer->instances->len; place++) {
            if (peer == site->node && place == peer->instance)
                continue;
            struct trial *trial = g_new(struct trial, 1);
            *trial = (struct trial){peer, node_instance(peer, place), .probe = model};
            trial->probe.peer = peer->name;
            g_ptr_array_add(trials, trial);
            thread_start(&trial->thread, "probe", run_trial, trial);
        }
    }
    for (unsigned index = 0; index < trials->len; index++) {
        thread_join(&((struct trial *)trials->pdata[index])->thread);
        judge_trial(link_check, trials->pdata[index]);
    }
}

static void try_node(struct link_check *link_check, bool named, const struct keyring *keys)
{
    const struct site *site = link_check->at->site;
    struct probe model = {site->config->transport, .cluster = site->config->cluster, .keys = keys};
    struct error error;
    json_auto_t *status =
        socket_request(site->node->data_dir, "status", clock_now() + SCOPE_ANSWER_PATIENCE, &error);
    link_check->status = status;
    if (!named && status == NULL && !network_has_address(site->node)) {
        link_check->elsewhere++;
        return;
    }
    if (network_check_port(site->config, site->node, &model.own, &error))
        try_peers(link_check, model);
    else if (status == NULL || site->node->device != NULL)
        inspection_add(link_check->inspection, FINDING_PROBLEM, link_check->at, "%s", error.text);
}

bool inspect_links(struct inspection *inspection, bool named, json_t *report, GString *text)
{
    struct link_check link_check = {inspection, .reports = json_array(), .text = text};
    json_object_set_new(report, "links", link_check.reports);
    for (unsigned index = 0; index < inspection->sites->len; index++) {
        link_check.at = inspection->sites->pdata[index];
        const struct config *config = link_check.at->site->config;
        struct keyring keys;
        struct error ignored; /* With no addresses there are no links, and a bad key is told of. */
        if (network_check_addresses(config, &ignored) &&
            (config->key_file == NULL || keyring_load(config->key_file, &keys, &ignored)))
            try_node(&link_check, named, config->key_file != NULL ? &keys : NULL);
    }
    if (link_check.elsewhere > 0 && link_check.elsewhere == inspection->sites->len)
        g_string_append(text, "No link was tried, since no node has an address of this machine; "
                              "run `tailrace -n NODE check`.\n");
    return !link_check.may_be_blocked;
}
