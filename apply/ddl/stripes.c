#include "apply/ddl/stripes.h"

#include "dataplane/base/embed.h"

EMBED_TEXT(stripe_sequences_sql, "apply/ddl/stripe_sequences.sql");

enum {
    FOUND_NAME,
    FOUND_OBJECTION,
    FOUND_STRAYS,
    FOUND_PROBE,
    FOUND_STATEMENTS
};

bool stripes_assign(struct pg *pg, const struct progress_key *key, const char *node,
                    struct stripe *stripe, struct error *error)
{
    g_autoptr(PGresult) found = pg_query(
        pg,
        "WITH own AS (SELECT stripe FROM tailrace.stripes" OUR_ROWS " AND node = $3),"
        " added AS (INSERT INTO tailrace.stripes SELECT $1, $2, $3, min(free)"
        "  FROM generate_series(2, $4) free WHERE NOT EXISTS (SELECT FROM own)"
        "  AND free NOT IN (SELECT stripe FROM tailrace.stripes" OUR_ROWS ")"
        "  HAVING count(*) > 0 RETURNING stripe)"
        " SELECT stripe FROM (TABLE own UNION ALL TABLE added) either WHERE stripe <= $4",
        PG_ARGUMENTS(key->cluster, key->subscription, node, number_text(stripe->count).text),
        error);
    if (found == NULL && strcmp(pg_sqlstate(pg), "23505") == 0)
        error->kind = ERROR_UNAVAILABLE; /* Another node has just taken that one. */
    if (PQntuples(found) == 0)
        return found != NULL &&
               fail(error, ERROR_OPERATOR,
                    "none of the %u stripes of sequences is left for node %s; free a retired "
                    "node's by deleting its row from tailrace.stripes on the source",
                    stripe->count, node);
    stripe->number = (unsigned)pg_number(found, 0, 0);
    return true;
}

/* ALTER SEQUENCE keeps nextval waiting, so that no number is taken between the look and the move.
 */
static bool stripe_one(struct pg *pg, const PGresult *found, int row, struct error *error)
{
    if (!PQgetisnull(found, row, FOUND_OBJECTION))
        return fail(error, ERROR_OPERATOR, "%s", PQgetvalue(found, row, FOUND_OBJECTION));
    g_autofree char *obstacle =
        pg_flag(found, row, FOUND_STRAYS)
            ? g_strdup("strays")
            : pg_value(pg, PQgetvalue(found, row, FOUND_PROBE), NULL, error);
    return (obstacle != NULL &&
            (obstacle[0] == '\0' ||
             pg_run_briefly(pg, PQgetvalue(found, row, FOUND_STATEMENTS), error))) ||
           fail_within(error, "is not striped");
}

bool stripes_enforce(struct pg *pg, const json_t *batch, struct stripe stripe, bool minds_rows,
                     json_t *notes, struct error *error)
{
    g_autofree char *text = json_dumps(batch, JSON_COMPACT);
    g_autoptr(PGresult) found =
        pg_query_often(pg, stripe_sequences_sql,
                       PG_ARGUMENTS(text != NULL ? text : "[]", number_text(stripe.number).text,
                                    number_text(stripe.count).text, minds_rows ? "t" : "f"),
                       error);
    for (int row = 0; row < PQntuples(found); row++) {
        const char *name = PQgetvalue(found, row, FOUND_NAME);
        if (stripe_one(pg, found, row, error))
            continue;
        if (error->kind == ERROR_UNAVAILABLE)
            return fail_within(error, "the sequence %s", name);
        g_autofree char *reason =
            g_strdup_printf("%s (on node %s)", error->text, pg_database(pg)->node);
        json_array_append_new(
            notes, json_pack("{ss ss ss}", "name", name, "kind", "sequence", "reason", reason));
    }
    return found != NULL;
}
