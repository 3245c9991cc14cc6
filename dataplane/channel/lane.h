/* A lane: an ordered, two-way path for messages between two nodes. A link carries several, each on
 * a QUIC stream of its own, so that a full one holds up no other.
 *
 * A lane works in sessions. Within one, the other end receives a prefix of what was sent, once
 * and in order. When the link is lost the session ends, what was in flight is dropped, and nothing
 * of it reaches the next session. Users therefore start each session by saying where they stand.
 *
 * One thread uses a lane, and one thread carries it. A user that stops receiving pushes back on
 * the sender at the other end. */
#pragma once

#include "dataplane/message/message.h"
#include "dataplane/runtime/halt.h"
#include "dataplane/runtime/waker.h"

enum {
    LANE_NAME_LIMIT = 127
};

struct lane;

/* Both ends use the same name. Free a lane once its user and its carrier have stopped. */
struct lane *lane_new(const char *name);
void lane_free(struct lane *lane);
const char *lane_name(const struct lane *lane);

/* Joins the two ends inside one process, in a session that never ends. Call it before anything
 * else, and free neither end until both users have stopped. */
void lane_join(struct lane *left, struct lane *right);

/* ---- For the user ---- */

/* Before the threads start. */
void lane_set_user(struct lane *lane, struct waker *waker);

/* The same. A routine message is no sign that more will follow, so a port need not watch closely.
 */
void lane_mark_routine(struct lane *lane);
bool lane_is_routine(const struct lane *lane);

enum lane_event {
    LANE_IDLE,
    LANE_OPENED,
    LANE_CLOSED,
    LANE_MESSAGE
};

/* On LANE_MESSAGE the caller owns `*message`, which it should verify. With `message` NULL, it only
 * looks for a change of session. LANE_OPENED and LANE_CLOSED alternate. */
enum lane_event lane_receive(struct lane *lane, struct message **message);

/* Whether the last change that `lane_receive` reported was LANE_OPENED. */
bool lane_is_open(const struct lane *lane);

/* Send only while the lane is open and has room. Sending takes over the caller's reference. */
bool lane_has_room(struct lane *lane);
void lane_send(struct lane *lane, struct message *message);

/* For a user on a thread that may block: as `lane_receive`, but LANE_IDLE means that the deadline
 * has passed or the halt is raised. */
enum lane_event lane_await(struct lane *lane, const struct halt *halt, uint64_t deadline,
                           struct message **message);

/* For the same users: sleeps until there is room, and returns true; or until the halt is raised or
 * `lane_receive` has something to report, and returns false. */
bool lane_await_room(struct lane *lane, const struct halt *halt);

/* ---- For the carrier ---- */

/* Before the threads start. */
void lane_set_carrier(struct lane *lane, struct waker *waker);

/* Beginning a session ends the one before, if any. */
void lane_begin_session(struct lane *lane);
void lane_end_session(struct lane *lane);

/* The next message that the user sent in this session, for the caller to release, or NULL. */
struct message *lane_collect(struct lane *lane);

/* Deliver only with room. Delivering takes over the caller's reference. */
bool lane_can_deliver(struct lane *lane);
void lane_deliver(struct lane *lane, struct message *message);
