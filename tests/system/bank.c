#include "tests/system/bank.h"

enum {
    SAMPLE_PAUSE_MICROSECONDS = 40000
};

static const char tables_sql[] = "CREATE TABLE tickets (id int PRIMARY KEY, code numeric UNIQUE);"
                                 "CREATE TABLE badges (id int PRIMARY KEY, code int UNIQUE)";

/* Ticket 0 passes its code to a new ticket, which spells it with a decimal point, so that no
 * comparison of bytes finds the dependency. Eight badges share nine codes, and one takes the spare,
 * which soon makes an order that folding gets wrong. */
static const char hand_over_sql[] =
    "INSERT INTO tickets VALUES (0, 1); INSERT INTO badges SELECT g, g FROM generate_series(1, 8) "
    "g;"
    "CREATE FUNCTION hand_over(badge int) RETURNS void LANGUAGE plpgsql AS $$ DECLARE freed int;"
    " BEGIN UPDATE tickets SET code = code + 1 WHERE id = 0 RETURNING code - 1 INTO freed;"
    " INSERT INTO tickets VALUES (freed, freed * 1.0);"
    " UPDATE badges SET code = 45 - (SELECT sum(code) FROM badges) WHERE id = badge; END $$";

/* The one branch's lock puts the hand-overs in a row. */
static const char script[] =
    "\\set aid random(1, 100000)\n\\set tid random(1, 10)\n\\set badge random(1, 8)\n"
    "\\set delta random(-5000, 5000)\nBEGIN;\n"
    "UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;\n"
    "UPDATE pgbench_tellers SET tbalance = tbalance + :delta WHERE tid = :tid;\n"
    "UPDATE pgbench_branches SET bbalance = bbalance + :delta;\n"
    "INSERT INTO pgbench_history VALUES (:tid, 1, :aid, :delta, now());\n"
    "SELECT hand_over(:badge);\nEND;\n";

/* One statement sees one snapshot. Tables that are being loaded commit one by one. */
static const char balances_sql[] =
    "SELECT a, a = b AND b = t AND t = h AND trades = issued AND issued = passed,"
    " concat_ws(' ', a, b, t, h, trades, issued, passed) FROM"
    " (SELECT count(*) FILTER (WHERE id > 0) issued, coalesce(max(code) - 1, 0) passed"
    "  FROM tickets) i,"
    " (SELECT coalesce(sum(abalance), 0) a FROM pgbench_accounts) a,"
    " (SELECT coalesce(sum(bbalance), 0) b FROM pgbench_branches) b,"
    " (SELECT coalesce(sum(tbalance), 0) t FROM pgbench_tellers) t,"
    " (SELECT coalesce(sum(delta), 0) h, count(*) trades FROM pgbench_history) h"
    " WHERE (SELECT bool_and(state = 'active') FROM tailrace.tables"
    "  WHERE table_name NOT LIKE 'tailrace.%')";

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

void bank_await_new_sums(struct bank *bank)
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

void bank_start_pgbench(struct bank *bank)
{
    const char *seed = text_of("--random-seed=%u", g_rand_int(bank->random));
    /* Under a sanitizer, on busy cores, the nodes would never work off the higher rate. */
    const char *rate = test_light() ? "--rate=120" : "--rate=400";
    bank->pgbench =
        child_start(.arguments = STRINGS(server_program(bank->source_server, "pgbench"),
                                         "--no-vacuum", "--client=3", rate, "--time=3600", "--file",
                                         bank->script, seed, bank->source));
}

void bank_open(struct bank *bank, enum layout layout, int version)
{
    require_postgresql(version);
    *bank = (struct bank){0};
    bank->random = g_rand_new_with_seed(test_seed() + (guint32)version * 4 + layout);
    bank->source_server = server_new(.version = version);
    bank->target_server = server_new();
    bank->source = server_create_database(bank->source_server, "bank");
    bank->target = server_create_database(bank->target_server, "bank");
    const char *pgbench = server_program(bank->source_server, "pgbench");
    child_check(.arguments = STRINGS(pgbench, "--initialize", "--quiet", bank->source));
    child_check(.arguments = STRINGS(pgbench, "--initialize", "--init-steps=dtp", bank->target));
    sql_run(bank->source, "%s; %s", tables_sql, hand_over_sql);
    sql_run(bank->target, "%s", tables_sql);
    bank->script = scratch_write("trade.sql", script);
    bank->cluster = cluster_new(layout, bank->source, bank->target);
    bank->cluster->subscriptions = text_of("%sagents = 8\n", bank->cluster->subscriptions);
    cluster_write(bank->cluster);
    bank_start_pgbench(bank);
    cr_assert_eq(pthread_create(&bank->sampler, NULL, sample, bank), 0);
}

void bank_close(struct bank *bank, unsigned sums_at_least)
{
    pgbench_stop(bank->pgbench, bank->source);
    cluster_finish(bank->cluster);
    atomic_store(&bank->done, true);
    pthread_join(bank->sampler, NULL);
    cr_assert_geq(atomic_load(&bank->sums), sums_at_least);
    assert_value(bank->target, "t", "SELECT count(*) >= %u FROM pgbench_history", sums_at_least);
    assert_value(bank->target, "0", "SELECT count(*) FROM tailrace.exceptions");
    g_rand_free(bank->random);
}
