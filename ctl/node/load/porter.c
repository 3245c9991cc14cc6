#include "ctl/node/load/porter.h"

#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/thread.h"
#include "store/control/foreign_keys.h"

#define FIRST_RETRY_SPAN (25 * MILLISECOND)
#define RETRY_SPAN_LIMIT (800 * MILLISECOND)
/* With very many tables, looking at the failed ones takes no more than this share of the time. */
#define RECHECK_COST_FACTOR 10

struct porter {
    struct load load;
    struct load_counters counters;
    struct surveyor surveyor;
    struct waker *waker;
    GPtrArray *hauling_wakers;
    atomic_bool hurried;
    _Atomic uint64_t checks_ordered;
    struct counter checks_done;
    struct health *keys_health;
    bool checks; /* The next round, or the one that is on, is for that. */
    uint64_t next_check;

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

static void free_waker(void *waker)
{
    waker_free(waker);
}

struct porter *porter_new(struct host *host, const struct subscription_config *subscription,
                          const struct progress_key *key, struct waker *owner)
{
    struct porter *porter = g_new0(struct porter, 1);
    porter->waker = waker_new();
    porter->hauling_wakers = g_ptr_array_new_with_free_func(free_waker);
    porter->keys_health = host_health(host, "foreign keys", subscription->name);
    porter->counters.gauge = GAUGE_INITIALIZER;
    porter->load =
        (struct load){.database = &host->site->database,
                      .key = key,
                      .subscription = subscription,
                      .circle = host_circle(host, subscription),
                      .surveyor = &porter->surveyor,
                      .haulers = g_new(struct surveyor, subscription->load_lanes),
                      .rate = dials_find(host->dials, DIAL_LOAD_RATE, subscription->name),
                      .health = host_health(host, "load", subscription->name),
                      .counters = &porter->counters,
                      .owner = owner};
    porter->surveyor =
        surveyor_open(host, subscription, LANE_LOAD, porter->load.health, porter->waker);
    for (unsigned index = 0; index < subscription->load_lanes; index++) {
        g_autofree char *kind = g_strdup_printf(LANE_HAUL, index);
        g_ptr_array_add(porter->hauling_wakers, waker_new());
        porter->load.haulers[index] = surveyor_open(host, subscription, kind, porter->load.health,
                                                    porter->hauling_wakers->pdata[index]);
    }
    return porter;
}

void porter_stop(struct porter *porter)
{
    thread_join(&porter->thread);
}

void porter_free(struct porter *porter)
{
    health_free(porter->load.health);
    health_free(porter->keys_health);
    waker_free(porter->waker);
    g_ptr_array_unref(porter->hauling_wakers);
    g_free(porter->load.haulers);
    g_free(porter);
}

bool porter_is_busy(const struct porter *porter)
{
    return porter->busy;
}

void porter_order_check(struct porter *porter)
{
    atomic_fetch_add(&porter->checks_ordered, 1);
}

bool porter_owes_check(const struct porter *porter)
{
    return counter_read(&porter->checks_done) != atomic_load(&porter->checks_ordered);
}

uint64_t porter_next_round(struct porter *porter, const struct book *book, bool first_load)
{
    if (porter->busy || book_count(book, PHASE_CATCHING_UP) > 0)
        return NEVER;
    bool hurried = atomic_load(&porter->hurried);
    porter->checks = false;
    if (first_load || book_count(book, PHASE_WAITING) > 0 || book_count(book, PHASE_COPYING) > 0)
        return hurried ? 0 : porter->next_retry;
    gauge_reset(&porter->counters.gauge);
    atomic_store(&porter->load.keeps_snapshot, false);
    uint64_t next_check = !porter_owes_check(porter) ? NEVER : hurried ? 0 : porter->next_check;
    uint64_t next_load = hurried ? 0 : MAX(porter->next_retry, porter->next_recheck);
    if (book_count(book, PHASE_FAILED) == 0) {
        next_load = NEVER;
        health_clear(porter->load.health);
    }
    if (MIN(next_check, next_load) == NEVER)
        atomic_store(&porter->hurried, false);
    porter->checks = next_check < next_load;
    return MIN(next_check, next_load);
}

static void *check_keys(void *argument)
{
    struct porter *porter = argument;
    const struct load *load = &porter->load;
    struct error error;
    uint64_t start = clock_now();
    uint64_t ordered = atomic_load(&porter->checks_ordered);
    g_autoptr(pg_handle) pg = pg_connect(load->database, PG_MODE_SQL, "load", &error);
    if (pg != NULL &&
        foreign_keys_settle(pg, load->key->cluster, health_subject(porter->keys_health), &error)) {
        health_clear(porter->keys_health);
        counter_set(&porter->checks_done, ordered);
    } else if (!halt_raised(load->database->halt)) {
        health_set(porter->keys_health, &error);
        porter->next_check =
            clock_now() + MAX(RETRY_SPAN_LIMIT, RECHECK_COST_FACTOR * (clock_now() - start));
    }
    atomic_store(&porter->ended, true);
    waker_wake(load->owner);
    return NULL;
}

static void *run_round(void *argument)
{
    struct porter *porter = argument;
    struct error error;
    uint64_t start = clock_now();
    uint64_t received = gauge_received(&porter->counters.gauge);
    bool done = load_round(&porter->load, &error);
    uint64_t end = clock_now();
    bool copied = gauge_received(&porter->counters.gauge) != received;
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
                        uint64_t received, struct schema_standing schema)
{
    porter->load.schema = schema;
    porter->busy = true;
    porter->received = porter->checks ? UINT64_MAX : received;
    porter->load.terms = *terms;
    porter->load.epoch = epoch;
    porter->load.hurried = atomic_exchange(&porter->hurried, false);
    counter_set(&porter->counters.snapshot, 0);
    thread_start(&porter->thread, "load", porter->checks ? check_keys : run_round, porter);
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
    porter->commits_seen = atomic_load(&porter->counters.commits);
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

void porter_report_problems(const struct porter *porter, json_t *problems)
{
    report_problem(problems, porter->load.health);
    report_problem(problems, porter->keys_health);
}

uint64_t porter_count_loads(const struct porter *porter)
{
    return atomic_load(&porter->counters.hauls);
}

struct gauge *porter_gauge(struct porter *porter)
{
    return &porter->counters.gauge;
}
