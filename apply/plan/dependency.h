/* Dependencies: which rows must wait until the earlier target transactions have committed.
 *
 * Each target transaction is a turn. A row is late if a pending turn wrote the same key, or the
 * same values for a unique constraint. Where values cannot tell, as under an exclusion constraint,
 * the whole table is. The answer need not be exact: a row that is late for no reason only loses its
 * overlap, and one that is early by mistake runs into a lock or a failure (crew.h). One thread. */
#pragma once

#include "apply/plan/fold.h"
#include "apply/schema/binding.h"

/* The last two turns that did something. */
struct last_turns {
    uint64_t last;
    uint64_t before;
};

/* What the turns have done to one target table. Zeroed memory is a table that none has written. */
struct table_history {
    struct last_turns written;
    struct last_turns freed;  /* An update or a delete, which may give up a unique value. */
    struct last_turns opaque; /* A change whose rows were not noted. */
    uint64_t late;            /* For the rest of this turn, so that its steps keep their order. */
    uint64_t wary_until;
};

/* The rows that were found late, by what tied them to an earlier turn. */
struct late_rows {
    uint64_t by_key;
    uint64_t by_unique_value;
    uint64_t by_table;
    uint64_t by_foreign_key;
};

struct dependencies;

/* Takes at most `memory` bytes. With 0, rows are not told apart, which suits a single agent. */
struct dependencies *dependencies_new(size_t memory);
void dependencies_free(struct dependencies *dependencies);

/* The one being planned. They count from 1. */
uint64_t dependencies_turn(const struct dependencies *dependencies);
void dependencies_end_turn(struct dependencies *dependencies);

/* The oldest pending turn has committed. */
void dependencies_commit(struct dependencies *dependencies);

/* All turns so far are void. */
void dependencies_rewind(struct dependencies *dependencies);

/* Makes the rest of this turn late. */
void dependencies_hold_back(struct dependencies *dependencies);

/* Notes the rows, and sets each one's `late`. */
void dependencies_judge_fold(struct dependencies *dependencies, struct table_history *history,
                             const struct binding *binding, const struct fold *fold);

/* Notes a change that is written by itself, and says whether it is late. */
bool dependencies_judge_change(struct dependencies *dependencies, struct table_history *history);

/* Notes that so many values are checked against foreign keys, which is always done late. */
void dependencies_note_key_checks(struct dependencies *dependencies, uint64_t count);

/* Since the last call. */
struct late_rows dependencies_take_late_rows(struct dependencies *dependencies);
