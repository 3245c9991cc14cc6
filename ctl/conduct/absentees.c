/* The commands about an old source that a failover has left behind: stranded, and forget. */
#include <inttypes.h>

#include "ctl/compare/account.h"
#include "ctl/conduct/parts.h"
#include "ctl/errand/transcript.h"

#define ANSWER_PATIENCE (5 * SECOND)

/* ---- stranded ---- */

static json_t *read_backlog(const struct conductor *conductor,
                            const struct subscription_config *subscription,
                            const struct stranded_order *order, uint64_t after, struct error *error)
{
    json_auto_t *more = json_pack("{so sI sb}", "after", report_position(after), "lists",
                                  (json_int_t)order->limit, "sql", order->as_sql);
    const struct request request = {subscription->course.home, subscription->name, "read_backlog",
                                    more};
    struct patience patience = {0};
    uint64_t deadline = clock_now() + ANSWER_PATIENCE;
    json_t *outcome = NULL;
    do
        outcome = envoy_ask(conductor, &request, error);
    while (outcome == NULL && envoy_waits(&patience, deadline, error));
    return outcome;
}

/* The rows are as the source's triggers and cascades left them, so those must not run again. */
static json_t *compose_script(const struct conductor *conductor,
                              const struct subscription_config *subscription,
                              const struct stranded_order *order, struct error *error)
{
    g_autoptr(GString) sql = g_string_new(ACCOUNT_SETTINGS);
    g_string_replace(sql, "SET LOCAL", "SET", 0);
    g_autofree char *heading = g_strdup_printf(
        "-- The transactions of subscription %s that are stranded on node %s.\n"
        "-- They overwrite any later change to their rows. If you run them, switch back\n"
        "-- only with --discard, since a merge would apply them again.\n",
        subscription->name, subscription->course.home);
    g_string_prepend(sql, heading);
    json_auto_t *part = NULL;
    uint64_t after = order->after;
    do {
        json_decref(part);
        if ((part = read_backlog(conductor, subscription, order, after, error)) == NULL)
            return NULL;
        g_string_append(sql, member_text(part, "sql"));
    } while ((after = member_position(part, "next")) != 0);
    g_string_append(conductor->text, sql->str);
    return json_pack("{ss sO*}", "sql", sql->str, "incomplete",
                     json_object_get(part, "incomplete"));
}

static json_t *list_backlog(const struct conductor *conductor,
                            const struct subscription_config *subscription,
                            const struct stranded_order *order, struct error *error)
{
    json_t *backlog = read_backlog(conductor, subscription, order, order->after, error);
    if (backlog == NULL)
        return NULL;
    const json_t *listed = json_object_get(backlog, "listed");
    uint64_t count = member_count(backlog, "transactions");
    json_object_del(backlog, "done");
    g_string_append_printf(conductor->text,
                           "Stranded on node %s, in %s: %" PRIu64 " transaction%s, with %" PRIu64
                           " changes to rows\n",
                           subscription->course.home, subscription->name, count,
                           count == 1 ? "" : "s", member_count(backlog, "changes"));
    transcript_render(listed, conductor->text);
    if (count > json_array_size(listed))
        g_string_append_printf(
            conductor->text, "--after %s shows what follows.\n",
            member_text(json_array_get(listed, json_array_size(listed) - 1), "position"));
    return backlog;
}

static bool give_backlog(const struct conductor *conductor,
                         const struct subscription_config *subscription,
                         const struct stranded_order *order, struct error *error)
{
    const char *node = subscription->course.home;
    const struct leg leg = {subscription, subscription->course, false, STEP_NONE};
    if (!envoy_store(conductor, &leg, node, clock_now() + ANSWER_PATIENCE, error))
        return fail(error, ERROR_UNAVAILABLE,
                    "%s; its stranded transactions are in its data_dir and its WAL, so start it",
                    error->text);
    json_t *backlog =
        (order->as_sql ? compose_script : list_backlog)(conductor, subscription, order, error);
    if (backlog == NULL)
        return false;
    json_object_update_new(backlog,
                           json_pack("{ss ss}", "subscription", subscription->name, "node", node));
    json_array_append_new(json_object_get(conductor->report, "stranded"), backlog);
    return json_object_get(backlog, "incomplete") == NULL ||
           fail(error, ERROR_UNAVAILABLE, "there may be more: %s",
                member_text(backlog, "incomplete"));
}

bool conduct_stranded(const struct config *config, const struct stranded_order *order,
                      json_t *report, GString *text, struct error *error)
{
    g_auto(conductor_handle) conductor = {.report = report, .text = text};
    json_object_set_new(report, "stranded", json_array());
    if (!conductor_gather(&conductor, config, error) ||
        (order->subscription != NULL &&
         config_subscription(conductor.config, order->subscription, error) == NULL))
        return false;
    for (unsigned index = 0; index < conductor.config->subscriptions->len; index++) {
        const struct subscription_config *each = conductor.config->subscriptions->pdata[index];
        const struct member *absentee = course_absentee(&each->course);
        if (absentee == NULL || absentee->membership == MEMBER_FORGOTTEN ||
            (order->subscription != NULL && !subscription_answers_to(each, order->subscription)))
            continue;
        if (order->as_sql && text->len > 0) {
            g_string_truncate(text, 0);
            return fail(error, ERROR_USAGE,
                        "a script is for one database; add --subscription NAME");
        }
        if (!give_backlog(&conductor, each, order, error))
            return false;
    }
    if (text->len == 0)
        g_string_printf(text, "%sNo failover has left a node stranded.\n",
                        order->as_sql ? "-- " : "");
    return true;
}

/* ---- forget ---- */

static bool choose_forgotten(struct conductor *conductor, const char *node, struct error *error)
{
    for (unsigned index = 0; index < conductor->config->subscriptions->len; index++) {
        const struct subscription_config *each = conductor->config->subscriptions->pdata[index];
        struct leg leg = {each, each->course, true, STEP_NONE};
        const struct member *absentee = course_absentee(&leg.course);
        if (absentee == NULL || strcmp(absentee->node, node) != 0)
            continue;
        if (leg.course.move.kind != MOVE_NONE &&
            (!move_is_switchback(leg.course.move.kind) || move_holds_writes(&leg.course) ||
             leg.course.move.is_undone))
            return fail(error, ERROR_OPERATOR,
                        "a move of subscription %s is not finished; see `tailrace status`",
                        each->name);
        move_forget(&leg.course);
        g_array_append_val(conductor->legs, leg);
    }
    return conductor->legs->len > 0 ||
           fail(error, ERROR_OPERATOR,
                "no failover has left node %s stranded; to give up a "
                "target, take it out of the file and run `tailrace reconfigure`",
                node);
}

bool conduct_forget(const struct config *config, const struct wishes *wishes, json_t *report,
                    GString *text, struct error *error)
{
    g_auto(conductor_handle) conductor = {wishes, .report = report, .text = text};
    json_t *forgotten = json_array();
    json_object_update_new(report, json_pack("{so s[]}", "subscriptions", forgotten, "warnings"));
    const struct node_config *node = config_node(config, wishes->to, error);
    if (node == NULL || !conductor_gather(&conductor, config, error) ||
        !choose_forgotten(&conductor, node->name, error))
        return false;
    for (unsigned index = 0; index < conductor.legs->len; index++) {
        const struct leg *leg = leg_at(&conductor, index);
        json_array_append_new(forgotten, json_string(leg->subscription->name));
        fprintf(
            stderr,
            "Tailrace will give up node %s in %s: its stranded transactions, and the changes that "
            "node %s keeps for it.\n",
            node->name, leg->subscription->name, leg->course.source);
    }
    if (wishes->is_dry || (wishes->ask != NULL && !wishes->ask(NULL, error)))
        return wishes->is_dry;
    for (unsigned index = 0; index < conductor.legs->len; index++) {
        const struct leg *leg = leg_at(&conductor, index);
        if (!envoy_store(&conductor, leg, leg->course.source, clock_now() + ANSWER_PATIENCE,
                         error) ||
            !performance_spread(&conductor, leg, "tidy", error))
            return false;
    }
    g_string_append_printf(text,
                           "Node %s is forgotten. To attach a fresh standby, put it in the file in "
                           "that one's place, and run `tailrace reconfigure`.\n",
                           node->name);
    return true;
}
