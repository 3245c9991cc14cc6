/* A plea tells a node that a peer has left one of its rows out, for a clash (clash.h). By then the
 * node has usually met the same clash, and buried the row. If it still has it, the rival has since
 * gone or lost, so it writes the row again, as it is, for the peers that lack it. */
#pragma once

#include <jansson.h>

#include "store/pg/pg.h"

/* What follows the marker: JSON in ASCII, for g_free. */
char *plea_text(const char *node, const struct table *table, const struct slice *fields);

/* A new reference if the signal is a plea to that node; otherwise NULL. */
json_t *plea_read(const char *signal, const char *node);

/* In a transaction of its own, under the replica role. A row that `counts` is deleted and inserted,
 * since an update would carry only its deltas. */
bool plea_answer(struct pg *pg, const json_t *plea, bool counts, struct error *error);
