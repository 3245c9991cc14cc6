#include "dataplane/runtime/runner.h"

#include <glib.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/prctl.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/counter.h"
#include "dataplane/runtime/thread.h"

/* Long enough to catch a reply from a neighbouring thread, and short enough to leave a shared
 * core to the databases. */
#define SPIN_SPAN (5 * MICROSECOND)

struct runner {
    char *name;
    int core;
    GArray *stages;
    struct waker *waker;
    struct thread thread;
    atomic_bool stopping;
    uint64_t born;
    struct counter turned_at;
    struct counter busy;
};

struct runner *runner_new(const char *name, int core)
{
    struct runner *runner = g_new0(struct runner, 1);
    runner->name = g_strdup(name);
    runner->core = core;
    runner->born = clock_now();
    runner->stages = g_array_new(FALSE, FALSE, sizeof(struct stage));
    runner->waker = waker_new();
    return runner;
}

struct waker *runner_waker(struct runner *runner)
{
    return runner->waker;
}

void runner_add(struct runner *runner, struct stage stage)
{
    g_array_append_val(runner->stages, stage);
}

static unsigned poll_stages(struct runner *runner, uint64_t now)
{
    unsigned work = 0;
    for (unsigned index = 0; index < runner->stages->len; index++) {
        const struct stage *stage = &g_array_index(runner->stages, struct stage, index);
        work += stage->poll(stage->self, now);
    }
    return work;
}

static void sleep_if_idle(struct runner *runner, uint64_t now)
{
    waker_arm(runner->waker);
    if (poll_stages(runner, now) > 0 || atomic_load(&runner->stopping)) {
        waker_disarm(runner->waker);
        return;
    }
    struct rest rest;
    rest_start(&rest, NEVER);
    for (unsigned index = 0; index < runner->stages->len; index++) {
        const struct stage *stage = &g_array_index(runner->stages, struct stage, index);
        if (stage->rest != NULL)
            stage->rest(stage->self, now, &rest);
    }
    waker_sleep(runner->waker, &rest);
}

static void *run(void *argument)
{
    struct runner *runner = argument;
    /* The default slack of 50 µs would double the short sleeps of a polled port. */
    prctl(PR_SET_TIMERSLACK, 5 * MICROSECOND);
    uint64_t last_work = 0;
    bool has_worked = false;
    while (!atomic_load_explicit(&runner->stopping, memory_order_relaxed)) {
        uint64_t now = clock_now();
        if (has_worked)
            counter_add(&runner->busy, now - last_work);
        counter_set(&runner->turned_at, now);
        has_worked = poll_stages(runner, now) > 0;
        if (has_worked)
            last_work = now;
        else if (runner->core == RUNNER_UNPINNED && now - last_work >= SPIN_SPAN)
            sleep_if_idle(runner, now);
    }
    return NULL;
}

bool runner_start(struct runner *runner, struct error *error)
{
    if (runner->stages->len == 0)
        return true;
    thread_start(&runner->thread, runner->name, run, runner);
    if (runner->core == RUNNER_UNPINNED)
        return true;
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET((size_t)runner->core, &cores);
    if (pthread_setaffinity_np(runner->thread.handle, sizeof cores, &cores) == 0)
        return true;
    runner_stop(runner);
    return fail(error, ERROR_USAGE,
                "core %d is not available to this process; change `cores` to some that `lscpu` "
                "lists and that its cpuset allows",
                runner->core);
}

void runner_stop(struct runner *runner)
{
    atomic_store(&runner->stopping, true);
    waker_wake(runner->waker);
    thread_join(&runner->thread);
}

void runner_free(struct runner *runner)
{
    if (runner == NULL)
        return;
    runner_stop(runner);
    g_array_unref(runner->stages);
    waker_free(runner->waker);
    g_free(runner->name);
    g_free(runner);
}

uint64_t runner_idle_span(const struct runner *runner)
{
    uint64_t busy = counter_read(&runner->busy);
    return clock_now() - runner->born - busy;
}

bool runner_has_turned(const struct runner *runner, uint64_t since)
{
    return runner->stages->len == 0 || counter_read(&runner->turned_at) >= since;
}
