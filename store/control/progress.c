#include "store/control/progress.h"

#include "dataplane/base/lsn.h"
#include "store/control/claim.h"
#include "store/control/marker.h"

struct anchor progress_anchor(const struct progress *progress, uint64_t position)
{
    if (progress->anchor.position == position)
        return progress->anchor;
    return progress->spill_anchor.position == position ? progress->spill_anchor
                                                       : (struct anchor){.position = position};
}

/* From the text of its column; zeros if that is empty. */
static struct anchor parse_anchor(const char *text)
{
    size_t size = 0;
    uint8_t *bytes = PQunescapeBytea((const uint8_t *)text, &size);
    struct reader reader = {bytes, size, false};
    struct anchor anchor = anchor_read(&reader);
    PQfreemem(bytes);
    return reader_finished(&reader) ? anchor : (struct anchor){0};
}

bool progress_names_node(struct pg *pg, const char *cluster)
{
    struct error ignored; /* As when there is no control schema. */
    g_autoptr(PGresult) rows =
        pg_query(pg, "SELECT FROM tailrace.progress WHERE cluster = $1 AND target = $2",
                 PG_ARGUMENTS(cluster, pg_database(pg)->node), &ignored);
    return PQntuples(rows) > 0;
}

bool progress_join(struct pg *pg, const struct progress_key *key, struct error *error)
{
    return claim_join(pg, key, CLAIM_STREAM, error);
}

/* The upper half of the row's epoch is that of the instance which claimed it. */
static struct number_text least_epoch(struct pg *pg)
{
    return number_text((uint64_t)pg_database(pg)->epoch << 32);
}

bool progress_latest_instance(struct pg *pg, const char *cluster, uint32_t *epoch,
                              struct error *error)
{
    g_autofree char *exists = pg_value(
        pg,
        "SELECT true FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
        " WHERE nspname = 'tailrace' AND relname = 'progress'"
        " AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')",
        NULL, error);
    *epoch = 0;
    if (exists == NULL || exists[0] == '\0')
        return exists != NULL;
    g_autofree char *latest = pg_value(
        pg, "SELECT max(epoch) >> 32 FROM tailrace.progress WHERE cluster = $1 AND target = $2",
        PG_ARGUMENTS(cluster, pg_database(pg)->node), error);
    *epoch = latest != NULL ? (uint32_t)g_ascii_strtoull(latest, NULL, 10) : 0;
    return latest != NULL;
}

bool progress_require_no_successor(struct pg *pg, const struct progress_key *key, uint64_t epoch,
                                   struct error *error)
{
    if (!pg_admit(pg, error))
        return false;
    if (epoch == 0)
        return true;
    g_autoptr(PGresult) successor = pg_query(
        pg,
        "SELECT FROM tailrace.progress" OUR_ROWS " AND epoch > $4"
        " AND EXISTS (SELECT " CLAIM_OTHER_HOLDERS ")",
        PG_ARGUMENTS(key->cluster, key->subscription, CLAIM_STREAM, number_text(epoch).text),
        error);
    if (PQntuples(successor) == 0)
        return successor != NULL;
    return fail(error, ERROR_OPERATOR,
                "another process of this node has started since this one, and applies the "
                "subscription; stop one of the two");
}

bool progress_claim(struct pg *pg, const struct progress_key *key, struct progress *progress,
                    struct error *error)
{
    if (!progress_join(pg, key, error) || !claim_begin(pg, key, CLAIM_STREAM, error))
        return false;
    g_autoptr(PGresult) row = pg_query(
        pg,
        "INSERT INTO tailrace.progress AS p (cluster, subscription, target, epoch)"
        " VALUES ($1, $2, $3, $4::bigint + 1) ON CONFLICT (cluster, subscription)"
        " DO UPDATE SET epoch = greatest(p.epoch, $4) + 1, target = $3"
        " RETURNING epoch, incarnation, generation, position, spill_position,"
        " forebear, source_identity, anchor, spill_anchor, paused, delay_nanoseconds, seal, ticket",
        PG_ARGUMENTS(key->cluster, key->subscription, pg_database(pg)->node, least_epoch(pg).text),
        error);
    if (row == NULL)
        return fail_within(error, "cannot take over the row in tailrace.progress");
    if (!pg_admit(pg, error)) /* With the row's lock. */
        return false;
    *progress = (struct progress){
        .epoch = (uint64_t)pg_number(row, 0, 0),
        .incarnation = (uint64_t)pg_number(row, 0, 1),
        .generation = (uint64_t)pg_number(row, 0, 2),
        .position = lsn_parse(PQgetvalue(row, 0, 3)),
        .spill_position = lsn_parse(PQgetvalue(row, 0, 4)),
        .forebear = (uint64_t)pg_number(row, 0, 5),
        .holds = {pg_flag(row, 0, 9), (uint64_t)pg_number(row, 0, 10)},
        .seal = (uint64_t)pg_number(row, 0, 11),
        .ticket = (uint64_t)pg_number(row, 0, 12),
        .anchor = parse_anchor(PQgetvalue(row, 0, 7)),
        .spill_anchor = parse_anchor(PQgetvalue(row, 0, 8)),
    };
    g_strlcpy(progress->source_identity, PQgetvalue(row, 0, 6), sizeof progress->source_identity);
    return pg_run(pg, "COMMIT", NULL, error);
}

bool progress_store(struct pg *pg, const struct progress_key *key, const struct progress *progress,
                    struct error *error)
{
    g_autofree char *stored = pg_value(
        pg,
        "UPDATE tailrace.progress SET incarnation = $4, generation = $5, spill_position = $6,"
        " forebear = $7, source_identity = $8, paused = $9, delay_nanoseconds = $10" OUR_ROWS
        " AND epoch = $3 RETURNING true",
        PG_ARGUMENTS(key->cluster, key->subscription, number_text(progress->epoch).text,
                     number_text(progress->incarnation).text,
                     number_text(progress->generation).text,
                     lsn_text(progress->spill_position).text, number_text(progress->forebear).text,
                     progress->source_identity, progress->holds.paused ? "t" : "f",
                     number_text(progress->holds.delay).text),
        error);
    if (stored != NULL && stored[0] == '\0')
        return fail(error, ERROR_UNAVAILABLE,
                    "another process has taken over the subscription's row in tailrace.progress");
    return stored != NULL;
}

bool progress_move(struct pg *pg, const struct progress_key *key, uint64_t position,
                   struct error *error)
{
    return pg_run(
        pg, "UPDATE tailrace.progress SET position = $3, anchor = '', spill_anchor = ''" OUR_ROWS,
        PG_ARGUMENTS(key->cluster, key->subscription, lsn_text(position).text), error);
}

bool progress_note_load(struct pg *pg, const struct progress_key *key, const struct progress *terms,
                        uint64_t snapshot, struct error *error)
{
    g_autofree char *stored = pg_value(
        pg,
        "WITH started AS (UPDATE tailrace.progress SET position = $5" OUR_ROWS
        " AND position = '0/0')"
        " SELECT true FROM tailrace.progress" OUR_ROWS " AND incarnation = $3 AND generation = $4",
        PG_ARGUMENTS(key->cluster, key->subscription, number_text(terms->incarnation).text,
                     number_text(terms->generation).text, lsn_text(snapshot).text),
        error);
    if (stored != NULL && stored[0] == '\0')
        return fail(error, ERROR_UNAVAILABLE, "the subscription changed during a load");
    return stored != NULL;
}

bool progress_flush(struct pg *pg, const struct progress_key *key, struct progress *flushed,
                    struct error *error)
{
    /* The message makes this a writing transaction, whose commit flushes all before it. */
    g_autoptr(PGresult) row = pg_query(pg,
                                       "SELECT position, spill_position, anchor, incarnation, "
                                       "ticket, pg_logical_emit_message(true, "
                                       "'" MARKER_PREFIX "', '') FROM tailrace.progress" OUR_ROWS,
                                       PG_ARGUMENTS(key->cluster, key->subscription), error);
    if (row == NULL)
        return false;
    if (PQntuples(row) == 0)
        return fail(error, ERROR_UNAVAILABLE,
                    "the subscription's row in tailrace.progress is gone");
    flushed->position = lsn_parse(PQgetvalue(row, 0, 0));
    flushed->spill_position = lsn_parse(PQgetvalue(row, 0, 1));
    flushed->anchor = parse_anchor(PQgetvalue(row, 0, 2));
    flushed->incarnation = (uint64_t)pg_number(row, 0, 3);
    flushed->ticket = (uint64_t)pg_number(row, 0, 4);
    return true;
}
