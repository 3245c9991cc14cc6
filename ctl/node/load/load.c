/* A round: its snapshot, and the tables that it chooses. */
#include <inttypes.h>

#include "apply/load/loader.h"
#include "apply/schema/contents.h"
#include "apply/session.h"
#include "ctl/node/load/round.h"
#include "ctl/node/schema/image.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "store/control/copies.h"
#include "store/control/foreign_keys.h"

enum {
    /* A larger table is copied in parts. */
    WHOLE_TABLE_LIMIT = 4 << 20
};

struct pg *round_connect(const struct round *round, struct error *error)
{
    g_autoptr(pg_handle) pg = pg_connect(round->load->database, PG_MODE_SQL, "load", error);
    bool ready =
        pg != NULL && session_become_replica(pg, error) && tables_join(pg, round->load->key, error);
    return ready ? g_steal_pointer(&pg) : NULL;
}

void round_announce(struct round *round)
{
    round->announced_at = clock_now();
    atomic_fetch_add(&round->load->counters->commits, 1);
    waker_wake(round->load->owner);
}

static bool is_followed(const struct round *round, const char *label)
{
    const struct table *table = g_hash_table_lookup(round->survey->by_label, label);
    return round->load->schema.follows && table != NULL &&
           mappings_keep_shape(&round->load->subscription->mappings, &table->shape);
}

void round_ask_if_schema_lags(struct round *round, struct surveyor *surveyor)
{
    struct error ignored; /* The table is then tried again, as a failed one is. */
    uint64_t digest = round->load->schema.follows ? image_ask_digest(surveyor, &ignored) : 0;
    atomic_store(&round->lags, digest != 0 && digest != round->load->schema.digest);
}

bool round_refuse(const struct round *round, const struct clerk *clerk, const char *label,
                  const char *reason, uint64_t pause, struct error *error)
{
    if (!atomic_load(&round->lags) || !is_followed(round, label) ||
        g_hash_table_contains(round->survey->faults, label))
        return clerk_refuse(clerk, label, reason, pause, error);
    return clerk_refuse(clerk, label, reason, 0, error) &&
           clerk_note(clerk, label, error, .event = TABLE_RETRIED) &&
           clerk_note(clerk, label, error, .event = TABLE_DOUBTED,
                      .position = round->survey->position,
                      .detail = "is still to get the source's latest schema");
}

static bool commit(struct round *round, struct error *error)
{
    if (!book_commit(round->clerk.book, round->clerk.pg, error))
        return false;
    round_announce(round);
    return true;
}

static bool take_survey(struct round *round, bool with_snapshot, const json_t *needs,
                        struct error *error)
{
    const struct progress *terms = &round->load->terms;
    survey_free(round->survey);
    round->survey = surveyor_ask_for(round->load->surveyor, with_snapshot, needs, error);
    if (round->survey == NULL)
        return false;
    counter_set(&round->load->counters->snapshot, round->survey->position);
    return (round->survey->stream.incarnation == terms->incarnation &&
            round->survey->generation == terms->generation) ||
           fail(error, ERROR_UNAVAILABLE, "the subscription has changed on node %s",
                round->load->surveyor->source);
}

/* ---- Choosing ---- */

static void free_parcel(void *item)
{
    struct parcel *parcel = item;
    binding_free(parcel->binding);
    buffer_free(&parcel->wanted);
    g_free(parcel->strays);
    g_free(parcel->stage);
    g_array_unref(parcel->done);
    g_free(parcel);
}

/* Whether a copy would lose nothing that the table holds. */
static bool check_contents(struct pg *pg, const struct binding *binding, struct book_entry entry,
                           struct error *error)
{
    const struct destination *destination = binding_destination(binding);
    bool is_ours = entry.life.contents >= CONTENTS_PARTIAL && entry.oid == binding->oid;
    bool copies =
        entry.life.method == METHOD_COPY ||
        (entry.life.method == METHOD_NONE && !is_ours && entry.life.contents == CONTENTS_OURS);
    if (!copies || (binding->of_extension && !is_ours) || destination->loadless ||
        destination_only_grows(destination))
        return true;
    if (!is_ours)
        return binding_require_empty(pg, binding, error);
    if (entry.life.contents != CONTENTS_OURS || binding->overwrites)
        return true;
    bool occupied = false;
    if (destination->kind == DESTINATION_COPY)
        return binding_require_no_own_values(pg, binding, error);
    return binding_has_rows(pg, binding, &occupied, error) &&
           (!occupied ||
            fail(error, ERROR_OPERATOR,
                 "%s keeps deleted rows and has no key, so a reload cannot tell which to replace; "
                 "`tailrace repair` adds those that it lacks",
                 binding->target_label));
}

static bool check_loadable(const struct clerk *clerk, struct parcel *parcel, struct error *error)
{
    const struct binding *binding = parcel->binding;
    struct shares shares;
    if (!tables_require_sole_writer(clerk->pg, clerk->key, binding->table, &shares, error))
        return false;
    g_autofree char *others = shares.others;
    g_autofree char *former = shares.former;
    bool shared = binding_destination(binding)->share[0] != '\0';
    if (shared && strcmp(former, "false") != 0 &&
        binding_destination(binding)->kind == DESTINATION_COPY)
        parcel->strays =
            g_strdup_printf("%s AND (%s OR %s) IS NOT TRUE", former, binding->sql_share, others);
    return (!shared || binding_require_apart(clerk->pg, binding, others, error)) &&
           check_contents(clerk->pg, binding, book_find(clerk->book, binding->label), error);
}

/* Whether the source has nothing against it. Otherwise notes why. */
static bool is_on_offer(struct round *round, const char *label)
{
    const struct error *fault = g_hash_table_lookup(round->survey->faults, label);
    struct table_life life = book_find(round->clerk.book, label).life;
    if (fault == NULL && life.phase == PHASE_WAITING &&
        life.position > round->load->schema.position && is_followed(round, label)) {
        g_hash_table_add(round->postponed, g_strdup(label));
        fail(&round->postponement, ERROR_UNAVAILABLE,
             "%s is still to get the source's latest schema", label);
    } else if (fault != NULL && fault->kind == ERROR_UNAVAILABLE) {
        g_hash_table_add(round->postponed, g_strdup(label));
        round->postponement = *fault;
    } else if (fault != NULL) {
        g_hash_table_insert(round->unfit, g_strdup(label), g_strdup(fault->text));
    }
    return fault == NULL && !g_hash_table_contains(round->postponed, label);
}

/* Sets `*parcel`, or notes what stands in the way. Fails only if it cannot tell. */
static bool examine(struct round *round, const char *label, struct parcel **parcel,
                    struct error *error)
{
    const struct clerk *clerk = &round->clerk;
    struct table *table = g_hash_table_lookup(round->survey->by_label, label);
    if (table == NULL ? clerk_require_detached(clerk, label, error) : !is_on_offer(round, label))
        return true;
    *parcel = g_new0(struct parcel, 1);
    (*parcel)->done = g_array_new(FALSE, FALSE, sizeof(struct page_range));
    enum fit fit = table != NULL ? clerk_bind(clerk, table, &(*parcel)->binding, error) : FIT_BAD;
    if (fit == FIT_GOOD && check_loadable(clerk, *parcel, error))
        return true;
    g_clear_pointer(parcel, free_parcel);
    if (fit == FIT_UNKNOWN || error->kind == ERROR_UNAVAILABLE)
        return false;
    g_hash_table_insert(round->unfit, g_strdup(label), g_strdup(error->text));
    return true;
}

/* Under the lock. */
static bool refuse_unfit(struct round *round, struct error *error)
{
    GHashTableIter walk;
    void *label = NULL;
    void *reason = NULL;
    g_hash_table_iter_init(&walk, round->unfit);
    while (g_hash_table_iter_next(&walk, &label, &reason)) {
        if (!round_refuse(round, &round->clerk, label, reason, 0, error))
            return false;
        g_hash_table_iter_remove(&walk);
    }
    return true;
}

static GPtrArray *list_due(const struct round *round)
{
    GPtrArray *failed = book_tables(round->clerk.book, PHASE_FAILED);
    for (unsigned index = failed->len; !round->load->hurried && index-- > 0;) {
        if (book_find(round->clerk.book, failed->pdata[index]).retry_after > clock_wall())
            g_ptr_array_remove_index_fast(failed, index);
    }
    return failed;
}

/* This takes no snapshot, so that an unfit target costs the source little at each try. One that the
 * source no longer has is left for the snapshot to settle. */
static bool sift(struct round *round, const GPtrArray *due, struct error *error)
{
    const struct clerk *clerk = &round->clerk;
    for (unsigned index = 0; index < due->len; index++) {
        struct parcel *parcel = NULL;
        if (!examine(round, due->pdata[index], &parcel, error))
            return false;
        g_clear_pointer(&parcel, free_parcel);
    }
    for (unsigned index = 0; index < round->survey->labels->len; index++) {
        const char *label = round->survey->labels->pdata[index];
        if (table_needs_copy(book_find(clerk->book, label).life.phase))
            is_on_offer(round, label);
    }
    bool noted = book_begin(clerk->book, clerk->pg, error);
    for (unsigned index = 0; noted && index < due->len; index++)
        noted = g_hash_table_contains(round->unfit, due->pdata[index]) ||
                clerk_note(clerk, due->pdata[index], error, .event = TABLE_RETRIED);
    return noted && refuse_unfit(round, error) && commit(round, error);
}

static int compare_parcels(const void *left, const void *right)
{
    return (*(struct parcel *const *)left)->binding->checks_by_function -
           (*(struct parcel *const *)right)->binding->checks_by_function;
}

/* The control schema knows only of the tables that earlier rounds have taken. */
static bool takes_target(struct round *round, GHashTable *writers, const struct binding *binding)
{
    const struct destination *destination = binding_destination(binding);
    const struct binding *other = g_hash_table_lookup(writers, binding->target_label);
    if (other == NULL)
        return g_hash_table_insert(writers, binding->target_label, (void *)binding);
    if (destinations_can_share(destination, binding_destination(other)))
        return true;
    g_hash_table_insert(
        round->unfit, g_strdup(binding->label),
        g_strdup_printf("%s and %s would both write %s; give one of them another `into`",
                        other->label, binding->label, binding->target_label));
    return false;
}

/* Without the lock, since a look at a table may have to wait for one of its users. */
static bool choose(struct round *round, struct error *error)
{
    const GPtrArray *labels = round->survey->labels;
    g_autoptr(GHashTable) writers = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned index = 0; index < labels->len; index++) {
        struct parcel *parcel = NULL;
        struct book_entry entry = book_find(round->clerk.book, labels->pdata[index]);
        if (table_needs_copy(entry.life.phase) &&
            !examine(round, labels->pdata[index], &parcel, error))
            return false;
        if (parcel != NULL && !takes_target(round, writers, parcel->binding))
            g_clear_pointer(&parcel, free_parcel);
        if (parcel == NULL)
            continue;
        parcel->index = index;
        parcel->method = entry.life.method;
        loader_put_wanted(parcel->binding, &parcel->wanted);
        g_ptr_array_add(round->parcels, parcel);
    }
    g_ptr_array_sort(round->parcels, compare_parcels);
    if (g_hash_table_size(round->unfit) > 0)
        round_ask_if_schema_lags(round, round->load->surveyor);
    return true;
}

static bool measure(const struct round *round, struct error *error)
{
    struct surveyor *surveyor = round->load->surveyor;
    struct buffer *request = surveyor_draft(surveyor, round->survey->position);
    for (unsigned index = 0; index < round->parcels->len; index++)
        put_u32(request, parcel_at(round, index)->index);
    g_autoptr(message_handle) holder = NULL;
    struct load_message answer;
    if (!surveyor_request(surveyor, LOAD_MEASURE, error) ||
        !surveyor_receive(surveyor, &answer, &holder, error))
        return false;
    struct reader sizes = reader_of(answer.content);
    for (unsigned index = 0; index < round->parcels->len; index++) {
        struct parcel *parcel = parcel_at(round, index);
        parcel->file = read_u32(&sizes);
        parcel->pages = read_u64(&sizes);
        parcel->bytes = read_u64(&sizes);
        sizes.failed |= parcel->pages > ALL_PAGES.end;
    }
    return (answer.step == LOAD_SIZES && reader_finished(&sizes)) || load_fail_malformed(error);
}

/* A history cannot be compared. The user's own load of one is taken as it is, and otherwise it gets
 * a new copy. An extension has put rows of its own in its tables, so those are always compared. */
static bool settle_method(const struct clerk *clerk, const struct binding *binding,
                          struct error *error)
{
    const struct destination *destination = binding_destination(binding);
    struct table_life life = book_find(clerk->book, binding->label).life;
    bool compares = destination_takes_events(destination) && life.method == METHOD_REPAIR;
    if (compares || (destination_takes_events(destination) && life.contents == CONTENTS_OURS))
        log_warning("history_gap", clerk->subject,
                    "%s goes on from now, and %s misses the single changes in between",
                    binding->label, binding->target_label);
    if (binding->of_extension && life.method == METHOD_COPY && life.contents < CONTENTS_PARTIAL &&
        !destination_takes_events(destination))
        return clerk_note(clerk, binding->label, error, .event = TABLE_FILLED);
    if (destination->loadless || (compares && life.contents != CONTENTS_OURS))
        return clerk_note(clerk, binding->label, error, .event = TABLE_WAIVED);
    return !compares || clerk_note(clerk, binding->label, error, .event = TABLE_REQUESTED);
}

/* A repair reads both tables, and then fetches each row by its place. That pays only while the
 * target has most of them. */
static bool prefer_copy(const struct clerk *clerk, const struct parcel *parcel, struct error *error)
{
    const struct binding *binding = parcel->binding;
    const struct destination *destination = binding_destination(binding);
    struct table_life life = book_find(clerk->book, binding->label).life;
    if (life.method != METHOD_REPAIR || life.contents != CONTENTS_OURS || binding->partitioned ||
        parcel->bytes <= WHOLE_TABLE_LIMIT || binding->other_columns->len > 0 ||
        destination->kind != DESTINATION_COPY || destination->mapping != 0)
        return true;
    g_autoptr(PGresult) size =
        pg_query(clerk->pg, "SELECT pg_table_size($1)", PG_ARGUMENTS(binding->sql_name), error);
    return size != NULL && ((uint64_t)pg_number(size, 0, 0) > parcel->bytes / 4 ||
                            clerk_note(clerk, binding->label, error, .event = TABLE_REQUESTED,
                                       .detail = "lacks too many rows for a repair"));
}

/* One in parts stays at its earlier snapshot until that has been brought up to this one. */
static bool note_parcel(const struct round *round, struct parcel *parcel, struct error *error)
{
    const struct clerk *clerk = &round->clerk;
    const struct binding *binding = parcel->binding;
    struct book_entry entry = book_find(clerk->book, binding->label);
    if (!table_needs_copy(entry.life.phase) || entry.life.method != parcel->method)
        return true; /* It was examined for another kind of load. */
    if ((entry.oid != binding->oid &&
         !clerk_note(clerk, binding->label, error, .event = TABLE_EXCHANGED)) ||
        !settle_method(clerk, binding, error) || !prefer_copy(clerk, parcel, error) ||
        !tables_store_destination(clerk->pg, clerk->key, binding->table, false, error))
        return false;
    struct table_life life = book_find(clerk->book, binding->label).life;
    uint64_t snapshot = round->survey->position;
    enum table_request request =
        table_step(life, TABLE_CHOSEN, snapshot, (struct table_rules){0}).request;
    const struct destination *destination = binding_destination(binding);
    bool copies = request >= TABLE_FILL && request <= TABLE_REPLACE;
    bool adds = request == TABLE_REPLACE || destination_only_grows(destination);
    parcel->request = request;
    parcel->position = life.position;
    parcel->in_parts = copies && (parcel->bytes > WHOLE_TABLE_LIMIT || request == TABLE_REFILL ||
                                  (request == TABLE_REPLACE && binding->overwrites));
    parcel->stage = parcel->in_parts && adds ? copies_name_stage(clerk->key, binding->label) : NULL;
    return parcel->in_parts ||
           clerk_note(clerk, binding->label, error, .event = TABLE_CHOSEN, .position = snapshot);
}

/* Drops those that the log has overtaken since the snapshot. The first snapshot is where the main
 * stream starts. */
static bool note_chosen(struct round *round, struct error *error)
{
    const struct clerk *clerk = &round->clerk;
    if (!book_begin(clerk->book, clerk->pg, error) || !refuse_unfit(round, error) ||
        !progress_note_load(clerk->pg, clerk->key, &round->load->terms, round->survey->position,
                            error))
        return false;
    g_autoptr(GString) written = g_string_new("{0");
    uint64_t bytes = 0;
    for (unsigned index = round->parcels->len; index-- > 0;) {
        struct parcel *parcel = parcel_at(round, index);
        if (!note_parcel(round, parcel, error))
            return false;
        if (parcel->request == TABLE_LEAVE_ALONE) {
            g_ptr_array_remove_index(round->parcels, index);
        } else if (parcel->request != TABLE_ACCEPT) {
            g_string_append_printf(written, ",%u", parcel->binding->oid);
            bytes += parcel->bytes;
        }
    }
    gauge_plan(&round->load->counters->gauge, bytes);
    g_string_append_c(written, '}');
    return foreign_keys_note(clerk->pg, clerk->key->cluster, written->str, error) &&
           checks_set_aside(clerk->pg, clerk->key->cluster, written->str, error) &&
           commit(round, error);
}

/* ---- The round ---- */

static void log_start(const struct round *round)
{
    unsigned accepted = 0;
    const struct binding *unowned = NULL;
    for (unsigned index = 0; index < round->parcels->len; index++) {
        const struct parcel *parcel = parcel_at(round, index);
        accepted += parcel->request == TABLE_ACCEPT;
        if (parcel->request != TABLE_ACCEPT && !parcel->binding->owned)
            unowned = parcel->binding;
    }
    unsigned count = round->parcels->len - accepted;
    uint64_t position = round->survey->position;
    if (count > 0)
        log_info("load_started", round->clerk.subject, "loading %u table%s as of " LSN_FORMAT,
                 count, count == 1 ? "" : "s", LSN_PARTS(position));
    if (accepted > 0)
        log_info("load_waived", round->clerk.subject,
                 "takes %u table%s with no load, for the changes after " LSN_FORMAT, accepted,
                 accepted == 1 ? "" : "s", LSN_PARTS(position));
    if (unowned != NULL && !round->load->continues)
        log_info("not_analyzed", round->clerk.subject,
                 "cannot ANALYZE tables that its role does not own, such as %s; autovacuum will",
                 unowned->target_label);
}

/* ---- Where several nodes write ---- */

static bool replaces_rows(const struct book *book)
{
    g_autoptr(GPtrArray) labels = book_tables(book, PHASE_COUNT);
    for (unsigned index = 0; index < labels->len; index++) {
        struct table_life life = book_find(book, labels->pdata[index]).life;
        if (table_needs_copy(life.phase) && life.contents == CONTENTS_OURS)
            return true;
    }
    return false;
}

/* The source is asked twice, so that nothing stands still while it is still behind. */
static bool survey_in_circle(struct round *round, struct error *error)
{
    struct circle *circle = round->load->circle;
    struct pg *pg = round->clerk.pg;
    if (!circle_prepare_tables(circle, pg, error))
        return false;
    json_auto_t *needs = circle_list_needs(circle, pg, replaces_rows(round->clerk.book), error);
    return needs != NULL && take_survey(round, false, needs, error) &&
           circle_hold(circle, needs, error) && take_survey(round, true, needs, error) &&
           circle_raise_floor(circle, pg, round->survey->clock, error);
}

/* ---- The copy ---- */

static bool copy_tables(struct round *round, struct error *error)
{
    const struct clerk *clerk = &round->clerk;
    struct load *load = round->load;
    /* Copies need every peer's stream to have begun, and the source's does so at a snapshot. */
    bool only_begins = load->terms.position == 0 && circle_has_cuts(load->circle);
    if (!(load->circle != NULL && !only_begins ? survey_in_circle(round, error)
                                               : take_survey(round, true, NULL, error)) ||
        !book_begin(clerk->book, clerk->pg, error) ||
        !clerk_note_survey(clerk, round->survey, NULL, error) || !commit(round, error) ||
        !(only_begins || choose(round, error)) || !measure(round, error) ||
        !note_chosen(round, error))
        return false;
    log_start(round);
    load->continues = false;
    uint64_t before = gauge_rows(&load->counters->gauge);
    bool is_hauled = round_haul(round);
    atomic_fetch_add(&load->counters->hauls, round->parcels->len > 0);
    if (!is_hauled) {
        *error = round->delay;
        return false;
    }
    if (round->parcels->len > 0)
        log_info("load_done", clerk->subject, "loaded %" PRIu64 " rows%s",
                 gauge_rows(&load->counters->gauge) - before,
                 load->continues ? ", and renews its snapshot" : "");
    return true;
}

static bool needs_snapshot(const struct round *round)
{
    const struct book *book = round->clerk.book;
    return round->load->terms.position == 0 ||
           book_count(book, PHASE_WAITING) + book_count(book, PHASE_COPYING) >
               g_hash_table_size(round->postponed);
}

/* The survey without a snapshot is also what gives new tables their replica identity. */
static bool run_round(struct round *round, struct error *error)
{
    struct clerk *clerk = &round->clerk;
    if ((clerk->pg = round_connect(round, error)) == NULL ||
        !book_open(clerk->book, clerk->pg, round->load->epoch, error))
        return false;
    g_autoptr(GPtrArray) due = list_due(round);
    if ((due->len > 0 || needs_snapshot(round)) &&
        (!take_survey(round, false, NULL, error) || !sift(round, due, error)))
        return false;
    if (needs_snapshot(round) && !copy_tables(round, error))
        return false;
    *error = round->postponement;
    return g_hash_table_size(round->postponed) == 0;
}

bool load_round(struct load *load, struct error *error)
{
    g_autoptr(book_handle) book = book_new(load->key, load->subscription->manual_reload);
    g_autoptr(GPtrArray) parcels = g_ptr_array_new_with_free_func(free_parcel);
    g_autoptr(GHashTable) unfit = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GHashTable) postponed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct round round = {.load = load,
                          .clerk = {NULL, load->key, load->subscription, book, load->surveyor,
                                    health_subject(load->health), NULL, load->circle, false},
                          .parcels = parcels,
                          .unfit = unfit,
                          .postponed = postponed,
                          .start = clock_now(),
                          .book_lock = PTHREAD_MUTEX_INITIALIZER,
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    bool done = run_round(&round, error);
    surveyor_cancel(load->surveyor);
    circle_release(load->circle);
    pg_close(round.clerk.pg);
    survey_free(round.survey);
    return done;
}
