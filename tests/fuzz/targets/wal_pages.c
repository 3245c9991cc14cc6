#include "tests/fuzz/targets/wal_pages.h"

#include <glib.h>

#include "dataplane/base/checksum.h"
#include "tests/fuzz/parts.h"

enum {
    PAGE_CONTINUES = 1,
    PAGE_LONG_HEADER = 2,
    LOG_SWITCH = 0x40,
    /* A switch pads the WAL to the end of its segment, so the records after this are left out. */
    WAL_SIZE_LIMIT = 256 << 10,
};

struct pen {
    const struct wal_identity *identity;
    struct buffer *wal;
    uint64_t start;
    uint64_t previous;
};

static uint64_t position_of(const struct pen *pen)
{
    return pen->start + pen->wal->size;
}

static void pad(struct pen *pen, uint64_t boundary)
{
    size_t size = -position_of(pen) & (boundary - 1);
    memset(buffer_extend(pen->wal, size), 0, size);
}

/* If a page starts here. `missing` is what remains of a record that has begun. */
static void put_page_header(struct pen *pen, size_t missing)
{
    static const uint16_t magics[] = {0xD110, 0xD113, 0xD116, 0xD118};
    uint64_t address = position_of(pen);
    if (address % WAL_PAGE_SIZE != 0)
        return;
    bool first = address % pen->identity->segment_size == 0;
    put_u16(pen->wal, magics[pen->identity->version - WAL_OLDEST_VERSION]);
    put_u16(pen->wal, (missing > 0 ? PAGE_CONTINUES : 0) | (first ? PAGE_LONG_HEADER : 0));
    put_u32(pen->wal, pen->identity->timeline);
    put_u64(pen->wal, address);
    put_u64(pen->wal, missing);
    if (!first)
        return;
    put_u64(pen->wal, pen->identity->system_identifier);
    put_u32(pen->wal, pen->identity->segment_size);
    put_u32(pen->wal, WAL_PAGE_SIZE);
}

static void put_record(struct pen *pen, struct reader part, struct buffer *record)
{
    uint32_t xid = read_u32(&part);
    uint8_t info = read_u8(&part);
    uint8_t manager = read_u8(&part);
    struct slice body = read_slice(&part, part.left);
    record->size = 0;
    put_u32(record, (uint32_t)(WAL_RECORD_HEADER_SIZE + body.size));
    put_u32(record, xid);
    put_u64(record, pen->previous);
    put_bytes(record, (uint8_t[]){info, manager, 0, 0}, 4);
    put_u32(record, ~checksum_add(checksum_add(CHECKSUM_START, body.bytes, body.size),
                                  record->bytes, record->size));
    put_slice(record, body);

    put_page_header(pen, 0);
    pen->previous = position_of(pen);
    for (struct reader rest = reader_of(buffer_slice(record)); rest.left > 0;) {
        put_page_header(pen, rest.left);
        size_t room = WAL_PAGE_SIZE - position_of(pen) % WAL_PAGE_SIZE;
        put_slice(pen->wal, read_slice(&rest, MIN(room, rest.left)));
    }
    bool switches = manager == MANAGER_LOG && (info & 0xF0) == LOG_SWITCH;
    pad(pen, switches ? pen->identity->segment_size : 8);
}

size_t wal_pages_write(struct slice parts, const struct wal_identity *identity, uint64_t position,
                       struct buffer *wal)
{
    struct pen pen = {identity, wal, position, 0};
    struct buffer record = {0};
    size_t count = 0;
    for (struct reader rest = reader_of(parts); rest.left > 0 && wal->size < WAL_SIZE_LIMIT;
         count++)
        put_record(&pen, reader_of(read_part(&rest)), &record);
    buffer_free(&record);
    return count;
}
