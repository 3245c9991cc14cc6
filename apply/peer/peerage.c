#include <inttypes.h>

#include "apply/peer/parts.h"
#include "dataplane/base/clock.h"
#include "store/control/marker.h"

/* A node that writes nothing tells its peers no oftener than this how far it has heard. */
#define FLOOR_SPAN (100 * MILLISECOND)
#define RETRY_SPAN SECOND

static struct seat *seat_at(const struct peerage *peerage, unsigned index)
{
    return peerage->seats->pdata[index];
}

/* By name, so that any two nodes keep their order whoever else joins or leaves. */
static unsigned rank_of(const struct peerage_options *options, const char *node)
{
    unsigned rank = strcmp(options->node, node) < 0;
    for (const char *const *other = options->others; *other != NULL; other++)
        rank += strcmp(*other, node) < 0;
    return rank;
}

static struct chronicle *open_chronicle(const struct peerage_options *options, struct queue *queue,
                                        const char *source, const char *const *others)
{
    return chronicle_new(&(struct chronicle_options){
        queue_cursor(queue, options->cursor, options->waker), queue_report(queue).released,
        rank_of(options, source), source, health_subject(options->health), others});
}

static void free_seat(void *item)
{
    struct seat *seat = item;
    chronicle_free(seat->chronicle);
    waker_free(seat->referee);
    g_free(seat);
}

/* No stream writes until the first barrier has come through. */
struct peerage *peerage_new(const struct peerage_options *options)
{
    struct peerage *peerage = g_new(struct peerage, 1);
    *peerage = (struct peerage){
        .options = *options,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .versions = versions_new(options->state),
        .chronicle = open_chronicle(options, options->queue, options->node, options->ever),
        .seats = g_ptr_array_new_with_free_func(free_seat),
        .asked = {.ticket = 1}};
    return peerage;
}

void peerage_free(struct peerage *peerage)
{
    if (peerage == NULL)
        return;
    g_ptr_array_unref(peerage->seats);
    chronicle_free(peerage->chronicle);
    versions_free(peerage->versions);
    g_free(peerage);
}

struct seat *peerage_add_seat(struct peerage *peerage, const char *source, struct queue *queue,
                              struct waker *waker)
{
    const struct peerage_options *options = &peerage->options;
    struct seat *seat = g_new(struct seat, 1);
    *seat = (struct seat){.peerage = peerage,
                          .source = source,
                          .rank = rank_of(options, source),
                          .queue = queue_appender(queue),
                          .first_clock = log_header_of_head(queue_last_head(queue)).clock,
                          .stages = waker,
                          .referee = waker_new(),
                          .chronicle = options->others[1] != NULL
                                           ? open_chronicle(options, queue, source, NULL)
                                           : NULL,
                          .ticket = 1};
    seat->hold = seat->chronicle != NULL ? chronicle_position(seat->chronicle) : UINT64_MAX;
    g_ptr_array_add(peerage->seats, seat);
    return seat;
}

void peerage_wake_seats(const struct peerage *peerage)
{
    for (unsigned index = 0; index < peerage->seats->len; index++) {
        waker_wake(seat_at(peerage, index)->stages);
        waker_wake(seat_at(peerage, index)->referee);
    }
}

/* A stream that waits before a transaction has passed every lower version. Without that, the stream
 * that it waits for could find its queue full of writes that are kept for this one. */
static uint64_t raise_flushed_clock(struct seat *seat)
{
    if (seat->next_version != 0 && seat->flushed_position >= seat->reached.position)
        seat->flushed_clock = MAX(seat->flushed_clock, seat->next_version - 1);
    return seat->flushed_clock;
}

void peerage_pass(struct peerage *peerage)
{
    uint64_t passed = UINT64_MAX;
    for (unsigned index = 0; index < peerage->seats->len; index++) {
        uint64_t clock = raise_flushed_clock(seat_at(peerage, index));
        passed = MIN(passed, clock);
    }
    versions_pass(peerage->versions, passed);
    chronicle_pass(peerage->chronicle, passed);
    for (unsigned index = 0; index < peerage->seats->len; index++) {
        struct seat *seat = seat_at(peerage, index);
        if (seat->chronicle != NULL)
            seat->hold = chronicle_pass(seat->chronicle, passed);
    }
}

/* ---- The stage ---- */

static bool read_chronicles(struct peerage *peerage, bool *moved, struct error *error)
{
    bool sound = chronicle_read(peerage->chronicle, peerage->versions, UINT64_MAX, moved, error);
    for (unsigned index = 0; sound && index < peerage->seats->len; index++) {
        const struct seat *seat = seat_at(peerage, index);
        sound = seat->chronicle == NULL || chronicle_read(seat->chronicle, peerage->versions,
                                                          seat->reached.position, moved, error);
    }
    return sound;
}

static void check_barrier(struct peerage *peerage)
{
    if (peerage->barrier_position == 0 ||
        chronicle_position(peerage->chronicle) <= peerage->barrier_position)
        return;
    peerage->barrier_position = 0;
    peerage->passed_ticket = peerage->committed.ticket;
    waker_wake(peerage->options.marker);
}

static unsigned peerage_poll(void *self, uint64_t now)
{
    struct peerage *peerage = self;
    struct error error;
    bool moved = false;
    pthread_mutex_lock(&peerage->lock);
    if (now >= peerage->retry_at) {
        bool sound = read_chronicles(peerage, &moved, &error);
        peerage->retry_at = sound ? 0 : now + RETRY_SPAN;
        if (!sound)
            health_set(peerage->options.health, &error);
        else if (moved)
            health_clear(peerage->options.health);
    }
    if (moved) {
        check_barrier(peerage);
        peerage_wake_seats(peerage);
    }
    pthread_mutex_unlock(&peerage->lock);
    return moved;
}

static void peerage_rest(void *self, uint64_t now, struct rest *rest)
{
    (void)now;
    const struct peerage *peerage = self;
    if (peerage->retry_at != 0)
        rest_no_later_than(rest, peerage->retry_at);
}

struct stage peerage_stage(struct peerage *peerage)
{
    return (struct stage){.self = peerage, .poll = peerage_poll, .rest = peerage_rest};
}

/* ---- Barriers ---- */

char *barrier_text(struct barrier barrier)
{
    if (barrier.after_node == NULL)
        return g_strdup_printf(MARKER_FLOOR "%" PRIu64, barrier.floor);
    return g_strdup_printf(MARKER_FLOOR "%" PRIu64 " " MARKER_AFTER "%" PRIu64 " %s", barrier.floor,
                           barrier.after_version, barrier.after_node);
}

static uint64_t highest_heard(const struct peerage *peerage)
{
    uint64_t heard = 0;
    for (unsigned index = 0; index < peerage->seats->len; index++) {
        const struct seat *seat = seat_at(peerage, index);
        heard = MAX(heard, MAX(seat->first_clock, counter_read(&seat->queue->clock)));
        heard = MAX(heard, seat->reached.clock);
    }
    return heard;
}

bool peerage_wants_barrier(struct peerage *peerage, uint64_t now, struct barrier *barrier)
{
    pthread_mutex_lock(&peerage->lock);
    *barrier = peerage->asked;
    barrier->floor = MAX(barrier->floor, highest_heard(peerage));
    bool is_wanted = peerage->barrier_position == 0 &&
                     (barrier->ticket > peerage->committed.ticket ||
                      (barrier->floor > peerage->committed.floor && now >= peerage->next_floor));
    if (is_wanted)
        peerage->next_floor = now + FLOOR_SPAN;
    pthread_mutex_unlock(&peerage->lock);
    return is_wanted;
}

void peerage_note_barrier(struct peerage *peerage, struct barrier barrier, uint64_t position)
{
    pthread_mutex_lock(&peerage->lock);
    peerage->committed = barrier;
    if (barrier.after_node == peerage->asked.after_node &&
        barrier.after_version == peerage->asked.after_version)
        peerage->asked.after_node = NULL;
    peerage->barrier_position = position;
    peerage->barrier_count++;
    check_barrier(peerage);
    peerage_wake_seats(peerage);
    pthread_mutex_unlock(&peerage->lock);
}

bool peerage_awaits_capture(struct peerage *peerage)
{
    pthread_mutex_lock(&peerage->lock);
    bool awaits = peerage->barrier_position != 0;
    pthread_mutex_unlock(&peerage->lock);
    return awaits;
}

bool peerage_is_level(struct peerage *peerage, uint64_t *clock)
{
    bool is_level = true;
    pthread_mutex_lock(&peerage->lock);
    for (unsigned index = 0; index < peerage->seats->len; index++) {
        const struct seat *seat = seat_at(peerage, index);
        is_level &= seat_has_arrived(seat) && seat->reached.position != 0 &&
                    appender_position(seat->queue) >= seat->reached.position;
    }
    *clock = highest_heard(peerage);
    pthread_mutex_unlock(&peerage->lock);
    return is_level;
}

struct peerage_report peerage_report(struct peerage *peerage)
{
    pthread_mutex_lock(&peerage->lock);
    const struct peerage_report report = {versions_count(peerage->versions),
                                          versions_count_tombstones(peerage->versions),
                                          peerage->barrier_count};
    pthread_mutex_unlock(&peerage->lock);
    return report;
}
