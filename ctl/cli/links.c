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

struct survey {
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
static const char *state_of_link(const struct survey *survey, const struct node_config *peer)
{
    return member_text(status_find_link(survey->status, survey->at->site->node->name, peer->name),
                       "state");
}

static void add_line(struct survey *survey, const char *peer, const char *result, const char *words)
{
    const char *node = survey->at->site->node->name;
    g_string_append_printf(survey->text, "%s  - %s to %s: %s\n",
                           survey->text->len == 0 ? "Links:\n" : "", node, peer, words);
    json_array_append_new(survey->reports, json_pack("{ss ss ss ss}", "node", node, "peer", peer,
                                                     "result", result, "message", words));
}

/* What the running node knows, which a probe cannot: a certificate's fault, for one. */
static void blame_running_link(struct survey *survey, const struct node_config *peer)
{
    g_autofree char *subject =
        g_strdup_printf("%s link to %s", survey->at->site->node->name, peer->name);
    const json_t *problem =
        find_by_member(json_object_get(survey->status, "problems"), "part", subject);
    bool is_refused = strcmp(member_text(problem, "kind"), "needs_operator") == 0;
    survey->may_be_blocked = true;
    inspection_add(survey->inspection, is_refused ? FINDING_PROBLEM : FINDING_WARNING, survey->at,
                   "its link to %s is down%s%s", peer->name, problem != NULL ? ": " : "",
                   member_text(problem, "message"));
}

static void judge_answer(struct survey *survey, const struct trial *trial, bool is_down)
{
    unsigned keys = trial->probe.keys != NULL ? trial->probe.keys->count : 0;
    g_autofree char *words =
        g_strdup_printf("answers by %s in %.1f ms%s", transport_name(trial->probe.transport),
                        (double)trial->result.round_trip / (double)MILLISECOND,
                        keys < KEYRING_LIMIT                ? ""
                        : trial->result.shared_keys == keys ? ", and has both keys"
                                                            : ", and has only one of the two keys");
    add_line(survey, trial->instance->name, "answered", words);
    if (is_down)
        blame_running_link(survey, trial->peer);
}

/* One side that gets through is enough, and from here only this side's way can be tried. */
static void judge_block(struct survey *survey, const struct trial *trial, const char *state)
{
    const char *name = trial->instance->name;
    const char *cause = trial->result.cause.text;
    if (strcmp(state, "up") == 0) {
        g_autofree char *words = g_strconcat("is up by another way, though ", cause, NULL);
        add_line(survey, name, "blocked", words);
        return;
    }
    bool is_certain = state[0] != '\0' || survey->at->site->node->address == NULL;
    /* A kernel says that nothing listens only once a second, and the running node hears it. */
    bool may_be_absent = state[0] != '\0' && trial->result.outcome == PROBE_BLOCKED;
    add_line(survey, name, "blocked", "blocked");
    survey->may_be_blocked = true;
    inspection_add(survey->inspection, is_certain ? FINDING_PROBLEM : FINDING_WARNING, survey->at,
                   "%s link to %s: %s%s",
                   is_certain ? "it has no" : "unless it is dialled, it will have no", name, cause,
                   may_be_absent ? ". First see that the node there is running" : "");
}

static void judge_trial(struct survey *survey, const struct trial *trial)
{
    const char *state = state_of_link(survey, trial->peer);
    const char *name = trial->instance->name;
    switch (trial->result.outcome) {
    case PROBE_ANSWERED:
        judge_answer(survey, trial, strcmp(state, "down") == 0);
        break;
    case PROBE_ABSENT:
        /* A firewall that rejects looks the same, so it counts once the node needs the link. */
        if (state[0] != '\0')
            judge_block(survey, trial, state);
        else
            add_line(survey, name, "absent", trial->result.cause.text);
        break;
    case PROBE_BLOCKED:
        judge_block(survey, trial, state);
        break;
    case PROBE_MISMATCH:
        add_line(survey, name, "refused", "refused");
        inspection_add(survey->inspection, FINDING_PROBLEM, survey->at, "it has no link to %s: %s",
                       name, trial->result.cause.text);
    }
}

static void pass_over(struct survey *survey, const struct node_config *peer)
{
    const char *state = state_of_link(survey, peer);
    g_autofree char *words =
        state[0] != '\0'        ? g_strconcat("is ", state, NULL)
        : peer->address == NULL ? g_strdup_printf("only %s dials, so run `check` there", peer->name)
                                : g_strdup("a `device` cannot be tried until its node runs");
    add_line(survey, peer->name, state[0] != '\0' ? state : "untried", words);
    if (strcmp(state, "down") == 0)
        blame_running_link(survey, peer);
}

/* All at once, since each that is blocked takes seconds. */
static void try_peers(struct survey *survey, struct probe model)
{
    const struct site *site = survey->at->site;
    g_autoptr(GPtrArray) trials = g_ptr_array_new_with_free_func(g_free);
    for (unsigned index = 0; index < site->config->nodes->len; index++) {
        const struct node_config *peer = site->config->nodes->pdata[index];
        bool can_try = site->node->device == NULL && peer->address != NULL;
        if (strcmp(state_of_link(survey, peer), "local") == 0)
            continue;
        if (!can_try && peer != site->node)
            pass_over(survey, peer);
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
        judge_trial(survey, trials->pdata[index]);
    }
}

static void survey_node(struct survey *survey, bool named, const struct keyring *keys)
{
    const struct site *site = survey->at->site;
    struct probe model = {site->config->transport, .cluster = site->config->cluster, .keys = keys};
    struct error error;
    json_auto_t *status =
        socket_request(site->node->data_dir, "status", clock_now() + SCOPE_ANSWER_PATIENCE, &error);
    survey->status = status;
    if (!named && status == NULL && !network_has_address(site->node)) {
        survey->elsewhere++;
        return;
    }
    if (site->node->device != NULL ? port_check_dpdk(&error)
                                   : network_find_own(site->node, &model.own, &error))
        try_peers(survey, model);
    else if (status == NULL || site->node->device != NULL)
        inspection_add(survey->inspection, FINDING_PROBLEM, survey->at, "%s", error.text);
}

bool inspect_links(struct inspection *inspection, bool named, json_t *report, GString *text)
{
    struct survey survey = {inspection, .reports = json_array(), .text = text};
    json_object_set_new(report, "links", survey.reports);
    for (unsigned index = 0; index < inspection->sites->len; index++) {
        survey.at = inspection->sites->pdata[index];
        const struct config *config = survey.at->site->config;
        struct keyring keys;
        struct error ignored; /* With no addresses there are no links, and a bad key is told of. */
        if (network_check_addresses(config, &ignored) &&
            (config->key_file == NULL || keyring_load(config->key_file, &keys, &ignored)))
            survey_node(&survey, named, config->key_file != NULL ? &keys : NULL);
    }
    if (survey.elsewhere > 0 && survey.elsewhere == inspection->sites->len)
        g_string_append(text, "No link was tried, since no node has an address of this machine; "
                              "run `tailrace -n NODE check`.\n");
    return !survey.may_be_blocked;
}
