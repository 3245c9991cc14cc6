/* The target database: sessions that run orders in turn, with row locks, a unique constraint,
 * savepoints and asynchronous commits, as under READ COMMITTED. Every commit is held against the
 * source's history. */
#pragma once

#include "dataplane/message/log_format.h"
#include "tests/simulation/program/tables.h"

enum order_kind {
    ORDER_NOTHING,
    ORDER_BEGIN,
    ORDER_COMMIT,
    ORDER_ROLLBACK,
    ORDER_SAVE,
    ORDER_RETREAT,
    ORDER_SYNC,
    ORDER_CHECK,   /* Counts 1 if another session waits for this one. */
    ORDER_ADVANCE, /* The progress row. */
    ORDER_CLAIM,   /* Raises its epoch. */
    ORDER_INSERT,
    ORDER_UPDATE,
    ORDER_DELETE,
    ORDER_FIND,
    ORDER_LOCK,
};

struct order_row {
    uint32_t key;
    struct values values;
};

struct order {
    enum order_kind kind;
    unsigned tag;
    int64_t expected_rows;
    bool checks_count; /* The server fails it unless it touches one row. */

    enum table_number table;
    unsigned written; /* A bit for each column. */
    GArray *rows;     /* Of struct order_row, or NULL. */

    uint64_t epoch;
    uint64_t position;
    struct anchor anchor;

    /* The server's. */
    uint64_t time; /* When it arrives, and later when its answer does. */
    int64_t count;
    const char *sqlstate; /* NULL unless it failed. */
};

struct progress_row {
    uint64_t epoch;
    uint64_t incarnation;
    uint64_t forebear;
    struct anchor anchor;
};

struct session;

void database_open(struct progress_row progress);
void database_close(void);

/* Does all that is due, and says when more will be. */
void database_run(void);
uint64_t database_next_event(void);

/* NULL while the server is down. */
struct session *session_open(void);

/* What was sent may still be carried out, and much later. */
void session_close(struct session *session);

/* Takes over the order. */
void session_send(struct session *session, struct order *order);

/* The next order that has its answer, for order_free; or NULL. */
struct order *session_receive(struct session *session);
uint64_t session_next_answer(const struct session *session);
bool session_is_alive(const struct session *session);
void order_free(void *order);

/* As committed. */
struct progress_row database_progress(void);
uint64_t database_contents(void);

/* These take no time, and no lock. */
void database_flush(void);
void database_adopt_stream(uint64_t incarnation);

/* ---- Faults ---- */

/* How long an order takes to arrive, at most. */
void database_set_latency(uint64_t latency);

/* A user's transaction locks a few rows, one after another, and takes its time. */
void database_add_user(void);
void database_cut_session(void);

/* It is back after the span, without the commits that it had not flushed. */
void database_crash(uint64_t span);
void database_back_up(void);
void database_restore(uint64_t span);
