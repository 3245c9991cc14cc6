/* The node's replication slot, which either engine makes again if it is lost. These block. */
#pragma once

#include "capture/log_plan.h"
#include "store/pg/pg.h"

enum {
    /* From this on, a standby can copy a logical slot. */
    SLOT_FAILOVER_VERSION = 170000
};

/* The statement that makes it, for g_free. */
char *slot_creation_sql(const struct log_plan *plan, struct pg *pg);

/* Makes the slot of this epoch a copy of the latest earlier one, and drops all of those, so that an
 * instance which was replaced can release nothing. Fails if there is one of a later epoch. */
bool slot_succeed(struct pg *pg, const struct log_plan *plan, struct error *error);

/* Does that. Then it makes the slot again, with a warning, if it is missing or was invalidated.
 * Fails for one that is the user's own. Works on a replication connection too. */
bool slot_restore(struct pg *pg, const struct log_plan *plan, struct error *error);

/* Fails unless it exists, and has its WAL. */
bool slot_require_sound(struct pg *pg, const char *slot, struct error *error);

/* Ends whoever reads it. It need not exist. */
bool slot_drop(struct pg *pg, const char *slot, struct error *error);

/* Gives the plan's name to the slot `spare`, unless that is done already. */
bool slot_replace(struct pg *pg, const struct log_plan *plan, const char *spare,
                  struct error *error);
