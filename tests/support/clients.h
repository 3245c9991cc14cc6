/* PostgreSQL's own client programs. `database` is a connection string. */
#pragma once

#include "tests/support/child.h"
#include "tests/support/server.h"

/* With that server's psql. Aborts at the first error. */
void psql_run(const struct server *server, const char *database, const char *script);

/* Kills it, and returns once its sessions are gone, so that nothing more commits. Aborts if it had
 * ended by itself, since the load was then missing. */
void pgbench_stop(struct child *pgbench, const char *database);
