/* Apply against a real target, stepped by hand, with a log that the test writes. */
#pragma once

#include "apply/apply.h"
#include "dataplane/message/log_writer.h"
#include "store/control/progress.h"
#include "store/queue/queue.h"
#include "tests/support/test.h"

enum {
    RIG_AGENTS = 4
};

struct rig {
    const char *target; /* A connection string. */
    struct database database;
    struct progress_key key;
    struct pg *control;
    struct queue *queue;
    struct apply *apply;
    struct log_writer *writer;
    GPtrArray *tables;
    uint64_t position; /* Of the last transaction begun. */
    uint64_t epoch;
    uint64_t time_gained; /* Added to the time that apply is told. */
    bool running;
    bool refuses_agents; /* All but the first. */
    unsigned refusals;
    bool as_text; /* Rows are written in text form, of any type, and between tabs. */
    struct apply_outcome outcome;
};

/* The target gets the control schema, and then `schema`. */
struct rig *rig_new(const char *schema);
/* The same, with that `apply_memory`. */
struct rig *rig_new_within(const char *schema, uint64_t memory);
void rig_free(struct rig *rig);

/* A table in public, with columns as "id:int4:key doc:text". Unless rows are written `as_text`, the
 * types are int4, text and _int4. */
struct table *rig_table(struct rig *rig, const char *name, const char *columns);

void rig_begin(struct rig *rig);
void rig_commit(struct rig *rig);

/* Rows are values between commas, where N is null and U unchanged. Either may be NULL. The old row
 * counts as full if the table has no key. */
void rig_change(struct rig *rig, enum change_kind kind, struct table *table, const char *old_row,
                const char *new_row);

/* A transaction of one change. */
void rig_write(struct rig *rig, enum change_kind kind, struct table *table, const char *old_row,
               const char *new_row);

/* Moves the finished messages to the queue. */
void rig_publish(struct rig *rig);

/* Claims the subscription, and starts a run. */
void rig_start(struct rig *rig);

/* One poll of apply. False once the run has ended, with its outcome in the rig. */
bool rig_step(struct rig *rig);

/* Steps until "SELECT condition" is true on the target. The run must not end. */
void rig_await(struct rig *rig, const char *condition);

/* Publishes all, starts a run unless one is on, and steps until all is applied (true) or the run
 * ends. */
bool rig_apply(struct rig *rig);

/* The same, but the run must not end before all is applied. */
void rig_apply_all(struct rig *rig);

/* Reads one of struct apply_counters. */
#define rig_count(rig, name) counter_read(&apply_counters((rig)->apply)->name)

/* Steps until that counter has reached `least`. The run must not end. */
#define rig_await_count(rig, name, least) \
    rig_await_counter(rig, &apply_counters((rig)->apply)->name, least)
void rig_await_counter(struct rig *rig, const struct counter *watched, uint64_t least);

/* The table's rows in order, as "(1,a) (2,b)". */
const char *rig_rows(struct rig *rig, const char *table);
