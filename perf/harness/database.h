/* A workload's database, on a server of its own. Every server has the same settings. */
#pragma once

#include "perf/harness/site.h"
#include "perf/workloads/workload.h"

struct database {
    struct server *server;
    const char *address;     /* A connection string. */
    const char *far_address; /* The same for another server: by TCP, if it listens. */
    const struct site *site; /* Or NULL. */
};

/* With the workload's tables, empty, and those for marks and probes. `setting` is one more line for
 * the server, or NULL. */
struct database database_new(int version, const struct workload *workload);
struct database database_new_at(const struct site *site, const char *setting, int version,
                                const struct workload *workload);

/* For one at a site: takes TCP connections from that site's neighbours. One at each site can. */
void database_listen(struct database *database);

/* Stops the server and deletes its files, which would otherwise still be written out. */
void database_end(const struct database *database);

/* Copies the rows of every table into the same tables of another. */
void database_copy_rows(const struct database *from, const struct database *to);

/* Does now the vacuuming and writing that would otherwise fall into somebody's measurement. */
void database_settle(const struct database *database);

/* Commits a row after all that was committed so far, flushes them, and returns its number. */
unsigned database_mark(const struct database *source);

/* Returns once the marked row is visible. */
void database_await_mark(const struct database *target, unsigned mark);

/* Calls `start`, and returns the seconds from then until the marked row is visible. */
double database_time_arrival(const struct database *target, unsigned mark, void (*start)(void *),
                             void *context);

/* Ends the run, with a failure, unless the copy has this digest from database_digest. */
void database_verify(const struct database *copy, const char *digest);
const char *database_digest(const struct database *database);
