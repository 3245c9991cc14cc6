#include "capture/physical/seed.h"

#include <inttypes.h>

#include "capture/physical/scan.h"
#include "capture/snapshot/reading.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"

enum {
    COPY_SIZE = 8 << 20,
    /* How long a snapshot may take before we ask what it waits for. */
    PATIENCE_MILLISECONDS = 1000,
};

struct seed {
    const struct capture_options *options;
    struct pg *pg;
    const struct source_facts *facts;
    struct problems *problems;
    struct mirror *mirror;
    bool gentle;
    uint64_t backup_start;
    uint64_t consistent_point;
    uint64_t files[CATALOG_COUNT];
    char *paths[CATALOG_COUNT];
    PGresult *places[CATALOG_COUNT];
};

static bool read_layout(struct seed *seed, enum catalog_kind kind, struct error *error)
{
    g_autoptr(PGresult) result =
        pg_query(seed->pg,
                 "SELECT attname, attlen, attalign FROM pg_attribute"
                 " WHERE attrelid = $1::regclass AND attnum > 0 ORDER BY attnum",
                 PG_ARGUMENTS(catalog_name(kind)), error);
    if (result == NULL)
        return false;
    struct buffer description = {0};
    for (int row = 0; row < PQntuples(result); row++)
        layout_describe(&description, PQgetvalue(result, row, 0),
                        (int16_t)pg_number(result, row, 1), PQgetvalue(result, row, 2)[0]);
    bool known = catalog_set_layout(seed->mirror->catalog, kind, buffer_slice(&description));
    buffer_free(&description);
    return known || fail(error, ERROR_OPERATOR,
                         "the source's %s has columns that capture does not know; upgrade Tailrace",
                         catalog_name(kind));
}

/* Finds the catalog's file, or fails if that is no longer the one found before. */
static bool locate(struct seed *seed, enum catalog_kind kind, struct error *error)
{
    g_autoptr(PGresult) result =
        pg_query(seed->pg,
                 "SELECT pg_relation_filepath(oid), pg_relation_filenode(oid), reltablespace"
                 " FROM pg_class WHERE oid = $1::regclass",
                 PG_ARGUMENTS(catalog_name(kind)), error);
    if (result == NULL)
        return false;
    if (seed->paths[kind] != NULL)
        return strcmp(seed->paths[kind], PQgetvalue(result, 0, 0)) == 0 ||
               fail(error, ERROR_UNAVAILABLE, "%s was rewritten while capture copied it",
                    catalog_name(kind));
    struct class_row class = {.tablespace = (uint32_t)pg_number(result, 0, 2)};
    seed->paths[kind] = g_strdup(PQgetvalue(result, 0, 0));
    seed->files[kind] =
        catalog_file(seed->mirror->catalog, &class, (uint32_t)pg_number(result, 0, 1));
    return true;
}

static bool copy_file(struct seed *seed, enum catalog_kind kind, uint32_t blocks_a_file,
                      struct error *error)
{
    pages_watch(seed->mirror->pages, seed->files[kind], kind);
    g_autofree char *size = g_strdup_printf("%d", COPY_SIZE);
    for (uint32_t block = 0;;) {
        /* Past a gigabyte, a relation goes on in files named PATH.1, PATH.2 and so on. */
        g_autofree char *path = block < blocks_a_file ? g_strdup(seed->paths[kind])
                                                      : g_strdup_printf("%s.%u", seed->paths[kind],
                                                                        block / blocks_a_file);
        g_autofree char *offset =
            g_strdup_printf("%" PRIu64, (uint64_t)(block % blocks_a_file) * HEAP_PAGE_SIZE);
        g_autoptr(PGresult) result =
            pg_query_binary(seed->pg, "SELECT pg_read_binary_file($1, $2, $3, true)",
                            PG_ARGUMENTS(path, offset, size), error);
        if (result == NULL)
            return false;
        const uint8_t *page = (const uint8_t *)PQgetvalue(result, 0, 0);
        int count = PQgetlength(result, 0, 0) / HEAP_PAGE_SIZE;
        if (count == 0)
            return true;
        for (; count > 0; count--, page += HEAP_PAGE_SIZE)
            pages_load(seed->mirror->pages, seed->files[kind], block++, page);
    }
}

static bool for_each_catalog(struct seed *seed,
                             bool (*step)(struct seed *, enum catalog_kind, struct error *),
                             struct error *error)
{
    for (enum catalog_kind kind = 0; kind < CATALOG_COUNT; kind++) {
        if (!step(seed, kind, error))
            return false;
    }
    return true;
}

/* With full_page_writes, the last checkpoint serves as well as a backup's own. */
static bool find_last_checkpoint(struct seed *seed, struct error *error)
{
    g_autofree char *allowed =
        pg_value(seed->pg, "SELECT has_function_privilege('pg_control_checkpoint()', 'EXECUTE')",
                 NULL, error);
    if (allowed == NULL || allowed[0] != 't')
        return allowed != NULL;
    g_autofree char *redo =
        pg_value(seed->pg,
                 "SELECT redo_lsn FROM pg_control_checkpoint() WHERE"
                 " full_page_writes AND current_setting('full_page_writes')::bool",
                 NULL, error);
    seed->backup_start = redo != NULL ? lsn_parse(redo) : 0;
    return redo != NULL;
}

static bool copy_files(struct seed *seed, struct error *error)
{
    if (seed->gentle && !find_last_checkpoint(seed, error))
        return false;
    bool backs_up = seed->backup_start == 0;
    g_autoptr(PGresult) start =
        pg_query(seed->pg,
                 "SELECT CASE WHEN $1 THEN pg_backup_start('tailrace catalogs', true) END,"
                 " blocks_per_segment FROM pg_control_init()",
                 PG_ARGUMENTS(backs_up ? "t" : "f"), error);
    if (start == NULL)
        return false;
    if (backs_up)
        seed->backup_start = lsn_parse(PQgetvalue(start, 0, 0));
    for (enum catalog_kind kind = 0; kind < CATALOG_COUNT; kind++) {
        if (!copy_file(seed, kind, (uint32_t)pg_number(start, 0, 1), error))
            return false;
    }
    return !backs_up || pg_run(seed->pg, "SELECT pg_backup_stop(false)", NULL, error);
}

static bool report_blocker(struct seed *seed, struct pg *snapshot, struct error *error)
{
    g_autofree char *pid = g_strdup_printf("%d", PQbackendPID(pg_connection(snapshot)));
    g_autofree char *blocker = pg_value(
        seed->pg,
        "SELECT 'transaction ' || w.transactionid || coalesce("
        " (SELECT ', prepared as ' || quote_literal(gid) FROM pg_prepared_xacts"
        "  WHERE transaction = w.transactionid),"
        " (SELECT ' of process ' || min(pid) FROM pg_locks"
        "  WHERE transactionid = w.transactionid AND granted), '')"
        " FROM pg_locks w WHERE w.pid = $1 AND NOT w.granted AND w.locktype = 'transactionid'",
        PG_ARGUMENTS(pid), error);
    if (blocker != NULL && blocker[0] != '\0') {
        struct error waiting;
        fail(&waiting, ERROR_UNAVAILABLE,
             "capture's first start waits for the source's open %s; commit it or roll it back",
             blocker);
        problems_set(seed->problems, PROBLEM_OF_KEEPER, &waiting);
    }
    return blocker != NULL;
}

/* The next result, if any, in `*result`. */
static bool await_snapshot(struct seed *seed, struct pg *snapshot, PGresult **result,
                           struct error *error)
{
    PGconn *connection = pg_connection(snapshot);
    const struct halt *halt = seed->options->database->halt;
    while (PQisBusy(connection)) {
        int unsent = PQflush(connection);
        struct pollfd watched[] = {
            {.fd = PQsocket(connection), .events = unsent == 1 ? POLLIN | POLLOUT : POLLIN},
            {.fd = halt_descriptor(halt), .events = POLLIN},
        };
        if (poll(watched, G_N_ELEMENTS(watched), PATIENCE_MILLISECONDS) == 0 &&
            !report_blocker(seed, snapshot, error))
            return false;
        if (halt_raised(halt))
            return fail(error, ERROR_UNAVAILABLE, "stopping");
        if (unsent < 0 || PQconsumeInput(connection) != 1)
            return pg_fail(snapshot, NULL, error);
    }
    *result = PQgetResult(connection);
    return true;
}

static bool take_snapshot(struct seed *seed, struct pg *snapshot, struct error *error)
{
    g_autofree char *command = g_strdup_printf(
        "CREATE_REPLICATION_SLOT tailrace_seed_%d TEMPORARY LOGICAL pgoutput (SNAPSHOT 'use')",
        PQbackendPID(pg_connection(snapshot)));
    if (!pg_run(snapshot, SQL_BEGIN_SNAPSHOT, NULL, error))
        return false;
    if (PQsendQuery(pg_connection(snapshot), command) != 1)
        return pg_fail(snapshot, NULL, error);
    g_autoptr(PGresult) slot = NULL;
    g_autoptr(PGresult) end = NULL;
    if (!await_snapshot(seed, snapshot, &slot, error))
        return false;
    if (PQresultStatus(slot) != PGRES_TUPLES_OK)
        return pg_fail(snapshot, slot, error);
    seed->consistent_point = lsn_parse(PQgetvalue(slot, 0, 1));
    return await_snapshot(seed, snapshot, &end, error);
}

static bool list_places(struct seed *seed, struct error *error)
{
    g_autoptr(pg_handle) snapshot =
        pg_connect(seed->options->database, PG_MODE_LOGICAL, "seed", error);
    if (snapshot == NULL || !take_snapshot(seed, snapshot, error))
        return false;
    for (enum catalog_kind kind = 0; kind < CATALOG_COUNT; kind++) {
        g_autofree char *query = g_strconcat("SELECT ctid FROM ", catalog_name(kind), NULL);
        seed->places[kind] = pg_query(snapshot, query, NULL, error);
        if (seed->places[kind] == NULL)
            return false;
    }
    /* Closing would drop the slot too, but only some time after a load may have asked for one. */
    g_autofree char *drop = g_strdup_printf("DROP_REPLICATION_SLOT tailrace_seed_%d",
                                            PQbackendPID(pg_connection(snapshot)));
    return pg_run(snapshot, "COMMIT", NULL, error) && pg_run(snapshot, drop, NULL, error);
}

static bool decode_to_snapshot(struct seed *seed, struct scan *scan, struct decoder *decoder,
                               struct error *error)
{
    struct wal_record record;
    enum wal_step step;
    while ((step = scan_next(scan, seed->consistent_point, &record, error)) == WAL_RECORD) {
        if (!decoder_take(decoder, &record, error))
            return false;
    }
    return step == WAL_CAUGHT_UP &&
           (decoder_place(decoder).position == seed->consistent_point ||
            fail(error, ERROR_OPERATOR,
                 "the WAL is damaged before " LSN_FORMAT ": no record ends there; check the "
                 "source's disk",
                 LSN_PARTS(seed->consistent_point)));
}

static bool follow_log(struct seed *seed, struct decoder_place *place, struct error *error)
{
    const struct source_facts *facts = seed->facts;
    g_autoptr(scan_handle) scan = scan_open(seed->options, facts, seed->backup_start, error);
    if (scan == NULL)
        return false;
    struct decoder_options options = {
        .cluster = seed->options->cluster,
        .version = facts->identity.version,
        .database = facts->database,
        .mirror = seed->mirror,
        .place = {.position = seed->backup_start, .restart = seed->backup_start},
    };
    struct decoder *decoder = decoder_new(&options, error);
    bool followed = decoder != NULL && decode_to_snapshot(seed, scan, decoder, error);
    if (followed)
        *place = decoder_place(decoder);
    decoder_free(decoder);
    return followed;
}

static bool fill_catalog(struct seed *seed, enum catalog_kind kind, struct error *error)
{
    for (int row = 0; row < PQntuples(seed->places[kind]); row++) {
        const char *text = PQgetvalue(seed->places[kind], row, 0);
        uint64_t packed = place_parse(text, NULL);
        struct tuple_place place = {seed->files[kind], (uint32_t)(packed >> PLACE_ITEM_BITS),
                                    (uint16_t)packed};
        struct slice tuple = pages_tuple(seed->mirror->pages, place);
        if (tuple.size == 0 ||
            !catalog_change(seed->mirror->catalog, kind, (struct slice){0}, tuple))
            return fail(error, ERROR_OPERATOR,
                        "capture's copy of %s lacks the row at %s; check the source's catalogs "
                        "with pg_amcheck",
                        catalog_name(kind), text);
    }
    return true;
}

bool seed_run(const struct capture_options *options, struct pg *pg,
              const struct source_facts *facts, struct problems *problems, bool gentle,
              struct checkpoint *checkpoint, struct error *error)
{
    struct seed seed = {.options = options,
                        .gentle = gentle,
                        .pg = pg,
                        .facts = facts,
                        .problems = problems,
                        .mirror = mirror_new(facts->tablespace)};
    mirror_record(seed.mirror);
    *checkpoint = (struct checkpoint){.identity = facts->identity,
                                      .tablespace = facts->tablespace,
                                      .incarnation = options->incarnation};
    bool seeded = for_each_catalog(&seed, read_layout, error) &&
                  for_each_catalog(&seed, locate, error) && copy_files(&seed, error) &&
                  list_places(&seed, error) && for_each_catalog(&seed, locate, error) &&
                  follow_log(&seed, &checkpoint->place, error) &&
                  for_each_catalog(&seed, fill_catalog, error);
    checkpoint->start = seed.consistent_point;
    checkpoint->published = seed.consistent_point;
    seeded = seeded && checkpoint_save(options->database->state, checkpoint,
                                       buffer_slice(&seed.mirror->journal), error);
    for (size_t kind = 0; kind < CATALOG_COUNT; kind++) {
        g_free(seed.paths[kind]);
        PQclear(seed.places[kind]);
    }
    mirror_free(seed.mirror);
    return seeded;
}
