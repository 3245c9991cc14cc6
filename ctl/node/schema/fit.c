/* Fitting an image. */
#include "ctl/node/report.h"
#include "ctl/node/schema/parts.h"
#include "dataplane/base/log.h"

/* ---- Planning ---- */

static bool is_outdated(const json_t *entry, const json_t *object)
{
    if (entry == NULL || object == NULL || fact_has(object, "outside"))
        return entry != NULL || (!fact_has(object, "outside") && !fact_has(object, "unreadable"));
    bool has_contents = fact_is(object, "MATERIALIZED VIEW") || fact_is(object, "LARGE OBJECT");
    return member_count(entry, "digest") != fact_digest(object) ||
           (has_contents &&
            strcmp(member_text(entry, "contents"), member_text(object, "contents")) != 0);
}

/* One that the subscription no longer covers stays, but must not keep its name from another, nor
 * its rows in a parent that it has left. */
static json_t *let_go(const json_t *base, const json_t *outside)
{
    json_t *want = json_deep_copy(base);
    json_object_set(want, "name", json_object_get(outside, "name"));
    json_object_set(want, "schema", json_object_get(outside, "schema"));
    const char *key = NULL;
    json_t *part = NULL;
    void *next = NULL;
    json_object_foreach_safe(fact_parts(want), next, key, part)
    {
        if (fact_is(part, "partition") &&
            g_strcmp0(fact_text(part, "refers_to"), fact_text(outside, "parent")) != 0)
            json_object_del(fact_parts(want), key);
    }
    return want;
}

/* Whether the one becomes the other with nothing dropped, renamed or converted. */
static bool only_grows(const json_t *base, const json_t *object)
{
    const char *key = NULL;
    json_t *part = NULL;
    json_object_foreach(fact_parts(base), key, part)
    {
        const json_t *now = json_object_get(fact_parts(object), key);
        if (!fact_is(part, "grant") &&
            (!facts_agree(part, now, "name") || !facts_agree(part, now, "type_key") ||
             !facts_agree(part, now, "modifier")))
            return false;
    }
    return base == NULL ||
           (facts_agree(base, object, "name") && facts_agree(base, object, "schema"));
}

/* What Tailrace has begun to create is its to finish under any policy, and a large object is data.
 */
static struct revision *revise(const struct tailor *tailor, const char *key, json_t *base,
                               const json_t *entry)
{
    enum ddl_policy policy = tailor->options.subscription->ddl;
    json_t *object = json_object_get(tailor->image->facts, key);
    bool is_leaving = fact_has(object, "outside") || fact_has(object, "unreadable");
    bool is_own = ((!atomic_load(&tailor->has_begun) || fact_has(base, "fresh")) &&
                   only_grows(base, object)) ||
                  fact_is(object != NULL ? object : base, "LARGE OBJECT");
    if ((policy == DDL_IGNORE && !is_own) || (base == NULL && (object == NULL || is_leaving)))
        return NULL;
    json_auto_t *want = is_leaving ? let_go(base, object) : json_incref(object);
    struct revision *revision = revision_new(key, base, want);
    revision->digest = object != NULL ? fact_digest(object) : 0;
    revision->contents = g_strdup(member_text(entry, "contents"));
    revision->is_patch = revision->is_leaving = is_leaving;
    revision->is_dry = policy == DDL_STOP && !is_own;
    return revision;
}

/* The keys mean nothing if they are another database's. */
static json_t *read_index(const struct clerk *clerk, struct error *error)
{
    json_auto_t *covers = roster_read(clerk->pg, clerk->key, "{" ROSTER_COVER "}", error);
    const char *database = fact_text(json_object_get(covers, ROSTER_COVER), "database");
    if (covers == NULL ||
        (database != NULL && strcmp(database, clerk->tailor->image->database) != 0 &&
         !roster_forget(clerk->pg, clerk->key, error)))
        return NULL;
    json_t *index = roster_read_index(clerk->pg, clerk->key, error);
    json_object_del(index, ROSTER_COVER);
    return index;
}

/* Sets `*is_partial` if the operator has stopped some table that needs a revision. */
static bool plan(struct booking *booking, bool *is_partial, struct error *error)
{
    const struct clerk *clerk = booking->clerk;
    const struct image *image = clerk->tailor->image;
    json_auto_t *index = read_index(clerk, error);
    json_auto_t *keys = json_copy(image->facts);
    json_object_update_missing(keys, index);
    g_autoptr(GString) stored = g_string_new("{}");
    const char *key = NULL;
    json_t *value = NULL;
    void *next = NULL;
    json_object_foreach_safe(keys, next, key, value)
    {
        if (!is_outdated(json_object_get(index, key), json_object_get(image->facts, key)))
            json_object_del(keys, key);
        else if (fact_has(index, key))
            pg_list_add(stored, key);
    }
    json_auto_t *bases =
        index != NULL ? roster_read(clerk->pg, clerk->key, stored->str, error) : NULL;
    json_object_foreach(bases != NULL ? keys : NULL, key, value)
    {
        *is_partial |=
            !booking_admit(booking, revise(clerk->tailor, key, json_object_get(bases, key),
                                           json_object_get(index, key)));
    }
    booking->fitting.facts = image->facts;
    booking->fitting.statements = image->statements;
    booking->fitting.fault = image->fault;
    booking->fitting.only_creates =
        clerk->subscription->ddl != DDL_APPLY && !atomic_load(&clerk->tailor->has_begun);
    return bases != NULL;
}

/* ---- The outcome ---- */

/* What is for the cut-over itself is no difference to `diff --schema`. */
static void add_reminder(const json_t *object, const json_t *part, const char *reason,
                         json_t *notes)
{
    json_t *note = fitting_note(object, part, reason);
    json_object_set_new(note, "is_reminder", json_true());
    json_array_append_new(notes, note);
}

static void note_firing(const json_t *object, const json_t *part, json_t *notes)
{
    const json_t *fact = part != NULL ? part : object;
    if (!fact_fires_on_replicas(fact) || fact_is(fact, "inherited trigger"))
        return;
    g_autofree char *reason =
        g_strdup_printf("would act on replicated changes a second time, so its %s is not carried "
                        "over; set that on the target at the cut-over",
                        fact_text(fact_properties(fact), "firing"));
    add_reminder(object, part, reason, notes);
}

static void add_standing_notes(const json_t *facts, json_t *notes)
{
    const char *key = NULL;
    json_t *object = NULL;
    json_object_foreach((json_t *)facts, key, object)
    {
        const char *part_key = NULL;
        json_t *part = NULL;
        note_firing(object, NULL, notes);
        json_object_foreach(fact_parts(object), part_key, part) note_firing(object, part, notes);
        if (fact_text(object, "note") != NULL)
            json_array_append_new(notes, fitting_note(object, NULL, fact_text(object, "note")));
        if (member_flag(object, "runs"))
            add_reminder(
                object, NULL,
                "is kept off on the target; at the cut-over, turn it on there with cron.alter_job",
                notes);
    }
}

static void publish_notes(struct tailor *tailor, json_t *notes)
{
    json_t *shown = json_array();
    for (size_t index = 0; index < json_array_size(notes); index++) {
        json_t *note = json_array_get(notes, index);
        if (label_is_among(fact_text(note, "name"), tailor->options.subscription->accepted))
            continue;
        if (find_by_member(tailor->notes, "name", fact_text(note, "name")) == NULL)
            log_warning("not_carried", health_subject(tailor->health), "%s (%s) %s",
                        fact_text(note, "name"), fact_text(note, "kind"),
                        fact_text(note, "reason"));
        json_array_append_new(shown, json_deep_copy(note));
    }
    pthread_mutex_lock(&tailor->lock);
    json_decref(tailor->notes);
    tailor->notes = shown;
    pthread_mutex_unlock(&tailor->lock);
}

/* Those that have failed become notes. While earlier ones are under way, the rest are found again
 * after those. */
static void hand_out_chores(struct tailor *tailor, const GPtrArray *revisions, json_t *notes)
{
    g_autoptr(GPtrArray) chores = g_ptr_array_new_with_free_func(chore_free);
    pthread_mutex_lock(&tailor->lock);
    bool is_busy = mason_is_busy(tailor->mason) || tailor->fillings->len > 0;
    for (unsigned index = 0; index < revisions->len; index++) {
        struct revision *revision = revisions->pdata[index];
        GPtrArray *own = revision->chores;
        while (own->len > 0) {
            const struct chore *chore = own->pdata[0];
            json_t *failure = json_object_get(tailor->failures, fact_text(chore->note, "name"));
            json_array_append(notes, failure);
            revision->lacks_finder &= failure == NULL;
            if (failure != NULL || is_busy)
                g_ptr_array_remove_index(own, 0);
            else
                g_ptr_array_add(chore->kind == CHORE_LARGE_OBJECT ? tailor->fillings : chores,
                                g_ptr_array_steal_index(own, 0));
        }
    }
    atomic_store(&tailor->has_chores, is_busy || chores->len + tailor->fillings->len > 0);
    pthread_mutex_unlock(&tailor->lock);
    if (chores->len > 0)
        mason_start(tailor->mason, g_steal_pointer(&chores));
}

static void note_blind_tables(struct tailor *tailor, const GPtrArray *revisions)
{
    g_ptr_array_set_size(tailor->blind, 0);
    for (unsigned index = 0; index < revisions->len; index++) {
        const struct revision *revision = revisions->pdata[index];
        if (revision->lacks_finder)
            g_ptr_array_add(tailor->blind, fact_label(revision->base, NULL));
    }
}

/* With nothing left to do or to report, the next start need not fetch it again. */
static bool store_cover(const struct clerk *clerk, bool is_complete, bool has_begun,
                        struct error *error)
{
    const struct tailor *tailor = clerk->tailor;
    json_auto_t *cover = json_pack("{ss ss ss ss sb}", "kind", "COVER", "schema", "", "name", "",
                                   "database", tailor->image->database, "has_begun", has_begun);
    return roster_store(clerk->pg, clerk->key, ROSTER_COVER, cover,
                        is_complete ? tailor->image->digest ^ tailor->salt : 0, error);
}

static bool conclude(const struct booking *booking, bool is_deferred, struct error *error)
{
    struct tailor *tailor = booking->clerk->tailor;
    const struct fitting *fitting = &booking->fitting;
    json_auto_t *notes = json_array();
    for (unsigned index = 0; index < fitting->revisions->len; index++) {
        const struct revision *revision = fitting->revisions->pdata[index];
        json_array_extend(notes, revision->notes);
        is_deferred |= revision->is_deferred;
    }
    hand_out_chores(tailor, fitting->revisions, notes);
    note_blind_tables(tailor, fitting->revisions);
    bool has_failures = json_array_size(notes) > 0;
    bool has_begun = atomic_load(&tailor->has_begun) || tailor->image->fault == NULL;
    add_standing_notes(tailor->image->facts, notes);
    if (!store_cover(booking->clerk, json_array_size(notes) == 0 && !is_deferred, has_begun, error))
        return false;
    publish_notes(tailor, notes);
    /* What a table has failed for may just have been made. */
    if (book_count(booking->clerk->book, PHASE_FAILED) > 0)
        porter_hurry(tailor->options.porter);
    atomic_store(&tailor->has_begun, has_begun);
    atomic_store(&tailor->has_failures, has_failures);
    atomic_store(&tailor->has_deferred, is_deferred);
    atomic_store(&tailor->digest, tailor->image->digest);
    if (fitting->lacks_statement)
        atomic_store(&tailor->wants_image, true);
    else if (!tailor->is_image_fitted)
        tailor_note_followed(tailor, tailor->image_start);
    /* A new sequence is still to get its value. */
    if (fitting->statement_count > 0)
        tailor_nudge(tailor);
    atomic_store(&tailor->has_arrivals, false);
    tailor->is_image_fitted = true;
    tailor->chores_ended = false;
    if (!is_deferred)
        tailor_drop_image(tailor);
    atomic_store(&tailor->is_fitting, false);
    waker_wake(tailor->waker);
    return true;
}

bool tailor_try_image(const struct clerk *clerk, uint64_t position, bool *is_due,
                      struct error *error)
{
    g_auto(booking_handle) booking;
    bool is_partial = false;
    booking_start(&booking, clerk, position, false);
    if (!plan(&booking, &is_partial, error))
        return false;
    *is_due |= booking.fitting.revisions->len > 0;
    return booking.fitting.revisions->len > 0 || conclude(&booking, is_partial, error);
}

bool tailor_fit_image(const struct clerk *clerk, uint64_t position, struct error *error)
{
    g_auto(booking_handle) booking;
    bool is_partial = false;
    booking_start(&booking, clerk, position, false);
    bool fitted = plan(&booking, &is_partial, error) && booking_run(&booking, error);
    clerk->tailor->is_blocked = !fitted && error->kind == ERROR_OPERATOR;
    return fitted && conclude(&booking, is_partial, error);
}
