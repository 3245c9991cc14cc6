#include "ctl/node/marker.h"

#include "ctl/node/offset.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"
#include "dataplane/runtime/thread.h"
#include "store/control/marker.h"

#define RETRY_SPAN (200 * MILLISECOND)
/* So that it does not slow the start. */
#define FIRST_BEAT_SPAN (500 * MILLISECOND)
#define CLOCK_SPAN (60 * SECOND)

enum {
    CLOCK_QUESTIONS = 4
};

struct marker {
    const struct database *database;
    struct capture *capture;
    struct health *health;
    struct thread thread;
    struct waker *waker;
    _Atomic uint64_t requested;
    struct counter done;
    struct counter position;
    uint64_t heartbeat;
    _Atomic int64_t clock_offset;
};

struct marker *marker_new(const struct database *database, uint64_t heartbeat)
{
    struct marker *marker = g_new0(struct marker, 1);
    g_autofree char *subject = g_strconcat(database->node, " wait", NULL);
    marker->database = database;
    marker->heartbeat = heartbeat;
    marker->health = health_new("wait", subject);
    marker->waker = waker_new();
    return marker;
}

/* The targets would never reach a mark that a promotion loses, and would seem to have passed one
 * in a log that has gone back. */
static bool mark(struct marker *marker, struct error *error)
{
    uint64_t ticket = atomic_load(&marker->requested);
    if (!capture_catch_up(marker->capture, error))
        return false;
    uint64_t read = counter_read(&capture_counters(marker->capture)->read);
    g_autoptr(pg_handle) pg = pg_connect(marker->database, PG_MODE_SQL, "wait", error);
    g_autofree char *position =
        pg != NULL ? pg_value(pg, MARKER_EMIT_SQL, PG_ARGUMENTS(MARKER_WAIT), error) : NULL;
    if (position == NULL ||
        !capture_await_standbys(marker->capture, pg, lsn_parse(position), error))
        return false;
    if (lsn_parse(position) <= read)
        return fail(error, ERROR_UNAVAILABLE,
                    "the source's WAL ends at %s, and capture has read up to " LSN_FORMAT, position,
                    LSN_PARTS(read));
    counter_set(&marker->position, lsn_parse(position));
    counter_set(&marker->done, ticket);
    return true;
}

static bool compare_clocks(struct marker *marker, struct pg *pg, struct error *error)
{
    struct offset offset = {0};
    for (int count = 0; count < CLOCK_QUESTIONS; count++) {
        int64_t asked_at = clock_wall();
        g_autoptr(PGresult) time = pg_query(
            pg, "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint", NULL, error);
        if (time == NULL)
            return false;
        offset_improve(&offset, offset_measure(asked_at, pg_number(time, 0, 0), clock_wall()));
    }
    atomic_store(&marker->clock_offset, offset_correction(offset));
    return true;
}

/* Returns when the next is due. Capture reports a database that is away. The first only compares
 * the clocks, so that a start leaves no trace in the source's log. */
static uint64_t beat(struct marker *marker, bool is_first)
{
    struct error ignored;
    g_autoptr(pg_handle) pg = pg_connect(marker->database, PG_MODE_SQL, "heartbeat", &ignored);
    if (pg != NULL && compare_clocks(marker, pg, &ignored) && marker->heartbeat != 0 && !is_first)
        pg_run(pg, MARKER_EMIT_SQL, PG_ARGUMENTS(MARKER_WAIT), &ignored);
    return clock_now() + (marker->heartbeat != 0 ? marker->heartbeat : CLOCK_SPAN);
}

static void *serve(void *argument)
{
    struct marker *marker = argument;
    const struct halt *halt = marker->database->halt;
    const uint64_t first_beat = clock_now() + FIRST_BEAT_SPAN;
    uint64_t next_beat = first_beat;
    while (!halt_raised(halt)) {
        if (clock_now() >= next_beat)
            next_beat = beat(marker, next_beat == first_beat);
        struct error error;
        waker_arm(marker->waker);
        if (atomic_load(&marker->requested) == counter_read(&marker->done)) {
            halt_sleep(halt, marker->waker, next_beat);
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

int64_t marker_clock_offset(const struct marker *marker)
{
    return atomic_load(&marker->clock_offset);
}
