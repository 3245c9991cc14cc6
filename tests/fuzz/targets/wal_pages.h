/* Lays records out in pages, as a server would. */
#pragma once

#include "capture/wal/format.h"
#include "dataplane/base/bytes.h"

/* Appends the WAL that holds the parts, from a position at which a record or a page may start.
 * Returns how many records that is. */
size_t wal_pages_write(struct slice parts, const struct wal_identity *identity, uint64_t position,
                       struct buffer *wal);
