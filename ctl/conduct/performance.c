/* The order of things: store a step on the nodes, take it, and go on or go back. */
#include "ctl/conduct/parts.h"
#include "ctl/monitor/readiness.h"

/* For a node that a step needs. One that is starting again is back far sooner. */
#define NODE_PATIENCE (30 * SECOND)
/* For one that can as well catch up by itself. */
#define BYSTANDER_PATIENCE (5 * SECOND)

/* A failover is taken back without its donor, or with --force, without its heir. */
static bool rests_on_heir(const struct conductor *conductor, const struct move *move)
{
    return move_is_failover(move->kind) && !(move->is_undone && conductor->wishes->forces &&
                                             conductor_lacks(conductor, move->heir));
}

/* The first to store each course, and so the one whose word counts. */
static const char *find_authority(const struct conductor *conductor, const struct course *before)
{
    const struct move *move = &before->move;
    return rests_on_heir(conductor, move) || move_has_turned(before) ? move->heir : move->donor;
}

/* The other party must have it too, unless it is lost, or the move is past needing it. The rest
 * hear of it from these. */
static bool publish(const struct conductor *conductor, const struct leg *leg,
                    const struct course *before, struct error *error)
{
    const struct move *move = &before->move;
    const char *first = find_authority(conductor, before);
    const char *second = first == move->heir ? move->donor : move->heir;
    uint64_t deadline = clock_now() + NODE_PATIENCE;
    if (!envoy_store(conductor, leg, first, deadline, error))
        return false;
    if (second == move->heir && !leg->course.move.is_undone && !move->is_undone)
        return envoy_store(conductor, leg, second, MIN(deadline, step_deadline(conductor)), error);
    struct error ignored;
    if (!conductor_lacks(conductor, second))
        envoy_store(conductor, leg, second, clock_now(), &ignored);
    return true;
}

static bool tell_and_await(const struct conductor *conductor, const struct leg *leg,
                           const char *node, const char *duty, uint64_t deadline,
                           struct error *error)
{
    json_auto_t *outcome =
        envoy_store(conductor, leg, node, deadline, error)
            ? envoy_insist(conductor, &(struct request){node, leg->subscription->name, duty, NULL},
                           deadline, error)
            : NULL;
    return outcome != NULL;
}

/* What a node leaves undone here, its steward goes on trying. */
bool performance_spread(const struct conductor *conductor, const struct leg *leg, const char *duty,
                        struct error *error)
{
    const struct course *course = &leg->course;
    const GPtrArray *nodes = conductor->config->nodes;
    struct error fault;
    for (unsigned index = 0; index < nodes->len; index++) {
        const char *node = ((const struct node_config *)nodes->pdata[index])->name;
        if (!conductor_lacks(conductor, node))
            envoy_store(conductor, leg, node, clock_now(), &fault);
    }
    bool lacks_source = course->move.is_undone && rests_on_heir(conductor, &course->move);
    const char *needed = lacks_source ? course->move.heir : course->source;
    if (!tell_and_await(conductor, leg, needed, "await", clock_now() + NODE_PATIENCE, error))
        return false;
    for (unsigned index = 0; index < nodes->len; index++) {
        const char *node = ((const struct node_config *)nodes->pdata[index])->name;
        const struct member *member = course_member(course, node);
        bool is_apart = lacks_source ? strcmp(node, course->source) == 0
                                     : member != NULL && member->has_led &&
                                           (member->membership == MEMBER_STRANDED ||
                                            member->membership == MEMBER_FORGOTTEN);
        if (conductor_lacks(conductor, node) ||
            tell_and_await(conductor, leg, node, is_apart ? "await" : duty,
                           clock_now() + BYSTANDER_PATIENCE, &fault))
            continue;
        conductor_warn(conductor, "node %s will finish its part by itself: %s", node, fault.text);
    }
    return true;
}

/* ---- Steps ---- */

/* Of the legs that are furthest from their end, since a kill may have left some a step behind. */
static const struct leg *find_hindmost(const struct conductor *conductor)
{
    const struct leg *hindmost = NULL;
    for (unsigned index = 0; index < conductor->legs->len; index++) {
        const struct leg *leg = leg_at(conductor, index);
        if (leg->course.move.kind != MOVE_NONE &&
            (hindmost == NULL ||
             move_count_left(&leg->course.move) > move_count_left(&hindmost->course.move)))
            hindmost = leg;
    }
    return hindmost;
}

static bool has_any_turned(const struct conductor *conductor)
{
    for (unsigned index = 0; index < conductor->legs->len; index++) {
        if (move_has_turned(&leg_at(conductor, index)->course))
            return true;
    }
    return false;
}

/* A switchback's long steps hold nothing up, so a signal may end them where they are. */
static bool is_undone_on_failure(const struct course *course)
{
    return !move_has_turned(course) && !course->move.is_undone &&
           (!move_is_switchback(course->move.kind) || move_holds_writes(course));
}

/* The limit on the pause ends at the turn, after which there is only the way forward. */
static void time_pause(struct conductor *conductor, const struct course *course, uint64_t *began)
{
    bool holds = move_holds_writes(course) && !move_is_failover(course->move.kind);
    *began = holds && *began == 0 ? clock_now() : *began;
    conductor->paused_at = holds && !has_any_turned(conductor) ? *began : 0;
}

static bool take_step(struct conductor *conductor, const struct leg *hindmost, uint64_t *began,
                      struct error *error)
{
    const struct course *course = &hindmost->course;
    enum move_step step = course->move.step;
    g_autofree char *description = step_describe(course, step);
    time_pause(conductor, course, began);
    envoy_defer_signals(step != STEP_VERIFY && (is_undone_on_failure(course) || *began != 0));
    fprintf(stderr, "[%s] %s\n", step_name(step), description);
    if (!step_take(conductor, step, error))
        return false;
    if (is_undone_on_failure(course) && !has_any_turned(conductor) && envoy_is_interrupted())
        return fail(error, ERROR_OPERATOR, "interrupted");
    if (step == STEP_RESUME && *began != 0)
        json_object_set_new(conductor->report, "paused_seconds", report_span(clock_now() - *began));
    for (unsigned index = 0; index < conductor->legs->len; index++) {
        struct leg *leg = leg_at(conductor, index);
        const struct course before = leg->course;
        if (before.move.step != step)
            continue;
        move_advance(&leg->course);
        if (!publish(conductor, leg, &before, error))
            return false;
    }
    return true;
}

static bool take_steps(struct conductor *conductor, struct error *error)
{
    uint64_t began = 0;
    for (const struct leg *hindmost; (hindmost = find_hindmost(conductor)) != NULL;) {
        if (!take_step(conductor, hindmost, &began, error))
            return false;
    }
    return true;
}

/* A kill may have left a course on one party only. */
static bool publish_all(const struct conductor *conductor, struct error *error)
{
    for (unsigned index = 0; index < conductor->legs->len; index++) {
        const struct leg *leg = leg_at(conductor, index);
        if (leg->course.move.kind != MOVE_NONE && !publish(conductor, leg, &leg->course, error))
            return false;
    }
    return true;
}

bool performance_undo(struct conductor *conductor, struct error *error)
{
    conductor->paused_at = 0;
    for (unsigned index = 0; index < conductor->legs->len; index++) {
        struct course *course = &leg_at(conductor, index)->course;
        if (move_has_reached(&course->move, STEP_EMPTY))
            conductor_warn(conductor,
                           "any pause or delay of apply on node %s has been lifted; set it again "
                           "if you need it",
                           course->move.heir);
        if (course->move.kind != MOVE_NONE && !course->move.is_undone)
            move_undo(course);
    }
    return publish_all(conductor, error) && take_steps(conductor, error);
}

bool performance_run(struct conductor *conductor, struct error *error)
{
    if (publish_all(conductor, error) && take_steps(conductor, error))
        return true;
    const struct leg *hindmost = find_hindmost(conductor);
    if (hindmost == NULL)
        return false;
    const struct course course = hindmost->course;
    g_autofree char *command = readiness_name_command(&course);
    if (has_any_turned(conductor))
        return fail(error, ERROR_OPERATOR,
                    "%.700s. It is past the point of no return, so run `%s` again", error->text,
                    command);
    if (!is_undone_on_failure(&course))
        return fail(error, ERROR_OPERATOR,
                    "%.700s. Then run `%s` again. Node %s takes the writes meanwhile", error->text,
                    command, course.source);
    struct error second;
    fprintf(stderr, "Taking it back: %s\n", error->text);
    if (!performance_undo(conductor, &second))
        return fail(error, ERROR_OPERATOR,
                    "%.400s. It could not be taken back either (%.300s), so writes may be held up "
                    "until you run `%s` again, or with --abort",
                    error->text, second.text, command);
    json_object_set_new(conductor->report, "rolled_back", json_true());
    return fail(error, ERROR_OPERATOR,
                "%.800s. All was taken back, and node %s is still the source", error->text,
                course.source);
}
