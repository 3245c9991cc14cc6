/* What an attempt does about a target, or a data_dir, that is not as it was left. */
#include "ctl/config/values.h"
#include "ctl/node/target/attempt.h"
#include "ctl/node/target/subscriber.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"

/* Only the operator knows when a restore is complete, and a table that is filled after apply has
 * truncated it would keep rows that the source no longer has. */
bool attempt_accept_database(const struct attempt *attempt, struct error *error)
{
    const struct clerk *clerk = &attempt->clerk;
    const char *name = pg_identity(clerk->pg)->database_name;
    if (!pg_identity(clerk->pg)->vouched_for)
        return true;
    if (attempt->subscriber->epoch != 0)
        return fail(error, ERROR_OPERATOR,
                    "the database \"%s\" has been replaced by a copy; restart this node once the "
                    "restore is complete",
                    name);
    log_warning("target_replaced", clerk->subject,
                "the database \"%s\" is a copy of this node's former one, and takes its place",
                name);
    return pg_claim_data_dir(clerk->pg, error);
}

static bool require_no_restore(struct pg *pg, struct error *error)
{
    g_autoptr(PGresult) found =
        pg_query(pg,
                 "SELECT FROM pg_stat_activity WHERE datname = current_database()"
                 " AND application_name = 'pg_restore'",
                 NULL, error);
    return found != NULL &&
           (PQntuples(found) == 0 ||
            fail(error, ERROR_UNAVAILABLE, "apply waits for pg_restore to finish on the target"));
}

/* After a crash it lacks only commits that it had not flushed, which is nothing unusual. */
bool attempt_note_setback(const struct attempt *attempt, struct error *error)
{
    const struct subscriber *subscriber = attempt->subscriber;
    uint64_t position = attempt->progress.position;
    uint64_t flushed = counter_read(&subscriber->flushed);
    uint64_t reached = MAX(flushed, writer_stored(&subscriber->stream));
    if (clerk_has_ticket(&attempt->clerk, &attempt->progress))
        return true;
    if (position < flushed && !require_no_restore(attempt->clerk.pg, error))
        return false;
    if (position != 0 && position < reached)
        log_warning("target_went_back", attempt->clerk.subject,
                    "the target went back from " LSN_FORMAT " to " LSN_FORMAT
                    ", as %s; the changes in between are applied again",
                    LSN_PARTS(reached), LSN_PARTS(position),
                    position < flushed ? "when it is restored from a backup" : "after a crash");
    return true;
}

static bool take_back_holds(struct attempt *attempt, struct error *error)
{
    struct subscriber *subscriber = attempt->subscriber;
    struct state *state = subscriber->database->state;
    const struct holds *holds = &attempt->progress.holds;
    if (holds->paused && !attempt->paused) {
        log_warning("setting_kept", attempt->clerk.subject,
                    "stays paused, as it was before the data_dir was lost");
        attempt->paused = true;
        if (!dial_turn(subscriber->pause, state, 1, error))
            return false;
    }
    if (holds->delay <= atomic_load(&subscriber->delay->value))
        return true;
    g_autofree char *span = span_text(holds->delay);
    log_warning("setting_kept", attempt->clerk.subject,
                "keeps the delay of %s that was set before the data_dir was lost", span);
    bool stored = dial_turn(subscriber->delay, state, holds->delay, error);
    subscriber_obey_dials(subscriber);
    return stored;
}

/* A pause or a delay may be all that keeps a mistake from the target, so the target has a copy. */
bool attempt_keep_holds(struct attempt *attempt, struct error *error)
{
    struct subscriber *subscriber = attempt->subscriber;
    struct state *state = subscriber->database->state;
    const char *name = subscriber->subscription->name;
    struct holds *stored = &attempt->progress.holds;
    bool known = false;
    if (!topology_has_mark(state, MARK_KNOWN, name, &known, error) ||
        (!known && !(take_back_holds(attempt, error) &&
                     topology_set_mark(state, MARK_KNOWN, name, true, error))))
        return false;
    attempt->delay = atomic_load(&subscriber->delay->value);
    const struct holds holds = {
        attempt->paused, attempt->delay != subscriber->delay->configured ? attempt->delay : 0};
    if (holds.paused == stored->paused && holds.delay == stored->delay)
        return true;
    *stored = holds;
    return progress_store(attempt->clerk.pg, &subscriber->key, &attempt->progress, error);
}
