#include "apply/peer/parts.h"
#include "dataplane/base/clock.h"

/* A restart passes sooner than this, and is not worth a line in the log. */
#define COMPLAINT_DELAY (3 * SECOND)

static struct peerage *lock(const struct seat *seat)
{
    pthread_mutex_lock(&seat->peerage->lock);
    return seat->peerage;
}

static void unlock(const struct seat *seat)
{
    pthread_mutex_unlock(&seat->peerage->lock);
}

/* The first of the other seats that fails the test, or NULL. */
static const struct seat *find_failing(const struct seat *seat,
                                       bool (*passes)(const struct seat *other, stamp given),
                                       stamp given)
{
    const GPtrArray *seats = seat->peerage->seats;
    for (unsigned index = 0; index < seats->len; index++) {
        if (seats->pdata[index] != seat && !passes(seats->pdata[index], given))
            return seats->pdata[index];
    }
    return NULL;
}

/* Returns whether it can go on, as it can if `node` is NULL. */
static bool wait_for(struct seat *seat, const char *node)
{
    if (node != NULL && node != seat->held_by) {
        seat->held_by = node;
        seat->held_since = clock_now();
    }
    return node == NULL;
}

static const char *source_of(const struct seat *seat)
{
    return seat != NULL ? seat->source : NULL;
}

/* ---- For its owner ---- */

void seat_stand(struct seat *seat, struct seat_standing standing)
{
    struct peerage *peerage = lock(seat);
    uint64_t position = standing.anchor.position;
    bool is_another_log =
        seat->standing.incarnation != 0 && seat->standing.incarnation != standing.incarnation;
    if (seat->chronicle != NULL && (is_another_log || (chronicle_position(seat->chronicle) == 0 &&
                                                       appender_position(seat->queue) == 0)))
        chronicle_jump(seat->chronicle, position);
    seat->is_known = true;
    seat->standing = standing;
    seat->reached = standing.anchor;
    seat->flushed_position = position;
    seat->flushed_clock = MAX(seat->flushed_clock, standing.anchor.clock);
    seat->next_position = seat->next_version = 0;
    seat->held_by = NULL;
    peerage_pass(peerage);
    peerage_wake_seats(peerage);
    waker_wake(peerage->options.waker);
    unlock(seat);
}

void seat_note_flushed(struct seat *seat, struct anchor anchor)
{
    struct peerage *peerage = lock(seat);
    seat->flushed_position = anchor.position;
    seat->flushed_clock = MAX(seat->flushed_clock, anchor.clock);
    peerage_pass(peerage);
    unlock(seat);
}

uint64_t seat_clock(struct seat *seat)
{
    lock(seat);
    uint64_t clock = seat->reached.clock;
    unlock(seat);
    return clock;
}

uint64_t seat_hold(struct seat *seat)
{
    lock(seat);
    uint64_t hold = seat->hold;
    unlock(seat);
    return hold;
}

bool seat_require_progress(struct seat *seat, uint64_t now, struct error *error)
{
    const struct peerage *peerage = lock(seat);
    const char *node = now > seat->held_since + COMPLAINT_DELAY ? seat->held_by : NULL;
    unlock(seat);
    if (node == peerage->options.node)
        return fail(error, ERROR_UNAVAILABLE,
                    "waits for this node's own capture, which alone knows of its latest writes");
    return node == NULL ||
           fail(error, ERROR_UNAVAILABLE,
                "waits for the changes of node %s, which may have to come first; bring that node "
                "back, or retire it",
                node);
}

/* ---- For its run ---- */

static bool is_indexed(const struct seat *seat, stamp unused)
{
    (void)unused;
    return seat->is_known && chronicle_position(seat->chronicle) >= seat->reached.position;
}

static bool is_content(const struct seat *seat, stamp unused)
{
    (void)unused;
    return !seat->wants_turn;
}

static bool take_turn(struct seat *seat)
{
    struct peerage *peerage = seat->peerage;
    if (seat->is_writing)
        return find_failing(seat, is_content, 0) == NULL;
    /* It would only lock rows, and give up. */
    if (!wait_for(seat, peerage->passed_ticket < seat->ticket ? peerage->options.node : NULL))
        return false;
    peerage->writer = peerage->writer != NULL ? peerage->writer : seat;
    seat->wants_turn = peerage->writer != seat;
    return !seat->wants_turn && wait_for(seat, source_of(find_failing(seat, is_indexed, 0)));
}

bool seat_may_write(struct seat *seat)
{
    lock(seat);
    bool may = take_turn(seat);
    seat->is_writing |= may;
    seat->held_by = may ? NULL : seat->held_by;
    unlock(seat);
    return may;
}

void seat_leave(struct seat *seat, bool is_certain)
{
    struct peerage *peerage = lock(seat);
    seat->is_known &= is_certain;
    seat->is_writing = seat->wants_turn = false;
    if (peerage->writer == seat) {
        const GPtrArray *seats = peerage->seats;
        unsigned place = 0;
        g_ptr_array_find(peerage->seats, seat, &place);
        peerage->writer = NULL;
        for (unsigned step = 1; peerage->writer == NULL && step < seats->len; step++) {
            struct seat *next = seats->pdata[(place + step) % seats->len];
            peerage->writer = next->wants_turn ? next : NULL;
        }
        if (peerage->writer != NULL)
            waker_wake(peerage->writer->stages);
    }
    unlock(seat);
}

void seat_reach(struct seat *seat, struct anchor anchor)
{
    const struct peerage *peerage = lock(seat);
    if (anchor.position != seat->reached.position) {
        seat->reached = anchor;
        if (anchor.position >= seat->next_position)
            seat->next_position = seat->next_version = 0;
        seat->held_by = NULL;
        peerage_wake_seats(peerage);
        waker_wake(peerage->options.waker);
    }
    unlock(seat);
}

void seat_note_next(struct seat *seat, uint64_t position, uint64_t version)
{
    struct peerage *peerage = lock(seat);
    if (position != seat->next_position || version != seat->next_version)
        peerage_wake_seats(peerage);
    seat->next_position = position;
    seat->next_version = version;
    peerage_pass(peerage);
    unlock(seat);
}

bool seat_has_arrived(const struct seat *seat)
{
    return seat->is_known && !seat->standing.is_still &&
           (seat->reached.position >= seat->standing.cut ||
            seat->next_position > seat->standing.cut);
}

static bool has_arrived(const struct seat *seat, stamp unused)
{
    (void)unused;
    return seat_has_arrived(seat);
}

uint64_t seat_ceiling(struct seat *seat)
{
    lock(seat);
    const struct seat *awaited = find_failing(seat, has_arrived, 0);
    if (awaited != NULL && seat->next_position != 0)
        wait_for(seat, awaited->source);
    uint64_t ceiling = awaited != NULL && seat->standing.cut != 0 ? seat->standing.cut : UINT64_MAX;
    unlock(seat);
    return ceiling;
}

static bool has_passed(const struct seat *seat, stamp given)
{
    return seat->reached.clock >= stamp_version(given) ||
           stamp_of(seat->next_version, seat->rank) > given;
}

static bool has_passed_or_arrived(const struct seat *seat, stamp given)
{
    return has_passed(seat, given) || seat_has_arrived(seat);
}

/* Short of its own cut, it cannot wait for streams that stop at theirs. */
bool seat_is_settled(struct seat *seat, uint64_t version)
{
    lock(seat);
    const struct seat *awaited =
        find_failing(seat, seat_has_arrived(seat) ? has_passed : has_passed_or_arrived,
                     seat_stamp(seat, version));
    bool is_settled = wait_for(seat, source_of(awaited));
    unlock(seat);
    return is_settled;
}

bool seat_has_seen(struct seat *seat, const char *node, uint64_t version)
{
    const GPtrArray *seats = lock(seat)->seats;
    const char *awaited = NULL;
    for (unsigned index = 0; index < seats->len; index++) {
        const struct seat *other = seats->pdata[index];
        if (other != seat && strcmp(other->source, node) == 0 && other->reached.clock < version &&
            other->next_version <= version)
            awaited = other->source;
    }
    bool has_seen = wait_for(seat, awaited);
    unlock(seat);
    return has_seen;
}

/* ---- For its referees ---- */

struct waker *seat_waker(const struct seat *seat)
{
    return seat->referee;
}

stamp seat_stamp(const struct seat *seat, uint64_t version)
{
    return stamp_of(version, seat->rank);
}

uint64_t seat_ask_barrier(struct seat *seat, uint64_t version, bool ends_counts)
{
    struct peerage *peerage = lock(seat);
    peerage->asked.floor = MAX(peerage->asked.floor, version);
    if (ends_counts && peerage->seats->len > 1) {
        peerage->asked.after_node = seat->source;
        peerage->asked.after_version = version;
    }
    uint64_t ticket = seat->ticket = ++peerage->asked.ticket;
    unlock(seat);
    waker_wake(peerage->options.marker);
    return ticket;
}

bool seat_has_passed(struct seat *seat, uint64_t ticket)
{
    bool passed = lock(seat)->passed_ticket >= ticket;
    unlock(seat);
    return passed;
}

struct row_version seat_find(struct seat *seat, struct identity row)
{
    struct row_version version = versions_find(lock(seat)->versions, row);
    unlock(seat);
    return version;
}

static bool has_nothing_later(const struct seat *seat, stamp given)
{
    return chronicle_highest(seat->chronicle) < given;
}

bool seat_upholds(struct seat *seat, const GArray *claims)
{
    const struct peerage *peerage = lock(seat);
    bool upholds = true;
    for (unsigned index = 0; upholds && claims != NULL && index < claims->len; index++) {
        const struct claim *claim = &g_array_index(claims, struct claim, index);
        stamp given = seat_stamp(seat, claim->version);
        if (chronicle_highest(peerage->chronicle) < given &&
            find_failing(seat, has_nothing_later, given) == NULL)
            break;
        struct row_version known = versions_find(peerage->versions, claim->row);
        upholds = !stamp_beats(known.tombstone, given) &&
                  (claim->is_of_table || !stamp_beats(known.latest, given));
    }
    unlock(seat);
    return upholds;
}
