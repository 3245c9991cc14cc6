/* A source that Patroni runs, with etcd, on an address of the loopback interface. */
#include <signal.h>

#include "tests/system/instances.h"
#include "tests/system/shop.h"

#define HOST SERVICE_HOST

enum {
    MEMBER_COUNT = 2
};

struct member {
    const char *name;
    const char *config_path;
    const char *database;
    struct child *process;
};

struct herd {
    struct member members[MEMBER_COUNT];
    struct server *target_server;
    const char *source; /* Whichever is the primary. */
    const char *target;
    struct cluster *cluster;
};

/* Patroni detaches its server. This adopts it, so that it ends with the test. */
static const char adopter[] =
    "import contextlib, ctypes, os, signal, sys\n"
    "PR_SET_CHILD_SUBREAPER = 36\n"
    "ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)\n"
    "child = os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:])\n"
    "signal.signal(signal.SIGTERM, lambda number, _: os.kill(child, number))\n"
    "with contextlib.suppress(ChildProcessError):\n"
    "    while True: os.wait()\n";

/* The lease is long enough for a busy machine, and is how long a killed leader is missed. */
#define MEMBER_CONFIG                                                                          \
    "scope: shop\n"                                                                            \
    "name: %1$s\n"                                                                             \
    "etcd3: {host: '" HOST ":%2$u'}\n"                                                         \
    "restapi: {listen: '" HOST ":%3$u', connect_address: '" HOST ":%3$u'}\n"                   \
    "watchdog: {mode: 'off'}\n"                                                                \
    "bootstrap:\n"                                                                             \
    "  dcs: {ttl: 21, loop_wait: 1, retry_timeout: 10, postgresql: {use_pg_rewind: true,\n"    \
    "        parameters: {wal_level: logical}}}\n"                                             \
    "  initdb: [no-sync, {auth: trust}, {encoding: UTF8}, {locale: C}]\n"                      \
    "postgresql:\n"                                                                            \
    "  listen: '" HOST ":%4$u'\n"                                                              \
    "  connect_address: '" HOST ":%4$u'\n"                                                     \
    "  data_dir: %5$s/data\n"                                                                  \
    "  pgpass: %5$s/pgpass\n"                                                                  \
    "  bin_dir: %6$s\n"                                                                        \
    "  basebackup: [no-sync, {checkpoint: fast}]\n"                                            \
    "  authentication: {superuser: {username: postgres}, replication: {username: postgres}}\n" \
    "  pg_hba: ['host all,replication all 127.0.0.0/8 trust']\n"                               \
    "  parameters: {unix_socket_directories: %5$s, fsync: 'off', shared_buffers: 32MB,\n"      \
    "               dynamic_shared_memory_type: mmap}\n"

static void start_member(struct member *member)
{
    member->process = child_start(.arguments = STRINGS("/usr/bin/python3", "-c", adopter, "patroni",
                                                       member->config_path),
                                  .as_postgres = true, .farewell = SIGTERM);
}

static void expect_log(const struct member *member, const char *part)
{
    cr_assert(child_await_text(member->process, part, TEST_PATIENCE_SECONDS),
              "\"%s\" is not in the log of %s:\n%s", part, member->name,
              child_errors(member->process));
}

static void await_standby(const struct herd *herd, const struct member *member)
{
    sql_await(herd->source,
              "SELECT true FROM pg_stat_replication WHERE application_name = '%s'"
              " AND state = 'streaming' AND replay_lsn IS NOT NULL",
              member->name);
}

static struct herd herd_new(void)
{
    const unsigned ports[MEMBER_COUNT] = {free_port(), free_port()};
    unsigned etcd = etcd_start();
    struct herd herd = {.target_server = server_new()};
    for (unsigned index = 0; index < MEMBER_COUNT; index++) {
        struct member *member = &herd.members[index];
        unsigned port = ports[index];
        member->name = text_of("member%u", index);
        const char *folder = scratch_path("%s", member->name);
        child_make_postgres_folder(folder);
        member->database = text_of("host=" HOST " port=%u user=postgres dbname=postgres", port);
        member->config_path = text_of("%s/patroni.yml", folder);
        file_write(member->config_path,
                   text_of(MEMBER_CONFIG, member->name, etcd, free_port(), port, folder,
                           server_program(herd.target_server, "")));
        start_member(member);
        expect_log(member, index == 0 ? "initialized a new cluster" : "bootstrapped from leader");
    }
    const char *hosts = text_of("host=" HOST "," HOST " port=%u,%u user=postgres dbname=postgres",
                                ports[0], ports[1]);
    herd.source = text_of("%s target_session_attrs=primary", hosts);
    herd.target = server_create_database(herd.target_server, "copy");
    herd.cluster = cluster_new(ONE_PROCESS, hosts, herd.target);
    herd.cluster->subscriptions = text_of("%sreload = manual\n", herd.cluster->subscriptions);
    cluster_write(herd.cluster);
    await_standby(&herd, &herd.members[1]);
    return herd;
}

/* Runs the very command that `check` prints. */
static void follow_advice(const struct herd *herd)
{
    const char *report = cluster_command(herd->cluster, 0, "check");
    assert_contains(report, "log source stream, because the source has standbys");
    assert_contains(report, "patronictl edit-config");
    sql_run(herd->source, "CREATE ROLE plain LOGIN REPLICATION");
    const char *hosts = EAST(herd->cluster)->database;
    EAST(herd->cluster)->database = text_of("%s user=plain", hosts);
    cluster_write(herd->cluster);
    assert_contains(cluster_command(herd->cluster, 1, "check"), "ignore_slots");
    EAST(herd->cluster)->database = hosts;
    cluster_write(herd->cluster);
    const char *advice = strstr(report, "patronictl edit-config");
    child_check(.arguments =
                    STRINGS("sh", "-c", text_of("%.*s", (int)strcspn(advice, "\n"), advice)),
                .environment =
                    STRINGS(text_of("PATRONICTL_CONFIG_FILE=%s", herd->members[0].config_path)));
    for (unsigned index = 0; index < MEMBER_COUNT; index++)
        sql_await(herd->members[index].database,
                  "SELECT pg_read_file('patroni.dynamic.json') LIKE '%%ignore_slots%%'");
    cr_assert_null(strstr(cluster_command(herd->cluster, 0, "check"), "ignore_slots"));
}

static void await_more_history(const struct herd *herd)
{
    sql_await(herd->target, "SELECT count(*) >= %s + 20 FROM pgbench_history",
              sql_value(herd->source, "SELECT count(*) FROM pgbench_history"));
}

static struct child *start_pgbench(const struct herd *herd)
{
    struct child *pgbench =
        child_start(.arguments =
                        STRINGS(server_program(herd->target_server, "pgbench"), "--no-vacuum",
                                "--client=2", "--rate=200", "--time=3600", herd->source));
    await_more_history(herd);
    return pgbench;
}

/* Until its promotion would cost nothing: it has the slot, Tailrace has seen it stream, and it has
 * all that was released before that. */
static void await_promotable(const struct herd *herd, const struct member *member)
{
    await_standby(herd, member);
    sql_await(member->database,
              "SELECT true FROM pg_replication_slots WHERE slot_name LIKE 'tailrace%%'");
    sql_await(herd->source,
              "SELECT query_start > '%s' AND state = 'idle' FROM pg_stat_activity"
              " WHERE application_name = 'tailrace east standbys'",
              sql_value(herd->source, "SELECT now()"));
    await_more_history(herd);
}

static void switch_over(const struct member *from, const struct member *to)
{
    /* Patroni knows of a member some time after it has started. */
    expect_log(to, "a secondary, and following a leader");
    child_check(.arguments = STRINGS("patronictl", "--config-file", from->config_path, "switchover",
                                     "--force", "--leader", from->name, "--candidate", to->name));
    sql_await(to->database, "SELECT NOT pg_is_in_recovery()");
}

Test(patroni, a_source_is_followed_as_its_leader_changes)
{
    require_program("etcd");
    require_program("patroni");
    struct herd herd = herd_new();
    struct member *first = &herd.members[0];
    struct member *second = &herd.members[1];
    child_check(.arguments = STRINGS(server_program(herd.target_server, "pgbench"), "--initialize",
                                     "--quiet", herd.source));
    follow_advice(&herd);
    cluster_start(herd.cluster, NULL);
    cluster_wait(herd.cluster);
    struct child *pgbench = start_pgbench(&herd);
    await_promotable(&herd, second);
    switch_over(first, second);
    child_kill(pgbench);
    pgbench = start_pgbench(&herd);
    await_promotable(&herd, first);
    /* Its lease has to run out, which takes longer than all the rest. */
    if (test_full()) {
        child_kill(second->process);
        sql_await(first->database, "SELECT NOT pg_is_in_recovery()");
        child_kill(pgbench);
        pgbench = start_pgbench(&herd);
        start_member(second);
        await_promotable(&herd, second);
        node_expect_log(EAST(herd.cluster), "from timeline 2 to 3");
    }
    pgbench_stop(pgbench, herd.source);
    cluster_wait(herd.cluster);
    cluster_require_equal(herd.cluster, herd.source, herd.target);
    cr_assert_null(strstr(node_log(EAST(herd.cluster)), "is made again"));
    cluster_stop(herd.cluster, NULL);
}
