#include "ctl/alert/conditions.h"

#include <inttypes.h>
#include <math.h>

#include "ctl/config/values.h"
#include "ctl/monitor/grid.h"
#include "ctl/monitor/status.h"
#include "ctl/monitor/trend.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"

struct judge {
    const struct alerts_config *alerts;
    json_t *conditions;
    const char *subject;
};

/* Takes over the message. */
static void add(const struct judge *judge, const char *name, bool holds, json_t *message)
{
    g_autofree char *key = g_strconcat(name, " ", judge->subject, NULL);
    json_object_set_new(judge->conditions, key,
                        json_pack("{ss ss so sb}", "name", name, "subject", judge->subject,
                                  "message", message, "holds", holds));
}

static bool reaches(double value, struct threshold threshold, double limit)
{
    if (threshold.percent != 0)
        return value >= limit * threshold.percent / 100;
    return threshold.amount != 0 && value >= (double)threshold.amount;
}

static void judge_store(const struct judge *judge, const char *name, struct threshold threshold,
                        const json_t *store, const char *noun)
{
    g_autofree char *size = size_rounded(member_count(store, "bytes"));
    g_autofree char *limit = size_rounded(member_count(store, "limit"));
    bool has_limit = member_count(store, "limit") != 0;
    if (store != NULL)
        add(judge, name,
            reaches(member_number(store, "bytes"), threshold, member_number(store, "limit")),
            json_sprintf("%s holds %s%s%s", noun, size, has_limit ? " of " : "",
                         has_limit ? limit : ""));
}

static void judge_node(struct judge judge, const json_t *node)
{
    const struct alerts_config *alerts = judge.alerts;
    judge.subject = member_text(node, "name");
    bool is_silent = strcmp(member_text(node, "state"), "unreachable") == 0;
    add(&judge, ALERT_SILENT_NODE,
        is_silent && alerts->silent_node && json_object_get(node, "forgotten") == NULL,
        json_string(is_silent ? "the node does not answer" : "the node answers"));
    if (is_silent)
        return;
    add(&judge, "errors", reaches(member_number(node, "recent_errors"), alerts->errors, 0),
        json_sprintf("errors logged in the last five minutes: %" PRIu64,
                     member_count(node, "recent_errors")));
    judge_store(&judge, "queue_depth", alerts->queue_depth, member_at(node, "capture/queue"),
                "the send queue");
    judge_store(&judge, "retained_wal", alerts->retained_wal,
                member_at(node, "capture/retained_wal"), "the source's slot");
}

static bool is_either(const json_t *subscription, const json_t *capture, const char *state)
{
    return strcmp(member_text(subscription, "state"), state) == 0 ||
           strcmp(member_text(capture, "state"), state) == 0;
}

/* Tables that the operator has stopped are no news. It clears only once both ends say so. */
static void judge_tables(const struct judge *judge, const json_t *subscription,
                         const json_t *status)
{
    static const char name[] = "stopped_table";
    bool is_on = judge->alerts->stopped_table;
    const json_t *tables = json_object_get(subscription, "tables");
    const json_t *capture = flow_capture(status, subscription);
    uint64_t count = member_count(tables, "failed") + member_count(tables, "outdated");
    bool is_known = capture != NULL && !is_either(subscription, capture, "starting");
    if (is_either(subscription, capture, "stopped"))
        add(judge, name, is_on, json_string("every table is stopped, until an operator acts"));
    else if (is_either(subscription, capture, "retrying"))
        add(judge, name, is_on,
            json_string("every table is stopped, while something that it needs is away"));
    else if (count > 0 || is_known)
        add(judge, name, is_on && count > 0,
            json_sprintf("tables that have failed or need a reload: %" PRIu64, count));
}

static void judge_flow(struct judge judge, const json_t *subscription, const json_t *status)
{
    const struct alerts_config *alerts = judge.alerts;
    g_autofree char *subject = g_strconcat(member_text(subscription, "name"), " to ",
                                           member_text(subscription, "target"), NULL);
    judge.subject = subject;
    double lag = member_number(subscription, "lag_seconds");
    double delay = json_number_value(json_object_get(subscription, "delay_seconds"));
    g_autofree char *shown = brief_span_text(lag);
    if (!isnan(lag))
        add(&judge, "latency", reaches((lag - delay) * (double)SECOND, alerts->latency, 0),
            json_sprintf("the target is %s behind", shown));
    if (json_object_get(subscription, "tables") == NULL)
        return;
    judge_store(&judge, "queue_depth", alerts->queue_depth, json_object_get(subscription, "queue"),
                "the receive queue");
    double open = member_number(subscription, "open_exceptions");
    if (!isnan(open))
        add(&judge, "exceptions", reaches(open, alerts->exceptions, 0),
            json_sprintf("open exceptions: %.0f", open));
    judge_tables(&judge, subscription, status);
}

static void judge_publication(struct judge judge, const json_t *publication, const json_t *status)
{
    const struct alerts_config *alerts = judge.alerts;
    g_autofree char *subject = g_strconcat(member_text(publication, "name"), " on ",
                                           member_text(publication, "node"), NULL);
    judge.subject = subject;
    double lag = member_number(publication, "lag_seconds");
    g_autofree char *shown = brief_span_text(lag);
    if (isnan(lag))
        return;
    const json_t *node = status_find_node(status, member_text(publication, "node"));
    const json_t *capture = json_object_get(node, "capture");
    bool is_stopped =
        is_either(publication, capture, "stopped") || is_either(publication, capture, "retrying");
    add(&judge, "latency", reaches(lag * (double)SECOND, alerts->latency, 0),
        json_sprintf("the sink is %s behind", shown));
    judge_store(&judge, "queue_depth", alerts->queue_depth, json_object_get(publication, "queue"),
                "the publication's queue");
    add(&judge, "stopped_table", alerts->stopped_table && is_stopped,
        json_string(is_stopped ? "no table's events are being published"
                               : "events are being published"));
}

static void judge_queue(struct judge judge, const json_t *queue)
{
    const struct alerts_config *alerts = judge.alerts;
    g_autofree char *subject =
        g_strconcat(member_text(queue, "name"), " at ", member_text(queue, "node"), NULL);
    judge.subject = subject;
    double limit = member_number(queue, "max_depth");
    double depth = member_number(queue, "waiting") + member_number(queue, "held") +
                   member_number(queue, "outbound");
    if (member_flag(queue, "for_dead_letters"))
        add(&judge, "exceptions", reaches(depth, alerts->exceptions, 0),
            json_sprintf("dead letters: %.0f", depth));
    else
        add(&judge, "queue_depth",
            limit > 0 && alerts->queue_depth.percent != 0 &&
                reaches(depth, alerts->queue_depth, limit),
            json_sprintf("the queue holds %.0f messages of %.0f", depth, limit));
}

json_t *conditions_judge(const struct alerts_config *alerts, const json_t *status)
{
    const struct judge judge = {alerts, json_object(), NULL};
    size_t index = 0;
    json_t *item = NULL;
    json_array_foreach(json_object_get(status, "nodes"), index, item) judge_node(judge, item);
    json_array_foreach(json_object_get(status, "subscriptions"), index, item)
        judge_flow(judge, item, status);
    json_array_foreach(json_object_get(status, "publications"), index, item)
        judge_publication(judge, item, status);
    json_array_foreach(json_object_get(status, "queues"), index, item) judge_queue(judge, item);
    return judge.conditions;
}

static bool has_subject(const json_t *status, char **words)
{
    if (strcmp(words[2], "at") == 0)
        return find_by_member(json_object_get(status, "queues"), "name", words[1]) != NULL;
    return strcmp(words[2], "on") == 0 ? status_find_publication(status, words[1], words[3]) != NULL
                                       : status_find_flow(status, words[1], words[3]) != NULL;
}

void conditions_add_departed(json_t *conditions, const json_t *status, const json_t *keys)
{
    size_t index = 0;
    json_t *key = NULL;
    json_array_foreach(keys, index, key)
    {
        /* NAME NODE, NAME SUBSCRIPTION to NODE, NAME PUBLICATION on NODE, or NAME QUEUE at NODE. */
        g_auto(GStrv) words = g_strsplit(json_string_value(key), " ", 4);
        unsigned count = g_strv_length(words);
        if ((count == 2 && status_find_node(status, words[1]) == NULL) ||
            (count == 4 && !has_subject(status, words)))
            add(&(struct judge){NULL, conditions, strchr(json_string_value(key), ' ') + 1},
                words[0], false, json_string("it is no longer in the configuration"));
    }
}
