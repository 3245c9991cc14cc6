#include "tests/capture/differential/workload.h"

#include "tests/capture/differential/rows.h"
#include "tests/capture/differential/schema.h"

enum {
    WRITER_COUNT = 4,
    FIRST_TABLES = 8,
    MOST_PREPARED = 3,
    ROUNDS_TO_A_CRASH = 4,
};

struct workload {
    struct scene scene; /* First, so that a writer leads here. */
    struct rig *rig;
    struct writer writers[WRITER_COUNT];
    struct writer keeper; /* Never in a transaction. */
    GPtrArray *deck;      /* Of actions. */
    GQueue prepared;      /* The numbers in their names. */
    GStrv compressions;   /* The values that wal_compression can have. */
    unsigned checkpoints;
    unsigned rounds;
};

static struct workload *workload_of(struct writer *writer)
{
    return (struct workload *)writer->scene;
}

static void count(struct writer *writer, const char *event)
{
    tally_add(writer->scene->tally, event, 1);
}

static bool end_with(struct writer *writer, const char *command)
{
    if (!writer_in_transaction(writer))
        return false;
    writer_run(writer, "%s", command);
    writer->depth = 0;
    return true;
}

static bool commit(struct writer *writer)
{
    return end_with(writer, "COMMIT");
}

static bool roll_back(struct writer *writer)
{
    return end_with(writer, "ROLLBACK");
}

static bool prepare(struct writer *writer)
{
    GQueue *prepared = &workload_of(writer)->prepared;
    unsigned name = ++writer->scene->names;
    g_autofree char *command = g_strdup_printf("PREPARE TRANSACTION 'p%u'", name);
    if (prepared->length >= MOST_PREPARED || !end_with(writer, command))
        return false;
    g_queue_push_tail(prepared, GUINT_TO_POINTER(name));
    return true;
}

static bool end_prepared(struct writer *writer)
{
    struct workload *workload = workload_of(writer);
    if (workload->prepared.length == 0)
        return false;
    void *name =
        g_queue_pop_nth(&workload->prepared, writer_roll(writer, workload->prepared.length));
    const char *command =
        writer_choose(writer, STRINGS("COMMIT PREPARED", "COMMIT PREPARED", "ROLLBACK PREPARED"));
    writer_run(&workload->keeper, "%s 'p%u'", command, GPOINTER_TO_UINT(name));
    count(writer, command);
    return true;
}

static bool save(struct writer *writer)
{
    writer_begin(writer);
    writer_run(writer, "SAVEPOINT s%u", ++writer->depth);
    return true;
}

static bool release(struct writer *writer)
{
    if (writer->depth == 0)
        return false;
    writer->depth = writer_roll(writer, writer->depth);
    writer_run(writer, "RELEASE s%u", writer->depth + 1);
    return true;
}

static bool roll_back_part(struct writer *writer)
{
    if (writer->depth == 0)
        return false;
    writer->depth = 1 + writer_roll(writer, writer->depth);
    writer_roll_back_part(writer);
    return true;
}

static void settle(struct workload *workload, const struct writer *spared)
{
    for (size_t index = 0; index < WRITER_COUNT; index++) {
        if (&workload->writers[index] != spared)
            commit(&workload->writers[index]);
    }
    while (end_prepared(&workload->keeper))
        continue;
}

static void perform(struct writer *writer, const struct action *action)
{
    if (action->run(writer))
        count(writer, action->name);
}

static const struct action *any_of(struct writer *writer, const struct action *actions)
{
    const struct action *chosen = actions;
    for (unsigned total = 0; actions->name != NULL; actions++) {
        total += actions->weight;
        if (writer_roll(writer, total) < actions->weight)
            chosen = actions;
    }
    return chosen;
}

/* Writes at some of the levels on the way down, and again after rolling part of them back. */
static bool nest_deeply(struct writer *writer)
{
    for (unsigned level = 70 + writer_roll(writer, 30); level > 0; level--) {
        save(writer);
        if (writer_roll(writer, 12) == 0)
            perform(writer, any_of(writer, row_actions));
    }
    roll_back_part(writer);
    perform(writer, any_of(writer, row_actions));
    return true;
}

/* Until the end of the action, which meets no lock. */
static bool focus_on(struct subject *subject, struct writer *writer, const char *condition)
{
    settle(workload_of(writer), writer);
    if (!subject_pick(subject, writer, condition))
        return false;
    writer->focus = (uint32_t)strtoul(subject->oid, NULL, 10);
    return true;
}

/* Rows and DDL on the same table in one transaction, with nobody in the way. */
static bool migrate(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    focus_on(&subject, writer, "NOT relispartition");
    writer_begin(writer);
    for (unsigned step = 4 + writer_roll(writer, 16); step > 0; step--) {
        unsigned kind = writer_roll(writer, 8);
        if (kind == 0)
            save(writer);
        else if (kind == 1 && writer_roll(writer, 2) == 0)
            roll_back_part(writer);
        else
            perform(writer, any_of(writer, kind <= 3 ? schema_actions : row_actions));
    }
    return writer_roll(writer, 2) == 0 || commit(writer);
}

static bool commit_many_subtransactions(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    commit(writer);
    return subject_pick(&subject, writer, CAPTURED_TABLE) &&
           rows_insert_in_subtransactions(writer, &subject);
}

/* Their old rows are logged without the new column, whose default is only in the catalog. */
static bool change_rows_older_than_default(struct writer *writer)
{
    g_auto(subject_handle) subject = {0};
    commit(writer);
    return focus_on(&subject, writer, CAPTURED_TABLE " AND relreplident = 'f'") &&
           rows_insert(writer, &subject) && schema_add_default(writer) && rows_update(writer) &&
           rows_delete(writer);
}

/* The first change to each page after it is logged with an image. */
static bool checkpoint(struct writer *writer)
{
    struct workload *workload = workload_of(writer);
    const char *method =
        workload->compressions[workload->checkpoints++ % g_strv_length(workload->compressions)];
    writer_run(&workload->keeper, "CHECKPOINT; SET wal_compression = %s", method);
    for (size_t index = 0; index < WRITER_COUNT; index++)
        writer_run(&workload->writers[index], "SET wal_compression = %s", method);
    g_autofree char *event = g_strconcat("wal_compression = ", method, NULL);
    count(writer, event);
    return true;
}

static bool maintain(struct writer *writer, const char *command)
{
    struct writer *keeper = &workload_of(writer)->keeper;
    g_auto(subject_handle) subject = {0};
    return subject_pick(&subject, keeper, "true") &&
           writer_try(keeper, "%s %s", command, subject.name);
}

static bool vacuum_lazily(struct writer *writer)
{
    return maintain(writer, writer_choose(writer, STRINGS("VACUUM", "VACUUM FREEZE")));
}

static bool vacuum_fully(struct writer *writer)
{
    return maintain(writer, "VACUUM FULL");
}

/* It swaps the index that is the identity, or fails half-way and leaves an invalid one. */
static bool reindex(struct writer *writer)
{
    return maintain(writer, "REINDEX TABLE CONCURRENTLY");
}

/* It frees places in the catalogs' pages for new rows. */
static bool vacuum_catalogs(struct writer *writer)
{
    return writer_try(&workload_of(writer)->keeper, "VACUUM pg_class, pg_attribute, pg_type");
}

static bool rewrite_catalog(struct writer *writer)
{
    return writer_try(
        &workload_of(writer)->keeper, "%s",
        writer_choose(writer, STRINGS("VACUUM FULL pg_class", "VACUUM FULL pg_attribute",
                                      "VACUUM FULL pg_type", "VACUUM FULL pg_index",
                                      "VACUUM FULL pg_enum, pg_range, pg_namespace, pg_inherits",
                                      "CLUSTER pg_class USING pg_class_relname_nsp_index",
                                      "CLUSTER pg_attribute USING pg_attribute_relid_attnam_index",
                                      "CLUSTER pg_enum USING pg_enum_typid_label_index")));
}

static bool make_noise(struct writer *writer)
{
    sql_run(server_connection_string(writer->scene->server, "template1"),
            "CREATE TABLE t1 AS SELECT 1 AS id; TRUNCATE t1; DROP TABLE t1");
    return writer_try(&workload_of(writer)->keeper,
                      "CREATE TEMPORARY TABLE passing ON COMMIT DROP AS SELECT bulk()");
}

static void start_capture(struct workload *workload)
{
    struct rig *rig = workload->rig;
    if (rig->capture != NULL)
        return;
    bool streams = writer_roll(&workload->keeper, 2) == 0;
    rig->plan.source = streams ? LOG_SOURCE_STREAM : LOG_SOURCE_FILES;
    rig_start(rig);
    count(&workload->keeper, streams ? "capture started on stream" : "capture started on files");
}

static void stop_capture(struct workload *workload)
{
    fprintf(workload->scene.script, "capture stops\n");
    rig_stop(workload->rig);
    rig_lose_tail(workload->rig);
}

/* It may resume from far behind, or after losing what it had queued. */
static bool restart_capture(struct writer *writer)
{
    struct workload *workload = workload_of(writer);
    stop_capture(workload);
    if (writer_roll(writer, 3) == 0)
        return true;
    start_capture(workload);
    atomic_store(&workload->rig->stalled, writer_roll(writer, 2) == 0);
    return true;
}

/* The checkpoint lies within this transaction, and within any others that are open. */
static bool resume_in_transaction(struct writer *writer)
{
    struct workload *workload = workload_of(writer);
    start_capture(workload);
    atomic_store(&workload->rig->stalled, false);
    writer_begin(writer);
    perform(writer, any_of(writer, schema_actions));
    writer_begin(writer);
    g_auto(subject_handle) subject = {0};
    if (!subject_pick(&subject, writer, CAPTURED_TABLE) || !rows_insert(writer, &subject))
        return false;
    rig_await_checkpoint(workload->rig);
    stop_capture(workload);
    start_capture(workload);
    perform(writer, any_of(writer, row_actions));
    return commit(writer);
}

static void connect_all(struct workload *workload)
{
    writer_connect(&workload->keeper);
    for (size_t index = 0; index < WRITER_COUNT; index++)
        writer_connect(&workload->writers[index]);
}

static void disconnect_all(struct workload *workload)
{
    PQfinish(workload->keeper.session);
    for (size_t index = 0; index < WRITER_COUNT; index++)
        PQfinish(workload->writers[index].session);
}

/* Open transactions end with no record of it, and prepared ones live on. */
static bool crash(struct writer *writer)
{
    struct workload *workload = workload_of(writer);
    if (workload->rounds % ROUNDS_TO_A_CRASH != 2)
        return false;
    stop_capture(workload);
    server_stop_immediately(workload->scene.server);
    disconnect_all(workload);
    server_start(workload->scene.server);
    connect_all(workload);
    /* How far a sequence falls back depends on what was flushed. */
    writer_run(&workload->keeper, "SELECT setval('ids', %u * 1000000)", workload->rounds);
    start_capture(workload);
    return true;
}

static const struct action control_actions[] = {
    {"COMMIT", 22, commit},
    {"ROLLBACK", 2, roll_back},
    {"PREPARE TRANSACTION", 4, prepare},
    {"end of a prepared transaction", 8, end_prepared},
    {"SAVEPOINT", 8, save},
    {"RELEASE", 3, release},
    {"ROLLBACK TO", 5, roll_back_part},
    {"deep savepoints", 1, nest_deeply},
    {"many subtransactions committed", 1, commit_many_subtransactions},
    {"rows older than a default changed", 1, change_rows_older_than_default},
    {"migration", 3, migrate},
    {"CHECKPOINT", 2, checkpoint},
    {"VACUUM", 2, vacuum_lazily},
    {"VACUUM FULL", 2, vacuum_fully},
    {"REINDEX CONCURRENTLY", 1, reindex},
    {"VACUUM of catalogs", 1, vacuum_catalogs},
    {"rewrite of a catalog", 2, rewrite_catalog},
    {"temporary table and other database", 1, make_noise},
    {"restart of capture", 2, restart_capture},
    {"restart of capture in a transaction", 1, resume_in_transaction},
    {"crash of the server", 1, crash},
    {0},
};

static void fill_deck(struct workload *workload, const struct action *actions)
{
    for (; actions->name != NULL; actions++) {
        tally_require(workload->scene.tally, actions->name);
        for (unsigned copy = 0; copy < actions->weight; copy++)
            g_ptr_array_add(workload->deck, (void *)actions);
    }
}

static void require_events(struct workload *workload)
{
    struct tally *tally = workload->scene.tally;
    for (const char *const *event =
             STRINGS("COMMIT PREPARED", "ROLLBACK PREPARED", "capture started on stream",
                     "capture started on files", "steps beside another open transaction",
                     "stored: pglz", "stored: pglz, out of line", "stored: plain, out of line");
         *event != NULL; event++)
        tally_require(tally, *event);
    if (workload->scene.has_lz4) {
        tally_require(tally, "stored: lz4");
        tally_require(tally, "stored: lz4, out of line");
    }
    for (char **method = workload->compressions; *method != NULL; method++) {
        g_autofree char *event = g_strconcat("wal_compression = ", *method, NULL);
        tally_require(tally, event);
    }
}

struct workload *workload_new(struct rig *rig, GRand *random, struct tally *tally)
{
    struct workload *workload = g_new0(struct workload, 1);
    workload->rig = rig;
    workload->scene = (struct scene){.server = rig->server, .random = random, .tally = tally};
    workload->scene.script = fopen(scratch_path("script%d", server_version(rig->server)), "we");
    cr_assert_not_null(workload->scene.script);
    setvbuf(workload->scene.script, NULL, _IOLBF, 0);
    workload->keeper.scene = &workload->scene;
    for (unsigned index = 0; index < WRITER_COUNT; index++)
        workload->writers[index] = (struct writer){.scene = &workload->scene, .number = index + 1};
    PGconn *session = sql_connect(rig->source);
    schema_install(session);
    workload->compressions = g_strsplit(
        sql_session_value(session, "SELECT array_to_string(array_remove(enumvals, 'on'),"
                                   " ' ') FROM pg_settings WHERE name = 'wal_compression'"),
        " ", -1);
    PQfinish(session);
    workload->scene.has_lz4 = g_strv_contains((const char *const *)workload->compressions, "lz4");
    workload->deck = g_ptr_array_new();
    fill_deck(workload, row_actions);
    fill_deck(workload, schema_actions);
    fill_deck(workload, control_actions);
    require_events(workload);
    connect_all(workload);
    for (unsigned table = 0; table < FIRST_TABLES; table++)
        schema_create_table(&workload->keeper);
    return workload;
}

void workload_free(struct workload *workload)
{
    disconnect_all(workload);
    fclose(workload->scene.script);
    g_ptr_array_unref(workload->deck);
    g_strfreev(workload->compressions);
    g_free(workload);
}

/* How the server chose to store the documents that are there. */
static void count_storage(struct workload *workload)
{
    g_auto(subject_handle) subject = {0};
    subject_pick(
        &subject, &workload->keeper,
        "relkind = 'r' AND relpersistence = 'p' AND relnamespace = 'public'::regnamespace");
    for (int table = 0; table < PQntuples(subject.tables); table++) {
        g_autoptr(PGresult) forms = sql_session_query(
            workload->keeper.session,
            "SELECT 'stored: ' || coalesce(pg_column_compression(doc), 'plain') || CASE WHEN"
            " pg_column_size(doc) > 2100 AND (SELECT attstorage <> 'm' FROM pg_attribute"
            "  WHERE attrelid = t.tableoid AND attname = 'doc') THEN ', out of line' ELSE '' END,"
            " count(*) FROM %s t GROUP BY 1",
            PQgetvalue(subject.tables, table, 1));
        for (int row = 0; row < PQntuples(forms); row++)
            tally_add(workload->scene.tally, PQgetvalue(forms, row, 0),
                      (size_t)pg_number(forms, row, 1));
    }
}

static bool has_company(const struct workload *workload, const struct writer *writer)
{
    for (size_t index = 0; index < WRITER_COUNT; index++) {
        if (&workload->writers[index] != writer && writer_in_transaction(&workload->writers[index]))
            return true;
    }
    return false;
}

void workload_run_round(struct workload *workload)
{
    struct writer *keeper = &workload->keeper;
    GPtrArray *deck = workload->deck;
    workload->rounds++;
    for (unsigned left = deck->len; left > 0; left--) {
        struct action *action = g_ptr_array_steal_index(deck, writer_roll(keeper, left));
        g_ptr_array_add(deck, action);
        struct writer *writer = &workload->writers[writer_roll(keeper, WRITER_COUNT)];
        /* What needs strong locks would otherwise seldom get them. Only in every other round, since
         * other actions need a transaction to be open or prepared. */
        if (tally_count(workload->scene.tally, action->name) == 0 && workload->rounds % 2 == 0)
            settle(workload, writer);
        if (writer_roll(keeper, 3) == 0)
            writer_begin(writer);
        if (has_company(workload, writer))
            count(writer, "steps beside another open transaction");
        perform(writer, action);
        writer->focus = 0;
    }
    settle(workload, NULL);
    count_storage(workload);
    start_capture(workload);
    atomic_store(&workload->rig->stalled, false);
}
