/* What capture needs of a source. */
#pragma once

#include "store/pg/pg.h"

/* Adds to `problems` (of char *, for g_free) everything that would stop capture on this source,
 * each with its fix. Changes nothing. False only if the source could not be asked. */
bool capture_check_requirements(struct pg *pg, GPtrArray *problems, struct error *error);
