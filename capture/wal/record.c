#include "capture/wal/record.h"

#include <zstd.h>

#include "capture/codec/varlena.h"
#include "dataplane/base/lsn.h"

enum {
    ID_TOP_XID = 252,
    ID_ORIGIN = 253,
    ID_LONG_DATA = 254,
    ID_SHORT_DATA = 255,

    BLOCK_FORK_MASK = 0x0F,
    BLOCK_HAS_IMAGE = 0x10,
    BLOCK_SAME_FILE = 0x80,

    IMAGE_HAS_HOLE = 0x01,
    IMAGE_PGLZ = 0x04,
    IMAGE_LZ4 = 0x08,
    IMAGE_ZSTD = 0x10,
    IMAGE_COMPRESSED = IMAGE_PGLZ | IMAGE_LZ4 | IMAGE_ZSTD,
};

static void read_image_header(struct reader *reader, struct block_reference *block)
{
    block->image.size = read_u16(reader);
    block->hole_offset = read_u16(reader);
    block->image_flags = read_u8(reader);
    if ((block->image_flags & IMAGE_HAS_HOLE) == 0)
        block->hole_size = 0;
    else if ((block->image_flags & IMAGE_COMPRESSED) != 0)
        block->hole_size = read_u16(reader);
    else
        block->hole_size = (uint16_t)(HEAP_PAGE_SIZE - block->image.size);
}

/* Returns how many bytes of payload it announces. */
static size_t read_block_header(struct reader *reader, uint8_t id, struct record_parts *parts)
{
    struct block_reference *block = &parts->blocks[parts->block_count];
    const struct block_reference *before = parts->block_count > 0 ? block - 1 : NULL;
    /* Rising ids keep the count within the limit. */
    if (id >= RECORD_BLOCK_LIMIT || (before != NULL && id <= before->id)) {
        reader->failed = true;
        return 0;
    }
    parts->block_count++;
    uint8_t flags = read_u8(reader);
    block->id = id;
    block->main_fork = (flags & BLOCK_FORK_MASK) == 0;
    block->data.size = read_u16(reader);
    block->image.size = 0;
    if ((flags & BLOCK_HAS_IMAGE) != 0)
        read_image_header(reader, block);
    if ((flags & BLOCK_SAME_FILE) == 0) {
        uint32_t tablespace = read_u32(reader);
        block->database = read_u32(reader);
        block->file = file_key(tablespace, read_u32(reader));
    } else if (before != NULL) {
        block->database = before->database;
        block->file = before->file;
    } else {
        reader->failed = true;
    }
    block->number = read_u32(reader);
    return block->image.size + block->data.size;
}

bool record_split(const struct wal_record *record, struct record_parts *parts)
{
    struct reader reader = reader_of(record->body);
    size_t payload = 0;
    size_t main_size = 0;
    parts->block_count = 0;
    parts->top_xid = 0;
    while (!reader.failed && reader.left > payload) {
        uint8_t id = read_u8(&reader);
        if (id == ID_SHORT_DATA || id == ID_LONG_DATA) {
            main_size = id == ID_SHORT_DATA ? read_u8(&reader) : read_u32(&reader);
            break;
        }
        if (id == ID_ORIGIN)
            read_u16(&reader);
        else if (id == ID_TOP_XID)
            parts->top_xid = read_u32(&reader);
        else
            payload += read_block_header(&reader, id, parts);
    }
    for (size_t index = 0; index < parts->block_count; index++) {
        struct block_reference *block = &parts->blocks[index];
        block->image = read_slice(&reader, block->image.size);
        block->data = read_slice(&reader, block->data.size);
    }
    parts->main = read_slice(&reader, main_size);
    return reader_finished(&reader);
}

const struct block_reference *record_block(const struct record_parts *parts, uint8_t id)
{
    for (size_t index = 0; index < parts->block_count; index++) {
        if (parts->blocks[index].id == id)
            return parts->blocks[index].main_fork ? &parts->blocks[index] : NULL;
    }
    return NULL;
}

static bool expand_image(const struct block_reference *block, uint8_t *into, size_t size)
{
    struct slice image = block->image;
    if ((block->image_flags & IMAGE_PGLZ) != 0)
        return pglz_expand(image, into, size);
    if ((block->image_flags & IMAGE_LZ4) != 0)
        return lz4_expand(image, into, size);
    if ((block->image_flags & IMAGE_ZSTD) != 0)
        return ZSTD_decompress(into, size, image.bytes, image.size) == size;
    if (image.size != size)
        return false;
    memcpy(into, image.bytes, size);
    return true;
}

bool block_restore_image(const struct block_reference *block, uint8_t page[HEAP_PAGE_SIZE])
{
    size_t hole_end = (size_t)block->hole_offset + block->hole_size;
    if (hole_end > HEAP_PAGE_SIZE || !expand_image(block, page, HEAP_PAGE_SIZE - block->hole_size))
        return false;
    memmove(page + hole_end, page + block->hole_offset, HEAP_PAGE_SIZE - hole_end);
    memset(page + block->hole_offset, 0, block->hole_size);
    return true;
}

bool record_fail(const struct wal_record *record, const char *fault, struct error *error)
{
    return fail(error, ERROR_OPERATOR,
                "cannot follow the WAL record at " LSN_FORMAT
                " (resource manager %u, kind 0x%02X): "
                "%s; upgrade Tailrace, or " FIX_START_COLD,
                LSN_PARTS(record->start), record->manager, record->info, fault);
}
