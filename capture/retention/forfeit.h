/* Giving up the WAL that a stopped capture holds. Nothing can tell which tables it changes, so all
 * are reloaded, and an engine that keeps a mirror of the catalogs must copy them afresh. All of
 * these block. */
#pragma once

#include "capture/retention/shedder.h"

/* Closes the shedder, and advances the slot to the present. It may be repeated. */
bool forfeit_log(struct pg *pg, const struct capture_options *options, struct shedder *shedder,
                 struct error *error);

/* Makes the next start copy the catalogs afresh, from past that position, and reload every table.
 */
bool forfeit_mirror(struct state *state, uint64_t position, struct error *error);

/* How far the log was last given up; 0 if it never was. */
bool forfeit_position(struct state *state, uint64_t *position, struct error *error);

/* The tables (of struct table) that are selected now and, for those that have gone,
 * table_of_all. For g_ptr_array_unref. */
GPtrArray *forfeit_tables(struct pg *pg, const struct capture_options *options,
                          struct error *error);
