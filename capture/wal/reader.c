#include "capture/wal/reader.h"

#include <glib.h>

#include "dataplane/base/checksum.h"
#include "dataplane/base/lsn.h"

enum {
    PAGE_CONTINUES = 0x1,
    PAGE_LONG_HEADER = 0x2,
    PAGE_OVERWRITES = 0x8,
    RECORD_SIZE_LIMIT = 1 << 30,
    CHECKSUM_OFFSET = 20,
    LOG_SWITCH = 0x40,
};

struct wal_reader {
    struct wal_source *source;
    struct wal_identity identity;
    uint64_t position;   /* Of the next byte of `chunk`. */
    struct reader chunk; /* What the source gave last. */
    uint64_t settled;    /* The end of the last whole record. */
    uint64_t previous;   /* Its start; 0 before the first. */
    bool reread;         /* The record at `settled` has failed once. */

    /* A record that spans pages. */
    uint64_t start;
    size_t missing;
    struct buffer joined;
    bool skipping; /* It began before the reader did. */
};

struct wal_reader *wal_reader_new(struct wal_source *source, const struct wal_identity *identity,
                                  uint64_t position)
{
    struct wal_reader *reader = g_new0(struct wal_reader, 1);
    reader->source = source;
    reader->identity = *identity;
    reader->position = position;
    reader->settled = position;
    return reader;
}

void wal_reader_free(struct wal_reader *reader)
{
    if (reader == NULL)
        return;
    reader->source->operations->close(reader->source);
    buffer_free(&reader->joined);
    g_free(reader);
}

void wal_reader_skip_continued(struct wal_reader *reader)
{
    reader->skipping = true;
}

uint64_t wal_reader_wanted(const struct wal_reader *reader)
{
    return reader->position + reader->chunk.left;
}

int wal_reader_descriptor(const struct wal_reader *reader)
{
    return reader->source->descriptor;
}

static size_t padded(size_t size)
{
    return (size + 7) & ~(size_t)7;
}

static const uint8_t *consume(struct wal_reader *reader, size_t size)
{
    reader->position += size;
    return read_slice(&reader->chunk, size).bytes;
}

static enum wal_step damaged(struct wal_reader *reader, uint64_t position, const char *fault,
                             struct error *error)
{
    fail(error, ERROR_OPERATOR,
         "the WAL is damaged at " LSN_FORMAT ": %s; check the source's disk, and restore that WAL "
         "file from an archive or a standby, or " FIX_START_COLD,
         LSN_PARTS(position), fault);
    reader->source->operations->refresh(reader->source);
    reader->position = reader->settled;
    reader->chunk = (struct reader){0};
    reader->missing = 0;
    bool again = !reader->reread;
    reader->reread = !reader->reread;
    return again ? WAL_AGAIN : WAL_FAILED;
}

static size_t page_header_size(const struct wal_reader *reader)
{
    return reader->position % reader->identity.segment_size == 0 ? WAL_LONG_HEADER_SIZE
                                                                 : WAL_SHORT_HEADER_SIZE;
}

/* Returns what is wrong with it, if anything. */
static const char *pass_page_header(struct wal_reader *reader)
{
    static const uint16_t magics[] = {0xD110, 0xD113, 0xD116, 0xD118};
    const struct wal_identity *identity = &reader->identity;
    uint64_t address = reader->position;
    size_t size = page_header_size(reader);
    const uint8_t *header = consume(reader, size);
    if (reader->chunk.failed)
        return "a page header is cut short";
    uint16_t flags = load_u16(header + 2);
    if (load_u16(header) != magics[identity->version - WAL_OLDEST_VERSION])
        return "a page has an unknown magic number";
    if (load_u64(header + 8) != address)
        return "a page belongs to another position";
    if (load_u32(header + 4) > identity->timeline)
        return "a page belongs to a later timeline";
    if (((flags & PAGE_LONG_HEADER) != 0) != (size == WAL_LONG_HEADER_SIZE))
        return "a page has the wrong kind of header";
    if (size == WAL_LONG_HEADER_SIZE && load_u64(header + 24) != identity->system_identifier)
        return "a file belongs to another server";
    /* The server crashed before it had written the rest of the record, and went on from here. */
    if ((flags & PAGE_OVERWRITES) != 0)
        reader->missing = 0;
    size_t continued = (flags & PAGE_CONTINUES) != 0 ? load_u32(header + 16) : 0;
    if (reader->skipping)
        reader->missing = continued;
    reader->skipping &= continued != 0;
    if (continued != reader->missing)
        return "a page does not continue the record before it";
    return NULL;
}

static enum wal_step finish_record(struct wal_reader *reader, struct slice bytes,
                                   struct wal_record *record, struct error *error)
{
    const uint8_t *header = bytes.bytes;
    *record = (struct wal_record){
        .start = reader->start,
        .xid = load_u32(header + 4),
        .previous = load_u64(header + 8),
        .info = header[16] & 0xF0,
        .manager = header[17],
        .body = {header + WAL_RECORD_HEADER_SIZE, bytes.size - WAL_RECORD_HEADER_SIZE},
    };
    uint32_t sum = checksum_add(CHECKSUM_START, record->body.bytes, record->body.size);
    if (~checksum_add(sum, header, CHECKSUM_OFFSET) != load_u32(header + CHECKSUM_OFFSET))
        return damaged(reader, record->start, "a record fails its checksum", error);
    if (reader->previous != 0 && record->previous != reader->previous)
        return damaged(reader, record->start, "a record does not follow the one before it", error);
    if (record->manager == MANAGER_LOG && record->info == LOG_SWITCH) {
        uint64_t mask = reader->identity.segment_size - 1;
        reader->position = (reader->position + mask) & ~mask;
        reader->chunk = (struct reader){0};
    }
    record->end = reader->position;
    reader->settled = record->end;
    reader->previous = record->start;
    reader->reread = false;
    return WAL_RECORD;
}

/* Takes what the current page holds of a record. WAL_WAITING means that it needs more. */
static enum wal_step read_in_page(struct wal_reader *reader, struct wal_record *record,
                                  struct error *error)
{
    size_t room = MIN(reader->chunk.left, WAL_PAGE_SIZE - reader->position % WAL_PAGE_SIZE);
    if (reader->missing == 0) {
        size_t size = load_u32(reader->chunk.at);
        reader->start = reader->position;
        if (size < WAL_RECORD_HEADER_SIZE || size > RECORD_SIZE_LIMIT)
            return damaged(reader, reader->start, "a record has an impossible length", error);
        if (size <= room)
            return finish_record(reader, (struct slice){consume(reader, padded(size)), size},
                                 record, error);
        reader->missing = size;
        buffer_reset(&reader->joined);
    }
    size_t size = MIN(room, reader->missing);
    const uint8_t *part = consume(reader, padded(size));
    reader->missing -= size;
    if (reader->skipping) {
        reader->skipping = reader->missing > 0;
        reader->settled = reader->skipping ? reader->settled : reader->position;
        return WAL_WAITING;
    }
    put_bytes(&reader->joined, part, size);
    if (reader->missing > 0)
        return WAL_WAITING;
    return finish_record(reader, buffer_slice(&reader->joined), record, error);
}

/* The chunk is left empty unless there are bytes to go on with. */
static enum wal_step fetch_chunk(struct wal_reader *reader, uint64_t limit, struct error *error)
{
    struct slice bytes;
    reader->chunk = (struct reader){0};
    if (!reader->source->operations->fetch(reader->source, reader->position, limit, &bytes, error))
        return WAL_FAILED;
    if (bytes.size == 0)
        return WAL_WAITING;
    if (bytes.size % 8 != 0)
        return damaged(reader, reader->position, "it comes in parts of an odd size", error);
    reader->chunk = reader_of(bytes);
    return WAL_AGAIN;
}

enum wal_step wal_reader_next(struct wal_reader *reader, uint64_t flushed,
                              struct wal_record *record, struct error *error)
{
    /* Every chunk is then a whole number of 8-byte words, as records and headers are. */
    uint64_t limit = flushed & ~UINT64_C(7);
    bool fetched = false;
    for (;;) {
        bool at_page = reader->position % WAL_PAGE_SIZE == 0;
        size_t least = at_page ? page_header_size(reader) : 1;
        if (reader->chunk.left < least) {
            if (reader->position + least > limit)
                return WAL_CAUGHT_UP;
            if (fetched)
                return WAL_AGAIN;
            enum wal_step step = fetch_chunk(reader, limit, error);
            if (reader->chunk.at == NULL)
                return step;
            fetched = true;
        }
        if (at_page) {
            uint64_t page = reader->position;
            const char *fault = pass_page_header(reader);
            if (fault != NULL)
                return damaged(reader, page, fault, error);
            continue;
        }
        enum wal_step step = read_in_page(reader, record, error);
        if (step != WAL_WAITING)
            return step;
    }
}
