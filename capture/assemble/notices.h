/* What one transaction did to selected tables that rows do not describe.
 *
 * Each table is noted as it was before the transaction first touched it, and compared at the end,
 * so the steps between (a transient name, a half-made table) say nothing. Every GONE comes before
 * any RELOAD, which keeps two tables that exchange names apart. */
#pragma once

#include "capture/catalog/relation.h"
#include "dataplane/message/log_writer.h"

struct notices;

/* Both borrowed. */
struct notices *notices_new(const struct catalog *catalog, const struct relations *relations);
void notices_free(struct notices *notices);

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
bool notices_write_next(struct notices *notices, struct log_writer *log, bool *done,
                        struct error *error);
