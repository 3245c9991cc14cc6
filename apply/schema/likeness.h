/* Whether a target's column holds the source's values as they are. */
#pragma once

#include "store/pg/pg.h"

/* The same type, or text for text, and no narrower. */
bool likeness_of_type(const struct column *source, struct qualified_name type, int64_t modifier);

/* The source column's type as SQL spells it, for g_free. Only its name, if the target lacks it. */
char *likeness_spell_type(struct pg *pg, const struct column *source);

/* Fails with the rest of a sentence about the column, which gives both definitions. */
bool likeness_of_definition(struct column_definition source, struct column_definition target,
                            struct error *error);
