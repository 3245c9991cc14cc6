#include "capture/history/rebuild.h"

#include "capture/changeover.h"
#include "capture/history/fork.h"
#include "capture/history/proof.h"
#include "capture/physical/checkpoint.h"
#include "capture/retention/forfeit.h"
#include "capture/retention/loss.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "store/control/marker.h"

#define REASON_LOST REASON_LOSS " queued changes that cannot be captured again"
#define REASON_ALTERED REASON_LOSS " queued changes, and was since created, altered or dropped"

enum {
    RECORD_ALIGNMENT = 8
};

struct job {
    const struct rebuild *rebuild;
    struct pg *pg;
    struct source_facts facts;
    struct checkpoint checkpoint;
    struct mirror *mirror;
    struct lineage *lineage;
    GHashTable *files; /* Of the unaltered tables, and of their TOAST relations. */
    uint64_t restart;
};

/* A failure may only mean that capture has just compacted the checkpoint. */
static bool load_mirror(struct job *job, struct error *error)
{
    struct state *state = job->rebuild->options->database->state;
    bool found = false;
    if (!checkpoint_load(state, &job->checkpoint, &found, error))
        return false;
    if (found)
        job->mirror = checkpoint_load_mirror(state, &job->checkpoint, error);
    if (job->mirror == NULL)
        return fail(error, ERROR_UNAVAILABLE, "capture has no checkpoint yet");
    catalog_set_encoding(job->mirror->catalog, job->facts.encoding);
    /* It is to stay as it is, whatever the WAL does to the catalogs. */
    pages_free(job->mirror->pages);
    job->mirror->pages = pages_new();
    job->mirror->pending.size = 0;
    return true;
}

/* The marker's commit flushes every commit that the lineage shows. */
static enum proof prove(struct job *job, struct error *error)
{
    const struct rebuild *rebuild = job->rebuild;
    if (!load_mirror(job, error) ||
        (job->lineage = lineage_read(job->pg, rebuild->selection, error)) == NULL ||
        !pg_run(job->pg, MARKER_EMIT_SQL, PG_ARGUMENTS(MARKER_WAIT), error) ||
        !source_facts_read(job->pg, rebuild->options->plan->source, false, &job->facts, error)) {
        error->kind = ERROR_UNAVAILABLE;
        return PROOF_FAILS;
    }
    const struct claim claim = {rebuild->options,
                                &job->facts,
                                rebuild->from,
                                rebuild->through,
                                job->checkpoint.place.position,
                                job->facts.flushed,
                                job->lineage};
    return proof_make(&claim, &job->restart, error);
}

static void want_files(struct job *job, uint32_t oid)
{
    const struct catalog *catalog = job->mirror->catalog;
    for (union catalog_row row; oid != 0 && catalog_find(catalog, CATALOG_CLASS, oid, 0, &row);
         oid = row.class.toast) {
        uint64_t file = catalog_file(catalog, &row.class, row.class.file_number);
        g_hash_table_add(job->files, g_memdup2(&file, sizeof file));
    }
}

static void choose_files(struct job *job)
{
    const GPtrArray *tables = lineage_tables(job->lineage);
    for (unsigned index = 0; index < tables->len; index++) {
        const struct source_table *source = tables->pdata[index];
        if (lineage_is_unaltered(job->lineage, source))
            want_files(job, source->oid);
    }
}

/* Only the target knows which tables it has, so all are reloaded but those that are spared. It
 * takes the time of the commit before it, or it would hold up a target with a delay. */
static void write_notices(struct job *job, uint64_t position)
{
    struct log_writer *log = job->rebuild->log;
    const GPtrArray *tables = lineage_tables(job->lineage);
    struct table *all = table_of_all();
    log_writer_flush(log);
    log_writer_begin(log, &(struct transaction){.position = position,
                                                .commit_time = log_writer_anchor(log).time,
                                                .version = job->facts.flushed,
                                                .origin = ""});
    log_writer_notice(log, CHANGE_RECAPTURED, all, REASON_ALTERED);
    table_release(all);
    for (unsigned index = 0; index < tables->len; index++) {
        const struct source_table *source = tables->pdata[index];
        bool spared = lineage_is_unaltered(job->lineage, source);
        log_writer_notice(log, spared ? CHANGE_SPARED : CHANGE_RELOAD, source->table,
                          spared ? "" : REASON_ALTERED);
    }
    log_writer_commit(log);
    log_writer_flush(log);
}

static bool decode_record(const struct rebuild *rebuild, struct decoder *decoder,
                          const struct wal_record *record, struct error *error)
{
    bool fine = decoder_take(decoder, record, error);
    while (fine && decoder_is_emitting(decoder))
        fine = decoder_emit(decoder, error) && rebuild->deliver(rebuild->context, error);
    return fine && decoder_make_room(decoder, error);
}

static bool decode_until(const struct rebuild *rebuild, struct scan *scan, struct decoder *decoder,
                         uint64_t limit, struct error *error)
{
    struct wal_record record;
    enum wal_step step;
    while ((step = scan_next(scan, limit, &record, error)) == WAL_RECORD &&
           decode_record(rebuild, decoder, &record, error))
        continue;
    return step == WAL_CAUGHT_UP;
}

/* The notices stand just after each place where the target has a reader, and again at the end, for
 * one that is put back to somewhere in between. Records end at multiples of eight, so they take no
 * commit's position. */
static bool decode_with_notices(struct job *job, struct scan *scan, struct decoder *decoder,
                                struct error *error)
{
    const struct rebuild *rebuild = job->rebuild;
    const uint64_t places[] = {rebuild->from.position + 1, rebuild->ahead + 1,
                               rebuild->through - (rebuild->through % RECORD_ALIGNMENT == 0)};
    for (size_t index = 0; index < G_N_ELEMENTS(places); index++) {
        uint64_t place = places[index];
        if (place <= log_writer_position(rebuild->log) || place > rebuild->through)
            continue;
        if (place % RECORD_ALIGNMENT == 0)
            return fail(error, ERROR_OPERATOR, "they have been lost too often");
        if (!decode_until(rebuild, scan, decoder, place - 1, error))
            return false;
        write_notices(job, place);
    }
    return decode_until(rebuild, scan, decoder, rebuild->through, error);
}

static bool decode_stretch(struct job *job, struct error *error)
{
    const struct rebuild *rebuild = job->rebuild;
    const struct capture_options *options = rebuild->options;
    g_autoptr(scan_handle) scan = scan_open(options, &job->facts, job->restart, error);
    const struct decoder_options decoder_options = {
        .cluster = options->cluster,
        .version = job->facts.identity.version,
        .database = job->facts.database,
        .selections = &rebuild->selection,
        .selection_count = 1,
        .spill_directory = state_directory(options->database->state),
        .memory_limit = options->memory_limit,
        .mirror = job->mirror,
        .log = rebuild->log,
        .place = {.position = job->restart, .restart = job->restart},
        .only_files = job->files,
        .ignored = options->ignored,
        .encoding = job->facts.encoding,
    };
    struct decoder *decoder = scan != NULL ? decoder_new(&decoder_options, error) : NULL;
    bool decoded = decoder != NULL && decode_with_notices(job, scan, decoder, error);
    decoder_free(decoder);
    return decoded;
}

static enum rebuilt give_up(struct job *job, struct error *error)
{
    const struct rebuild *rebuild = job->rebuild;
    g_autofree char *cause = g_strdup(error->text);
    g_autoptr(GPtrArray) tables = forfeit_tables(job->pg, rebuild->options, error);
    if (tables == NULL)
        return REBUILT_NOT_YET;
    log_warning("changes_lost", rebuild->subject,
                "cannot capture the changes from " LSN_FORMAT " to " LSN_FORMAT
                " again, so every table needs a reload: %s",
                LSN_PARTS(log_writer_position(rebuild->log)), LSN_PARTS(rebuild->through), cause);
    log_writer_abandon(rebuild->log);
    log_writer_flush(rebuild->log);
    loss_write(rebuild->log, tables, REASON_LOST, rebuild->through);
    return REBUILT_ALL;
}

static enum rebuilt run_job(struct job *job, struct error *error)
{
    const struct rebuild *rebuild = job->rebuild;
    enum log_source source = rebuild->options->plan->source;
    bool is_inherited = false;
    if (!changeover_has_inherited(rebuild->options->database->state, rebuild->from, &is_inherited,
                                  error))
        return REBUILT_NOT_YET;
    /* The place to read from in an anchor of pgoutput's is no record's. */
    if (source == LOG_SOURCE_PGOUTPUT || is_inherited ||
        rebuild->from.restart % RECORD_ALIGNMENT != 0) {
        fail(error, ERROR_OPERATOR, "pgoutput has read them, and a logical slot cannot go back");
        return give_up(job, error);
    }
    if (!source_facts_read(job->pg, source, false, &job->facts, error))
        return REBUILT_NOT_YET;
    enum proof proof = prove(job, error);
    if (proof == PROOF_FORKED) {
        fork_note(rebuild->options->database->state, rebuild->from.position);
        fork_fail(rebuild->from.position, error);
        return REBUILT_FORKED;
    }
    if (proof == PROOF_HOLDS)
        choose_files(job);
    if (proof != PROOF_HOLDS || !decode_stretch(job, error))
        return error->kind == ERROR_UNAVAILABLE ? REBUILT_NOT_YET : give_up(job, error);
    if (log_writer_position(rebuild->log) < rebuild->through)
        log_writer_pass(rebuild->log, rebuild->through, 0);
    log_writer_flush(rebuild->log);
    log_info("recaptured", rebuild->subject,
             "captured the changes from " LSN_FORMAT " to " LSN_FORMAT " again, from the WAL",
             LSN_PARTS(rebuild->from.position), LSN_PARTS(rebuild->through));
    return REBUILT_ALL;
}

enum rebuilt rebuild_run(const struct rebuild *rebuild, struct error *error)
{
    const struct database *database = rebuild->options->database;
    if (!fork_require_none(database->state, rebuild->from.position, error))
        return REBUILT_FORKED;
    g_autoptr(pg_handle) pg = pg_connect(database, PG_MODE_SQL, "history", error);
    g_autoptr(GHashTable) files = catalog_key_set_new();
    g_autofree struct job *job = g_memdup2(&(struct job){rebuild, pg, .files = files}, sizeof *job);
    enum rebuilt rebuilt = pg != NULL ? run_job(job, error) : REBUILT_NOT_YET;
    mirror_free(job->mirror);
    lineage_free(job->lineage);
    return rebuilt == REBUILT_ALL && !rebuild->deliver(rebuild->context, error) ? REBUILT_NOT_YET
                                                                                : rebuilt;
}
