/* Capture's restart state: a small record, and the mirror's journal in numbered parts.
 *
 * A part is written before the record that counts it, and deleted after the record that no longer
 * does, so a kill at any moment leaves a whole checkpoint. These calls block on the disk. */
#pragma once

#include "capture/assemble/decoder.h"
#include "store/state/state.h"

#define CHECKPOINT_STATE_NAME "capture/checkpoint"
#define CHECKPOINT_PART_PREFIX "capture/mirror/"

struct checkpoint {
    struct wal_identity identity;
    uint32_t tablespace;
    uint64_t incarnation;
    uint64_t start; /* Of the stream: the seed's consistent point. */
    /* The send queue must hold everything up to here, since it cannot be decoded again. */
    uint64_t published;
    int64_t published_time; /* As in an anchor there. */
    struct decoder_place place;

    uint64_t first_part;
    uint64_t next_part;
    uint64_t first_part_size;
    uint64_t later_parts_size;
};

/* Fails if a later release has stored it. */
bool checkpoint_check_format(struct state *state, struct error *error);

bool checkpoint_load(struct state *state, struct checkpoint *checkpoint, bool *found,
                     struct error *error);

/* For `mirror_free`. */
struct mirror *checkpoint_load_mirror(struct state *state, const struct checkpoint *checkpoint,
                                      struct error *error);

/* `journal` is what the mirror has added since the checkpoint before. Updates the parts' fields,
 * but only on success. */
bool checkpoint_save(struct state *state, struct checkpoint *checkpoint, struct slice journal,
                     struct error *error);

/* Once the parts have outgrown the mirror that they build, replaces them with a dump of it. */
bool checkpoint_compact(struct state *state, struct checkpoint *checkpoint, struct error *error);
