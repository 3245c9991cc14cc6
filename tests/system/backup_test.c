/* `backup`, `restore` and `queue move`. */
#include <sys/stat.h>

#include "tests/support/volume.h"
#include "tests/system/bank.h"
#include "tests/system/company.h"

static const char *shell(const char *script)
{
    return child_check(.arguments = STRINGS("sh", "-ec", script));
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static const char *restore(const struct cluster *cluster, const struct cluster_node *node,
                           int status, const char *backup)
{
    return cluster_command(cluster, status, "-n", node->name, "restore", backup, "--yes");
}

static void remove_old_wal(const char *database)
{
    for (int round = 0; round < 2; round++) {
        sql_run(database, "SELECT pg_switch_wal()");
        await_slots(database);
        sql_run(database, "CHECKPOINT");
    }
}

/* The source goes back while its target lacks changes that the backup has never seen. */
static void restore_under_pgbench(const char *log, bool keeps_wal)
{
    struct bank bank;
    bank_open(&bank, OVER_SOCKETS, SERVER_OLDEST_VERSION);
    struct cluster *cluster = bank.cluster;
    const char *backup = scratch_path("backup-%s-%d", log, keeps_wal);
    const char *copy_sql = "SELECT xmin FROM pgbench_history ORDER BY mtime LIMIT 1";
    sql_run(bank.source, "ALTER SYSTEM SET wal_keep_size = '%s'", keeps_wal ? "1GB" : "0");
    sql_run(bank.source, "SELECT pg_reload_conf()");
    EAST(cluster)->settings = text_of("log = %s\n", log);
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    const char *copy = sql_value(bank.target, "%s", copy_sql);
    cluster_command(cluster, 0, "backup", backup);
    bank_await_new_sums(&bank);

    cluster_kill(cluster, WEST(cluster));
    if (keeps_wal)
        await_slots(bank.source);
    else
        remove_old_wal(bank.source);
    cluster_kill(cluster, EAST(cluster));
    node_delete_data_dir(EAST(cluster));
    assert_contains(restore(cluster, EAST(cluster), 0, backup), "slot has moved on");
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    bank_await_new_sums(&bank);
    bool is_reloaded = !g_str_equal(copy, sql_value(bank.target, "%s", copy_sql));
    cr_assert_eq(is_reloaded, !keeps_wal || g_str_equal(log, "pgoutput"));

    copy = sql_value(bank.target, "%s", copy_sql);
    cluster_kill(cluster, WEST(cluster));
    assert_contains(restore(cluster, WEST(cluster), 0, backup), "are discarded");
    cluster_start(cluster, WEST(cluster));
    bank_await_new_sums(&bank);
    bank_close(&bank, 3 * SUMS_BETWEEN_KILLS);
    assert_value(bank.target, copy, "%s", copy_sql);
}

Test(backup, a_source_and_its_target_are_restored_under_pgbench)
{
    static const struct {
        const char *log;
        bool keeps_wal;
    } variants[] = {{"stream", true}, {"pgoutput", true}, {"files", true}, {"files", false}};
    for (unsigned index = 0; index < G_N_ELEMENTS(variants); index++) {
        if (test_full() || index == test_seed() % G_N_ELEMENTS(variants))
            restore_under_pgbench(variants[index].log, variants[index].keeps_wal);
    }
}

static void kill_restore_at(const struct cluster *cluster, const char *backup, const char *path)
{
    struct child *command = cluster_spawn(cluster, "-n", "east", "restore", backup, "--yes");
    while (!exists(path) && child_wait(command, 0) == CHILD_RUNNING)
        g_usleep(100);
    child_kill(command);
}

/* Under pgoutput nothing is captured twice, so only the backup can have those rows. */
Test(backup, it_keeps_a_backlog_that_is_nowhere_else_and_a_killed_restore_can_be_run_again)
{
    struct shop shop = shop_running_apart(OVER_SOCKETS, BULK_TABLE, "log = pgoutput\n", "");
    struct cluster *cluster = shop.cluster;
    const char *copy = shop_copy_number(&shop);
    const char *data_dir = EAST(cluster)->data_dir;
    const char *backup = scratch_path("backup");
    cluster_stop(cluster, WEST(cluster));
    add_bulk(shop.source, 20000);
    await_slots(shop.source);
    cluster_stop(cluster, EAST(cluster));
    shell(text_of("cd %s; touch tenure adopted.conf standby", data_dir));
    cluster_command(cluster, 0, "-n", "east", "queue", "move", "send", scratch_path("."));
    cluster_command(cluster, 0, "-n", "east", "backup", backup);
    cr_assert_str_eq(shell(text_of("cd %s; find . -type f | LC_ALL=C sort | xargs", backup)),
                     "./east/manifest.json ./east/queues/send/data.mdb ./east/queues/send/format "
                     "./east/state/data.mdb ./east/state/format ./east/tailrace.conf\n");
    cr_assert_str_empty(shell(text_of("find %s -perm /077", backup)));

    assert_contains(restore(cluster, EAST(cluster), 0, backup), "where it has been moved");
    cr_assert_str_eq(shell(text_of("ls %s | xargs", data_dir)), "lock queues standby state\n");
    node_delete_data_dir(EAST(cluster));
    kill_restore_at(cluster, backup, text_of("%s/queues/send/next.mdb", data_dir));
    assert_contains(restore(cluster, EAST(cluster), 0, backup), "goes into the data_dir");
    cluster_start(cluster, NULL);
    cluster_finish(cluster);
    cr_assert_str_eq(shop_copy_number(&shop), copy);
}

static void expect_refusal(const struct cluster *cluster, const char *edit, const char *reason)
{
    const char *spoiled = scratch_path("spoiled");
    shell(text_of("rm -rf %s; cp -a %s %s; cd %s; %s", spoiled, scratch_path("backup"), spoiled,
                  spoiled, edit));
    assert_contains(cluster_command(cluster, 1, "restore", spoiled, "--yes"), reason);
}

static void expect_refusals(struct cluster *cluster)
{
    const char *backup = scratch_path("backup");
    const char *digest = text_of("cat %s/state/data.mdb %s/queues/send/data.mdb | cksum",
                                 EAST(cluster)->data_dir, EAST(cluster)->data_dir);
    const char *before = shell(digest);
    assert_contains(cluster_command(cluster, 2, "restore", backup), "Tailrace will restore");
    expect_refusal(cluster, "rm west/manifest.json", "was never finished");
    expect_refusal(cluster, "printf x | dd of=west/state/data.mdb bs=1 seek=9000 conv=notrunc",
                   "fails its checksum");
    expect_refusal(cluster, "rm west/queues/*/data.mdb", "No such file");
    expect_refusal(cluster, "sed -i s/receive-orders/other/ west/manifest.json", "is damaged");
    expect_refusal(cluster, "sed -i 's/\"version\": 1/\"version\": 2/' west/manifest.json",
                   "has format version 2");
    expect_refusal(cluster, "echo 999 >west/state/format", "has format version 999");
    expect_refusal(cluster, "rm -r west; cp -a east west", "is a backup of node east");
    expect_refusal(cluster, "rm -r east west", "has no backup");
    assert_contains(
        cluster_command(
            cluster, 1, "-c",
            scratch_write("other.conf", shell(text_of("sed 's/^name = .*/name = other/' %s",
                                                      cluster->config_path))),
            "restore", backup, "--yes"),
        "of cluster other");
    cr_assert_str_eq(shell(digest), before);
}

Test(backup, a_restore_refuses_what_it_cannot_trust_and_undoes_no_later_pause_or_switchover)
{
    struct shop shop = shop_running_apart(OVER_SOCKETS, BULK_TABLE, "", "");
    struct cluster *cluster = shop.cluster;
    const char *backup = scratch_path("backup");
    cr_assert_str_eq(report_at(cluster_json(cluster, 0, "backup", backup), "backups/1/node"),
                     "west");
    assert_contains(cluster_command(cluster, 1, "backup", backup), "is not empty");
    assert_contains(cluster_command(cluster, 2, "backup"), "name a folder");
    assert_contains(restore(cluster, EAST(cluster), 1, backup), "stop it first");
    cluster_command(cluster, 0, "pause", "apply");
    sql_await(shop.target, "SELECT bool_and(paused) FROM tailrace.progress");
    cluster_stop(cluster, NULL);
    expect_refusals(cluster);
    cluster_command(cluster, 0, "restore", backup, "--yes");
    cluster_start(cluster, NULL);
    node_expect_log(WEST(cluster), "stays paused");
    cluster_command(cluster, 0, "resume");

    add_bulk(shop.source, 10);
    cluster_command(cluster, 0, "switchover", "--to", "west", "--yes");
    for (int turn = 0; turn < (test_full() ? 2 : 1); turn++) {
        const char *primary = turn == 0 ? shop.target : shop.source;
        if (turn == 1)
            cluster_command(cluster, 0, "switchover", "--to", "east", "--yes");
        add_bulk(primary, 10);
        cluster_converge(cluster);
        cluster_stop(cluster, NULL);
        add_bulk(primary, 10);
        node_delete_data_dir(EAST(cluster));
        node_delete_data_dir(WEST(cluster));
        assert_contains(cluster_command(cluster, 0, "restore", backup, "--yes"),
                        turn == 0 ? "its source is node west" : "its source is node east");
        cluster_start(cluster, NULL);
        cluster_converge(cluster);
        assert_value(primary, turn == 0 ? "30" : "50", "SELECT count(*) FROM bulk");
    }
    cluster_finish(cluster);
}

/* The target goes on with the stream of a data_dir that was made in place of the lost one. */
static void restore_after_later_stream(void)
{
    struct shop shop = shop_running_apart(ONE_PROCESS, BULK_TABLE, "", "");
    struct cluster *cluster = shop.cluster;
    const char *backup = scratch_path("backup");
    cluster_command(cluster, 0, "-n", "east", "backup", backup);
    for (int round = 0; round < 2; round++) {
        cluster_stop(cluster, NULL);
        if (round == 0)
            node_delete_data_dir(EAST(cluster));
        else
            restore(cluster, EAST(cluster), 0, backup);
        add_bulk(shop.source, 10);
        cluster_start(cluster, NULL);
        cluster_wait(cluster);
        add_bulk(shop.source, 10);
        cluster_converge(cluster);
    }
    cluster_finish(cluster);
}

static void restore_after_failover(void)
{
    struct shop shop = shop_running_apart(OVER_SOCKETS, BULK_TABLE, "", "");
    struct cluster *cluster = shop.cluster;
    const char *backup = scratch_path("stranded");
    cluster_stop(cluster, WEST(cluster));
    add_bulk(shop.source, 10);
    remove_old_wal(shop.source);
    cluster_stop(cluster, EAST(cluster));
    cluster_command(cluster, 0, "-n", "east", "backup", backup);
    node_delete_data_dir(EAST(cluster));
    server_stop(shop.server);
    cluster_start(cluster, WEST(cluster));
    cluster_await(cluster, "nodes/1/state", "running");
    cluster_command(cluster, 0, "failover", "--to", "west", "--force", "--yes");
    assert_contains(restore(cluster, EAST(cluster), 0, backup), "cannot be asked");
    server_start(shop.server);
    cluster_start(cluster, EAST(cluster));
    cluster_await(cluster, "nodes/0/capture/state", "capturing");
    assert_value(shop.target, "0", "SELECT count(*) FROM bulk");
    cluster_command(cluster, 0, "switchback", "--yes");
    cluster_finish(cluster);
    assert_value(shop.target, "10", "SELECT count(*) FROM bulk");
}

static void restore_a_writer(const char *mode)
{
    struct company company = company_running(
        OVER_SOCKETS, 2, text_of("mode = %s", mode),
        "CREATE TABLE notes (id int PRIMARY KEY, n int); INSERT INTO notes VALUES (1, 0)");
    struct cluster *cluster = company.cluster;
    const char *backup = scratch_path("%s", mode);
    sql_run(company.databases[0], "ALTER SYSTEM SET wal_keep_size = '1GB'");
    sql_run(company.databases[0], "SELECT pg_reload_conf()");
    cluster_command(cluster, 0, "backup", backup);
    for (unsigned node = 0; node < 2; node++) {
        sql_run(company.databases[node], "UPDATE notes SET n = n + 1 WHERE id = 1");
        cluster_converge(cluster);
        cluster_kill(cluster, &cluster->nodes[node]);
        sql_run(company.databases[0], "INSERT INTO notes VALUES (%u, 1)", 10 + node);
        sql_run(company.databases[1], "INSERT INTO notes VALUES (%u, 1)", 20 + node);
        restore(cluster, &cluster->nodes[node], 0, backup);
        cluster_start(cluster, &cluster->nodes[node]);
        cluster_converge(cluster);
    }
    cluster_finish(cluster);
    company_expect(&company, "6", "SELECT sum(n) FROM notes");
}

Test(backup, a_restored_node_meets_others_that_have_gone_on_without_it)
{
    restore_after_later_stream();
    if (test_full()) {
        restore_after_failover();
        restore_a_writer("two-way");
        restore_a_writer("peer-to-peer");
    }
}

static const char *move_send_queue(const struct cluster *cluster, const char *folder)
{
    return report_at(cluster_json(cluster, 0, "queue", "move", "send", folder), "queues/0/folder");
}

static void expect_disk_missed(struct cluster *cluster, const char *disk)
{
    shell(text_of("mv %s %s.away; mkdir %s", disk, disk, disk));
    assert_contains(cluster_command(cluster, 1, "queue", "list"), "mount that disk");
    assert_contains(cluster_command(cluster, 1, "run", "east"), "mount that disk");
    assert_contains(cluster_command(cluster, 1, "backup", scratch_path("backup")),
                    "mount that disk");
    assert_contains(restore(cluster, EAST(cluster), 1, scratch_path("backup")), "never finished");
    shell(text_of("rmdir %s; mv %s.away %s", disk, disk, disk));
}

Test(backup, a_queue_moves_off_a_full_disk_while_it_runs)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    struct cluster *cluster = shop.cluster;
    shop_run_on_both(&shop, BULK_TABLE);
    const char *full = node_give_disk(EAST(cluster), 100);
    const char *small = scratch_path("small");
    /* So long that the link to it needs a block. */
    const char *large = scratch_path("large%0150d", 0);
    cr_assert(volume_mount(small, 1) && mkdir(large, 0700) == 0);
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    const char *copy = shop_copy_number(&shop);
    cluster_command(cluster, 0, "pause", "apply");
    add_bulk(shop.source, 3000);
    await_slots(shop.source);
    volume_fill(full);
    add_bulk(shop.source, 3000);
    cluster_await_problem(cluster, "needs_operator", "No space left");

    assert_contains(cluster_command(cluster, 1, "queue", "move", "send", "nowhere"), "no folder");
    assert_contains(cluster_command(cluster, 1, "queue", "move", "send", small), "enough room");
    cr_assert_str_empty(shell(text_of("ls -A %s", small)));
    volume_fill(full);
    struct child *writer =
        shop_keep_writing(shop.server, shop.source, 100, "INSERT INTO bulk VALUES (:n);");
    const char *place = move_send_queue(cluster, large);
    cr_assert(g_str_has_prefix(place, large) && exists(text_of("%s/data.mdb", place)));
    cluster_command(cluster, 0, "resume");
    cluster_await(cluster, "healthy", "true");
    volume_relieve(full);
    move_send_queue(cluster, EAST(cluster)->data_dir);
    cr_assert_not(exists(place));
    move_send_queue(cluster, large);
    pgbench_stop(writer, shop.source);
    shop_await_release(&shop);
    cluster_command(cluster, 0, "queue", "purge", "send", "--yes");
    cluster_kill(cluster, EAST(cluster));
    expect_disk_missed(cluster, large);
    cluster_start(cluster, EAST(cluster));
    cluster_wait(cluster);
    assert_contains(cluster_command(cluster, 0, "queue", "list"), place);
    cluster_finish(cluster);
    cr_assert_str_eq(shop_copy_number(&shop), copy);
    cluster_command(cluster, 0, "remove", "--yes");
    cr_assert_not(exists(text_of("%s/data.mdb", place)));
}
