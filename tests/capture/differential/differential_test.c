/* A random workload, decoded from the WAL and by the server's pgoutput, gives the same changes. */
#include "tests/capture/differential/captured.h"
#include "tests/capture/differential/expected.h"
#include "tests/capture/differential/workload.h"

enum {
    MOST_ROUNDS = 60,
    FEWEST_ROWS_A_ROUND = 150,
    /* At least this many rows are compared for each that a reload excuses. */
    COMPARED_TO_LEFT_OUT = 5,
};

/* Autovacuum would take locks, and change plans, at moments that no seed decides. */
static struct server *random_server(int version, GRand *random)
{
    const char *images =
        g_rand_int_range(random, 0, 8) == 0 ? "full_page_writes = off" : "full_page_writes = on";
    const char *hints = g_rand_boolean(random) ? "wal_log_hints = on" : "wal_log_hints = off";
    const char *segments = g_rand_boolean(random) ? "--wal-segsize=1" : "--wal-segsize=16";
    return server_new(.version = version, .initdb_options = STRINGS(segments),
                      .settings = STRINGS("autovacuum = off", "max_wal_size = 1GB", images, hints));
}

static void compare_round(struct rig *rig, uint64_t *through, struct expected *expected,
                          struct tally *tally)
{
    struct transcript *ours = transcript_new();
    struct transcript *theirs = transcript_new();
    captured_read(rig, through, ours, tally);
    expected_read(expected, theirs);
    transcript_assert_equal(ours, theirs);
    transcript_free(ours);
    transcript_free(theirs);
}

/* Whatever the seed, a run goes on until every kind of event has taken place. A light one stops
 * after the round in which the server crashes. */
static bool is_enough(size_t rounds, const struct tally *tally)
{
    if (test_light())
        return rounds == 2;
    return rounds >= (test_full() ? 20 : 5) && tally_missing(tally) == NULL;
}

static void compare(int version)
{
    require_postgresql(version);
    fprintf(stderr, "seed %u on PostgreSQL %d\n", test_seed(), version);
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed());
    struct tally *tally = tally_new();
    struct server *server = random_server(version, random);
    struct rig *rig = rig_new(server, "public.*");
    struct workload *workload = workload_new(rig, random, tally);
    struct expected *expected = expected_new(rig->source, tally);
    rig_start(rig);
    uint64_t through = 0;
    size_t rounds = 0;
    for (; !is_enough(rounds, tally); rounds++) {
        cr_assert_lt(rounds, MOST_ROUNDS, "never took place: %s", tally_missing(tally));
        workload_run_round(workload);
        compare_round(rig, &through, expected, tally);
    }
    g_autofree char *run = g_strdup_printf("runs on PostgreSQL %d", version);
    tally_add(tally, run, 1);
    tally_add(tally, "rounds", rounds);
    tally_print(tally);
    size_t compared = tally_count(tally, ROWS_COMPARED);
    cr_assert_geq(compared, rounds * FEWEST_ROWS_A_ROUND);
    cr_assert_geq(compared, tally_count(tally, ROWS_LEFT_OUT) * COMPARED_TO_LEFT_OUT);
    expected_free(expected);
    workload_free(workload);
    rig_free(rig);
    server_stop_immediately(server);
    tally_free(tally);
}

Test(differential, capture_equals_pgoutput)
{
    const unsigned count = SERVER_NEWEST_VERSION - SERVER_OLDEST_VERSION + 1;
    for (unsigned step = 0; step < (test_full() ? count : 1); step++)
        compare(SERVER_OLDEST_VERSION + (int)((test_seed() + step + 2) % count));
}
