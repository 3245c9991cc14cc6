#include "tests/fuzz/seeds/wal_slices.h"

#include "capture/assemble/decoder.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/parts.h"
#include "tests/fuzz/targets/wal_pages.h"
#include "tests/support/settings.h"

enum {
    BARE_SIZE_LIMIT = 1000,
    /* So that the records cross into the next page, which also starts a segment. */
    BARE_POSITION = (2 << WAL_SMALL_SEGMENT_BITS) - 64,
};

void wal_input_add(GPtrArray *seeds, struct wal_plan plan, struct slice journal, struct slice rest)
{
    struct buffer input = {0};
    put_bytes(&input, &plan, sizeof plan);
    end_part(&input);
    put_slice(&input, journal);
    end_part(&input);
    put_slice(&input, rest);
    seeds_add(seeds, &input);
}

static bool add_if_taken(GPtrArray *seeds, struct wal_plan plan, struct slice journal,
                         struct slice records)
{
    wal_input_add(seeds, plan, journal, records);
    bool taken = fuzz_wal(seeds_at(seeds, seeds->len - 1));
    if (!taken)
        g_ptr_array_remove_index(seeds, seeds->len - 1);
    return taken;
}

/* With no mirror at all, for the reader and the records' own parsers. */
static void add_bare(GPtrArray *seeds, struct wal_plan plan, struct slice records)
{
    plan.flags = PLAN_SEEDING;
    plan.position = BARE_POSITION;
    plan.segment_bits = WAL_SMALL_SEGMENT_BITS;
    wal_input_add(seeds, plan, (struct slice){0}, records);
    struct wal_identity identity = {.system_identifier = plan.system_identifier,
                                    .timeline = 1,
                                    .segment_size = 1U << WAL_SMALL_SEGMENT_BITS,
                                    .version = WAL_OLDEST_VERSION + (uint32_t)plan.version};
    struct buffer pages = {0};
    wal_pages_write(records, &identity, plan.position, &pages);
    plan.flags |= PLAN_RAW;
    wal_input_add(seeds, plan, (struct slice){0}, buffer_slice(&pages));
    buffer_free(&pages);
}

/* Returns whether it was a commit. */
static bool decode(struct decoder *decoder, struct reader part)
{
    struct decoder_place place = decoder_place(decoder);
    struct wal_record record = {place.position, place.position + 8, place.previous,
                                .xid = read_u32(&part)};
    record.info = read_u8(&part);
    record.manager = read_u8(&part);
    record.body = read_slice(&part, part.left);
    struct error error;
    bool taken = decoder_take(decoder, &record, &error);
    bool commits = decoder_is_emitting(decoder);
    while (taken && decoder_is_emitting(decoder))
        taken = decoder_emit(decoder, &error);
    if (!taken)
        test_abort("%s", error.text);
    return commits;
}

void wal_slices_add(GPtrArray *seeds, struct wal_plan plan, struct mirror *mirror,
                    struct slice records)
{
    struct decoder_options options = {.cluster = PLAN_CLUSTER,
                                      .version = WAL_OLDEST_VERSION + (uint32_t)plan.version,
                                      .database = plan.database,
                                      .mirror = mirror,
                                      .log = log_writer_new(1, 8),
                                      .place = {8, 0, 8}};
    struct error error;
    struct decoder *decoder = decoder_new(&options, &error);
    for (struct reader parts = reader_of(records); parts.left > 0;) {
        struct buffer journal = {0};
        catalog_dump(mirror->catalog, &journal);
        size_t logical_size = journal.size;
        pages_dump(mirror->pages, &journal);
        struct slice slice = {parts.at, parts.left};
        for (bool ended = false; !ended && parts.left > 0;)
            ended = decode(decoder, reader_of(read_part(&parts)));
        slice.size -= parts.left;
        if (slice.size <= BARE_SIZE_LIMIT)
            add_bare(seeds, plan, slice);
        /* Only DDL needs the physical layer. */
        if (!add_if_taken(seeds, plan, (struct slice){journal.bytes, logical_size}, slice))
            add_if_taken(seeds, plan, buffer_slice(&journal), slice);
        buffer_free(&journal);
    }
    decoder_free(decoder);
    log_writer_free(options.log);
}
