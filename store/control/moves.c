#include "store/control/moves.h"

#include "dataplane/base/lsn.h"
#include "store/control/schema.h"
#include "store/topology/course.h"

bool moves_read_courses(struct pg *pg, const char *cluster, json_t *courses, struct error *error)
{
    bool exists = false;
    if (!control_schema_exists(pg, &exists, error))
        return false;
    g_autofree char *text = exists ? pg_value(pg,
                                              "SELECT jsonb_object_agg(subscription, course)"
                                              " FROM tailrace.courses WHERE cluster = $1",
                                              PG_ARGUMENTS(cluster), error)
                                   : g_strdup("");
    json_auto_t *stored = json_loads(text != NULL ? text : "", 0, NULL);
    courses_merge(courses, stored);
    return text != NULL;
}

bool moves_store_courses(struct pg *pg, const char *cluster, const json_t *courses,
                         struct error *error)
{
    bool exists = false;
    g_autofree char *text = json_dumps(courses, JSON_COMPACT);
    return control_schema_exists(pg, &exists, error) &&
           (!exists || pg_run(pg,
                              "INSERT INTO tailrace.courses AS c SELECT $1, * FROM jsonb_each($2)"
                              " ON CONFLICT (cluster, subscription) DO UPDATE"
                              " SET course = excluded.course WHERE c.course <> excluded.course",
                              PG_ARGUMENTS(cluster, text), error));
}

bool moves_seal(struct pg *pg, const struct progress_key *key, uint64_t ticket, uint64_t *position,
                struct error *error)
{
    return pg_position(
        pg,
        "INSERT INTO tailrace.progress (cluster, subscription, seal) VALUES ($1, $2, $3)"
        " ON CONFLICT (cluster, subscription) DO UPDATE SET seal = $3 RETURNING position",
        PG_ARGUMENTS(key->cluster, key->subscription, number_text(ticket).text), position, error);
}

bool moves_spend_ticket(struct pg *pg, const struct progress_key *key, uint64_t ticket,
                        struct error *error)
{
    return pg_run(pg, "UPDATE tailrace.progress SET ticket = $3" OUR_ROWS,
                  PG_ARGUMENTS(key->cluster, key->subscription, number_text(ticket).text), error);
}

/* The row with the xid 0 has it. The others are apply/conflict/merger.c's. */
bool moves_read_merged(struct pg *pg, const struct progress_key *key, uint64_t *position,
                       struct error *error)
{
    return pg_position(pg, "SELECT position FROM tailrace.merged" OUR_ROWS " AND xid = 0",
                       PG_ARGUMENTS(key->cluster, key->subscription), position, error);
}

bool moves_note_merged(struct pg *pg, const struct progress_key *key, uint64_t position,
                       struct error *error)
{
    return pg_run(pg,
                  "INSERT INTO tailrace.merged VALUES ($1, $2, 0, $3)"
                  " ON CONFLICT (cluster, subscription, xid) DO UPDATE SET position = $3",
                  PG_ARGUMENTS(key->cluster, key->subscription, lsn_text(position).text), error);
}

bool moves_forget_merged(struct pg *pg, const struct progress_key *key, struct error *error)
{
    return pg_run(pg, "DELETE FROM tailrace.merged" OUR_ROWS,
                  PG_ARGUMENTS(key->cluster, key->subscription), error);
}
