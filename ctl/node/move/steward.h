/* The steward keeps a node as its subscriptions' courses would have it (ctl/procedure/move.h). It
 * stores the latest courses that it hears of, keeps the fences, clears away what a move has left,
 * and has the node start again when that is to have other parts. Any thread may call. */
#pragma once

#include "ctl/node/host.h"
#include "ctl/node/target/survey.h"

/* All borrowed. */
struct steward_options {
    struct host *host;
    const GPtrArray *subscribers;
    void (*restart)(void *context);
    void *context;
};

struct steward;

/* As for a source (ctl/node/source.h), but the last two allow NULL. */
struct steward *steward_new(const struct steward_options *options, struct error *error);
void steward_start(struct steward *steward);
void steward_stop(struct steward *steward);
void steward_free(struct steward *steward);

/* A new reference. */
json_t *steward_courses(struct steward *steward);

/* It always has a source. */
struct course steward_course(struct steward *steward,
                             const struct subscription_config *subscription);

/* Takes those that are later than its own, and acts on them soon. Blocks on the disk if any is. */
void steward_hear(struct steward *steward, const json_t *courses);

/* The same for one that a command has made. Fails unless that is now the one on disk. */
bool steward_store(struct steward *steward, const char *subscription, const struct course *course,
                   struct error *error);

/* Whether the node has the parts that the courses call for. */
bool steward_is_current(struct steward *steward);

/* Blocks until the database and the data_dir are as the courses call for. */
bool steward_keep_up(struct steward *steward, struct error *error);

/* Its connection, which nobody else uses until it is given back, even if it is NULL. Blocks. */
struct pg *steward_borrow(struct steward *steward, struct error *error);
void steward_give_back(struct steward *steward, bool has_failed);

/* Likewise, its way to the backlog of the subscription's absentee; NULL while that is in use, or if
 * there is none. */
struct surveyor *steward_borrow_surveyor(struct steward *steward, const char *subscription);
void steward_give_back_surveyor(struct steward *steward);

/* Whether the subscription's tables here may have been written past their fence. Blocks. */
bool steward_note_breach(struct steward *steward, const char *subscription, bool is_breached,
                         struct error *error);

/* Sets the report's "courses", and its "breaches" to those subscriptions. Adds to `problems`. */
void steward_report(struct steward *steward, json_t *report, json_t *problems);
