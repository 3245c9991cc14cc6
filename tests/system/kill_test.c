/* pgbench runs while the nodes and the servers are killed, and the target is watched throughout. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "tests/system/shop.h"

enum victim {
    CAPTURE_NODE,
    APPLY_NODE,
    SOURCE_SERVER,
    TARGET_SERVER,
    VICTIM_COUNT
};

enum {
    SUMS_BETWEEN_KILLS = 3,
    SAMPLE_PAUSE_MICROSECONDS = 40000
};

struct bank {
    struct server *source_server, *target_server;
    const char *source, *target;
    struct cluster *cluster;
    struct child *pgbench;
    GRand *random;

    pthread_t sampler;
    atomic_bool done;
    atomic_uint sums; /* Samples whose sum differed from the one before. */
};

/* One statement sees one snapshot. */
static const char balances_sql[] =
    "SELECT a, a = b AND b = t AND t = h, concat_ws(' ', a, b, t, h) FROM"
    " (SELECT coalesce(sum(abalance), 0) a FROM pgbench_accounts) a,"
    " (SELECT coalesce(sum(bbalance), 0) b FROM pgbench_branches) b,"
    " (SELECT coalesce(sum(tbalance), 0) t FROM pgbench_tellers) t,"
    " (SELECT coalesce(sum(delta), 0) h FROM pgbench_history) h";

static void *sample(void *argument)
{
    struct bank *bank = argument;
    PGconn *session = sql_connect(bank->target);
    char last[32] = "0";
    while (!atomic_load(&bank->done)) {
        PGresult *result = PQexec(session, balances_sql);
        if (PQntuples(result) == 1 && PQgetvalue(result, 0, 1)[0] != 't')
            test_abort("the target's balances disagree: %s", PQgetvalue(result, 0, 2));
        if (PQntuples(result) == 1 && !g_str_equal(last, PQgetvalue(result, 0, 0))) {
            g_strlcpy(last, PQgetvalue(result, 0, 0), sizeof last);
            atomic_fetch_add(&bank->sums, 1);
        }
        PQclear(result);
        g_usleep(SAMPLE_PAUSE_MICROSECONDS);
        if (PQstatus(session) != CONNECTION_OK)
            PQreset(session);
    }
    PQfinish(session);
    return NULL;
}

static void await_new_sums(struct bank *bank)
{
    unsigned wanted = atomic_load(&bank->sums) + SUMS_BETWEEN_KILLS;
    for (int step = 0; atomic_load(&bank->sums) < wanted; step++) {
        if (step == TEST_PATIENCE_SECONDS * 100) {
            cluster_show_logs(bank->cluster);
            test_abort("the target stands still; pgbench says: %s", child_errors(bank->pgbench));
        }
        g_usleep(10000);
    }
}

static void start_pgbench(struct bank *bank)
{
    const char *seed = text_of("--random-seed=%u", g_rand_int(bank->random));
    bank->pgbench = child_start(.arguments = STRINGS(server_program(bank->source_server, "pgbench"),
                                                     "--no-vacuum", "--client=3", "--rate=400",
                                                     "--time=3600", seed, bank->source));
}

static void open_bank(struct bank *bank, enum layout layout, int version)
{
    require_postgresql(version);
    bank->random = g_rand_new_with_seed(test_seed() + (guint32)version * 4 + layout);
    bank->source_server = server_new(.version = version);
    bank->target_server = server_new();
    bank->source = server_create_database(bank->source_server, "bank");
    bank->target = server_create_database(bank->target_server, "bank");
    const char *pgbench = server_program(bank->source_server, "pgbench");
    child_check(.arguments = STRINGS(pgbench, "--initialize", "--quiet", bank->source));
    child_check(.arguments = STRINGS(pgbench, "--initialize", "--init-steps=dtp", bank->target));
    bank->cluster = cluster_new(layout, bank->source, bank->target);
    start_pgbench(bank);
    cr_assert_eq(pthread_create(&bank->sampler, NULL, sample, bank), 0);
}

static void close_bank(struct bank *bank, unsigned sums_at_least)
{
    child_kill(bank->pgbench);
    sql_await(bank->source,
              "SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'");
    cluster_finish(bank->cluster);
    atomic_store(&bank->done, true);
    pthread_join(bank->sampler, NULL);
    cr_assert_geq(atomic_load(&bank->sums), sums_at_least);
    assert_value(bank->target, "t", "SELECT count(*) >= %u FROM pgbench_history", sums_at_least);
    assert_value(bank->target, "0", "SELECT count(*) FROM tailrace.exceptions");
    g_rand_free(bank->random);
}

static void pause_up_to(struct bank *bank, int milliseconds)
{
    g_usleep((gulong)g_rand_int_range(bank->random, 0, milliseconds * 1000));
}

static void kill_and_revive(struct bank *bank, enum victim victim)
{
    fprintf(stderr, "killing victim %d\n", victim);
    if (victim == CAPTURE_NODE || victim == APPLY_NODE) {
        struct cluster_node *node = &bank->cluster->nodes[victim];
        cluster_kill(bank->cluster, node);
        pause_up_to(bank, 200);
        cluster_start(bank->cluster, node);
        return;
    }
    struct server *server = victim == SOURCE_SERVER ? bank->source_server : bank->target_server;
    if (g_rand_boolean(bank->random))
        server_kill(server);
    else
        server_stop_immediately(server);
    pause_up_to(bank, 200);
    server_start(server);
    if (victim == SOURCE_SERVER) {
        child_kill(bank->pgbench);
        start_pgbench(bank);
    }
}

static void shuffle_victims(struct bank *bank, enum victim order[VICTIM_COUNT])
{
    for (int index = 0; index < VICTIM_COUNT; index++) {
        int place = g_rand_int_range(bank->random, 0, index + 1);
        order[index] = place < index ? order[place] : (enum victim)index;
        order[place] = (enum victim)index;
    }
}

/* Holds whoever writes one early account on the target, until a pass is issued to its process or
 * to all (0). It is an index, since a trigger would change how the table is applied. */
static void build_gate(struct bank *bank)
{
    sql_run(
        bank->target,
        "CREATE SCHEMA gate; CREATE TABLE gate.passes (pid int);"
        "CREATE FUNCTION gate.queue() RETURNS int LANGUAGE plpgsql AS $$ BEGIN"
        " WHILE NOT EXISTS (SELECT FROM gate.passes WHERE pid IN (0, pg_backend_pid()))"
        " LOOP PERFORM pg_sleep(0.02); END LOOP; RETURN 0; END $$;"
        "CREATE FUNCTION gate.enter(int) RETURNS int IMMUTABLE LANGUAGE plpgsql"
        " AS 'BEGIN RETURN gate.queue(); END';"
        "CREATE INDEX ON pgbench_accounts (gate.enter(aid)) WHERE aid BETWEEN %1$d AND %1$d + 99",
        g_rand_int_range(bank->random, 1, 5000));
}

/* Loaded after the accounts, and more than the link can hold, or a held load could have all of its
 * rows on the way, and outlive its source. */
static void add_ballast(const struct bank *bank)
{
    sql_run(bank->target, "CREATE TABLE weights (id int PRIMARY KEY, mass text COMPRESSION lz4)");
    sql_run(bank->source,
            "CREATE TABLE weights (id int PRIMARY KEY, mass text COMPRESSION lz4);"
            "INSERT INTO weights SELECT generate_series(1, 24), repeat('w', 1000000)");
}

static const char *await_load_at_gate(const struct bank *bank)
{
    for (int step = 0; step < TEST_PATIENCE_SECONDS * 20; step++) {
        const char *pid = sql_value(
            bank->target, "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
                          " AND query LIKE 'COPY%%' AND pid NOT IN (SELECT pid FROM gate.passes)");
        if (pid[0] != '\0')
            return pid;
        if (atomic_load(&bank->sums) > 0)
            break;
        g_usleep(50000);
    }
    cluster_show_logs(bank->cluster);
    test_abort("no new load reached the gate");
}

/* That a load was interrupted shows in another arriving at the gate, with nothing committed. */
static void interrupt_loads(struct bank *bank)
{
    enum victim order[VICTIM_COUNT];
    shuffle_victims(bank, order);
    const char *loader = await_load_at_gate(bank);
    for (int index = 0; index < VICTIM_COUNT; index++) {
        kill_and_revive(bank, order[index]);
        sql_run(bank->target, "INSERT INTO gate.passes VALUES (%s)", loader);
        loader = await_load_at_gate(bank);
        assert_value(bank->target, "0", "SELECT count(*) FROM pgbench_accounts");
    }
    sql_run(bank->target, "INSERT INTO gate.passes VALUES (0)");
}

/* Some kills come in the flow, and some while the last is still being recovered from. */
static void run_kills(enum layout layout, int version)
{
    struct bank bank = {0};
    open_bank(&bank, layout, version);
    add_ballast(&bank);
    build_gate(&bank);
    cluster_start(bank.cluster, NULL);
    interrupt_loads(&bank);
    unsigned rounds = test_full() ? 10 : test_light() ? 1 : 2;
    for (unsigned round = 0; round < rounds; round++) {
        enum victim order[VICTIM_COUNT];
        shuffle_victims(&bank, order);
        for (int index = 0; index < VICTIM_COUNT; index++) {
            await_new_sums(&bank);
            pause_up_to(&bank, 300);
            kill_and_revive(&bank, order[index]);
        }
        pause_up_to(&bank, 300);
        kill_and_revive(&bank, order[0]);
    }
    await_new_sums(&bank);
    close_bank(&bank, rounds * VICTIM_COUNT * SUMS_BETWEEN_KILLS);
}

/* Each layout takes one of the two versions, and under --full the other too. */
static void run_kills_on_versions(enum layout layout)
{
    bool newest = (test_seed() + layout) % 2 == 0;
    run_kills(layout, newest ? 18 : 15);
    if (test_full())
        run_kills(layout, newest ? 15 : 18);
}

Test(kill, over_sockets)
{
    run_kills_on_versions(OVER_SOCKETS);
}

Test(kill, over_memif)
{
    run_kills_on_versions(OVER_MEMIF);
}

Test(kill, under_pgoutput)
{
    struct bank bank = {0};
    open_bank(&bank, OVER_SOCKETS, test_seed() % 2 == 0 ? 18 : 15);
    EAST(bank.cluster)->settings = "log = pgoutput";
    cluster_write(bank.cluster);
    cluster_start(bank.cluster, NULL);
    unsigned kills = test_full() ? 40 : test_light() ? 2 : VICTIM_COUNT + 1;
    for (unsigned index = 0; index < kills; index++) {
        await_new_sums(&bank);
        pause_up_to(&bank, 300);
        kill_and_revive(&bank, index * 2 % 5 % VICTIM_COUNT);
    }
    await_new_sums(&bank);
    close_bank(&bank, kills * SUMS_BETWEEN_KILLS);
}

static void wake_until_it_notices(struct child *frozen)
{
    size_t logged = strlen(child_errors(frozen));
    child_signal(frozen, SIGCONT);
    for (int step = 0; strstr(child_errors(frozen) + logged, "warning west apply") == NULL;
         step++) {
        cr_assert_lt(step, TEST_PATIENCE_SECONDS * 10, "it never finds that it was replaced");
        g_usleep(100000);
    }
}

/* A lock holds the apply process's transaction open, so it is frozen with work in hand. */
Test(kill, a_frozen_apply_is_replaced_and_doubles_nothing)
{
    struct bank bank = {0};
    open_bank(&bank, OVER_SOCKETS, 15);
    struct cluster *cluster = bank.cluster;
    cluster_start(cluster, NULL);
    await_new_sums(&bank);
    PGconn *holder = sql_connect(bank.target);
    sql_session_run(holder, "BEGIN; LOCK pgbench_history IN SHARE MODE");
    sql_await(bank.target, "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted");
    struct child *frozen = g_steal_pointer(&WEST(cluster)->process);
    child_signal(frozen, SIGSTOP);
    PQfinish(holder);

    WEST(cluster)->data_dir = scratch_path("successor");
    WEST(cluster)->port = cluster_free_port();
    cluster_write(cluster);
    cluster_start(cluster, WEST(cluster));
    cluster_wait(cluster);
    await_new_sums(&bank);

    wake_until_it_notices(frozen);
    await_new_sums(&bank);
    await_new_sums(&bank);
    child_signal(frozen, SIGTERM);
    cluster_collect(cluster, frozen, 0);
    await_new_sums(&bank);
    close_bank(&bank, 4 * SUMS_BETWEEN_KILLS);
}
