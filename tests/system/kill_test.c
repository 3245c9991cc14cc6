/* pgbench runs while the nodes and the servers are killed, and the target is watched throughout. */
#include <signal.h>

#include "tests/system/bank.h"

enum victim {
    CAPTURE_NODE,
    APPLY_NODE,
    SOURCE_SERVER,
    TARGET_SERVER,
    VICTIM_COUNT
};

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
        bank_start_pgbench(bank);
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

/* That a load was interrupted shows in another arriving at the gate, with that part still to do. A
 * part that is held there has all its rows, and outlives its source. */
static void interrupt_loads(struct bank *bank)
{
    enum victim order[VICTIM_COUNT];
    shuffle_victims(bank, order);
    const char *loader = await_load_at_gate(bank);
    for (int index = 0; index < VICTIM_COUNT; index++) {
        kill_and_revive(bank, order[index]);
        if (order[index] == APPLY_NODE || order[index] == TARGET_SERVER)
            sql_run(bank->target, "INSERT INTO gate.passes VALUES (%s)", loader);
        loader = await_load_at_gate(bank);
        assert_value(bank->target, "t", "SELECT count(*) < 100000 FROM pgbench_accounts");
    }
    sql_run(bank->target, "INSERT INTO gate.passes VALUES (0)");
}

static bool comes_to_a_line(PGconn *watcher)
{
    for (int step = 0; step < 100; step++) {
        if (sql_session_value(watcher,
                              "SELECT count(*) = 8 AND count(backend_xid) > 1 FROM"
                              " pg_stat_activity WHERE application_name LIKE '%%apply'")[0] == 't')
            return true;
        g_usleep(30000);
    }
    return false;
}

/* Holds the first agent at the branch, until the others stand in line with their early rows
 * written. A replay has none, and must be let through first, with the backlog that the try has
 * added, or that would be replayed in its turn. Closing the session that is returned lets them go.
 */
static PGconn *jam(struct bank *bank)
{
    PGconn *watcher = sql_connect(bank->target);
    for (int tries = 0; tries < 30; tries++) {
        PGconn *holder = sql_connect(bank->target);
        sql_session_run(holder, "BEGIN; SELECT FROM pgbench_branches FOR UPDATE");
        if (comes_to_a_line(watcher)) {
            PQfinish(watcher);
            return holder;
        }
        PQfinish(holder);
        cluster_wait(bank->cluster);
    }
    test_abort("eight agents never stand in line");
}

static bool has_happened(const json_t *status, const char *counter)
{
    return g_ascii_strtoll(report_at(status, text_of("subscriptions/0/%s", counter)), NULL, 10) > 0;
}

static void require_overlaps_yields_and_replays(struct bank *bank)
{
    for (int jams = 0; jams < 50; jams++) {
        fprintf(stderr, "jamming the line\n");
        PQfinish(jam(bank));
        bank_await_new_sums(bank);
        const json_t *status = cluster_await(bank->cluster, "subscriptions/0/state", "replicating");
        if (has_happened(status, "overlaps") && has_happened(status, "yields") &&
            has_happened(status, "replays"))
            return;
    }
    test_abort("not all have happened: %s", cluster_command(bank->cluster, 0, "status", "--json"));
}

/* Some kills come in the flow, some with every agent in line, and some while the last is still
 * being recovered from. */
static void run_kills(enum layout layout, int version)
{
    struct bank bank;
    bank_open(&bank, layout, version);
    build_gate(&bank);
    cluster_start(bank.cluster, NULL);
    interrupt_loads(&bank);
    unsigned rounds = test_full() ? 10 : 1;
    for (unsigned round = 0; round < rounds; round++) {
        enum victim order[VICTIM_COUNT];
        shuffle_victims(&bank, order);
        for (int index = 0; index < VICTIM_COUNT; index++) {
            bank_await_new_sums(&bank);
            PGconn *holder = ((unsigned)index + round) % 2 == 0 ? jam(&bank) : NULL;
            pause_up_to(&bank, holder != NULL ? 10 : 300);
            kill_and_revive(&bank, order[index]);
            PQfinish(holder);
        }
        pause_up_to(&bank, 300);
        kill_and_revive(&bank, order[0]);
    }
    bank_await_new_sums(&bank);
    require_overlaps_yields_and_replays(&bank);
    bank_close(&bank, rounds * VICTIM_COUNT * SUMS_BETWEEN_KILLS);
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
    struct bank bank;
    bank_open(&bank, OVER_SOCKETS, test_seed() % 2 == 0 ? 18 : 15);
    EAST(bank.cluster)->settings = "log = pgoutput";
    cluster_write(bank.cluster);
    cluster_start(bank.cluster, NULL);
    unsigned kills = test_full() ? 40 : test_light() ? 2 : VICTIM_COUNT + 1;
    for (unsigned index = 0; index < kills; index++) {
        bank_await_new_sums(&bank);
        pause_up_to(&bank, 300);
        kill_and_revive(&bank, index * 2 % 5 % VICTIM_COUNT);
    }
    bank_await_new_sums(&bank);
    bank_close(&bank, kills * SUMS_BETWEEN_KILLS);
}

static void wake_until_it_notices(struct child *frozen)
{
    size_t logged = strlen(child_errors(frozen));
    child_signal(frozen, SIGCONT);
    for (int step = 0; strstr(child_errors(frozen) + logged, "stop one of the two") == NULL;
         step++) {
        cr_assert_lt(step, TEST_PATIENCE_SECONDS * 10, "it never finds that it was replaced");
        g_usleep(100000);
    }
}

/* A lock holds the apply process's transaction open, so it is frozen with work in hand. */
Test(kill, a_frozen_apply_is_replaced_and_doubles_nothing)
{
    struct bank bank;
    bank_open(&bank, OVER_SOCKETS, 15);
    struct cluster *cluster = bank.cluster;
    cluster_start(cluster, NULL);
    bank_await_new_sums(&bank);
    PGconn *holder = sql_connect(bank.target);
    sql_session_run(holder, "BEGIN; LOCK pgbench_history IN SHARE MODE");
    await_lock_wait(bank.target);
    struct child *frozen = g_steal_pointer(&WEST(cluster)->process);
    child_signal(frozen, SIGSTOP);
    PQfinish(holder);

    WEST(cluster)->data_dir = scratch_path("successor");
    WEST(cluster)->port = free_port();
    cluster_write(cluster);
    cluster_start(cluster, WEST(cluster));
    cluster_wait(cluster);
    bank_await_new_sums(&bank);

    wake_until_it_notices(frozen);
    bank_await_new_sums(&bank);
    bank_await_new_sums(&bank);
    child_signal(frozen, SIGTERM);
    cluster_collect(cluster, frozen, 0);
    bank_await_new_sums(&bank);
    bank_close(&bank, 4 * SUMS_BETWEEN_KILLS);
}
