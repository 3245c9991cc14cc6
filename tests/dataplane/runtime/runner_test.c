#include <sched.h>
#include <sys/eventfd.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/counter.h"
#include "dataplane/runtime/halt.h"
#include "dataplane/runtime/health.h"
#include "dataplane/runtime/runner.h"
#include "dataplane/runtime/thread.h"
#include "tests/support/test.h"

/* A stage that counts each of the three things that can end a sleep. */
struct probe {
    struct counter polls;
    struct counter rests;
    struct counter asked;
    struct counter answered;
    struct counter reads;
    struct counter alarms;
    int descriptor;
    uint64_t deadline;
};

static unsigned poll_probe(void *self, uint64_t now)
{
    struct probe *probe = self;
    counter_add(&probe->polls, 1);
    eventfd_t ignored;
    if (counter_read(&probe->asked) > counter_read(&probe->answered)) {
        counter_add(&probe->answered, 1);
    } else if (eventfd_read(probe->descriptor, &ignored) == 0) {
        counter_add(&probe->reads, 1);
        probe->deadline = now + 5 * MILLISECOND;
    } else if (now >= probe->deadline) {
        counter_add(&probe->alarms, 1);
        probe->deadline = NEVER;
    } else {
        return 0;
    }
    return 1;
}

static void rest_probe(void *self, uint64_t now, struct rest *rest)
{
    (void)now;
    struct probe *probe = self;
    rest_watch(rest, probe->descriptor, POLLIN);
    rest_no_later_than(rest, probe->deadline);
    counter_add(&probe->rests, 1);
}

static struct runner *probe_runner(struct probe *probe, int core)
{
    *probe = (struct probe){.descriptor = eventfd(0, EFD_NONBLOCK), .deadline = NEVER};
    struct runner *runner = runner_new("a name longer than a thread's", core);
    runner_add(runner, (struct stage){probe, poll_probe, rest_probe});
    return runner;
}

static void await_count(const struct counter *counter, uint64_t count)
{
    uint64_t deadline = clock_now() + TEST_PATIENCE_SECONDS * SECOND;
    while (counter_read(counter) < count) {
        if (clock_now() > deadline)
            cr_assert_fail("the count never reached %lu", count);
        g_usleep(20);
    }
}

Test(runner, sleeps_until_a_wake_a_descriptor_or_a_deadline)
{
    struct probe probe;
    struct runner *runner = probe_runner(&probe, RUNNER_UNPINNED);
    struct error error;
    cr_assert(runner_start(runner, &error));
    await_count(&probe.rests, 1);
    uint64_t polls = counter_read(&probe.polls);
    g_usleep(20000);
    cr_assert_eq(counter_read(&probe.polls), polls, "it polls with nothing to do");

    for (uint64_t round = 1; round <= 500; round++) {
        counter_set(&probe.asked, round);
        waker_wake(runner_waker(runner));
        await_count(&probe.answered, round);
    }
    g_usleep(5000);
    eventfd_write(probe.descriptor, 1);
    await_count(&probe.reads, 1);
    await_count(&probe.alarms, 1);
    runner_free(runner);
}

static unsigned note_cores(void *self, uint64_t now)
{
    (void)now;
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    counter_set(self, CPU_COUNT(&cores) == 1 ? (uint64_t)sched_getcpu() + 1 : 0);
    return 0;
}

Test(runner, spins_on_its_core_when_pinned)
{
    int core = sched_getcpu();
    struct probe probe;
    struct counter core_plus_one = {0};
    struct runner *runner = probe_runner(&probe, core);
    runner_add(runner, (struct stage){&core_plus_one, note_cores, NULL});
    struct error error;
    cr_assert(runner_start(runner, &error));
    await_count(&probe.polls, counter_read(&probe.polls) + 1000);
    runner_free(runner);
    cr_assert_eq(counter_read(&probe.rests), 0);
    cr_assert_eq(counter_read(&core_plus_one), (uint64_t)core + 1);
}

Test(runner, refuses_a_core_that_is_not_there)
{
    struct probe probe;
    struct runner *runner = probe_runner(&probe, 100000);
    struct error error;
    cr_assert_not(runner_start(runner, &error));
    cr_assert_eq(error.kind, ERROR_USAGE);
    assert_contains(error.text, "core 100000");
    runner_free(runner);
}

Test(rest, descriptors_past_its_room_are_polled_by_timer)
{
    struct rest rest;
    rest_start(&rest, NEVER);
    for (int descriptor = 0; descriptor < REST_DESCRIPTOR_LIMIT - 1; descriptor++)
        rest_watch(&rest, descriptor, POLLIN);
    cr_assert_eq(rest.deadline, NEVER);
    rest_watch(&rest, 0, POLLIN);
    cr_assert_eq(rest.count, REST_DESCRIPTOR_LIMIT - 1);
    cr_assert_leq(rest.deadline, clock_now() + MILLISECOND);
}

static void *pause_long(void *halt)
{
    halt_pause(halt, 3600 * SECOND);
    return NULL;
}

Test(halt, ends_every_pause_and_stays_raised)
{
    struct halt *halt = halt_new();
    cr_assert(halt_pause(halt, MICROSECOND));
    cr_assert(halt_pause(NULL, MICROSECOND));
    struct thread sleepers[2] = {0};
    for (size_t index = 0; index < G_N_ELEMENTS(sleepers); index++)
        thread_start(&sleepers[index], "sleeper", pause_long, halt);
    halt_raise(halt);
    for (size_t index = 0; index < G_N_ELEMENTS(sleepers); index++)
        thread_join(&sleepers[index]);
    cr_assert(halt_raised(halt));
    cr_assert_not(halt_pause(halt, 3600 * SECOND));
    halt_free(halt);
}

Test(health, holds_the_latest_problem_until_it_is_cleared)
{
    struct health *health = health_new("test", "east capture");
    struct error problem;
    cr_assert_not(health_read(health, &problem));
    health_set(health, &(struct error){ERROR_UNAVAILABLE, "away"});
    health_set(health, &(struct error){ERROR_OPERATOR, "broken"});
    cr_assert(health_read(health, &problem));
    cr_assert_eq(problem.kind, ERROR_OPERATOR);
    cr_assert_str_eq(problem.text, "broken");
    health_clear(health);
    cr_assert_not(health_read(health, &problem));
    health_free(health);
}
