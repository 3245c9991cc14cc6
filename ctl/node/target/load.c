#include "ctl/node/target/load.h"

#include <inttypes.h>

#include "apply/load/loader.h"
#include "apply/session.h"
#include "ctl/node/target/columns.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "store/control/exceptions.h"

enum {
    /* A transaction keeps a lock on every table that it has touched, and the servers' lock tables
     * hold a few thousand by default. More tables than this are loaded in several rounds. */
    ROUND_TABLE_LIMIT = 1000,
    /* A table whose rows are refused rests for this many times as long as the attempt took. */
    REFUSAL_COST_FACTOR = 10
};

struct chosen_table {
    uint32_t index; /* In the survey. */
    struct binding *binding;
    unsigned requests;
};

struct round {
    struct load *load;
    struct clerk clerk;
    struct survey *survey;
    GArray *chosen;
    GHashTable *unfit;     /* The reasons, by label. */
    GHashTable *postponed; /* The labels of tables that the source cannot give just now. */
    struct error delay;    /* Why, for one of those. */
    char *culprit;         /* The table that a failure of the copy is down to. */
};

static struct chosen_table *chosen_at(const struct round *round, unsigned index)
{
    return &g_array_index(round->chosen, struct chosen_table, index);
}

static bool connect_clerk(struct round *round, struct error *error)
{
    struct clerk *clerk = &round->clerk;
    g_clear_pointer(&clerk->pg, pg_close);
    clerk->pg = pg_connect(round->load->database, PG_MODE_SQL, "load", error);
    return clerk->pg != NULL && session_become_replica(clerk->pg, error) &&
           tables_join(clerk->pg, clerk->key, error) &&
           book_open(clerk->book, clerk->pg, round->load->epoch, error);
}

static bool commit(const struct round *round, struct error *error)
{
    if (!book_commit(round->clerk.book, round->clerk.pg, error))
        return false;
    counter_add(&round->load->counters->commits, 1);
    waker_wake(round->load->owner);
    return true;
}

static bool take_survey(struct round *round, bool with_snapshot, struct error *error)
{
    const struct progress *terms = &round->load->terms;
    survey_free(round->survey);
    round->survey = surveyor_ask(round->load->surveyor, with_snapshot, error);
    if (round->survey == NULL)
        return false;
    counter_set(&round->load->counters->snapshot, round->survey->position);
    return (round->survey->stream.incarnation == terms->incarnation &&
            round->survey->generation == terms->generation) ||
           fail(error, ERROR_UNAVAILABLE, "the subscription has changed on node %s",
                round->load->surveyor->source);
}

/* ---- Choosing ---- */

static bool check_loadable(const struct clerk *clerk, const struct binding *binding,
                           struct error *error)
{
    struct book_entry entry = book_find(clerk->book, binding->label);
    if (!tables_require_sole_writer(clerk->pg, clerk->key, binding->label, error))
        return false;
    return entry.life.contents == CONTENTS_OURS && entry.oid == binding->oid
               ? binding_require_no_own_values(clerk->pg, binding, error)
               : binding_require_empty(clerk->pg, binding, error);
}

/* Whether the source has nothing against it. Otherwise notes why. */
static bool is_on_offer(struct round *round, const char *label)
{
    const struct error *fault = g_hash_table_lookup(round->survey->faults, label);
    if (fault != NULL && fault->kind == ERROR_UNAVAILABLE) {
        g_hash_table_add(round->postponed, g_strdup(label));
        round->delay = *fault;
    } else if (fault != NULL) {
        g_hash_table_insert(round->unfit, g_strdup(label), g_strdup(fault->text));
    }
    return fault == NULL && !g_hash_table_contains(round->postponed, label);
}

/* Sets `*binding`, or notes what stands in the way. Fails only if it cannot tell. */
static bool examine(struct round *round, const char *label, struct binding **binding,
                    struct error *error)
{
    const struct clerk *clerk = &round->clerk;
    struct table *table = g_hash_table_lookup(round->survey->by_label, label);
    if (table == NULL ? clerk_require_detached(clerk, label, error) : !is_on_offer(round, label))
        return true;
    enum fit fit = table != NULL ? binding_new(clerk->pg, table, binding, error) : FIT_BAD;
    if (fit == FIT_GOOD && check_loadable(clerk, *binding, error))
        return true;
    g_clear_pointer(binding, binding_free);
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
        if (!clerk_refuse(&round->clerk, label, reason, 0, error))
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
        g_autoptr(binding_handle) binding = NULL;
        if (!examine(round, due->pdata[index], &binding, error))
            return false;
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

static void clear_chosen(void *item)
{
    binding_free(((struct chosen_table *)item)->binding);
}

/* A check that calls a function may look for rows in other tables, so its table comes last. */
static int compare_chosen(const void *left, const void *right)
{
    return ((const struct chosen_table *)left)->binding->checks_by_function -
           ((const struct chosen_table *)right)->binding->checks_by_function;
}

/* Without the lock, since a look at a table may have to wait for one of its users. */
static bool choose(struct round *round, struct error *error)
{
    const GPtrArray *labels = round->survey->labels;
    for (unsigned index = 0; index < labels->len && round->chosen->len < ROUND_TABLE_LIMIT;
         index++) {
        if (!table_needs_copy(book_find(round->clerk.book, labels->pdata[index]).life.phase))
            continue;
        struct chosen_table chosen = {.index = index};
        if (!examine(round, labels->pdata[index], &chosen.binding, error))
            return false;
        if (chosen.binding != NULL)
            g_array_append_val(round->chosen, chosen);
    }
    g_array_sort(round->chosen, compare_chosen);
    return true;
}

static bool note_one_chosen(const struct round *round, struct chosen_table *chosen,
                            struct error *error)
{
    const struct clerk *clerk = &round->clerk;
    const char *label = chosen->binding->label;
    uint64_t snapshot = round->survey->position;
    if (book_find(clerk->book, label).oid != chosen->binding->oid &&
        !clerk_note(clerk, label, error, .event = TABLE_EXCHANGED))
        return false;
    chosen->requests =
        table_step(book_find(clerk->book, label).life, TABLE_CHOSEN, snapshot, false).requests;
    return clerk_note(clerk, label, error, .event = TABLE_CHOSEN, .position = snapshot);
}

/* Drops those that the log has overtaken since the snapshot. */
static bool note_chosen(struct round *round, struct error *error)
{
    const struct clerk *clerk = &round->clerk;
    if (!book_begin(clerk->book, clerk->pg, error) || !refuse_unfit(round, error))
        return false;
    for (unsigned index = round->chosen->len; index-- > 0;) {
        if (!note_one_chosen(round, chosen_at(round, index), error))
            return false;
        if (chosen_at(round, index)->requests == 0)
            g_array_remove_index(round->chosen, index);
    }
    return commit(round, error);
}

/* ---- Copying ---- */

static bool begin_writing(const struct clerk *clerk, struct error *error)
{
    return loader_begin(clerk->pg, clerk->key->cluster, clerk->subscription->source->name, error);
}

static bool request_rows(const struct round *round, struct error *error)
{
    struct buffer request = {0};
    for (unsigned index = 0; index < round->chosen->len; index++) {
        const struct chosen_table *chosen = chosen_at(round, index);
        put_u32(&request, chosen->index);
        put_u32(&request, (uint32_t)chosen->binding->table->shape.column_count);
        loader_put_wanted(chosen->binding, &request);
    }
    bool sent = surveyor_send(round->load->surveyor, LOAD_COPY, buffer_slice(&request), error);
    buffer_free(&request);
    return sent;
}

/* Each TRUNCATE commits alone, so that it cannot deadlock with a reader of several tables. */
static bool truncate_table(const struct round *round, const struct chosen_table *chosen,
                           struct error *error)
{
    const struct clerk *clerk = &round->clerk;
    return (chosen->requests & TABLE_TRUNCATE) == 0 ||
           (begin_writing(clerk, error) && loader_truncate(clerk->pg, chosen->binding, error) &&
            pg_run(clerk->pg, "COMMIT", NULL, error));
}

static bool copy_table(const struct round *round, const struct chosen_table *chosen,
                       struct error *error)
{
    const struct load *load = round->load;
    struct pg *pg = round->clerk.pg;
    if (((chosen->requests & TABLE_REPLACE_ROWS) != 0 &&
         !loader_delete_rows(pg, chosen->binding, error)) ||
        !loader_copy(pg, chosen->binding, error))
        return false;
    g_autoptr(message_handle) holder = NULL;
    struct load_message answer;
    while (surveyor_receive(load->surveyor, &answer, &holder, error)) {
        health_clear(load->health);
        if (answer.step == LOAD_TABLE_END) {
            uint64_t rows = 0;
            bool ended = pg_copy_end(pg, &rows, error);
            counter_add(&load->counters->rows, rows);
            return ended;
        }
        if (answer.step != LOAD_ROWS)
            return load_fail_malformed(error);
        if (!pg_copy_write(pg, answer.content, error))
            return false;
        counter_add(&load->counters->bytes, answer.content.size);
    }
    return false;
}

/* A failure is the table's own, unless it may pass or the source blames something else. */
static bool for_each_chosen(struct round *round,
                            bool (*work)(const struct round *, const struct chosen_table *,
                                         struct error *),
                            struct error *error)
{
    struct surveyor *surveyor = round->load->surveyor;
    for (unsigned index = 0; index < round->chosen->len; index++) {
        surveyor->culprit = chosen_at(round, index)->index;
        if (work(round, chosen_at(round, index), error))
            continue;
        if (surveyor->culprit >= round->survey->labels->len)
            return false;
        const char *label = round->survey->labels->pdata[surveyor->culprit];
        round->culprit = error->kind != ERROR_UNAVAILABLE ? g_strdup(label) : NULL;
        return fail_within(error, "cannot load %s", label);
    }
    return true;
}

/* The first snapshot is where the main stream starts. This commit is synchronous. */
static bool commit_copies(const struct round *round, struct error *error)
{
    const struct clerk *clerk = &round->clerk;
    uint64_t snapshot = round->survey->position;
    bool noted = book_lock(clerk->book, clerk->pg, error) &&
                 progress_note_load(clerk->pg, clerk->key, &round->load->terms, snapshot, error);
    for (unsigned index = 0; noted && index < round->chosen->len; index++) {
        const struct binding *binding = chosen_at(round, index)->binding;
        noted = clerk_note(clerk, binding->label, error, .event = TABLE_COPIED,
                           .position = snapshot, .oid = binding->oid) &&
                columns_note_loaded(clerk, binding, error) &&
                exceptions_note_reloaded(clerk->pg, clerk->key, binding->label, error);
    }
    return noted && commit(round, error);
}

static bool copy_tables(struct round *round, struct error *error)
{
    const struct clerk *clerk = &round->clerk;
    if (!take_survey(round, true, error) || !book_begin(clerk->book, clerk->pg, error) ||
        !clerk_note_survey(clerk, round->survey, error) || !commit(round, error) ||
        !choose(round, error) || !note_chosen(round, error) || !request_rows(round, error))
        return false;
    unsigned count = round->chosen->len;
    if (count > 0)
        log_info(clerk->subject, "loading %u table%s as of " LSN_FORMAT, count,
                 count == 1 ? "" : "s", LSN_PARTS(round->survey->position));
    if (!for_each_chosen(round, truncate_table, error) || !begin_writing(clerk, error) ||
        !for_each_chosen(round, copy_table, error) || !commit_copies(round, error))
        return false;
    if (count > 0)
        log_info(clerk->subject, "loaded %" PRIu64 " rows",
                 counter_read(&round->load->counters->rows));
    round->load->continues = count == ROUND_TABLE_LIMIT;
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
    bool continues = round->load->continues;
    round->load->continues = false;
    if (!connect_clerk(round, error))
        return false;
    g_autoptr(GPtrArray) due = list_due(round);
    if ((due->len > 0 || (needs_snapshot(round) && !continues)) &&
        (!take_survey(round, false, error) || !sift(round, due, error)))
        return false;
    if (needs_snapshot(round) && !copy_tables(round, error))
        return false;
    *error = round->delay;
    return g_hash_table_size(round->postponed) == 0;
}

/* On a new connection, since the old one may be in the middle of a COPY. */
static bool refuse_culprit(struct round *round, uint64_t cost, struct error *error)
{
    const struct clerk *clerk = &round->clerk;
    g_autofree char *reason = g_strdup(error->text);
    return connect_clerk(round, error) && book_begin(clerk->book, clerk->pg, error) &&
           clerk_refuse(clerk, round->culprit, reason,
                        MAX(REFUSED_LOAD_PAUSE, REFUSAL_COST_FACTOR * cost), error) &&
           commit(round, error);
}

bool load_round(struct load *load, struct error *error)
{
    uint64_t start = clock_now();
    g_autoptr(book_handle) book = book_new(load->key, load->subscription->manual_reload);
    g_autoptr(GArray) chosen = g_array_new(FALSE, FALSE, sizeof(struct chosen_table));
    g_autoptr(GHashTable) unfit = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GHashTable) postponed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_array_set_clear_func(chosen, clear_chosen);
    struct round round = {.load = load,
                          .clerk = {NULL, load->key, load->subscription, book, load->surveyor,
                                    health_subject(load->health)},
                          .chosen = chosen,
                          .unfit = unfit,
                          .postponed = postponed};
    bool done = run_round(&round, error);
    if (!done)
        surveyor_cancel(load->surveyor);
    if (round.culprit != NULL)
        done = refuse_culprit(&round, clock_now() - start, error);
    pg_close(round.clerk.pg);
    survey_free(round.survey);
    g_free(round.culprit);
    return done;
}
