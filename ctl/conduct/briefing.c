/* The checks before a move, and its plan. */
#include <inttypes.h>

#include "ctl/conduct/parts.h"
#include "ctl/config/courses.h"
#include "ctl/monitor/grid.h"
#include "ctl/monitor/status.h"
#include "ctl/node/report.h"

/* For a node that has only just started, or a database that has. */
#define ANSWER_PATIENCE (5 * SECOND)
#define REHEARSAL_PATIENCE (30 * SECOND)

enum {
    DIFFERENCES_SHOWN = 5
};

/* The report's lists. A problem stops the move, and so does an objection unless it is forced. */
#define PROBLEMS "problems"
#define OBJECTIONS "objections"

struct briefing {
    struct conductor *conductor;
    struct leg *leg;
    struct move *move;
    const json_t *status;
};

static void G_GNUC_PRINTF(3, 4)
    note(const struct briefing *briefing, const char *list, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *shown = printable_vprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(json_object_get(briefing->conductor->report, list), json_string(shown));
}

static const char *name_of(const struct briefing *briefing)
{
    return briefing->leg->subscription->name;
}

static bool require_present(const struct briefing *briefing, const char *node)
{
    if (conductor_lacks(briefing->conductor, node))
        note(briefing, PROBLEMS, "node %s cannot be reached; start it%s", node,
             strcmp(node, briefing->move->donor) == 0 && !move_is_switchback(briefing->move->kind)
                 ? ", or if it is lost, use `tailrace failover`"
                 : "");
    return !conductor_lacks(briefing->conductor, node);
}

/* Returns whether the node could take its role if `source` were the source. What it could not do
 * goes on that list. */
static bool rehearse(const struct briefing *briefing, const char *node, const char *source,
                     const char *list)
{
    const char *const lists[][2] = {{"problems", list},
                                    {"objections", OBJECTIONS},
                                    {"warnings", "warnings"},
                                    {"changes", "changes"}};
    json_auto_t *more =
        json_pack("{ss sb}", "source", source, "fences", !move_is_failover(briefing->move->kind));
    struct error error;
    json_auto_t *outcome = envoy_insist(
        briefing->conductor, &(struct request){node, name_of(briefing), "rehearse", more},
        clock_now() + ANSWER_PATIENCE, &error);
    if (outcome == NULL)
        note(briefing, PROBLEMS, "%s", error.text);
    for (size_t index = 0; index < G_N_ELEMENTS(lists); index++) {
        const json_t *found = json_object_get(outcome, lists[index][0]);
        for (size_t place = 0; place < json_array_size(found); place++)
            note(briefing, lists[index][1], "node %s, once it is the %s: %s", node,
                 strcmp(node, source) == 0 ? "source" : "target",
                 json_string_value(json_array_get(found, place)));
    }
    return json_array_size(json_object_get(outcome, "problems")) == 0;
}

bool briefing_compare_schemas(const struct conductor *conductor, const struct leg *leg,
                              struct error *error)
{
    const char *accept = conductor->wishes->accept;
    g_autofree char *quoted = g_shell_quote(accept != NULL ? accept : "");
    g_autofree char *line =
        g_strdup_printf("diff --schema --limit %d --subscription=%s --to=%s%s%s", DIFFERENCES_SHOWN,
                        leg->subscription->name, leg->course.move.heir,
                        accept != NULL ? " --accept=" : "", accept != NULL ? quoted : "");
    json_auto_t *answer = envoy_command(conductor, line, error);
    if (answer == NULL || member_flag(answer, "ok"))
        return answer != NULL;
    const json_t *differences =
        json_object_get(json_array_get(json_object_get(answer, "comparisons"), 0), "differences");
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t index = 0; index < json_array_size(differences); index++)
        g_string_append_printf(names, "%s%s", index > 0 ? ", " : " for ",
                               member_text(json_array_get(differences, index), "name"));
    return fail(error, ERROR_OPERATOR, "%s (see `tailrace diff --schema`%s)",
                member_text(answer, "error"), names->str);
}

/* ---- Each kind of move ---- */

/* A switchover has no excuse for tables that lack rows. */
static const json_t *judge_target(const struct briefing *briefing)
{
    const json_t *flow =
        status_find_flow(briefing->status, name_of(briefing), briefing->move->heir);
    const json_t *obstacles = member_at(flow, "failover/obstacles");
    size_t index = 0;
    json_t *item = NULL;
    json_array_foreach(obstacles, index, item)
    {
        const char *kind = member_text(item, "kind");
        bool is_grave =
            !move_is_failover(briefing->move->kind) &&
            g_strv_contains((const char *const[]){"absent", "tables", "stopped", "mappings", NULL},
                            kind);
        note(briefing, is_grave ? PROBLEMS : OBJECTIONS, "%s on node %s: %s", name_of(briefing),
             briefing->move->heir, member_text(item, "reason"));
    }
    json_array_foreach(member_at(flow, "schema/notes"), index, item)
    {
        if (move_is_failover(briefing->move->kind) || json_object_get(item, "is_reminder") != NULL)
            note(briefing, "warnings", "%s (%s) %s", member_text(item, "name"),
                 member_text(item, "kind"), member_text(item, "reason"));
    }
    return flow;
}

static void require_flowing(const struct briefing *briefing, const struct member *member)
{
    const json_t *flow = status_find_flow(briefing->status, name_of(briefing), member->node);
    if (member->membership == MEMBER_FORGOTTEN)
        return;
    if (member->membership != MEMBER_FOLLOWS)
        note(briefing, PROBLEMS,
             "subscription %s has failed over from node %s; run `tailrace switchback`, or "
             "`tailrace forget %s`",
             name_of(briefing), member->node, member->node);
    else if (require_present(briefing, member->node) && member_number(flow, "delay_seconds") > 0)
        note(briefing, PROBLEMS, "%s has a delay on node %s; run `tailrace set delay 0 %s`",
             name_of(briefing), member->node, name_of(briefing));
    else if (strcmp(member_text(flow, "state"), "paused") == 0)
        note(briefing, PROBLEMS, "%s is paused on node %s; run `tailrace resume`",
             name_of(briefing), member->node);
}

static bool has_problems(const struct conductor *conductor)
{
    return json_array_size(json_object_get(conductor->report, PROBLEMS)) > 0;
}

static void check_switchover(const struct briefing *briefing)
{
    const struct course *course = &briefing->leg->course;
    const struct move *move = briefing->move;
    require_present(briefing, move->donor);
    for (unsigned index = 0; index < course->member_count; index++)
        require_flowing(briefing, &course->members[index]);
    if (course_member(course, move->heir)->membership == MEMBER_FORGOTTEN)
        note(briefing, PROBLEMS, "node %s is out of %s; see `tailrace status`", move->heir,
             name_of(briefing));
    if (has_problems(briefing->conductor))
        return;
    judge_target(briefing);
    rehearse(briefing, move->heir, move->heir, PROBLEMS);
    rehearse(briefing, move->donor, move->heir, PROBLEMS);
    struct error error;
    if (!has_problems(briefing->conductor) &&
        !briefing_compare_schemas(briefing->conductor, briefing->leg, &error))
        note(briefing, OBJECTIONS, "%s", error.text);
}

static void check_failover(const struct briefing *briefing)
{
    const struct course *course = &briefing->leg->course;
    struct move *move = briefing->move;
    if (!require_present(briefing, move->heir))
        return;
    const json_t *donor = status_find_node(briefing->status, move->donor);
    if (strcmp(member_text(json_object_get(donor, "capture"), "state"), "capturing") == 0)
        note(briefing, OBJECTIONS,
             "node %s and its database are still at work, and `tailrace switchover` loses nothing",
             move->donor);
    const json_t *flow = judge_target(briefing);
    if (course_member(course, move->heir)->membership != MEMBER_FOLLOWS)
        note(briefing, OBJECTIONS, "node %s lacks some or all of the writes of node %s", move->heir,
             move->donor);
    if (json_is_string(json_object_get(flow, "applied_as_of")))
        note(briefing, "remarks", "node %s has the commits of node %s up to %s so far", move->heir,
             move->donor, member_text(flow, "applied_as_of"));
    for (const struct member *member = course->members;
         member < course->members + course->member_count; member++) {
        if (member->membership != MEMBER_FORGOTTEN && strcmp(member->node, move->heir) != 0)
            note(briefing, "remarks", "node %s is %s", member->node,
                 member->membership == MEMBER_FOLLOWS
                     ? "repaired from the new source, and then follows it"
                     : "forgotten, with its stranded transactions");
    }
    if (subscription_is_irreversible(briefing->leg->subscription) == NULL &&
        rehearse(briefing, move->heir, move->heir, OBJECTIONS))
        return;
    note(briefing, OBJECTIONS,
         "node %s can keep no changes for the way back, nor send any to other targets", move->heir);
    move->kind = MOVE_FAILOVER_FOR_GOOD;
    move->step = move_script(move->kind)[0];
}

static void check_backlog(const struct briefing *briefing)
{
    const struct move *move = briefing->move;
    bool discards = move->kind == MOVE_DISCARD;
    struct error error;
    json_auto_t *backlog = envoy_insist(
        briefing->conductor, &(struct request){move->heir, name_of(briefing), "read_backlog", NULL},
        clock_now() + ANSWER_PATIENCE, &error);
    if (backlog == NULL)
        note(briefing, discards ? "warnings" : PROBLEMS, "%s%s", error.text,
             discards ? "" : ". Only --discard can bring it back");
    else
        note(briefing, "remarks",
             "node %s has %s%" PRIu64 " stranded transactions, with %" PRIu64 " changes%s",
             move->heir, json_object_get(backlog, "incomplete") != NULL ? "at least " : "",
             member_count(backlog, "transactions"), member_count(backlog, "changes"),
             discards ? ", WHICH ARE DISCARDED; `tailrace stranded --sql` saves them first" : "");
    if (!discards && member_count(backlog, "notices") > 0)
        note(briefing, OBJECTIONS, UNMERGED_TEXT);
}

static void check_switchback(const struct briefing *briefing)
{
    const struct course *course = &briefing->leg->course;
    const struct move *move = briefing->move;
    const struct member *heir = course_member(course, move->heir);
    const char *irreversible = subscription_is_irreversible(briefing->leg->subscription);
    if (irreversible != NULL)
        note(briefing, PROBLEMS, "%s %s", name_of(briefing), irreversible);
    if (heir->membership == MEMBER_FORGOTTEN && move->kind != MOVE_DISCARD)
        note(briefing, PROBLEMS, "node %s has been forgotten, so only --discard can bring it back",
             move->heir);
    else if (heir->entry == ENTRY_BY_REPAIR && move->kind <= MOVE_MERGE_PRIMARY)
        note(briefing, PROBLEMS,
             "the changes of node %s have not been kept, or node %s has been refreshed in part; "
             "use --merge secondary, or --discard",
             move->donor, move->heir);
    if (course->junction.is_short_of_rows && move->kind != MOVE_MERGE_PRIMARY)
        note(
            briefing, OBJECTIONS,
            "node %s took over with tables that were not complete, and this way takes from node %s "
            "the rows that those lack; --merge primary keeps them",
            move->donor, move->heir);
    if (!require_present(briefing, move->donor) || !require_present(briefing, move->heir) ||
        has_problems(briefing->conductor))
        return;
    rehearse(briefing, move->heir, move->donor, PROBLEMS);
    rehearse(briefing, move->donor, move->kind == MOVE_MERGE_PRIMARY ? move->heir : move->donor,
             PROBLEMS);
    if (heir->membership != MEMBER_FORGOTTEN)
        check_backlog(briefing);
    if (move->kind != MOVE_MERGE_PRIMARY && !briefing->conductor->wishes->stays)
        note(briefing, "remarks", "a switchover of %s to node %s follows", name_of(briefing),
             move->heir);
}

static void check_hooks(const struct briefing *briefing)
{
    const struct conductor *conductor = briefing->conductor;
    bool has_any = false;
    for (size_t hook = 0; hook < HOOK_COUNT && !conductor->wishes->skips_hooks; hook++) {
        const struct hook_config *config = &conductor->config->hooks[hook];
        has_any |= config->command != NULL;
        if (config->problem.kind != ERROR_NONE)
            note(briefing, PROBLEMS, "%s", config->problem.text);
    }
    if (!has_any && !conductor->wishes->stays)
        note(briefing, "remarks",
             "no hook runs, so it is for you to send the application to node %s",
             briefing->move->heir);
}

/* The hooks send all of the application over. */
static void check_others(const struct briefing *briefing)
{
    const struct conductor *conductor = briefing->conductor;
    const GPtrArray *subscriptions = conductor->config->subscriptions;
    for (unsigned index = 0; index < subscriptions->len; index++) {
        const struct subscription_config *other = subscriptions->pdata[index];
        bool moves = false;
        for (unsigned place = 0; place < conductor->legs->len; place++)
            moves |= leg_at(conductor, place)->subscription == other;
        if (!moves && other->source == briefing->leg->subscription->source)
            note(briefing, "warnings",
                 "subscription %s stays as it is: its tables on node %s are not fenced or drained",
                 subscription_lead(other)->name, other->source->name);
    }
}

/* A drain under load is the longest part of the pause. */
static void measure_lag(const struct briefing *briefing)
{
    struct error error;
    uint64_t start = clock_now();
    json_auto_t *marks =
        step_drain(briefing->conductor, STEP_NONE, start + REHEARSAL_PATIENCE, &error);
    json_t *span = report_span(clock_now() - start);
    g_autofree char *shown = brief_span_text(json_real_value(span));
    json_object_set_new(briefing->conductor->report, "drain_seconds", span);
    if (marks != NULL)
        note(briefing, "remarks", "a drain has just taken %s", shown);
    else
        note(briefing, error.kind == ERROR_UNAVAILABLE ? OBJECTIONS : PROBLEMS,
             "the targets are not keeping up: %s", error.text);
}

/* ---- The plan ---- */

static void render_list(const json_t *report, const char *list, const char *heading, GString *text)
{
    const json_t *items = json_object_get(report, list);
    if (json_array_size(items) > 0)
        g_string_append_printf(text, "%s:\n", heading);
    for (size_t index = 0; index < json_array_size(items); index++)
        g_string_append_printf(text, "  - %s\n", json_string_value(json_array_get(items, index)));
}

static void add_steps(const struct conductor *conductor, const struct leg *leg, GString *text)
{
    const struct move *move = &leg->course.move;
    json_t *steps = json_array();
    g_string_append_printf(text, "To %s the %s of %s from node %s to node %s, Tailrace will:\n",
                           leg->is_new ? "make" : "finish", move_command(move->kind),
                           leg->subscription->name, move->donor, move->heir);
    for (const enum move_step *step = move_script(move->kind); *step != STEP_NONE; step++) {
        if (*step != move->step && move_has_reached(move, *step))
            continue;
        g_autofree char *description = step_describe(&leg->course, *step);
        json_array_append_new(steps, json_string(description));
        g_string_append_printf(text, "  %2zu. %s\n", json_array_size(steps), description);
    }
    json_array_append_new(json_object_get(conductor->report, "plan"),
                          json_pack("{ss ss ss ss so}", "subscription", leg->subscription->name,
                                    "command", move_command(move->kind), "from", move->donor, "to",
                                    move->heir, "steps", steps));
}

static bool check_legs(struct conductor *conductor, struct error *error)
{
    json_auto_t *status = NULL;
    struct briefing briefing = {.conductor = conductor};
    bool switches = false;
    for (unsigned index = 0; index < conductor->legs->len; index++) {
        struct leg *leg = leg_at(conductor, index);
        if (leg->is_new && status == NULL &&
            (status = envoy_command(conductor, "status", error)) == NULL)
            return false;
        briefing = (struct briefing){conductor, leg, &leg->course.move, status};
        switches |= leg->is_new && briefing.move->kind == MOVE_SWITCHOVER;
        if (leg->is_new && !conductor->wishes->stays)
            check_others(&briefing);
        if (leg->is_new)
            (move_is_switchback(briefing.move->kind) ? check_switchback
             : move_is_failover(briefing.move->kind) ? check_failover
                                                     : check_switchover)(&briefing);
    }
    if (briefing.leg != NULL)
        check_hooks(&briefing);
    if (switches && !has_problems(conductor))
        measure_lag(&briefing);
    return true;
}

bool briefing_hold(struct conductor *conductor, struct error *error)
{
    const struct wishes *wishes = conductor->wishes;
    json_t *report = conductor->report;
    json_object_update_new(report, json_pack("{s[] s[] s[] s[] s[]}", PROBLEMS, OBJECTIONS,
                                             "changes", "remarks", "plan"));
    if (!check_legs(conductor, error))
        return false;
    g_autoptr(GString) text = g_string_new(NULL);
    bool objects = !wishes->forces && json_array_size(json_object_get(report, OBJECTIONS)) > 0;
    bool is_refused = has_problems(conductor) || objects;
    for (unsigned index = 0; !is_refused && index < conductor->legs->len; index++)
        add_steps(conductor, leg_at(conductor, index), text);
    if (!is_refused) {
        render_list(report, "changes", "Setting up is to", text);
        render_list(report, "remarks", "Note that", text);
        render_list(report, "warnings", "Warnings", text);
    }
    render_list(report, PROBLEMS, "Problems", text);
    render_list(report, OBJECTIONS, wishes->forces ? "Overridden by --force" : "Objections", text);
    fputs(text->str, stderr);
    const json_t *first =
        json_array_get(json_object_get(report, has_problems(conductor) ? PROBLEMS : OBJECTIONS), 0);
    if (is_refused)
        return fail(error, ERROR_OPERATOR, "%s: %.800s%s",
                    conductor->has_asked ? "the writes have not been moved" : "nothing was changed",
                    json_string_value(first),
                    has_problems(conductor) ? "" : ". Add --force to go ahead all the same");
    bool asks = !wishes->is_dry && wishes->ask != NULL && !conductor->has_asked;
    conductor->has_asked = true;
    return !asks || wishes->ask(NULL, error);
}
