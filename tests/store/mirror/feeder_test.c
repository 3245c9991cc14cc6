/* A feeder and a replica in one thread, on a clock of the test's own. */
#include "dataplane/base/clock.h"
#include "dataplane/message/log_format.h"
#include "store/mirror/feeder.h"
#include "store/mirror/replica.h"
#include "store/queue/queue.h"
#include "tests/store/queue/labelled.h"
#include "tests/support/test.h"

struct rig {
    struct state *states[2];
    struct health *health;
    struct lane *near;
    GPtrArray *far;
    GHashTable *queues;
    struct queue *queue;
    struct cursor *reader;
    struct feeder *feeder;
    struct replica *replica;
    uint64_t now;
};

/* The queue has nothing, and is full with one message. */
static struct rig open_rig(uint64_t start)
{
    struct rig rig = {.health = health_new("mirror", "test"),
                      .near = lane_new("mirror"),
                      .far = g_ptr_array_new(),
                      .queues = g_hash_table_new(g_str_hash, g_str_equal),
                      .now = SECOND};
    struct error error;
    const char *directory = scratch_path("send");
    cr_assert((rig.states[0] = state_open(scratch_path("active"), &error)) != NULL &&
                  (rig.states[1] = state_open(scratch_path("mirror"), &error)) != NULL &&
                  queue_begin_at(directory, &(struct queue_extent){.start = start}, &error),
              "%s", error.text);
    rig.queue = open_queue(directory, 1);
    rig.reader = queue_disk_cursor(rig.queue, "reader", NULL);
    g_hash_table_insert(rig.queues, "send", rig.queue);
    g_ptr_array_add(rig.far, lane_new("mirror"));
    lane_join(rig.near, rig.far->pdata[0]);
    rig.feeder = feeder_new(&(struct feeder_options){"spare", 1, rig.states[0], rig.queues, "",
                                                     rig.near, NULL, rig.health},
                            rig.now);
    rig.replica = replica_new(&(struct replica_options){.state = rig.states[1],
                                                        .configuration = "",
                                                        .lanes = rig.far,
                                                        .health = rig.health,
                                                        .has_no_threads = true});
    return rig;
}

static void close_rig(struct rig *rig)
{
    replica_free(rig->replica);
    feeder_free(rig->feeder);
    queue_close(rig->queue);
    lane_free(rig->near);
    lane_free(rig->far->pdata[0]);
    g_ptr_array_unref(rig->far);
    g_hash_table_unref(rig->queues);
    health_free(rig->health);
    state_close(rig->states[0]);
    state_close(rig->states[1]);
}

static void run_for_a_second(struct rig *rig, bool has_mirror)
{
    for (uint64_t end = rig->now + SECOND; rig->now < end; rig->now += 10 * MILLISECOND) {
        queue_work(rig->queue, rig->now);
        feeder_poll(rig->feeder, true, rig->now, clock_wall());
        if (has_mirror)
            replica_poll(rig->replica, rig->now);
    }
}

static void append_released(struct rig *rig, uint64_t after, uint64_t through)
{
    uint8_t bytes[LOG_HEADER_SIZE];
    log_header_write(&(struct log_header){.incarnation = 1, .after = after, .through = through},
                     bytes);
    appender_append_log(queue_appender(rig->queue),
                        message_new(MESSAGE_LOG, &(struct slice){bytes, sizeof bytes}, 1));
    cursor_release(rig->reader, through);
}

/* After a takeover, capture goes on from a checkpoint that may lie before the queue's start. */
Test(feeder, holds_what_its_mirror_lacks_but_nothing_from_before_the_start_of_the_copy)
{
    struct rig rig = open_rig(256);
    run_for_a_second(&rig, true);
    cr_assert(replica_tenure(rig.replica).is_whole);
    for (uint64_t position = 200; position < 250; position += 10) {
        append_released(&rig, position, position + 10);
        run_for_a_second(&rig, true);
        cr_assert(appender_has_room(queue_appender(rig.queue)), "it holds the message after %u",
                  (unsigned)position);
    }

    append_released(&rig, 250, 260);
    run_for_a_second(&rig, false);
    cr_assert_not(appender_has_room(queue_appender(rig.queue)));
    run_for_a_second(&rig, true);
    cr_assert_eq(replica_position(rig.replica, "send"), 260);
    cr_assert(appender_has_room(queue_appender(rig.queue)));
    close_rig(&rig);
}
