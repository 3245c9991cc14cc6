#include "ctl/node/marker.h"

#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"
#include "dataplane/runtime/thread.h"
#include "store/control/marker.h"

#define RETRY_SPAN (200 * MILLISECOND)

struct marker {
    const struct database *database;
    struct capture *capture;
    struct health *health;
    struct thread thread;
    struct waker *waker;
    _Atomic uint64_t requested;
    struct counter done;
    struct counter position;
};

struct marker *marker_new(const struct database *database)
{
    struct marker *marker = g_new0(struct marker, 1);
    g_autofree char *subject = g_strconcat(database->node, " wait", NULL);
    marker->database = database;
    marker->health = health_new(subject);
    marker->waker = waker_new();
    return marker;
}

static bool mark(struct marker *marker, struct error *error)
{
    uint64_t ticket = atomic_load(&marker->requested);
    if (!capture_catch_up(marker->capture, error))
        return false;
    g_autoptr(pg_handle) pg = pg_connect(marker->database, PG_MODE_SQL, "wait", error);
    g_autofree char *position =
        pg != NULL ? pg_value(pg, MARKER_EMIT_SQL, PG_ARGUMENTS(MARKER_WAIT), error) : NULL;
    if (position == NULL)
        return false;
    counter_set(&marker->position, lsn_parse(position));
    counter_set(&marker->done, ticket);
    return true;
}

static void *serve(void *argument)
{
    struct marker *marker = argument;
    const struct halt *halt = marker->database->halt;
    while (!halt_raised(halt)) {
        struct error error;
        waker_arm(marker->waker);
        if (atomic_load(&marker->requested) == counter_read(&marker->done)) {
            halt_sleep(halt, marker->waker, NEVER);
        } else if (mark(marker, &error)) {
            health_clear(marker->health);
        } else if (halt_pause(halt, RETRY_SPAN)) {
            health_set(marker->health, &error);
        }
    }
    return NULL;
}

void marker_start(struct marker *marker, struct capture *capture)
{
    marker->capture = capture;
    thread_start(&marker->thread, "marker", serve, marker);
}

void marker_stop(struct marker *marker)
{
    thread_join(&marker->thread);
}

void marker_free(struct marker *marker)
{
    health_free(marker->health);
    waker_free(marker->waker);
    g_free(marker);
}

uint64_t marker_request(struct marker *marker)
{
    uint64_t ticket = atomic_fetch_add(&marker->requested, 1) + 1;
    waker_wake(marker->waker);
    return ticket;
}

json_t *marker_report(struct marker *marker, json_t *problems)
{
    report_problem(problems, marker->health);
    json_t *ticket = report_count(&marker->done); /* Read first: the position is set before it. */
    return json_pack("{so so}", "ticket", ticket, "position",
                     report_position(counter_read(&marker->position)));
}
