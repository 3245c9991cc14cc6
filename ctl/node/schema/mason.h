/* The mason does a fitting's chores while apply goes on: indexes, the checking of constraints, and
 * materialized views. Several tables are worked on at once, each by one connection. Its calls are
 * for one thread, unless they say otherwise. */
#pragma once

#include "apply/ddl/fitting.h"

struct mason;

/* All borrowed. The owner is woken at the end of a run. */
struct mason *mason_new(const struct database *database, const struct progress_key *key,
                        unsigned workers, const char *subject, struct waker *owner);

/* It ends any run first. */
void mason_free(struct mason *mason);

/* While no run is on. Takes over the chores. */
void mason_start(struct mason *mason, GPtrArray *chores);

bool mason_is_busy(const struct mason *mason);

/* Once, when the run has ended: the notes of those that failed, as a new array. Otherwise NULL. */
json_t *mason_collect(struct mason *mason);

/* The schema is about to change, so no further chore is begun. */
void mason_hold(struct mason *mason);

/* The same, and those under way are given up, if one of them is on that object; or with NULL, in
 * any case. */
void mason_cancel(struct mason *mason, const char *key);

/* Any thread. */
unsigned mason_count_left(struct mason *mason);
