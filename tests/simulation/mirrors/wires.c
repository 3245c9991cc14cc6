/* The links between instances, as the carriers of their lanes. What a cut holds up arrives after
 * it, unless the session has ended by then. Each end finds that out by itself. */
#include "store/mirror/steps.h"
#include "tests/simulation/mirrors/scene.h"

#define SILENCE_LIMIT (3 * SECOND)

struct flight {
    struct message *message;
    uint64_t session;
    uint64_t arrives_at;
};

struct wire {
    GQueue flights[LANE_COUNT];
    uint64_t cut_until;
    uint64_t delay;
    unsigned window;
    uint64_t alive_at;
};

static struct wire wires[INSTANCE_LIMIT][INSTANCE_LIMIT];
static uint64_t session_count;

static void free_flight(void *flight)
{
    message_release(((struct flight *)flight)->message);
    g_free(flight);
}

void wires_mend(void)
{
    for (unsigned pair = 0; pair < INSTANCE_LIMIT * INSTANCE_LIMIT; pair++) {
        struct wire *wire = &wires[pair / INSTANCE_LIMIT][pair % INSTANCE_LIMIT];
        wire->cut_until = 0;
        wire->delay = span_within(30 * MILLISECOND);
        wire->window = UINT_MAX;
    }
}

void wires_open(void)
{
    memset(wires, 0, sizeof wires);
    wires_mend();
}

void wires_close(void)
{
    for (unsigned pair = 0; pair < INSTANCE_LIMIT * INSTANCE_LIMIT; pair++) {
        for (unsigned lane = 0; lane < LANE_COUNT; lane++)
            g_queue_clear_full(&wires[pair / INSTANCE_LIMIT][pair % INSTANCE_LIMIT].flights[lane],
                               free_flight);
    }
}

void wires_cut(unsigned from, unsigned to, uint64_t span)
{
    wires[from][to].cut_until = world_now() + span;
}

void wires_slow(unsigned from, unsigned to)
{
    wires[from][to].delay = span_within(SECOND);
    wires[from][to].window = 1 + below(8);
}

static struct contact *contact_of(unsigned at, unsigned with)
{
    return &scene.instances[at].process.contacts[with];
}

void wires_end_session(unsigned at, unsigned with)
{
    struct contact *contact = contact_of(at, with);
    if (contact->session == 0)
        return;
    world_note("%s loses its session with %s", scene.instances[at].name,
               scene.instances[with].name);
    world.events.lost_sessions++;
    contact->session = 0;
    for (unsigned lane = 0; lane < LANE_COUNT; lane++)
        lane_end_session(contact->lanes[lane]);
}

static void tend_session(unsigned at, unsigned with)
{
    struct contact *near = contact_of(at, with);
    struct contact *far = contact_of(with, at);
    bool is_clear = is_awake(&scene.instances[with]) &&
                    world_now() >= MAX(wires[at][with].cut_until, wires[with][at].cut_until);
    if (is_clear && near->session == 0 && one_in(8)) {
        near->session = far->session = ++session_count;
        for (unsigned lane = 0; lane < LANE_COUNT; lane++) {
            lane_begin_session(near->lanes[lane]);
            lane_begin_session(far->lanes[lane]);
        }
    }
    if (is_clear && near->session == far->session)
        wires[at][with].alive_at = wires[with][at].alive_at = world_now();
    if (world_now() > wires[at][with].alive_at + SILENCE_LIMIT)
        wires_end_session(at, with);
}

static void send_off(struct wire *wire, const struct contact *sender, unsigned lane)
{
    struct message *message;
    world.events.full_lanes += !lane_has_room(sender->lanes[lane]);
    while (wire->flights[lane].length < wire->window &&
           (message = lane_collect(sender->lanes[lane])) != NULL) {
        struct flight flight = {message, sender->session, world_now() + span_within(wire->delay)};
        world.events.parted_parcels += message_kind(message) == MESSAGE_MIRROR &&
                                       message_body(message).size > PARCEL_PART_SIZE;
        g_queue_push_tail(&wire->flights[lane], g_memdup2(&flight, sizeof flight));
    }
}

static void take_in(struct wire *wire, const struct contact *receiver, unsigned lane)
{
    for (struct flight *flight; (flight = g_queue_peek_head(&wire->flights[lane])) != NULL;) {
        if (flight->session == receiver->session) {
            if (world_now() < MAX(flight->arrives_at, wire->cut_until) ||
                !lane_can_deliver(receiver->lanes[lane]))
                return;
            lane_deliver(receiver->lanes[lane], g_steal_pointer(&flight->message));
        }
        free_flight(g_queue_pop_head(&wire->flights[lane]));
    }
}

void wires_carry(void)
{
    for (unsigned pair = 0; pair < scene.count * scene.count; pair++) {
        unsigned at = pair / scene.count;
        unsigned with = pair % scene.count;
        if (at == with || !is_awake(&scene.instances[at]))
            continue;
        tend_session(at, with);
        for (unsigned lane = 0; lane < LANE_COUNT; lane++) {
            send_off(&wires[at][with], contact_of(at, with), lane);
            take_in(&wires[with][at], contact_of(at, with), lane);
        }
    }
}
