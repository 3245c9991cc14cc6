/* tailrace.exceptions, as the operator reads and closes them. Results are for the caller to clear.
 */
#pragma once

#include "store/control/exceptions.h"

/* Some of a cluster's exceptions. Zeroed memory is all of them. */
struct exception_choice {
    GString *ids;      /* An int8multirange's text, or NULL. */
    uint64_t position; /* Of one source transaction, or 0. */
};

/* "all", a position, or numbers and ranges such as "3,5-9". Clear it whatever the result. */
bool exception_choice_parse(const char *text, struct exception_choice *choice, struct error *error);
void exception_choice_clear(struct exception_choice *choice);

/* All borrowed. */
struct casebook {
    struct pg *pg;
    const char *cluster;
    const struct exception_choice *choice;
};

/* The first `limit`, or with `closed_too` the last, in rising order. The columns are named as in
 * the table, and the last is how many there are in all. */
PGresult *casebook_list(const struct casebook *book, bool closed_too, uint64_t limit,
                        struct error *error);

/* Rows of (name, old, new, target, has old, has new, has target, differs), in the table's order.
 * Values are cut after `length` characters. */
PGresult *casebook_compare(struct pg *pg, const char *id, unsigned length, struct error *error);

/* Rows of (subscription, table, count, operation), for those in any of the states, an array's text.
 */
PGresult *casebook_count(const struct casebook *book, const char *states, struct error *error);

bool casebook_dismiss(const struct casebook *book, const char *states, struct error *error);

/* Rows of (subscription, position, first id, last id, count): the source transactions that have
 * kept ones, oldest first. */
PGresult *casebook_transactions(const struct casebook *book, struct error *error);

/* Some of one such transaction. */
struct kept_range {
    const char *subscription;
    const char *position;
    uint64_t first;
    uint64_t last;
};

/* In the caller's transaction: marks those as retried, and gives binary rows of (id as text,
 * change, null unless it is a stranded insert), in order. A delete of a missing row is dismissed
 * instead. */
PGresult *casebook_take(const struct casebook *book, const struct kept_range *range,
                        struct error *error);
