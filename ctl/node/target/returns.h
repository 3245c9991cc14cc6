/* What is different for a return (ctl/config/config.h). It has no tables of its own to keep: at the
 * lead it writes whichever come, and elsewhere it goes by the lead's. It can have none reloaded, so
 * what rows cannot bring across stops it. */
#pragma once

#include "apply/apply.h"
#include "ctl/node/target/clerk.h"

/* For apply's question. The answer's binding is the caller's. */
bool returns_answer(const struct clerk *clerk, struct table *table, struct apply_answer *answer,
                    struct error *error);

/* As clerk_consider. */
bool returns_consider(const struct clerk *clerk, const struct apply_outcome *halt,
                      struct progress *progress, struct error *error);
