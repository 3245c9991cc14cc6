/* Peers that write to the same rows while things go wrong. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "tests/system/company.h"

enum {
    HOT_ROWS = 6
};

static const char hot_sql[] =
    "CREATE TABLE hot (id int PRIMARY KEY, code int UNIQUE, v int, large text);"
    "ALTER TABLE hot ALTER large SET STORAGE EXTERNAL;"
    "CREATE TABLE tally (id int PRIMARY KEY, amount bigint NOT NULL, v int);"
    "CREATE TABLE entries (node int, v int);"
    "CREATE TABLE total (id int PRIMARY KEY, amount bigint NOT NULL); INSERT INTO total VALUES (1, "
    "0)";

struct scribbler {
    const char *database;
    GRand *random;
    pthread_t thread;
    atomic_bool done;
    atomic_uint commits;
};

static void add_statement(GString *sql, GRand *random)
{
    static const char *const shapes[] = {
        "INSERT INTO hot VALUES (KEY, OTHER, 0, repeat('NUMBER', 2000)) ON CONFLICT DO NOTHING",
        "INSERT INTO hot VALUES (KEY, NULL, NUMBER) ON CONFLICT DO NOTHING",
        "UPDATE hot SET v = NUMBER WHERE id = KEY",
        "UPDATE hot SET v = v + 1 WHERE id IN (KEY, OTHER)",
        "UPDATE hot SET large = repeat('NUMBER', 2000) WHERE id = KEY",
        "UPDATE hot SET code = OTHER WHERE id = KEY",
        "UPDATE hot SET id = OTHER WHERE id = KEY",
        "DELETE FROM hot WHERE id = KEY",
        "INSERT INTO tally VALUES (KEY, NUMBER, NUMBER) ON CONFLICT DO NOTHING",
        "UPDATE tally SET amount = amount + NUMBER, v = NUMBER WHERE id = KEY",
        "UPDATE tally SET amount = amount - 1 WHERE id = KEY",
        "UPDATE tally SET id = OTHER WHERE id = KEY AND NUMBER % 4 = 0",
        "DELETE FROM tally WHERE id = KEY AND NUMBER % 2 = 0",
        "INSERT INTO entries VALUES (0, NUMBER); UPDATE total SET amount = amount + NUMBER"};
    static const struct {
        const char *name;
        int limit;
    } blanks[] = {{"KEY", HOT_ROWS}, {"OTHER", HOT_ROWS}, {"NUMBER", 100000}};
    g_autoptr(GString) statement =
        g_string_new(shapes[g_rand_int_range(random, 0, G_N_ELEMENTS(shapes))]);
    for (size_t index = 0; index < G_N_ELEMENTS(blanks); index++) {
        g_autofree char *number =
            g_strdup_printf("%d", g_rand_int_range(random, 0, blanks[index].limit));
        g_string_replace(statement, blanks[index].name, number, 0);
    }
    g_string_append_printf(sql, "%s;", statement->str);
}

/* A transaction may meet a unique key, a deadlock or a server that is down. */
static void *scribble(void *argument)
{
    struct scribbler *scribbler = argument;
    PGconn *session = sql_connect(scribbler->database);
    while (!atomic_load(&scribbler->done)) {
        g_autoptr(GString) sql = g_string_new(
            g_rand_boolean(scribbler->random) ? "SET LOCAL synchronous_commit = off;" : "");
        for (int count = g_rand_int_range(scribbler->random, 1, 4); count > 0; count--)
            add_statement(sql, scribbler->random);
        PGresult *result = PQexec(session, sql->str);
        const char *code = PQresultErrorField(result, PG_DIAG_SQLSTATE);
        if (code != NULL && g_str_has_prefix(code, "42"))
            test_abort("%s: %s", sql->str, PQresultErrorMessage(result));
        atomic_fetch_add(&scribbler->commits, PQresultStatus(result) == PGRES_COMMAND_OK);
        PQclear(result);
        g_usleep((gulong)g_rand_int_range(scribbler->random, 0, test_light() ? 60000 : 20000));
        if (PQstatus(session) != CONNECTION_OK)
            PQreset(session);
    }
    PQfinish(session);
    return NULL;
}

/* None is ahead of the real one, which would put off that server's search for deadlocks as long. */
static const char *const clock_offsets[] = {"-40", "+0", "-40.2"};

static void start_server(const struct company *company, unsigned index)
{
    shift_clock(clock_offsets[index]);
    server_restart(company->servers[index]);
    shift_clock(NULL);
}

static void pause_for_a_while(GRand *random)
{
    g_usleep((gulong)g_rand_int_range(random, 50000, 900000));
}

static void inject_fault(const struct company *company, GRand *random, int kind)
{
    struct cluster *cluster = company->cluster;
    unsigned index = (unsigned)g_rand_int_range(random, 0, 3);
    struct cluster_node *node = &cluster->nodes[index];
    if (kind == 0) {
        cluster_kill(cluster, node);
        pause_for_a_while(random);
        cluster_start(cluster, node);
    } else if (kind == 1) {
        child_signal(node->process, SIGSTOP);
        pause_for_a_while(random);
        child_signal(node->process, SIGCONT);
    } else if (kind == 2) {
        server_kill(company->servers[index]);
        start_server(company, index);
    } else {
        cluster_await(cluster, "nodes/0/state", "running");
        cluster_await(cluster, "nodes/1/state", "running");
        cluster_await(cluster, "nodes/2/state", "running");
        if (kind == 3)
            cluster_command(cluster, 0, "-n", node->name, "pause", "link",
                            cluster->nodes[(index + 1) % 3].name);
        else
            cluster_command(cluster, 0, "-n", node->name, "pause", "capture");
        g_usleep(G_USEC_PER_SEC);
        pause_for_a_while(random);
        cluster_command(cluster, 0, "-n", node->name, "resume");
    }
}

static void weather(uint32_t seed, const char *log)
{
    enum {
        FAULT_KINDS = 5
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct company company =
        company_new(OVER_SOCKETS, 3, "mode = peer-to-peer\n[table t*]\ncounters = amount", hot_sql,
                    text_of("log = %s\nqueue_limit = 1MB", log), true);
    struct scribbler scribblers[3];
    for (unsigned index = 0; index < 3; index++)
        start_server(&company, index);
    cluster_start(company.cluster, NULL);
    cluster_converge(company.cluster);
    for (unsigned index = 0; index < 3; index++) {
        scribblers[index] = (struct scribbler){.database = company.databases[index],
                                               .random = g_rand_new_with_seed(g_rand_int(random))};
        cr_assert_eq(pthread_create(&scribblers[index].thread, NULL, scribble, &scribblers[index]),
                     0);
    }
    for (int round = 0; round < (test_full() ? 4 : 1) * FAULT_KINDS; round++) {
        pause_for_a_while(random);
        inject_fault(&company, random, round % FAULT_KINDS);
    }
    for (unsigned index = 0; index < 3; index++) {
        atomic_store(&scribblers[index].done, true);
        pthread_join(scribblers[index].thread, NULL);
        g_rand_free(scribblers[index].random);
        cr_assert_gt(scribblers[index].commits, 20);
    }
    cluster_finish(company.cluster);
    company_expect(&company, "t", "SELECT amount = (SELECT sum(v) FROM entries) FROM total");
    company_expect(&company, "t",
                   "SELECT count(*) > 0 FROM tailrace.exceptions WHERE reason = 'older_version'");
    for (unsigned index = 0; index < 3; index++)
        server_discard(company.servers[index]);
}

Test(turmoil, three_peers_end_equal)
{
    for (uint32_t run = 0; run < (test_full() ? 3 : 1); run++)
        weather(test_seed() * 10 + run, run == 1 ? "pgoutput" : "files");
}

/* ---- pgbench ---- */

static const char bank_counters[] =
    "[table pgbench_accounts]\ncounters = abalance\n[table pgbench_tellers]\ncounters = tbalance\n"
    "[table pgbench_branches]\ncounters = bbalance";

static void await_trades(const struct company *company)
{
    for (unsigned index = 0; index < 2; index++)
        sql_await(company->databases[index], "SELECT count(*) > %s + 150 FROM pgbench_history",
                  sql_value(company->databases[index], "SELECT count(*) FROM pgbench_history"));
}

/* A trigger, which apply does not fire, counts each node's own trades. */
static struct company trade_on_both(const char *counters)
{
    struct company company =
        company_new(OVER_SOCKETS, 2, text_of("mode = peer-to-peer\n%s", counters), .apart = true);
    struct cluster *cluster = company.cluster;
    const char *pgbench = server_program(company.servers[0], "pgbench");
    child_check(.arguments = STRINGS(pgbench, "--initialize", "--quiet", company.databases[0]));
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    struct child *traders[2];
    for (unsigned index = 0; index < 2; index++) {
        sql_run(company.databases[index],
                "CREATE SCHEMA own; CREATE TABLE own.trades ();"
                "CREATE FUNCTION own.note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO "
                "own.trades DEFAULT VALUES; RETURN NULL; END';"
                "CREATE TRIGGER note AFTER INSERT ON pgbench_history EXECUTE FUNCTION own.note()");
    }
    for (unsigned index = 0; index < 2; index++)
        traders[index] = child_start(.arguments = STRINGS(pgbench, "--no-vacuum", "--client=2",
                                                          "--time=3600", "--max-tries=100",
                                                          test_light() ? "--rate=60" : "--rate=200",
                                                          company.databases[index]));
    for (unsigned round = 0; round < (test_full() ? 8 : 2); round++) {
        await_trades(&company);
        cluster_kill(cluster, &cluster->nodes[round % 2]);
        cluster_start(cluster, &cluster->nodes[round % 2]);
    }
    await_trades(&company);
    for (unsigned index = 0; index < 2; index++) {
        cr_assert_eq(child_wait(traders[index], 0), CHILD_RUNNING, "%s",
                     child_errors(traders[index]));
        pgbench_stop(traders[index], company.databases[index]);
    }
    cluster_finish(cluster);
    company_expect(&company,
                   sql_value(company.databases[0], "SELECT count(*) + %s FROM own.trades",
                             sql_value(company.databases[1], "SELECT count(*) FROM own.trades")),
                   "SELECT count(*) FROM pgbench_history");
    return company;
}

Test(turmoil, pgbench_on_both_ends_equal_with_every_history_row)
{
    struct company company = trade_on_both("");
    company_expect(&company, "t",
                   "SELECT count(*) > 0 FROM tailrace.exceptions WHERE reason = 'older_version'");
}

Test(turmoil, and_with_counters_the_sums_are_true)
{
    struct company company = trade_on_both(bank_counters);
    company_expect(&company, "t",
                   "SELECT sum(delta) = ALL (ARRAY[(SELECT sum(abalance) FROM pgbench_accounts),"
                   " (SELECT sum(tbalance) FROM pgbench_tellers), (SELECT sum(bbalance) FROM "
                   "pgbench_branches)]) FROM pgbench_history");
    company_expect(&company, "0", "SELECT count(*) FROM tailrace.exceptions");
}
