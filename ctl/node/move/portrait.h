/* A portrait: the facts (store/schema/facts.h) of a node's schema as it became the source, kept in
 * its data_dir. The others' rosters begin from it, so that they follow each later change in its
 * place.
 */
#pragma once

#include "ctl/config/config.h"
#include "store/pg/pg.h"

/* Takes one, unless the stored one still holds. */
bool portrait_take(struct pg *pg, const struct subscription_config *subscription,
                   struct error *error);

/* JSON with its "facts" and the "database" whose keys they have; "{}" if there is none. For g_free.
 */
char *portrait_read(struct state *state, const char *subscription, struct error *error);
