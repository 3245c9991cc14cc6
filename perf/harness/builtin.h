/* PostgreSQL's own logical replication of every table, at its best settings. */
#pragma once

#include <libpq-fe.h>

#include "perf/harness/database.h"

struct builtin {
    const struct database *source;
    const struct database *target;
    PGconn *session; /* At the target, so that no start has to wait for a connection. */
};

/* Returns once the rows are copied, with the subscription running. Borrows the databases. */
struct builtin builtin_new(const struct database *source, const struct database *target);
void builtin_end(struct builtin *builtin);

void builtin_start(struct builtin *builtin);

/* The target must have caught up, and the source must be quiet. */
void builtin_stop(struct builtin *builtin);
