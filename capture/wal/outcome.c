#include "capture/wal/outcome.h"

#include "dataplane/value/calendar.h"

enum {
    OPERATION_MASK = 0x70,
    COMMIT = 0x00,
    ABORT = 0x20,
    COMMIT_PREPARED = 0x30,
    ABORT_PREPARED = 0x40,
    FIRST_UNKNOWN = 0x70,
    HAS_SECTIONS = 0x80,

    SECTION_DATABASE = 0x001,
    SECTION_SUBTRANSACTIONS = 0x002,
    SECTION_FILES = 0x004,
    SECTION_INVALIDATIONS = 0x008,
    SECTION_PREPARED = 0x010,
    SECTION_STATISTICS = 0x100,

    INVALIDATION_SIZE = 16,
};

static struct slice read_list(struct reader *reader, bool present, size_t item_size)
{
    return read_slice(reader, present ? read_u32(reader) * item_size : 0);
}

bool outcome_read(const struct wal_record *record, struct slice main, uint32_t version,
                  struct outcome *outcome)
{
    unsigned operation = record->info & OPERATION_MASK;
    *outcome = (struct outcome){.xid = record->xid};
    if (operation == COMMIT || operation == COMMIT_PREPARED)
        outcome->kind = OUTCOME_COMMIT;
    else if (operation == ABORT || operation == ABORT_PREPARED)
        outcome->kind = OUTCOME_ABORT;
    else
        return operation != FIRST_UNKNOWN;

    struct reader reader = reader_of(main);
    outcome->time = (int64_t)(read_u64(&reader) + MICROSECONDS_FROM_1970_TO_2000);
    uint32_t sections = (record->info & HAS_SECTIONS) != 0 ? read_u32(&reader) : 0;
    /* The sections do not come in the order of their flags. */
    if ((sections & SECTION_DATABASE) != 0) {
        outcome->database = read_u32(&reader);
        read_u32(&reader); /* Its tablespace. */
    }
    outcome->subtransactions =
        read_list(&reader, sections & SECTION_SUBTRANSACTIONS, sizeof(uint32_t));
    outcome->dropped_files = read_list(&reader, sections & SECTION_FILES, DROPPED_FILE_SIZE);
    read_list(&reader, sections & SECTION_STATISTICS, version >= 18 ? 16 : 12);
    read_list(&reader, sections & SECTION_INVALIDATIONS, INVALIDATION_SIZE);
    if ((sections & SECTION_PREPARED) != 0)
        outcome->xid = read_u32(&reader);
    return !reader.failed;
}
