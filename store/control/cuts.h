/* Where several nodes write, a table's copy holds each one's writes up to a position in its log.
 * Those positions are its cut, kept in tailrace.tables. The key is the lead's. */
#pragma once

#include <jansson.h>

#include "store/control/progress.h"

/* In a load's transaction. The cut has positions as text, by node. */
bool cuts_store(struct pg *pg, const struct progress_key *key, const char *table, const json_t *cut,
                struct error *error);

/* One row of (phase, that node's position), or none for a table that is not known. */
PGresult *cuts_find(struct pg *pg, const struct progress_key *key, const char *table,
                    const char *node, struct error *error);

/* 0 if there is none. */
bool cuts_highest(struct pg *pg, const struct progress_key *key, const char *node,
                  uint64_t *position, struct error *error);

/* For when that node's positions have come to mean something else. */
bool cuts_forget(struct pg *pg, const struct progress_key *key, const char *node,
                 struct error *error);
