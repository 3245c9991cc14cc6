/* The logical replication connection: the checks before it starts, its frames, and our replies. */
#pragma once

#include "capture/log_plan.h"
#include "capture/pgoutput/parser.h"
#include "dataplane/message/log_format.h"
#include "store/pg/pg.h"

/* Ends its application_name. */
#define LOGICAL_PURPOSE "pgoutput"

struct logical {
    struct pg *pg; /* NULL while it is closed. */
    uint32_t timeline;
    uint64_t flushed; /* When it was opened. */
    char *frame;
    bool unsent;
};

/* Fails if the server would take the connection for a synchronous standby: the slot moves only on a
 * reported flush, which would then count as a commit's second copy. */
bool logical_check_not_synchronous(struct pg *pg, struct error *error);

/* Sets `*confirmed`, to 0 if the slot is missing or was invalidated. Fails if it is of another
 * kind.
 */
bool logical_check_slot(struct pg *pg, const struct log_plan *plan, uint64_t *confirmed,
                        struct error *error);

/* Connects, and learns the timeline and the flush position. */
bool logical_open(struct logical *logical, const struct database *database, struct error *error);

/* Makes the slot again if it is lost, and says after which position it has every commit. */
bool logical_prepare(struct logical *logical, const struct log_plan *plan, uint64_t *confirmed,
                     struct error *error);

/* For a slot that is behind the anchor: sets `*forked` if it has other commits up to there than the
 * anchor says. An anchor's restart is just before the end of its commit, or, if the WAL's reader
 * wrote it, before where a switch to pgoutput has put the slot. */
bool logical_find_fork(struct logical *logical, const struct log_plan *plan, uint64_t confirmed,
                       struct anchor anchor, bool *forked, struct error *error);

/* Asks for the commits after `position`, which the slot must have. */
bool logical_start(struct logical *logical, const struct log_plan *plan, uint64_t position,
                   struct error *error);

/* Does nothing if it is closed. */
void logical_close(struct logical *logical);

/* Never blocks. With `*got`, the frame is valid until the next call. */
bool logical_receive(struct logical *logical, struct pgoutput_frame *frame, bool *got,
                     struct error *error);

/* Never blocks. Lets the slot advance to `position`, and shows that we are alive. */
bool logical_confirm(struct logical *logical, uint64_t position, struct error *error);

void logical_rest(const struct logical *logical, struct rest *rest);
