/* The auditor compares a subscription's tables with the source's, while both ends are written to.
 *
 * The source takes a snapshot, which holds exactly the commits up to a position. Apply is stopped
 * at that position for as long as it takes to open a snapshot of the target. The two should then be
 * equal, so lag makes no difference, and no row has to be looked at twice. */
#pragma once

#include "ctl/node/host.h"

struct audit_order {
    const struct selection *tables; /* Borrowed. NULL for all. */
    uint64_t limit;                 /* Of the rows that are listed for each table. */
    bool as_sql;
};

struct auditor;
struct subscriber;

/* Both borrowed. */
struct auditor *auditor_new(struct host *host, struct subscriber *subscriber);
void auditor_free(struct auditor *auditor);

/* Any thread. Blocks, also while another comparison is on. Returns a new reference, as
 * docs/commands.md describes it for `diff`, or NULL. */
json_t *auditor_compare(struct auditor *auditor, const struct audit_order *order,
                        struct error *error);

/* Likewise for `diff --schema`. `accepted` are names that may differ, beside the subscription's. */
json_t *auditor_compare_schema(struct auditor *auditor, char *const *accepted, struct error *error);
