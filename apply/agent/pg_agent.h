/* The agent for a PostgreSQL target: prepared statements, pipelined on one connection.
 *
 * A transaction starts with our origin marker and ends by moving the progress row, which the server
 * refuses unless the row is as expected. COMMIT is sent only once every row count has been checked,
 * and is asynchronous: what a crash of the target loses is still in the queues. */
#pragma once

#include "apply/agent/agent.h"
#include "store/control/progress.h"

/* Takes over the connection, even on failure. The key's strings are borrowed. `spill` says which
 * of the two positions it moves. */
struct agent *pg_agent_new(struct pg *pg, const struct progress_key *key,
                           const struct progress *progress, bool spill, struct error *error);
