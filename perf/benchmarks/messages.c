/* One producer and one consumer pass persistent messages through one queue, at the same time. A run
 * is timed until the consumer has had them all, whole and in order. The brokers take turns. */
#include <glib.h>

#include "dataplane/base/bytes.h"
#include "perf/benchmarks/benchmark.h"
#include "perf/contenders/courier.h"
#include "perf/harness/process.h"
#include "tests/support/settings.h"

enum {
    GOAL = 5,
    QUICK_DIVISOR = 20
};

/* Each is about a few seconds of work for the slower broker. */
static const struct haul hauls[] = {{4000, 1}, {60000, 100}, {100000, COURIER_WINDOW_LIMIT}};

/* Noise, so that nothing gains by compressing it. */
static const uint8_t *filler(void)
{
    static uint8_t bytes[COURIER_MESSAGE_SIZE];
    static gsize is_made;
    if (g_once_init_enter(&is_made)) {
        g_autoptr(GRand) random = g_rand_new_with_seed(1);
        for (size_t index = 0; index < sizeof bytes; index++)
            bytes[index] = (uint8_t)g_rand_int(random);
        g_once_init_leave(&is_made, 1);
    }
    return bytes;
}

void courier_fill(uint8_t *body, uint64_t number)
{
    memcpy(body, filler(), COURIER_MESSAGE_SIZE);
    store_u64(body, number);
}

void courier_check(const void *body, size_t size, uint64_t number)
{
    const uint8_t *bytes = body;
    if (size != COURIER_MESSAGE_SIZE || load_u64(bytes) != number ||
        memcmp(bytes + sizeof number, filler() + sizeof number, size - sizeof number) != 0)
        test_abort("message %" G_GUINT64_FORMAT " did not come whole and in its turn", number);
}

struct turn {
    const struct courier *courier;
    struct haul haul;
};

static void *produce(void *turn)
{
    ((struct turn *)turn)->courier->produce(((struct turn *)turn)->haul);
    return NULL;
}

static double take_turn(struct turn turn, pid_t broker)
{
    double before = process_family_seconds(broker);
    g_autoptr(GTimer) timer = g_timer_new();
    GThread *producer = g_thread_new("producer", produce, &turn);
    turn.courier->consume(turn.haul);
    g_thread_join(producer);
    double seconds = g_timer_elapsed(timer, NULL);
    report_progress("  %-8s %6.2f s; processor %.2f", turn.courier->name, seconds,
                    process_family_seconds(broker) - before);
    return (double)turn.haul.count / seconds;
}

static void report_rates(const struct run *run, unsigned window, const struct samples *rates,
                         unsigned count)
{
    struct figure ours = median_figure(&rates[0], "messages/s", 0);
    report_add(run->report, ours, "messages, window of %u: Tailrace", window);
    if (count == 1)
        return;
    struct figure theirs = median_figure(&rates[1], "messages/s", 0);
    report_add(run->report, theirs, "messages, window of %u: RabbitMQ", window);
    report_add(run->report, with_goal(ratio_figure(ours.value, theirs.value), GOAL_OVER, GOAL),
               "messages, window of %u: Tailrace over RabbitMQ", window);
}

void benchmark_messages(const struct run *run)
{
    const struct courier *const couriers[] = {&tailrace_courier, &rabbitmq_courier};
    unsigned count = run->alone || !rabbitmq_is_installed() ? 1 : 2;
    if (!run->alone && count == 1)
        report_note(run->report, "RabbitMQ is not installed; run deploy/install --benchmarks");
    pid_t brokers[G_N_ELEMENTS(couriers)] = {0};
    for (unsigned index = 0; index < count; index++)
        brokers[index] = couriers[index]->start();
    for (const struct haul *model = hauls; model < hauls + G_N_ELEMENTS(hauls); model++) {
        struct haul haul = {model->count / (run->quick ? QUICK_DIVISOR : 1), model->window};
        struct samples rates[G_N_ELEMENTS(couriers)] = {0};
        report_progress("messages, window of %u (%" G_GUINT64_FORMAT ")", haul.window, haul.count);
        for (unsigned turn = 0; turn < run->rounds * count; turn++) {
            unsigned index = (turn + turn / count) % count;
            samples_add(&rates[index],
                        take_turn((struct turn){couriers[index], haul}, brokers[index]));
        }
        report_rates(run, haul.window, rates, count);
    }
    for (unsigned index = 0; index < count; index++)
        couriers[index]->stop();
}
