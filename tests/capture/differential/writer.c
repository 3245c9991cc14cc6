#include "tests/capture/differential/writer.h"

#include <stdarg.h>

/* Any other error is a fault in the workload. */
static const char *const refusals[][2] = {
    {"55P03", "refused: a lock is held"},
    {"23505", "refused: a duplicate key"},
    {"55000", "refused: no replica identity"},
    {"42P10", "refused: a virtual column in the replica identity"},
    {"54000", "refused: too large"},
    {"55P04", "refused: an enum label is not committed"},
    {"23514", "refused: no partition"},
};

/* Functions keep their plans, and these run before nearly every statement. */
const char subject_definitions[] =
    "CREATE FUNCTION parent_of(oid) RETURNS oid STABLE LANGUAGE plpgsql AS $$ BEGIN"
    " RETURN (SELECT inhparent FROM pg_inherits WHERE inhrelid = $1); END $$;"
    "CREATE FUNCTION bound_of(oid) RETURNS text STABLE LANGUAGE plpgsql AS $$ BEGIN"
    " RETURN (SELECT pg_get_expr(relpartbound, 0) FROM pg_class WHERE oid = $1); END $$;"
    "CREATE FUNCTION key_of(oid) RETURNS text STABLE LANGUAGE plpgsql AS $$ BEGIN"
    " RETURN (SELECT CASE indnkeyatts WHEN 1 THEN 'id' ELSE 'id, tag' END FROM pg_index"
    "  WHERE indrelid = $1 AND indisunique AND indisvalid ORDER BY indexrelid LIMIT 1); END $$;"
    "CREATE FUNCTION columns_of(oid) RETURNS TABLE (name name, type text) STABLE LANGUAGE plpgsql"
    " AS $$ BEGIN RETURN QUERY SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
    "  WHERE attrelid = $1 AND attnum > 0 AND attname LIKE 'c%' ORDER BY attnum; END $$";

void writer_connect(struct writer *writer)
{
    writer->session = sql_connect(server_connection_string(writer->scene->server, "postgres"));
    writer->depth = 0;
    writer_run(writer,
               "SET search_path = public, elsewhere; SET lock_timeout = 1;"
               " SET plan_cache_mode = force_generic_plan;"
               " SELECT setseed(%u / 1e6)",
               writer_roll(writer, 1000000));
}

bool writer_in_transaction(const struct writer *writer)
{
    return PQtransactionStatus(writer->session) != PQTRANS_IDLE;
}

unsigned writer_roll(struct writer *writer, unsigned count)
{
    return (unsigned)g_rand_int_range(writer->scene->random, 0, (int)count);
}

const char *writer_choose(struct writer *writer, const char *const *choices)
{
    return choices[writer_roll(writer, g_strv_length((char **)choices))];
}

void writer_run(struct writer *writer, const char *format, ...)
{
    g_autofree char *sql = NULL;
    FORMAT_INTO(sql, format);
    fprintf(writer->scene->script, "%u: %s\n", writer->number, sql);
    sql_session_run(writer->session, "%s", sql);
}

void writer_begin(struct writer *writer)
{
    if (writer_in_transaction(writer))
        return;
    writer_run(writer, "BEGIN");
    writer->tried_ddl = false;
    writer->undid_ddl = false;
}

void writer_roll_back_part(struct writer *writer)
{
    writer_run(writer, "ROLLBACK TO s%u", writer->depth);
    writer->undid_ddl = writer->tried_ddl;
}

static void count_refusal(struct writer *writer, const PGresult *result, const char *sql)
{
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    for (size_t index = 0; index < G_N_ELEMENTS(refusals); index++) {
        if (g_strcmp0(state, refusals[index][0]) == 0) {
            fprintf(writer->scene->script, "   %s\n", refusals[index][1]);
            tally_add(writer->scene->tally, refusals[index][1], 1);
            return;
        }
    }
    test_abort("%s %sin: %.2000s", state, PQerrorMessage(writer->session), sql);
}

/* Some statements go unguarded, or no transaction would write under its own id. */
static PGresult *attempt(struct writer *writer, const char *sql)
{
    bool guarded = writer_in_transaction(writer) && writer_roll(writer, 2) == 0;
    if (guarded)
        writer_run(writer, "SAVEPOINT guard");
    fprintf(writer->scene->script, "%u: %s\n", writer->number, sql);
    PGresult *result = PQexec(writer->session, sql);
    if (PQresultStatus(result) != PGRES_COMMAND_OK && PQresultStatus(result) != PGRES_TUPLES_OK) {
        count_refusal(writer, result, sql);
        PQclear(g_steal_pointer(&result));
    }
    if (guarded)
        writer_run(writer, "%sRELEASE guard", result == NULL ? "ROLLBACK TO guard; " : "");
    else if (result == NULL && writer->depth > 0)
        writer_roll_back_part(writer);
    else if (result == NULL && writer_in_transaction(writer))
        writer_run(writer, "ROLLBACK");
    return result;
}

PGresult *writer_query(struct writer *writer, const char *format, ...)
{
    g_autofree char *sql = NULL;
    FORMAT_INTO(sql, format);
    return attempt(writer, sql);
}

bool writer_try(struct writer *writer, const char *format, ...)
{
    g_autofree char *sql = NULL;
    FORMAT_INTO(sql, format);
    g_autoptr(PGresult) result = attempt(writer, sql);
    return result != NULL;
}

bool writer_try_ddl(struct writer *writer, const char *format, ...)
{
    if (writer_in_transaction(writer) && writer->undid_ddl)
        return false;
    g_autofree char *sql = NULL;
    FORMAT_INTO(sql, format);
    g_autoptr(PGresult) result = attempt(writer, sql);
    writer->tried_ddl = true;
    writer->undid_ddl = result == NULL;
    return result != NULL;
}

static int pick_row(struct writer *writer, const PGresult *tables)
{
    int count = PQntuples(tables);
    int first = (int)writer_roll(writer, (unsigned)count);
    for (int step = 0; step < count; step++) {
        if (pg_flag(tables, (first + step) % count, 2))
            return (first + step) % count;
    }
    return first;
}

bool subject_pick(struct subject *subject, struct writer *writer, const char *condition)
{
    subject->tables = sql_session_query(
        writer->session,
        "SELECT oid, oid::regclass, '%u' IN (oid, CASE WHEN relispartition THEN parent_of(oid) END)"
        " FROM pg_class WHERE relname >= 't0' AND relname < 't:' AND relkind IN ('r', 'p')"
        " AND (%s) ORDER BY relname",
        writer->focus, condition);
    if (PQntuples(subject->tables) == 0)
        return false;
    int row = pick_row(writer, subject->tables);
    subject->oid = PQgetvalue(subject->tables, row, 0);
    subject->name = PQgetvalue(subject->tables, row, 1);
    subject->facts = sql_session_query(writer->session,
                                       "SELECT parent_of(%s)::regclass, bound_of(%s), key_of(%s)",
                                       subject->oid, subject->oid, subject->oid);
    subject->parent = PQgetvalue(subject->facts, 0, 0);
    subject->bound = PQgetvalue(subject->facts, 0, 1);
    subject->key = PQgetvalue(subject->facts, 0, 2);
    subject->columns =
        sql_session_query(writer->session, "SELECT * FROM columns_of(%s)", subject->oid);
    return true;
}

void subject_clear(struct subject *subject)
{
    PQclear(subject->columns);
    PQclear(subject->facts);
    PQclear(subject->tables);
}
