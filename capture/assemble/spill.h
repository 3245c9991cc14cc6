/* The spill file: room on disk for open transactions. It has no name and is never synced, since a
 * restart rereads its contents from the WAL. Calls go only as far as the page cache. One thread. */
#pragma once

#include "dataplane/base/bytes.h"
#include "dataplane/base/error.h"

struct spill;

struct spill_place {
    uint64_t offset;
    uint32_t size;
    uint32_t checksum;
};

/* Makes no file until the first write. The directory is borrowed. */
struct spill *spill_new(const char *directory);
void spill_free(struct spill *spill);

/* After a failure, it may be tried again. */
bool spill_write(struct spill *spill, struct slice bytes, struct spill_place *place,
                 struct error *error);

/* Replaces the buffer's contents. */
bool spill_read(struct spill *spill, struct spill_place place, struct buffer *bytes,
                struct error *error);

/* Once for each write. */
void spill_release(struct spill *spill, struct spill_place place);
