#include "ctl/procedure/move.h"

#include <glib.h>

#define SCRIPT(...) ((const enum move_step[]){__VA_ARGS__, STEP_NONE})

/* Three ways of a switchback only make the primary a sound target again, and a switchover follows.
 * The fourth must turn by itself, since it refreshes the secondary before the primary opens. */
static const enum move_step *const scripts[MOVE_KIND_COUNT] = {
    [MOVE_NONE] = SCRIPT(STEP_NONE),
    [MOVE_SWITCHOVER] =
        SCRIPT(STEP_SET_UP, STEP_CAPTURE, STEP_CATCH_UP, STEP_PAUSE, STEP_FENCE, STEP_DRAIN,
               STEP_POINT, STEP_OPEN, STEP_RESUME, STEP_AUDIT, STEP_REVERSE, STEP_TIDY),
    [MOVE_FAILOVER] = SCRIPT(STEP_SET_UP, STEP_CAPTURE, STEP_PAUSE, STEP_FENCE, STEP_EMPTY,
                             STEP_CUT, STEP_POINT, STEP_OPEN, STEP_RESUME, STEP_REVERSE, STEP_TIDY),
    [MOVE_FAILOVER_FOR_GOOD] = SCRIPT(STEP_PAUSE, STEP_FENCE, STEP_EMPTY, STEP_CUT, STEP_POINT,
                                      STEP_OPEN, STEP_RESUME, STEP_REVERSE, STEP_TIDY),
    [MOVE_MERGE_BOTH] = SCRIPT(STEP_SET_UP, STEP_MERGE, STEP_REJOIN, STEP_CATCH_UP, STEP_SETTLE,
                               STEP_VERIFY, STEP_TIDY),
    [MOVE_MERGE_PRIMARY] = SCRIPT(STEP_SET_UP, STEP_JUDGE, STEP_REJOIN, STEP_CATCH_UP, STEP_SETTLE,
                                  STEP_PAUSE, STEP_FENCE, STEP_DRAIN, STEP_RECHECK, STEP_POINT,
                                  STEP_REVERSE, STEP_VERIFY, STEP_OPEN, STEP_RESUME, STEP_TIDY),
    [MOVE_MERGE_SECONDARY] =
        SCRIPT(STEP_SET_UP, STEP_MERGE, STEP_SETTLE, STEP_REJOIN, STEP_VERIFY, STEP_TIDY),
    [MOVE_DISCARD] = SCRIPT(STEP_SET_UP, STEP_REJOIN, STEP_VERIFY, STEP_TIDY),
};

static const enum move_step *const undoing =
    SCRIPT(STEP_UNPOINT, STEP_UNFENCE, STEP_UNPAUSE, STEP_TIDY);

bool move_is_failover(enum move_kind kind)
{
    return kind == MOVE_FAILOVER || kind == MOVE_FAILOVER_FOR_GOOD;
}

bool move_is_switchback(enum move_kind kind)
{
    return kind >= MOVE_MERGE_BOTH;
}

const char *move_command(enum move_kind kind)
{
    return move_is_switchback(kind) ? "switchback"
           : move_is_failover(kind) ? "failover"
                                    : "switchover";
}

const enum move_step *move_script(enum move_kind kind)
{
    return scripts[kind];
}

/* The script's end if it has no such step. */
static const enum move_step *find_step(const enum move_step *script, enum move_step step)
{
    while (*script != STEP_NONE && *script != step)
        script++;
    return script;
}

bool move_has_reached(const struct move *move, enum move_step step)
{
    const enum move_step *wanted = find_step(scripts[move->kind], step);
    return !move->is_undone && *wanted != STEP_NONE &&
           wanted <= find_step(scripts[move->kind], move->step);
}

unsigned move_count_left(const struct move *move)
{
    const enum move_step *script = move->is_undone ? undoing : scripts[move->kind];
    return (unsigned)(find_step(script, STEP_NONE) - find_step(script, move->step));
}

static bool is_named(const char *name, const char *node)
{
    return strcmp(name, node) == 0;
}

bool move_has_turned(const struct course *course)
{
    return course->move.kind != MOVE_NONE && is_named(course->move.heir, course->source);
}

bool move_is_on(const struct course *course)
{
    return course->move.kind != MOVE_NONE && course->move.step != STEP_TIDY;
}

bool move_holds_writes(const struct course *course)
{
    return move_has_reached(&course->move, STEP_PAUSE) && !move_has_turned(course);
}

/* ---- Changes ---- */

static struct member *find_member(struct course *course, const char *node)
{
    const struct member *member = course_member(course, node);
    return member != NULL ? &course->members[member - course->members] : NULL;
}

static bool enrol(struct course *course, const char *node)
{
    if (course_member(course, node) != NULL)
        return true;
    if (course->member_count == COURSE_MEMBER_LIMIT)
        return false;
    course->members[course->member_count] = (struct member){.membership = MEMBER_FOLLOWS};
    g_strlcpy(course->members[course->member_count++].node, node, COURSE_NAME_SIZE);
    return true;
}

bool move_begin(struct course *course, const char *source, const char *const *targets,
                const struct move *move)
{
    for (unsigned index = course->member_count; index-- > 0;) {
        if (!g_strv_contains(targets, course->members[index].node))
            course->members[index] = course->members[--course->member_count];
    }
    for (; *targets != NULL; targets++) {
        if (!enrol(course, *targets))
            return false;
    }
    g_strlcpy(course->source, source, sizeof course->source);
    course->serial++;
    bool has_hooks_run =
        move_is_on(course) && (course->move.has_hooks_run || course->move.is_undone ||
                               move_has_reached(&course->move, STEP_PAUSE));
    course->move = *move;
    course->move.has_hooks_run = has_hooks_run;
    course->move.was_heir_forgotten =
        course_member(course, move->heir)->membership == MEMBER_FORGOTTEN;
    course->move.step = scripts[move->kind][0];
    g_strlcpy(course->move.donor, source, sizeof course->move.donor);
    return true;
}

/* After a failover the others may have more of the donor's log than the heir has, or less. What one
 * that was stranded already has kept can no longer be merged. */
static void turn_members(struct course *course)
{
    const struct move *move = &course->move;
    for (struct member *member = course->members; member < course->members + course->member_count;
         member++) {
        bool stays = member->membership == MEMBER_FOLLOWS && move->kind != MOVE_FAILOVER_FOR_GOOD;
        member->membership = stays ? MEMBER_FOLLOWS : MEMBER_FORGOTTEN;
        member->entry = move->kind == MOVE_SWITCHOVER && stays ? ENTRY_AS_IT_IS : ENTRY_BY_REPAIR;
        member->ticket = move->ticket;
    }
}

/* A failover outranks whatever the donor may have done meanwhile, even a turn of its own. */
static void turn(struct course *course)
{
    const struct move *move = &course->move;
    struct member *place = find_member(course, move->heir);
    bool was_apart = place->membership != MEMBER_FOLLOWS;
    turn_members(course);
    g_strlcpy(place->node, move->donor, sizeof place->node);
    place->has_led = true;
    place->membership = move_is_failover(move->kind) ? MEMBER_STRANDED : MEMBER_FOLLOWS;
    if (move->kind == MOVE_FAILOVER && !was_apart)
        place->entry = ENTRY_NONE;
    bool returns = !move_is_failover(move->kind) && is_named(course->home, move->heir);
    g_strlcpy(course->home, returns ? "" : move->donor, sizeof course->home);
    g_strlcpy(course->source, move->heir, sizeof course->source);
    course->junction = move->junction;
    course->is_for_good = move->kind == MOVE_FAILOVER_FOR_GOOD;
    course->turned_by = move->ticket;
    course->term += move_is_failover(move->kind) ? 2 : 1;
}

/* One that has had some of the changes, in a switchback that was given up, goes on from there. */
static void rejoin(struct course *course)
{
    const struct move *move = &course->move;
    struct member *member = find_member(course, move->heir);
    bool merges = move->kind == MOVE_MERGE_BOTH || move->kind == MOVE_MERGE_PRIMARY;
    member->membership = MEMBER_REJOINS;
    if (merges && member->entry == ENTRY_AS_IT_IS)
        return;
    member->entry = merges ? ENTRY_AS_IT_IS : ENTRY_BY_REPAIR;
    member->ticket = move->ticket;
}

static void enter(struct course *course, enum move_step step)
{
    struct move *move = &course->move;
    struct member *heir = find_member(course, move->heir);
    if (move->step == STEP_POINT && !move->is_undone)
        turn(course);
    else if (step == STEP_REJOIN)
        rejoin(course);
    else if (step == STEP_TIDY && heir != NULL && heir->membership == MEMBER_REJOINS)
        heir->membership = !move->is_undone           ? MEMBER_FOLLOWS
                           : move->was_heir_forgotten ? MEMBER_FORGOTTEN
                                                      : MEMBER_STRANDED;
    move->step = step;
    if (step == STEP_NONE)
        *move = (struct move){0};
    course->serial++;
}

void move_advance(struct course *course)
{
    const struct move *move = &course->move;
    const enum move_step *at =
        find_step(move->is_undone ? undoing : scripts[move->kind], move->step);
    enter(course, *at != STEP_NONE ? at[1] : STEP_NONE);
}

/* It outranks a next step that some node may have stored without saying so. */
void move_undo(struct course *course)
{
    struct move *move = &course->move;
    enum move_step step = move->has_hooks_run || move_has_reached(move, STEP_POINT) ? STEP_UNPOINT
                          : move_has_reached(move, STEP_PAUSE)                      ? STEP_UNFENCE
                                                                                    : STEP_TIDY;
    move->is_undone = true;
    course->serial++;
    enter(course, step);
}

void move_forget(struct course *course)
{
    struct member *member = find_member(course, course->home);
    member->membership = MEMBER_FORGOTTEN;
    member->entry = ENTRY_BY_REPAIR;
    course->move = (struct move){0};
    course->serial += 2;
}

bool move_set_usurped_apart(struct course *course, const struct course *own, const char *node)
{
    struct member *member = find_member(course, node);
    if (own->term == 0 || !is_named(own->source, node) || member == NULL ||
        member->membership != MEMBER_FOLLOWS || own->move.ticket == course->turned_by)
        return false;
    member->membership = MEMBER_FORGOTTEN;
    member->entry = ENTRY_BY_REPAIR;
    member->has_led = true;
    course->serial += STEP_COUNT; /* Past any move that the others may be at. */
    return true;
}

bool move_is_stale_turn(const struct course *course, const struct course *own, const char *node)
{
    const struct move *move = &course->move;
    return course->term > own->term && move_has_turned(course) && own->serial >= course->serial &&
           is_named(move_is_failover(move->kind) ? move->heir : move->donor, node);
}

/* ---- Postures ---- */

const struct member *course_absentee(const struct course *course)
{
    const struct member *home = course_member(course, course->home);
    return home != NULL && home->membership != MEMBER_FOLLOWS ? home : NULL;
}

bool course_keeps_changes_for(const struct course *course, const char *node)
{
    const struct member *member = course_member(course, node);
    return member != NULL && member->membership == MEMBER_STRANDED &&
           member->entry != ENTRY_BY_REPAIR;
}

bool course_is_heir_apparent(const struct course *course, const char *node)
{
    const struct move *move = &course->move;
    bool is_prepared = move->is_undone
                           ? !move_is_switchback(move->kind) && move->kind != MOVE_FAILOVER_FOR_GOOD
                           : move_has_reached(move, STEP_CAPTURE);
    return move_is_on(course) && is_prepared && is_named(move->heir, node) &&
           !move_has_turned(course);
}

bool course_has_reserve(const struct course *course, const char *node)
{
    const struct member *member = course_member(course, node);
    return course_is_heir_apparent(course, node) ||
           (member != NULL &&
            (member->membership == MEMBER_STRANDED ||
             (member->membership == MEMBER_REJOINS && !course->move.was_heir_forgotten)));
}

bool course_is_merging(const struct course *course)
{
    const struct member *absentee = course_absentee(course);
    return absentee != NULL && absentee->membership == MEMBER_REJOINS &&
           absentee->entry == ENTRY_AS_IT_IS;
}

bool course_holds_apply(const struct course *course, const char *node, const char *source)
{
    return course->serial != 0 &&
           (!is_named(course->source, source) ||
            (move_has_reached(&course->move, STEP_CUT) && is_named(course->move.heir, node)));
}

bool course_delays_restart(const struct course *course)
{
    return move_has_turned(course) && !move_has_reached(&course->move, STEP_REVERSE);
}

static enum fence_posture fence_of_source(const struct course *course)
{
    const struct move *move = &course->move;
    if (!move_is_on(course))
        return FENCE_ABSENT;
    if (move_has_turned(course))
        return move_has_reached(move, STEP_OPEN) ? FENCE_LIFTED : FENCE_CLOSED;
    if (move_has_reached(move, STEP_FENCE) || move->step == STEP_UNPOINT)
        return FENCE_CLOSED;
    bool will_close = move->kind == MOVE_SWITCHOVER || move->kind == MOVE_MERGE_PRIMARY;
    return will_close && move_has_reached(move, STEP_CATCH_UP) ? FENCE_READY : FENCE_LIFTED;
}

/* What an heir took before the turn would be in no node's stream. */
static bool is_heir_fenced(const struct course *course, const char *node)
{
    const struct move *move = &course->move;
    if (!move_is_failover(move->kind))
        return move->kind == MOVE_SWITCHOVER && course_is_heir_apparent(course, node);
    return is_named(move->heir, node) &&
           (move_has_reached(move, STEP_FENCE) || move->step == STEP_UNPOINT);
}

enum fence_posture course_fence(const struct course *course, const char *node, bool is_kept_fenced)
{
    if (is_named(course->source, node))
        return fence_of_source(course);
    const struct member *member = course_member(course, node);
    bool is_closed =
        is_kept_fenced || (member != NULL && member->has_led) || is_heir_fenced(course, node);
    return is_closed ? FENCE_CLOSED : FENCE_ABSENT;
}
