/* Nodes that know each other by certificates, made with the commands of docs/certificates.md. */
#include <signal.h>

#include "tests/system/instances.h"
#include "tests/system/shop.h"

TestSuite(certificates, .timeout = 300);

#define openssl(cluster, ...) \
    child_check(.arguments = STRINGS("openssl", __VA_ARGS__), .folder = (cluster)->folder)
#define NEW_KEY "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"
#define AS_CA "ca", "-config", "ca.cnf", "-cert", "ca.crt", "-keyfile", "ca.key"

static void make_authority(const struct cluster *cluster, const char *name)
{
    openssl(cluster, "req", "-x509", NEW_KEY, "-days", "3650", "-subj", "/CN=shop CA", "-keyout",
            text_of("%s.key", name), "-out", text_of("%s.crt", name));
}

static void issue(const struct cluster *cluster, const char *authority, const char *node,
                  const char *days)
{
    openssl(cluster, "req", "-x509", "-CA", text_of("%s.crt", authority), "-CAkey",
            text_of("%s.key", authority), NEW_KEY, "-days", days, "-subj", text_of("/CN=%s", node),
            "-addext", text_of("subjectAltName=DNS:%s", node), "-addext",
            "basicConstraints=critical,CA:FALSE", "-keyout", text_of("%s.key", node), "-out",
            text_of("%s.crt", node));
}

static void trust(const struct cluster *cluster, const char *first, const char *second)
{
    file_write(cluster_path(cluster, "authority.pem"),
               text_of("%s%s", file_text(cluster_path(cluster, first)),
                       second != NULL ? file_text(cluster_path(cluster, second)) : ""));
}

static struct shop shop_with_certificates(void)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    struct cluster *cluster = shop.cluster;
    make_authority(cluster, "ca");
    trust(cluster, "ca.crt", NULL);
    for (struct cluster_node *node = EAST(cluster); node <= WEST(cluster); node++) {
        issue(cluster, "ca", node->name, "365");
        node->settings =
            text_of("certificate = %s.crt\nprivate_key = %s.key", node->name, node->name);
    }
    cluster->key_file = NULL;
    cluster->settings = "authority = authority.pem";
    cluster_write(cluster);
    return shop;
}

Test(certificates, replication_goes_on_while_they_and_their_authority_are_rotated)
{
    struct shop shop = shop_with_certificates();
    struct cluster *cluster = shop.cluster;
    cluster_start(cluster, NULL);
    cluster_converge(cluster);
    struct child *writer = shop_keep_writing(shop.server, shop.source, SHOP_FIRST_ROWS,
                                             "UPDATE orders SET amount = amount + 1 WHERE id = :n");
    make_authority(cluster, "next");
    trust(cluster, "ca.crt", "next.crt");
    for (struct cluster_node *node = EAST(cluster); node <= WEST(cluster); node++) {
        node_expect_log(node, "authority.pem again");
        issue(cluster, "next", node->name, node == EAST(cluster) ? "365" : "10");
    }
    node_expect_log(EAST(cluster), "now uses the new certificate");
    node_expect_log(WEST(cluster), "put a new one there before then");
    trust(cluster, "next.crt", NULL);
    node_expect_log(EAST(cluster), "is no longer good");
    pgbench_stop(writer, shop.source);
    shop_trade(&shop);
    cluster_converge(cluster);
    for (struct cluster_node *node = EAST(cluster); node <= WEST(cluster); node++)
        cr_assert_null(strstr(node_log(node), "refuse"), "%s", node_log(node));
    cluster_stop(cluster, NULL);
}

Test(certificates, a_revoked_node_is_cut_off_until_it_has_a_new_one)
{
    struct shop shop = shop_with_certificates();
    struct cluster *cluster = shop.cluster;
    file_write(cluster_path(cluster, "ca.cnf"),
               "[ca]\ndefault_ca = own\n[own]\ndatabase = ca.index\n"
               "default_md = sha256\ndefault_crl_days = 3650\n");
    file_write(cluster_path(cluster, "ca.index"), "");
    openssl(cluster, AS_CA, "-gencrl", "-out", "revoked.pem");
    cluster->settings = "authority = authority.pem\nrevoked = revoked.pem";
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    cluster_converge(cluster);
    openssl(cluster, AS_CA, "-revoke", "west.crt");
    openssl(cluster, AS_CA, "-gencrl", "-out", "revoked.pem");
    node_expect_log(EAST(cluster), "the certificate of node west is revoked");
    node_expect_log(WEST(cluster), "node east refuses this node's certificate, which is revoked");
    shop_trade(&shop);
    shop_expect_stop(&shop, "is revoked", "issue a new one");
    assert_contains(cluster_command(cluster, 1, "check"), "west.crt is revoked");
    assert_value(shop.target, "100", "SELECT count(*) FROM orders");
    issue(cluster, "ca", "west", "365");
    cluster_await(cluster, "links/0/state", "up");
    cluster_await(cluster, "links/1/state", "up");
    cluster_finish(cluster);
}

Test(certificates, commands_check_the_files_that_this_machine_needs)
{
    struct shop shop = shop_with_certificates();
    struct cluster *cluster = shop.cluster;
    cluster_command(cluster, 0, "check");
    cr_assert_eq(unlink(cluster_path(cluster, "west.key")), 0);
    assert_contains(cluster_command(cluster, 1, "check"), "cannot read `private_key`");
    assert_contains(cluster_command(cluster, 1, "run", "west", "--yes"), "west.key");
    assert_contains(cluster_command(cluster, 1, "run", "west", "--standby"), "west.key");
    cluster_command(cluster, 0, "-n", "east", "check");
    /* No machine has this address, and nothing can be sent to it from the loopback's. */
    cluster_command(cluster, 0, "check", "--set", "west.address=240.0.0.1:7400", "--set",
                    "east.listen=127.0.0.1");

    issue(cluster, "ca", "west", "365");
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    WEST(cluster)->settings = EAST(cluster)->settings;
    cluster_write(cluster);
    assert_contains(cluster_command(cluster, 1, "reconfigure", "--yes"), "names another node");
    cluster_stop(cluster, NULL);
}

Test(certificates, a_mirror_is_linked_and_a_second_process_is_refused)
{
    struct shop shop = shop_with_certificates();
    struct cluster *cluster = shop.cluster;
    /* It has east's name and certificate too, and is no second process. */
    struct cluster_node *mirror = cluster_add_mirror(cluster, EAST(cluster), "spare");
    cluster_start(cluster, NULL);
    cluster_await_instance(cluster, mirror, "synchronous");
    cluster_converge(cluster);
    struct child *second = cluster_spawn(
        cluster, "run", "west", "--yes", "--set", text_of("west.address=127.0.0.3:%u", free_port()),
        "--set", text_of("west.data_dir=%s", cluster_path(cluster, "second")));
    node_expect_log(EAST(cluster), "a second process claims to be node west");
    /* On a busy machine the first may miss its probe, and be the one that is refused. */
    for (int64_t started = g_get_monotonic_time();
         child_wait(second, 0) == CHILD_RUNNING &&
         !child_await_text(WEST(cluster)->process, "runs under the same name; stop one", 0);)
        cr_assert(cluster_pause_within(started), "%s", child_errors(second));
    if (child_wait(second, 0) == CHILD_RUNNING)
        child_kill(second);
    else
        assert_contains(cluster_collect(cluster, second, 2),
                        "another process that runs as node west");
    shop_trade(&shop);
    sql_await(shop.target, "SELECT count(*) = %d FROM orders", SHOP_FIRST_ROWS + 1);
    cluster_stop(cluster, NULL);
}
