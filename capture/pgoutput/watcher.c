#include "capture/pgoutput/watcher.h"

#include "capture/pgoutput/look.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"
#include "dataplane/runtime/thread.h"
#include "store/control/marker.h"

/* With very many tables the looks are rarer, so that they take a small share of the time. */
#define LOOK_SPAN SECOND
#define LOOK_COST_FACTOR 20
/* While a statement waits for its lock, the application's own wait behind it. */
#define LOCK_PAUSE (2 * SECOND)
/* For any other fault: well within the time that `wait` allows for one that was just mended. */
#define FAULT_PAUSE (300 * MILLISECOND)
#define FAULT_COST_FACTOR 4
/* A commit is flushed a moment before it is visible, or much longer with a synchronous standby. */
#define REPEAT_PAUSE (2 * MILLISECOND)
/* A smart shutdown waits for every SQL connection to end, so none is kept while the WAL stands
 * still. */
#define IDLE_SPAN (3 * SECOND)

struct watcher {
    const struct capture_options *options;
    struct problems *problems;
    struct waker *follower;
    struct thread thread;
    struct waker *waker;

    _Atomic uint64_t requested;
    atomic_bool stirred;
    atomic_bool forbids;
    atomic_bool has_view;
    struct counter flushed;
    pthread_mutex_t lock; /* For the rest of this group. */
    uint64_t served;
    struct error outcome;
    char *snapshot;
    GBytes *view;
    uint64_t view_position;

    struct pg *pg;
    struct look look;
    GBytes *marked; /* The last view whose marker is known to have committed. */
    uint64_t look_at;
    uint64_t mend_at;
    uint64_t idle_at;
};

/* The view is handed over before its marker commits, so that the stream cannot pass it unawares.
 * A load that the view causes waits for that commit, and so makes the notices there old news. */
static bool hand_over_view(struct watcher *watcher, struct error *error)
{
    GBytes *view = watcher->look.view;
    if (watcher->marked != NULL &&
        (watcher->marked == view || g_bytes_equal(watcher->marked, view)))
        return true;
    g_clear_pointer(&watcher->marked, g_bytes_unref);
    g_autofree char *position =
        pg_run(watcher->pg, "BEGIN", NULL, error)
            ? pg_value(watcher->pg, MARKER_EMIT_SQL, PG_ARGUMENTS(MARKER_WAIT), error)
            : NULL;
    if (position == NULL)
        return false;
    pthread_mutex_lock(&watcher->lock);
    g_bytes_unref(watcher->view);
    watcher->view = g_bytes_ref(view);
    watcher->view_position = lsn_parse(position);
    atomic_store(&watcher->has_view, true);
    pthread_mutex_unlock(&watcher->lock);
    if (!pg_run(watcher->pg, "COMMIT", NULL, error))
        return false;
    watcher->marked = g_bytes_ref(view);
    return true;
}

static bool look(struct watcher *watcher, struct error *error)
{
    const struct capture_options *options = watcher->options;
    if (watcher->pg == NULL &&
        (watcher->pg = pg_connect(options->database, PG_MODE_SQL, "capture", error)) == NULL)
        return false;
    uint64_t start = clock_now();
    bool mend = start >= watcher->mend_at;
    g_autofree char *flushed =
        pg_value(watcher->pg, "SELECT pg_current_wal_flush_lsn()", NULL, error);
    if (flushed == NULL || !look_again(&watcher->look, watcher->pg, options, mend, error))
        return false;
    uint64_t now = clock_now();
    if (lsn_parse(flushed) != counter_read(&watcher->flushed))
        watcher->idle_at = now + IDLE_SPAN;
    counter_set(&watcher->flushed, lsn_parse(flushed));
    bool locked_out =
        watcher->look.needs_mending && watcher->look.failure.kind == ERROR_UNAVAILABLE;
    if (mend && watcher->look.fault.kind != ERROR_NONE)
        watcher->mend_at =
            now + (locked_out ? LOCK_PAUSE : MAX(FAULT_PAUSE, FAULT_COST_FACTOR * (now - start)));
    return hand_over_view(watcher, error);
}

static void report(struct watcher *watcher, uint64_t ticket, bool looked,
                   const struct error *outcome)
{
    bool fine = outcome->kind == ERROR_NONE;
    if (looked)
        problems_set(watcher->problems, PROBLEM_OF_TABLES, fine ? NULL : outcome);
    problems_set(watcher->problems, PROBLEM_OF_KEEPER, looked ? NULL : outcome);
    atomic_store(&watcher->forbids, !looked && outcome->kind != ERROR_UNAVAILABLE);
    pthread_mutex_lock(&watcher->lock);
    watcher->outcome = *outcome;
    /* A table that still waits to be mended gets its turn before anybody hears that all is well. */
    if (!fine || !watcher->look.needs_mending)
        watcher->served = ticket;
    if (looked) {
        g_free(watcher->snapshot);
        watcher->snapshot = g_strdup(watcher->look.snapshot);
    }
    pthread_mutex_unlock(&watcher->lock);
    waker_wake(watcher->follower);
    waker_wake(watcher->options->waker);
}

static void serve(struct watcher *watcher)
{
    const struct halt *halt = watcher->options->database->halt;
    uint64_t ticket = atomic_load(&watcher->requested);
    uint64_t start = clock_now();
    atomic_store(&watcher->stirred, false);
    struct error error;
    bool looked = look(watcher, &error);
    if (halt_raised(halt))
        return;
    report(watcher, ticket, looked, looked ? &watcher->look.fault : &error);
    watcher->look_at = start + MAX(LOOK_SPAN, LOOK_COST_FACTOR * (clock_now() - start));
    if (!looked || watcher->look.needs_mending || watcher->look.fault.kind != ERROR_NONE) {
        watcher->look_at = looked ? watcher->mend_at : 0;
        atomic_store(&watcher->stirred, true);
    }
    if (looked) {
        halt_pause(halt, REPEAT_PAUSE);
        return;
    }
    g_clear_pointer(&watcher->pg, pg_close);
    halt_pause(halt, problem_pause(error.kind));
}

static void *watch(void *argument)
{
    struct watcher *watcher = argument;
    const struct halt *halt = watcher->options->database->halt;
    while (!halt_raised(halt)) {
        waker_arm(watcher->waker);
        if (clock_now() >= watcher->idle_at)
            g_clear_pointer(&watcher->pg, pg_close);
        uint64_t due = atomic_load(&watcher->stirred) ? watcher->look_at : NEVER;
        if (atomic_load(&watcher->requested) != watcher->served || clock_now() >= due) {
            serve(watcher);
            continue;
        }
        halt_sleep(halt, watcher->waker, MIN(due, watcher->pg != NULL ? watcher->idle_at : NEVER));
    }
    g_clear_pointer(&watcher->pg, pg_close);
    return NULL;
}

struct watcher *watcher_start(const struct engine_context *context, struct waker *follower)
{
    struct watcher *watcher = g_new0(struct watcher, 1);
    watcher->options = context->options;
    watcher->problems = context->problems;
    watcher->follower = follower;
    watcher->waker = waker_new();
    atomic_init(&watcher->requested, 1);
    pthread_mutex_init(&watcher->lock, NULL);
    thread_start(&watcher->thread, "catalog watcher", watch, watcher);
    return watcher;
}

void watcher_free(struct watcher *watcher)
{
    thread_join(&watcher->thread);
    pthread_mutex_destroy(&watcher->lock);
    look_clear(&watcher->look);
    g_bytes_unref(watcher->marked);
    g_bytes_unref(watcher->view);
    g_free(watcher->snapshot);
    waker_free(watcher->waker);
    g_free(watcher);
}

void watcher_stir(struct watcher *watcher)
{
    if (!atomic_load(&watcher->stirred) && !atomic_exchange(&watcher->stirred, true))
        waker_wake(watcher->waker);
}

static uint64_t request_look(struct watcher *watcher)
{
    uint64_t ticket = atomic_fetch_add(&watcher->requested, 1) + 1;
    waker_wake(watcher->waker);
    return ticket;
}

GBytes *watcher_take_view(struct watcher *watcher, uint64_t *position)
{
    if (!atomic_load(&watcher->has_view))
        return NULL;
    pthread_mutex_lock(&watcher->lock);
    GBytes *view = g_steal_pointer(&watcher->view);
    *position = watcher->view_position;
    atomic_store(&watcher->has_view, false);
    pthread_mutex_unlock(&watcher->lock);
    return view;
}

bool watcher_has_seen(struct watcher *watcher, uint32_t xid)
{
    pthread_mutex_lock(&watcher->lock);
    bool seen = watcher->snapshot != NULL && snapshot_text_sees(watcher->snapshot, xid);
    bool busy = watcher->served != atomic_load(&watcher->requested);
    pthread_mutex_unlock(&watcher->lock);
    if (!seen && !busy)
        request_look(watcher);
    return seen;
}

bool watcher_forbids(struct watcher *watcher)
{
    return atomic_load(&watcher->forbids);
}

uint64_t watcher_flushed(const struct watcher *watcher)
{
    return counter_read(&watcher->flushed);
}

bool watcher_catch_up(struct watcher *watcher, struct error *error)
{
    uint64_t ticket = request_look(watcher);
    while (halt_pause(watcher->options->database->halt, MILLISECOND)) {
        pthread_mutex_lock(&watcher->lock);
        bool served = watcher->served >= ticket;
        *error = watcher->outcome;
        pthread_mutex_unlock(&watcher->lock);
        if (served)
            return error->kind == ERROR_NONE;
    }
    return fail(error, ERROR_UNAVAILABLE, "stopping");
}
