#include "dataplane/channel/lane.h"

#include <assert.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/ring.h"

enum {
    LANE_CAPACITY = 1024,
    LANE_WEIGHT_LIMIT = 1 << 20
};

/* Sessions are numbered upwards, odd while one is open. Every message is tagged with its own. */
struct lane {
    char *name;
    struct ring *incoming;
    struct ring *outgoing;
    bool owns_outgoing;
    bool is_routine;
    _Atomic uint64_t session;
    uint64_t user_session; /* The last that the user was told of. */
    struct waker *user;
};

static bool is_open(uint64_t session)
{
    return session % 2 == 1;
}

struct lane *lane_new(const char *name)
{
    assert(strlen(name) <= LANE_NAME_LIMIT);
    struct lane *lane = g_new0(struct lane, 1);
    lane->name = g_strdup(name);
    lane->incoming = ring_new(LANE_CAPACITY, LANE_WEIGHT_LIMIT);
    lane->outgoing = ring_new(LANE_CAPACITY, LANE_WEIGHT_LIMIT);
    lane->owns_outgoing = true;
    return lane;
}

void lane_free(struct lane *lane)
{
    if (lane == NULL)
        return;
    ring_free(lane->incoming, message_release);
    if (lane->owns_outgoing)
        ring_free(lane->outgoing, message_release);
    g_free(lane->name);
    g_free(lane);
}

const char *lane_name(const struct lane *lane)
{
    return lane->name;
}

static void send_straight_to(struct lane *lane, struct lane *other)
{
    ring_free(lane->outgoing, message_release);
    lane->outgoing = other->incoming;
    lane->owns_outgoing = false;
    ring_set_writer(lane->outgoing, lane->user);
    atomic_store(&lane->session, 1);
}

void lane_join(struct lane *left, struct lane *right)
{
    send_straight_to(left, right);
    send_straight_to(right, left);
}

void lane_mark_routine(struct lane *lane)
{
    lane->is_routine = true;
}

bool lane_is_routine(const struct lane *lane)
{
    return lane->is_routine;
}

void lane_set_user(struct lane *lane, struct waker *waker)
{
    lane->user = waker;
    ring_set_reader(lane->incoming, waker);
    ring_set_writer(lane->outgoing, waker);
}

/* Drops what earlier sessions left, and returns the first entry of this or a later one. */
static const struct ring_entry *peek_since(struct ring *ring, uint64_t session)
{
    const struct ring_entry *entry;
    while ((entry = ring_peek(ring)) != NULL && entry->tag < session) {
        message_release(entry->item);
        ring_pop(ring);
    }
    return entry;
}

static struct message *take(struct ring *ring, uint64_t session)
{
    const struct ring_entry *entry = peek_since(ring, session);
    if (entry == NULL || entry->tag != session)
        return NULL;
    struct message *message = entry->item;
    ring_pop(ring);
    return message;
}

enum lane_event lane_receive(struct lane *lane, struct message **message)
{
    uint64_t session = atomic_load(&lane->session);
    if (session != lane->user_session && is_open(lane->user_session)) {
        lane->user_session++;
        return LANE_CLOSED;
    }
    if (session != lane->user_session) {
        lane->user_session = session;
        if (is_open(session))
            return LANE_OPENED;
    }
    if (message == NULL)
        return LANE_IDLE;
    *message = take(lane->incoming, session);
    return *message != NULL ? LANE_MESSAGE : LANE_IDLE;
}

bool lane_is_open(const struct lane *lane)
{
    return is_open(lane->user_session);
}

bool lane_has_room(struct lane *lane)
{
    return ring_has_room(lane->outgoing);
}

void lane_send(struct lane *lane, struct message *message)
{
    ring_push(lane->outgoing, (struct ring_entry){message, lane->user_session, message->size});
}

enum lane_event lane_await(struct lane *lane, const struct halt *halt, uint64_t deadline,
                           struct message **message)
{
    enum lane_event event = LANE_IDLE;
    while (!halt_raised(halt)) {
        waker_arm(lane->user);
        event = lane_receive(lane, message);
        if (event != LANE_IDLE || clock_now() >= deadline)
            break;
        halt_sleep(halt, lane->user, deadline);
    }
    waker_disarm(lane->user);
    return event;
}

bool lane_await_room(struct lane *lane, const struct halt *halt)
{
    for (;;) {
        waker_arm(lane->user);
        bool interrupted = halt_raised(halt) || atomic_load(&lane->session) != lane->user_session ||
                           peek_since(lane->incoming, lane->user_session) != NULL;
        if (interrupted || lane_has_room(lane)) {
            waker_disarm(lane->user);
            return !interrupted;
        }
        halt_sleep(halt, lane->user, NEVER);
    }
}

void lane_set_carrier(struct lane *lane, struct waker *waker)
{
    ring_set_writer(lane->incoming, waker);
    ring_set_reader(lane->outgoing, waker);
}

void lane_begin_session(struct lane *lane)
{
    atomic_fetch_add(&lane->session, is_open(lane->session) ? 2 : 1);
    peek_since(lane->outgoing, lane->session);
    waker_wake(lane->user);
}

void lane_end_session(struct lane *lane)
{
    if (!is_open(lane->session))
        return;
    atomic_fetch_add(&lane->session, 1);
    peek_since(lane->outgoing, lane->session);
    waker_wake(lane->user);
}

struct message *lane_collect(struct lane *lane)
{
    return take(lane->outgoing, lane->session);
}

bool lane_can_deliver(struct lane *lane)
{
    return ring_has_room(lane->incoming);
}

void lane_deliver(struct lane *lane, struct message *message)
{
    ring_push(lane->incoming, (struct ring_entry){message, lane->session, message->size});
}
