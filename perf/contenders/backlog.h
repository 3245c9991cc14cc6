/* A backlog, and the contenders' turns at catching up with it. */
#pragma once

#include "perf/contenders/field.h"

struct backlog {
    unsigned size;
    unsigned last_mark;
    const char *digest;
};

/* The contenders must be stopped. */
struct backlog backlog_write(const struct field *field, unsigned size);

/* Starts the contender, and returns the seconds until the last row is visible. It goes on running.
 */
double backlog_time(const struct backlog *backlog, struct contender *contender);

/* Call this next. The copy is verified before the contender is stopped, and with no further wait,
 * so that a last row which overtook the others would be found out. */
void backlog_finish(const struct backlog *backlog, struct contender *contender);

/* Writes one, and gives each contender its turn. Adds to `rates`, which has one for each. */
void backlog_race(struct field *field, unsigned size, unsigned round, struct samples *rates);

/* Reports those rates, and each one's over built-in replication's, which is the second. `chart` is
 * for the ratios, or NULL. `goal` is for Tailrace's, or 0. */
void backlog_report(struct report *report, const struct field *field, const char *name,
                    const struct samples *rates, const struct chart *chart, double goal);
