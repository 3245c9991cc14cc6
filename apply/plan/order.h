/* Rows that are looked up in the order of their keys find the index's pages, and often the table's,
 * in the server's caches. */
#pragma once

#include "apply/plan/fold.h"

/* Only roughly: by the first bytes in which their keys differ. */
void order_by_key(struct folded_row **rows, size_t count);
