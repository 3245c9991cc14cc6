#include <fcntl.h>
#include <stdio.h>

#include "apply/sink/file.h"
#include "tests/support/test.h"

/* An event is a digit. With no place to note it, it is withdrawn. */
static enum line_verdict note_event(void *last, struct slice line)
{
    if (!g_ascii_isdigit(line.bytes[0]))
        return LINE_UNKNOWN;
    if (last != NULL)
        *(char *)last = (char)line.bytes[0];
    return last != NULL ? LINE_KEPT : LINE_WITHDRAWN;
}

static struct sink *open_at(struct file_mark mark, const struct rotation *rotation, char *last)
{
    struct error error;
    struct sink *sink = file_sink_open(
        &(struct file_options){scratch_path("events"), rotation, "test", mark, note_event, last, 0},
        &error);
    cr_assert_not_null(sink, "%s", error.text);
    return sink;
}

static struct file_mark settle_line(struct sink *sink, const char *line)
{
    struct error error;
    cr_assert(sink_write(sink, &(struct record){.value = slice_of_text(line)}, &error) &&
              sink_settle(sink, &error));
    return file_sink_mark(sink);
}

static const char *text_in(const char *name)
{
    char *text = NULL;
    return g_file_get_contents(scratch_path("%s", name), &text, NULL, NULL) ? scratch_keep(text)
                                                                            : "(none)";
}

#define append(bytes) append_bytes(bytes, sizeof(bytes) - 1)
static void append_bytes(const char *bytes, size_t size)
{
    int file = open(scratch_path("events"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    cr_assert_eq(write(file, bytes, size), (ssize_t)size);
    close(file);
}

static const struct rotation never = {0};

Test(file_sink, keeps_the_whole_lines_after_its_mark_and_tells_of_the_last_event)
{
    char last = 0;
    struct sink *sink = open_at((struct file_mark){0}, &never, &last);
    struct file_mark mark = settle_line(sink, "1");
    sink_close(sink);
    append("2\n3\nheartbeat\n4 is to");
    sink_close(open_at(mark, &never, &last));
    cr_assert_eq(last, '3');
    cr_assert_str_eq(text_in("events"), "1\n2\n3\nheartbeat\n");

    append("4\n5 has \0\0 a hole\n6\n");
    sink_close(open_at(mark, &never, &last));
    cr_assert_eq(last, '4');
    cr_assert_str_eq(text_in("events"), "1\n2\n3\nheartbeat\n4\n");

    sink_close(open_at(mark, &never, NULL));
    cr_assert_str_eq(text_in("events"), "1\n");
}

Test(file_sink, cuts_nothing_off_a_file_that_it_has_not_marked_and_shares_none)
{
    append("7\nsomebody's");
    struct sink *sink = open_at((struct file_mark){0}, &never, NULL);
    settle_line(sink, "1");
    cr_assert_str_eq(text_in("events"), "7\nsomebody's\n1\n");
    struct error error;
    cr_assert_null(file_sink_open(&(struct file_options){.path = scratch_path("events")}, &error));
    assert_contains(error.text, "another process has locked");
    cr_assert_null(file_sink_open(&(struct file_options){.path = "/dev/null"}, &error));
    assert_contains(error.text, "not a plain file");
    sink_close(sink);
}

Test(file_sink, rotates_by_size_or_age_and_never_takes_a_number_twice)
{
    const struct rotation rotation = {.size = 4, .age = 1000000000, .kept_files = 2};
    struct error error;
    scratch_write("events.0000000004", "old\n");
    struct sink *sink = open_at((struct file_mark){0}, &rotation, NULL);
    cr_assert_not(file_sink_is_due(sink, INT64_MAX), "an empty file has no age");
    int64_t born = settle_line(sink, "1").born;
    cr_assert(!file_sink_is_due(sink, born) && file_sink_is_due(sink, born + G_USEC_PER_SEC));
    settle_line(sink, "2");
    cr_assert(file_sink_is_due(sink, 0) && file_sink_rotate(sink, &error));
    cr_assert_str_eq(text_in("events.0000000005"), "1\n2\n");
    cr_assert_eq(unlink(scratch_path("events.0000000005")), 0);
    settle_line(sink, "345");
    cr_assert_str_eq(text_in("events.0000000004"), "old\n");
    cr_assert(file_sink_rotate(sink, &error));
    cr_assert_str_eq(text_in("events.0000000006"), "345\n");
    cr_assert_str_eq(text_in("events.0000000004"), "(none)");
    sink_close(sink);
}

Test(file_sink, begins_a_new_file_once_its_own_is_moved_away)
{
    struct error error;
    struct sink *sink = open_at((struct file_mark){0}, &never, NULL);
    cr_assert_eq(rename(scratch_path("events"), scratch_path("moved")), 0);
    settle_line(sink, "1");
    cr_assert(file_sink_is_due(sink, 0) && file_sink_rotate(sink, &error));
    settle_line(sink, "2");
    cr_assert_str_eq(text_in("moved"), "1\n");
    cr_assert_str_eq(text_in("events"), "2\n");
    sink_close(sink);
}

Test(file_sink, finds_the_last_event_from_a_mark_that_is_some_files_behind)
{
    struct error error;
    char last = 0;
    struct sink *sink = open_at((struct file_mark){0}, &never, &last);
    struct file_mark mark = settle_line(sink, "1");
    settle_line(sink, "2");
    cr_assert(file_sink_rotate(sink, &error));
    settle_line(sink, "heartbeat");
    sink_close(sink);
    sink_close(open_at(mark, &never, &last));
    cr_assert_eq(last, '2');
    append("3\n4 is to");
    sink_close(open_at(mark, &never, &last));
    cr_assert_eq(last, '3');
    cr_assert_str_eq(text_in("events"), "heartbeat\n3\n");
}

Test(file_sink, takes_no_place_from_files_that_were_there_before_it_or_have_another_path)
{
    char last = 0;
    scratch_write("events.0000000007", "9\n");
    struct sink *sink = open_at((struct file_mark){0}, &never, &last);
    struct file_mark mark = settle_line(sink, "1");
    sink_close(sink);
    cr_assert_eq(rename(scratch_path("events"), scratch_path("moved")), 0);
    sink_close(open_at(mark, &never, &last));
    append("8\n");
    mark.path++;
    sink_close(open_at(mark, &never, &last));
    cr_assert_eq(last, 0);
}
