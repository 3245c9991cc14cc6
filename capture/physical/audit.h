/* The mirror's self-check: now and then, its rows are compared with the source's own catalogs.
 *
 * No snapshot stands at a known position, so the two are compared only where that cannot matter:
 *
 * 1. From one checkpoint on, note each catalog row that a commit changes.
 * 2. Once every transaction then open has ended, read the catalogs. A commit reaches the WAL before
 *    it is visible, and this makes sure of seeing all that the checkpoint had.
 * 3. At a checkpoint past that reading, compare the rows that were not noted.
 *
 * It takes no lock and no slot. The keeper's thread only. */
#pragma once

#include "capture/physical/checkpoint.h"
#include "store/pg/pg.h"

struct audit;

/* Step 1. The checkpoint is the one on disk. */
struct audit *audit_begin(struct pg *pg, const struct checkpoint *checkpoint, struct error *error);

/* NULL is allowed. */
void audit_free(struct audit *audit);

/* Call with the journal of each later checkpoint. Copies what it needs. */
void audit_note(struct audit *audit, struct slice journal);

enum audit_result {
    AUDIT_UNFINISHED, /* Call again later. */
    AUDIT_PASSED,
    AUDIT_DIFFERS, /* The error says where. */
    AUDIT_FAILED,  /* It could not be made. */
};

enum audit_result audit_continue(struct audit *audit, struct pg *pg,
                                 const struct checkpoint *checkpoint, struct error *error);
