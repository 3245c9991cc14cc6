#include "store/control/roster.h"

json_t *roster_read_index(struct pg *pg, const struct progress_key *key, struct error *error)
{
    g_autoptr(PGresult) rows =
        pg_query(pg, "SELECT key, digest, contents FROM tailrace.objects" OUR_ROWS,
                 PG_ARGUMENTS(key->cluster, key->subscription), error);
    json_t *index = rows != NULL ? json_object() : NULL;
    for (int row = 0; row < PQntuples(rows); row++)
        json_object_set_new(index, PQgetvalue(rows, row, 0),
                            json_pack("{sI ss}", "digest", (json_int_t)pg_number(rows, row, 1),
                                      "contents", PQgetvalue(rows, row, 2)));
    return index;
}

json_t *roster_read(struct pg *pg, const struct progress_key *key, const char *wanted,
                    struct error *error)
{
    g_autoptr(PGresult) rows =
        pg_query(pg,
                 "SELECT key, facts FROM tailrace.objects" OUR_ROWS " AND key = ANY ($3)"
                 " UNION SELECT key, facts FROM tailrace.objects" OUR_ROWS " AND name = ANY ($3)",
                 PG_ARGUMENTS(key->cluster, key->subscription, wanted), error);
    json_auto_t *objects = json_object();
    for (int row = 0; row < PQntuples(rows); row++)
        json_object_set_new(objects, PQgetvalue(rows, row, 0),
                            json_loads(PQgetvalue(rows, row, 1), 0, NULL));
    if (rows != NULL && !facts_are_sound(objects))
        fail(error, ERROR_OPERATOR,
             "tailrace.objects on the target is damaged; delete its rows, and restart the node");
    else if (rows != NULL)
        return json_incref(objects);
    return NULL;
}

bool roster_read_cover_digest(struct pg *pg, const struct progress_key *key, uint64_t *digest,
                              struct error *error)
{
    g_autofree char *text =
        pg_value(pg, "SELECT digest FROM tailrace.objects" OUR_ROWS " AND key = '" ROSTER_COVER "'",
                 PG_ARGUMENTS(key->cluster, key->subscription), error);
    *digest = text != NULL ? (uint64_t)g_ascii_strtoll(text, NULL, 10) : 0;
    return text != NULL;
}

/* In ASCII, which every database can hold. */
bool roster_store(struct pg *pg, const struct progress_key *key, const char *object_key,
                  const json_t *object, uint64_t digest, struct error *error)
{
    if (object == NULL)
        return pg_run(pg, "DELETE FROM tailrace.objects" OUR_ROWS " AND key = $3",
                      PG_ARGUMENTS(key->cluster, key->subscription, object_key), error);
    json_auto_t *kept = json_copy((json_t *)object);
    json_object_del(kept, "secret");
    g_autofree char *facts = json_dumps(kept, JSON_COMPACT | JSON_ENSURE_ASCII);
    g_autofree char *name = pg_storable_text(pg, fact_text(object, "name"));
    /* SQL cannot take the facts apart, since not every encoding has what their escapes stand for.
     */
    g_autofree char *schema = pg_storable_text(pg, fact_text(object, "schema"));
    return pg_run_often(pg,
                        "INSERT INTO tailrace.objects VALUES ($1, $2, $3, $4, $5, $6, DEFAULT, $7)"
                        " ON CONFLICT (cluster, subscription, key)"
                        " DO UPDATE SET (name, facts, digest, schema_name) = ($4, $5, $6, $7)",
                        PG_ARGUMENTS(key->cluster, key->subscription, object_key, name, facts,
                                     number_text(digest).text, schema),
                        error);
}

bool roster_store_contents(struct pg *pg, const struct progress_key *key, const char *object_key,
                           const char *contents, struct error *error)
{
    return pg_run(pg, "UPDATE tailrace.objects SET contents = $4" OUR_ROWS " AND key = $3",
                  PG_ARGUMENTS(key->cluster, key->subscription, object_key, contents), error);
}

bool roster_forget(struct pg *pg, const struct progress_key *key, struct error *error)
{
    return pg_run(pg, "DELETE FROM tailrace.objects" OUR_ROWS " AND key <> '" ROSTER_COVER "'",
                  PG_ARGUMENTS(key->cluster, key->subscription), error) &&
           pg_run(pg, "UPDATE tailrace.objects SET digest = 0, contents = 'again'" OUR_ROWS,
                  PG_ARGUMENTS(key->cluster, key->subscription), error);
}
