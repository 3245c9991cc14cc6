#include "capture/physical/checkpoint.h"

#include <inttypes.h>
#include <zstd.h>

#include "dataplane/base/counted_bytes.h"
#include "store/lmdb/format.h"

enum {
    CHECKPOINT_VERSION = 2,
    LATER_PARTS_ALLOWANCE = 1 << 20,
    PART_COUNT_LIMIT = 1000,
    PACKING_LEVEL = 1,
};

static const char record_name[] = CHECKPOINT_STATE_NAME;
static const char part_prefix[] = CHECKPOINT_PART_PREFIX;

static char *part_name(uint64_t number)
{
    return g_strdup_printf("%s%016" PRIx64, part_prefix, number);
}

static void encode(const struct checkpoint *checkpoint, struct buffer *record)
{
    put_u32(record, CHECKPOINT_VERSION);
    put_u64(record, checkpoint->identity.system_identifier);
    put_u32(record, checkpoint->identity.timeline);
    put_u32(record, checkpoint->identity.segment_size);
    put_u32(record, checkpoint->identity.version);
    put_u32(record, checkpoint->tablespace);
    put_u64(record, checkpoint->incarnation);
    put_u64(record, checkpoint->start);
    put_u64(record, checkpoint->published);
    put_u64(record, (uint64_t)checkpoint->published_time);
    put_u64(record, checkpoint->place.position);
    put_u64(record, checkpoint->place.previous);
    put_u64(record, checkpoint->place.restart);
    put_u64(record, checkpoint->first_part);
    put_u64(record, checkpoint->next_part);
    put_u64(record, checkpoint->first_part_size);
    put_u64(record, checkpoint->later_parts_size);
}

/* What follows the version. */
static bool decode(struct reader *record, struct checkpoint *checkpoint)
{
    checkpoint->identity.system_identifier = read_u64(record);
    checkpoint->identity.timeline = read_u32(record);
    checkpoint->identity.segment_size = read_u32(record);
    checkpoint->identity.version = read_u32(record);
    checkpoint->tablespace = read_u32(record);
    checkpoint->incarnation = read_u64(record);
    checkpoint->start = read_u64(record);
    checkpoint->published = read_u64(record);
    checkpoint->published_time = (int64_t)read_u64(record);
    checkpoint->place.position = read_u64(record);
    checkpoint->place.previous = read_u64(record);
    checkpoint->place.restart = read_u64(record);
    checkpoint->first_part = read_u64(record);
    checkpoint->next_part = read_u64(record);
    checkpoint->first_part_size = read_u64(record);
    checkpoint->later_parts_size = read_u64(record);
    return reader_finished(record);
}

static bool fail_damaged(struct state *state, struct error *error)
{
    return fail(error, ERROR_OPERATOR,
                "capture's checkpoint in the data_dir %s is damaged; " FIX_START_COLD,
                state_directory(state));
}

static bool fail_version(struct state *state, uint32_t version, struct error *error)
{
    const struct version_range range = {CHECKPOINT_VERSION, CHECKPOINT_VERSION};
    return fail(error, ERROR_OPERATOR,
                "capture's checkpoint in the data_dir %s has format version %u, and this program "
                "reads %s; %s",
                state_directory(state), version, version_range_text(range).text,
                version_range_fix(range, version));
}

bool checkpoint_check_format(struct state *state, struct error *error)
{
    g_autoptr(GBytes) value = NULL;
    if (!state_get(state, record_name, &value, error))
        return false;
    if (value == NULL)
        return true;
    struct reader record = reader_of(slice_of_bytes(value));
    uint32_t version = read_u32(&record);
    return version <= CHECKPOINT_VERSION || fail_version(state, version, error);
}

bool checkpoint_load(struct state *state, struct checkpoint *checkpoint, bool *found,
                     struct error *error)
{
    g_autoptr(GBytes) value = NULL;
    if (!state_get(state, record_name, &value, error))
        return false;
    *found = value != NULL;
    if (value == NULL)
        return true;
    struct reader record = reader_of(slice_of_bytes(value));
    uint32_t version = read_u32(&record);
    if (version != CHECKPOINT_VERSION)
        return fail_version(state, version, error);
    return decode(&record, checkpoint) || fail_damaged(state, error);
}

/* A part is a journal, or from STORE_FORMAT_PACKED_MIRROR on a zstd frame of one. No journal starts
 * as a frame does, so a checkpoint can have both. */
static bool put_part(struct state *state, const char *name, struct slice journal,
                     struct error *error)
{
    if (data_dir_version(state_directory(state)) < STORE_FORMAT_PACKED_MIRROR)
        return state_put(state, name, journal, error);
    size_t room = ZSTD_compressBound(journal.size);
    g_autofree uint8_t *packed = g_malloc(room);
    size_t size = ZSTD_compress(packed, room, journal.bytes, journal.size, PACKING_LEVEL);
    bool is_smaller = !ZSTD_isError(size) && size < journal.size;
    return state_put(state, name, is_smaller ? (struct slice){packed, size} : journal, error);
}

static bool replay_bytes(struct mirror *mirror, struct slice part, uint64_t restart)
{
    if (part.size < sizeof(uint32_t) || load_u32(part.bytes) != ZSTD_MAGICNUMBER)
        return mirror_replay(mirror, part, restart);
    /* Its two codes for a size that is not known are too large to allocate. */
    size_t size = ZSTD_getFrameContentSize(part.bytes, part.size);
    g_autofree uint8_t *journal = g_try_malloc(size);
    return journal != NULL && ZSTD_decompress(journal, size, part.bytes, part.size) == size &&
           mirror_replay(mirror, (struct slice){journal, size}, restart);
}

static bool replay_part(struct state *state, uint64_t number, uint64_t restart,
                        struct mirror *mirror, struct error *error)
{
    g_autofree char *name = part_name(number);
    g_autoptr(GBytes) part = NULL;
    if (!state_get(state, name, &part, error))
        return false;
    return (part != NULL && replay_bytes(mirror, slice_of_bytes(part), restart)) ||
           fail_damaged(state, error);
}

struct mirror *checkpoint_load_mirror(struct state *state, const struct checkpoint *checkpoint,
                                      struct error *error)
{
    struct mirror *mirror = mirror_new(checkpoint->tablespace);
    for (uint64_t number = checkpoint->first_part; number < checkpoint->next_part; number++) {
        if (!replay_part(state, number, checkpoint->place.restart, mirror, error)) {
            mirror_free(mirror);
            return NULL;
        }
    }
    return mirror;
}

bool checkpoint_save(struct state *state, struct checkpoint *checkpoint, struct slice journal,
                     struct error *error)
{
    struct checkpoint next = *checkpoint;
    if (journal.size > 0) {
        if (next.first_part == next.next_part)
            next.first_part_size = journal.size;
        else
            next.later_parts_size += journal.size;
        g_autofree char *name = part_name(next.next_part++);
        if (!put_part(state, name, journal, error))
            return false;
    }
    struct buffer record = {0};
    encode(&next, &record);
    bool saved = state_put(state, record_name, buffer_slice(&record), error);
    buffer_free(&record);
    if (saved)
        *checkpoint = next;
    return saved;
}

/* By listing them, so that those left by a kill go too. */
static bool delete_parts_before(struct state *state, uint64_t number, struct error *error)
{
    g_autofree char *first_kept = part_name(number);
    g_autoptr(GPtrArray) names = state_names(state, part_prefix, error);
    for (unsigned index = 0; names != NULL && index < names->len; index++) {
        if (strcmp(names->pdata[index], first_kept) < 0 &&
            !state_delete(state, names->pdata[index], error))
            return false;
    }
    return names != NULL;
}

bool checkpoint_compact(struct state *state, struct checkpoint *checkpoint, struct error *error)
{
    if (checkpoint->later_parts_size < checkpoint->first_part_size + LATER_PARTS_ALLOWANCE &&
        checkpoint->next_part - checkpoint->first_part < PART_COUNT_LIMIT)
        return true;
    struct mirror *mirror = checkpoint_load_mirror(state, checkpoint, error);
    if (mirror == NULL)
        return false;
    struct buffer dump = {0};
    mirror_dump(mirror, &dump);
    mirror_free(mirror);
    struct checkpoint next = *checkpoint;
    next.first_part = next.next_part;
    next.later_parts_size = 0;
    bool saved = checkpoint_save(state, &next, buffer_slice(&dump), error);
    buffer_free(&dump);
    if (saved)
        *checkpoint = next;
    return saved && delete_parts_before(state, next.first_part, error);
}
