/* A standby on the same data_dir, and the four scenarios for shared queues and shared disks. */
#include <signal.h>

#include "tests/system/bank.h"
#include "tests/system/instances.h"

static void kill_for(struct cluster *cluster, struct cluster_node *node, struct child *standby)
{
    cluster_kill(cluster, node);
    node->process = standby;
    node_expect_log(node, "[running]");
}

static void follow_with_standbys(enum layout layout)
{
    struct bank bank;
    bank_open(&bank, layout, 15);
    struct cluster *cluster = bank.cluster;
    assert_contains(cluster_command(cluster, 1, "run", "east", "--standby"),
                    "without --standby first");
    cluster_start(cluster, NULL);
    bank_await_new_sums(&bank);
    assert_contains(cluster_command(cluster, 1, "-n", "west", "handover"),
                    "start one with `tailrace run west --standby`");
    for (struct cluster_node *node = cluster->nodes; node < cluster->nodes + 2; node++) {
        struct child *standby = cluster_start_standby(cluster, node);
        assert_contains(cluster_command(cluster, 0, "status"), "(standby)");
        kill_for(cluster, node, standby);
        bank_await_new_sums(&bank);

        standby = cluster_start_standby(cluster, node);
        cluster_command(cluster, 0, "handover");
        cr_assert(child_await_text(standby, "[running]", TEST_PATIENCE_SECONDS));
        node_expect_log(node, "[stopping]");
        bank_await_new_sums(&bank);
        cluster_stop(cluster, node);
        node->process = standby;
    }
    bank_close(&bank, 4 * SUMS_BETWEEN_KILLS);
}

Test(takeover, by_a_standby_after_a_kill_or_a_handover)
{
    follow_with_standbys(OVER_SOCKETS);
    if (test_full())
        follow_with_standbys(OVER_MEMIF);
}

Test(takeover, is_not_for_one_that_is_frozen_or_starts_again_in_place)
{
    struct shop shop = shop_running(OVER_SOCKETS);
    struct cluster *cluster = shop.cluster;
    struct child *standby = cluster_start_standby(cluster, WEST(cluster));
    child_signal(WEST(cluster)->process, SIGSTOP);
    cr_assert_not(child_await_text(standby, "[taking_over]", 0.3));
    child_signal(WEST(cluster)->process, SIGCONT);
    shop_configure(&shop, "agents = 3\n");
    cluster_command(cluster, 0, "reconfigure", "--yes");
    cr_assert_not(child_await_text(standby, "[taking_over]", 0));

    kill_for(cluster, WEST(cluster), standby);
    shop_trade(&shop);
    cluster_wait(cluster);
    cr_assert_str_eq(report_at(cluster_json(cluster, 0, "status"), "warnings"), "[]");
    cluster_finish(cluster);
}

/* It cannot take its first address, as on the other machine of a shared disk. Only east dials. */
Test(takeover, peers_find_a_node_at_any_of_its_addresses)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    struct cluster *cluster = shop.cluster;
    struct cluster_node *west = WEST(cluster);
    unsigned taken = EAST(cluster)->port;
    west->host = text_of("%s:%u, %s", EAST(cluster)->host, taken, west->host);
    west->overrides[0] = text_of("east.address=127.0.0.7:%u", free_port());
    cluster_write(cluster);
    cluster_start(cluster, EAST(cluster));
    cluster_await(cluster, "nodes/0/state", "running");
    cluster_start(cluster, west);
    cluster_finish(cluster);
}

/* ---- The scenarios. The source's server dies with its node, as a database member does. ---- */

#define REGION(name, node, letter)                                                          \
    "[subscription " name "]\nsource = east\ntarget = " node "\ntables = products, sales\n" \
    "load_rate = 2MB\n[table sales]\nfilter = region = '" letter "'\nomit = region\n"

struct scene {
    struct server *server;
    struct cluster *cluster;
    const char *source, *eastern, *western;
    struct cluster_node *mirror; /* NULL on a shared disk. */
    struct child *standby;
};

static struct scene scene_new(bool is_mirrored)
{
    struct scene scene = {.server = server_new()};
    struct server *targets = server_new();
    scene.source = server_create_database(scene.server, "source");
    scene.eastern = server_create_database(targets, "eastern");
    scene.western = server_create_database(targets, "western");
    static const char tables[] = "CREATE TABLE products (id int PRIMARY KEY, name text);"
                                 "CREATE TABLE sales (id int PRIMARY KEY, note text %s)";
    sql_run(scene.source, tables, ", region char(1)");
    sql_run(scene.eastern, tables, "");
    sql_run(scene.western, tables, "");
    scene.cluster = cluster_new(OVER_SOCKETS, scene.source, scene.western);
    cluster_add_node(scene.cluster, "coast", scene.eastern);
    scene.cluster->subscriptions =
        REGION("east_sales", "coast", "E") REGION("west_sales", "west", "W");
    if (is_mirrored) {
        cluster_add_etcd(scene.cluster);
        scene.mirror = cluster_add_mirror(scene.cluster, EAST(scene.cluster), "spare");
    }
    cluster_write(scene.cluster);
    return scene;
}

static void scene_start(struct scene *scene)
{
    cluster_start(scene->cluster, NULL);
    cluster_await(scene->cluster, "nodes/0/state", "running");
    if (scene->mirror != NULL)
        cluster_await_instance(scene->cluster, scene->mirror, "synchronous");
    else
        scene->standby = cluster_start_standby(scene->cluster, EAST(scene->cluster));
}

static void kill_the_member(struct scene *scene)
{
    struct cluster_node *east = EAST(scene->cluster);
    server_kill(scene->server);
    cluster_kill(scene->cluster, east);
    east->process = scene->standby;
    server_start(scene->server);
    node_expect_log(scene->mirror != NULL ? scene->mirror : east, "[running]");
}

static void scene_finish(struct scene *scene)
{
    cluster_wait(scene->cluster);
    assert_same_rows(scene->source, "SELECT id, note FROM sales WHERE region = 'E'", scene->eastern,
                     "TABLE sales");
    assert_same_rows(scene->source, "SELECT id, note FROM sales WHERE region = 'W'", scene->western,
                     "TABLE sales");
    cluster_stop(scene->cluster, NULL);
}

static void play_with_no_load(bool is_mirrored)
{
    struct scene scene = scene_new(is_mirrored);
    struct cluster *cluster = scene.cluster;
    static const char sell[] =
        "INSERT INTO products VALUES (%1$d, 'product %1$d');"
        "INSERT INTO sales SELECT g, g, 'E' FROM generate_series(%1$d * 3 - 2, %1$d * 3) g";
    scene_start(&scene);
    sql_run(scene.source, sell, 1);
    cluster_wait(cluster);
    cluster_command(cluster, 0, "pause", "link");
    sql_run(scene.source, sell, 2);
    sql_run(scene.source, sell, 3);
    sql_run(scene.source, "UPDATE sales SET region = 'W' WHERE id %% 2 = 1");
    cluster_command(cluster, 0, "pause", "capture");
    sql_run(scene.source, sell, 4);
    kill_the_member(&scene);
    sql_run(scene.source,
            "INSERT INTO products SELECT generate_series(5, 7); DELETE FROM sales WHERE id = 2;"
            "UPDATE sales SET region = CASE id WHEN 1 THEN 'E' ELSE 'W' END WHERE id IN (1, 10, "
            "11, 12)");
    cluster_await(cluster, "paused", "capture");
    assert_value(scene.eastern, "3", "SELECT count(*) FROM sales");
    assert_contains(cluster_command(cluster, 1, "run", is_mirrored ? "spare" : "east"), "in use");
    cluster_command(cluster, 0, "resume");
    scene_finish(&scene);
    static const char counts[] =
        "SELECT count(*) || ' ' || (SELECT count(*) FROM sales) FROM products";
    assert_value(scene.eastern, "7 4", counts);
    assert_value(scene.western, "7 7", counts);
}

/* Nobody reactivates anything, and what was copied is not copied again. */
static void play_with_a_load(bool is_mirrored)
{
    struct scene scene = scene_new(is_mirrored);
    sql_run(scene.source, "INSERT INTO sales SELECT g, repeat(md5(g::text), 5), CASE g %% 20 WHEN "
                          "0 THEN 'E' ELSE 'W' END"
                          " FROM generate_series(1, 60000) g");
    scene_start(&scene);
    sql_await(scene.western, "SELECT count(*) > 10000 FROM sales");
    kill_the_member(&scene);
    sql_run(scene.western,
            "CREATE SCHEMA aside; CREATE TABLE aside.before AS SELECT id, xmin AS made FROM sales");
    assert_value(scene.western, "t", "SELECT count(*) < 57000 FROM aside.before");
    sql_run(scene.source, "UPDATE sales SET region = 'E' WHERE id %% 1000 = 1");
    cluster_await(scene.cluster, "nodes/0/state", "running");
    cluster_command(scene.cluster, 0, "set", "load_rate", "0");
    scene_finish(&scene);
    assert_value(
        scene.western, "t",
        "SELECT count(*) > 9000 FROM sales JOIN aside.before USING (id) WHERE sales.xmin = made");
}

Test(takeover, on_a_shared_disk_with_no_load)
{
    play_with_no_load(false);
}

Test(takeover, on_a_shared_disk_with_a_load_in_flight)
{
    play_with_a_load(false);
}

Test(takeover, of_mirrored_queues_with_no_load)
{
    play_with_no_load(true);
}

Test(takeover, of_mirrored_queues_with_a_load_in_flight)
{
    play_with_a_load(true);
}
