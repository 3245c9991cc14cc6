/* Copies and moves of a queue that is at work. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/thread.h"
#include "store/lmdb/folder.h"
#include "store/queue/files.h"
#include "tests/store/queue/labelled.h"
#include "tests/support/test.h"

static const struct copy_interest always = {NULL, -1};

struct rig {
    struct queue *queue;
    struct cursor *cursor;
    struct thread writer;
    uint64_t kept; /* How many of the last messages the writer leaves unreleased. */
    atomic_bool done;
    _Atomic uint64_t *durable; /* May be NULL. */
};

static void put_next(struct queue *queue)
{
    struct appender *appender = queue_appender(queue);
    uint64_t position = appender_position(appender) + 1;
    append_labelled(appender, position, 20000, (struct log_mark){position, true, true});
}

static void *keep_writing(void *argument)
{
    struct rig *rig = argument;
    while (!atomic_load(&rig->done)) {
        put_next(rig->queue);
        struct queue_report report = queue_report(rig->queue);
        if (report.position > rig->kept)
            cursor_release(rig->cursor, report.position - rig->kept);
        if (rig->durable != NULL)
            atomic_store(rig->durable, report.durable_position);
        halt_pause(NULL, MILLISECOND);
    }
    return NULL;
}

static void start_rig(struct rig *rig, const char *directory)
{
    rig->queue = open_queue(directory, UINT64_MAX);
    rig->cursor = queue_disk_cursor(rig->queue, "reader", NULL);
    queue_start(rig->queue);
    while (queue_report(rig->queue).position < rig->kept)
        put_next(rig->queue);
    thread_start(&rig->writer, "writer", keep_writing, rig);
}

/* Returns the last position. */
static uint64_t stop_rig(struct rig *rig)
{
    atomic_store(&rig->done, true);
    thread_join(&rig->writer);
    uint64_t position = queue_report(rig->queue).position;
    queue_close(rig->queue);
    return position;
}

static bool require_next(void *last, struct message *message)
{
    cr_assert_eq(load_u64(message->bytes), ++*(uint64_t *)last);
    return true;
}

/* Requires each message from the queue's start to its end, and returns that. */
static uint64_t read_whole(const char *directory)
{
    struct queue *queue = open_queue(directory, UINT64_MAX);
    struct queue_report report = queue_report(queue);
    uint64_t last = report.start;
    struct error error;
    cr_assert(queue_browse(queue, 0, &(struct queue_visitor){require_next, NULL, &last}, &error),
              "%s", error.text);
    cr_assert_eq(last, report.position);
    queue_close(queue);
    return last;
}

static unsigned count_entries(const char *folder)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    unsigned count = 0;
    while (g_dir_read_name(entries) != NULL)
        count++;
    return count;
}

static const char *make_disk(const char *name)
{
    cr_assert_eq(g_mkdir_with_parents(scratch_path("%s", name), 0700), 0);
    return scratch_path("%s/place", name);
}

static void move_to(struct queue *queue, const char *place)
{
    struct error error;
    cr_assert(queue_move(queue, place, NULL, &error), "%s", error.text);
}

Test(queue_files, a_copy_is_whole_although_both_ends_move_and_the_queue_is_purged)
{
    struct rig rig = {.kept = 1500};
    struct error error;
    start_rig(&rig, scratch_path("queues/one"));
    for (unsigned round = 0; round < 4; round++) {
        const char *copy = scratch_path("copy%u", round);
        uint64_t durable = queue_report(rig.queue).durable_position;
        if (round == 3)
            queue_purge(rig.queue);
        cr_assert(queue_copy(rig.queue, copy, always, &error), "%s", error.text);
        uint64_t position = read_whole(copy);
        cr_assert(position >= durable || (round == 3 && position == 0));
    }
    int ends[2];
    cr_assert(pipe(ends) == 0 && close(ends[1]) == 0);
    cr_assert_not(queue_copy(rig.queue, scratch_path("unwanted"),
                             (struct copy_interest){NULL, ends[0]}, &error));
    assert_contains(error.text, "was ended");
    stop_rig(&rig);
}

/* A letter puts that key, and its capital deletes it. */
static int edit_log(struct store_transaction *transaction, void *edits)
{
    int code = 0;
    for (const char *edit = edits; code == 0 && *edit != '\0'; edit++) {
        const struct slice key = {&(uint8_t){(uint8_t)g_ascii_tolower(*edit)}, 1};
        code = g_ascii_isupper(*edit) ? shelf_delete(transaction, SHELF_LOG, key)
                                      : shelf_put(transaction, SHELF_LOG, key, key, key);
    }
    return code;
}

static int list_log(struct store_transaction *transaction, void *keys)
{
    struct slice value;
    for (int key = 'a'; key <= 'z'; key++) {
        if (shelf_get(transaction, SHELF_LOG, (struct slice){&(uint8_t){(uint8_t)key}, 1},
                      &value) == 0)
            g_string_append_c((GString *)keys, (char)key);
    }
    return 0;
}

Test(queue_files, a_copy_drops_what_has_left_either_end_since_its_last_step)
{
    static const char *const steps[][2] = {{"abcdef", "abcdef"}, {"AB", "cdef"},  {"FEgh", "cdgh"},
                                           {"H", "cdg"},         {"CDGij", "ij"}, {"IJ", ""}};
    struct error error;
    struct environment *original = environment_open(scratch_path("original"), &error);
    struct environment *copy = environment_open(scratch_path("copy"), &error);
    for (size_t index = 0; index < G_N_ELEMENTS(steps); index++) {
        g_autoptr(GString) keys = g_string_new(NULL);
        cr_assert(environment_write(original, edit_log, (void *)steps[index][0], &error) &&
                      copy_catch_up(original, copy, always, &error) &&
                      environment_read(copy, list_log, keys, &error),
                  "%s", error.text);
        cr_assert_str_eq(keys->str, steps[index][1]);
    }
    environment_close(copy);
    environment_close(original);
}

static _Noreturn void keep_moving(const char *directory, const char *const places[3],
                                  _Atomic uint64_t *shared)
{
    struct rig rig = {.kept = 100, .durable = &shared[0]};
    struct error error;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    start_rig(&rig, directory);
    while (queue_move(rig.queue, places[atomic_fetch_add(&shared[1], 1) % 3], NULL, &error))
        continue;
    fprintf(stderr, "%s\n", error.text);
    _exit(1);
}

Test(queue_files, a_move_that_is_killed_loses_no_commit_and_leaves_one_copy)
{
    const char *directory = scratch_path("queues/one");
    const char *const places[] = {make_disk("first"), make_disk("second"), NULL};
    _Atomic uint64_t *shared =
        mmap(NULL, 2 * sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed());
    for (unsigned round = 0; round < (test_full() ? 100U : 12U); round++) {
        uint64_t moves = atomic_load(&shared[1]);
        int status = 0;
        pid_t mover = fork();
        if (mover == 0)
            keep_moving(directory, places, shared);
        while (atomic_load(&shared[1]) < moves + 2) {
            cr_assert_eq(waitpid(mover, &status, WNOHANG), 0);
            halt_pause(NULL, MILLISECOND);
        }
        halt_pause(NULL, (uint64_t)g_rand_int_range(random, 0, 100000) * MICROSECOND);
        kill(mover, SIGKILL);
        cr_assert(waitpid(mover, &status, 0) == mover && WIFSIGNALED(status));
        cr_assert_geq(read_whole(directory), atomic_load(&shared[0]));
        cr_assert_eq(count_entries(scratch_path("queues")), 1);
        cr_assert_eq(g_file_test(scratch_path("first/place/data.mdb"), G_FILE_TEST_EXISTS) +
                         g_file_test(scratch_path("second/place/data.mdb"), G_FILE_TEST_EXISTS),
                     folder_is_link(directory));
    }
    cr_assert_gt(atomic_load(&shared[0]), 100);
}

Test(queue_files, a_moved_queue_stays_there_until_it_is_removed)
{
    const char *directory = scratch_path("queues/one");
    const char *place = make_disk("disk");
    const char *file = scratch_path("disk/place/data.mdb");
    struct rig rig = {.kept = 1000};
    struct error error;
    start_rig(&rig, directory);
    move_to(rig.queue, place);
    move_to(rig.queue, place);
    uint64_t position = stop_rig(&rig);
    cr_assert_eq(read_whole(place), position);

    cr_assert_eq(rename(scratch_path("disk"), scratch_path("away")), 0);
    make_disk("disk");
    cr_assert_null(queue_open(&(struct queue_options){directory, "test", 1, NULL}, &error));
    assert_contains(error.text, "mount that disk");
    cr_assert_not(folder_delete(directory, &error));
    cr_assert_eq(rename(scratch_path("away"), scratch_path("disk")), 0);

    struct queue *other = open_queue(scratch_path("queues/other"), UINT64_MAX);
    cr_assert_not(queue_move(other, place, NULL, &error));
    assert_contains(error.text, "is already there");
    queue_close(other);
    cr_assert_eq(read_whole(directory), position);

    cr_assert(folder_delete(directory, &error) && access(file, F_OK) != 0);
    cr_assert(read_whole(directory) == 0 && access(file, F_OK) == 0);
    cr_assert(folder_remove(directory, &error));
    cr_assert_eq(count_entries(scratch_path("disk")), 0);
    cr_assert_eq(count_entries(scratch_path("queues")), 1);
}
