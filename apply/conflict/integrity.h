/* A merge writes in the replica role, in which the server checks neither foreign keys nor
 * deferrable unique ones. */
#pragma once

#include "store/pg/pg.h"

/* Fails, naming a row, if such a key of those tables, or to them, does not hold. `tables` is the
 * text of an oid[]. */
bool integrity_require(struct pg *pg, const char *tables, struct error *error);
