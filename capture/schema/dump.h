/* Running pg_dump, for the statements that create a source's objects. */
#pragma once

#include "store/schema/facts.h"

/* The one that is configured, if that is not NULL. Otherwise the server's own, if this machine has
 * it, or else the oldest that can read the server. For g_free. */
char *dump_find_program(struct pg *pg, const char *configured, struct error *error);

/* In a transaction that has exported that snapshot, and whose facts those are. For each key that is
 * null in `statements`, sets the SQL that creates the object. It locks only those tables, a few
 * hundred at a time, and gives way to the application rather than wait for one. */
bool dump_statements(struct pg *pg, const char *program, const char *snapshot, const json_t *facts,
                     json_t *statements, struct error *error);
