/* The roster: the source's objects as the target has last taken them up, in tailrace.objects.
 *
 * It ties the source's keys (store/schema/facts.h) to the names that they have here, so a rename is
 * told from a drop, and what only the target has is left alone. */
#pragma once

#include "store/control/progress.h"
#include "store/schema/facts.h"

/* Its own entry, which says whose keys the others have, and whether they were ever all there. */
#define ROSTER_COVER "cover"

/* From each key to its "digest", which is 0 unless the object was taken up whole, and its
 * "contents". A new reference. */
json_t *roster_read_index(struct pg *pg, const struct progress_key *key, struct error *error);

/* The objects whose keys or bare names are in the text of an array, as a new reference. */
json_t *roster_read(struct pg *pg, const struct progress_key *key, const char *wanted,
                    struct error *error);

/* 0 if there is none. */
bool roster_read_cover_digest(struct pg *pg, const struct progress_key *key, uint64_t *digest,
                              struct error *error);

/* NULL forgets the object. */
bool roster_store(struct pg *pg, const struct progress_key *key, const char *object_key,
                  const json_t *object, uint64_t digest, struct error *error);

/* Which of the source's contents a materialized view or a large object has. */
bool roster_store_contents(struct pg *pg, const struct progress_key *key, const char *object_key,
                           const char *contents, struct error *error);

/* For when the keys mean nothing any more. The objects are then found again by their names. */
bool roster_forget(struct pg *pg, const struct progress_key *key, struct error *error);
