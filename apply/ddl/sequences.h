/* Keeping a target's sequences from giving out a number that the source has. */
#pragma once

#include "store/control/roster.h"

/* Sets them to one batch of the source's (capture/schema/scope.h). One goes back only with
 * `may_go_back`, and only if nothing else has moved it. Adds to `notes` for those that it cannot.
 */
bool sequences_follow(struct pg *pg, const struct progress_key *key, const json_t *batch,
                      bool may_go_back, json_t *notes, struct error *error);

/* For when the source cannot be asked: moves each past the indexed columns that take its numbers.
 */
bool sequences_pass_rows(struct pg *pg, const struct progress_key *key, struct error *error);

/* The statements that would do so for all of a cluster's, for g_free; "" if none is behind. */
char *sequences_passing(struct pg *pg, const char *cluster, struct error *error);

/* For when the source is lost, and may have given out numbers that never arrived: moves each of the
 * sequences, the text of an oid[], `margin` steps past both its own value and its columns'. With
 * `only_if_behind`, one that is ahead of its columns stays. Adds a sentence to `notes` for each
 * that it may not move. */
bool sequences_leap(struct pg *pg, const char *oids, unsigned margin, bool only_if_behind,
                    json_t *notes, struct error *error);
