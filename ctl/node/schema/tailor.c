/* When the tailor acts. */
#include "capture/pgoutput/look.h"
#include "ctl/node/report.h"
#include "ctl/node/schema/parts.h"
#include "dataplane/base/clock.h"

/* A round that starts sooner would only put its tables off. */
#define LOAD_PATIENCE (3 * SECOND)
#define FIRST_LOOK_PAUSE (20 * MILLISECOND)

enum {
    NOTE_LIMIT = 1000
};

static uint64_t salt_of(const struct subscription_config *subscription)
{
    g_autofree char *accepted =
        subscription->accepted != NULL ? g_strjoinv(",", subscription->accepted) : NULL;
    json_auto_t *settings = json_pack("[s i s? O?]", subscription->definition, subscription->ddl,
                                      accepted, subscription->owners);
    return settings != NULL ? fact_digest(settings) - 1 : 0;
}

/* A node that is its own target has one schema for both, and a return leaves it to its lead. */
static bool is_idle(const struct tailor *tailor)
{
    return tailor->options.subscription->mappings.in_place ||
           tailor->options.subscription->lead != NULL;
}

struct tailor *tailor_new(const struct tailor_options *options)
{
    const struct subscription_config *subscription = options->subscription;
    struct tailor *tailor = g_new0(struct tailor, 1);
    tailor->options = *options;
    tailor->database = &options->host->site->database;
    tailor->health = host_health(options->host, "schema", subscription->name);
    tailor->mason = mason_new(tailor->database, options->key, subscription->load_workers,
                              health_subject(tailor->health), options->owner);
    tailor->salt = salt_of(subscription);
    tailor->waker = waker_new();
    tailor->surveyor =
        surveyor_open(options->host, subscription, LANE_SCHEMA, tailor->health, tailor->waker);
    atomic_init(&tailor->requested, 1);
    pthread_mutex_init(&tailor->lock, NULL);
    tailor->fillings = g_ptr_array_new_with_free_func(chore_free);
    tailor->filling_failures = json_array();
    tailor->unseen = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    tailor->failures = json_object();
    tailor->blind = g_ptr_array_new_with_free_func(g_free);
    return tailor;
}

void tailor_start(struct tailor *tailor)
{
    if (!is_idle(tailor))
        thread_start(&tailor->scout, "scout", scout_run, tailor);
}

void tailor_stop(struct tailor *tailor)
{
    mason_cancel(tailor->mason, NULL);
    thread_join(&tailor->scout);
}

void tailor_free(struct tailor *tailor)
{
    mason_free(tailor->mason);
    image_free(tailor->fetched);
    image_free(tailor->image);
    g_ptr_array_unref(tailor->fillings);
    g_array_unref(tailor->unseen);
    json_decref(tailor->filling_failures);
    json_decref(tailor->failures);
    g_ptr_array_unref(tailor->blind);
    json_decref(tailor->notes);
    json_decref(tailor->sequence_notes);
    waker_free(tailor->waker);
    health_free(tailor->health);
    g_free(tailor);
}

void tailor_nudge(struct tailor *tailor)
{
    atomic_fetch_add(&tailor->nudges, 1);
    waker_wake(tailor->waker);
}

void tailor_note_followed(struct tailor *tailor, struct look_start start)
{
    atomic_store(&tailor->fitted_position, start.position);
    atomic_store(&tailor->fitted_ticket, start.ticket);
    atomic_store(&tailor->has_tried, true);
}

/* ---- Images ---- */

void tailor_drop_image(struct tailor *tailor)
{
    g_clear_pointer(&tailor->image, image_free);
    tailor->is_blocked = false;
}

/* What it leaves undone needs another. */
static void give_up_image(struct tailor *tailor)
{
    tailor_drop_image(tailor);
    pthread_mutex_lock(&tailor->lock);
    g_clear_pointer(&tailor->fetched, image_free);
    atomic_store(&tailor->wants_image, true);
    atomic_store(&tailor->is_fitting, false);
    pthread_mutex_unlock(&tailor->lock);
    waker_wake(tailor->waker);
}

void tailor_collect_image(struct tailor *tailor)
{
    pthread_mutex_lock(&tailor->lock);
    struct image *fetched = g_steal_pointer(&tailor->fetched);
    tailor->image_start = fetched != NULL ? tailor->fetched_start : tailor->image_start;
    pthread_mutex_unlock(&tailor->lock);
    if (fetched != NULL) {
        if (fetched->digest != atomic_load(&tailor->digest) ||
            tailor->image_start.ticket != tailor->failures_ticket)
            json_object_clear(tailor->failures);
        tailor->failures_ticket = tailor->image_start.ticket;
        tailor_drop_image(tailor);
        tailor->image = fetched;
        tailor->is_image_fitted = false;
    }
    for (unsigned index = tailor->unseen->len; tailor->image != NULL && index-- > 0;) {
        if (snapshot_text_sees(tailor->image->snapshot,
                               g_array_index(tailor->unseen, uint32_t, index)))
            g_array_remove_index_fast(tailor->unseen, index);
        else
            give_up_image(tailor);
    }
}

static void collect_chores(struct tailor *tailor)
{
    json_auto_t *failures = mason_collect(tailor->mason);
    pthread_mutex_lock(&tailor->lock);
    bool is_filling = tailor->fillings->len > 0;
    failures = failures != NULL ? failures : json_array();
    json_array_extend(failures, tailor->filling_failures);
    json_array_clear(tailor->filling_failures);
    pthread_mutex_unlock(&tailor->lock);
    for (size_t index = 0; index < json_array_size(failures); index++) {
        json_t *note = json_array_get(failures, index);
        json_object_set(tailor->failures, fact_text(note, "name"), note);
    }
    tailor->chores_ended =
        atomic_load(&tailor->has_chores) && !is_filling && !mason_is_busy(tailor->mason);
}

static bool is_loading(const struct book *book)
{
    return book_count(book, PHASE_COPYING) + book_count(book, PHASE_CATCHING_UP) +
               book_count(book, PHASE_JOINING) >
           0;
}

/* An image that is kept for what it has left undone is of use only while it is the source's. */
static bool keeps_image(const struct tailor *tailor)
{
    return tailor->image != NULL && tailor->is_image_fitted &&
           tailor->image->digest == atomic_load(&tailor->latest) &&
           !atomic_load(&tailor->is_fetching);
}

bool tailor_holds_spill(const struct clerk *clerk)
{
    const struct tailor *tailor = clerk->tailor;
    if (porter_is_busy(tailor->options.porter) ||
        !(keeps_image(tailor) || mason_is_busy(tailor->mason)))
        return false;
    for (unsigned index = 0; index < tailor->blind->len; index++) {
        if (clerk_phase_of(clerk, tailor->blind->pdata[index]) == PHASE_CATCHING_UP)
            return true;
    }
    return false;
}

static bool is_image_due(const struct clerk *clerk, uint64_t position)
{
    struct tailor *tailor = clerk->tailor;
    tailor_collect_image(tailor);
    collect_chores(tailor);
    if (tailor->image == NULL)
        return false;
    if (!tailor->is_image_fitted)
        return position == 0 || position >= tailor->image->position;
    if (!keeps_image(tailor))
        return false;
    if (atomic_load(&tailor->has_chores))
        return tailor->chores_ended;
    return (atomic_load(&tailor->has_arrivals) && !is_loading(clerk->book)) ||
           tailor_holds_spill(clerk);
}

bool tailor_tend(const struct clerk *clerk, uint64_t position, bool *is_due, struct error *error)
{
    struct tailor *tailor = clerk->tailor;
    if (!is_image_due(clerk, position)) {
        if (tailor->image == NULL && tailor->chores_ended && !atomic_load(&tailor->has_deferred))
            atomic_store(&tailor->has_chores, false);
        return true;
    }
    *is_due |= tailor->is_image_fitted;
    return *is_due || tailor_try_image(clerk, position, is_due, error);
}

bool tailor_fit_if_due(const struct clerk *clerk, uint64_t position, struct error *error)
{
    return !is_image_due(clerk, position) || tailor_fit_image(clerk, position, error);
}

bool tailor_awaits_stream(const struct tailor *tailor)
{
    return tailor->image != NULL && !tailor->is_image_fitted &&
           counter_read(&tailor->options.stream->waiting_since) == 0;
}

static bool read_cover(const struct clerk *clerk, struct error *error)
{
    struct tailor *tailor = clerk->tailor;
    json_auto_t *covers = roster_read(clerk->pg, clerk->key, "{" ROSTER_COVER "}", error);
    uint64_t digest = 0;
    if (covers == NULL || !roster_read_cover_digest(clerk->pg, clerk->key, &digest, error))
        return false;
    give_up_image(tailor);
    atomic_store(&tailor->has_begun,
                 member_flag(json_object_get(covers, ROSTER_COVER), "has_begun"));
    atomic_store(&tailor->digest, digest != 0 ? digest ^ tailor->salt : 0);
    atomic_store(&tailor->wants_image, digest == 0);
    atomic_store(&tailor->fitted_position, 0);
    tailor_nudge(tailor);
    return true;
}

/* The roster may be another after a cold start, or a restore of the target. A table that is started
 * again has its changes still to get. */
bool tailor_resume(const struct clerk *clerk, const struct progress *progress, struct error *error)
{
    struct tailor *tailor = clerk->tailor;
    unsigned halted =
        book_count(clerk->book, PHASE_STOPPED) + book_count(clerk->book, PHASE_REMOVED);
    bool is_new = progress->incarnation != tailor->incarnation ||
                  progress->position < tailor->last_position || halted < tailor->halted_count;
    if (is_idle(tailor))
        return true;
    if (is_new && !read_cover(clerk, error))
        return false;
    tailor->incarnation = progress->incarnation;
    tailor->last_position = progress->position;
    tailor->halted_count = halted;
    atomic_store(&tailor->is_ready, true);
    waker_wake(tailor->waker);
    if (!tailor->is_blocked)
        return true;
    /* The source may have taken the change back. */
    struct error ignored;
    uint64_t digest = image_ask_digest(clerk->surveyor, &ignored);
    surveyor_cancel(clerk->surveyor);
    if (digest == 0 || digest == tailor->image->digest)
        return tailor_fit_image(clerk, MAX(progress->position, tailor->image->position), error);
    give_up_image(tailor);
    return true;
}

/* ---- Loads ---- */

struct schema_standing tailor_standing(const struct tailor *tailor)
{
    return (struct schema_standing){
        !is_idle(tailor) &&
            (tailor->options.subscription->ddl == DDL_APPLY || !atomic_load(&tailor->has_begun)),
        atomic_load(&tailor->fitted_position), atomic_load(&tailor->digest)};
}

uint64_t tailor_next_load(const struct clerk *clerk)
{
    struct tailor *tailor = clerk->tailor;
    struct schema_standing standing = tailor_standing(tailor);
    if (!standing.follows)
        return 0;
    if (!atomic_load(&tailor->has_tried) && counter_read(&tailor->options.stream->position) == 0)
        return clock_now() + FIRST_LOOK_PAUSE;
    uint64_t needed = book_highest_position(clerk->book, PHASE_WAITING);
    if (needed <= standing.position)
        return 0;
    if (needed != tailor->awaited)
        tailor->awaited_until = clock_now() + LOAD_PATIENCE;
    tailor->awaited = needed;
    if (counter_read(&tailor->options.stream->position) >= needed &&
        atomic_load(&tailor->nudges) == atomic_load(&tailor->nudges_met) &&
        !atomic_load(&tailor->is_fitting))
        tailor_nudge(tailor);
    return MIN(tailor->awaited_until, clock_now() + FIRST_LOOK_PAUSE);
}

/* A key that a copy was too old for may fit the rows now. */
void tailor_note_arrival(struct tailor *tailor)
{
    json_object_clear(tailor->failures);
    atomic_store(&tailor->has_arrivals, true);
    if (tailor->options.subscription->stripes > 1)
        tailor_nudge(tailor);
}

/* ---- Reports ---- */

void tailor_hurry(struct tailor *tailor)
{
    atomic_fetch_add(&tailor->requested, 1);
    waker_wake(tailor->waker);
}

/* In the order in which each hands over to the next. */
bool tailor_is_pending(const struct tailor *tailor)
{
    return !is_idle(tailor) &&
           (atomic_load(&tailor->served_ticket) < atomic_load(&tailor->requested) ||
            (atomic_load(&tailor->has_deferred) && atomic_load(&tailor->has_arrivals)) ||
            atomic_load(&tailor->has_chores) ||
            atomic_load(&tailor->nudges) != atomic_load(&tailor->nudges_met));
}

json_t *tailor_report(struct tailor *tailor, bool notes, json_t *problems)
{
    report_problem(problems, tailor->health);
    json_t *report = json_pack("{sb}", "pending", tailor_is_pending(tailor));
    json_int_t chores = mason_count_left(tailor->mason);
    pthread_mutex_lock(&tailor->lock);
    json_object_set_new(report, "chores", json_integer(chores + tailor->fillings->len));
    const json_t *const lists[] = {tailor->notes, tailor->sequence_notes};
    json_t *shown = json_array();
    json_int_t count = 0;
    for (size_t list = 0; notes && list < G_N_ELEMENTS(lists); list++) {
        for (size_t index = 0; index < json_array_size(lists[list]); index++) {
            const json_t *note = json_array_get(lists[list], index);
            if (!label_is_among(fact_text(note, "name"), tailor->options.subscription->accepted) &&
                count++ < NOTE_LIMIT)
                json_array_append_new(shown, json_deep_copy(note));
        }
    }
    pthread_mutex_unlock(&tailor->lock);
    json_object_update_new(report, json_pack("{so sI}", "notes", shown, "note_count", count));
    return report;
}
