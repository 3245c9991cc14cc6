/* Catching up across a long path that loses packets. */
#include <errno.h>
#include <glib.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/contenders/backlog.h"
#include "perf/harness/route.h"
#include "tests/support/sql.h"

enum {
    BACKLOG = 100000,
    QUICK_BACKLOG = 1000,
    ONE_WAY_MICROSECONDS = 25000,
    ROUND_TRIPS = 5
};

#define LOSS 0.01

static const struct chart chart = {"distant", "Catching up at a 50 ms round trip with 1% loss",
                                   "built-in logical replication"};

static double time_round_trip(const struct field *field)
{
    const struct site *far = field->contenders[0].target.site;
    site_enter(far);
    PGconn *session = sql_connect(field->source.far_address);
    site_leave(far);
    struct samples milliseconds = {0};
    for (unsigned count = 0; count < ROUND_TRIPS; count++) {
        g_autoptr(GTimer) timer = g_timer_new();
        sql_session_run(session, "SELECT");
        samples_add(&milliseconds, 1000 * g_timer_elapsed(timer, NULL));
    }
    PQfinish(session);
    return samples_median(&milliseconds);
}

static const char congestion_control_path[] = "/proc/sys/net/ipv4/tcp_congestion_control";

/* Under loss, TCP's rate depends on this more than on anything else. It holds for that namespace
 * alone. A kernel may refuse, and the report says what was used. */
static void prefer_bbr(const struct site *site)
{
    site_enter(site);
    g_file_set_contents_full(congestion_control_path, "bbr", -1, G_FILE_SET_CONTENTS_NONE, 0, NULL);
    site_leave(site);
}

static void describe_path(struct report *report, const struct field *field, struct route *route)
{
    g_autofree char *control = NULL;
    site_enter(field->source.site);
    bool known = g_file_get_contents(congestion_control_path, &control, NULL, NULL);
    site_leave(field->source.site);
    struct route_tally tally = route_tally(route);
    report_note(
        report,
        "Distant: the round trip took %.1f ms, and %lu of %lu packets were lost. TCP used %s.",
        time_round_trip(field), tally.dropped, tally.packets,
        known ? g_strstrip(control) : "the kernel's default");
}

void benchmark_distant(const struct run *run)
{
    struct route *route = route_new();
    if (route == NULL) {
        report_note(
            run->report,
            "Distant was not run: it needs network namespaces and /dev/net/tun, and so root (%s).",
            g_strerror(errno));
        return;
    }
    unsigned usual = run->quick ? QUICK_BACKLOG : BACKLOG;
    unsigned size = run->backlog != 0 ? run->backlog : usual;
    g_autofree char *name = g_strdup_printf("50 ms and 1%% loss, tpcb (%u)", size);
    report_progress("distant: %s", name);
    prefer_bbr(route_site(route, 0));
    struct field *field =
        field_new(run, .workload = &tpcb_workload, .size = size, .layout = OVER_SOCKETS,
                  .sites = {route_site(route, 0), route_site(route, 1)});
    route_impair(route, ONE_WAY_MICROSECONDS, LOSS);
    struct samples rates[FIELD_LIMIT] = {0};
    for (unsigned round = 0; round < run->rounds; round++)
        backlog_race(field, size, round, rates);
    backlog_report(run->report, field, name, rates, &chart, 0);
    describe_path(run->report, field, route);
    field_free(field);
    route_free(route);
}
