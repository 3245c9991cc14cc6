/* A real capture on a real server, writing to a send queue in memory that outlives its restarts.
 *
 * Changes are compared as text, one a line: `insert public.t (a,b)`, `update public.t key(a,~)
 * (b,?)`, `reload public.t was created`. There ~ is null, ? is unchanged, and bytes that do not
 * print are escaped. */
#pragma once

#include "capture/capture.h"
#include "store/state/state.h"
#include "tests/support/test.h"

struct rig {
    struct appender appender;
    pthread_mutex_t lock;
    GPtrArray *messages;
    uint64_t position;
    atomic_bool stalled; /* Nothing more becomes durable. */
    uint64_t durable;
    unsigned durable_count;
    atomic_bool full;

    struct server *server;
    const char *source; /* A superuser's connection string. */
    struct database database;
    struct log_plan plan;
    uint64_t retained_limit;
    uint64_t audit_interval;
    struct selection *selection;
    struct halt *halt;
    struct runner *runner;
    struct capture *capture;
    uint64_t reported; /* By `rig_changes`. */
};

/* With a slot, on the server's database "postgres". Capture is not started. */
struct rig *rig_new(struct server *server, const char *tables);
void rig_free(struct rig *rig);

void rig_launch(struct rig *rig);

/* Launches, and waits until it is ready. */
void rig_start(struct rig *rig);
void rig_stop(struct rig *rig);

/* Loses what was not durable, as a kill would. Capture must be stopped. */
void rig_lose_tail(struct rig *rig);

/* Until all that the source has committed is in the queue. */
void rig_catch_up(struct rig *rig);

/* Until capture has checkpointed all that the source has written, open transactions included. */
void rig_await_checkpoint(struct rig *rig);

/* Until capture's health has this in it. Returns the kind of the problem. */
enum error_kind rig_await_problem(struct rig *rig, const char *text);

/* The changes queued since the last call. The text lasts as long as the process. */
const char *rig_queued(struct rig *rig);

/* The same, after catching up. */
const char *rig_changes(struct rig *rig);

/* Takes the durable messages out of the queue. The caller frees the array. */
GPtrArray *rig_take_durable(struct rig *rig);

/* Runs the SQL, and checks its changes. */
void rig_expect(struct rig *rig, const char *sql, const char *changes);

/* The last descriptor queued for this table, as `name:type:modifier:flags ... < ancestors`. */
const char *rig_descriptor(struct rig *rig, const char *table);

/* Appends a value as the changes have it. */
void rig_show_value(GString *text, struct slice value);

/* Shows the first line that differs. */
void assert_same_changes(const char *captured, const char *expected);
