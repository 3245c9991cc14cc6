/* A table's prints: for each row a hash of its key, a hash of all of it, and its place.
 *
 * Two ends compare the sums of ranges of keys' hashes, and split those that differ. Such ranges owe
 * nothing to collations or indexes, and a table with no key has its whole row for one. The table is
 * read once, as text, which is the same on every version. The prints wait in a scratch file. One
 * thread. */
#pragma once

#include "capture/snapshot/reading.h"

enum {
    PRINT_FANOUT = 256,
    PRINT_DEPTH_LIMIT = 3
};

struct print {
    uint64_t key;
    uint64_t row;
    uint64_t place;
    uint64_t partition; /* The OID of its table, in a reading that has that. */
};

struct print_sum {
    uint64_t count;
    uint64_t sum;
};

/* The keys' hashes that start with the same `depth` bytes as `first`. */
struct print_range {
    uint64_t first;
    unsigned depth;
};

struct print_range print_range_part(struct print_range range, unsigned part);

/* All borrowed. */
struct print_order {
    struct reading reading; /* As lines. */
    uint32_t oid;
    struct pg *pg;        /* It holds a lock on the table. */
    const char *snapshot; /* The name of its snapshot; NULL if the rows stand still. */
    unsigned workers;     /* A large table is read on so many connections. */
    uint64_t seed;
};

struct prints;

struct prints *prints_take(const struct print_order *order, struct error *error);

/* NULL is allowed. */
void prints_free(struct prints *prints);

struct print_sum prints_total(const struct prints *prints);

/* For a range above the deepest. */
bool prints_split(struct prints *prints, struct print_range range,
                  struct print_sum parts[PRINT_FANOUT], struct error *error);

/* In the order of print_compare, and borrowed until the next call. */
bool prints_list(struct prints *prints, struct print_range range, const struct print **list,
                 size_t *count, struct error *error);

/* For qsort. */
int print_compare(const void *left, const void *right);

typedef struct prints prints_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(prints_handle, prints_free)
