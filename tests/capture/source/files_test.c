#include "capture/source/files.h"
#include "tests/support/test.h"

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
