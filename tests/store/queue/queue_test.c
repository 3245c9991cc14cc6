#include "dataplane/base/clock.h"
#include "dataplane/runtime/halt.h"
#include "dataplane/runtime/thread.h"
#include "store/queue/queue.h"
#include "tests/support/test.h"

#define AWAIT(condition)                                                               \
    for (uint64_t end = clock_now() + TEST_PATIENCE_SECONDS * SECOND; !(condition);) { \
        cr_assert(clock_now() < end, "never saw " #condition);                         \
        halt_pause(NULL, MILLISECOND);                                                 \
    }

struct rig {
    struct queue *queue;
    struct appender *appender;
    struct cursor *first;
    struct cursor *second;
};

static struct rig open_rig(uint64_t quota)
{
    struct error error;
    struct rig rig = {
        .queue = queue_open(&(struct queue_options){scratch_path("queue"), "test", quota, NULL},
                            &error)};
    cr_assert_not_null(rig.queue, "%s", error.text);
    rig.appender = queue_appender(rig.queue);
    rig.first = queue_cursor(rig.queue, "first", NULL);
    rig.second = queue_cursor(rig.queue, "second", NULL);
    queue_start(rig.queue);
    cursor_seek(rig.first, 0);
    cursor_seek(rig.second, 0);
    return rig;
}

/* The payload is its label, padded to the size. */
static void put(struct rig *rig, uint64_t label, size_t size, struct log_mark mark)
{
    struct message *message = message_allocate(size);
    memset(message->bytes, 'p', size);
    store_u64(message->bytes, label);
    while (!appender_has_room(rig->appender))
        halt_pause(NULL, 100 * MICROSECOND);
    rig->appender->operations->append(rig->appender, message, mark);
}

static void put_whole(struct rig *rig, uint64_t position, size_t size)
{
    put(rig, position, size, (struct log_mark){position, true, true});
}

/* 0 if there is nothing now. */
static uint64_t try_get(struct cursor *cursor)
{
    g_autoptr(message_handle) message = NULL;
    struct error error;
    cr_assert(cursor_next(cursor, &message, &error), "%s", error.text);
    return message != NULL ? load_u64(message->bytes) : 0;
}

static uint64_t get(struct cursor *cursor)
{
    uint64_t label = 0;
    AWAIT((label = try_get(cursor)) != 0)
    return label;
}

Test(queue, a_message_is_readable_before_it_is_on_disk)
{
    struct error error;
    struct rig rig = {
        .queue = queue_open(&(struct queue_options){scratch_path("queue"), "test", 1 << 20, NULL},
                            &error)};
    rig.appender = queue_appender(rig.queue);
    rig.first = queue_cursor(rig.queue, "first", NULL);
    cursor_seek(rig.first, 0);
    put_whole(&rig, 5, 100);
    cr_assert_eq(try_get(rig.first), 5);
    cr_assert_eq(appender_durable_position(rig.appender), 0);
    queue_start(rig.queue);
    AWAIT(appender_durable_position(rig.appender) == 5)
    queue_close(rig.queue);
}

static void *write_many(void *rig)
{
    for (uint64_t position = 1; position <= 40000; position++)
        put_whole(rig, position, position % 50 == 0 ? 100000 : 64);
    return NULL;
}

Test(queue, live_and_lagging_cursors_see_everything_once_and_in_order)
{
    struct rig rig = open_rig(UINT64_MAX);
    struct thread writer;
    thread_start(&writer, "writer", write_many, &rig);
    for (uint64_t position = 1; position <= 40000; position++)
        cr_assert_eq(get(rig.first), position);
    thread_join(&writer);
    /* Its ring overflowed long ago, so it goes from the live path to disk, and back. */
    for (uint64_t position = 1; position <= 40000; position++)
        cr_assert_eq(get(rig.second), position);
    put_whole(&rig, 40001, 64);
    cr_assert_eq(try_get(rig.second), 40001);
    cr_assert_eq(try_get(rig.second), 0);
    queue_close(rig.queue);
}

Test(queue, only_what_every_cursor_has_released_is_deleted_even_across_a_restart)
{
    struct rig rig = open_rig(UINT64_MAX);
    for (uint64_t position = 10; position <= 100; position += 10)
        put_whole(&rig, position, 1000);
    cursor_release(rig.first, 80);
    cursor_release(rig.second, 35);
    AWAIT(queue_report(rig.queue).messages == 7)
    cr_assert_eq(queue_report(rig.queue).bytes, 7000);
    queue_close(rig.queue);

    rig = open_rig(UINT64_MAX);
    cr_assert_eq(appender_position(rig.appender), 100);
    cr_assert_eq(get(rig.second), 40);
    cursor_seek(rig.second, 75);
    cr_assert_eq(get(rig.second), 80);
    cursor_release(rig.second, 100);
    AWAIT(queue_report(rig.queue).messages == 2)
    cursor_release(rig.first, 100);
    AWAIT(queue_report(rig.queue).messages == 0)
    queue_close(rig.queue);

    rig = open_rig(UINT64_MAX);
    cr_assert_eq(appender_position(rig.appender), 100, "an empty queue still knows where it ends");
    queue_close(rig.queue);
}

Test(queue, small_messages_that_share_a_value_are_sought_and_deleted_one_by_one)
{
    struct rig rig = open_rig(UINT64_MAX);
    for (uint64_t position = 1; position <= 3000; position++)
        put_whole(&rig, position, 10 + position % 7 * 20);
    queue_close(rig.queue);

    rig = open_rig(UINT64_MAX);
    uint64_t bytes = queue_report(rig.queue).bytes;
    for (uint64_t released = 0, step = 1; released + step < 3000; step *= 3) {
        for (uint64_t count = 0; count < step; count++)
            bytes -= 10 + ++released % 7 * 20;
        cursor_release(rig.first, released);
        cursor_release(rig.second, released);
        AWAIT(queue_report(rig.queue).messages == 3000 - released)
        cr_assert_eq(queue_report(rig.queue).bytes, bytes);
        cursor_seek(rig.first, released + 5);
        cr_assert_eq(try_get(rig.first), released + 6);
        cursor_seek(rig.first, 0);
        cr_assert_eq(try_get(rig.first), released + 1);
    }
    queue_close(rig.queue);
}

Test(queue, unfinished_pieces_are_discarded)
{
    struct rig rig = open_rig(UINT64_MAX);
    put_whole(&rig, 10, 100);
    put(&rig, 901, 100, (struct log_mark){90, true, false});
    put(&rig, 902, 100, (struct log_mark){90, false, false});
    put_whole(&rig, 50, 100);
    put(&rig, 903, 100, (struct log_mark){90, true, false});
    cr_assert_eq(appender_position(rig.appender), 50);
    queue_close(rig.queue);

    rig = open_rig(UINT64_MAX);
    cr_assert_eq(get(rig.first), 10);
    cr_assert_eq(get(rig.first), 50);
    cr_assert_eq(try_get(rig.first), 0);
    cr_assert_eq(queue_report(rig.queue).messages, 2);
    queue_close(rig.queue);
}

Test(queue, the_quota_pushes_back_but_never_against_the_oldest_transaction)
{
    struct rig rig = open_rig(10000);
    for (int piece = 0; piece < 30; piece++)
        put(&rig, 1, 1000, (struct log_mark){10, piece == 0, piece == 29});
    cr_assert_not(appender_has_room(rig.appender));
    cr_assert(queue_report(rig.queue).full);
    cursor_release(rig.first, 10);
    AWAIT(appender_durable_position(rig.appender) == 10)
    cr_assert_not(appender_has_room(rig.appender));
    cursor_release(rig.second, 10);
    AWAIT(appender_has_room(rig.appender))
    queue_close(rig.queue);
}

Test(queue, what_was_called_durable_survives_a_kill)
{
    for (unsigned round = 0; round < 4; round++) {
        struct child *writer =
            child_start(.arguments = STRINGS(QUEUE_WRITER, scratch_path("queue")));
        cr_assert(child_await_text(writer, "\n", TEST_PATIENCE_SECONDS));
        halt_pause(NULL, round * 17 * MILLISECOND);
        child_kill(writer);
        g_auto(GStrv) lines = g_strsplit(child_output(writer), "\n", -1);
        cr_assert_geq(g_strv_length(lines), 2, "%s", child_errors(writer));
        uint64_t promised = g_ascii_strtoull(lines[g_strv_length(lines) - 2], NULL, 10);
        cr_assert_gt(promised, 0);

        struct rig rig = open_rig(UINT64_MAX);
        cr_assert_geq(appender_position(rig.appender), promised);
        promised = appender_position(rig.appender);
        for (uint64_t position = 1; position <= promised; position++)
            cr_assert_eq(try_get(rig.first), position);
        queue_close(rig.queue);
    }
}

Test(queue, a_flipped_bit_is_reported_and_never_returned)
{
    struct rig rig = open_rig(UINT64_MAX);
    for (uint64_t position = 1; position <= 9; position++)
        put_whole(&rig, position, position == 7 ? 50000 : 100);
    queue_close(rig.queue);

    const char *path = scratch_path("queue/data.mdb");
    g_autofree char *bytes = NULL;
    gsize size = 0;
    cr_assert(g_file_get_contents(path, &bytes, &size, NULL));
    g_autofree char *run = g_strnfill(1000, 'p');
    char *inside = memmem(bytes, size, run, strlen(run));
    cr_assert_not_null(inside);
    inside[500] ^= 1;
    cr_assert(g_file_set_contents(path, bytes, (gssize)size, NULL));

    rig = open_rig(UINT64_MAX);
    struct message *message = NULL;
    struct error error;
    while (cursor_next(rig.first, &message, &error)) {
        cr_assert_not_null(message);
        cr_assert_lt(load_u64(message->bytes), 7);
        message_release(message);
    }
    assert_contains(error.text, "fails its checksum");
    queue_close(rig.queue);
}
