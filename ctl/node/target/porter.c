#include "ctl/node/target/porter.h"

#include "dataplane/base/clock.h"
#include "dataplane/runtime/thread.h"

#define FIRST_RETRY_SPAN (25 * MILLISECOND)
#define RETRY_SPAN_LIMIT (800 * MILLISECOND)
/* With very many tables, looking at the failed ones takes no more than this share of the time. */
#define RECHECK_COST_FACTOR 10

struct porter {
    struct load load;
    struct load_counters counters;
    struct surveyor surveyor;
    struct waker *waker;
    atomic_bool hurried;

    struct thread thread;
    atomic_bool ended;
    bool busy;
    uint64_t received;
    uint64_t commits_seen;
    /* The round's thread sets these before it ends. */
    uint64_t retry_span;
    uint64_t next_retry;
    uint64_t next_recheck;
};

struct porter *porter_new(struct host *host, const struct subscription_config *subscription,
                          const struct progress_key *key, struct waker *owner)
{
    struct porter *porter = g_new0(struct porter, 1);
    porter->waker = waker_new();
    porter->load = (struct load){.database = &host->site->database,
                                 .key = key,
                                 .subscription = subscription,
                                 .surveyor = &porter->surveyor,
                                 .health = host_health(host, "load", subscription->name),
                                 .counters = &porter->counters,
                                 .owner = owner};
    porter->surveyor =
        (struct surveyor){.lane = host_lane(host, subscription->source, "load", subscription->name),
                          .halt = porter->load.database->halt,
                          .health = porter->load.health,
                          .source = subscription->source->name};
    lane_set_user(porter->surveyor.lane, porter->waker);
    return porter;
}

void porter_stop(struct porter *porter)
{
    thread_join(&porter->thread);
}

void porter_free(struct porter *porter)
{
    health_free(porter->load.health);
    waker_free(porter->waker);
    g_free(porter);
}

bool porter_is_busy(const struct porter *porter)
{
    return porter->busy;
}

uint64_t porter_next_round(struct porter *porter, const struct book *book, bool first_load)
{
    if (porter->busy || book_count(book, PHASE_CATCHING_UP) > 0)
        return NEVER;
    if (first_load || book_count(book, PHASE_WAITING) > 0 || book_count(book, PHASE_COPYING) > 0)
        return atomic_load(&porter->hurried) ? 0 : porter->next_retry;
    if (book_count(book, PHASE_FAILED) > 0)
        return atomic_load(&porter->hurried) ? 0 : MAX(porter->next_retry, porter->next_recheck);
    atomic_store(&porter->hurried, false);
    health_clear(porter->load.health);
    return NEVER;
}

static void *run_round(void *argument)
{
    struct porter *porter = argument;
    struct error error;
    uint64_t start = clock_now();
    bool done = load_round(&porter->load, &error);
    uint64_t end = clock_now();
    bool copied = counter_read(&porter->counters.bytes) > 0;
    if (done)
        health_clear(porter->load.health);
    else if (!halt_raised(porter->load.database->halt))
        health_set(porter->load.health, &error);
    porter->retry_span =
        done ? 0 : CLAMP(porter->retry_span * 2, FIRST_RETRY_SPAN, RETRY_SPAN_LIMIT);
    bool refused = !done && copied && error.kind == ERROR_OPERATOR;
    porter->next_retry = end + (refused ? REFUSED_LOAD_PAUSE : porter->retry_span);
    bool only_looked = counter_read(&porter->counters.snapshot) == 0;
    porter->next_recheck =
        end + MAX(RETRY_SPAN_LIMIT, only_looked ? RECHECK_COST_FACTOR * (end - start) : 0);
    atomic_store(&porter->ended, true);
    waker_wake(porter->load.owner);
    return NULL;
}

void porter_start_round(struct porter *porter, const struct progress *terms, uint64_t epoch,
                        uint64_t received)
{
    porter->busy = true;
    porter->received = received;
    porter->load.terms = *terms;
    porter->load.epoch = epoch;
    porter->load.hurried = atomic_exchange(&porter->hurried, false);
    counter_set(&porter->counters.snapshot, 0);
    counter_set(&porter->counters.bytes, 0);
    counter_set(&porter->counters.rows, 0);
    thread_start(&porter->thread, "load", run_round, porter);
}

bool porter_collect(struct porter *porter)
{
    if (!atomic_exchange(&porter->ended, false))
        return false;
    thread_join(&porter->thread);
    porter->busy = false;
    return true;
}

bool porter_has_news(struct porter *porter)
{
    uint64_t seen = porter->commits_seen;
    porter->commits_seen = counter_read(&porter->counters.commits);
    return porter->commits_seen != seen;
}

/* A snapshot that is still to be taken will have all that had been received before. */
uint64_t porter_hold(const struct porter *porter)
{
    uint64_t snapshot = counter_read(&porter->counters.snapshot);
    return snapshot != 0 ? snapshot : porter->received;
}

void porter_hurry(struct porter *porter)
{
    atomic_store(&porter->hurried, true);
    waker_wake(porter->load.owner);
}

struct health *porter_health(const struct porter *porter)
{
    return porter->load.health;
}

const struct load_counters *porter_counters(const struct porter *porter)
{
    return &porter->counters;
}
