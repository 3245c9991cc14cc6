/* Times single commits, from being sent to the source until they are visible at a target.
 *
 * Polling would take a core from what it measures, and a trigger would change how rows are applied.
 * So the target's table has a CHECK constraint that calls pg_notify. Whoever applies the row runs
 * it, and the server wakes the sleeping listener just after that commit has become visible. */
#pragma once

#include <glib.h>

#include "perf/harness/database.h"

/* Once for each target, while nothing replicates into it. */
void probes_prepare(const struct database *target);

/* These return each commit's delay in seconds, as doubles, for g_array_unref. */

/* Each follows a random pause, so that it finds all idle, and keeps step with no timer. */
GArray *probes_one_at_a_time(const struct database *source, const struct database *target,
                             unsigned count);

/* They arrive at random, at that average rate, whatever became of the earlier ones. Each is timed
 * from when it was due, so that a stall counts against all that it holds up. */
GArray *probes_at_rate(const struct database *source, const struct database *target,
                       unsigned per_second, double seconds);

double probes_percentile(GArray *delays, unsigned percent);
