/* The agent for a PostgreSQL target.
 *
 * A transaction starts with our origin marker and moves the progress row, which the server refuses
 * unless the row is as expected. COMMIT is sent only once every row count has been checked, unless
 * the server checks them. It is asynchronous: what a crash of the target loses is still in the
 * queues. */
#pragma once

#include "apply/agent/agent.h"
#include "store/control/progress.h"

/* Connects, and so blocks. The database and the key's strings are borrowed. `spill` says which of
 * the two positions it moves. */
struct agent *pg_agent_new(const struct database *database, const struct progress_key *key,
                           uint64_t epoch, bool spill, struct error *error);

struct pipeline;

/* The same, on a connection that is ready. Takes over the pipeline. */
struct agent *pg_agent_on(struct pipeline *pipeline, const struct progress_key *key, uint64_t epoch,
                          bool spill);
