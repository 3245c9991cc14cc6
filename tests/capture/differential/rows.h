/* Random statements that change rows. */
#pragma once

#include "tests/capture/differential/writer.h"

/* Ends with an empty one. */
extern const struct action row_actions[];

/* Adds rows to this table, which may be a partition. */
bool rows_insert(struct writer *writer, const struct subject *subject);
