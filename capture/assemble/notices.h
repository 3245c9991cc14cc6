/* What one transaction did to selected tables that rows do not describe.
 *
 * Each table is noted as it was before the transaction first touched it, and compared at the end,
 * so the steps between (a transient name, a half-made table) say nothing. Every GONE comes before
 * any RELOAD, which keeps two tables that exchange names apart. */
#pragma once

#include "capture/catalog/relation.h"
#include "capture/filter/aside.h"
#include "dataplane/message/log_writer.h"

struct notices;

/* All borrowed. With `describes`, the log also gets each transaction's alterations
 * (alterations.h), and the rows of the tables that a target can alter in place of a reload. */
struct notices *notices_new(const struct catalog *catalog, const struct relations *relations,
                            struct log_writer *log, bool describes, struct asides *asides);
void notices_free(struct notices *notices);

/* At the start of a transaction that changes the catalogs. */
void notices_expect_changes(struct notices *notices);

/* Before the catalog takes a change. `old` or `new` may be NULL. */
void notices_observe(struct notices *notices, enum catalog_kind kind, const union catalog_row *old,
                     const union catalog_row *new);

/* The table must be copied afresh, if it is selected in the end. `reason` is a constant. */
void notices_reload(struct notices *notices, uint32_t oid, const char *reason);

/* A truncate explains the table's new file. */
void notices_truncated(struct notices *notices, uint32_t oid);

/* Whether a table's change should be sent. It is not if the table will be reloaded: a target may
 * lack it, or have another by that name. Ask also for a table that is not selected at this point,
 * since it may be again by the commit. */
bool notices_admit(struct notices *notices, const struct relation *relation);

/* After the last change: writes at most one notice. Sets `*done` when there are no more, and is
 * then ready for the next transaction. */
bool notices_write_next(struct notices *notices, bool *done, struct error *error);
