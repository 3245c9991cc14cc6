/* What becomes of a source's text in a target. The target's server does all converting. */
#pragma once

#include "store/pg/pg.h"

/* Fails if the target cannot convert from the source's encoding at all. If some text may fail or
 * change its meaning, sets `*warning` for g_free; otherwise to NULL. */
bool conversion_check(struct pg *target, const char *source_encoding, char **warning,
                      struct error *error);
