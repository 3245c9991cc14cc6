/* A round's workers, and what their jobs have in common. */
#include "apply/load/loader.h"
#include "capture/snapshot/reading.h"
#include "ctl/node/load/round.h"
#include "ctl/node/target/columns.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/thread.h"
#include "store/control/cuts.h"
#include "store/control/exceptions.h"

/* The owner reads the whole book at each announcement. */
#define ANNOUNCEMENT_SPAN (250 * MILLISECOND)

enum {
    /* A table whose rows are refused rests for this many times as long as the attempt took. */
    REFUSAL_COST_FACTOR = 10
};

static bool connect_hand(struct hand *hand, struct error *error)
{
    if (hand->clerk.pg == NULL)
        hand->clerk.pg = round_connect(hand->round, error);
    return hand->clerk.pg != NULL;
}

bool hand_begin(struct hand *hand, struct error *error)
{
    const struct clerk *clerk = &hand->clerk;
    return loader_begin(clerk->pg, clerk->key->cluster, clerk->subscription->source->name, error);
}

bool hand_open_book(struct hand *hand, struct error *error)
{
    pthread_mutex_lock(&hand->round->book_lock);
    hand->has_book = true;
    return book_lock(hand->clerk.book, hand->clerk.pg, error);
}

static void close_book(struct hand *hand)
{
    if (hand->has_book)
        pthread_mutex_unlock(&hand->round->book_lock);
    hand->has_book = false;
}

bool hand_commit(struct hand *hand, struct error *error)
{
    struct round *round = hand->round;
    if (!book_commit(hand->clerk.book, hand->clerk.pg, error))
        return false;
    if (clock_now() >= round->announced_at + ANNOUNCEMENT_SPAN)
        round_announce(round);
    close_book(hand);
    return true;
}

/* Both connections may be in the middle of a COPY. */
static void disconnect(struct hand *hand)
{
    g_clear_pointer(&hand->clerk.pg, pg_close);
    close_book(hand);
    surveyor_cancel(hand->surveyor);
    hand->surveyor->source_failed = false;
}

bool hand_reconnect(struct hand *hand, struct error *error)
{
    disconnect(hand);
    return connect_hand(hand, error);
}

bool hand_drop(struct hand *hand, struct parcel *parcel, struct error *error)
{
    atomic_store(&parcel->dropped, true);
    close_book(hand);
    return pg_run(hand->clerk.pg, "ROLLBACK", NULL, error);
}

/* ---- Rows ---- */

static bool write_rows(void *context, struct slice bytes, struct error *error)
{
    const struct hand *hand = context;
    const struct load *load = hand->round->load;
    health_clear(load->health);
    gauge_receive(&load->counters->gauge, bytes.size, atomic_load(&load->rate->value),
                  load->database->halt);
    return pg_copy_write(hand->clerk.pg, bytes, error);
}

bool hand_pour(struct hand *hand, const struct parcel *parcel, uint64_t *rows, struct error *error)
{
    if (!loader_copy(hand->clerk.pg, parcel->binding, parcel->stage, error) ||
        !surveyor_pour(hand->surveyor, write_rows, hand, error) ||
        !pg_copy_end(hand->clerk.pg, rows, error))
        return false;
    gauge_count_rows(&hand->round->load->counters->gauge, *rows);
    return true;
}

bool hand_fetch(struct hand *hand, const struct parcel *parcel, GArray *places, uint64_t *rows,
                struct error *error)
{
    const struct fetch fetch = {hand->round->survey->position, parcel->index,
                                buffer_slice(&parcel->wanted), false};
    g_array_sort(places, place_compare);
    uint64_t *all = (uint64_t *)places->data;
    unsigned count = 0;
    for (unsigned index = 0; index < places->len; index++) {
        if (count == 0 || all[index] != all[count - 1])
            all[count++] = all[index];
    }
    g_array_set_size(places, count);
    for (unsigned first = 0; first < count; first += PLACE_LIMIT) {
        uint64_t poured = 0;
        if (!surveyor_fetch(hand->surveyor, &fetch, all + first, MIN(count - first, PLACE_LIMIT),
                            error) ||
            !hand_pour(hand, parcel, &poured, error))
            return false;
        *rows += poured;
    }
    return true;
}

bool hand_tidy(struct hand *hand, const struct parcel *parcel, bool analyzes, struct error *error)
{
    uint64_t count = 0;
    return (parcel->strays == NULL ||
            loader_delete_rows(hand->clerk.pg, parcel->binding, parcel->strays, &count, error)) &&
           (!analyzes || loader_analyze(hand->clerk.pg, parcel->binding, error));
}

bool hand_note_copied(struct hand *hand, const struct parcel *parcel, struct error *error)
{
    const struct clerk *clerk = &hand->clerk;
    const struct binding *binding = parcel->binding;
    gauge_finish_table(&hand->round->load->counters->gauge, parcel->bytes);
    return clerk_note(clerk, binding->label, error, .event = TABLE_COPIED,
                      .position = hand->round->survey->position, .oid = binding->oid) &&
           tables_store_destination(clerk->pg, clerk->key, binding->table, true, error) &&
           columns_note_loaded(clerk, binding, error) &&
           (!circle_has_cuts(clerk->circle) ||
            cuts_store(clerk->pg, clerk->key, binding->label, hand->round->survey->cut, error)) &&
           (parcel->request == TABLE_ACCEPT ||
            exceptions_note_reloaded(clerk->pg, clerk->key, binding->label, error));
}

/* ---- Jobs ---- */

static bool has_work(const struct round *round, const struct job *job)
{
    for (unsigned index = job->first; index < job->first + job->count; index++) {
        if (!atomic_load(&parcel_at(round, index)->dropped))
            return true;
    }
    return false;
}

/* Each hand does one job however old the snapshot is, so that every round gets somewhere. A table
 * with no key could not be resumed, so it is finished. */
static bool is_in_time(const struct round *round, const struct job *job)
{
    const struct parcel *parcel = parcel_at(round, job->first);
    return !job->needs_snapshot || clock_now() < round->deadline ||
           round->jobs_begun < round->load->subscription->load_workers ||
           (parcel->begun && !table_has_key(parcel->binding->table));
}

static const struct job *take_job(struct round *round)
{
    const struct job *job = NULL;
    pthread_mutex_lock(&round->lock);
    while (job == NULL && !round->aborted && round->next_job < round->jobs->len) {
        job = &g_array_index(round->jobs, struct job, round->next_job++);
        job = is_in_time(round, job) ? job : NULL;
        round->load->continues |= job == NULL;
    }
    if (job != NULL && job->needs_snapshot) {
        round->jobs_begun++;
        parcel_at(round, job->first)->begun = true;
    }
    pthread_mutex_unlock(&round->lock);
    return job;
}

static void note_delay(struct round *round, const struct error *error, bool aborts)
{
    pthread_mutex_lock(&round->lock);
    if (!round->aborted)
        round->delay = *error;
    round->aborted |= aborts;
    pthread_mutex_unlock(&round->lock);
}

/* A failure is the table's own, unless it may pass, or the source blames something else. */
static struct parcel *find_culprit(const struct hand *hand, const struct job *job,
                                   const struct error *error)
{
    if (!hand->surveyor->source_failed)
        return error->kind != ERROR_UNAVAILABLE ? hand->culprit : NULL;
    for (unsigned index = job->first; index < job->first + job->count; index++) {
        if (parcel_at(hand->round, index)->index == hand->surveyor->culprit)
            return parcel_at(hand->round, index);
    }
    return NULL;
}

static bool refuse(struct hand *hand, const struct parcel *parcel, struct error *error)
{
    g_autofree char *reason = g_strdup(error->text);
    uint64_t pause =
        MAX(REFUSED_LOAD_PAUSE, REFUSAL_COST_FACTOR * (clock_now() - hand->round->start));
    round_ask_if_schema_lags(hand->round, hand->surveyor);
    return connect_hand(hand, error) && pg_run(hand->clerk.pg, "BEGIN", NULL, error) &&
           hand_open_book(hand, error) &&
           round_refuse(hand->round, &hand->clerk, parcel->binding->label, reason, pause, error) &&
           hand_commit(hand, error);
}

/* Returns whether the round goes on. */
static bool recover(struct hand *hand, const struct job *job, struct error *error)
{
    struct parcel *culprit = find_culprit(hand, job, error);
    disconnect(hand);
    if (culprit == NULL) {
        note_delay(hand->round, error, true);
        return false;
    }
    if (atomic_exchange(&culprit->dropped, true))
        return true;
    fail_within(error, "cannot load %s", culprit->binding->label);
    bool passes = error->kind == ERROR_UNAVAILABLE;
    if (!passes && refuse(hand, culprit, error))
        return true;
    disconnect(hand);
    note_delay(hand->round, error, !passes);
    return passes;
}

static void *work(void *argument)
{
    struct hand *hand = argument;
    for (const struct job *job = NULL; (job = take_job(hand->round)) != NULL;) {
        struct error error;
        while (has_work(hand->round, job)) {
            hand->culprit = NULL;
            if (connect_hand(hand, &error)) {
                hand->culprit = job->count == 1 ? parcel_at(hand->round, job->first) : NULL;
                if (job->work(hand, job, &error))
                    break;
            }
            if (!recover(hand, job, &error))
                break;
        }
    }
    return NULL;
}

void hands_run(struct round *round, const GArray *jobs)
{
    unsigned count = MIN(jobs->len, round->load->subscription->load_workers);
    g_autofree struct thread *threads = g_new0(struct thread, count);
    round->jobs = jobs;
    round->next_job = 0;
    for (unsigned index = 1; index < count; index++)
        thread_start(&threads[index], "load", work, &round->hands[index]);
    work(&round->hands[0]);
    for (unsigned index = 1; index < count; index++)
        thread_join(&threads[index]);
}
