/* The scout: looks at the source while the stream moves, follows its sequences, and fetches an
 * image when its schema has changed. It also copies large objects. */
#include <inttypes.h>

#include "apply/ddl/sequences.h"
#include "apply/ddl/stripes.h"
#include "apply/session.h"
#include "ctl/node/report.h"
#include "ctl/node/schema/parts.h"
#include "dataplane/base/clock.h"

/* With a large schema, or much in large objects, looks are rarer and take a small share of the
 * time.
 */
#define LOOK_SPAN SECOND
#define LOOK_COST_FACTOR 100
#define FETCH_COST_FACTOR 10
#define FIRST_RETRY_SPAN (50 * MILLISECOND)
/* For what the target has refused. */
#define FAILURE_SPAN (60 * SECOND)
/* A lock or a restart passes sooner than this, and is not worth a line in the log. */
#define COMPLAINT_DELAY (3 * SECOND)
/* A smart shutdown waits for every connection to end, so none is kept while the stream stands
 * still.
 */
#define IDLE_SPAN (2 * SECOND)
#define FILLING_SPAN SECOND
#define PASS_SPAN (5 * SECOND)

struct scout {
    struct tailor *tailor;
    uint64_t looked_position;
    uint64_t passed_position; /* Where the sequences were last moved past the rows. */
    uint64_t next_pass; /* Rows that waited for a load arrive while the stream stands still. */
    uint64_t next_look;
    uint64_t next_fetch;
    uint64_t next_retry; /* After a failure, whatever is asked for. */
    uint64_t next_failure_retry;
    uint64_t failing_since;
    uint64_t idle_at;
    uint64_t retried_ticket;
    uint64_t minded_loads; /* Their count when the sequences were last held against the rows. */
};

static bool connect_target(struct tailor *tailor, struct error *error)
{
    if (tailor->pg == NULL &&
        (tailor->pg = pg_connect(tailor->database, PG_MODE_SQL, "schema", error)) != NULL)
        return session_become_replica(tailor->pg, error);
    return tailor->pg != NULL;
}

/* ---- Large objects ---- */

struct filling {
    struct pg *pg;
    const char *oid;
    uint64_t offset;
};

static bool write_piece(void *context, struct slice bytes, struct error *error)
{
    struct filling *filling = context;
    static const Oid bytea = 17;
    g_autoptr(GArray) types = g_array_new(FALSE, FALSE, sizeof bytea);
    g_array_append_val(types, bytea);
    struct buffer field = {0};
    put_be32(&field, (uint32_t)bytes.size);
    put_slice(&field, bytes);
    g_autofree char *sql =
        g_strdup_printf("SELECT lo_put(%s, %" PRIu64 ", $1)", filling->oid, filling->offset);
    g_autoptr(PGresult) written =
        pg_query_fields(filling->pg, sql, types, buffer_slice(&field), NULL, error);
    buffer_free(&field);
    filling->offset += bytes.size;
    return written != NULL;
}

/* One that was there first is the user's, unless it is part of a copy that the user has made. */
static bool empty_large_object(const struct tailor *tailor, const struct chore *chore,
                               const char *oid, struct error *error)
{
    const struct progress_key *key = tailor->options.key;
    bool is_ours = chore->is_own || tailor->options.subscription->load != FIRST_LOAD_AUTO;
    g_autofree char *emptied = pg_value(
        tailor->pg,
        "SELECT lo_truncate64(lo_open($3::oid, 131072), 0) WHERE $4 OR lo_get($3::oid, 0, 1) = ''"
        " OR EXISTS (SELECT FROM tailrace.objects WHERE cluster = $1 AND subscription = $2"
        "  AND key IN ('2613:' || $3::oid, '" ROSTER_COVER "') AND contents <> '')",
        PG_ARGUMENTS(key->cluster, key->subscription, oid, is_ours ? "t" : "f"), error);
    return emptied != NULL && (emptied[0] != '\0' ||
                               fail(error, ERROR_OPERATOR,
                                    "the target has one of its own with that OID; lo_unlink it"));
}

static bool fill(struct tailor *tailor, const struct chore *chore, struct error *error)
{
    g_autofree char *oid = g_strdup_printf("%u", (unsigned)g_ascii_strtoull(chore->name, NULL, 10));
    if (!connect_target(tailor, error))
        return false;
    struct filling filling = {tailor->pg, oid, 0};
    return pg_run(tailor->pg, "BEGIN; SET LOCAL synchronous_commit = off", NULL, error) &&
           empty_large_object(tailor, chore, oid, error) &&
           image_request(&tailor->surveyor, LOAD_LARGE_OBJECT, json_pack("{ss}", "oid", oid),
                         error) &&
           surveyor_pour(&tailor->surveyor, write_piece, &filling, error) &&
           roster_store_contents(tailor->pg, tailor->options.key, chore->key, chore->contents,
                                 error) &&
           pg_run(tailor->pg, "COMMIT", NULL, error);
}

/* The list keeps each until it is done, which is how the subscriber knows of the end. */
static struct chore *next_filling(struct tailor *tailor, const struct error *failure,
                                  bool ends_last)
{
    pthread_mutex_lock(&tailor->lock);
    GPtrArray *fillings = tailor->fillings;
    if (ends_last && failure != NULL) {
        json_t *note = ((struct chore *)fillings->pdata[fillings->len - 1])->note;
        json_object_set_new(note, "reason", json_sprintf("is not carried over: %s", failure->text));
        json_array_append(tailor->filling_failures, note);
    }
    if (ends_last)
        g_ptr_array_set_size(fillings, (int)fillings->len - 1);
    struct chore *chore = fillings->len > 0 ? fillings->pdata[fillings->len - 1] : NULL;
    pthread_mutex_unlock(&tailor->lock);
    return chore;
}

static bool fill_for_a_while(struct tailor *tailor, struct error *error)
{
    uint64_t deadline = clock_now() + FILLING_SPAN;
    struct chore *chore = next_filling(tailor, NULL, false);
    while (chore != NULL && clock_now() < deadline) {
        bool filled = fill(tailor, chore, error);
        if (!filled)
            g_clear_pointer(&tailor->pg, pg_close);
        if (!filled && error->kind == ERROR_UNAVAILABLE)
            return false;
        chore = next_filling(tailor, filled ? NULL : error, true);
    }
    waker_wake(tailor->options.owner);
    return true;
}

/* ---- Looks ---- */

static bool follow_sequences(struct scout *scout, const json_t *answer, struct error *error)
{
    struct tailor *tailor = scout->tailor;
    const json_t *batches = json_object_get(answer, "sequences");
    const struct stripe stripe = {(unsigned)json_integer_value(json_object_get(answer, "stripe")),
                                  tailor->options.subscription->stripes};
    json_auto_t *notes = json_array();
    json_array_extend(notes, json_object_get(answer, "notes"));
    bool is_level = counter_read(&tailor->options.stream->waiting_since) == 0;
    uint64_t loads = porter_count_loads(tailor->options.porter);
    for (size_t index = 0; stripe.count != 1 && index < json_array_size(batches); index++) {
        const json_t *batch = json_array_get(batches, index);
        if (!connect_target(tailor, error) ||
            !(stripe.count == 0
                  ? sequences_follow(tailor->pg, tailor->options.key, batch, is_level, notes, error)
                  : stripes_enforce(tailor->pg, batch, stripe, loads != scout->minded_loads, notes,
                                    error)))
            return false;
    }
    scout->minded_loads = loads;
    pthread_mutex_lock(&tailor->lock);
    json_decref(tailor->sequence_notes);
    tailor->sequence_notes = json_incref(notes);
    pthread_mutex_unlock(&tailor->lock);
    return true;
}

static bool fetch(struct scout *scout, struct look_start start, struct error *error)
{
    struct tailor *tailor = scout->tailor;
    const struct subscription_config *subscription = tailor->options.subscription;
    uint64_t began = clock_now();
    bool was_wanted = atomic_exchange(&tailor->wants_image, false);
    bool creates = subscription->ddl != DDL_IGNORE || !atomic_load(&tailor->has_begun);
    atomic_store(&tailor->is_fetching, true);
    struct image *image = connect_target(tailor, error)
                              ? image_fetch(&tailor->surveyor, tailor->pg, tailor->options.key,
                                            subscription, IMAGE_TO_APPLY, creates, error)
                              : NULL;
    pthread_mutex_lock(&tailor->lock);
    image_free(tailor->fetched);
    tailor->fetched = image;
    tailor->fetched_start = start;
    if (image != NULL)
        atomic_store(&tailor->is_fitting, true);
    else if (was_wanted)
        atomic_store(&tailor->wants_image, true);
    pthread_mutex_unlock(&tailor->lock);
    atomic_store(&tailor->is_fetching, false);
    scout->next_fetch = clock_now() + FETCH_COST_FACTOR * (clock_now() - began);
    scout->next_failure_retry = clock_now() + FAILURE_SPAN;
    scout->retried_ticket = image != NULL ? start.ticket : scout->retried_ticket;
    return image != NULL;
}

/* Somebody waits, and so no look is put off. */
static bool is_urgent(const struct tailor *tailor)
{
    uint64_t fitted = atomic_load(&tailor->fitted_ticket);
    return atomic_load(&tailor->served_ticket) < fitted ||
           (!atomic_load(&tailor->is_fitting) &&
            (fitted < atomic_load(&tailor->requested) || atomic_load(&tailor->wants_image) ||
             atomic_load(&tailor->nudges_met) != atomic_load(&tailor->nudges)));
}

static bool retries_failures(const struct scout *scout, uint64_t ticket)
{
    return atomic_load(&scout->tailor->has_failures) &&
           (ticket != scout->retried_ticket || clock_now() >= scout->next_failure_retry);
}

static bool look(struct scout *scout, struct error *error)
{
    struct tailor *tailor = scout->tailor;
    uint64_t began = clock_now();
    bool urgent = is_urgent(tailor);
    bool is_fitting = atomic_load(&tailor->is_fitting);
    uint64_t nudges = atomic_load(&tailor->nudges);
    uint64_t fitted = atomic_load(&tailor->fitted_ticket);
    const struct look_start start = {atomic_load(&tailor->requested),
                                     counter_read(&tailor->options.stream->position)};
    json_auto_t *answer = image_poll(&tailor->surveyor, true, error);
    if (answer == NULL || !follow_sequences(scout, answer, error))
        return false;
    scout->next_look = clock_now() + MAX(LOOK_SPAN, LOOK_COST_FACTOR * (clock_now() - began));
    uint64_t digest = member_count(answer, "digest");
    atomic_store(&tailor->latest, digest);
    bool differs = digest != atomic_load(&tailor->digest) || atomic_load(&tailor->wants_image) ||
                   retries_failures(scout, start.ticket);
    if (!is_fitting && !differs) {
        tailor_note_followed(tailor, start);
        fitted = start.ticket;
        scout->retried_ticket = start.ticket;
    }
    atomic_store(&tailor->served_ticket, fitted);
    bool fetches = !is_fitting && differs && (urgent || clock_now() >= scout->next_fetch);
    if (fetches && !fetch(scout, start, error))
        return false;
    if (!is_fitting)
        atomic_store(&tailor->nudges_met, nudges);
    if (!differs || fetches)
        scout->looked_position = start.position;
    waker_wake(tailor->options.owner);
    return true;
}

/* The source may be lost for good, and this target about to take its place. */
static void note_failure(struct scout *scout, const struct error *error)
{
    struct tailor *tailor = scout->tailor;
    uint64_t now = clock_now();
    uint64_t position = counter_read(&tailor->options.stream->position);
    struct error ignored;
    g_clear_pointer(&tailor->pg, pg_close);
    if (tailor->options.subscription->stripes == 0 &&
        (position != scout->passed_position || now >= scout->next_pass) &&
        connect_target(tailor, &ignored) &&
        sequences_pass_rows(tailor->pg, tailor->options.key, &ignored)) {
        scout->passed_position = position;
        scout->next_pass = now + MAX(PASS_SPAN, LOOK_COST_FACTOR * (clock_now() - now));
    }
    g_clear_pointer(&tailor->pg, pg_close);
    scout->failing_since = scout->failing_since != 0 ? scout->failing_since : now;
    scout->next_retry = now + CLAMP((now - scout->failing_since) / 2, FIRST_RETRY_SPAN, LOOK_SPAN);
    if (error->kind != ERROR_UNAVAILABLE || now - scout->failing_since > COMPLAINT_DELAY) {
        health_set(tailor->health, error);
        atomic_store(&tailor->has_tried, true);
    }
}

static bool has_fillings(struct tailor *tailor)
{
    return next_filling(tailor, NULL, false) != NULL;
}

static uint64_t next_look(const struct scout *scout)
{
    struct tailor *tailor = scout->tailor;
    if (!atomic_load(&tailor->is_ready))
        return NEVER;
    if (is_urgent(tailor) || scout->failing_since != 0)
        return scout->next_retry;
    if (counter_read(&tailor->options.stream->position) != scout->looked_position)
        return scout->next_look;
    return atomic_load(&tailor->has_failures) ? MAX(scout->next_failure_retry, scout->next_look)
                                              : NEVER;
}

static void serve(struct scout *scout, bool looks)
{
    struct tailor *tailor = scout->tailor;
    struct error error;
    if ((!looks || look(scout, &error)) &&
        (!has_fillings(tailor) || fill_for_a_while(tailor, &error))) {
        scout->failing_since = scout->next_retry = 0;
        health_clear(tailor->health);
    } else if (!halt_raised(tailor->database->halt)) {
        note_failure(scout, &error);
    }
    scout->idle_at = clock_now() + IDLE_SPAN;
}

void *scout_run(void *tailor)
{
    struct tailor *self = tailor;
    struct scout scout = {.tailor = self, .idle_at = NEVER};
    while (!halt_raised(self->database->halt)) {
        waker_arm(self->waker);
        uint64_t now = clock_now();
        uint64_t due = next_look(&scout);
        if (now >= due || (now >= scout.next_retry && has_fillings(self))) {
            serve(&scout, now >= due);
        } else if (now >= scout.idle_at) {
            scout.idle_at = NEVER;
            surveyor_cancel(&self->surveyor);
            g_clear_pointer(&self->pg, pg_close);
        } else {
            /* The stream wakes nobody as it moves. */
            halt_sleep(self->database->halt, self->waker,
                       MIN(MIN(due, scout.idle_at), now + LOOK_SPAN / 2));
        }
    }
    g_clear_pointer(&self->pg, pg_close);
    return NULL;
}
