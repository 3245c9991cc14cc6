#include <inttypes.h>

#include "store/control/schema.h"
#include "tests/simulation/program/storage.h"
#include "tests/simulation/program/world.h"

#define DEADLOCK_TIMEOUT SECOND

struct session {
    struct local_transaction transaction;
    GQueue orders;
    GQueue answers;
    uint64_t last_arrival;
    uint64_t deadlock_check; /* 0 unless it waits, and has not looked yet. */
    bool alive;
    bool closed; /* By its client. */
    bool is_user;
    bool in_block; /* Between BEGIN and its end. */
    bool failed;   /* The transaction has. */
    bool skipping; /* Until the next sync. */
};

static struct {
    GPtrArray *sessions;
    struct contents flushed;
    struct contents backup;
    uint64_t latency;
    uint64_t down_until;
} server;

void order_free(void *order)
{
    if (order != NULL && ((struct order *)order)->rows != NULL)
        g_array_unref(((struct order *)order)->rows);
    g_free(order);
}

static void end_session(struct session *session)
{
    storage_roll_back(&session->transaction, false);
    g_queue_clear_full(&session->orders, order_free);
    g_queue_clear_full(&session->answers, order_free);
    session->deadlock_check = 0;
    session->alive = false;
}

static void free_session(void *item)
{
    struct session *session = item;
    end_session(session);
    g_array_unref(session->transaction.undo);
    g_free(session);
}

void database_open(struct progress_row progress)
{
    *storage_contents() = (struct contents){.progress = progress};
    server.sessions = g_ptr_array_new_with_free_func(free_session);
    server.backup = server.flushed = *storage_contents();
    server.latency = MILLISECOND;
    server.down_until = 0;
}

void database_close(void)
{
    g_ptr_array_unref(server.sessions);
}

/* ---- Sessions ---- */

struct session *session_open(void)
{
    if (world_now() < server.down_until)
        return NULL;
    struct session *session = g_new0(struct session, 1);
    session->transaction.undo = storage_new_undo();
    session->alive = true;
    g_ptr_array_add(server.sessions, session);
    return session;
}

void session_close(struct session *session)
{
    uint64_t lateness = one_in(2) ? span_within(4 * SECOND) : 0;
    for (GList *link = session->orders.head; link != NULL; link = link->next)
        ((struct order *)link->data)->time += lateness;
    session->closed = true;
}

void session_send(struct session *session, struct order *order)
{
    if (!session->alive) {
        order_free(order);
        return;
    }
    if (session->last_arrival <= world_now() || session->is_user)
        session->last_arrival = MAX(session->last_arrival, world_now()) +
                                span_within(session->is_user ? 2 * SECOND : server.latency);
    order->time = session->last_arrival;
    g_queue_push_tail(&session->orders, order);
}

uint64_t session_next_answer(const struct session *session)
{
    if (!session->alive)
        return 0;
    return session->answers.head != NULL ? ((struct order *)session->answers.head->data)->time
                                         : NEVER;
}

struct order *session_receive(struct session *session)
{
    return session_next_answer(session) <= world_now() ? g_queue_pop_head(&session->answers) : NULL;
}

bool session_is_alive(const struct session *session)
{
    return session->alive;
}

/* ---- Running orders ---- */

static void end_transaction(struct session *session, bool commits)
{
    if (!commits || session->failed) {
        storage_roll_back(&session->transaction, false);
    } else if (storage_commit(&session->transaction)) {
        world_note("the target commits %" PRIu64, database_progress().anchor.position);
        world.events.commits++;
        world.events.late_commits += session->closed;
        if (one_in(20))
            database_flush();
    }
    session->in_block = session->failed = false;
}

static bool is_awaited(const struct session *session)
{
    for (unsigned index = 0; index < server.sessions->len; index++) {
        const struct session *other = server.sessions->pdata[index];
        if (other->transaction.awaited == &session->transaction)
            return true;
    }
    return false;
}

static bool is_deadlocked(const struct session *session)
{
    const struct local_transaction *awaited = session->transaction.awaited;
    for (unsigned step = 0; awaited != NULL && step < server.sessions->len; step++) {
        if (awaited == &session->transaction)
            return true;
        awaited = awaited->awaited;
    }
    return false;
}

/* As the server does, it looks for a deadlock once in each wait. False if it still waits. */
static bool run_on_rows(struct session *session, struct order *order)
{
    const struct local_transaction *awaited = session->transaction.awaited;
    if (storage_execute(&session->transaction, order)) {
        session->deadlock_check = 0;
        if (order->sqlstate == NULL && order->checks_count && order->count != 1)
            order->sqlstate = CONTROL_WRONG_COUNT_SQLSTATE;
        return true;
    }
    if (session->transaction.awaited != awaited)
        session->deadlock_check = world_now() + DEADLOCK_TIMEOUT;
    if (session->deadlock_check == 0 || world_now() < session->deadlock_check)
        return false;
    session->deadlock_check = 0;
    if (!is_deadlocked(session))
        return false;
    world.events.deadlocks++;
    order->sqlstate = "40P01";
    return true;
}

static bool run_order(struct session *session, struct order *order)
{
    enum order_kind kind = order->kind;
    bool mends = kind == ORDER_COMMIT || kind == ORDER_ROLLBACK || kind == ORDER_RETREAT;
    if (kind == ORDER_SYNC) {
        session->skipping = false;
        if (!session->in_block)
            end_transaction(session, true);
    } else if (session->skipping || (session->failed && !mends)) {
        order->sqlstate = "25P02";
    } else if (kind == ORDER_BEGIN) {
        session->in_block = true;
    } else if (kind == ORDER_SAVE) {
        storage_save(&session->transaction);
    } else if (kind == ORDER_RETREAT) {
        storage_roll_back(&session->transaction, true);
        session->failed = false;
    } else if (mends) {
        end_transaction(session, kind == ORDER_COMMIT);
    } else if (kind == ORDER_CHECK) {
        order->count = is_awaited(session);
    } else if (kind != ORDER_NOTHING && !run_on_rows(session, order)) {
        return false;
    }
    if (order->sqlstate != NULL) {
        storage_roll_back(&session->transaction, true);
        session->failed = session->skipping = true;
    }
    return true;
}

static bool run_session(struct session *session)
{
    bool moved = false;
    for (struct order *order; (order = g_queue_peek_head(&session->orders)) != NULL &&
                              order->time <= world_now() && run_order(session, order);) {
        order->time = world_now() + 50 * MICROSECOND;
        g_queue_push_tail(&session->answers, g_queue_pop_head(&session->orders));
        moved = true;
    }
    return moved;
}

static void forget_waits_for(const struct session *gone)
{
    for (unsigned index = 0; index < server.sessions->len; index++) {
        struct session *other = server.sessions->pdata[index];
        if (other->transaction.awaited == &gone->transaction)
            other->transaction.awaited = NULL;
    }
}

void database_run(void)
{
    for (bool moved = true; moved;) {
        moved = false;
        for (unsigned index = 0; index < server.sessions->len; index++) {
            struct session *session = server.sessions->pdata[index];
            moved |= run_session(session);
            if (session->closed && session->orders.length == 0) {
                forget_waits_for(session);
                g_ptr_array_remove_index(server.sessions, index--);
                moved = true;
            }
        }
    }
}

uint64_t database_next_event(void)
{
    uint64_t next = NEVER;
    for (unsigned index = 0; index < server.sessions->len; index++) {
        const struct session *session = server.sessions->pdata[index];
        const GList *first = session->orders.head;
        if (first == NULL && session->closed)
            return 0;
        if (session->deadlock_check != 0)
            next = MIN(next, session->deadlock_check);
        else if (first != NULL && session->transaction.awaited == NULL)
            next = MIN(next, ((const struct order *)first->data)->time);
    }
    return next;
}

/* ---- The rest ---- */

struct progress_row database_progress(void)
{
    return storage_contents()->progress;
}

uint64_t database_contents(void)
{
    return storage_digest();
}

void database_flush(void)
{
    server.flushed = *storage_contents();
}

void database_adopt_stream(uint64_t incarnation)
{
    struct progress_row *progress = &storage_contents()->progress;
    progress->forebear = progress->incarnation;
    progress->incarnation = incarnation;
    database_flush();
}

void database_set_latency(uint64_t latency)
{
    server.latency = latency;
}

void database_add_user(void)
{
    struct session *session = session_open();
    if (session == NULL)
        return;
    session->is_user = true;
    for (unsigned count = 2 + below(3); count > 0; count--) {
        struct order *order = g_new0(struct order, 1);
        order->kind = count > 1 ? ORDER_LOCK : ORDER_SYNC;
        order->table = below(KEYED_TABLE_COUNT);
        order->rows = g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(struct order_row)),
                                          &(struct order_row){.key = below(6)}, 1);
        session_send(session, order);
    }
    session->closed = true;
}

void database_cut_session(void)
{
    if (server.sessions->len > 0)
        end_session(server.sessions->pdata[below(server.sessions->len)]);
}

void database_crash(uint64_t span)
{
    for (unsigned index = 0; index < server.sessions->len; index++)
        end_session(server.sessions->pdata[index]);
    world.events.lost_commits +=
        database_progress().anchor.position != server.flushed.progress.anchor.position;
    *storage_contents() = server.flushed;
    server.down_until = world_now() + span;
}

void database_back_up(void)
{
    server.backup = server.flushed;
}

void database_restore(uint64_t span)
{
    server.flushed = server.backup;
    database_crash(span);
}
