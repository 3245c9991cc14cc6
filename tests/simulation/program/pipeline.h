/* apply/agent/pipeline.h, on a session of the simulated database. It reads the agent's own SQL. */
#pragma once

#include "apply/agent/pipeline.h"
#include "tests/simulation/program/database.h"

/* Takes over the session. */
struct pipeline *pipeline_on(struct session *session);
