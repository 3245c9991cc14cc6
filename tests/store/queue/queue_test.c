#include "dataplane/base/clock.h"
#include "dataplane/runtime/halt.h"
#include "dataplane/runtime/thread.h"
#include "store/queue/queue.h"
#include "tests/store/queue/labelled.h"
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
    struct rig rig = {.queue = open_queue(scratch_path("queue"), quota)};
    rig.appender = queue_appender(rig.queue);
    rig.first = queue_cursor(rig.queue, "first", NULL);
    rig.second = queue_cursor(rig.queue, "second", NULL);
    queue_start(rig.queue);
    cursor_seek(rig.first, 0);
    cursor_seek(rig.second, 0);
    return rig;
}

static void put_whole(struct rig *rig, uint64_t position, size_t size)
{
    append_labelled(rig->appender, position, size, (struct log_mark){position, true, true});
}

/* 0 if there is nothing now. */
static uint64_t try_get(struct cursor *cursor)
{
    g_autoptr(message_handle) message = cursor_next(cursor);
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
    struct rig rig = {.queue = open_queue(scratch_path("queue"), 1 << 20)};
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

static bool note_label(void *last, struct message *message)
{
    *(uint64_t *)last = load_u64(message->bytes);
    return true;
}

Test(queue, a_walk_finds_what_a_reader_has_just_seen)
{
    struct rig rig = open_rig(1 << 20);
    struct error error;
    for (uint64_t position = 1; position <= 5; position++) {
        uint64_t last = 0;
        put_whole(&rig, position, 100);
        cr_assert(
            queue_browse(rig.queue, 0, &(struct queue_visitor){note_label, NULL, &last}, &error));
        cr_assert_eq(last, position);
    }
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
    cursor_seek(rig.second, 35);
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

Test(queue, small_messages_that_share_a_value_are_sought_and_released_one_by_one)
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
        cr_assert_eq(try_get(rig.first), cursor_lacks(rig.first) + 1);
        cr_assert_leq(cursor_lacks(rig.first), released);
    }
    queue_close(rig.queue);
}

Test(queue, unfinished_pieces_are_discarded)
{
    struct rig rig = open_rig(UINT64_MAX);
    put_whole(&rig, 10, 100);
    append_labelled(rig.appender, 901, 100, (struct log_mark){90, true, false});
    append_labelled(rig.appender, 902, 100, (struct log_mark){90, false, false});
    put_whole(&rig, 50, 100);
    append_labelled(rig.appender, 903, 100, (struct log_mark){90, true, false});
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
        append_labelled(rig.appender, 1, 1000, (struct log_mark){10, piece == 0, piece == 29});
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

/* ---- Retaining ---- */

enum {
    LARGE = 50000 /* Too large to share a value with another. */
};

static void release_both(struct rig *rig, uint64_t position)
{
    cursor_release(rig->first, position);
    cursor_release(rig->second, position);
    AWAIT(queue_report(rig->queue).released == position)
}

static void put_large(struct rig *rig, uint64_t first, uint64_t last)
{
    for (uint64_t position = first; position <= last; position++)
        put_whole(rig, position, LARGE);
    AWAIT(appender_durable_position(rig->appender) == last)
}

Test(queue, released_messages_are_retained_until_their_time_is_up)
{
    struct rig rig = open_rig(UINT64_MAX);
    queue_set_retain(rig.queue, 3600 * SECOND);
    put_large(&rig, 1, 9);
    release_both(&rig, 9);
    cr_assert_eq(queue_report(rig.queue).messages, 0);
    cr_assert_eq(queue_report(rig.queue).retained_bytes, 9 * LARGE);
    cursor_seek(rig.first, 2);
    cr_assert_eq(get(rig.first), 3);
    release_both(&rig, 4);
    cr_assert_eq(queue_report(rig.queue).messages, 5, "a release can be taken back");
    queue_set_retain(rig.queue, MILLISECOND);
    AWAIT(queue_report(rig.queue).retained_bytes == 0)
    cursor_seek(rig.first, 0);
    cr_assert_eq(get(rig.first), 5);
    cr_assert_eq(cursor_lacks(rig.first), 4);
    queue_close(rig.queue);
}

Test(queue, retained_messages_give_way_to_new_ones_and_the_quota_changes_live)
{
    struct rig rig = open_rig((uint64_t)10 * LARGE);
    queue_set_retain(rig.queue, 3600 * SECOND);
    for (uint64_t position = 1; position <= 30; position += 5) {
        put_large(&rig, position, position + 4);
        release_both(&rig, position + 4);
    }
    cr_assert_geq(queue_report(rig.queue).retained_bytes, 5 * LARGE);
    put_large(&rig, 31, 40);
    cr_assert_not(appender_has_room(rig.appender));
    struct error problem;
    AWAIT(health_read(queue_health(rig.queue), &problem))
    assert_contains(problem.text, "tailrace set queue_limit");
    queue_set_quota(rig.queue, (uint64_t)20 * LARGE);
    cr_assert(appender_has_room(rig.appender));
    AWAIT(!health_read(queue_health(rig.queue), &problem))
    queue_close(rig.queue);
}

Test(queue, a_purge_leaves_a_gap_and_a_rewind_leaves_none)
{
    struct rig rig = open_rig(UINT64_MAX);
    put_large(&rig, 1, 9);
    uint64_t ticket = queue_purge(rig.queue);
    AWAIT(queue_has_purged(rig.queue, ticket))
    cr_assert_lt(queue_report(rig.queue).file_bytes, LARGE);
    cr_assert_eq(appender_position(rig.appender), 9);
    cr_assert_eq(cursor_lacks(rig.first), 9);
    rig.appender->operations->rewind(rig.appender);
    put_large(&rig, 3, 4);
    cursor_seek(rig.first, 0);
    cr_assert_eq(get(rig.first), 3);
    cr_assert_eq(cursor_lacks(rig.first), 0);
    queue_close(rig.queue);
}

/* ---- Damage ---- */

static GBytes *write_sample(uint64_t count)
{
    struct rig rig = open_rig(UINT64_MAX);
    for (uint64_t position = 1; position <= count; position++) {
        put_whole(&rig, position, position % 7 == 0 ? LARGE : 100);
        if (position % 100 == 0)
            AWAIT(appender_durable_position(rig.appender) == position)
    }
    queue_close(rig.queue);
    char *bytes = NULL;
    gsize size = 0;
    cr_assert(g_file_get_contents(scratch_path("queue/data.mdb"), &bytes, &size, NULL));
    return g_bytes_new_take(bytes, size);
}

static void replace_file(const void *bytes, size_t size)
{
    cr_assert(g_file_set_contents_full(scratch_path("queue/data.mdb"), bytes, (gssize)size,
                                       G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

Test(queue, a_flipped_bit_costs_one_message_and_is_reported)
{
    g_autoptr(GBytes) sample = write_sample(9);
    size_t size = g_bytes_get_size(sample);
    g_autofree char *bytes = g_memdup2(g_bytes_get_data(sample, NULL), size);
    g_autofree char *run = g_strnfill(1000, 'p');
    char *inside = memmem(bytes, size, run, strlen(run));
    cr_assert_not_null(inside);
    inside[500] ^= 1;
    replace_file(bytes, size);

    struct rig rig = open_rig(UINT64_MAX);
    for (uint64_t position = 1; position <= 9; position++)
        cr_assert(position == 7 || get(rig.first) == position);
    cr_assert_eq(cursor_lacks(rig.first), 7);
    cr_assert_eq(queue_report(rig.queue).damages, 1);
    queue_close(rig.queue);
}

/* Returns whether anything was lost. Whatever is read must be right, and the queue must go on. */
static bool read_what_is_left(uint64_t count)
{
    struct rig rig = open_rig(UINT64_MAX);
    put_whole(&rig, count + 1, 100);
    uint64_t read = 0;
    for (uint64_t last = 0; last <= count && cursor_lacks(rig.first) <= count; read++) {
        g_autoptr(message_handle) message = NULL;
        AWAIT((message = cursor_next(rig.first)) != NULL || cursor_lacks(rig.first) > count)
        if (message == NULL)
            break;
        uint64_t label = load_u64(message->bytes);
        cr_assert(label > last && label <= count + 1);
        cr_assert_eq(message->size, label % 7 == 0 && label <= count ? LARGE : 100);
        cr_assert(message->bytes[sizeof label] == 'p' &&
                  memcmp(message->bytes + sizeof label, message->bytes + sizeof label + 1,
                         message->size - sizeof label - 1) == 0);
        last = label;
    }
    queue_close(rig.queue);
    return read <= count;
}

/* Most of a file is payload, so the flips aim at the heads of its pages. */
Test(queue, no_flip_or_truncation_crashes_it_or_gets_a_wrong_message_through)
{
    enum {
        COUNT = 200,
        PAGE = 4096
    };
    g_autoptr(GBytes) sample = write_sample(COUNT);
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed());
    size_t size = g_bytes_get_size(sample);
    g_autoptr(GArray) pages = g_array_new(FALSE, FALSE, sizeof(size_t));
    for (size_t at = 0; at < size; at += PAGE) {
        if (((const char *)g_bytes_get_data(sample, NULL))[at + 16] != 'p')
            g_array_append_val(pages, at);
    }
    unsigned losses = 0;
    for (unsigned round = 0; round < (test_full() ? 3000U : 100U); round++) {
        g_autofree uint8_t *bytes = g_memdup2(g_bytes_get_data(sample, NULL), size);
        size_t page = g_array_index(pages, size_t, g_rand_int(random) % pages->len);
        size_t offset = g_rand_int(random) % (g_rand_boolean(random) ? 160 : PAGE);
        bytes[page + offset] ^= (uint8_t)(1U << g_rand_int(random) % 8);
        replace_file(bytes,
                     round % 5 == 0 ? (size_t)g_rand_int_range(random, 0, (gint32)size) : size);
        losses += read_what_is_left(COUNT);
    }
    cr_assert_gt(losses, 20);
}

Test(queue, a_file_cut_short_while_in_use_is_replaced)
{
    struct rig rig = open_rig(UINT64_MAX);
    put_large(&rig, 1, 9);
    queue_close(rig.queue);
    rig = open_rig(UINT64_MAX);
    cr_assert_eq(truncate(scratch_path("queue/data.mdb"), 8192), 0);
    AWAIT(try_get(rig.first) == 0 && cursor_lacks(rig.first) == 9)
    put_large(&rig, 10, 10);
    cr_assert_eq(get(rig.first), 10);
    cr_assert_eq(queue_report(rig.queue).damages, 1);
    queue_close(rig.queue);
}

Test(queue, a_folder_deleted_while_in_use_is_written_again_whole)
{
    struct rig rig = open_rig(UINT64_MAX);
    put_large(&rig, 1, 9);
    child_check(.arguments = STRINGS("rm", "-r", scratch_path("queue")));
    AWAIT(access(scratch_path("queue/data.mdb"), F_OK) == 0)
    queue_close(rig.queue);
    rig = open_rig(UINT64_MAX);
    for (uint64_t position = 1; position <= 9; position++)
        cr_assert_eq(get(rig.first), position);
    queue_close(rig.queue);
}
