#include "perf/harness/probes.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "perf/harness/samples.h"
#include "tests/support/settings.h"
#include "tests/support/sql.h"

enum {
    WRITERS = 8,
    LONGEST_PAUSE_MICROSECONDS = 4000,
    PATIENCE_SECONDS = 300
};

struct probing {
    PGconn *listener;
    PGconn *writers[WRITERS];
    bool busy[WRITERS];
    GRand *random;
    GTimer *timer;
    unsigned long first_id;
    GArray *starts; /* Of each probe that was sent. */
    GArray *delays; /* Of each that has arrived. */
};

void probes_prepare(const struct database *target)
{
    sql_run(target->address,
            "ALTER TABLE probes ADD CHECK (pg_notify('probes', id::text) IS NOT NULL)");
}

static double now(const struct probing *probing)
{
    return g_timer_elapsed(probing->timer, NULL);
}

static void send_probe(struct probing *probing, unsigned writer, double start)
{
    char id[24];
    g_snprintf(id, sizeof id, "%lu", probing->first_id + probing->starts->len);
    g_array_append_val(probing->starts, start);
    probing->busy[writer] = true;
    if (!PQsendQueryPrepared(probing->writers[writer], "probe", 1, STRINGS(id), NULL, NULL, 0))
        test_abort("cannot send a probe: %s", PQerrorMessage(probing->writers[writer]));
}

static void take_arrivals(struct probing *probing)
{
    if (!PQconsumeInput(probing->listener))
        test_abort("cannot listen: %s", PQerrorMessage(probing->listener));
    double arrival = now(probing);
    for (PGnotify *notice; (notice = PQnotifies(probing->listener)) != NULL; PQfreemem(notice)) {
        unsigned long index = strtoul(notice->extra, NULL, 10) - probing->first_id;
        if (index >= probing->starts->len)
            test_abort("probe %s arrived, but was not sent in this turn", notice->extra);
        double delay = arrival - g_array_index(probing->starts, double, index);
        g_array_append_val(probing->delays, delay);
    }
}

static void take_answer(struct probing *probing, unsigned writer)
{
    PGconn *session = probing->writers[writer];
    PQconsumeInput(session);
    while (probing->busy[writer] && !PQisBusy(session)) {
        PGresult *result = PQgetResult(session);
        if (result != NULL && PQresultStatus(result) != PGRES_COMMAND_OK)
            test_abort("a probe failed: %s", PQerrorMessage(session));
        probing->busy[writer] = result != NULL;
        PQclear(result);
    }
}

/* Sleeps until a server speaks, or for that long. Returns whether one spoke. */
static bool listen_for(struct probing *probing, double seconds)
{
    struct pollfd sockets[WRITERS + 1] = {[WRITERS] = {PQsocket(probing->listener), POLLIN, 0}};
    for (unsigned writer = 0; writer < WRITERS; writer++)
        sockets[writer] = (struct pollfd){PQsocket(probing->writers[writer]), POLLIN, 0};
    struct timespec span = {(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)};
    if (ppoll(sockets, G_N_ELEMENTS(sockets), &span, NULL) == 0)
        return false;
    if (sockets[WRITERS].revents != 0)
        take_arrivals(probing);
    for (unsigned writer = 0; writer < WRITERS; writer++) {
        if (sockets[writer].revents != 0)
            take_answer(probing, writer);
    }
    return true;
}

static void await_word(struct probing *probing)
{
    if (!listen_for(probing, PATIENCE_SECONDS))
        test_abort("a probe never arrived; TAILRACE_TEST_KEEP=1 keeps the logs");
}

static void await_all(struct probing *probing)
{
    for (unsigned writer = 0; writer < WRITERS; writer++) {
        while (probing->busy[writer] || probing->delays->len < probing->starts->len)
            await_word(probing);
    }
}

static unsigned await_free_writer(struct probing *probing)
{
    for (;; await_word(probing)) {
        for (unsigned writer = 0; writer < WRITERS; writer++) {
            if (!probing->busy[writer])
                return writer;
        }
    }
}

/* The first commit of each session fills caches all along the way, so it does not count. */
static struct probing begin(const struct database *source, const struct database *target)
{
    const char *first_id =
        sql_value(source->address, "SELECT coalesce(max(id), 0) + 1 FROM probes");
    struct probing probing = {.listener = sql_connect(target->address),
                              .random = g_rand_new_with_seed(test_seed()),
                              .timer = g_timer_new(),
                              .first_id = strtoul(first_id, NULL, 10),
                              .starts = g_array_new(false, false, sizeof(double)),
                              .delays = g_array_new(false, false, sizeof(double))};
    sql_session_run(probing.listener, "LISTEN probes");
    for (unsigned writer = 0; writer < WRITERS; writer++) {
        probing.writers[writer] = sql_connect(source->address);
        sql_session_run(probing.writers[writer],
                        "PREPARE probe(bigint) AS INSERT INTO probes VALUES ($1, now())");
        send_probe(&probing, writer, now(&probing));
    }
    await_all(&probing);
    probing.first_id += WRITERS;
    g_array_set_size(probing.starts, 0);
    g_array_set_size(probing.delays, 0);
    prctl(PR_SET_TIMERSLACK, 1); /* By default a probe would be sent 50 µs late. */
    return probing;
}

static GArray *end(struct probing *probing)
{
    await_all(probing);
    prctl(PR_SET_TIMERSLACK, 0); /* The default, which the next child inherits. */
    const char *visible = sql_session_value(
        probing->listener, "SELECT count(*) FROM probes WHERE id >= %lu", probing->first_id);
    if (strtoul(visible, NULL, 10) != probing->delays->len)
        test_abort("%u probes were announced, but %s are visible", probing->delays->len, visible);
    for (unsigned writer = 0; writer < WRITERS; writer++)
        PQfinish(probing->writers[writer]);
    PQfinish(probing->listener);
    g_rand_free(probing->random);
    g_timer_destroy(probing->timer);
    g_array_unref(probing->starts);
    return probing->delays;
}

GArray *probes_one_at_a_time(const struct database *source, const struct database *target,
                             unsigned count)
{
    struct probing probing = begin(source, target);
    for (unsigned sent = 0; sent < count; sent++) {
        g_usleep((gulong)g_rand_int_range(probing.random, 0, LONGEST_PAUSE_MICROSECONDS));
        send_probe(&probing, 0, now(&probing));
        await_all(&probing);
    }
    return end(&probing);
}

GArray *probes_at_rate(const struct database *source, const struct database *target,
                       unsigned per_second, double seconds)
{
    struct probing probing = begin(source, target);
    double due = now(&probing);
    double deadline = due + seconds;
    while (due < deadline) {
        for (double early; (early = due - now(&probing)) > 0;)
            listen_for(&probing, early);
        send_probe(&probing, await_free_writer(&probing), due);
        due -= log(1 - g_rand_double(probing.random)) / per_second;
    }
    return end(&probing);
}

double probes_percentile(GArray *delays, unsigned percent)
{
    return percentile_of(&g_array_index(delays, double, 0), delays->len, percent);
}
