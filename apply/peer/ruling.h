/* What becomes of one write from a peer. It is a pure function, and the reason why peers converge.
 *
 * A row is the whole row of its latest write, by version and then node, in whatever order the
 * writes arrive. A key change is a delete and an insert.
 *
 * A counter is the sum of its deltas, where an insert's is all of its value. Deltas cannot be told
 * apart once they are added, so there a delete beats every write that crosses it: one that meets a
 * later write is made again as this node's own, with a version above all. */
#pragma once

#include "dataplane/message/log_format.h"
#include "store/versions/versions.h"

struct situation {
    enum change_kind kind;
    stamp given;
    struct row_version known; /* Of the row. */
    stamp truncated;          /* Its table's last. */
    bool is_present;
    bool counts; /* The table has counters. */
    /* Every write that the source could have seen has been applied here. With three peers or more,
     * one may overtake the write that it builds on. */
    bool is_settled;
};

enum ruling {
    RULING_LOSE,    /* To a later write. */
    RULING_MISS,    /* An update of a counter's row, which has been deleted. */
    RULING_WAIT,    /* Until it is settled. */
    RULING_NOTHING, /* A delete of a row that is not there. */
    RULING_INSERT,
    RULING_OVERWRITE,
    RULING_MERGE, /* Adds to the counters, and overwrites the rest. */
    RULING_ADD,   /* Only adds, since the rest has lost. */
    RULING_DELETE,
    RULING_BURY, /* Deletes it as this node's own write. */
};

enum ruling ruling_on(const struct situation *situation);
