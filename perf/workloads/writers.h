/* Loads are made by a procedure, since a client would spend most of its time on round trips. */
#pragma once

#include <libpq-fe.h>

enum {
    WRITER_COUNT = 2
};

struct writers {
    PGconn *sessions[WRITER_COUNT];
};

/* Creates that procedure. `declarations` and `statements` are PL/pgSQL for one transaction, and the
 * statements may use `size`, the number of rows or tables to draw from. */
void writers_define(const char *database, unsigned size, const char *declarations,
                    const char *statements);

/* Runs it in two sessions, for that many transactions in all. Serves as a workload's `write`. */
void writers_run(const char *database, unsigned transactions);

/* Starts it for that long, at that rate in all, or as near to it as the server comes. */
struct writers writers_start_paced(const char *database, double per_second, double seconds);

/* Waits for their end, and returns the number of transactions. */
unsigned writers_finish(const struct writers *writers);
