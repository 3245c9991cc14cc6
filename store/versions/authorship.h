/* Which changes in a peer's log are its own: those of every transaction that did not come from
 * another peer, and in one that did, the deletes that are marked as burials. The sender and the
 * index of versions must agree on that. Zeroed memory with the peers is ready for use. */
#pragma once

#include "dataplane/message/log_reader.h"
#include "dataplane/value/identity.h"

struct authorship {
    const char *const *others; /* Its peers, former ones too. Borrowed. Ends with NULL. */
    uint64_t position;
    bool is_foreign;     /* The transaction. */
    GHashTable *burials; /* Its own, if it has any. */
};

void authorship_clear(struct authorship *authorship);

/* At each BEGIN, those of later pieces included. */
void authorship_begin(struct authorship *authorship, const struct transaction *transaction);

/* For a signal. Returns whether it marks a burial. */
bool authorship_hear(struct authorship *authorship, const char *text);

/* For a change of a foreign transaction. */
bool authorship_is_burial(const struct authorship *authorship, const struct table *table,
                          const struct change *change);
