/* The latest write and the latest delete that a peer knows of, for each row whose writes may still
 * be crossed by older ones. It is only an index of what the queues hold, and is made again from
 * them at each start. A large one lies in a scratch file, so that a long partition costs disk and
 * not memory. One thread at a time. */
#pragma once

#include "dataplane/value/identity.h"
#include "store/state/state.h"

/* A version with its node's rank below it, so that two compare as numbers. 0 is none. */
typedef uint64_t stamp;

enum {
    STAMP_RANK_BITS = 8
};

static inline stamp stamp_of(uint64_t version, unsigned rank)
{
    return version << STAMP_RANK_BITS | rank;
}

static inline uint64_t stamp_version(stamp given)
{
    return given >> STAMP_RANK_BITS;
}

static inline unsigned stamp_rank(stamp given)
{
    return given % (1U << STAMP_RANK_BITS);
}

/* A node's own writes come in order, so a later one is never a reason to refuse an earlier. */
static inline bool stamp_beats(stamp one, stamp other)
{
    return one > other && stamp_rank(one) != stamp_rank(other);
}

struct row_version {
    stamp latest; /* Of any write. */
    stamp tombstone;
};

struct versions;

/* The state is borrowed, for its folder. With NULL, all is kept in memory. */
struct versions *versions_new(const struct state *state);
void versions_free(struct versions *versions);

/* Zeros if it has none. */
struct row_version versions_find(const struct versions *versions, struct identity row);

/* Keeps the higher of each. Fails, changing nothing, if there is no room on the disk. */
bool versions_note(struct versions *versions, struct identity row, struct row_version noted,
                   struct error *error);

/* No write is still to come whose version is this or lower, so those may be forgotten. */
void versions_pass(struct versions *versions, uint64_t version);

/* Those that are stored, some of which it may be about to forget. */
uint64_t versions_count(const struct versions *versions);
uint64_t versions_count_tombstones(const struct versions *versions);
