#include "perf/harness/sets.h"

#include <stdlib.h>

#include "perf/harness/copy.h"
#include "tests/support/settings.h"
#include "tests/support/sql.h"

enum {
    COLUMN_LIMIT = 8
};

/* The columns of `arrays`, which has a row for each table. */
enum {
    FIELD_TABLE,
    FIELD_ROW_COUNT,
    FIELD_FIRST_ARRAY
};

struct set {
    const struct step *step;
    GBytes *copy;
    PGresult *arrays;
};

static PGresult *make_arrays(PGconn *session, const struct step *step, const char *rows)
{
    PGresult *shape = sql_session_query(session, "SELECT * FROM (%s) chosen LIMIT 0", rows);
    g_autoptr(GString) sql = g_string_new(NULL);
    if (step->table != NULL)
        g_string_printf(sql, "SELECT '%s'::text, count(*)::text", step->table);
    else
        g_string_assign(sql, "SELECT relation, count(*)::text");
    int columns = PQnfields(shape) - (step->table == NULL);
    g_assert(columns <= COLUMN_LIMIT);
    for (int column = 0; column < columns; column++)
        g_string_append_printf(sql, ", array_agg(%1$s) AS %1$s", PQfname(shape, column));
    g_string_append_printf(sql, " FROM (%s ORDER BY 1) chosen GROUP BY 1", rows);
    PQclear(shape);
    PGresult *arrays = PQexecParams(session, sql->str, 0, NULL, NULL, NULL, NULL, true);
    if (PQresultStatus(arrays) != PGRES_TUPLES_OK)
        test_abort("%sin: %s", PQerrorMessage(session), sql->str);
    return arrays;
}

struct set *set_make(PGconn *session, const struct step *step, const char *rows)
{
    struct set *set = g_new0(struct set, 1);
    set->step = step;
    if (step->verb == STEP_COPY) {
        g_autofree char *query = g_strdup_printf("(%s)", rows);
        set->copy = copy_out(session, query);
    } else {
        set->arrays = make_arrays(session, step, rows);
    }
    return set;
}

void set_free(void *set)
{
    struct set *self = set;
    g_bytes_unref(self->copy);
    PQclear(self->arrays);
    g_free(self);
}

/* For g_free. */
static char *compose(const struct set *set, const char *table)
{
    g_autoptr(GString) rows = g_string_new("SELECT");
    g_autoptr(GString) assignments = g_string_new(NULL);
    for (int field = FIELD_FIRST_ARRAY; field < PQnfields(set->arrays); field++) {
        const char *name = PQfname(set->arrays, field);
        int parameter = field - FIELD_FIRST_ARRAY + 1;
        g_string_append_printf(rows, "%s unnest($%d) AS %s", parameter > 1 ? "," : "", parameter,
                               name);
        if (parameter > 1)
            g_string_append_printf(assignments, "%s %s = s.%s", parameter > 2 ? "," : "", name,
                                   name);
    }
    if (set->step->verb == STEP_INSERT)
        return g_strdup_printf("INSERT INTO %s %s", table, rows->str);
    const char *key = PQfname(set->arrays, FIELD_FIRST_ARRAY);
    return g_strdup_printf("UPDATE %s t SET%s FROM (%s) s WHERE t.%s = s.%s", table,
                           assignments->str, rows->str, key, key);
}

static void send_arrays(const struct set *set, int row, PGconn *session, GHashTable *prepared)
{
    int count = PQnfields(set->arrays) - FIELD_FIRST_ARRAY;
    Oid types[COLUMN_LIMIT];
    const char *values[COLUMN_LIMIT];
    int lengths[COLUMN_LIMIT];
    int formats[COLUMN_LIMIT];
    for (int index = 0; index < count; index++) {
        types[index] = PQftype(set->arrays, FIELD_FIRST_ARRAY + index);
        values[index] = PQgetvalue(set->arrays, row, FIELD_FIRST_ARRAY + index);
        lengths[index] = PQgetlength(set->arrays, row, FIELD_FIRST_ARRAY + index);
        formats[index] = true;
    }
    const char *table = PQgetvalue(set->arrays, row, FIELD_TABLE);
    g_autofree char *name = g_strdup_printf("%d %s", set->step->verb, table);
    bool sent = true;
    if (g_hash_table_add(prepared, g_strdup(name))) {
        g_autofree char *sql = compose(set, table);
        sent = PQsendPrepare(session, name, sql, count, types);
    }
    if (!sent || !PQsendQueryPrepared(session, name, count, values, lengths, formats, false))
        test_abort("cannot write to %s: %s", table, PQerrorMessage(session));
}

/* Reads a pipeline's results up to its end, and returns the number of rows that it changed. */
static long collect(PGconn *session)
{
    long changed = 0;
    for (bool ended = false; !ended;) {
        PGresult *result = PQgetResult(session);
        if (result == NULL && PQstatus(session) == CONNECTION_OK)
            continue;
        ended = PQresultStatus(result) == PGRES_PIPELINE_SYNC;
        if (!ended && PQresultStatus(result) != PGRES_COMMAND_OK)
            test_abort("cannot write a set: %s", PQerrorMessage(session));
        changed += strtol(PQcmdTuples(result), NULL, 10);
        PQclear(result);
    }
    return changed;
}

void set_write(const struct set *set, PGconn *session, GHashTable *prepared)
{
    if (set->copy != NULL) {
        copy_in(session, set->step->table, set->copy);
        return;
    }
    long given = 0;
    PQenterPipelineMode(session);
    for (int row = 0; row < PQntuples(set->arrays); row++) {
        send_arrays(set, row, session, prepared);
        given += strtol(PQgetvalue(set->arrays, row, FIELD_ROW_COUNT), NULL, 10);
    }
    PQpipelineSync(session);
    long changed = collect(session);
    PQexitPipelineMode(session);
    if (changed != given)
        test_abort("a set of %ld rows changed %ld: %s", given, changed, set->step->rows);
}
