/* A merge writes in the replica role, in which the server checks no foreign key. */
#pragma once

#include "store/pg/pg.h"

/* Fails, naming a row, if a foreign key of those tables, or to them, does not hold. `tables` is the
 * text of an oid[]. */
bool orphans_require_none(struct pg *pg, const char *tables, struct error *error);
