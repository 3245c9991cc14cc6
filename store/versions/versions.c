#include "store/versions/versions.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "store/state/scratch.h"

enum {
    FIRST_SLOT_COUNT = 1024,
    /* After a sweep a quarter of the slots are used at most, and the next comes at a half. */
    SLOTS_A_ROW = 4,
    MEMORY_SLOT_LIMIT = 1 << 19,
};

struct slot {
    struct identity row;
    struct row_version version; /* Zeros in an empty slot. */
};

struct versions {
    const struct state *state;
    struct slot *slots;
    size_t slot_count;
    uint64_t count;
    uint64_t tombstones;
    stamp highest;
    uint64_t passed;
};

struct versions *versions_new(const struct state *state)
{
    struct versions *versions = g_new0(struct versions, 1);
    versions->state = state;
    return versions;
}

static bool is_in_file(const struct versions *versions)
{
    return versions->state != NULL && versions->slot_count > MEMORY_SLOT_LIMIT;
}

static void free_slots(const struct versions *versions)
{
    if (is_in_file(versions))
        munmap(versions->slots, versions->slot_count * sizeof(struct slot));
    else
        g_free(versions->slots);
}

void versions_free(struct versions *versions)
{
    free_slots(versions);
    g_free(versions);
}

/* The space is taken first, since a full disk would otherwise be a SIGBUS. */
static bool map_slots(struct versions *versions, struct error *error)
{
    size_t size = versions->slot_count * sizeof(struct slot);
    FILE *file = state_open_scratch(versions->state, error);
    if (file == NULL)
        return false;
    errno = posix_fallocate(fileno(file), 0, (off_t)size);
    versions->slots = errno == 0
                          ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0)
                          : MAP_FAILED;
    bool mapped = versions->slots != MAP_FAILED || state_fail_scratch(versions->state, error);
    fclose(file);
    return mapped;
}

/* The row's slot, or the empty one where it belongs. */
static struct slot *find_slot(const struct versions *versions, struct identity row)
{
    for (size_t place = row.low;; place++) {
        struct slot *slot = &versions->slots[place & (versions->slot_count - 1)];
        if (slot->version.latest == 0 || identity_equal(slot->row, row))
            return slot;
    }
}

static void store(struct versions *versions, struct identity row, struct row_version noted)
{
    struct slot *slot = find_slot(versions, row);
    versions->count += slot->version.latest == 0;
    versions->tombstones += slot->version.tombstone == 0 && noted.tombstone != 0;
    versions->highest = MAX(versions->highest, noted.latest);
    *slot = (struct slot){
        row,
        {MAX(slot->version.latest, noted.latest), MAX(slot->version.tombstone, noted.tombstone)}};
}

static bool is_live(const struct versions *versions, stamp given)
{
    return stamp_version(given) > versions->passed;
}

/* Moves the live rows to new slots. */
static bool sweep(struct versions *versions, struct error *error)
{
    struct versions next = {
        .state = versions->state, .slot_count = FIRST_SLOT_COUNT, .passed = versions->passed};
    size_t live = 0;
    for (size_t index = 0; index < versions->slot_count; index++)
        live += is_live(versions, versions->slots[index].version.latest);
    while (next.slot_count < SLOTS_A_ROW * live)
        next.slot_count *= 2;
    if (!is_in_file(&next))
        next.slots = g_new0(struct slot, next.slot_count);
    else if (!map_slots(&next, error))
        return false;
    for (size_t index = 0; index < versions->slot_count; index++) {
        struct slot slot = versions->slots[index];
        if (!is_live(versions, slot.version.tombstone))
            slot.version.tombstone = 0;
        if (is_live(versions, slot.version.latest))
            store(&next, slot.row, slot.version);
    }
    free_slots(versions);
    *versions = next;
    return true;
}

struct row_version versions_find(const struct versions *versions, struct identity row)
{
    return versions->count > 0 ? find_slot(versions, row)->version : (struct row_version){0};
}

bool versions_note(struct versions *versions, struct identity row, struct row_version noted,
                   struct error *error)
{
    if (!is_live(versions, noted.latest))
        return true;
    if (2 * versions->count >= versions->slot_count && !sweep(versions, error))
        return false;
    store(versions, row, noted);
    return true;
}

void versions_pass(struct versions *versions, uint64_t version)
{
    versions->passed = version;
    if (versions->count == 0 || is_live(versions, versions->highest))
        return;
    free_slots(versions);
    *versions = (struct versions){.state = versions->state, .passed = version};
}

uint64_t versions_count(const struct versions *versions)
{
    return versions->count;
}

uint64_t versions_count_tombstones(const struct versions *versions)
{
    return versions->tombstones;
}
