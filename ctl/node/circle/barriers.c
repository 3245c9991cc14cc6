/* The thread that commits a peerage's barriers, and sees to it that they come through. */
#include "ctl/node/circle/parts.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"

#define LOOK_SPAN (100 * MILLISECOND)
/* A smart shutdown waits for every connection to end. */
#define IDLE_SPAN (2 * SECOND)

/* Whether a node can be counted on to take what it is sent. */
static bool is_at_work(const json_t *report)
{
    return report != NULL && json_array_size(json_object_get(report, "paused")) == 0 &&
           find_by_member(json_object_get(report, "problems"), "kind", "needs_operator") == NULL;
}

static bool has_sent_all(const json_t *report)
{
    const json_t *sending = member_at(report, "capture/sending");
    uint64_t end = member_position(member_at(report, "capture/queue"), "position");
    for (size_t index = 0; index < json_array_size(sending); index++) {
        if (member_position(json_array_get(sending, index), "released") < end)
            return false;
    }
    return true;
}

/* Apply waits for capture, and capture for room in the send queue. That is a deadlock if the queue
 * is held by a peer in the same state, or only by the index, which lets go as apply moves on. */
static bool is_deadlocked(const struct circle *circle)
{
    const struct circle_options *options = &circle->options;
    const GPtrArray *targets = options->lead->targets;
    bool is_stuck = false;
    for (unsigned index = 0; index <= targets->len; index++) {
        const struct node_config *node =
            index < targets->len ? targets->pdata[index] : options->lead->source;
        json_auto_t *report = options->ask(options->context, node);
        if (!is_at_work(report))
            return false;
        is_stuck |= node == options->host->site->node
                        ? has_sent_all(report)
                        : json_is_true(member_at(report, "capture/queue/full"));
    }
    return is_stuck;
}

static bool commit_barrier(struct circle *circle, struct pg **pg, struct barrier barrier,
                           struct error *error)
{
    if (*pg == NULL && (*pg = pg_connect(circle->database, PG_MODE_SQL, "barrier", error)) == NULL)
        return false;
    uint64_t position = circle_commit_barrier(*pg, barrier, error);
    if (position != 0)
        peerage_note_barrier(circle->peerage, barrier, position);
    return position != 0;
}

/* The queue may be another circle's too, so an overdraft that is still needed is renewed. */
static void tend_overdraft(const struct circle *circle, bool is_busy, bool *is_overdrawn)
{
    bool is_needed = (is_busy || peerage_awaits_capture(circle->peerage)) &&
                     queue_report(circle->queue).full && is_deadlocked(circle);
    if (is_needed || *is_overdrawn)
        queue_overdraw(circle->queue, is_needed);
    *is_overdrawn = is_needed;
}

void *barriers_run(void *circle)
{
    struct circle *self = circle;
    const struct halt *halt = self->database->halt;
    g_autoptr(pg_handle) pg = NULL;
    uint64_t used_at = 0;
    uint64_t next_look = 0;
    bool is_overdrawn = false;
    while (!halt_raised(halt)) {
        struct barrier barrier;
        struct error error;
        waker_arm(self->waker);
        uint64_t now = clock_now();
        if (now >= next_look) {
            tend_overdraft(self, now < used_at + 2 * LOOK_SPAN, &is_overdrawn);
            next_look = now + LOOK_SPAN;
        }
        if (!peerage_wants_barrier(self->peerage, now, &barrier)) {
            if (now > used_at + IDLE_SPAN)
                g_clear_pointer(&pg, pg_close);
            halt_sleep(halt, self->waker, next_look);
        } else if (commit_barrier(self, &pg, barrier, &error)) {
            used_at = now;
            health_clear(self->barrier_health);
        } else if (halt_pause(halt, LOOK_SPAN)) {
            g_clear_pointer(&pg, pg_close);
            health_set(self->barrier_health, &error);
        }
    }
    return NULL;
}
