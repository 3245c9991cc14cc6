#include "perf/harness/copy.h"

#include <stdlib.h>

#include "tests/support/settings.h"

enum {
    PIECE_BYTES = 64 * 1024
};

static _Noreturn void give_up(PGconn *session)
{
    test_abort("COPY failed: %s", PQerrorMessage(session));
}

static void begin(PGconn *session, const char *what, const char *where, ExecStatusType expected)
{
    g_autofree char *sql = g_strdup_printf("COPY %s %s (FORMAT binary)", what, where);
    PGresult *result = PQexec(session, sql);
    if (PQresultStatus(result) != expected)
        give_up(session);
    PQclear(result);
}

static unsigned finish(PGconn *session)
{
    PGresult *result = PQgetResult(session);
    if (PQresultStatus(result) != PGRES_COMMAND_OK || PQgetResult(session) != NULL)
        give_up(session);
    unsigned rows = (unsigned)strtoul(PQcmdTuples(result), NULL, 10);
    PQclear(result);
    return rows;
}

GBytes *copy_out(PGconn *session, const char *what)
{
    begin(session, what, "TO STDOUT", PGRES_COPY_OUT);
    GString *rows = g_string_new(NULL);
    char *row = NULL;
    for (int size; (size = PQgetCopyData(session, &row, false)) > 0; PQfreemem(row))
        g_string_append_len(rows, row, size);
    finish(session);
    return g_string_free_to_bytes(rows);
}

unsigned copy_in(PGconn *session, const char *table, GBytes *rows)
{
    begin(session, table, "FROM STDIN", PGRES_COPY_IN);
    size_t size = 0;
    const char *data = g_bytes_get_data(rows, &size);
    for (size_t sent = 0; sent < size; sent += PIECE_BYTES) {
        if (PQputCopyData(session, data + sent, (int)MIN(size - sent, PIECE_BYTES)) != 1)
            give_up(session);
    }
    if (PQputCopyEnd(session, NULL) != 1)
        give_up(session);
    return finish(session);
}
