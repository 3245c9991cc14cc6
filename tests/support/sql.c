#include "tests/support/sql.h"

#include <glib.h>
#include <stdarg.h>
#include <stdbool.h>

#include "tests/support/scratch.h"
#include "tests/support/settings.h"
#include "tests/support/text.h"

static void ignore_notice(void *unused, const char *message)
{
    (void)unused;
    (void)message;
}

static PGconn *try_connect(const char *database)
{
    PGconn *session = PQconnectdbParams((const char *[]){"client_encoding", "dbname", NULL},
                                        (const char *[]){"UTF8", database, NULL}, true);
    PQsetNoticeProcessor(session, ignore_notice, NULL);
    return session;
}

PGconn *sql_connect(const char *database)
{
    PGconn *session = try_connect(database);
    if (PQstatus(session) != CONNECTION_OK)
        test_abort("cannot connect to %s: %s", database, PQerrorMessage(session));
    return session;
}

static PGresult *query(PGconn *session, const char *sql)
{
    PGresult *result = PQexec(session, sql);
    ExecStatusType status = PQresultStatus(result);
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
        test_abort("%sin: %.2000s", PQerrorMessage(session), sql);
    return result;
}

static const char *first_value(const PGresult *result)
{
    return PQntuples(result) > 0 && PQnfields(result) > 0 ? PQgetvalue(result, 0, 0) : "";
}

static const char *value(PGconn *session, const char *sql)
{
    PGresult *result = query(session, sql);
    const char *text = scratch_keep(g_strdup(first_value(result)));
    PQclear(result);
    return text;
}

PGresult *sql_session_query(PGconn *session, const char *format, ...)
{
    g_autofree char *sql = NULL;
    FORMAT_INTO(sql, format);
    return query(session, sql);
}

void sql_session_run(PGconn *session, const char *format, ...)
{
    g_autofree char *sql = NULL;
    FORMAT_INTO(sql, format);
    PQclear(query(session, sql));
}

const char *sql_session_value(PGconn *session, const char *format, ...)
{
    g_autofree char *sql = NULL;
    FORMAT_INTO(sql, format);
    return value(session, sql);
}

void sql_run(const char *database, const char *format, ...)
{
    g_autofree char *sql = NULL;
    FORMAT_INTO(sql, format);
    PGconn *session = sql_connect(database);
    PQclear(query(session, sql));
    PQfinish(session);
}

const char *sql_value(const char *database, const char *format, ...)
{
    g_autofree char *sql = NULL;
    FORMAT_INTO(sql, format);
    PGconn *session = sql_connect(database);
    const char *text = value(session, sql);
    PQfinish(session);
    return text;
}

void sql_await(const char *database, const char *format, ...)
{
    g_autofree char *sql = NULL;
    FORMAT_INTO(sql, format);
    gint64 deadline = g_get_monotonic_time() + (gint64)TEST_PATIENCE_SECONDS * G_USEC_PER_SEC;
    PGconn *session = try_connect(database);
    for (;;) {
        PGresult *result = PQexec(session, sql);
        bool done = g_str_equal(first_value(result), "t");
        PQclear(result);
        if (done)
            break;
        if (g_get_monotonic_time() > deadline)
            test_abort("never true: %s\n%s", sql, PQerrorMessage(session));
        g_usleep(20000);
        if (PQstatus(session) != CONNECTION_OK)
            PQreset(session);
    }
    PQfinish(session);
}

/* Gives, for each table, the query that digests it. The sum of the rows' hashes needs no sort and,
 * unlike an exclusive or, counts duplicates. */
static const char digest_queries[] =
    "SELECT format('SELECT %%L || count(*) || '' '' || coalesce(sum((''x'' || "
    "left(md5(ROW(%%s)::text), 16))::bit(64)::int8), 0) FROM ONLY %%s', relname || ' ', "
    "(SELECT string_agg(quote_ident(attname), ',' ORDER BY attname) FROM pg_attribute "
    " WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped), c.oid::regclass) "
    "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
    "WHERE relkind = 'r' AND nspname = %s ORDER BY relname";

const char *sql_digest(const char *database, const char *schema)
{
    PGconn *session = sql_connect(database);
    sql_session_run(session, "BEGIN ISOLATION LEVEL REPEATABLE READ; SET timezone = 'UTC';"
                             "SET datestyle = 'ISO'; SET intervalstyle = 'postgres';"
                             "SET extra_float_digits = 3; SET bytea_output = 'hex';"
                             "SET search_path = pg_catalog");
    char *literal = PQescapeLiteral(session, schema, strlen(schema));
    /* A misspelt schema would make any two databases look equal. */
    sql_session_run(session, "SELECT quote_ident(%s)::regnamespace", literal);
    PGresult *tables = sql_session_query(session, digest_queries, literal);
    GString *digest = g_string_new("");
    for (int row = 0; row < PQntuples(tables); row++)
        g_string_append_printf(digest, "%s\n", value(session, PQgetvalue(tables, row, 0)));
    PQclear(tables);
    PQfreemem(literal);
    PQfinish(session);
    return scratch_keep(g_string_free(digest, false));
}
