/* A clerk: what one thread needs to judge a subscription's tables, and to note what becomes of them
 * in the book. The state machine (ctl/procedure) decides; the clerk finds out which event it is. */
#pragma once

#include "apply/outcome.h"
#include "apply/schema/binding.h"
#include "ctl/config/config.h"
#include "ctl/node/circle/circle.h"
#include "ctl/node/target/book.h"
#include "ctl/node/target/survey.h"

/* All borrowed. The connection holds a claim, and has become a replica. */
struct clerk {
    struct pg *pg;
    const struct progress_key *key;
    const struct subscription_config *subscription;
    struct book *book;
    struct surveyor *surveyor;
    const char *subject;   /* For the log. */
    struct tailor *tailor; /* NULL for a load. */
    struct circle *circle; /* NULL unless several nodes write. */
    bool checks_keys;      /* No table is out for a load, so the policy may check foreign keys. */
};

/* Under the book's lock. */
#define clerk_note(clerk, table, error, ...) \
    book_note((clerk)->book, (clerk)->pg, table, (struct book_note){__VA_ARGS__}, error)

/* As binding_new, with the rules of the subscription's policy. */
enum fit clerk_bind(const struct clerk *clerk, struct table *table, struct binding **binding,
                    struct error *error);

enum table_phase clerk_phase_of(const struct clerk *clerk, const char *label);

/* Whether what the log says of the table at that position is not yet accounted for. */
bool clerk_is_news(const struct clerk *clerk, const char *label, uint64_t position);

/* Under the lock: the table needs a copy that is no older than that. */
bool clerk_doubt(const struct clerk *clerk, const char *label, uint64_t position,
                 const char *reason, struct error *error);

/* For a table that the source no longer has: fails while our copy is still a partition. */
bool clerk_require_detached(const struct clerk *clerk, const char *label, struct error *error);

/* Under the lock: notes the survey's tables and, if it has a snapshot, those that it lacks. The
 * labels of those that are new are added to `news`, borrowed, unless that is NULL. */
bool clerk_note_survey(const struct clerk *clerk, const struct survey *survey, GPtrArray *news,
                       struct error *error);

/* Under the lock: gives tables that await their first load the kind that `load` asks for. Those
 * that the source makes later are always copied, since nobody could have loaded them. So
 * is a history under `load = manual`, since it cannot be compared. */
bool clerk_enrol(const struct clerk *clerk, const struct survey *survey, const GPtrArray *labels,
                 struct error *error);

/* Fails unless both ends have the same tables and mappings. */
bool clerk_check_definition(const struct subscription_config *subscription,
                            const struct survey *survey, struct error *error);

/* Under the lock: fails the table, for that reason. Its load is tried again after the pause, which
 * is in the units of clock_now. */
bool clerk_refuse(const struct clerk *clerk, const char *table, const char *reason, uint64_t pause,
                  struct error *error);

/* A load whose rows were refused has cost both servers work, and will fail until somebody acts. */
#define REFUSED_LOAD_PAUSE (10 * SECOND)

/* The rest are for while apply stands still, and make their own transactions. */

/* Asks the source what its stream is and which tables that covers, and stores both. A new stream
 * may move the position, and is not taken up while a load is on. */
bool clerk_agree_terms(const struct clerk *clerk, struct progress *progress, bool loading,
                       struct error *error);

/* Whether a move of the writing role has a stream for it to take up, in place of the terms. */
bool clerk_has_ticket(const struct clerk *clerk, const struct progress *progress);

/* Does that, while no load is on. */
bool clerk_take_up(const struct clerk *clerk, struct progress *progress, struct error *error);

/* These two are under the lock. The first makes the stream go on from elsewhere. */
bool clerk_rebase(const struct clerk *clerk, struct progress *progress, uint64_t position,
                  struct error *error);
bool clerk_repair_all(const struct clerk *clerk, struct error *error);

/* While no load is on: forgets the position, and has every table loaded again. */
bool clerk_start_cold(const struct clerk *clerk, struct progress *progress, struct error *error);

/* With the outcome of the main stream's last run: marks tables for a load, or finds that apply can
 * go on, or fails until the operator has mended the target. It may move the position. */
bool clerk_consider(const struct clerk *clerk, const struct apply_outcome *halt,
                    struct progress *progress, struct error *error);

/* The same for the spill, whose troubles stop nothing but its own tables. */
bool clerk_consider_spill(const struct clerk *clerk, const struct apply_outcome *halt,
                          struct progress *progress, struct error *error);

/* For those two: notes the notices at which a writer has halted. */
bool clerk_hear_notices(const struct clerk *clerk, const struct apply_outcome *halt, bool of_spill,
                        struct progress *progress, struct error *error);

/* Whether it is a signal that a user has sent, and not a peer. */
bool notice_is_order(const struct notice *notice);

/* Under the lock: apply is not to halt again for any notice up to here. */
bool clerk_note_heard(const struct clerk *clerk, uint64_t position, struct error *error);

/* The end of a sentence about a table that is gone from the source. */
const char *clerk_fate_of_copy(const struct clerk *clerk);
