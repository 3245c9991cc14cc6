/* The server's own decoder, against which capture is judged. */
#pragma once

#include <libpq-fe.h>

/* On a publication of all tables, from now on. */
void oracle_start(const char *source);

/* What it has decoded since the last call, a message in each row, for PQclear. */
PGresult *oracle_messages(const char *source);

/* The same, in the form of `rig_changes`. */
const char *oracle_changes(const char *source);
