#include <signal.h>
#include <sys/wait.h>

#include "dataplane/runtime/thread.h"
#include "store/state/state.h"
#include "tests/support/test.h"

static struct state *open_state(void)
{
    struct error error;
    struct state *state = state_open(scratch_path("a/data"), &error);
    cr_assert_not_null(state, "%s", error.text);
    return state;
}

static void put_text(struct state *state, const char *name, const char *text)
{
    struct error error;
    cr_assert(state_put_text(state, name, text, &error), "%s", error.text);
}

static const char *get_text(struct state *state, const char *name)
{
    struct error error;
    char *text = NULL;
    cr_assert(state_get_text(state, name, &text, &error), "%s", error.text);
    return scratch_keep(text);
}

static const char *names_of(struct state *state, const char *prefix)
{
    struct error error;
    g_autoptr(GPtrArray) names = state_names(state, prefix, &error);
    cr_assert_not_null(names, "%s", error.text);
    g_ptr_array_add(names, NULL);
    return scratch_keep(g_strjoinv(" ", (char **)names->pdata));
}

Test(state, keeps_replaces_lists_and_deletes_values)
{
    struct state *state = open_state();
    put_text(state, "load/b", "old");
    put_text(state, "load/b", "new");
    put_text(state, "load/a", "");
    put_text(state, "load", "1");
    put_text(state, "gone", "1");
    put_text(state, "other", "1");
    struct error error;
    cr_assert(state_delete(state, "gone", &error) && state_delete(state, "gone", &error));
    state_close(state);

    state = open_state();
    cr_assert_str_eq(get_text(state, "load/b"), "new");
    cr_assert_str_eq(get_text(state, "load/a"), "");
    cr_assert_null(get_text(state, "gone"));
    cr_assert_str_eq(names_of(state, "load/"), "load/a load/b");
    cr_assert_str_eq(names_of(state, "z"), "");
    cr_assert_str_eq(names_of(state, ""), "load load/a load/b other");
    state_close(state);
}

Test(state, is_locked_against_a_second_process_until_the_first_is_killed)
{
    const char *data_dir = scratch_path("a/data");
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    struct error error;
    pid_t holder = fork();
    if (holder == 0) {
        alarm(TEST_PATIENCE_SECONDS);
        struct state *held = state_open(data_dir, &error);
        if (held != NULL && state_put_text(held, "word", "kept", &error) && close(ends[1]) == 0)
            pause();
        _exit(1);
    }
    close(ends[1]);
    char nothing;
    cr_assert_eq(read(ends[0], &nothing, 1), 0);
    struct state *second = state_open(data_dir, &error);
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
    cr_assert_null(second);
    g_autofree char *expected = g_strdup_printf("(process id %d)", holder);
    assert_contains(error.text, expected);

    struct state *state = open_state();
    cr_assert_str_eq(get_text(state, "word"), "kept");
    state_close(state);
}

Test(state, an_unknown_format_is_refused_and_left_alone)
{
    struct state *state = open_state();
    put_text(state, "word", "kept");
    state_close(state);
    scratch_write("a/data/state/format", "99\n");
    const char *before = child_check(.arguments = STRINGS("sh", "-c", "cksum a/data/state/*"));
    struct error error;
    cr_assert_null(state_open(scratch_path("a/data"), &error));
    assert_contains(error.text, "format version 99");
    cr_assert_str_eq(child_check(.arguments = STRINGS("sh", "-c", "cksum a/data/state/*")), before);
}

Test(state, a_flipped_byte_is_reported)
{
    struct state *state = open_state();
    put_text(state, "word", "precious");
    state_close(state);
    const char *path = scratch_path("a/data/state/data.mdb");
    g_autofree char *bytes = NULL;
    size_t size = 0;
    cr_assert(g_file_get_contents(path, &bytes, &size, NULL));
    char *value = memmem(bytes, size, "precious", 8);
    cr_assert_not_null(value);
    value[3] ^= 1;
    cr_assert(g_file_set_contents(path, bytes, (gssize)size, NULL));

    state = open_state();
    struct error error;
    char *text = NULL;
    cr_assert_not(state_get_text(state, "word", &text, &error));
    cr_assert_null(text);
    assert_contains(error.text, "fails its checksum");
    state_close(state);
}

Test(state, a_data_dir_that_cannot_be_made_is_named)
{
    const char *file = scratch_write("file", "");
    struct error error;
    cr_assert_null(state_open(file, &error));
    assert_contains(error.text, file);
}

static void *read_until_large_arrives(void *state)
{
    for (bool arrived = false; !arrived; g_usleep(100)) {
        struct error error;
        g_autoptr(GPtrArray) names = state_names(state, "large", &error);
        if (names == NULL)
            test_abort("%s", error.text);
        arrived = names->len > 0;
    }
    return NULL;
}

Test(state, the_map_grows_for_a_large_value_while_another_thread_reads)
{
    const size_t size = 70 << 20;
    g_autofree uint8_t *large = g_malloc0(size);
    for (size_t at = 0; at < size; at += 4096)
        store_u64(large + at, at);
    struct state *state = open_state();
    struct thread reader = {0};
    thread_start(&reader, "reader", read_until_large_arrives, state);
    struct error error;
    cr_assert(state_put(state, "large", (struct slice){large, size}, &error), "%s", error.text);
    thread_join(&reader);
    state_close(state);

    state = open_state();
    put_text(state, "small", "too");
    g_autoptr(GBytes) found = NULL;
    cr_assert(state_get(state, "large", &found, &error), "%s", error.text);
    cr_assert_eq(g_bytes_get_size(found), size);
    cr_assert_eq(memcmp(g_bytes_get_data(found, NULL), large, size), 0);
    state_close(state);
}
