/* Interleaves random actions of several writers with transaction control, maintenance, crashes of
 * the server and restarts of capture. */
#pragma once

#include "tests/capture/differential/tally.h"
#include "tests/capture/rig.h"

struct workload;

/* Makes the first tables, before capture starts. Borrows all three, and tells the tally which
 * events to require. */
struct workload *workload_new(struct rig *rig, GRand *random, struct tally *tally);
void workload_free(struct workload *workload);

/* Tries every action, as often as its weight. Afterwards no transaction is open or prepared, and
 * capture runs. */
void workload_run_round(struct workload *workload);
