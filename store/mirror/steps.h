/* What a feeder and a replica say to each other, on a lane of their own. Each step is a
 * MESSAGE_MIRROR that starts with one of these bytes. A queue's own messages travel between them as
 * they are, and a queue is known by its place in the offer. */
#pragma once

#include "dataplane/channel/lane.h"
#include "store/queue/queue.h"

enum mirror_step {
    /* From the feeder. */
    STEP_OFFER,  /* u32 epoch, then the name of each queue. */
    STEP_SELECT, /* u32 the queue that the messages after this are for. */
    STEP_BEGIN,  /* u64 start, u64 position and the head, for a selected queue to begin again at. */
    STEP_PART,   /* The next bytes of a round's parcel. */
    /* u64 its number, u64 time, and u64 the start of each queue. It is over once the replica has
     * on disk all that came before. */
    STEP_ROUND,

    /* From the replica. */
    STEP_HOLDINGS, /* For each queue: u64 its position, and its head. */
    /* u64 the number of the last round that is over, u64 a count of its work, u64 how many
     * STEP_BEGIN it has obeyed, and u64 the position on disk of each queue. */
    STEP_STANDING,
    STEP_AGAIN, /* It has failed, and wants a new offer. */
};

/* A parcel is a row of u8 kind, u32 size and the bytes, for what has changed since the last. */
enum parcel_item {
    PARCEL_STATE,   /* As from state_export. */
    PARCEL_COURSES, /* The file; empty if there is none. */
    PARCEL_CONFIGURATION,
    PARCEL_FORMAT, /* u32 the version of the data_dir, before any state that needs it. */
};

enum {
    MIRROR_BURST = 64,
    PARCEL_PART_SIZE = 256 << 10,
    PARCEL_SIZE_LIMIT = 1 << 30,
};

/* Only with room in the lane. Frees the body. */
static inline void step_send(struct lane *lane, enum mirror_step step, struct buffer *body)
{
    uint8_t first = (uint8_t)step;
    lane_send(lane,
              message_new(MESSAGE_MIRROR, (struct slice[]){{&first, 1}, buffer_slice(body)}, 2));
    buffer_free(body);
}

static inline bool step_fail_malformed(struct error *error)
{
    return fail(error, ERROR_OPERATOR,
                "the other instance sent what this one cannot read; run the same release of "
                "Tailrace on both");
}
