/* pgbench between two machines with a router between them, each a network namespace. */
#include "tests/support/seccomp.h"
#include "tests/system/bank.h"

#define EAST_HOST "10.1.0.2"
#define WEST_HOST "10.2.0.2"
#define WEST_PORT "7400"
#define TCP "transport = tcp"

static struct child *router;

static void join_router(struct cluster_node *node, unsigned net)
{
    node->space = space_new();
    node->host = net == 1 ? EAST_HOST : WEST_HOST;
    node->port = 7400;
    space_connect(node->space, router, node->name);
    space_run(router,
              "ip address add 10.%u.0.1/24 dev %s && ip address add fd0%u::1/64 dev %s nodad", net,
              node->name, net, node->name);
    /* A veth would pass a train of segments whole, whatever its MTU. */
    space_run(node->space,
              "ip link set lo up && ip link set %s gso_max_segs 1 && "
              "ip address add %s/24 dev %s && ip route add default via 10.%u.0.1 && "
              "ip address add fd0%u::2/64 dev %s nodad && ip route add default via fd0%u::1",
              node->name, node->host, node->name, net, net, node->name, net);
}

static void lay_out(struct cluster *cluster, const char *settings)
{
    router = space_new();
    space_run(router, "echo 1 > /proc/sys/net/ipv4/ip_forward && "
                      "echo 1 > /proc/sys/net/ipv6/conf/all/forwarding && "
                      "echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad");
    join_router(EAST(cluster), 1);
    join_router(WEST(cluster), 2);
    cluster->settings = settings;
    cluster_write(cluster);
}

static struct cluster *open_bank(struct bank *bank, const char *settings)
{
    require_root();
    bank_open(bank, OVER_SOCKETS, SERVER_OLDEST_VERSION);
    lay_out(bank->cluster, settings);
    return bank->cluster;
}

/* Both ways, and with no word of it to the sender. */
static void drop_packets_over(unsigned size)
{
    space_run(router,
              "ip rule add iif lo ipproto icmp blackhole; "
              "ip route replace 10.1.0.0/24 dev east mtu lock %u && "
              "ip route replace 10.2.0.0/24 dev west mtu lock %u",
              size, size);
}

static void drop(const char *selector)
{
    space_run(router, "ip rule add %s blackhole", selector);
}

static const char *check_at(const struct cluster *cluster, const struct cluster_node *node,
                            int status)
{
    return cluster_collect(
        cluster, cluster_spawn_in(cluster, node->space, STRINGS("-n", node->name, "check")),
        status);
}

static const char *reconfigure_at(const struct cluster *cluster, const struct cluster_node *node,
                                  int status)
{
    const char *const words[] = {"-n", node->name, "reconfigure", "--yes", NULL};
    return cluster_collect(cluster, cluster_spawn_in(cluster, node->space, words), status);
}

static void start_flowing(struct bank *bank)
{
    cluster_start(bank->cluster, NULL);
    cluster_wait(bank->cluster);
    bank_await_new_sums(bank);
}

static double packet_size(const struct cluster *cluster)
{
    return report_number_at(cluster_poll_status(cluster), "links/0/packet_size");
}

Test(networks, ipv6_with_an_mtu_of_1280_and_no_io_uring)
{
    struct bank bank;
    struct cluster *cluster = open_bank(&bank, NULL);
    refuse_system_call(SYS_io_uring_setup);
    space_run(router, "ip link set west mtu 1280");
    space_run(WEST(cluster)->space, "ip link set west mtu 1280");
    EAST(cluster)->host = "[fd01::2]";
    WEST(cluster)->host = "[fd02::2]";
    cluster_write(cluster);
    start_flowing(&bank);
    assert_contains(check_at(cluster, EAST(cluster), 0), "east to west: answers by UDP");
    cr_assert_str_eq(report_at(cluster_poll_status(cluster), "nodes/0/capture/log"), "stream");
    cr_assert(packet_size(cluster) >= 1200 && packet_size(cluster) <= 1232);
    bank_close(&bank, SUMS_BETWEEN_KILLS);
}

static void replicate_through_a_black_hole(const char *settings)
{
    struct bank bank;
    struct cluster *cluster = open_bank(&bank, settings);
    start_flowing(&bank);
    cr_assert_gt(packet_size(cluster), 1280);
    drop_packets_over(1280);
    sql_run(bank.source,
            "CREATE TABLE wide AS SELECT n, md5(n::text) FROM generate_series(1, 9999) n");
    cluster_wait(cluster);
    if (settings == NULL)
        cr_assert_leq(packet_size(cluster), 1252);
    cluster_kill(cluster, WEST(cluster));
    cluster_start(cluster, WEST(cluster));
    bank_await_new_sums(&bank);
    bank_close(&bank, 2 * SUMS_BETWEEN_KILLS);
}

Test(networks, large_packets_are_dropped_in_silence)
{
    replicate_through_a_black_hole(NULL);
}

Test(networks, large_packets_are_dropped_in_silence_under_tcp)
{
    replicate_through_a_black_hole(TCP);
}

/* Small packets keep it up for some seconds more, which a slow machine may miss. */
Test(networks, check_does_not_pass_a_link_whose_path_has_become_too_narrow)
{
    require_root();
    struct cluster *cluster = shop_new(OVER_SOCKETS).cluster;
    lay_out(cluster, NULL);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    drop_packets_over(1000);
    struct child *check =
        cluster_spawn_in(cluster, EAST(cluster)->space, STRINGS("-n", "east", "check"));
    int status = child_wait(check, TEST_PATIENCE_SECONDS) == 1 ? 1 : 0;
    assert_contains(cluster_collect(cluster, check, status),
                    status == 0 ? "link to west is about to fail: the path to"
                                : "has no link to west: the path to");
    cluster_stop(cluster, NULL);
}

Test(networks, check_names_blocked_udp_and_tcp_gets_through)
{
    struct bank bank;
    struct cluster *cluster = open_bank(&bank, NULL);
    drop("ipproto udp");
    const char *said = check_at(cluster, EAST(cluster), 0);
    assert_contains(said, "UDP to " WEST_HOST ":" WEST_PORT " is blocked, though TCP reaches");
    assert_contains(said, "Nothing else stands");
    cluster_start(cluster, NULL);
    cluster_await_problem(cluster, "retrying", "`tailrace check` tells what blocks");
    assert_contains(check_at(cluster, EAST(cluster), 1), "set `transport = tcp`");

    cluster->settings = TCP;
    cluster_write(cluster);
    assert_contains(reconfigure_at(cluster, EAST(cluster), 0), "No other was asked");
    assert_contains(cluster_command(cluster, 0, "reconfigure"), "Node west was not reached");
    reconfigure_at(cluster, WEST(cluster), 0);
    cluster_wait(cluster);
    bank_await_new_sums(&bank);
    assert_contains(check_at(cluster, WEST(cluster), 0), "west to east: answers by TCP");
    cr_assert_str_eq(report_at(cluster_poll_status(cluster), "links/0/port"), "tcp");

    /* As when a firewall forgets its connections, and says nothing. */
    drop("ipproto tcp");
    cluster_await(cluster, "links/0/state", "down");
    space_run(router, "ip rule del ipproto tcp blackhole");
    cluster_wait(cluster);
    bank_await_new_sums(&bank);
    bank_close(&bank, 2 * SUMS_BETWEEN_KILLS);
}

/* West is behind NAT, so to say: its address leads nowhere, and it listens on another port. */
static void replicate_with_west_dialling(const char *settings, const char *west_host)
{
    struct bank bank;
    struct cluster *cluster = open_bank(&bank, settings);
    space_run(router, "ip route add blackhole 10.9.0.0/24");
    WEST(cluster)->host = west_host;
    WEST(cluster)->settings = "listen = 0.0.0.0:7500";
    EAST(cluster)->settings = "listen = [::]";
    cluster_write(cluster);
    start_flowing(&bank);
    assert_contains(check_at(cluster, EAST(cluster), 0), "east to west: is up");
    for (unsigned index = 0; index < 2; index++) {
        cluster_kill(cluster, &cluster->nodes[index]);
        cluster_start(cluster, &cluster->nodes[index]);
        cluster_wait(cluster);
        bank_await_new_sums(&bank);
    }
    bank_close(&bank, 3 * SUMS_BETWEEN_KILLS);
}

Test(networks, only_one_side_can_dial)
{
    replicate_with_west_dialling(NULL, "10.9.0.2");
}

Test(networks, only_one_side_has_an_address_under_tcp)
{
    replicate_with_west_dialling(TCP, NULL);
}

static void set_password(const char *database, const char *password)
{
    sql_run(database, "ALTER ROLE copier PASSWORD $$%s$$", password);
    sql_run(database, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                      " WHERE usename = 'copier'");
}

static const char *demand_password(const struct server *server, const char *database,
                                   const char *source)
{
    const char *rules = text_of("%s/pg_hba.conf", server_data_folder(server));
    file_write(rules, text_of("local all,replication copier scram-sha-256\n%s", file_text(rules)));
    sql_run(database,
            "CREATE ROLE copier SUPERUSER LOGIN PASSWORD 'first'; SELECT pg_reload_conf()");
    return text_of("%s user=copier password=%s", database, source);
}

static void write_key_file(const struct cluster_node *node, const char *keys, const char *heard)
{
    scratch_write(text_of("%s.key", node->name), keys);
    node_expect_log(node, heard);
}

Test(networks, passwords_and_the_key_are_rotated_with_no_restart)
{
    static const char second[] = "it's \\ @ swordfish";
    struct bank bank;
    struct cluster *cluster = open_bank(&bank, NULL);
    const char *old = file_text(cluster->key_file);
    const char *file = scratch_write("password", "first\n");
    EAST(cluster)->database =
        demand_password(bank.source_server, bank.source, "${file:../password}");
    WEST(cluster)->database =
        demand_password(bank.target_server, bank.target, text_of("${command:cat %s}", file));
    for (struct cluster_node *node = cluster->nodes; node <= WEST(cluster); node++)
        node->overrides[0] =
            text_of("key_file=%s", scratch_write(text_of("%s.key", node->name), old));
    cluster_write(cluster);
    start_flowing(&bank);

    /* The servers change first, so the nodes are refused for a while. */
    set_password(bank.source, second);
    set_password(bank.target, second);
    node_expect_log(EAST(cluster), "password authentication failed");
    node_expect_log(WEST(cluster), "password authentication failed");
    cr_assert_eq(unlink(file), 0);
    node_expect_log(WEST(cluster), "it exited with code 1, and said: cat:");
    scratch_write("password", text_of("%s\r\n", second));
    bank_await_new_sums(&bank);
    cluster_await(cluster, "problems", "[]");

    cluster_command(cluster, 0, "keygen", "new.key");
    const char *new = file_text(cluster_path(cluster, "new.key"));
    write_key_file(EAST(cluster), text_of("%s%s", old, new), "the two keys");
    const char *const check[] = {"-n", "east", "check", "--set", EAST(cluster)->overrides[0], NULL};
    assert_contains(
        cluster_collect(cluster, cluster_spawn_in(cluster, EAST(cluster)->space, check), 0),
        "has only one of the two keys");
    write_key_file(WEST(cluster), text_of("%s%s", old, new), "the two keys");
    assert_contains(
        cluster_collect(cluster, cluster_spawn_in(cluster, EAST(cluster)->space, check), 0),
        "has both keys");
    for (const struct cluster_node *node = cluster->nodes; node <= WEST(cluster); node++) {
        write_key_file(node, new, "the one key");
        cluster_wait(cluster);
        bank_await_new_sums(&bank);
        cr_assert_null(strstr(node_log(node), "link_refused"));
        cr_assert_null(strstr(node_log(node), "swordfish"));
    }
    EAST(cluster)->database = bank.source;
    WEST(cluster)->database = bank.target;
    bank_close(&bank, 4 * SUMS_BETWEEN_KILLS);
}

static void assert_not_reconfigured(const struct cluster *cluster, const char *cause)
{
    cluster_write(cluster);
    assert_contains(reconfigure_at(cluster, EAST(cluster), 1), cause);
}

Test(networks, reconfigure_refuses_a_port_that_the_node_could_not_open)
{
    require_root();
    struct cluster *cluster = shop_new(OVER_SOCKETS).cluster;
    lay_out(cluster, NULL);
    WEST(cluster)->space = EAST(cluster)->space;
    WEST(cluster)->host = EAST_HOST;
    WEST(cluster)->port = 7401;
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    EAST(cluster)->settings = "listen = 10.9.0.1";
    assert_not_reconfigured(cluster, "cannot listen on 10.9.0.1:7400");
    EAST(cluster)->settings = "listen = 0.0.0.0:7401";
    assert_not_reconfigured(cluster, "Address already in use");
    EAST(cluster)->settings = "listen = [fd01::2]";
    assert_not_reconfigured(cluster, "are of different IP versions");
    for (const char *const *listen = STRINGS("0.0.0.0", "[::]:7402"); *listen != NULL; listen++) {
        EAST(cluster)->settings = text_of("listen = %s", *listen);
        cluster_write(cluster);
        cluster_command(cluster, 0, "reconfigure", "--yes");
        cluster_wait(cluster);
    }
    cluster_finish(cluster);
}

static void assert_check_says(const struct cluster *cluster, int status, const char *part)
{
    cluster_write(cluster);
    assert_contains(check_at(cluster, EAST(cluster), status), part);
}

Test(networks, check_names_what_else_stands_between_two_nodes)
{
    struct cluster *cluster = shop_new(OVER_SOCKETS).cluster;
    lay_out(cluster, NULL);
    assert_check_says(cluster, 0, "nothing listens on UDP " WEST_HOST);
    cluster_start(cluster, EAST(cluster));
    node_expect_log(EAST(cluster), "link to west");
    const char *report = check_at(cluster, EAST(cluster), 1);
    cr_assert(g_regex_match_simple("it has no link to west: (nothing listens|.*First see that)",
                                   report, 0, 0),
              "%s", report);
    cluster_stop(cluster, EAST(cluster));
    cluster_start(cluster, WEST(cluster));
    node_expect_log(WEST(cluster), "link to east");
    assert_check_says(cluster, 0, "east to west: answers by UDP");
    cr_assert_null(strstr(node_log(WEST(cluster)), "link_refused"));

    cluster->settings = TCP;
    assert_check_says(cluster, 1, "uses UDP, and this file says TCP");
    cluster->settings = NULL;
    const char *key = cluster->key_file;
    cluster->key_file = scratch_path("other.key");
    cluster_command(cluster, 0, "keygen", cluster->key_file);
    assert_check_says(cluster, 1, "node west has a different key");
    cluster->key_file = key;

    EAST(cluster)->host = "10.9.0.1";
    assert_check_says(cluster, 1, "cannot listen on 10.9.0.1:7400");
    EAST(cluster)->host = EAST_HOST;
    WEST(cluster)->host = "10.9.0.2";
    assert_check_says(cluster, 0, "UDP cannot reach 10.9.0.2:7400: Network is unreachable");
    WEST(cluster)->host = "[fd02::2]";
    assert_check_says(cluster, 1, "are of different IP versions");
    WEST(cluster)->host = WEST_HOST;

    const char *hosts = scratch_write(
        "hosts", "127.0.1.1 east.invalid\n10.9.0.2 west.invalid\n" WEST_HOST " west.invalid\n");
    space_run(EAST(cluster)->space,
              "mount --bind '%s' /etc/hosts && mount --bind '%s' /etc/host.conf", hosts,
              scratch_write("host.conf", "multi on\nreorder off\n"));
    EAST(cluster)->host = "east.invalid";
    assert_check_says(cluster, 1, "this node listens on a loopback address");
    EAST(cluster)->host = EAST_HOST;
    WEST(cluster)->host = "west.invalid";
    cluster->key_file = scratch_path("other.key");
    assert_check_says(cluster, 1, "node west has a different key");
    cluster->key_file = key;
    WEST(cluster)->host = WEST_HOST;

    drop_packets_over(1000);
    assert_check_says(cluster, 0, "does not pass packets of 1280 bytes");
    drop("to " WEST_HOST);
    assert_check_says(cluster, 0, "nothing comes back from " WEST_HOST);
    cluster_stop(cluster, WEST(cluster));
}
