/* Peers, one promise at a time. */
#include "dataplane/base/lsn.h"
#include "tests/system/company.h"

#define PEERS "mode = peer-to-peer\n"
#define COUNTING PEERS "[table stock]\ncounters = amount"
#define USERS "SELECT string_agg(concat_ws(' ', id, email, v), ', ' ORDER BY id) FROM users"
#define STOCK "SELECT string_agg(concat_ws(' ', id, amount, v), ', ' ORDER BY id) FROM stock"

static const char tables_sql[] =
    "CREATE TABLE users (id serial PRIMARY KEY, email text UNIQUE, v text);"
    "INSERT INTO users (email, v) VALUES ('one', 'old'), ('two', 'old');"
    "CREATE TABLE stock (id int PRIMARY KEY, amount int, v text); INSERT INTO stock "
    "VALUES (1, 100), (2, 100)";

Test(peers, the_last_writer_wins_and_the_loser_is_kept)
{
    struct company company = company_running(OVER_SOCKETS, 3, PEERS, tables_sql);
    company_cross(&company, "UPDATE users SET v = 'east'",
                  "DELETE FROM users WHERE id = 1; UPDATE users SET email = 'west' WHERE id = 2",
                  "UPDATE users SET v = 'north' WHERE id = 1");
    company_expect(&company, "1 one north, 2 west old", USERS);
    assert_value(company.databases[1], "update older_version east",
                 "SELECT concat_ws(' ', operation, reason, new_row ->> 'v') FROM "
                 "tailrace.exceptions WHERE new_row ->> 'id' = '2'");
    assert_contains(cluster_command(company.cluster, 0, "exceptions"), "Rule: version");
    company_expect(
        &company, "3",
        "SELECT count(*) FROM pg_attribute WHERE attrelid = 'users'::regclass AND attnum > 0");

    company_cross(&company, "UPDATE users SET v = 'late'", "UPDATE users SET id = 8 WHERE id = 1",
                  "DELETE FROM users WHERE id = 2");
    company_expect(&company, "8 one north", USERS);
    const char *id =
        sql_value(company.databases[1],
                  "SELECT min(id) FROM tailrace.exceptions WHERE new_row ->> 'id' = '2'");
    sql_run(company.databases[0], "INSERT INTO users VALUES (2, 'two', 'again')");
    cluster_wait(company.cluster);
    cluster_command(company.cluster, 0, "-n", "west", "exceptions", "retry", id, "--yes");
    cluster_finish(company.cluster);
    company_expect(&company, "2 two east, 8 one north", USERS);
}

Test(peers, a_clash_on_a_second_key_ends_alike_everywhere)
{
    struct company company = company_running(ONE_PROCESS, 3, PEERS, tables_sql);
    company_cross(&company, "INSERT INTO users VALUES (3, 'same', 'east')",
                  "UPDATE users SET email = 'same' WHERE id = 1",
                  "INSERT INTO users VALUES (5, 'same', 'north')");
    company_expect(&company, "2 two old, 5 same north", USERS);
    assert_value(company.databases[0], "t",
                 "SELECT count(*) > 0 FROM tailrace.exceptions WHERE concat(old_row, new_row, "
                 "target_row) LIKE '%%east%%'");
    company_cross(&company, "INSERT INTO users VALUES (6, 'brief', 'east')",
                  "INSERT INTO users VALUES (7, 'brief', 'west')");
    company_cross(&company, "INSERT INTO users VALUES (8, 'gone', 'east')",
                  "INSERT INTO users VALUES (9, 'gone'); DELETE FROM users WHERE id = 9");
    cluster_finish(company.cluster);
    company_expect(&company, "7", "SELECT id FROM users WHERE email = 'brief'");
}

Test(peers, counters_merge_by_their_deltas)
{
    struct company company = company_running(ONE_PROCESS, 3, COUNTING, tables_sql);
    company_cross(
        &company, "UPDATE stock SET amount = amount - 1, v = 'east'",
        "UPDATE stock SET amount = amount + 20 WHERE id = 1; DELETE FROM stock WHERE id = 2",
        "UPDATE stock SET amount = amount + 300, v = 'north'");
    company_expect(&company, "1 419 north", STOCK);
    company_cross(&company, "INSERT INTO stock VALUES (3, 1, 'east')",
                  "INSERT INTO stock VALUES (3, 2, 'west')");
    company_expect(&company, "1 419 north, 3 3 west", STOCK);
    company_cross(&company, "UPDATE stock SET amount = NULL",
                  "UPDATE stock SET amount = amount + 5 WHERE id = 1",
                  "UPDATE stock SET v = 'last'");
    company_expect(&company, "1 5 last, 3 last", STOCK);
    company_cross(&company, "UPDATE stock SET amount = 1 WHERE id = 3",
                  "UPDATE stock SET amount = 2 WHERE id = 3");
    company_expect(&company, "1 5 last, 3 3 last", STOCK);
    cluster_finish(company.cluster);
}

Test(peers, a_retry_keeps_counters_and_brings_rows_back)
{
    struct company company = company_running(ONE_PROCESS, 2, COUNTING, tables_sql);
    company_cross(
        &company,
        "UPDATE stock SET amount = amount + 5, v = 'east' WHERE id = 1; DELETE FROM stock WHERE id "
        "= 2; INSERT INTO stock VALUES (2, 7, 'anew'); UPDATE users SET v = 'east'",
        "UPDATE stock SET amount = amount + 10, v = 'west'; DELETE FROM users WHERE id = 1");
    company_expect(&company, "1 115 west", STOCK);
    cluster_command(company.cluster, 0, "-n", "west", "exceptions", "retry", "all", "--yes");
    cluster_wait(company.cluster);
    company_expect(&company, "1 115 east, 2 7 anew", STOCK);
    company_expect(&company, "1 one east, 2 two east", USERS);
    assert_contains(cluster_command(company.cluster, 0, "status"), "of orders");
    sql_run(company.databases[0], "ALTER TABLE stock RENAME TO goods");
    cluster_await_problem(company.cluster, "needs_operator", "tailrace reload");
    assert_contains(cluster_command(company.cluster, 0, "reload", "goods", "--yes"),
                    "the counters of [table stock] hold for no table");
    cluster_finish(company.cluster);
}

/* North hears from west first, whose update is of the row that east has made anew. */
Test(peers, a_delta_does_not_overtake_the_delete_that_it_follows)
{
    struct company company = company_running(ONE_PROCESS, 3, COUNTING, tables_sql);
    cluster_command(company.cluster, 0, "-n", "east", "pause", "link", "north");
    sql_run(company.databases[0], "DELETE FROM stock WHERE id = 1");
    sql_run(company.databases[0], "INSERT INTO stock VALUES (1, 7, 'anew')");
    sql_await(company.databases[1],
              "UPDATE stock SET amount = amount + 1 WHERE v = 'anew' RETURNING true");
    cluster_await_problem(company.cluster, "retrying", "waits for the changes of node east");
    cluster_command(company.cluster, 0, "resume");
    cluster_finish(company.cluster);
    company_expect(&company, "1 8 anew, 2 100", STOCK);
    company_expect(&company, "0", "SELECT count(*) FROM tailrace.exceptions");
}

Test(peers, clashes_are_found_in_every_kind_of_index)
{
    struct company company = company_running(
        ONE_PROCESS, 2, PEERS,
        "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = "
        "false);"
        "CREATE TABLE t (id int PRIMARY KEY, a text, low text GENERATED ALWAYS AS (lower(a)) "
        "STORED UNIQUE, b text, c text, d int4range, EXCLUDE USING gist (d WITH &&));"
        "CREATE UNIQUE INDEX ON t (b COLLATE blind); CREATE UNIQUE INDEX ON t (upper(c)) WHERE id "
        "> 0");
    company_cross(&company,
                  "INSERT INTO t (id, a, b, c, d) VALUES (1, 'x', NULL, NULL, NULL), (2, NULL, "
                  "'x', NULL, NULL), (3, NULL, NULL, 'x', NULL), (4, NULL, NULL, NULL, '[1,5)'), "
                  "(-1, NULL, NULL, 'x', NULL)",
                  "INSERT INTO t (id, a, b, c, d) VALUES (11, 'X', NULL, NULL, NULL), (12, NULL, "
                  "'X', NULL, NULL), (13, NULL, NULL, 'X', NULL), (14, NULL, NULL, NULL, '[4,9)')");
    company_expect(&company, "{-1,11,12,13,14}", "SELECT array_agg(id ORDER BY id) FROM t");
    sql_run(company.databases[0],
            "ALTER TABLE t ADD CONSTRAINT late_v_key UNIQUE (id, a) DEFERRABLE");
    assert_contains(cluster_command(company.cluster, 1, "check"), "deferrable constraint");
    sql_await(company.databases[1], "SELECT true FROM pg_constraint WHERE conname = 'late_v_key'");
    struct child *writer = shop_keep_writing(company.servers[1], company.databases[1], 9,
                                             "UPDATE t SET d = NULL WHERE id = 11");
    cluster_await_problem(company.cluster, "needs_operator",
                          "cannot see clashes on the deferrable constraint \"late_v_key\"");
    pgbench_stop(writer, company.databases[1]);
    cluster_stop(company.cluster, NULL);
}

/* East has yet to send the part of its log in which it applied north's write. */
Test(peers, a_lost_peers_writes_are_not_taken_for_anothers)
{
    struct company company = company_running(OVER_SOCKETS, 3, COUNTING, tables_sql);
    struct cluster *cluster = company.cluster;
    cluster_command(cluster, 0, "-n", "east", "pause", "link", "west");
    sql_run(company.databases[2], "UPDATE stock SET amount = amount + 5");
    for (unsigned index = 0; index < 2; index++)
        sql_await(company.databases[index], "SELECT sum(amount) = 210 FROM stock");
    cluster_kill(cluster, &cluster->nodes[2]);
    cluster->node_count--;
    company_write(&company);
    cluster_command(cluster, 0, "reconfigure", "--yes");
    cluster_command(cluster, 0, "resume");
    cluster_finish(cluster);
    company_expect(&company, "1 105, 2 105", STOCK);
}

Test(peers, a_write_made_after_seeing_another_beats_it_whatever_the_clocks_say)
{
    struct company company = company_new(OVER_SOCKETS, 2, PEERS, tables_sql, .apart = true);
    shift_clock("+3600");
    server_restart(company.servers[0]);
    shift_clock(NULL);
    cluster_start(company.cluster, NULL);
    cluster_converge(company.cluster);
    sql_run(company.databases[1], "UPDATE users SET v = 'after the load' WHERE id = 2");
    for (int round = 0; round < 20; round++) {
        sql_run(company.databases[0], "UPDATE users SET v = 'east %d' WHERE id = 1", round);
        sql_await(company.databases[1],
                  "UPDATE users SET v = 'west' WHERE v = 'east %d' RETURNING true", round);
        sql_await(company.databases[0], "SELECT v = 'west' FROM users WHERE id = 1");
    }
    cluster_converge(company.cluster);
    company_expect(&company, "1 one west, 2 two after the load", USERS);
    company_expect(&company, "0", "SELECT count(*) FROM tailrace.exceptions");
    json_t *status = cluster_await(company.cluster, "warnings/0", "s ahead of node west's");
    cr_assert_float_eq(report_number_at(status, "subscriptions/1/clock_skew_seconds"), 3600, 1);
    cluster_stop(company.cluster, NULL);
}

static int64_t count_stored(const struct cluster *cluster, const char *what)
{
    json_t *status = cluster_json(cluster, 0, "status");
    int64_t most = 0;
    for (unsigned index = 0; index < cluster->node_count; index++)
        most = MAX(most,
                   g_ascii_strtoll(report_at(status, text_of("nodes/%u/peers/0/%s", index, what)),
                                   NULL, 10));
    return most;
}

/* Of all that east has committed so far. */
static void await_release(const struct company *company)
{
    const char *end = sql_value(company->databases[0],
                                "SELECT pg_logical_emit_message(true, 'tailrace', 'wait')");
    for (int tries = 0;; tries++) {
        json_t *status = cluster_await(company->cluster, "nodes/0/capture/queue/released", "/");
        if (lsn_parse(report_at(status, "nodes/0/capture/queue/released")) >= lsn_parse(end))
            return;
        cr_assert_lt(tries, TEST_PATIENCE_SECONDS * 20, "%s", report_at(status, "nodes/0/capture"));
        g_usleep(50000);
    }
}

static void churn(const struct company *company, unsigned round)
{
    for (unsigned index = 0; index < 2; index++)
        sql_run(company->databases[index],
                "INSERT INTO stock SELECT %u + g, 0 FROM generate_series(1, 4000) g; DELETE FROM "
                "stock WHERE id > 10",
                (2 * round + index + 1) * 10000);
}

/* North writes nothing, and its stream must pass the others' all the same. */
Test(peers, versions_and_tombstones_last_only_until_every_peer_has_passed_them)
{
    struct company company = company_running(ONE_PROCESS, 3, PEERS, tables_sql);
    cluster_command(company.cluster, 0, "-n", "north", "pause", "capture");
    for (unsigned round = 0; round < 3; round++)
        churn(&company, round);
    for (int tries = 0; count_stored(company.cluster, "tombstones") < 12000; tries++)
        cr_assert_lt(tries, 2000);
    cluster_command(company.cluster, 0, "resume");
    for (unsigned round = 3; round < 10; round++) {
        churn(&company, round);
        cluster_wait(company.cluster);
    }
    for (int tries = 0; count_stored(company.cluster, "versions") > 16000; tries++)
        cr_assert_lt(tries, 2000);
    await_release(&company);
    cluster_finish(company.cluster);
}

static void follow_schema(const char *log)
{
    struct company company =
        company_running(OVER_SOCKETS, 3, PEERS, tables_sql, text_of("log = %s", log));
    sql_run(company.databases[0],
            "ALTER TABLE users ADD age int; CREATE INDEX ON users (age); DROP TABLE stock;"
            "CREATE TABLE pets (id serial PRIMARY KEY, owner int REFERENCES users); INSERT INTO "
            "pets (owner) VALUES (1)");
    cluster_converge(company.cluster);
    static const char pet[] =
        "INSERT INTO pets (owner) VALUES (1); INSERT INTO users (age) VALUES (7)";
    company_cross(&company, pet, pet, pet);
    company_expect(&company, "4 21",
                   "SELECT (SELECT count(*) FROM pets) || ' ' || sum(age) FROM users");
    company_expect(&company, "0", "SELECT count(*) FROM tailrace.exceptions");
    cluster_command(company.cluster, 0, "diff", "--schema");
    company_cross(&company, "DELETE FROM users WHERE id = 2",
                  "INSERT INTO pets (owner) VALUES (2)");
    assert_contains(company_exceptions(&company, 0), "insert orphan t");
    cluster_finish(company.cluster);
}

Test(peers, the_sources_schema_changes_reach_all)
{
    follow_schema("files");
    follow_schema("pgoutput");
}

/* The target's own foreign keys are checked after the load, and that is no return's business. */
Test(peers, load_into_tables_that_have_foreign_keys)
{
    static const char schema[] = "CREATE TABLE owners (id int PRIMARY KEY); CREATE TABLE pets (id "
                                 "int PRIMARY KEY, owner int REFERENCES owners)";
    struct company company = company_new(ONE_PROCESS, 3, PEERS "load = manual", schema);
    sql_run(company.databases[0], "INSERT INTO owners VALUES (1); INSERT INTO pets VALUES (1, 1)");
    for (unsigned index = 1; index < 3; index++)
        sql_run(company.databases[index], "%s", schema);
    cluster_start(company.cluster, NULL);
    for (unsigned index = 1; index < 3; index++) {
        sql_await(company.databases[index],
                  "SELECT count(*) = 2 FROM tailrace.tables WHERE phase = 'awaited'");
        sql_run(company.databases[index],
                "INSERT INTO pets VALUES (1, 1), (2, 1); INSERT INTO owners VALUES (1)");
    }
    cluster_command(company.cluster, 0, "loaded", "--subscription", "orders", "--yes");
    cluster_converge(company.cluster);
    company_cross(&company, NULL, "INSERT INTO pets VALUES (3, 1)",
                  "INSERT INTO pets VALUES (4, 1)");
    cluster_finish(company.cluster);
    company_expect(&company, "{1,3,4}", "SELECT array_agg(id ORDER BY id) FROM pets");
    company_expect(&company, "t",
                   "SELECT convalidated FROM pg_constraint WHERE conname = 'pets_owner_fkey'");
}

static struct child *keep_counting(const struct company *company, unsigned index)
{
    return shop_keep_writing(company->servers[index], company->databases[index], 2,
                             "WITH entry AS (INSERT INTO ledger DEFAULT VALUES) UPDATE stock SET "
                             "amount = amount + 1, v = current_database() WHERE id = :n");
}

static void expect_true_sums(const struct company *company)
{
    cluster_converge(company->cluster);
    company_expect(company, "200", "SELECT sum(amount) - (SELECT count(*) FROM ledger) FROM stock");
}

Test(peers, one_joins_a_group_that_is_writing_and_another_retires)
{
    struct company company = company_running(
        OVER_SOCKETS, 2, COUNTING,
        text_of("%s; CREATE TABLE ledger (id serial PRIMARY KEY)", tables_sql), .apart = true);
    struct cluster *cluster = company.cluster;
    struct child *writers[] = {keep_counting(&company, 0), keep_counting(&company, 1), NULL};
    sql_await(company.databases[0], "SELECT count(*) > 100 FROM ledger");
    cluster_start(cluster, company_grow(&company, server_new()));
    node_expect_log(&cluster->nodes[2], "[running]");
    cluster_command(cluster, 0, "reconfigure", "--yes");
    cluster_wait(cluster);
    writers[2] = keep_counting(&company, 2);
    sql_await(company.databases[0],
              "SELECT count(*) > 50 FROM ledger WHERE id %% 10 = 3 AND id > 1000");
    for (unsigned index = 0; index < 3; index++)
        pgbench_stop(writers[index], company.databases[index]);
    expect_true_sums(&company);

    cluster_stop(cluster, &cluster->nodes[2]);
    cluster_command(cluster, 0, "-n", "north", "remove", "--yes");
    cluster->node_count--;
    company_write(&company);
    cluster_command(cluster, 0, "reconfigure", "--yes");
    company_cross(&company, "UPDATE stock SET amount = amount + 5",
                  "UPDATE stock SET amount = amount - 5");
    expect_true_sums(&company);
    await_release(&company);
    cluster_stop(cluster, NULL);
}

Test(peers, a_cold_start_of_one_takes_the_groups_rows_again)
{
    struct company company = company_running(OVER_SOCKETS, 3, COUNTING, tables_sql);
    struct cluster *cluster = company.cluster;
    cluster_stop(cluster, WEST(cluster));
    sql_run(company.databases[1], "UPDATE stock SET amount = 0");
    sql_run(company.databases[2], "UPDATE stock SET amount = amount + 1");
    WEST(cluster)->process = cluster_spawn(cluster, "run", "west", "--cold", "--yes");
    node_expect_log(WEST(cluster), "[load_done]");
    cluster_converge(cluster);
    company_cross(&company, NULL, "UPDATE stock SET amount = amount + 10",
                  "UPDATE stock SET amount = amount + 10");
    company_expect(&company, "1 121, 2 121", STOCK);
    cluster_finish(cluster);
}

Test(peers, two_full_send_queues_do_not_deadlock)
{
    struct company company =
        company_running(OVER_SOCKETS, 2, PEERS, tables_sql, "queue_limit = 1MB");
    struct cluster *cluster = company.cluster;
    cluster_command(cluster, 0, "pause", "apply");
    for (unsigned index = 0; index < 2; index++)
        sql_run(
            company.databases[index],
            "DO $$ BEGIN FOR n IN 1..60 LOOP INSERT INTO users (v) SELECT repeat('x', 1000) FROM "
            "generate_series(1, 100);"
            " UPDATE users SET v = current_database() || n WHERE id = 1; COMMIT; END LOOP; END $$");
    cluster_await(cluster, "nodes/0/capture/queue/full", "true");
    cluster_await(cluster, "nodes/1/capture/queue/full", "true");
    cluster_command(cluster, 0, "resume");
    cluster_finish(cluster);
    company_expect(&company, "12002 west60",
                   "SELECT count(*) || ' ' || min(v) FILTER (WHERE id = 1) FROM users");
}

Test(peers, what_cannot_be_merged_is_refused_by_name)
{
    struct company company = company_new(
        ONE_PROCESS, 2, PEERS "[table users]\ncounters = email",
        text_of("%s; CREATE TABLE shapes (id float8 PRIMARY KEY); CREATE TABLE log (v int)",
                tables_sql));
    const char *text = cluster_command(company.cluster, 1, "check");
    assert_contains(text, "take \"email\" out of `counters`");
    assert_contains(text, "peers cannot tell which values of its key column \"id\"");
    company.settings = PEERS "exclude = shapes";
    company_write(&company);
    cluster_start(company.cluster, NULL);
    cluster_wait(company.cluster);
    company_cross(&company, "INSERT INTO log VALUES (1)", "INSERT INTO log VALUES (1)");
    company_expect(&company, "2", "SELECT count(*) FROM log");
    sql_run(company.databases[0], "TRUNCATE log");
    cluster_wait(company.cluster);
    company_expect(&company, "0", "SELECT count(*) FROM log");
    sql_run(company.databases[1], "INSERT INTO log VALUES (1); UPDATE log SET v = 2");
    cluster_await_problem(company.cluster, "needs_operator",
                          "without a primary key takes only inserts");
    cluster_stop(company.cluster, NULL);
}
