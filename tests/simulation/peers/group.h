/* One seed's group of two to four peers, whose steps come in a random order.
 *
 * The product's own are the stamping of versions, the filter that keeps echoes back, the peerage
 * with its seats, chronicles and index, and the rulings. The databases, capture's reading, the
 * queues and the order of a merge's steps are models. Clashes on second keys are left to the system
 * tests. */
#pragma once

#include "apply/peer/peerage.h"
#include "apply/peer/seat.h"
#include "capture/filter/log_filter.h"
#include "dataplane/message/log_writer.h"

enum {
    PEER_LIMIT = 4,
    KEY_COUNT = 4,
    FIRST_POSITION = 2
};

/* Each has the columns key, amount and note. */
enum table_number {
    PLAIN,
    COUNTED,
    ENDURING, /* Its rows are only ever added to, so that the sum is known. */
    TABLE_COUNT
};

struct row {
    bool is_present;
    uint32_t amount;
    uint32_t note;
};

/* One change, or none, as a transaction of a database's log. */
struct commit {
    enum change_kind kind; /* CHANGE_BEGIN for none. */
    enum table_number table;
    uint32_t key;
    struct row old, new;
    int64_t time;
    const char *origin; /* "" for a user's. */
    bool is_burial;
    struct barrier barrier;
};

/* The stream of another peer, as it is applied here. */
struct intake {
    struct peer *from;
    struct queue *queue;
    struct log_filter *filter;
    struct cursor *sending; /* In the other's send queue. */
    struct anchor progress; /* In the database. */

    struct seat *seat;
    struct cursor *applying;
    struct message *message;
    struct commit change;
    uint64_t version;
    const char *after_node; /* Where the message has a MARKER_AFTER. */
    enum {
        STEP_READ,
        STEP_TURN,
        STEP_FLOOR,
        STEP_JUDGE,
        STEP_VOUCH,
        STEP_EARLY
    } step;
    uint64_t ticket;
    bool holds_lock;
};

struct peer {
    const char *name;
    const char *others[PEER_LIMIT];
    struct row rows[TABLE_COUNT][KEY_COUNT];
    uint32_t seen[TABLE_COUNT][KEY_COUNT]; /* How many of each row's writes it has made or met. */
    GArray *log;                           /* Of struct commit. One for each position. */
    int64_t skew;

    struct queue *queue;
    struct log_writer *writer;
    struct health *health;
    struct peerage *peerage;
    struct intake intakes[PEER_LIMIT - 1];
};

#define GROUP_EVENTS(event)                                                                     \
    event(losses) event(burials) event(early_writes) event(crossed_inserts) event(held_streams) \
        event(crashes) event(dropped_messages)

struct group {
    uint32_t seed;
    GRand *random;
    uint64_t now; /* In the units of clock_now. */
    unsigned count;
    struct peer peers[PEER_LIMIT];
    struct table *tables[TABLE_COUNT];
    bool is_polite; /* Nobody writes to a row before all its earlier writes have arrived. */
    uint32_t writes[TABLE_COUNT][KEY_COUNT];
    struct row latest[TABLE_COUNT][KEY_COUNT];
    uint32_t sums[KEY_COUNT]; /* Of all that was added to the enduring rows. */
    struct {
#define MEMBER(name) uint64_t name;
        GROUP_EVENTS(MEMBER)
#undef MEMBER
    } events;
};

extern struct group group;

static inline uint32_t below(uint32_t limit)
{
    return g_rand_int(group.random) % limit;
}

_Noreturn void group_fail(const char *promise);

/* ---- queues.c ---- */

struct queue *memory_queue_new(void);
void memory_queue_free(struct queue *queue);

/* ---- peer.c. Each step returns whether it had something to do. ---- */

/* Makes all that a process has in memory, from the queues and the database. */
void peer_start(struct peer *peer);
void peer_stop(struct peer *peer);

/* Returns its position. */
uint64_t peer_commit(struct peer *peer, struct commit commit);
struct identity peer_identify(const struct commit *commit);

void peer_write_at_random(struct peer *peer);
bool peer_capture(struct peer *peer);
bool peer_index(struct peer *peer);
bool peer_commit_barrier(struct peer *peer);

/* ---- intake.c ---- */

bool intake_receive(struct intake *intake);
bool intake_apply(struct peer *peer, struct intake *intake);
bool intake_flush(struct intake *intake);
