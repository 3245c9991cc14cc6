/* Capture and the server's own decoder take turns at the same backlog. Each is timed from its
 * start, so connecting counts. */
#include <unistd.h>

#include "dataplane/base/lsn.h"
#include "dataplane/runtime/memory.h"
#include "perf/parts/bank.h"
#include "perf/parts/parts.h"
#include "tests/support/scratch.h"
#include "tests/support/sql.h"

enum {
    FULL_BACKLOG = 200000,
    QUICK_BACKLOG = 10000,
    GOAL = 8,
    ALLOCATION_GOAL = 20 /* In 1,000 rows: a few for each message, and none for a row. */
};

struct race {
    struct bank *bank;
    double rows;  /* Of each backlog. */
    uint64_t end; /* Of the latest. */
    struct tally decoded;
    struct samples our_rates;
    struct samples their_rates;
    struct samples costs;
    struct samples allocations;
};

static void take_our_turn(struct race *race)
{
    struct capture_cost cost = bank_capture(race->bank, race->end);
    samples_add(&race->our_rates, race->rows / cost.seconds);
    samples_add(&race->costs, cost.processor_seconds * 1e9 / race->rows);
    samples_add(&race->allocations, (double)cost.allocations * 1000 / race->rows);
    report_progress("  capture  %6.2f s", cost.seconds);
}

static void take_their_turn(struct race *race)
{
    const char *address = race->bank->database.connection_string;
    const char *path = scratch_path("decoded");
    struct lsn_text end = lsn_text(race->end);
    g_autoptr(GTimer) timer = g_timer_new();
    child_check(.arguments = STRINGS(server_program(race->bank->server, "pg_recvlogical"),
                                     "--start", "--no-loop", "--slot=decoder", "--dbname", address,
                                     "--endpos", end.text, "--file", path, "--fsync-interval=0",
                                     "--option=proto_version=1", "--option=binary=true",
                                     "--option=publication_names=everything"));
    double seconds = g_timer_elapsed(timer, NULL);
    samples_add(&race->their_rates, race->rows / seconds);
    report_progress("  pgoutput %6.2f s", seconds);
    tally_pgoutput(&race->decoded, path);
    tally_verify("pgoutput", race->decoded, tally_of_database(address));
    unlink(path);
}

static void add_figures(struct report *report, const struct race *race)
{
    struct figure ours = median_figure(&race->our_rates, "rows/s", 0);
    struct figure theirs = median_figure(&race->their_rates, "rows/s", 0);
    struct figure ratio = {.unit = "x", .decimals = 1, .value = ours.value / theirs.value};
    report_add(report, ours, "capture alone: Tailrace");
    report_add(report, theirs, "capture alone: pgoutput");
    report_add(report, with_goal(ratio, GOAL_OVER, GOAL), "capture alone: ratio");
    report_add(report, median_figure(&race->costs, "ns", 0), "capture alone: processor time a row");
    report_add(
        report,
        with_goal(median_figure(&race->allocations, "calls", 1), GOAL_UNDER, ALLOCATION_GOAL),
        "capture alone: allocations in 1,000 rows");
}

void benchmark_capture(const struct run *run)
{
    static void (*const turns[])(struct race *) = {take_our_turn, take_their_turn};
    unsigned size = run->quick ? QUICK_BACKLOG : FULL_BACKLOG;
    report_progress("capture alone: tpcb (%u)", size);
    memory_keep_freed();
    struct race race = {.bank = bank_new(run->version, size), .rows = (double)size * TPCB_ROWS};
    const char *address = race.bank->database.connection_string;
    sql_run(address, "CREATE PUBLICATION everything FOR ALL TABLES");
    for (unsigned round = 0; round < run->rounds; round++) {
        /* An old slot would read the backlog before this one again. */
        sql_run(address, "SELECT pg_create_logical_replication_slot('decoder', 'pgoutput')");
        race.end = bank_write(race.bank, size);
        turns[round % 2](&race);
        turns[1 - round % 2](&race);
        sql_await(address, "SELECT NOT active FROM pg_replication_slots WHERE plugin = 'pgoutput'");
        sql_run(address, "SELECT pg_drop_replication_slot('decoder')");
    }
    add_figures(run->report, &race);
    bank_free(race.bank);
}
