/* The statements by which rows arrive. A column that only the target has records them. */
#include "tests/apply/rig.h"

static const char witness_schema[] =
    "CREATE TABLE t (id int PRIMARY KEY, doc text, via text DEFAULT left(current_query(), 4))";
static const char columns[] = "id:int4:key doc:text";

/* A transaction for each. */
static void write_rows(struct rig *rig, enum change_kind kind, struct table *table, int first,
                       int count, const char *doc)
{
    for (int id = first; id < first + count; id++) {
        g_autofree char *row = g_strdup_printf("%d,%s", id, doc);
        rig_write(rig, kind, table, NULL, row);
    }
}

static const char *tally(struct rig *rig, const char *column)
{
    return sql_value(rig->target,
                     "SELECT string_agg(line, ', ' ORDER BY line) FROM"
                     " (SELECT concat(%s, ' ', count(*)) line FROM t GROUP BY %s) lines",
                     column, column);
}

Test(sets, inserts_go_alone_by_arrays_or_by_copy_as_their_number_grows)
{
    struct rig *rig = rig_new(witness_schema);
    struct table *table = rig_table(rig, "t", columns);
    const int counts[] = {1, 100, 2100};
    for (size_t index = 0; index < G_N_ELEMENTS(counts); index++) {
        rig_begin(rig);
        for (int id = counts[index]; id < 2 * counts[index]; id++) {
            g_autofree char *row = g_strdup_printf("%d,%s", id, id % 2 == 0 ? "N" : "text");
            rig_change(rig, CHANGE_INSERT, table, NULL, row);
        }
        rig_commit(rig);
        rig_apply_all(rig);
    }
    cr_assert_str_eq(tally(rig, "via"), "COPY 2100, INSE 100, WITH 1");
    cr_assert_str_eq(tally(rig, "doc"), " 1100, text 1101");
    cr_assert_eq(rig_count(rig, replays), 0);
    rig_free(rig);
}

Test(sets, a_bad_row_in_a_copy_is_traced_to_its_transaction)
{
    struct rig *rig = rig_new(witness_schema);
    sql_run(rig->target, "INSERT INTO t VALUES (2500, 'theirs')");
    write_rows(rig, CHANGE_INSERT, rig_table(rig, "t", columns), 1, 3000, "ours");
    cr_assert_not(rig_apply(rig));
    cr_assert_str_eq(rig->outcome.reason, "duplicate");
    cr_assert_str_eq(tally(rig, "doc"), "ours 2499, theirs 1");
    rig_free(rig);
}

Test(sets, a_copy_converts_its_rows_and_keeps_its_names)
{
    struct rig *rig = rig_new("CREATE TABLE t (id int PRIMARY KEY, \"é\" text,"
                              " via text DEFAULT left(current_query(), 4))");
    const struct column described[] = {
        {"id", {"pg_catalog", "int4"}, -1, COLUMN_KEY, 0, .recipe = NULL},
        {"é", {"pg_catalog", "text"}, -1, 0, 0, .recipe = NULL}};
    struct table *table = table_new(&(struct table_shape){
        .name = {"public", "t"}, .columns = described, .column_count = 2, .encoding = "LATIN1"});
    g_ptr_array_add(rig->tables, table);
    write_rows(rig, CHANGE_INSERT, table, 1, 2100, "\xff");
    rig_apply_all(rig);
    cr_assert_str_eq(tally(rig, "via || \"é\""), "COPYÿ 2100");
    rig_free(rig);
}

Test(sets, many_updates_in_any_order_reach_their_own_rows)
{
    struct rig *rig = rig_new("CREATE TABLE t (id int PRIMARY KEY, doc text);"
                              "INSERT INTO t SELECT generate_series(-10000, 10006)");
    struct table *table = rig_table(rig, "t", columns);
    rig_begin(rig);
    for (int step = 0; step < 20007; step++) {
        int id = step * 7919 % 20007 - 10000;
        g_autofree char *row = g_strdup_printf("%d,%d", id, id);
        rig_change(rig, CHANGE_UPDATE, table, NULL, row);
    }
    rig_commit(rig);
    rig_apply_all(rig);
    cr_assert_str_eq(tally(rig, "doc = id::text"), "t 20007");
    cr_assert_eq(rig_count(rig, replays), 0);
    rig_free(rig);
}

Test(sets, a_row_that_is_deleted_and_inserted_keeps_nothing_of_the_old_one)
{
    struct rig *rig =
        rig_new("CREATE TABLE t (id int PRIMARY KEY, doc text, own int DEFAULT 0);"
                "CREATE TABLE u (id int PRIMARY KEY, doc text);"
                "INSERT INTO t VALUES (1, 'old', 7); INSERT INTO u VALUES (1, 'old')");
    struct table *tables[] = {rig_table(rig, "t", columns), rig_table(rig, "u", columns)};
    for (size_t index = 0; index < G_N_ELEMENTS(tables); index++) {
        rig_write(rig, CHANGE_DELETE, tables[index], "1,N", NULL);
        rig_write(rig, CHANGE_INSERT, tables[index], NULL, "1,N");
    }
    rig_apply_all(rig);
    cr_assert_str_eq(rig_rows(rig, "t"), "(1,,0)");
    cr_assert_str_eq(rig_rows(rig, "u"), "(1,)");
    rig_free(rig);
}

Test(sets, a_key_that_is_inserted_twice_is_a_duplicate_whatever_follows)
{
    struct rig *rig = rig_new("CREATE TABLE t (id int PRIMARY KEY, doc text)");
    struct table *table = rig_table(rig, "t", columns);
    rig_write(rig, CHANGE_INSERT, table, NULL, "1,a");
    rig_write(rig, CHANGE_INSERT, table, NULL, "1,b");
    rig_write(rig, CHANGE_DELETE, table, "1,N", NULL);
    cr_assert_not(rig_apply(rig));
    cr_assert_str_eq(rig->outcome.reason, "duplicate");
    rig_free(rig);
}

/* Such a transaction is sent with its commit, so only the server can stop it. */
Test(sets, a_short_transaction_with_a_missing_row_commits_nothing)
{
    struct rig *rig = rig_new(witness_schema);
    struct table *table = rig_table(rig, "t", columns);
    rig_begin(rig);
    rig_change(rig, CHANGE_INSERT, table, NULL, "1,a");
    rig_change(rig, CHANGE_UPDATE, table, NULL, "2,b");
    rig_commit(rig);
    cr_assert_not(rig_apply(rig));
    cr_assert_str_eq(rig->outcome.reason, "notfound");
    cr_assert_str_eq(rig_rows(rig, "t"), "");
    rig_free(rig);
}

Test(sets, a_short_transaction_that_fails_at_its_commit_says_why)
{
    struct rig *rig = rig_new(
        "CREATE TABLE t (id int PRIMARY KEY, doc text);"
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS"
        " $$ BEGIN RAISE 'not today'; END $$;"
        "CREATE CONSTRAINT TRIGGER refuse AFTER UPDATE ON tailrace.progress INITIALLY DEFERRED"
        " FOR EACH ROW EXECUTE FUNCTION refuse();"
        "ALTER TABLE tailrace.progress ENABLE REPLICA TRIGGER refuse");
    rig_write(rig, CHANGE_INSERT, rig_table(rig, "t", columns), NULL, "1,a");
    cr_assert_not(rig_apply(rig));
    cr_assert_eq(rig->outcome.error.kind, ERROR_OPERATOR, "%s", rig->outcome.error.text);
    assert_contains(rig->outcome.error.text, "not today");
    cr_assert_str_eq(rig_rows(rig, "t"), "");
    rig_free(rig);
}

Test(sets, each_key_is_looked_up_though_the_server_expects_one_row)
{
    struct rig *rig =
        rig_new("CREATE TABLE t (id int PRIMARY KEY, doc text) WITH (autovacuum_enabled = off);"
                "INSERT INTO t VALUES (0); ANALYZE t; INSERT INTO t SELECT generate_series(1, 99)");
    struct table *table = rig_table(rig, "t", columns);
    write_rows(rig, CHANGE_UPDATE, table, 0, 50, "changed");
    write_rows(rig, CHANGE_INSERT, table, 100, 50, "brief");
    for (int id = 50; id < 150; id++) {
        g_autofree char *row = g_strdup_printf("%d,N", id);
        rig_write(rig, CHANGE_DELETE, table, row, NULL);
    }
    rig_apply_all(rig);
    cr_assert_str_eq(tally(rig, "doc"), "changed 50");
    const char *target = rig->target;
    rig_free(rig);
    sql_await(target, "SELECT n_tup_del = 50 FROM pg_stat_user_tables WHERE relname = 't'");
    cr_assert_str_eq(
        sql_value(target, "SELECT idx_scan >= 150 FROM pg_stat_user_tables WHERE relname = 't'"),
        "t");
}

/* The server walks all the versions that its own transaction has made of a row to find the last. */
Test(sets, changes_that_cannot_be_folded_commit_a_thousand_at_a_time)
{
    struct rig *rig = rig_new("CREATE TABLE t (id int PRIMARY KEY, doc text);"
                              "CREATE TRIGGER watch BEFORE UPDATE ON t FOR EACH ROW"
                              " EXECUTE FUNCTION suppress_redundant_updates_trigger();"
                              "ALTER TABLE t ENABLE ALWAYS TRIGGER watch;"
                              "INSERT INTO t VALUES (1, 'first')");
    struct table *table = rig_table(rig, "t", "id:int4:key doc:text");
    for (int turn = 1; turn <= 5000; turn++) {
        g_autofree char *row = g_strdup_printf("1,%d", turn);
        rig_write(rig, CHANGE_UPDATE, table, NULL, row);
    }
    rig_apply_all(rig);
    cr_assert_geq(rig_count(rig, batches), 5);
    cr_assert_str_eq(rig_rows(rig, "t"), "(1,5000)");
    rig_free(rig);
}
