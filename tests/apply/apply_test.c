#include "dataplane/base/lsn.h"
#include "tests/apply/rig.h"

static const char plain_schema[] = "CREATE TABLE t (id int PRIMARY KEY, doc text)";
static const char plain_columns[] = "id:int4:key doc:text";

static uint64_t stored_position(struct rig *rig)
{
    return lsn_parse(sql_value(rig->target, "SELECT position FROM tailrace.progress"));
}

Test(apply, changes_to_one_row_fold_into_one_write_and_keep_an_unchanged_value)
{
    struct rig *rig = rig_new("CREATE TABLE t (id int PRIMARY KEY, hits int, doc text);"
                              "INSERT INTO t VALUES (1, 0, 'old'), (2, 0, 'old')");
    struct table *table = rig_table(rig, "t", "id:int4:key hits:int4 doc:text");
    rig_write(rig, CHANGE_UPDATE, table, NULL, "1,1,new");
    rig_write(rig, CHANGE_INSERT, table, NULL, "3,0,fresh");
    for (int round = 0; round < 100; round++) {
        rig_write(rig, CHANGE_UPDATE, table, NULL, "1,2,U");
        rig_write(rig, CHANGE_UPDATE, table, NULL, "2,2,U");
        rig_write(rig, CHANGE_UPDATE, table, NULL, "3,2,U");
    }
    rig_apply_all(rig);
    cr_assert_str_eq(rig_rows(rig, "t"), "(1,2,new) (2,2,old) (3,2,fresh)");
    cr_assert_str_eq(sql_value(rig->target, "SELECT max(ctid) FROM t"), "(0,5)");
    cr_assert_eq(rig_count(rig, replays), 0);
    cr_assert_eq(stored_position(rig), rig->position);
    rig_free(rig);
}

Test(apply, a_row_that_comes_and_goes_still_finds_a_conflict)
{
    struct rig *rig = rig_new(
        "CREATE TABLE t (id int PRIMARY KEY, doc text); INSERT INTO t VALUES (5, 'theirs')");
    struct table *table = rig_table(rig, "t", plain_columns);
    rig_write(rig, CHANGE_INSERT, table, NULL, "1,a");
    rig_write(rig, CHANGE_INSERT, table, NULL, "5,ours");
    rig_write(rig, CHANGE_DELETE, table, "5,N", NULL);
    cr_assert_not(rig_apply(rig));
    cr_assert_eq(rig->outcome.kind, APPLY_REJECTED);
    cr_assert_str_eq(rig->outcome.reason, "duplicate");
    cr_assert_str_eq(rig_rows(rig, "t"), "(1,a) (5,theirs)");
    rig_free(rig);
}

Test(apply, all_before_a_bad_transaction_commits_and_nothing_of_it)
{
    struct rig *rig = rig_new(plain_schema);
    struct table *table = rig_table(rig, "t", plain_columns);
    rig_write(rig, CHANGE_INSERT, table, NULL, "1,a");
    rig_write(rig, CHANGE_INSERT, table, NULL, "2,b");
    uint64_t last_good = rig->position;
    rig_begin(rig);
    rig_change(rig, CHANGE_INSERT, table, NULL, "3,c");
    rig_change(rig, CHANGE_UPDATE, table, NULL, "9,missing");
    rig_commit(rig);
    rig_write(rig, CHANGE_INSERT, table, NULL, "4,d");

    cr_assert_not(rig_apply(rig));
    cr_assert_str_eq(rig->outcome.reason, "notfound");
    cr_assert_eq(rig->outcome.position, last_good + 10);
    assert_contains(rig->outcome.error.text, "an update of public.t");
    cr_assert_str_eq(rig_rows(rig, "t"), "(1,a) (2,b)");
    cr_assert_eq(stored_position(rig), last_good);

    sql_run(rig->target, "INSERT INTO t VALUES (9, 'back')");
    rig_apply_all(rig);
    cr_assert_str_eq(rig_rows(rig, "t"), "(1,a) (2,b) (3,c) (4,d) (9,missing)");
    rig_free(rig);
}

Test(apply, halts_exactly_before_a_change_that_the_target_cannot_take)
{
    struct rig *rig = rig_new(plain_schema);
    struct table *before = rig_table(rig, "t", plain_columns);
    struct table *after = rig_table(rig, "t", "id:int4:key renamed:text");
    rig_write(rig, CHANGE_INSERT, before, NULL, "1,a");
    rig_write(rig, CHANGE_INSERT, after, NULL, "2,b");
    cr_assert_not(rig_apply(rig));
    cr_assert_eq(rig->outcome.kind, APPLY_UNBOUND);
    cr_assert_str_eq(rig_rows(rig, "t"), "(1,a)");
    sql_run(rig->target, "ALTER TABLE t RENAME doc TO renamed");
    rig_apply_all(rig);
    cr_assert_str_eq(rig_rows(rig, "t"), "(1,a) (2,b)");
    rig_free(rig);
}

Test(apply, keeps_the_order_of_one_table_under_two_descriptors)
{
    struct rig *rig = rig_new("CREATE TABLE t (id int PRIMARY KEY, doc text, more int)");
    struct table *narrow = rig_table(rig, "t", plain_columns);
    struct table *wide = rig_table(rig, "t", "id:int4:key doc:text more:int4");
    rig_write(rig, CHANGE_INSERT, narrow, NULL, "1,a");
    rig_write(rig, CHANGE_UPDATE, wide, NULL, "1,b,7");
    rig_write(rig, CHANGE_UPDATE, narrow, NULL, "1,c");
    rig_apply_all(rig);
    cr_assert_str_eq(rig_rows(rig, "t"), "(1,c,7)");
    cr_assert_eq(rig_count(rig, replays), 0);
    rig_free(rig);
}

static void begin_large(struct rig *rig, struct table *table, int rows)
{
    rig_begin(rig);
    for (int id = 100; id < 100 + rows; id++) {
        char row[32];
        g_snprintf(row, sizeof row, "%d,large", id);
        rig_change(rig, CHANGE_INSERT, table, NULL, row);
    }
    rig_publish(rig);
}

Test(apply, pieces_are_never_visible_and_abandoned_ones_are_rolled_back)
{
    struct rig *rig = rig_new(plain_schema);
    struct table *table = rig_table(rig, "t", plain_columns);
    rig_write(rig, CHANGE_INSERT, table, NULL, "1,a");
    begin_large(rig, table, 130000);
    rig_start(rig);
    while (strcmp(sql_value(rig->target, "SELECT pg_relation_size('t') > 4000000"), "t") != 0) {
        for (int step = 0; step < 200; step++)
            cr_assert(rig_step(rig));
    }
    cr_assert_str_eq(rig_rows(rig, "t"), "(1,a)");

    log_writer_abandon(rig->writer);
    begin_large(rig, table, 20000);
    rig_commit(rig);
    rig_apply_all(rig);
    cr_assert_str_eq(sql_value(rig->target, "SELECT count(*) FROM t"), "20001");
    rig_free(rig);
}

Test(apply, commits_nothing_once_the_progress_row_has_moved)
{
    struct rig *rig = rig_new(plain_schema);
    struct table *table = rig_table(rig, "t", plain_columns);
    const char *const intrusions[] = {"epoch = epoch + 1", "position = position + 1"};
    for (size_t index = 0; index < G_N_ELEMENTS(intrusions); index++) {
        rig_start(rig);
        sql_run(rig->target, "UPDATE tailrace.progress SET %s", intrusions[index]);
        rig_write(rig, CHANGE_INSERT, table, NULL, index == 0 ? "1,a" : "2,b");
        cr_assert_not(rig_apply(rig));
        assert_contains(rig->outcome.error.text, "changed by another process");
        cr_assert_str_eq(rig_rows(rig, "t"), "");
    }
    rig_free(rig);
}

Test(apply, a_claim_ends_an_earlier_connection_that_holds_the_progress_row)
{
    struct rig *rig = rig_new(plain_schema);
    struct error error;
    g_autoptr(pg_handle) frozen = pg_connect(&rig->database, PG_MODE_SQL, "apply", &error);
    cr_assert(progress_join(frozen, &rig->key, &error));
    cr_assert(pg_run(frozen,
                     "BEGIN; INSERT INTO public.t VALUES (1, 'late');"
                     " UPDATE tailrace.progress SET position = '0/FFFF'",
                     NULL, &error));
    rig_write(rig, CHANGE_INSERT, rig_table(rig, "t", plain_columns), NULL, "1,a");
    rig_apply_all(rig);
    cr_assert_not(pg_run(frozen, "COMMIT", NULL, &error));
    cr_assert_str_eq(rig_rows(rig, "t"), "(1,a)");
    rig_free(rig);
}

Test(apply, a_gap_in_the_log_stops_it)
{
    struct rig *rig = rig_new(plain_schema);
    struct table *table = rig_table(rig, "t", plain_columns);
    rig_write(rig, CHANGE_INSERT, table, NULL, "1,a");
    log_writer_flush(rig->writer);
    message_release(log_writer_take(rig->writer));
    rig_write(rig, CHANGE_INSERT, table, NULL, "2,b");
    cr_assert_not(rig_apply(rig));
    cr_assert_eq(rig->outcome.kind, APPLY_GAP);
    assert_contains(rig->outcome.error.text, "from 0/3E8 to 0/3F2 are missing");
    cr_assert_str_eq(rig_rows(rig, "t"), "");
    rig_free(rig);
}

Test(apply, a_huge_value_arrives_whole_and_then_the_connection_is_renewed)
{
    struct rig *rig = rig_new(plain_schema);
    struct table *table = rig_table(rig, "t", plain_columns);
    g_autofree char *row = g_strnfill(30000002, 'x');
    row[0] = '1';
    row[1] = ',';
    rig_write(rig, CHANGE_INSERT, table, NULL, row);
    rig_apply_all(rig);
    cr_assert_str_eq(sql_value(rig->target, "SELECT doc = repeat('x', 30000000) FROM t"), "t");
    for (int step = 0; step < 1000 && rig->running && rig_step(rig); step++)
        continue;
    cr_assert_not(rig->running);
    cr_assert_eq(rig->outcome.kind, APPLY_INTERRUPTED);
    rig_free(rig);
}

Test(apply, can_be_interrupted_while_a_large_value_is_stuck_on_its_way)
{
    struct rig *rig = rig_new(plain_schema);
    struct table *table = rig_table(rig, "t", plain_columns);
    PGconn *blocker = sql_connect(rig->target);
    sql_session_run(blocker, "BEGIN; LOCK t");
    g_autofree char *row = g_strnfill(5000002, 'x');
    row[0] = '1';
    row[1] = ',';
    rig_write(rig, CHANGE_INSERT, table, NULL, row);
    rig_publish(rig);
    rig_start(rig);
    rig_await(rig, "EXISTS (SELECT FROM pg_locks WHERE NOT granted)");
    apply_interrupt(rig->apply);
    cr_assert_not(rig_step(rig));
    PQfinish(blocker);
    rig_apply_all(rig);
    cr_assert_str_eq(sql_value(rig->target, "SELECT length(doc) FROM t"), "5000000");
    rig_free(rig);
}

/* A full queue takes the rest of a large transaction only once all before it is released. */
Test(apply, an_interval_with_no_rows_is_stored_before_a_transaction_in_pieces)
{
    struct rig *rig = rig_new(plain_schema);
    struct table *table = rig_table(rig, "t", plain_columns);
    rig_write(rig, CHANGE_INSERT, table, NULL, "1,a");
    rig_apply_all(rig);
    rig_begin(rig);
    rig_commit(rig);
    uint64_t empty = rig->position;
    begin_large(rig, table, 20000);
    for (int step = 0; step < 100000 && rig_count(rig, stored) < empty; step++)
        cr_assert(rig_step(rig));
    cr_assert_eq(stored_position(rig), empty);
    rig_free(rig);
}

Test(apply, a_batch_locks_no_more_tables_than_the_server_has_room_for)
{
    enum {
        TABLES = BATCH_TABLE_LIMIT + 1
    };
    g_autofree char *schema = g_strdup_printf(
        "DO $$ BEGIN FOR n IN 1..%d LOOP EXECUTE format('CREATE TABLE t%%s (id int)', n);"
        " END LOOP; END $$",
        TABLES);
    struct rig *rig = rig_new(schema);
    for (int number = 1; number <= TABLES; number++) {
        g_autofree char *name = g_strdup_printf("t%d", number);
        rig_write(rig, CHANGE_INSERT, rig_table(rig, name, "id:int4"), NULL, "1");
    }
    rig_apply_all(rig);
    cr_assert_eq(rig_count(rig, batches), 2);
    rig_free(rig);
}

Test(apply, a_table_is_bound_without_the_lock_that_an_agent_may_hold)
{
    struct rig *rig = rig_new(
        "CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (2 * id) STORED)");
    PGconn *holder = sql_connect(rig->target);
    sql_session_run(holder, "BEGIN; TRUNCATE t");
    rig_start(rig);
    struct error error;
    g_autoptr(binding_handle) binding = NULL;
    cr_assert(pg_run(rig->control, "SET lock_timeout = '5s'", NULL, &error));
    cr_assert_eq(
        binding_new(rig->control, rig_table(rig, "t", "id:int4:key"), false, &binding, &error),
        FIT_GOOD, "%s", error.text);
    PQfinish(holder);
    rig_free(rig);
}
