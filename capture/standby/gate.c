#include "capture/standby/gate.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"
#include "dataplane/runtime/thread.h"
#include "store/pg/standbys.h"

/* Between looks while somebody waits. It grows with the wait. */
#define LEAST_PAUSE (2 * MILLISECOND)
#define PAUSE_LIMIT (200 * MILLISECOND)
/* For a standby that is new, while the WAL moves. */
#define SEARCH_SPAN SECOND
/* A smart shutdown waits for every connection to end. */
#define IDLE_SPAN (2 * SECOND)
#define COMPLAINT_DELAY (3 * SECOND)
#define AWAIT_PATIENCE (10 * SECOND)

struct gate {
    const struct capture_options *options;
    const struct capture_counters *counters;
    struct problems *problems;
    struct thread thread;
    struct waker *waker;

    /* The limit is of that timeline. It is lowered to 0 before the timeline changes. */
    _Atomic uint32_t timeline;
    _Atomic uint64_t limit;
    atomic_bool is_wanted;
    _Atomic(struct waker *) waiter;

    struct pg *pg;
    struct standbys standbys;
    uint64_t heard; /* Capture's flush position at the last look. */
    uint64_t looked_at;
    uint64_t moved_at;
};

static uint64_t read_limit(struct gate *gate, uint32_t timeline)
{
    bool is_ours = atomic_load(&gate->timeline) == timeline;
    uint64_t limit = atomic_load(&gate->limit);
    return is_ours && atomic_load(&gate->timeline) == timeline ? limit : 0;
}

uint64_t gate_limit(struct gate *gate, uint32_t timeline, uint64_t wanted, struct waker *waker)
{
    if (read_limit(gate, timeline) >= wanted)
        return wanted;
    if (waker != NULL)
        atomic_store(&gate->waiter, waker);
    if (!atomic_exchange(&gate->is_wanted, true))
        waker_wake(gate->waker);
    return MIN(read_limit(gate, timeline), wanted);
}

bool gate_await(struct gate *gate, struct pg *pg, uint64_t position, struct error *error)
{
    g_autofree char *name = pg_value(pg, "SELECT left(pg_walfile_name('0/1'), 8)", NULL, error);
    if (name == NULL)
        return false;
    uint32_t timeline = (uint32_t)g_ascii_strtoull(name, NULL, 16);
    uint64_t deadline = clock_now() + AWAIT_PATIENCE;
    while (gate_limit(gate, timeline, position, NULL) < position) {
        if (atomic_load(&gate->timeline) > timeline)
            return fail(error, ERROR_UNAVAILABLE, "a standby of node %s has been promoted",
                        gate->options->database->node);
        if (clock_now() >= deadline || !halt_pause(gate->options->database->halt, MILLISECOND))
            return fail(error, ERROR_UNAVAILABLE,
                        "the standbys of node %s have not flushed its WAL up to " LSN_FORMAT,
                        gate->options->database->node, LSN_PARTS(position));
    }
    return true;
}

static void publish(struct gate *gate)
{
    const struct standbys *standbys = &gate->standbys;
    if (atomic_load(&gate->timeline) != standbys->timeline) {
        atomic_store(&gate->limit, 0);
        atomic_store(&gate->timeline, standbys->timeline);
    }
    if (atomic_exchange(&gate->limit, standbys->flushed) != standbys->flushed ||
        standbys->flushed >= standbys->current)
        gate->moved_at = clock_now();
}

/* That the source is away is for the engine to say, whose problem is shown first. */
static void look(struct gate *gate)
{
    struct error error;
    gate->heard = counter_read(&gate->counters->flushed);
    gate->looked_at = clock_now();
    if (gate->pg == NULL)
        gate->pg = pg_connect(gate->options->database, PG_MODE_SQL, "standbys", &error);
    if (gate->pg != NULL && standbys_look(&gate->standbys, gate->pg, &error)) {
        publish(gate);
        fail(&error, ERROR_UNAVAILABLE,
             "waits for the standby \"%s\", which has flushed the WAL only up to " LSN_FORMAT
             "; if that will never be promoted, name the others as `promotable`",
             gate->standbys.slowest, LSN_PARTS(gate->standbys.flushed));
    } else {
        g_clear_pointer(&gate->pg, pg_close);
        fail(&error, ERROR_UNAVAILABLE, "cannot ask after the standbys: %s", error.text);
    }
    bool is_stuck = clock_now() - gate->moved_at > COMPLAINT_DELAY &&
                    problems_from(gate->problems, PROBLEM_OF_STAGE).kind == ERROR_NONE;
    problems_set(gate->problems, PROBLEM_OF_GATE, is_stuck ? &error : NULL);
}

static void idle(struct gate *gate)
{
    if (clock_now() - gate->looked_at >= IDLE_SPAN) {
        g_clear_pointer(&gate->pg, pg_close);
        problems_set(gate->problems, PROBLEM_OF_GATE, NULL);
        gate->moved_at = clock_now();
    }
    halt_sleep(gate->options->database->halt, gate->waker, clock_now() + SEARCH_SPAN);
}

/* Whoever still waits asks again when it is woken. */
static void *run(void *argument)
{
    struct gate *gate = argument;
    const struct halt *halt = gate->options->database->halt;
    gate->moved_at = clock_now();
    while (!halt_raised(halt)) {
        waker_arm(gate->waker);
        bool searches = counter_read(&gate->counters->flushed) != gate->heard &&
                        clock_now() - gate->looked_at >= SEARCH_SPAN;
        if (!atomic_exchange(&gate->is_wanted, false) && !searches) {
            idle(gate);
            continue;
        }
        look(gate);
        waker_wake(atomic_load(&gate->waiter));
        halt_pause(halt, CLAMP((clock_now() - gate->moved_at) / 4, LEAST_PAUSE, PAUSE_LIMIT));
    }
    pg_close(gate->pg);
    return NULL;
}

struct gate *gate_new(const struct capture_options *options,
                      const struct capture_counters *counters, struct problems *problems)
{
    struct gate *gate = g_new(struct gate, 1);
    *gate = (struct gate){options, counters, problems, .waker = waker_new(), .is_wanted = true};
    return gate;
}

void gate_start(struct gate *gate)
{
    thread_start(&gate->thread, "capture gate", run, gate);
}

void gate_stop(struct gate *gate)
{
    thread_join(&gate->thread);
}

void gate_free(struct gate *gate)
{
    standbys_clear(&gate->standbys);
    waker_free(gate->waker);
    g_free(gate);
}
