/* Runs the reader, the decoder and the catalog mirror as capture's stage does, over WAL in memory.
 */
#include "tests/fuzz/targets/wal.h"

#include "capture/assemble/decoder.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/parts.h"
#include "tests/fuzz/targets/checks.h"
#include "tests/fuzz/targets/wal_pages.h"

enum {
    /* Of the plan's position, so that none wraps around. */
    POSITION_BITS = 60,
};

struct replay {
    struct wal_source source; /* First, so that it leads back to the rest. */
    struct wal_plan plan;
    struct wal_identity identity;
    struct slice wal;
    uint8_t *fetched;
    unsigned fetches;

    struct buffer checkpoint; /* The mirror's journal. */
    struct decoder_options options;
    struct decoder *decoder;
    struct wal_reader *reader;
    struct log_reader log_reader;
    size_t records;
};

static bool has_flag(const struct replay *replay, enum plan_flag flag)
{
    return (replay->plan.flags & flag) != 0;
}

/* Every third call gives nothing yet. Each chunk is a block of its own, for the sanitizer. */
static bool fetch(struct wal_source *source, uint64_t position, uint64_t limit, struct slice *bytes,
                  struct error *error)
{
    struct replay *replay = (struct replay *)source;
    uint64_t offset = position - replay->plan.position;
    g_assert(position < limit && offset < replay->wal.size);
    if (++replay->fetches == replay->plan.failing_fetch)
        return fail(error, ERROR_UNAVAILABLE, "the source is away");
    size_t most = replay->plan.fetch_size != 0 ? replay->plan.fetch_size : SIZE_MAX;
    if (position % WAL_PAGE_SIZE == 0 || most < 8)
        most = MAX(most, (size_t)WAL_LONG_HEADER_SIZE);
    size_t size = replay->fetches % 3 == 0 ? 0 : MIN(limit - position, most);
    g_free(replay->fetched);
    replay->fetched = g_memdup2(replay->wal.bytes + offset, size);
    *bytes = (struct slice){replay->fetched, size};
    return true;
}

static void forget(struct wal_source *source)
{
    g_clear_pointer(&((struct replay *)source)->fetched, g_free);
}

static void stop(struct replay *replay)
{
    g_clear_pointer(&replay->reader, wal_reader_free);
    g_clear_pointer(&replay->decoder, decoder_free);
    g_clear_pointer(&replay->options.mirror, mirror_free);
}

static bool start(struct replay *replay, struct decoder_place place)
{
    struct mirror *mirror = mirror_new(replay->plan.tablespace);
    replay->options.mirror = mirror;
    replay->options.place = place;
    replay->reader = wal_reader_new(&replay->source, &replay->identity, place.restart);
    if (!mirror_replay(mirror, buffer_slice(&replay->checkpoint), place.restart))
        return false;
    if (has_flag(replay, PLAN_LATIN1))
        catalog_set_encoding(mirror->catalog, encoding_find("LATIN1"));
    struct error error = {0};
    replay->decoder = decoder_new(&replay->options, &error);
    return replay->decoder != NULL || check_refusal(&error);
}

/* Whatever the mirror was fed, its own journal and its own dump must rebuild it. */
static bool restart(struct replay *replay)
{
    if (has_flag(replay, PLAN_LET_GO))
        decoder_let_go(replay->decoder, decoder_place(replay->decoder).position);
    struct decoder_place place = decoder_place(replay->decoder);
    g_assert(place.restart <= place.position);
    put_slice(&replay->checkpoint, buffer_slice(&replay->options.mirror->journal));
    stop(replay);
    struct mirror *mirror = mirror_new(replay->plan.tablespace);
    bool rebuilt = mirror_replay(mirror, buffer_slice(&replay->checkpoint), place.restart);
    g_assert(rebuilt);
    replay->checkpoint.size = 0;
    mirror_dump(mirror, &replay->checkpoint);
    mirror_free(mirror);
    return start(replay, place);
}

/* From a block of exactly its size, since a stray read would otherwise find the next record. */
static bool decode(struct replay *replay, struct wal_record record)
{
    g_autofree uint8_t *exact = g_memdup2(record.body.bytes, record.body.size);
    record.body.bytes = exact;
    struct error error = {0};
    bool taken = decoder_make_room(replay->decoder, &error) &&
                 decoder_take(replay->decoder, &record, &error);
    while (taken && decoder_is_emitting(replay->decoder))
        taken = decoder_emit(replay->decoder, &error);
    decoder_take_awaited(replay->decoder);
    decoder_oldest_xid(replay->decoder);
    return taken || check_refusal(&error);
}

static bool follow(struct replay *replay)
{
    uint64_t end = replay->plan.position + replay->wal.size;
    for (;;) {
        struct wal_record record;
        struct error error = {0};
        enum wal_step step = wal_reader_next(replay->reader, end, &record, &error);
        if (step == WAL_CAUGHT_UP)
            return true;
        if (step == WAL_FAILED && error.kind != ERROR_UNAVAILABLE) {
            /* Only the source can spoil what the target has laid out. */
            g_assert(has_flag(replay, PLAN_RAW) || replay->plan.fetch_size != 0);
            return check_refusal(&error);
        }
        if (step != WAL_RECORD)
            continue;
        g_assert(record.start < record.end && record.end <= wal_reader_wanted(replay->reader));
        if (!decode(replay, record) ||
            (++replay->records == replay->plan.restart_after && !restart(replay)))
            return false;
    }
}

/* Brings the plan within what the reader's callers make sure of. */
static void read_plan(struct replay *replay, struct slice part)
{
    struct wal_plan *plan = &replay->plan;
    if (part.size > 0)
        memcpy(plan, part.bytes, MIN(part.size, sizeof *plan));
    int bits = CLAMP(plan->segment_bits, WAL_SMALL_SEGMENT_BITS, 30);
    replay->identity = (struct wal_identity){
        .system_identifier = plan->system_identifier,
        .timeline = 1,
        .segment_size = 1U << (has_flag(replay, PLAN_RAW) ? bits : WAL_SMALL_SEGMENT_BITS),
        .version =
            WAL_OLDEST_VERSION + plan->version % (WAL_NEWEST_VERSION - WAL_OLDEST_VERSION + 1U),
    };
    plan->position &= (UINT64_C(1) << POSITION_BITS) - 8;
}

/* Pending changes are left out of the first journal: only capture itself writes those. */
static void read_journal(struct replay *replay, struct slice part)
{
    struct reader journal = reader_of(part);
    for (struct journal_entry entry; journal_read(&journal, &entry);) {
        if (entry.action != JOURNAL_PENDING && entry.action != JOURNAL_OUTLINE)
            journal_write(&replay->checkpoint, &entry);
    }
}

static bool run(struct replay *replay)
{
    uint64_t position = replay->plan.position;
    struct log_writer *log = has_flag(replay, PLAN_SEEDING) ? NULL : log_writer_new(1, position);
    replay->options.log = log;
    bool sound = start(replay, (struct decoder_place){position, 0, position}) && follow(replay);
    if (log != NULL) {
        log_writer_flush(log);
        sound &= check_written(log, &replay->log_reader) > 0;
    }
    stop(replay);
    log_writer_free(log);
    log_reader_clear(&replay->log_reader);
    return sound;
}

bool fuzz_wal(struct slice input)
{
    static const struct wal_source_operations operations = {fetch, forget, forget};
    struct replay replay = {.source = {&operations, -1}};
    struct reader parts = reader_of(input);
    read_plan(&replay, read_part(&parts));
    read_journal(&replay, read_part(&parts));
    replay.wal = read_slice(&parts, parts.left);
    struct buffer pages = {0};
    size_t written = 0;
    if (!has_flag(&replay, PLAN_RAW)) {
        written = wal_pages_write(replay.wal, &replay.identity, replay.plan.position, &pages);
        replay.wal = buffer_slice(&pages);
    }
    struct error error;
    struct selection *selection = selection_new("s.*", "s.hidden*", &error);
    const struct selection *selections[] = {selection};
    replay.options = (struct decoder_options){.cluster = PLAN_CLUSTER,
                                              .version = replay.identity.version,
                                              .database = replay.plan.database,
                                              .selections = selections,
                                              .selection_count = 1,
                                              .spill_directory = g_get_tmp_dir()};
    bool sound = run(&replay);
    g_assert(!sound || replay.records >= written);
    selection_free(selection);
    buffer_free(&replay.checkpoint);
    buffer_free(&pages);
    return sound;
}
