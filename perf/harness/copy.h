/* Binary COPY, to and from memory. */
#pragma once

#include <glib.h>
#include <libpq-fe.h>

/* `what` is a table, or a query in brackets. For g_bytes_unref. */
GBytes *copy_out(PGconn *session, const char *what);

/* Returns the number of rows. */
unsigned copy_in(PGconn *session, const char *table, GBytes *rows);
