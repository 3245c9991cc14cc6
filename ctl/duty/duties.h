/* Each duty, for the files of this folder. In quotes are the members of requests and outcomes. */
#pragma once

#include "ctl/node/move/steward.h"
#include "ctl/node/node.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "store/control/progress.h"

#define DUTY_PATIENCE SECOND

/* All borrowed. */
struct duty {
    struct node *node;
    const struct site *site;
    struct steward *steward;
    const struct subscription_config *subscription;
    struct progress_key key;
    struct course course; /* The latest. */
    struct pg *pg;        /* The steward's, for those that use it. */
    const json_t *request;
    json_t *outcome;
};

/* As it would be if the "source" were that. It gives "problems", "objections" that can be
 * overridden, "warnings" and "changes". It also looks at what "fences" need. */
bool duty_rehearse(const struct duty *duty, struct error *error);

/* Makes those changes. */
bool duty_set_up(const struct duty *duty, struct error *error);

/* Until the node's capture has all that is committed now. */
bool duty_capture(const struct duty *duty, struct error *error);

bool duty_portray(const struct duty *duty, struct error *error);

/* With the fence closed: until nothing that has got past it can still commit. */
bool duty_quieten(const struct duty *duty, struct error *error);

/* As `wait`, for the subscriptions among its "marks", which it gives back with their positions. It
 * waits as long as its "patience". */
bool duty_drain(const struct duty *duty, struct error *error);

/* Seals the database for the move (store/control/moves.h), once it has all up to any "mark". On the
 * heir it gives the "opening". */
bool duty_seal(const struct duty *duty, struct error *error);

/* For a failover's heir: until all that it has received is applied. */
bool duty_empty(const struct duty *duty, struct error *error);

/* And then: moves the sequences, and gives the members of struct junction, and "notes". */
bool duty_cut(const struct duty *duty, struct error *error);

/* Not a duty, but a part of that one and of a merge. It gives "notes". */
bool duty_leap_sequences(const struct duty *duty, struct pg *pg, bool only_if_behind,
                         struct error *error);

/* Gives how many are "open". */
bool duty_count_exceptions(const struct duty *duty, struct error *error);

/* On the source: merges the absentee's backlog, or only "judges" it. */
bool duty_merge(const struct duty *duty, struct error *error);

/* Fails if that has left a foreign or deferrable key broken. */
bool duty_check_keys(const struct duty *duty, struct error *error);

/* On an old source: its backlog "after" a position. It gives its counts of "transactions",
 * "changes" and "notices", and why it is "incomplete", if it may be. It "lists" so many changes as
 * "listed"; or gives "sql", and the position that the "next" part is after. */
bool duty_read_backlog(const struct duty *duty, struct error *error);

/* The next two have no subscription or course. Each gives its "steps" (ctl/setup/formats.h), and
 * any "problem". The first also gives the node's "release", the formats that it "reads", and any
 * "mirroring" (ctl/ha/instance.h). */
bool duty_plan_migration(const struct duty *duty, struct error *error);

/* The request says what the asker "reads", which must be the same. */
bool duty_migrate(const struct duty *duty, struct error *error);
