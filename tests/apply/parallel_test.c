/* Batches in line. The first waits at a gate, which is a row that the test has locked, so that the
 * later ones get ahead of it. */
#include "dataplane/base/clock.h"
#include "tests/apply/rig.h"

struct line {
    struct rig *rig;
    struct table *gate;
    struct table *table;
    PGconn *keeper;
};

/* Leaves the first transaction open, for the test to add to. */
static struct line line_new(const char *schema, const char *columns)
{
    struct line line = {.rig = rig_new(schema)};
    sql_run(line.rig->target, "CREATE TABLE gate (id int PRIMARY KEY, passes int);"
                              "INSERT INTO gate VALUES (1, 0)");
    line.gate = rig_table(line.rig, "gate", "id:int4:key passes:int4");
    line.table = rig_table(line.rig, "t", columns);
    line.keeper = sql_connect(line.rig->target);
    sql_session_run(line.keeper, "BEGIN; SELECT FROM gate FOR UPDATE");
    rig_start(line.rig);
    line.rig->as_text = true;
    rig_begin(line.rig);
    rig_change(line.rig, CHANGE_UPDATE, line.gate, NULL, "1\t1");
    return line;
}

static void change(const struct line *line, enum change_kind kind, const char *row)
{
    rig_change(line->rig, kind, line->table, kind == CHANGE_DELETE ? row : NULL,
               kind == CHANGE_DELETE ? NULL : row);
}

/* Commits the transaction that is being written, and steps until the target is in that state. */
static void send_until(const struct line *line, const char *condition)
{
    rig_commit(line->rig);
    log_writer_flush(line->rig->writer);
    rig_publish(line->rig);
    rig_await(line->rig, condition);
}

static void send_first(const struct line *line)
{
    send_until(line, "EXISTS (SELECT FROM pg_locks WHERE NOT granted)");
    rig_begin(line->rig);
}

static const char second_waits[] =
    "EXISTS (SELECT FROM pg_stat_activity WHERE application_name LIKE '%apply'"
    " AND state = 'idle in transaction')";

/* For a second batch that leaves no trace in the target: a second agent is hired when it is due. */
static void send_second_unseen(const struct line *line)
{
    send_until(line, "count(*) = 2 FROM pg_stat_activity WHERE application_name LIKE '%apply'");
    for (int step = 0; step < 10; step++)
        cr_assert(rig_step(line->rig));
}

static void finish(const struct line *line, const char *rows, uint64_t yields, uint64_t retries)
{
    struct rig *rig = line->rig;
    PQfinish(line->keeper);
    rig_apply_all(rig);
    cr_assert_str_eq(rig_rows(rig, "t"), rows);
    cr_assert_eq(rig_count(rig, batches), 2);
    cr_assert_eq(rig_count(rig, replays), 0);
    cr_assert_eq(rig_count(rig, yields), yields);
    cr_assert_eq(rig_count(rig, retries), retries);
    rig_free(rig);
}

static const char two_rows[] = "CREATE TABLE t (id int PRIMARY KEY, code int);"
                               "INSERT INTO t VALUES (1, 10), (2, 20)";
static const char columns[] = "id:int4:key code:int4";

Test(parallel, only_rows_that_no_earlier_batch_has_are_written_ahead_and_none_shows)
{
    struct line line = line_new(two_rows, columns);
    change(&line, CHANGE_UPDATE, "1\t11");
    send_first(&line);
    change(&line, CHANGE_UPDATE, "1\t12");
    change(&line, CHANGE_UPDATE, "2\t22");
    send_until(&line, second_waits);
    cr_assert_str_eq(sql_value(line.rig->target, "SELECT array_agg(id) FROM t WHERE xmax <> 0"),
                     "{2}");
    cr_assert_str_eq(rig_rows(line.rig, "t"), "(1,10) (2,20)");
    cr_assert_eq(rig_count(line.rig, overlaps), 1);
    finish(&line, "(1,12) (2,22)", 0, 0);
}

static void pass_code_on(const char *code_again, uint64_t yields, const char *rows)
{
    struct line line = line_new("CREATE TABLE t (id int PRIMARY KEY, code numeric UNIQUE)",
                                "id:int4:key code:numeric");
    change(&line, CHANGE_INSERT, "1\t5");
    send_first(&line);
    change(&line, CHANGE_UPDATE, "1\t6");
    change(&line, CHANGE_INSERT, code_again);
    change(&line, CHANGE_INSERT, "3\t7");
    send_until(&line, second_waits);
    finish(&line, rows, yields, 0);
}

Test(parallel, a_unique_value_of_an_earlier_batch_is_waited_for)
{
    pass_code_on("2\t5", 0, "(1,6) (2,5) (3,7)");
}

Test(parallel, the_later_agent_yields_an_equal_value_in_other_bytes)
{
    pass_code_on("2\t5.0", 1, "(1,6) (2,5.0) (3,7)");
}

/* The source logs no old value of such a column. */
static void take_freed_code(const char *constraint, uint64_t retries)
{
    g_autofree char *schema = g_strdup_printf("%s; %s", two_rows, constraint);
    struct line line = line_new(schema, columns);
    change(&line, CHANGE_UPDATE, "1\t11");
    send_first(&line);
    change(&line, CHANGE_INSERT, "3\t10");
    send_second_unseen(&line);
    rig_await_count(line.rig, retries, retries);
    finish(&line, "(1,11) (2,20) (3,10)", 0, retries);
}

Test(parallel, a_failure_is_not_judged_before_the_earlier_batch_has_committed)
{
    take_freed_code("ALTER TABLE t ADD UNIQUE (code)", 1);
}

Test(parallel, a_table_with_an_exclusion_constraint_waits_as_a_whole)
{
    take_freed_code("ALTER TABLE t ADD EXCLUDE (code WITH =)", 0);
}

Test(parallel, a_table_with_a_unique_expression_waits_as_a_whole)
{
    take_freed_code("CREATE UNIQUE INDEX ON t (abs(code))", 0);
}

Test(parallel, nothing_commits_behind_a_batch_that_fails)
{
    struct line line = line_new(two_rows, columns);
    change(&line, CHANGE_UPDATE, "9\t90");
    send_first(&line);
    change(&line, CHANGE_UPDATE, "2\t22");
    send_until(&line, second_waits);
    PQfinish(line.keeper);
    cr_assert_not(rig_apply(line.rig));
    cr_assert_str_eq(line.rig->outcome.reason, "notfound");
    cr_assert_str_eq(rig_rows(line.rig, "t"), "(1,10) (2,20)");
    cr_assert_str_eq(rig_rows(line.rig, "gate"), "(1,0)");
    rig_free(line.rig);
}

Test(parallel, goes_on_without_the_connections_that_the_target_refuses)
{
    struct line line = line_new(two_rows, columns);
    line.rig->refuses_agents = true;
    send_first(&line);
    change(&line, CHANGE_UPDATE, "2\t22");
    send_until(&line, "true");
    for (int step = 0; step < 10; step++) {
        line.rig->time_gained += SECOND;
        cr_assert(rig_step(line.rig));
    }
    cr_assert_eq(line.rig->refusals, 1);
    cr_assert_eq(rig_count(line.rig, agents), 1);
    finish(&line, "(1,10) (2,22)", 0, 0);
}

Test(parallel, a_deadlock_with_another_session_is_retried)
{
    struct line line = line_new("ALTER DATABASE target SET deadlock_timeout = '20ms';"
                                "CREATE TABLE t (id int PRIMARY KEY, code int);"
                                "INSERT INTO t VALUES (1, 10)",
                                columns);
    struct rig *rig = line.rig;
    PGconn *other = sql_connect(rig->target);
    sql_session_run(other, "SET deadlock_timeout = '1h'; BEGIN; UPDATE t SET code = 0");
    change(&line, CHANGE_UPDATE, "1\t11");
    send_until(&line, "EXISTS (SELECT FROM pg_locks WHERE NOT granted)");
    cr_assert(PQsendQuery(other, "LOCK gate IN SHARE MODE; COMMIT"));
    rig_await(rig, "count(*) = 2 FROM pg_locks WHERE NOT granted");
    PQfinish(line.keeper);
    rig_apply_all(rig);
    cr_assert(rig->running);
    cr_assert_eq(rig_count(rig, retries), 1);
    cr_assert_str_eq(rig_rows(rig, "t"), "(1,11)");
    PQfinish(other);
    rig_free(rig);
}

Test(parallel, serialization_failures_are_retried_and_shown_if_they_last)
{
    struct rig *rig = rig_new(
        "CREATE SEQUENCE tries; CREATE FUNCTION lucky() RETURNS bool LANGUAGE plpgsql AS $$ BEGIN"
        " IF nextval('tries') < 9 THEN RAISE serialization_failure; END IF; RETURN true; END $$;"
        "CREATE TABLE t (id int PRIMARY KEY, code int CHECK (lucky()))");
    rig_write(rig, CHANGE_INSERT, rig_table(rig, "t", columns), NULL, "1,10");
    cr_assert_not(rig_apply(rig));
    cr_assert_eq(rig->outcome.error.kind, ERROR_UNAVAILABLE);
    assert_contains(rig->outcome.error.text, "40001");
    rig_apply_all(rig);
    cr_assert_eq(rig_count(rig, retries), 7);
    cr_assert_str_eq(rig_rows(rig, "t"), "(1,10)");
    rig_free(rig);
}

Test(parallel, an_early_copy_yields_too)
{
    struct line line = line_new("CREATE TABLE t (id int PRIMARY KEY, code int);"
                                "CREATE TABLE many (id int PRIMARY KEY)",
                                columns);
    struct table *many = rig_table(line.rig, "many", "id:int4:key");
    send_first(&line);
    line.rig->as_text = false;
    for (int id = 0; id < 3000; id++) {
        g_autofree char *row = g_strdup_printf("%d", id);
        rig_change(line.rig, CHANGE_INSERT, many, NULL, row);
    }
    /* The agent is also idle just before its COPY, when it holds nothing yet. */
    send_until(&line, "EXISTS (SELECT FROM pg_locks WHERE relation = 'many'::regclass"
                      " AND mode = 'RowExclusiveLock')");
    PGconn *other = sql_connect(line.rig->target);
    cr_assert(PQsendQuery(other, "BEGIN; LOCK many; COMMIT"));
    rig_await_count(line.rig, yields, 1);
    const char *target = line.rig->target;
    finish(&line, "", 1, 0);
    cr_assert_str_eq(sql_value(target, "SELECT count(*) FROM many"), "3000");
    PQfinish(other);
}
