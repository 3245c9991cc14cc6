/* Compresses messages for a slow link, each by itself. One thread.
 *
 *     body of MESSAGE_PACKED    u8 method, u32 size of the original, an LZ4 block or a zstd frame
 */
#pragma once

#include "dataplane/message/message.h"

/* From the weakest to the strongest. The numbers are on the wire. */
enum compression {
    COMPRESSION_NONE,
    COMPRESSION_LZ4,
    COMPRESSION_ZSTD,
};

/* In any letter case. Any other name is COMPRESSION_NONE. */
enum compression compression_parse(const char *name);

struct packer;

/* It packs nothing until a method is chosen, but unpacks all. */
struct packer *packer_new(void);
void packer_free(struct packer *packer);
void packer_choose(struct packer *packer, enum compression method);

/* Both take over the caller's reference, and return one. */

/* Gives back a message that would not shrink. */
struct message *packer_pack(struct packer *packer, struct message *message);

/* For one of at least MESSAGE_FRAME_SIZE bytes, of which nothing else is trusted. Gives back one
 * that is not packed. NULL on failure. The result is still to be verified. */
struct message *packer_unpack(struct packer *packer, struct message *message, struct error *error);
