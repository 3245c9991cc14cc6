/* Twins of a physical slot, on the standbys among the hosts that a source's connection string
 * names. PostgreSQL copies no such slot, and a promoted standby must still have the WAL that
 * capture needs.
 */
#pragma once

#include "capture/capture.h"

/* Both borrowed. */
struct twins {
    const struct capture_options *options;
    const struct capture_counters *counters;
};

/* The body of a thread, which ends on the halt. It keeps them where the primary's is. */
void *twins_keep(void *twins);

/* Whether that plan has any. */
bool twins_are_kept(const struct database *database, const struct log_plan *plan);

/* Drops them. Goes on past a host that cannot be reached, and then fails. */
bool twins_drop(const struct database *database, const struct log_plan *plan, struct error *error);
