#include "ctl/monitor/readiness.h"

#include <inttypes.h>

#include "ctl/config/courses.h"
#include "ctl/monitor/grid.h"
#include "ctl/monitor/status.h"
#include "ctl/node/report.h"
#include "ctl/node/target/book.h"
#include "ctl/procedure/move.h"

/* ---- Whether a failover is safe ---- */

static void add_obstacle(json_t *obstacles, const char *kind, json_t *reason)
{
    json_array_append_new(obstacles, json_pack("{ss so}", "kind", kind, "reason", reason));
}

static json_t *describe_unready(const json_t *unready)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t index = 0; index < json_array_size(unready); index++)
        g_string_append_printf(names, "%s%s", index > 0 ? ", " : "",
                               json_string_value(json_array_get(unready, index)));
    return json_sprintf("these tables are still loading, or are not active: %s%s", names->str,
                        json_array_size(unready) == UNREADY_LIMIT ? ", and perhaps more" : "");
}

static bool is_breached(const json_t *status, const json_t *flow)
{
    const json_t *target = status_find_node(status, member_text(flow, "target"));
    return list_has_text(json_object_get(target, "breaches"), member_text(flow, "name"));
}

/* All of it is the target's own knowledge, so it holds with the source gone. */
static json_t *list_obstacles(const json_t *status, const json_t *flow)
{
    json_t *obstacles = json_array();
    const json_t *unready = member_at(flow, "tables/unready");
    uint64_t chores = member_count(json_object_get(flow, "schema"), "chores");
    if (unready == NULL)
        add_obstacle(obstacles, "absent", json_string("the node does not answer"));
    else if (json_array_size(unready) > 0)
        add_obstacle(obstacles, "tables", describe_unready(unready));
    else if (member_position(flow, "position") == 0)
        add_obstacle(obstacles, "tables", json_string("it has not begun to apply"));
    if (strcmp(member_text(flow, "state"), "stopped") == 0)
        add_obstacle(obstacles, "stopped", json_string("an error has stopped it"));
    if (member_count(flow, "open_exceptions") > 0)
        add_obstacle(obstacles, "exceptions",
                     json_sprintf("it has open exceptions (%" PRIu64 "), which `tailrace "
                                  "exceptions` lists",
                                  member_count(flow, "open_exceptions")));
    if (chores > 0)
        add_obstacle(obstacles, "schema",
                     json_sprintf("it has indexes, keys, views or large objects to build (%" PRIu64
                                  ")",
                                  chores));
    if (is_breached(status, flow))
        add_obstacle(obstacles, "breach",
                     json_string("it may have been written past its fence, until `tailrace diff` "
                                 "finds no difference"));
    return obstacles;
}

static void judge_flows(json_t *status, const struct subscription_config *subscription)
{
    const char *irreversible = subscription_is_irreversible(subscription);
    for (unsigned index = 0; index < subscription->targets->len; index++) {
        const struct node_config *target = subscription->targets->pdata[index];
        json_t *flow = status_find_flow(status, subscription->name, target->name);
        json_t *obstacles = list_obstacles(status, flow);
        if (irreversible != NULL)
            add_obstacle(obstacles, "mappings", json_sprintf("it %s", irreversible));
        json_object_set_new(
            flow, "failover",
            json_pack("{sb so}", "safe", json_array_size(obstacles) == 0, "obstacles", obstacles));
        if (is_breached(status, flow))
            json_array_append_new(
                json_object_get(status, "warnings"),
                json_sprintf("subscription %s may have been written past its fence on node %s; run "
                             "`tailrace diff`, and `tailrace repair` if that finds anything",
                             subscription->name, target->name));
    }
}

/* ---- Moves ---- */

char *readiness_name_command(const struct course *course)
{
    const struct move *move = &course->move;
    return move_is_switchback(move->kind)
               ? g_strdup("tailrace switchback")
               : g_strdup_printf("tailrace %s --to %s", move_command(move->kind), move->heir);
}

static json_t *describe_move(const char *name, const struct course *course)
{
    const struct move *move = &course->move;
    g_autofree char *command = readiness_name_command(course);
    bool can_abort = !move_has_turned(course) && !move->is_undone;
    bool is_fenced = move_holds_writes(course) ||
                     (move_has_turned(course) && !move_has_reached(move, STEP_REVERSE));
    return json_sprintf(
        "the %s of %s to node %s is %s, at the step `%s`%s; if no command is at it, "
        "`%s%s` finishes it%s",
        move_command(move->kind), name, move->heir,
        move->is_undone ? "being taken back" : "under way", step_name(move->step),
        is_fenced ? ", and WRITES MAY BE HELD UP" : "", command, move->is_undone ? " --abort" : "",
        can_abort ? ", and --abort takes it back" : "");
}

static json_t *describe_member(const char *name, const struct course *course,
                               const struct member *member)
{
    if (member->membership == MEMBER_FORGOTTEN)
        return json_sprintf(
            "node %1$s is out of %2$s; take it out of the file, or attach it again with "
            "`tailrace switchback --to %1$s --discard --stay`",
            member->node, name);
    return json_sprintf(
        "subscription %1$s has failed over from node %2$s to node %3$s; `tailrace switchback` "
        "returns, "
        "with --stay only to make a standby of it, and `tailrace forget %2$s` gives "
        "it up",
        name, member->node, course->source);
}

/* A flow of its own shows where the writes are, even with no target left. */
static void add_apart(json_t *status, const struct subscription_config *subscription,
                      const struct course *course, const struct member *member)
{
    bool is_forgotten = member->membership == MEMBER_FORGOTTEN;
    json_t *node = status_find_node(status, member->node);
    if (node == NULL || (!is_forgotten && member->membership != MEMBER_STRANDED))
        return;
    if (status_find_flow(status, subscription->name, member->node) == NULL)
        json_array_append_new(json_object_get(status, "subscriptions"),
                              json_pack("{ss ss ss ss sn sn}", "name", subscription->name, "source",
                                        course->source, "target", member->node, "state",
                                        is_forgotten ? "forgotten" : "stranded", "position",
                                        "lag_seconds"));
    if (is_forgotten)
        json_object_set_new(node, "forgotten", json_true());
    if (course->move.kind == MOVE_NONE)
        json_array_append_new(json_object_get(status, "warnings"),
                              describe_member(subscription->name, course, member));
}

static void add_course(json_t *status, const struct subscription_config *subscription,
                       const struct course *course)
{
    const struct move *move = &course->move;
    const struct member *absentee = course_absentee(course);
    bool is_moving = move->kind != MOVE_NONE;
    json_array_append_new(
        json_object_get(status, "moves"),
        json_pack("{ss ss ss? sb ss? ss? ss? sb}", "subscription", subscription->name, "source",
                  course->source, "home", course->home[0] != '\0' ? course->home : NULL,
                  "failed_over", absentee != NULL && absentee->membership != MEMBER_FORGOTTEN,
                  "command", is_moving ? move_command(move->kind) : NULL, "to",
                  is_moving ? move->heir : NULL, "step", is_moving ? step_name(move->step) : NULL,
                  "undoing", move->is_undone));
    if (is_moving)
        json_array_append_new(json_object_get(status, "warnings"),
                              describe_move(subscription->name, course));
    for (unsigned index = 0; index < course->member_count; index++)
        add_apart(status, subscription, course, &course->members[index]);
}

void readiness_add(json_t *status, const struct config *config, const json_t *courses)
{
    json_object_set_new(status, "moves", json_array());
    for (unsigned index = 0; index < config->subscriptions->len; index++) {
        const struct subscription_config *subscription = config->subscriptions->pdata[index];
        struct course course;
        if (subscription->policy.mode != MODE_ONE_WAY || subscription->mappings.in_place)
            continue;
        judge_flows(status, subscription);
        if (course_decode(json_object_get(courses, subscription->name), &course))
            add_course(status, subscription, &course);
    }
}

void readiness_render(const json_t *status, GString *text)
{
    const char *gap = "\n";
    size_t index = 0;
    json_t *flow = NULL;
    json_array_foreach(json_object_get(status, "subscriptions"), index, flow)
    {
        const json_t *obstacles = member_at(flow, "failover/obstacles");
        if (obstacles == NULL)
            continue;
        g_autoptr(GString) line = g_string_new(NULL);
        g_string_printf(line, "A failover of %s to %s is %s", member_text(flow, "name"),
                        member_text(flow, "target"),
                        json_array_size(obstacles) == 0 ? "safe now" : "NOT safe");
        for (size_t place = 0; place < json_array_size(obstacles); place++)
            g_string_append_printf(line, "%s %s", place == 0 ? ":" : ";",
                                   member_text(json_array_get(obstacles, place), "reason"));
        g_autofree char *shown = printable_text(line->str);
        g_string_append_printf(text, "%s%s\n", gap, shown);
        gap = "";
    }
}
