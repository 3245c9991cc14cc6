/* What `check` foresees, and what `remove` spares. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "tests/system/shop.h"

Test(check, remove_spares_the_users_files_in_a_data_dir)
{
    struct shop shop = shop_running(ONE_PROCESS);
    cluster_stop(shop.cluster, NULL);
    const char *data_dir = EAST(shop.cluster)->data_dir;
    cr_assert_eq(mkdir(text_of("%s/queues/mine", data_dir), 0700), 0);
    const char *files[] = {"state/notes", "queues/notes", "queues/mine/data.mdb"};
    for (size_t index = 0; index < G_N_ELEMENTS(files); index++)
        file_write(text_of("%s/%s", data_dir, files[index]), "mine");
    cluster_command(shop.cluster, 0, "remove", "--yes");
    for (size_t index = 0; index < G_N_ELEMENTS(files); index++)
        cr_assert_str_eq(file_text(text_of("%s/%s", data_dir, files[index])), "mine");
    cr_assert_str_eq(
        child_check(.arguments = STRINGS("find", data_dir, "-type", "f", "-printf", "x")), "xxx");
    cr_assert_not(g_file_test(WEST(shop.cluster)->data_dir, G_FILE_TEST_EXISTS));
}

Test(check, two_nodes_with_one_address)
{
    struct cluster *cluster = cluster_without_databases();
    EAST(cluster)->settings = WEST(cluster)->settings = "address = 127.0.0.1:7400";
    cluster_write(cluster);
    assert_contains(cluster_command(cluster, 2, "check"),
                    "tailrace.conf:10: nodes east and west have the same `address`");
}

/* Root may read and write anything, and another user may not reach the build folder. */
static struct child_result check_unprivileged(const struct cluster *cluster, const char *option)
{
    const char *program = cluster_path(cluster, "tailrace");
    child_check(.arguments = STRINGS("install", TAILRACE_PROGRAM, program));
    return child_run(.arguments =
                         STRINGS(program, "--json", "-c", cluster->config_path, "check", option),
                     .as_postgres = true);
}

Test(check, files_and_folders_that_this_user_may_not_use)
{
    struct cluster *cluster = cluster_without_databases();
    const char *closed = cluster_path(cluster, "closed");
    cr_assert_eq(mkdir(closed, 0555), 0);
    EAST(cluster)->data_dir = text_of("%s/data/east", closed);
    cluster_write(cluster);
    cr_assert_eq(chmod(cluster->config_path, 0), 0);
    assert_contains(check_unprivileged(cluster, NULL).output,
                    "Permission denied; run as its owner");

    cr_assert_eq(chmod(cluster->config_path, 0644), 0);
    const char *cause = text_of("cannot use the data_dir %s: Permission", EAST(cluster)->data_dir);
    json_t *report = report_parse(check_unprivileged(cluster, "--node=east").output);
    assert_contains(report_at(report, "problems"), cause);
    report = report_parse(check_unprivileged(cluster, NULL).output);
    assert_contains(report_at(report, "warnings"), cause);
    cr_assert_null(strstr(report_at(report, "problems"), "data_dir"));
}

Test(check, patterns_that_match_nothing)
{
    struct shop shop = shop_new(ONE_PROCESS);
    sql_run(shop.source, "CREATE UNLOGGED TABLE scratch ()");
    shop.cluster->subscriptions = "[subscription orders]\nsource = east\ntarget = west\n"
                                  "tables = public.*, Sales\nexclude = scratch, scrach\n";
    cluster_write(shop.cluster);
    const char *text = cluster_command(shop.cluster, 0, "check");
    assert_contains(text, "`scrach` in `exclude` of subscription orders matches no table yet\n");
    assert_contains(
        text,
        "`Sales` in `tables` of subscription orders matches no table yet; a name with capitals");
    cr_assert_null(strstr(text, "scratch"), "%s", text);
}

static const json_t *sole_problem(const json_t *report, const char *part)
{
    const json_t *problems = json_object_get(report, "problems");
    cr_assert_eq(json_array_size(problems), 1, "%s", report_at(problems, ""));
    assert_contains(report_at(problems, "0/message"), part);
    return json_array_get(problems, 0);
}

static void expect_no_truncate(const json_t *report, const char *part)
{
    cr_assert_null(strstr(report_at(sole_problem(report, part), ""), "TRUNCATE"));
}

Test(check, a_table_has_one_writer)
{
    struct shop shop = shop_new(ONE_PROCESS);
    shop_run_on_both(&shop, "CREATE TABLE visits (id int PRIMARY KEY)");
    struct child *first = cluster_spawn(shop.cluster, "run", "--yes");
    cluster_wait(shop.cluster);
    child_signal(first, SIGTERM);
    cluster_collect(shop.cluster, first, 0);
    expect_no_truncate(
        cluster_json(shop.cluster, 1, "check", "--from", shop.source, "--to", shop.target),
        "already fed by subscription orders of cluster shop");

    shop.cluster->subscriptions =
        text_of("[subscription again]\nsource = east\ntarget = west\ntables = *\n%s",
                shop.cluster->subscriptions);
    cluster_write(shop.cluster);
    expect_no_truncate(cluster_json(shop.cluster, 1, "check"),
                       "subscriptions again and orders would both write");
}

Test(check, a_pair_is_not_run_again_from_another_folder)
{
    struct shop shop = shop_new(ONE_PROCESS);
    struct cluster *other = cluster_new(ONE_PROCESS, shop.source, shop.target);
    cr_assert(remove(shop.cluster->config_path) == 0 && remove(other->config_path) == 0);
    const char *const *words = STRINGS("run", "--yes", "--from", shop.source, "--to", shop.target);
    struct child *first = cluster_spawn_with(shop.cluster, words);
    cr_assert(child_await_text(first, "running, with its data", TEST_PATIENCE_SECONDS));
    cluster_wait(shop.cluster);
    assert_contains(cluster_collect(other, cluster_spawn_with(other, words), 1), "already fed by");
    assert_value(shop.source, "1", "SELECT count(*) FROM pg_replication_slots");
    child_signal(first, SIGTERM);
    cluster_collect(shop.cluster, first, 0);
}

Test(check, rows_on_the_target_are_one_problem_with_a_fix_that_works)
{
    struct shop shop = shop_new(ONE_PROCESS);
    expect_no_truncate(
        cluster_json(shop.cluster, 1, "check", "--from", shop.source, "--to", shop.source),
        "the same one");
    expect_no_truncate(
        cluster_json(shop.cluster, 1, "check", "--from", shop.target, "--to", shop.source),
        "swapped?");

    shop_run_on_both(&shop, "CREATE TABLE lines (id int REFERENCES orders) PARTITION BY LIST (id);"
                            "CREATE TABLE \"Other lines\" PARTITION OF lines DEFAULT;"
                            "DO $$ BEGIN FOR n IN 1..20 LOOP EXECUTE format('CREATE TABLE %I AS "
                            "SELECT 1 id', repeat('t', 60) || n); END LOOP; END $$");
    sql_run(shop.target,
            "INSERT INTO orders VALUES (1); CREATE TABLE own (id int REFERENCES orders);"
            "CREATE TABLE heir () INHERITS (orders); INSERT INTO heir VALUES (2)");
    expect_no_truncate(cluster_json(shop.cluster, 1, "check"), "a foreign key of public.own");

    sql_run(shop.target, "DROP TABLE own");
    const json_t *problem =
        sole_problem(cluster_json(shop.cluster, 1, "check"), "each of 21 tables");
    assert_contains(report_at(problem, "message"),
                    "already holds rows in the target, database copy on /");
    const char *sql = report_at(problem, "sql");
    cr_assert_gt(strlen(sql), 1024);
    assert_contains(cluster_command(shop.cluster, 1, "check"), sql);
    sql_run(shop.target, "%s", sql);
    cluster_command(shop.cluster, 0, "check");
    assert_value(shop.target, "1", "SELECT count(*) FROM heir");
}
