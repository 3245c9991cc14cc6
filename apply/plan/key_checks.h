/* Foreign keys, which the server does not check for the replica role. One thread.
 *
 * They are checked when the target transaction ends, as late steps: the log has a parent's delete
 * before those that it cascades to, and a deferred key's child before its parent. A batch that goes
 * row by row asks which changes have broken one. Those become suspects, and when their transaction
 * is written again each is checked at once, so that it alone can be left out. */
#pragma once

#include "apply/plan/route.h"

struct key_checks;

struct key_checks *key_checks_new(void);
void key_checks_free(struct key_checks *checks);

/* For a change of a table with references. Its ordinal counts those of its source transaction, and
 * is of use only if it has a `source`. Its values are copied. */
void key_checks_add(struct key_checks *checks, struct route *route, const struct row_change *change,
                    uint64_t ordinal);

/* At the end of each batch. Unless they are `due`, the steps wait for a later one. Returns how many
 * values that adds. */
uint64_t key_checks_write(struct key_checks *checks, bool due, struct batch *batch);

/* Only the last transaction's are kept. */
void key_checks_suspect(struct key_checks *checks, uint64_t position, uint64_t ordinal);
bool key_checks_is_suspect(const struct key_checks *checks, uint64_t position, uint64_t ordinal);
