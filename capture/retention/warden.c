#include "capture/retention/warden.h"

#include "capture/changeover.h"
#include "capture/retention/forfeit.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"
#include "dataplane/runtime/thread.h"

#define LOOK_INTERVAL (500 * MILLISECOND)
/* While capture is held up and the WAL stands still. */
#define SLOW_LOOK_INTERVAL (3 * SECOND)

enum {
    STILL_LOOKS = 4, /* With nothing moving, before it lets go of its connection. */
    STUCK_LOOKS = 6, /* In a row, before a problem is taken to last. */
    NAMES_SHOWN = 12,
};

struct warden {
    struct engine_context context;
    struct shedder *shedder;
    struct thread thread;
    pthread_mutex_t lock;
    struct retention report;

    struct pg *pg;
    uint64_t heard; /* Capture's flush position at the last look. */
    uint64_t looked_at;
    unsigned still_looks;
    uint64_t current; /* The server's position, and the slot's. */
    uint64_t held;
    uint64_t least_retained;
    uint32_t suspect; /* The transaction that held the slot at the last look. */
    unsigned stuck_looks;
    bool forfeited;
    struct error cause; /* Of that. */
};

/* A logical slot does not say which transaction it waits for, but it can pass none that is open. */
static const char holder_sql[] =
    "SELECT x, who || coalesce(', open for ' || date_trunc('second', now() - since), '') FROM ("
    " SELECT backend_xid x, ' of process ' || pid"
    "  || coalesce(' (' || nullif(application_name, '') || ')', '') who, xact_start since"
    " FROM pg_stat_activity WHERE backend_xid IS NOT NULL UNION ALL"
    " SELECT transaction, ', prepared as ' || quote_literal(gid), prepared FROM pg_prepared_xacts"
    ") open WHERE $1 IN ('0', x::text) ORDER BY age(x) DESC LIMIT 1";

/* Only one that lasts from look to look is worth naming. */
static bool name_holder(struct warden *warden, struct retention *report, struct error *error)
{
    uint32_t xid = (uint32_t)counter_read(&warden->context.counters->holder);
    g_autoptr(PGresult) found = NULL;
    if (xid != 0 || warden->context.options->plan->source == LOG_SOURCE_PGOUTPUT) {
        g_autofree char *text = g_strdup_printf("%u", xid);
        if ((found = pg_query(warden->pg, holder_sql, PG_ARGUMENTS(text), error)) == NULL)
            return false;
    }
    bool known = PQntuples(found) > 0;
    xid = known ? (uint32_t)pg_number(found, 0, 0) : xid;
    if (xid != 0 && xid == warden->suspect) {
        g_autofree char *who = g_utf8_make_valid(known ? PQgetvalue(found, 0, 1) : "", -1);
        report->transaction = xid;
        g_snprintf(report->holder, sizeof report->holder, "transaction %u%s", xid, who);
    }
    warden->suspect = xid;
    return true;
}

static bool measure(struct warden *warden, struct error *error)
{
    g_autoptr(PGresult) slot =
        pg_query(warden->pg,
                 "SELECT pg_current_wal_flush_lsn(), restart_lsn FROM pg_replication_slots"
                 " WHERE slot_name = $1 AND restart_lsn IS NOT NULL",
                 PG_ARGUMENTS(warden->context.options->plan->slot), error);
    if (slot == NULL)
        return false;
    bool exists = PQntuples(slot) > 0;
    uint64_t current = exists ? lsn_parse(PQgetvalue(slot, 0, 0)) : 0;
    uint64_t held = exists ? MIN(lsn_parse(PQgetvalue(slot, 0, 1)), current) : 0;
    bool moved = current != warden->current || held != warden->held;
    warden->still_looks = moved ? 0 : warden->still_looks + 1;
    warden->current = current;
    warden->held = held;
    warden->least_retained = MIN(warden->least_retained, current - held);
    return true;
}

/* A load bounds its own slot, so this is only for the report. */
static bool add_load_slots(struct warden *warden, struct retention *report, struct error *error)
{
    g_autofree char *oldest =
        pg_value(warden->pg,
                 "SELECT min(restart_lsn) FROM pg_replication_slots WHERE temporary"
                 " AND slot_name LIKE 'tailrace\\_load\\_%' AND database = current_database()",
                 NULL, error);
    uint64_t held = oldest != NULL ? lsn_parse(oldest) : 0;
    if (held != 0 && held < warden->held) {
        report->bytes = warden->current - held;
        report->transaction = 0;
        g_strlcpy(report->holder, "a load that waits for its snapshot", sizeof report->holder);
    }
    return oldest != NULL;
}

static bool is_stuck(const struct warden *warden)
{
    enum error_kind kind = problems_from(warden->context.problems, PROBLEM_OF_STAGE).kind;
    /* A first start may wait for any length of time, and has nothing to lose yet. */
    return warden->forfeited || kind == ERROR_OPERATOR ||
           (kind != ERROR_NONE && counter_read(&warden->context.counters->ready) != 0);
}

/* A node that starts behind the limit is left to catch up, for as long as it loses no ground. */
static bool is_over_limit(const struct warden *warden)
{
    uint64_t limit = warden->context.options->retained_limit;
    uint64_t retained = warden->current - warden->held;
    return limit != 0 && retained > limit && retained - warden->least_retained > limit / 10;
}

/* An open transaction is the engine's own matter. */
static bool enforce_limit(struct warden *warden, struct error *error)
{
    const struct capture_options *options = warden->context.options;
    uint64_t spared_from = warden->current - options->retained_limit / 2;
    warden->stuck_looks = is_stuck(warden) ? warden->stuck_looks + 1 : 0;
    if (!is_over_limit(warden) || counter_read(&warden->context.counters->read) >= spared_from)
        return true;
    if (warden->stuck_looks >= STUCK_LOOKS) {
        if (!warden->forfeited)
            warden->cause = problems_from(warden->context.problems, PROBLEM_OF_STAGE);
        warden->forfeited = true;
        return forfeit_log(warden->pg, options, warden->shedder, error) ||
               fail_within(error, "cannot keep to max_retained_wal");
    }
    if (shedder_is_blocking(warden->shedder))
        shedder_drop_until(warden->shedder, spared_from);
    return true;
}

static bool look(struct warden *warden, struct error *error)
{
    struct retention report = {0};
    warden->looked_at = clock_now();
    if (warden->pg == NULL)
        warden->pg = pg_connect(warden->context.options->database, PG_MODE_SQL, "warden", error);
    if (warden->pg == NULL || !measure(warden, error) || !name_holder(warden, &report, error))
        return false;
    changeover_sweep(warden->context.options->database);
    report.bytes = warden->current - warden->held;
    if (!add_load_slots(warden, &report, error))
        return false;
    if (is_stuck(warden) || shedder_is_blocking(warden->shedder))
        g_strlcpy(report.holder,
                  is_stuck(warden)                     ? "capture's problem"
                  : shedder_is_paused(warden->shedder) ? "the pause"
                                                       : "the full send queue",
                  sizeof report.holder);
    pthread_mutex_lock(&warden->lock);
    warden->report = report;
    pthread_mutex_unlock(&warden->lock);
    return enforce_limit(warden, error);
}

/* A capture that is held up may hear nothing from the source. */
static bool should_look(struct warden *warden)
{
    uint64_t heard = counter_read(&warden->context.counters->flushed);
    if (heard != warden->heard)
        warden->still_looks = 0;
    warden->heard = heard;
    if (warden->still_looks < STILL_LOOKS + (is_over_limit(warden) ? STUCK_LOOKS : 0))
        return true;
    g_clear_pointer(&warden->pg, pg_close);
    bool lagging = warden->report.holder[0] != '\0' || is_stuck(warden) ||
                   shedder_is_blocking(warden->shedder) ||
                   counter_read(&warden->context.counters->ready) == 0;
    return lagging && clock_now() - warden->looked_at >= SLOW_LOOK_INTERVAL;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static char *list_names(const GPtrArray *tables)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (unsigned index = 0; index < tables->len; index++) {
        const struct table *table = tables->pdata[index];
        if (table_stands_for_all(table))
            return g_strdup("all of them");
        g_ptr_array_add(names, qualified_name_text(table->shape.name));
    }
    g_ptr_array_sort(names, compare_names);
    GString *text = g_string_new(NULL);
    unsigned count = 0;
    for (unsigned index = 0; index < names->len; index++) {
        bool repeated = index > 0 && strcmp(names->pdata[index], names->pdata[index - 1]) == 0;
        if (!repeated && count++ < NAMES_SHOWN)
            g_string_append_printf(text, "%s%s", index > 0 ? ", " : "",
                                   (char *)names->pdata[index]);
    }
    if (count > NAMES_SHOWN)
        g_string_append_printf(text, " and %u more", count - NAMES_SHOWN);
    return g_string_free(text, FALSE);
}

/* False if there is no loss to tell of. */
static bool describe_loss(struct warden *warden, struct error *loss)
{
    g_autoptr(GPtrArray) tables = shedder_debt(warden->shedder);
    g_autofree char *names = list_names(tables);
    if (warden->forfeited)
        fail(loss, ERROR_OPERATOR,
             "while capture could not go on, the source's retained WAL passed max_retained_wal, so "
             "the slot was advanced; restart this node once the cause is mended, and all of its "
             "tables will be reloaded. The cause: %s",
             warden->cause.text);
    else if (tables->len > 0)
        fail(loss, ERROR_UNAVAILABLE,
             "the source's retained WAL passed max_retained_wal, so the slot was advanced; these "
             "tables lost changes, and will be reloaded when the targets have made room in the "
             "send queue: %s",
             names);
    return warden->forfeited || tables->len > 0;
}

/* That the source is away is for the engine to say. */
static void work(struct warden *warden)
{
    struct error error;
    bool failed = !shedder_save(warden->shedder, &error);
    if (!failed && should_look(warden) && !look(warden, &error)) {
        g_clear_pointer(&warden->pg, pg_close);
        warden->still_looks++;
        failed = error.kind == ERROR_OPERATOR && warden->forfeited;
    }
    problems_set(warden->context.problems, PROBLEM_OF_WARDEN,
                 failed || describe_loss(warden, &error) ? &error : NULL);
}

static void *run(void *argument)
{
    struct warden *warden = argument;
    while (halt_pause(warden->context.options->database->halt, LOOK_INTERVAL))
        work(warden);
    pg_close(warden->pg);
    return NULL;
}

struct warden *warden_new(const struct engine_context *context, struct shedder *shedder)
{
    struct warden *warden = g_new0(struct warden, 1);
    warden->context = *context;
    warden->shedder = shedder;
    warden->least_retained = UINT64_MAX;
    pthread_mutex_init(&warden->lock, NULL);
    return warden;
}

void warden_start(struct warden *warden)
{
    thread_start(&warden->thread, "capture warden", run, warden);
}

void warden_free(struct warden *warden)
{
    thread_join(&warden->thread);
    pthread_mutex_destroy(&warden->lock);
    g_free(warden);
}

struct retention warden_report(struct warden *warden)
{
    pthread_mutex_lock(&warden->lock);
    struct retention report = warden->report;
    pthread_mutex_unlock(&warden->lock);
    return report;
}
