#include "dataplane/base/clock.h"
#include "dataplane/runtime/ring.h"
#include "dataplane/runtime/thread.h"
#include "tests/support/test.h"

static void push_weight(struct ring *ring, size_t weight)
{
    cr_assert(ring_has_room(ring));
    ring_push(ring, (struct ring_entry){g_malloc(1), weight, weight});
}

static uint64_t pop_tag(struct ring *ring)
{
    struct ring_entry entry = *ring_peek(ring);
    ring_pop(ring);
    g_free(entry.item);
    return entry.tag;
}

Test(ring, is_bounded_by_count_and_by_weight)
{
    struct ring *ring = ring_new(4, 100);
    cr_assert_null(ring_peek(ring));
    for (size_t weight = 1; weight <= 4; weight++) {
        cr_assert_eq(ring_half_full(ring), weight > 2);
        push_weight(ring, weight);
    }
    cr_assert_not(ring_has_room(ring));
    for (size_t weight = 1; weight <= 4; weight++)
        cr_assert_eq(pop_tag(ring), weight);
    push_weight(ring, 99);
    cr_assert(ring_half_full(ring));
    push_weight(ring, 5000);
    cr_assert_eq(pop_tag(ring), 99);
    cr_assert_not(ring_has_room(ring));
    ring_free(ring, g_free);
}

Test(ring, a_burst_keeps_the_order_across_the_end_and_frees_its_weight)
{
    struct ring *ring = ring_new(4, 100);
    for (size_t weight = 1; weight <= 3; weight++) {
        push_weight(ring, weight);
        pop_tag(ring);
    }
    for (size_t weight = 40; weight <= 42; weight++)
        push_weight(ring, weight);
    cr_assert_not(ring_has_room(ring));
    struct ring_entry burst[4];
    cr_assert_eq(ring_pop_burst(ring, burst, 2), 2);
    cr_assert_not(ring_half_full(ring));
    cr_assert_eq(ring_pop_burst(ring, burst + 2, 2), 1);
    cr_assert_eq(ring_pop_burst(ring, burst + 3, 1), 0);
    for (size_t index = 0; index < 3; index++) {
        cr_assert_eq(burst[index].tag, 40 + index);
        g_free(burst[index].item);
    }
    ring_free(ring, g_free);
}

Test(ring, an_empty_one_is_never_half_full)
{
    struct ring *ring = ring_new(1, 1);
    cr_assert_not(ring_half_full(ring));
    push_weight(ring, 0);
    cr_assert(ring_half_full(ring));
    ring_free(ring, g_free);
}

enum {
    HANDOVERS = 20000
};

struct handover {
    struct ring *ring;
    struct waker *writer;
};

static bool has_entry(struct ring *ring)
{
    return ring_peek(ring) != NULL;
}

/* Sleeps at once, without spinning, so that a lost wake shows. */
static void await(struct ring *ring, bool (*ready)(struct ring *), struct waker *waker)
{
    while (!ready(ring)) {
        waker_arm(waker);
        if (ready(ring)) {
            waker_disarm(waker);
            return;
        }
        struct rest rest;
        rest_start(&rest, clock_now() + TEST_PATIENCE_SECONDS * SECOND);
        waker_sleep(waker, &rest);
        if (clock_now() >= rest.deadline)
            test_abort("a wake was lost");
    }
}

static void *produce(void *argument)
{
    struct handover *handover = argument;
    for (uint64_t number = 0; number < HANDOVERS; number++) {
        await(handover->ring, ring_has_room, handover->writer);
        ring_push(handover->ring,
                  (struct ring_entry){g_memdup2(&number, sizeof number), number, number % 9});
    }
    return NULL;
}

Test(ring, hands_everything_over_in_order_between_sleeping_threads)
{
    struct handover handover = {ring_new(4, 16), waker_new()};
    struct waker *reader = waker_new();
    ring_set_reader(handover.ring, reader);
    ring_set_writer(handover.ring, handover.writer);
    struct thread producer = {0};
    thread_start(&producer, "producer", produce, &handover);
    for (uint64_t number = 0; number < HANDOVERS; number++) {
        await(handover.ring, has_entry, reader);
        if (*(uint64_t *)ring_peek(handover.ring)->item != number ||
            pop_tag(handover.ring) != number)
            cr_assert_fail("entry %lu is out of order", number);
    }
    thread_join(&producer);
    cr_assert_null(ring_peek(handover.ring));
    ring_free(handover.ring, g_free);
    waker_free(reader);
    waker_free(handover.writer);
}
