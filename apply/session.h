/* The settings under which rows are written to a target, by apply and by loads alike. */
#pragma once

#include "store/pg/pg.h"

/* Turns the target's triggers and foreign keys off: the source has already run them. */
bool session_become_replica(struct pg *pg, struct error *error);

/* Puts the database's own search path behind pg_catalog, since users' check functions rely on it.
 * From then on, a statement of ours must qualify every function that it calls. */
bool session_use_own_path(struct pg *pg, bool for_transaction, struct error *error);
/* Undoes that for the rest of the transaction, since a binding's queries qualify nothing. */
bool session_use_narrow_path(struct pg *pg, struct error *error);

/* Fails unless the server could take another connection that is only good to have, and still have
 * its reserved ones and a few more free. A superuser's connection would take even the reserved. */
bool session_require_spare_connection(struct pg *pg, struct error *error);
