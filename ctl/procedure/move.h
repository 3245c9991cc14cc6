/* Moves of a subscription's writing role, as pure functions of its course.
 *
 * A move is a script of steps. The course is stored on the nodes before a step is taken, and a step
 * can be taken again, so a move that is killed at any point can be run again. What a node is to be
 * at each step, its posture, follows from the course alone.
 *
 * The turn is the change of source. It is stored on the donor first, unless that is lost, and is
 * the point of no return. */
#pragma once

#include "store/topology/course.h"

/* "switchover", "failover" or "switchback". */
const char *move_command(enum move_kind kind);

bool move_is_failover(enum move_kind kind);
bool move_is_switchback(enum move_kind kind);

/* Ends with STEP_NONE. Static. */
const enum move_step *move_script(enum move_kind kind);

/* Whether that step is of its script, and has begun. Never once it is being undone. */
bool move_has_reached(const struct move *move, enum move_step step);

/* How many are still to come. */
unsigned move_count_left(const struct move *move);

/* One that only has to be tidied away counts as over. */
bool move_is_on(const struct course *course);

bool move_has_turned(const struct course *course);

/* Whether writes may be held up, so that a failure had better undo it. */
bool move_holds_writes(const struct course *course);

/* `targets` are all of its other nodes, and end with NULL. A move that was on is given up. False if
 * it would have too many members. */
bool move_begin(struct course *course, const char *source, const char *const *targets,
                const struct move *move);

/* To the next step, or after the last to no move. */
void move_advance(struct course *course);

/* Before the turn: to the first step that takes it back. */
void move_undo(struct course *course);

/* The absentee is no longer waited for, and any switchback is given up. */
void move_forget(struct course *course);

/* `own` is the node's course, and the other a later one. If the node has taken writes as a source
 * and that course knows nothing of it, as after two failovers, a repair would erase them. So the
 * node is made a forgotten one, and the result is true. */
bool move_set_usurped_apart(struct course *course, const struct course *own, const char *node);

/* Whether the course is the turn of a move that the node, whose word counts, has taken back. */
bool move_is_stale_turn(const struct course *course, const struct course *own, const char *node);

/* ---- Postures ---- */

/* The node that a switchback would bring back, while it is apart. Borrowed, or NULL. */
const struct member *course_absentee(const struct course *course);

/* Whether the source keeps its changes for the node, and sends none. */
bool course_keeps_changes_for(const struct course *course, const char *node);

/* Whether a move that is under way has had the node begin to capture, and is to make it the source.
 */
bool course_is_heir_apparent(const struct course *course, const char *node);

/* Whether the node captures although it is not the source: an heir, so that no write is missed once
 * it opens, or a stranded one, for what it has not sent. */
bool course_has_reserve(const struct course *course, const char *node);

/* Whether changes are forced onto a node that has some of its own. */
bool course_is_merging(const struct course *course);

/* Whether the node must apply no more of the stream from `source`. */
bool course_holds_apply(const struct course *course, const char *node, const char *source);

/* Whether a node that has other parts than these call for should wait, since writes are held up. */
bool course_delays_restart(const struct course *course);

enum fence_posture {
    FENCE_ABSENT,
    FENCE_LIFTED, /* It lets writes through, if it is there. */
    FENCE_READY,  /* It is there, and lets them through. */
    FENCE_CLOSED
};

/* For a course that has a source. With `is_kept_fenced`, every target is. */
enum fence_posture course_fence(const struct course *course, const char *node, bool is_kept_fenced);
