/* What DDL means for the tables of one transaction, worked out from the workload's notes (schema.h)
 * by the rules of docs/capture.md, and never from what capture sent.
 *
 * A table is *astray* while it is not captured under the name, and below the parent, that it had
 * when the transaction began.
 *
 * - Its changes are left out from the first `reload` note on, or from the first that is made while
 *   it is astray.
 * - It is gone if it was captured, and ends astray.
 * - It is reloaded if it ends captured, and ends astray, gained a parent, had a `reload` note or a
 *   change left out, or gained a column after a dropped one. */
#pragma once

#include "tests/capture/differential/transcript.h"

struct fates;

struct fates *fates_new(void);
void fates_free(struct fates *fates);

void fates_note(struct fates *fates, struct slice note);

/* For each row or truncate: whether it is left out because of DDL. */
bool fates_leave_out(struct fates *fates, uint32_t table);

/* Writes the notices, and is then ready for the next transaction. */
void fates_conclude(struct fates *fates, struct transcript *transcript);
