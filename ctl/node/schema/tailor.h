/* The tailor keeps a target's schema and sequences up with the source's.
 *
 * What rows depend on comes in the log, and is done in its place (alter.c). All else comes by image
 * (image.h): a thread, the scout, asks the source whether its schema has changed, and fetches one.
 * That is fitted (apply/ddl/fitting.h) once the stream has passed all that it shows, and unless it
 * has passed an alteration that it does not show. Further threads then do the long chores.
 *
 * Calls that take a clerk are for the subscriber's thread. Those that can fit anything are for
 * while apply stands still. */
#pragma once

#include "apply/apply.h"
#include "ctl/node/load/porter.h"

/* All borrowed. */
struct tailor_options {
    struct host *host;
    const struct subscription_config *subscription;
    const struct progress_key *key;
    struct waker *owner;
    struct porter *porter;
    const struct apply_counters *stream;
    uint64_t *loads_epoch; /* The subscriber's, which it may raise. */
};

struct tailor;

struct tailor *tailor_new(const struct tailor_options *options);
void tailor_start(struct tailor *tailor);

/* After the halt is raised. */
void tailor_stop(struct tailor *tailor);
void tailor_free(struct tailor *tailor);

/* After a claim, once the terms are agreed. Fails while `ddl = stop` keeps apply from going on. */
bool tailor_resume(const struct clerk *clerk, const struct progress *progress, struct error *error);

/* While apply runs, with all up to `position` visible. Sets `*is_due` if it has something to fit.
 */
bool tailor_tend(const struct clerk *clerk, uint64_t position, bool *is_due, struct error *error);
bool tailor_fit_if_due(const struct clerk *clerk, uint64_t position, struct error *error);

/* Whether it has an image that the stream is about to reach. */
bool tailor_awaits_stream(const struct tailor *tailor);

/* A round of loads had better not start before this. */
uint64_t tailor_next_load(const struct clerk *clerk);
struct schema_standing tailor_standing(const struct tailor *tailor);

/* Whether the tables that have their copies are to wait for an index before they catch up. */
bool tailor_holds_spill(const struct clerk *clerk);

/* Just before tables turn active, and so may be ready for their indexes. */
void tailor_note_arrival(struct tailor *tailor);

/* What a transaction's alterations leave for the book. Zeroed memory is nothing. */
struct verdicts {
    json_t *excused; /* The notices that need no answer. */
    json_t *doubted; /* The labels of tables that need a reload, whatever the notices say. */
};

bool verdicts_excuse(const struct verdicts *verdicts, enum change_kind kind, const char *label);
void verdicts_clear(struct verdicts *verdicts);

/* Makes the alterations at which the main stream has halted. */
bool tailor_alter(const struct clerk *clerk, const struct apply_outcome *halt,
                  struct verdicts *verdicts, struct error *error);

/* For a row that does not fit: makes those of the source's latest changes that can hurt no row
 * before them. Sets `*lags` if it has any that are still to come. */
bool tailor_loosen(const struct clerk *clerk, bool *lags, struct error *error);

/* The same for a halt at a rejected row, which it clears if the schema was to blame. */
bool tailor_excuse_rejection(const struct clerk *clerk, struct apply_outcome *halt,
                             struct error *error);

/* The rest are for any thread. This has it look at the source now, and try again what has failed.
 */
void tailor_hurry(struct tailor *tailor);

/* Whether the target may lack some of what the source had at the last such call. */
bool tailor_is_pending(const struct tailor *tailor);

/* A new reference: "pending", how many "chores" are left and, with `notes`, those: each has the
 * "name" and "kind" of something that is not carried over, and the "reason". Adds to `problems`. */
json_t *tailor_report(struct tailor *tailor, bool notes, json_t *problems);

typedef struct verdicts verdicts_handle;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(verdicts_handle, verdicts_clear)
