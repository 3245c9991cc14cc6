/* What an attempt does because other streams, and the users, write the same tables. */
#include "apply/peer/plea.h"
#include "ctl/node/target/attempt.h"
#include "dataplane/base/clock.h"
#include "store/control/cuts.h"

#define PLEA_PATIENCE SECOND

bool attempt_stand_in_circle(const struct attempt *attempt, struct error *error)
{
    const struct subscriber *subscriber = attempt->subscriber;
    const struct subscription_config *subscription = subscriber->subscription;
    const struct progress *progress = &attempt->progress;
    const struct progress_key lead = {subscriber->key.cluster,
                                      subscription_lead(subscription)->name};
    struct seat_standing standing = {progress->incarnation,
                                     progress_anchor(progress, progress->position), 0,
                                     attempt->hold != 0};
    if (subscriber->seat == NULL)
        return true;
    if (circle_has_cuts(subscriber->circle) &&
        !cuts_highest(attempt->clerk.pg, &lead, subscription->source->name, &standing.cut, error))
        return false;
    seat_stand(subscriber->seat, standing);
    atomic_store(&subscriber->inflow->still_for, attempt->hold);
    return true;
}

bool attempt_open_circle(const struct attempt *attempt, struct error *error)
{
    const struct clerk *clerk = &attempt->clerk;
    return clerk->circle == NULL || clerk->subscription->lead != NULL ||
           book_count(clerk->book, PHASE_AWAITED) > 0 ||
           circle_open(clerk->circle, clerk->pg, error);
}

/* What a third peer wrote before the plea may yet take the row away. */
static bool await_others(const struct attempt *attempt, struct error *error)
{
    const struct subscriber *subscriber = attempt->subscriber;
    const struct apply_outcome *halt = &subscriber->stream.halt;
    uint64_t deadline = clock_now() + PLEA_PATIENCE;
    seat_note_next(subscriber->seat, halt->position, halt->version);
    while (!seat_is_settled(subscriber->seat, halt->version)) {
        if (clock_now() >= deadline || circle_current_hold(subscriber->circle) != attempt->hold ||
            !halt_pause(subscriber->database->halt, MILLISECOND))
            return fail(error, ERROR_UNAVAILABLE,
                        "waits for the other peers' changes, to settle a clash on a unique key");
    }
    return true;
}

bool attempt_answer_pleas(const struct attempt *attempt, struct error *error)
{
    const struct subscriber *subscriber = attempt->subscriber;
    const struct apply_outcome *halt = &subscriber->stream.halt;
    if (subscriber->seat == NULL || halt->kind != APPLY_NOTICES || !halt->has_signals ||
        halt->skipped)
        return true;
    for (unsigned index = 0; index < halt->notices->len; index++) {
        const struct notice *notice = halt->notices->pdata[index];
        json_auto_t *plea = notice->kind == CHANGE_SIGNAL
                                ? plea_read(notice->reason, subscriber->database->node)
                                : NULL;
        if (plea != NULL && !(await_others(attempt, error) &&
                              plea_answer(attempt->clerk.pg, plea,
                                          subscriber->subscription->mappings.all->len > 0, error)))
            return false;
    }
    return true;
}

/* Peers have no spill, since no version would be compared in it. */
bool attempt_is_held(const struct attempt *attempt)
{
    return attempt->hold != 0 || (attempt->subscriber->seat != NULL &&
                                  book_count(attempt->clerk.book, PHASE_CATCHING_UP) > 0);
}

static struct circle_tables find_footing(const struct attempt *attempt)
{
    const struct clerk *clerk = &attempt->clerk;
    if (clerk->subscription->lead != NULL)
        return circle_tables(clerk->circle);
    return (struct circle_tables){0, clerk->subscription->policy.checks_keys &&
                                         book_is_whole(clerk->book)};
}

void attempt_note_footing(struct attempt *attempt)
{
    struct circle_tables footing = find_footing(attempt);
    attempt->edition = footing.edition;
    attempt->clerk.checks_keys = footing.are_whole;
}

bool attempt_keeps_footing(const struct attempt *attempt)
{
    struct circle_tables footing = find_footing(attempt);
    return footing.edition == attempt->edition && footing.are_whole == attempt->clerk.checks_keys &&
           circle_current_hold(attempt->clerk.circle) == attempt->hold;
}
