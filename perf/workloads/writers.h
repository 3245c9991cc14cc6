/* Backlogs are made by a procedure, since a client would spend most of its time on round trips. */
#pragma once

/* Creates that procedure. `declarations` and `statements` are PL/pgSQL for one transaction, and the
 * statements may use `size`, the number of rows or tables to draw from. */
void writers_define(const char *database, unsigned size, const char *declarations,
                    const char *statements);

/* Runs it in two sessions, for that many transactions in all. Serves as a workload's `write`. */
void writers_run(const char *database, unsigned transactions);
