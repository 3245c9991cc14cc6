#include <errno.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

#include "capture/source/files.h"
#include "tests/support/seccomp.h"

Test(files, only_this_servers_files_pass)
{
    const struct wal_identity identity = {
        .system_identifier = 42, .timeline = 1, .segment_size = 1 << 20, .version = 15};
    const uint64_t start = UINT64_C(0x200300000);
    struct error error;
    cr_assert_not(wal_files_check(scratch_folder(), &identity, start + 100, &error));
    assert_contains(error.text, "run Tailrace on the database's machine");

    uint8_t pages[2 * WAL_PAGE_SIZE] = {0};
    store_u64(pages + 8, start);
    store_u64(pages + WAL_SHORT_HEADER_SIZE, 42);
    cr_assert(g_file_set_contents(scratch_path("000000010000000200000003"), (const char *)pages,
                                  sizeof pages, NULL));
    cr_assert(wal_files_check(scratch_folder(), &identity, start + 100, &error));

    /* A copy that has fallen behind, and another cluster. */
    cr_assert_not(wal_files_check(scratch_folder(), &identity, start + 9000, &error));
    struct wal_identity other = identity;
    other.system_identifier++;
    cr_assert_not(wal_files_check(scratch_folder(), &other, start + 100, &error));
    assert_contains(error.text, "not those of the server");
}

Test(files, an_unreadable_file_names_the_fix)
{
    const struct wal_identity identity = {.timeline = 1, .segment_size = 1 << 20};
    cr_assert_eq(chmod(scratch_write("000000010000000000000001", "bytes"), 0), 0);
    struct error error;
    struct slice bytes;
    struct wal_source *source = wal_files_open(scratch_folder(), &identity, &error);
    cr_assert_not_null(source, "%s", error.text);
    setfsuid(65534); /* Root could read it. For anyone else this does nothing. */
    bool fetched = source->operations->fetch(source, 1 << 20, 2 << 20, &bytes, &error);
    setfsuid(geteuid());
    cr_assert_not(fetched);
    assert_contains(error.text, "as the server's operating system user");
    source->operations->close(source);
}

enum {
    SEGMENT_SIZE = 1 << 20
};

/* Each word holds its own position, plus `mark`. */
static void write_segment(unsigned number, uint64_t mark)
{
    g_autofree uint8_t *bytes = g_malloc(SEGMENT_SIZE);
    for (size_t at = 0; at < SEGMENT_SIZE; at += sizeof mark)
        store_u64(bytes + at, (uint64_t)number * SEGMENT_SIZE + at + mark);
    cr_assert(g_file_set_contents(scratch_path("00000001%016X", number), (const char *)bytes,
                                  SEGMENT_SIZE, NULL));
}

/* Returns the position after them. */
static uint64_t expect_bytes(struct wal_source *source, uint64_t position, uint64_t limit,
                             uint64_t mark)
{
    struct error error;
    struct slice bytes = {0};
    while (bytes.size == 0)
        cr_assert(source->operations->fetch(source, position, limit, &bytes, &error), "%s",
                  error.text);
    cr_assert_leq(position + bytes.size, limit);
    cr_assert_eq(load_u64(bytes.bytes), position + mark);
    cr_assert_eq(load_u64(bytes.bytes + bytes.size - 8), position + bytes.size - 8 + mark);
    return position + bytes.size;
}

Test(files, what_was_read_ahead_is_dropped_by_a_jump_or_a_refresh, .timeout = 60)
{
    const struct wal_identity identity = {.timeline = 1, .segment_size = SEGMENT_SIZE};
    const uint64_t limit = 3 * SEGMENT_SIZE - 800;
    write_segment(1, 0);
    write_segment(2, 0);
    struct error error;
    struct wal_source *source = wal_files_open(scratch_folder(), &identity, &error);
    cr_assert_not_null(source, "%s", error.text);
    for (uint64_t position = SEGMENT_SIZE + 80; position < limit;)
        position = expect_bytes(source, position, limit, 0);

    expect_bytes(source, SEGMENT_SIZE, limit, 0);
    uint64_t position = expect_bytes(source, 2 * (uint64_t)SEGMENT_SIZE, limit, 0);
    write_segment(2, 1);
    source->operations->refresh(source);
    expect_bytes(source, position, limit, 1);
    source->operations->close(source);
}

/* By what the kernel says of this process's descriptors. */
static bool has_registered_buffers(void)
{
    g_autoptr(GDir) descriptors = g_dir_open("/proc/self/fdinfo", 0, NULL);
    for (const char *name; (name = g_dir_read_name(descriptors)) != NULL;) {
        g_autofree char *path = g_build_filename("/proc/self/fdinfo", name, NULL);
        g_autofree char *text = NULL;
        if (g_file_get_contents(path, &text, NULL, NULL) && strstr(text, "UserBufs:\t1\n") != NULL)
            return true;
    }
    return false;
}

Test(files, buffers_are_registered_where_the_kernel_allows_it, .timeout = 60)
{
    const struct wal_identity identity = {.timeline = 1, .segment_size = SEGMENT_SIZE};
    write_segment(1, 0);
    for (int refused = 0; refused < 2; refused++) {
        if (refused)
            refuse_system_call(SYS_io_uring_register);
        struct error error;
        struct wal_source *source = wal_files_open(scratch_folder(), &identity, &error);
        cr_assert_not_null(source, "%s", error.text);
        cr_assert_eq(has_registered_buffers(), !refused);
        expect_bytes(source, SEGMENT_SIZE, 2 * (uint64_t)SEGMENT_SIZE, 0);
        source->operations->close(source);
    }
}

/* As a container runtime does, for this test's own process. */
Test(files, a_refusal_of_io_uring_names_the_fix)
{
    refuse_system_call(SYS_io_uring_setup);
    struct error error;
    cr_assert_null(wal_files_open("", &(struct wal_identity){0}, &error));
    cr_assert_eq(error.kind, ERROR_OPERATOR);
    assert_contains(error.text, "seccomp profile");
}
