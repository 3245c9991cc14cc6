/* SQL for tests. `database` is a connection string, and each such call has a session of its own.
 * The SQL is a printf format, and may hold several statements. A failure aborts the test. Every
 * string returned here lasts as long as the process. */
#pragma once

#include <libpq-fe.h>

#define SQL_FORMAT(position) __attribute__((format(printf, position, (position) + 1)))

void sql_run(const char *database, const char *format, ...) SQL_FORMAT(2);

/* The first column of the first row; "" if it is null or there is no row. */
const char *sql_value(const char *database, const char *format, ...) SQL_FORMAT(2);

/* Polls until the query gives true. Until patience runs out, an error counts as "not yet". */
void sql_await(const char *database, const char *format, ...) SQL_FORMAT(2);

/* A line for each table of the schema, with its name, its number of rows and a hash of them, all
 * from one snapshot. The order of rows and of columns does not count. */
const char *sql_digest(const char *database, const char *schema);

/* A session that lasts, as for an open transaction. End it with PQfinish. */
PGconn *sql_connect(const char *database);
void sql_session_run(PGconn *session, const char *format, ...) SQL_FORMAT(2);
const char *sql_session_value(PGconn *session, const char *format, ...) SQL_FORMAT(2);

/* The last result, for PQclear. */
PGresult *sql_session_query(PGconn *session, const char *format, ...) SQL_FORMAT(2);
