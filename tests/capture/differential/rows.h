/* Random statements that change rows. */
#pragma once

#include "tests/capture/differential/writer.h"

/* Ends with an empty one. */
extern const struct action row_actions[];

/* These return whether any row changed. */
bool rows_update(struct writer *writer);
bool rows_delete(struct writer *writer);

/* With more subtransactions than a session caches, of which some fail after they wrote. */
bool rows_insert_in_subtransactions(struct writer *writer, const struct subject *subject);

/* Adds rows to this table, which may be a partition. */
bool rows_insert(struct writer *writer, const struct subject *subject);
