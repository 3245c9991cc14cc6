#include "capture/wal/reader.h"
#include "tests/support/test.h"

static bool fetch_odd_part(struct wal_source *source, uint64_t position, uint64_t limit,
                           struct slice *bytes, struct error *error)
{
    (void)source, (void)position, (void)limit, (void)error;
    static const uint8_t part[13];
    *bytes = (struct slice){part, sizeof part};
    return true;
}

static void do_nothing(struct wal_source *source)
{
    (void)source;
}

Test(reader, a_part_of_an_odd_size_is_read_again_and_then_reported)
{
    static const struct wal_source_operations operations = {fetch_odd_part, do_nothing, do_nothing};
    struct wal_source source = {&operations, -1};
    const struct wal_identity identity = {.version = 18, .segment_size = 16 << 20, .timeline = 1};
    struct wal_reader *reader = wal_reader_new(&source, &identity, 0x1000028);
    struct wal_record record;
    struct error error;
    cr_assert_eq(wal_reader_next(reader, 0x2000000, &record, &error), WAL_AGAIN);
    cr_assert_eq(wal_reader_next(reader, 0x2000000, &record, &error), WAL_FAILED);
    assert_contains(error.text, "damaged at 0/1000028");
    wal_reader_free(reader);
}
