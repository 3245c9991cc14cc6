/* What capture needs of a source. These add sentences (for g_free) to an array, each with its fix.
 * They change nothing, and are false only if the source could not be asked. */
#pragma once

#include "capture/log_plan.h"
#include "store/pg/pg.h"

/* Everything about the server and the role that would stop capture under this plan. */
bool capture_check_requirements(struct pg *pg, const struct log_plan *plan, GPtrArray *problems,
                                struct error *error);

/* Only what would stop `files` or `stream` and not pgoutput. */
bool capture_find_obstacles(struct pg *pg, enum log_source source, GPtrArray *obstacles,
                            struct error *error);
