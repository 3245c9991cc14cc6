/* Merges an old primary's stranded changes into the database that took its place, while that is in
 * use. The secondary wins: a change to a row that it has written or deleted since is left out, and
 * kept in tailrace.exceptions. Such a row is known by the transaction that last wrote it. */
#pragma once

#include "apply/plan/source_change.h"
#include "store/control/progress.h"

/* All borrowed. */
struct merger_options {
    struct pg *pg; /* It has become a replica. */
    const struct progress_key *key;
    const char *origin; /* The old primary, to which nothing is sent back. */
    uint64_t first_xid; /* The secondary's own writes have this xid8, or a later one. */
    bool only_judges;   /* It records what would be left out, and changes no row. */
};

struct merger;

struct merger *merger_new(const struct merger_options *options, struct error *error);

/* NULL is allowed. */
void merger_free(struct merger *merger);

/* Each stranded transaction is one here. After a failure, close the connection: another merger then
 * goes on after what moves_read_merged gives, or judges all again. */
bool merger_begin(struct merger *merger, const struct transaction *transaction,
                  struct error *error);

/* The change is as source_change_encode gives it. */
bool merger_take(struct merger *merger, struct slice change, struct error *error);
bool merger_end(struct merger *merger, bool commits, struct error *error);

typedef struct merger merger_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(merger_handle, merger_free)
