/* How far a primary's standbys have flushed its WAL. What lies beyond is lost if one is promoted.
 *
 * Each that streams counts, unless the database names the promotable ones. One that vanishes goes
 * on counting for a while, since that may be the first sign of the primary's end. One thread. */
#pragma once

#include <jansson.h>

#include "store/pg/pg.h"

/* Zeroed memory has seen none. */
struct standbys {
    json_t *known; /* By name and address, how far each had "flushed" when it was last "seen". */
    /* As of the last look. */
    uint32_t timeline;
    uint64_t current; /* The primary's own flush position. */
    uint64_t flushed; /* The lowest of theirs; UINT64_MAX if none counts. */
    char slowest[64];
};

/* Without the privileges of pg_read_all_stats, it sees none. */
bool standbys_look(struct standbys *standbys, struct pg *pg, struct error *error);

void standbys_clear(struct standbys *standbys);
