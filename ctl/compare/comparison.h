/* The comparison of one table, at the target: it has both ends take their prints at once, and
 * narrows down on the ranges that differ. Blocks. */
#pragma once

#include "apply/schema/binding.h"
#include "ctl/compare/prints.h"
#include "ctl/node/target/survey.h"

/* A place is 0 where that end has no such row. With both, the rows have the same key. */
struct difference {
    uint64_t source;
    uint64_t target;
    uint32_t partition;
};

/* All borrowed. */
struct comparison {
    struct surveyor *surveyor;
    uint64_t position; /* These two: the source's snapshot, and the table's index in its survey. */
    uint32_t index;
    const struct binding *binding;
    struct pg *pg; /* This and the next two: as in a print_order. */
    const char *snapshot;
    unsigned workers;
    /* It may use the connection, but not the surveyor. Extra rows of an archive are left out. */
    bool (*found)(void *context, struct difference difference, struct error *error);
    void *context;

    uint64_t rows; /* Set to how many the source has. */
};

bool comparison_run(struct comparison *comparison, struct error *error);

/* For the target's lines. It borrows `wanted`, to which it appends the columns that are compared.
 */
struct reading comparison_reading(const struct binding *binding, struct buffer *wanted);
