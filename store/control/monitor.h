/* A target's history of figures, in tailrace.monitor: a row for each subscription and interval. */
#pragma once

#include "store/control/progress.h"

/* `row` is a JSON object with the other columns. Rows that ended more than `retention` ago go. */
bool monitor_add(struct pg *pg, const struct progress_key *key, const char *row, uint64_t retention,
                 struct error *error);

/* Each end is a time as the server reads it, in UTC unless it has a zone. */
struct monitor_range {
    const char *from;
    const char *to;
    uint64_t most_rows; /* Neighbours are merged to keep to this. */
};

/* A JSON array of the rows that overlap the range, without the two of counters. For g_free. */
char *monitor_read(struct pg *pg, const struct progress_key *key, struct monitor_range range,
                   struct error *error);
