/* A source's timelines. Each promotion ends one and begins the next, and up to there the new log is
 * the old one. These block. */
#pragma once

#include "capture/wal/format.h"
#include "store/pg/pg.h"

/* Fills in the identity's past, for its timeline. The connection is a replication one. A server
 * that has no record of it has no past. */
bool timelines_read(struct pg *pg, struct wal_identity *identity, struct error *error);

/* Whether the log of that identity goes on from one that was read up to `position`, on an earlier
 * timeline. If it does not, sets `*is_forked` unless the server may merely be an outdated primary.
 */
bool timelines_continue(const struct database *database, const struct wal_identity *identity,
                        uint32_t timeline, uint64_t position, bool *is_forked, struct error *error);
