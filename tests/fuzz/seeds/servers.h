/* What the seeders that ask a server share. */
#pragma once

#include <glib.h>

#include "dataplane/base/bytes.h"
#include "store/pg/pg.h"
#include "tests/support/server.h"
#include "tests/support/settings.h"
#include "tests/support/sql.h"

/* Walks the installed versions, or with `few` only the oldest. 0 gives the first, and ends them. */
static inline int next_version(int version, bool few)
{
    if (version == 0)
        return SERVER_OLDEST_VERSION;
    while (!few && ++version <= SERVER_NEWEST_VERSION) {
        if (server_version_installed(version))
            return version;
    }
    return 0;
}

/* For PQclear. */
static inline PGresult *binary_rows(PGconn *session, const char *sql)
{
    PGresult *result = PQexecParams(session, sql, 0, NULL, NULL, NULL, NULL, 1);
    if (PQresultStatus(result) != PGRES_TUPLES_OK)
        test_abort("%s: %s", sql, PQerrorMessage(session));
    return result;
}

static inline struct slice cell(const PGresult *result, int row, int column)
{
    return (struct slice){(const uint8_t *)PQgetvalue(result, row, column),
                          (size_t)PQgetlength(result, row, column)};
}

static inline uint64_t number_of(const char *text)
{
    return g_ascii_strtoull(text, NULL, 10);
}
