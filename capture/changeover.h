/* A changeover moves a source between the WAL and pgoutput, within one stream, so that its targets
 * need no reload.
 *
 * Either engine can go on from wherever the send queue ends, if its slot and its record of the
 * catalogs are older than that. So those are made while the old engine runs, under a *spare* slot,
 * and the engines change places when the node next starts. They tell of schema changes in different
 * ways, so there must be none to the tables from before the targets have caught up until then.
 *
 * A record in the data_dir says how far it has got, and a start finishes or undoes it. All of these
 * block. */
#pragma once

#include "capture/capture.h"

/* A format, for the name of a slot that the user supplied. */
#define CHANGEOVER_OWN_SLOT                                                     \
    "your own slot is left with no reader, and keeps WAL until you run SELECT " \
    "pg_drop_replication_slot('%s');"

/* The plan under which the new slot and publication are set up. */
struct log_plan changeover_spare_plan(const struct log_plan *next);

/* Before that set-up. Keeps other changeovers out for as long as the connection lasts. */
bool changeover_begin(const struct capture_options *options, struct pg *pg,
                      const struct log_plan *next, struct error *error);

/* After it: gives the new engine what it starts from. */
bool changeover_prepare(const struct capture_options *options, struct pg *pg, struct error *error);

/* Once the targets have all from before that, and the send queue has committed up to `reached`. */
bool changeover_order(const struct capture_options *options, uint64_t reached, struct error *error);

/* Removes all that was made for one. */
bool changeover_abandon(const struct database *database, struct error *error);

/* Tries that again, if it has failed. Cheap otherwise. */
void changeover_sweep(const struct database *database);

/* At each start, before capture's. `options` is NULL on a node that is no source, and `plan` is the
 * node's own. After ERROR_UNAVAILABLE it must be called again. */
bool changeover_conclude(const struct database *database, const struct capture_options *options,
                         struct log_plan *plan, struct error *error);

/* Sets whether pgoutput has written that anchor, which the WAL then cannot be read again from. */
bool changeover_has_inherited(struct state *state, struct anchor anchor, bool *is_inherited,
                              struct error *error);
