#include "capture/changeover.h"

#include "capture/pgoutput/look.h"
#include "capture/pgoutput/restart.h"
#include "capture/physical/seed.h"
#include "capture/slot.h"
#include "capture/standby/twins.h"
#include "dataplane/base/counted_bytes.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"

/* Not among capture's names, since the spare slot outlasts a stream that begins again. */
static const char record_name[] = "log changeover";
/* u64 position and u64 time of the last anchor before the last changeover. */
static const char seam_name[] = "capture/seam";

enum phase {
    PHASE_NONE,
    PHASE_UNDOING,
    PHASE_BEGUN,
    PHASE_ORDERED,
    PHASE_DECIDED /* There is no way back. */
};

/* Stored in this order. */
struct record {
    enum phase phase;
    uint64_t incarnation;
    uint64_t reached;
    struct log_plan former;
    struct log_plan next;
    GBytes *view; /* Of the tables, before the targets caught up. */
};

static void record_clear(struct record *record)
{
    g_bytes_unref(record->view);
}

typedef struct record record_handle;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(record_handle, record_clear)

static bool load_record(struct state *state, struct record *record, struct error *error)
{
    g_autoptr(GBytes) bytes = NULL;
    if (!state_get(state, record_name, &bytes, error))
        return false;
    if (bytes == NULL)
        return true;
    struct reader reader = reader_of(slice_of_bytes(bytes));
    record->phase = read_u8(&reader);
    record->incarnation = read_u64(&reader);
    record->reached = read_u64(&reader);
    bool is_known =
        log_plan_read(&reader, &record->former) && log_plan_read(&reader, &record->next);
    record->view = g_bytes_new(reader.at, reader.left);
    return (is_known && record->phase <= PHASE_DECIDED) ||
           fail(error, ERROR_OPERATOR,
                "another release has begun a `switch-log` in the data_dir %s; let it finish",
                state_directory(state));
}

static bool save_record(struct state *state, struct record *record, enum phase phase,
                        struct error *error)
{
    struct buffer bytes = {0};
    put_u8(&bytes, (uint8_t)phase);
    put_u64(&bytes, record->incarnation);
    put_u64(&bytes, record->reached);
    log_plan_write(&record->former, &bytes);
    log_plan_write(&record->next, &bytes);
    if (record->view != NULL)
        put_slice(&bytes, slice_of_bytes(record->view));
    bool is_saved = state_put(state, record_name, buffer_slice(&bytes), error);
    record->phase = is_saved ? phase : record->phase;
    buffer_free(&bytes);
    return is_saved;
}

struct log_plan changeover_spare_plan(const struct log_plan *next)
{
    struct log_plan spare = *next;
    g_strlcat(spare.slot, LOG_PLAN_SPARE_MARK, sizeof spare.slot);
    return spare;
}

/* ---- Undoing ---- */

/* Of the engine that has lost, and then the record. */
static bool remove_remains(struct pg *pg, const struct log_plan *loser, struct error *error)
{
    static const char *const of_pgoutput[] = {RESTART_STATE_NAME, record_name, NULL};
    static const char *const of_wal[] = {CHECKPOINT_STATE_NAME, CHECKPOINT_PART_PREFIX, record_name,
                                         NULL};
    bool is_logical = loser->source == LOG_SOURCE_PGOUTPUT;
    g_autofree char *drop = g_strdup_printf("DROP PUBLICATION IF EXISTS %s", loser->publication);
    return (!is_logical || loser->publication_supplied || pg_run(pg, drop, NULL, error)) &&
           state_delete_all(pg_database(pg)->state, is_logical ? of_pgoutput : of_wal, error);
}

static bool undo(const struct database *database, struct record *record, struct error *error)
{
    if (!save_record(database->state, record, PHASE_UNDOING, error))
        return false;
    g_autoptr(pg_handle) pg = pg_connect(database, PG_MODE_SQL, "changeover", error);
    const struct log_plan spare = changeover_spare_plan(&record->next);
    return (pg != NULL && slot_drop(pg, spare.slot, error) &&
            remove_remains(pg, &record->next, error)) ||
           fail_within(error, "the slot %s keeps WAL until this node can drop it", spare.slot);
}

bool changeover_abandon(const struct database *database, struct error *error)
{
    g_auto(record_handle) record = {0};
    return load_record(database->state, &record, error) &&
           (record.phase == PHASE_NONE || undo(database, &record, error));
}

static bool keep_others_out(struct pg *pg, const struct log_plan *next, struct error *error)
{
    g_autofree char *is_alone =
        pg_value(pg, "SELECT pg_try_advisory_lock(hashtext($1))", PG_ARGUMENTS(next->slot), error);
    return is_alone != NULL &&
           (is_alone[0] == 't' ||
            fail(error, ERROR_OPERATOR, "another `switch-log` is under way; wait for that"));
}

void changeover_sweep(const struct database *database)
{
    struct error later;
    g_auto(record_handle) seen = {0};
    g_auto(record_handle) locked = {0};
    if (!load_record(database->state, &seen, &later) || seen.phase != PHASE_UNDOING)
        return;
    g_autoptr(pg_handle) pg = pg_connect(database, PG_MODE_SQL, "changeover", &later);
    if (pg != NULL && keep_others_out(pg, &seen.next, &later) &&
        load_record(database->state, &locked, &later) && locked.phase == PHASE_UNDOING)
        undo(database, &locked, &later);
}

/* ---- While the old engine runs ---- */

bool changeover_begin(const struct capture_options *options, struct pg *pg,
                      const struct log_plan *next, struct error *error)
{
    struct record record = {
        .incarnation = options->incarnation, .former = *options->plan, .next = *next};
    return keep_others_out(pg, next, error) && changeover_abandon(options->database, error) &&
           save_record(options->database->state, &record, PHASE_BEGUN, error);
}

/* As pgoutput sees the tables, whichever way the change goes. NULL on failure. */
static GBytes *take_view(const struct capture_options *options, struct pg *pg,
                         const struct record *record, struct error *error)
{
    struct capture_options logical = *options;
    logical.plan = record->next.source == LOG_SOURCE_PGOUTPUT ? &record->next : &record->former;
    struct look look = {0};
    bool has_looked = look_again(&look, pg, &logical, false, error);
    if (has_looked && look.fault.kind != ERROR_NONE)
        *error = look.fault;
    else if (has_looked && look.needs_mending)
        fail(error, ERROR_OPERATOR, "a table has just been made or altered; try again");
    bool is_sound = has_looked && look.fault.kind == ERROR_NONE && !look.needs_mending;
    GBytes *view = is_sound ? g_bytes_ref(look.view) : NULL;
    look_clear(&look);
    return view;
}

static bool copy_catalogs(const struct capture_options *options, const struct log_plan *plan,
                          struct error *error)
{
    struct capture_options physical = *options;
    struct source_facts facts;
    struct checkpoint checkpoint;
    struct problems problems;
    physical.plan = plan;
    problems_start(&problems, options->database->node);
    g_autoptr(pg_handle) pg = pg_connect(options->database, PG_MODE_SQL, "changeover", error);
    bool is_copied = pg != NULL && source_facts_read(pg, plan->source, true, &facts, error) &&
                     seed_run(&physical, pg, &facts, &problems, false, &checkpoint, error);
    problems_end(&problems);
    return is_copied;
}

bool changeover_prepare(const struct capture_options *options, struct pg *pg, struct error *error)
{
    struct state *state = options->database->state;
    g_auto(record_handle) record = {0};
    if (!load_record(state, &record, error) ||
        (record.next.source != LOG_SOURCE_PGOUTPUT && !copy_catalogs(options, &record.next, error)))
        return false;
    g_bytes_unref(record.view);
    record.view = take_view(options, pg, &record, error);
    return record.view != NULL && save_record(state, &record, PHASE_BEGUN, error);
}

bool changeover_order(const struct capture_options *options, uint64_t reached, struct error *error)
{
    g_auto(record_handle) record = {0};
    if (!load_record(options->database->state, &record, error))
        return false;
    record.reached = reached;
    return save_record(options->database->state, &record, PHASE_ORDERED, error);
}

/* ---- At the start ---- */

/* A commit that waits for a synchronous standby is in the WAL, and in no view yet. */
static bool require_same_tables(const struct capture_options *options, struct pg *pg,
                                const struct record *record, struct error *error)
{
    g_autofree char *locked =
        pg_value(pg,
                 "SELECT relation::regclass FROM pg_locks JOIN pg_class c ON c.oid = relation"
                 " JOIN pg_database d ON d.oid = database WHERE datname = current_database()"
                 " AND mode = 'AccessExclusiveLock' AND granted AND relpersistence = 'p' LIMIT 1",
                 NULL, error);
    if (locked == NULL || locked[0] != '\0')
        return locked != NULL && fail(error, ERROR_OPERATOR, "%s is being altered", locked);
    g_autoptr(GBytes) view = take_view(options, pg, record, error);
    return view != NULL &&
           (g_bytes_equal(view, record->view) ||
            fail(error, ERROR_OPERATOR, "a table was altered or truncated meanwhile"));
}

/* Or the follower might look in it for a commit that pgoutput leaves out. A crash of the server
 * undoes this, until the slot has been copied. */
static bool move_spare_up(struct pg *pg, const struct record *record, struct error *error)
{
    const struct log_plan spare = changeover_spare_plan(&record->next);
    return record->next.source != LOG_SOURCE_PGOUTPUT ||
           pg_run(pg,
                  "SELECT pg_replication_slot_advance(slot_name, $2) FROM pg_replication_slots"
                  " WHERE slot_name = $1 AND confirmed_flush_lsn < $2 AND wal_status <> 'lost'",
                  PG_ARGUMENTS(spare.slot, lsn_text(record->reached).text), error);
}

static bool ready_pgoutput(const struct capture_options *options, struct pg *pg,
                           const struct record *record, struct error *error)
{
    struct checkpoint checkpoint;
    bool is_found = false;
    uint64_t end = record->reached;
    return checkpoint_load(options->database->state, &checkpoint, &is_found, error) &&
           (is_found || fail(error, ERROR_OPERATOR, "capture has lost its checkpoint")) &&
           move_spare_up(pg, record, error) &&
           restart_save(options, &(struct restart){end, checkpoint.identity.timeline}, record->view,
                        error);
}

static bool decide(const struct capture_options *options, struct record *record,
                   struct error *error)
{
    if (options == NULL || record->phase != PHASE_ORDERED ||
        record->incarnation != options->incarnation || options->last.position < record->reached)
        return fail(error, ERROR_OPERATOR, "it was cut short");
    struct state *state = options->database->state;
    const struct log_plan spare = changeover_spare_plan(&record->next);
    record->reached = options->last.position;
    uint8_t seam[2 * sizeof(uint64_t)];
    store_u64(seam, options->last.position);
    store_u64(seam + sizeof(uint64_t), (uint64_t)options->last.time);
    g_autoptr(pg_handle) pg = pg_connect(options->database, PG_MODE_SQL, "changeover", error);
    return pg != NULL && slot_require_sound(pg, spare.slot, error) &&
           require_same_tables(options, pg, record, error) &&
           (record->next.source == LOG_SOURCE_PGOUTPUT
                ? ready_pgoutput(options, pg, record, error)
                : state_put(state, seam_name, (struct slice){seam, sizeof seam}, error)) &&
           save_record(state, record, PHASE_DECIDED, error);
}

/* Each step can be done again. */
static bool finish(const struct database *database, const struct record *record,
                   struct log_plan *plan, struct error *error)
{
    const struct log_plan spare = changeover_spare_plan(&record->next);
    struct log_plan next = record->next;
    log_plan_enter(&next, database->epoch); /* The spare's name has no room for an epoch. */
    g_autoptr(pg_handle) pg = pg_connect(database, PG_MODE_SQL, "changeover", error);
    struct error leftover;
    if (pg != NULL && !twins_drop(database, &record->former, &leftover))
        log_warning("standby_slot", database->node, "%s", leftover.text);
    if (pg == NULL || !move_spare_up(pg, record, error) ||
        !slot_replace(pg, &next, spare.slot, error) ||
        !log_plan_save(database->state, &next, error) ||
        !remove_remains(pg, &record->former, error))
        return fail_within(error, "cannot finish the switch to %s", log_source_name(next.source));
    if (record->former.slot_supplied)
        log_warning("slot_left", database->node, CHANGEOVER_OWN_SLOT, record->former.slot);
    *plan = next;
    log_info("log_switched", database->node, "now has the log source %s",
             log_source_name(plan->source));
    return true;
}

bool changeover_conclude(const struct database *database, const struct capture_options *options,
                         struct log_plan *plan, struct error *error)
{
    g_auto(record_handle) record = {0};
    struct error cause;
    if (!load_record(database->state, &record, error))
        return false;
    if (record.phase == PHASE_NONE)
        return true;
    if (record.phase == PHASE_DECIDED || decide(options, &record, &cause))
        return finish(database, &record, plan, error);
    log_warning("log_kept", database->node, "has not switched to %s, since %s",
                log_source_name(record.next.source), cause.text);
    /* The send queue may have much to deliver, with the database gone for good. */
    if (!undo(database, &record, &cause))
        log_warning("slot_left", database->node, "%s", cause.text);
    return true;
}

bool changeover_has_inherited(struct state *state, struct anchor anchor, bool *is_inherited,
                              struct error *error)
{
    g_autoptr(GBytes) seam = NULL;
    if (!state_get(state, seam_name, &seam, error))
        return false;
    *is_inherited = false;
    if (seam == NULL)
        return true;
    struct reader reader = reader_of(slice_of_bytes(seam));
    uint64_t position = read_u64(&reader);
    *is_inherited = anchor.position <= position || anchor.time == (int64_t)read_u64(&reader);
    return true;
}
