/* Running on an earlier release's formats, `migrate`, and refusing a later release's. */
#include <signal.h>
#include <zstd.h>

#include "ctl/socket/socket.h"
#include "dataplane/base/clock.h"
#include "store/lmdb/format.h"
#include "store/state/state.h"
#include "tests/system/shop.h"

#define UNMIGRATED "6 6 6 6 7"
#define MIGRATED "7 7 7 7 8"

/* Of the four folders, and of the control schema. */
static const char *versions_of(const struct shop *shop)
{
    return text_of("%s %s %s %s %s", file_text(cluster_path(shop->cluster, "east/state/format")),
                   file_text(cluster_path(shop->cluster, "east/queues/send/format")),
                   file_text(cluster_path(shop->cluster, "west/state/format")),
                   file_text(cluster_path(shop->cluster, "west/queues/receive-orders/format")),
                   sql_value(shop->target, "SELECT string_agg(version::text, ',') FROM"
                                           " tailrace.format"));
}

/* Only the states are marked. The queues and the control schema must take after them. */
static struct shop shop_of_earlier_release(enum layout layout)
{
    struct shop shop = shop_new(layout);
    for (unsigned index = 0; index < shop.cluster->node_count; index++) {
        const char *state = text_of("%s/state", shop.cluster->nodes[index].data_dir);
        cr_assert_eq(g_mkdir_with_parents(state, 0700), 0);
        file_write(text_of("%s/format", state), "6");
    }
    shop_start(&shop);
    cr_assert_str_eq(versions_of(&shop), UNMIGRATED);
    return shop;
}

static struct state *open_state(const struct cluster_node *node)
{
    struct error error;
    struct state *state = state_open(node->data_dir, &error);
    cr_assert_not_null(state, "%s", error.text);
    return state;
}

/* A letter for each part of capture's mirror: p for packed, and j for a plain journal. */
static const char *mirror_parts(const struct cluster_node *node)
{
    struct error error;
    struct state *state = open_state(node);
    g_autoptr(GPtrArray) names = state_names(state, "capture/mirror/", &error);
    char *letters = scratch_keep(g_malloc0(names->len + 1));
    for (unsigned index = 0; index < names->len; index++) {
        g_autoptr(GBytes) part = NULL;
        cr_assert(state_get(state, names->pdata[index], &part, &error));
        letters[index] = load_u32(g_bytes_get_data(part, NULL)) == ZSTD_MAGICNUMBER ? 'p' : 'j';
    }
    state_close(state);
    return letters;
}

/* The slot moves only as far as a checkpoint. */
static void checkpoint_a_new_column(const struct shop *shop, const char *name)
{
    sql_run(shop->source, "ALTER TABLE orders ADD %s int", name);
    const char *position = sql_value(shop->source, "SELECT pg_current_wal_lsn()");
    cluster_wait(shop->cluster);
    sql_await(shop->source, "SELECT bool_and(restart_lsn >= '%s') FROM pg_replication_slots",
              position);
}

Test(formats, running_nodes_keep_to_the_earlier_formats_until_they_are_migrated)
{
    struct shop shop = shop_of_earlier_release(OVER_SOCKETS);
    struct cluster *cluster = shop.cluster;
    assert_contains(cluster_command(cluster, 0, "check"),
                    "west: a migration of its data_dir and its control schema is pending");
    assert_contains(cluster_command(cluster, 0, "check"), "east: a migration of its data_dir is");
    cluster_await(cluster, "links/0/protocol", "1");
    const char *plan = cluster_command(cluster, 0, "migrate", "--dry-run", "--yes");
    assert_contains(plan, "east: data_dir from version 6 to 7");
    assert_contains(plan, "west: control_schema from version 7 to 8");
    assert_contains(cluster_command(cluster, 2, "migrate"), "add --yes");
    struct error error;
    json_auto_t *served = socket_request(EAST(cluster)->data_dir, "migrate", NEVER, &error);
    cr_assert_str_eq(report_at(served, "steps/1/format"), "control_schema");
    cr_assert_str_eq(report_at(served, "migrated"), "false");
    cr_assert_str_eq(versions_of(&shop), UNMIGRATED);

    struct child *writer = shop_keep_writing(shop.server, shop.source, SHOP_FIRST_ROWS,
                                             "UPDATE orders SET amount = amount + 1 WHERE id = :n");
    json_auto_t *done =
        socket_request(EAST(cluster)->data_dir, "migrate --node=west --yes", NEVER, &error);
    cr_assert_str_eq(report_at(done, "migrated"), "true", "%s", report_at(done, "error"));
    cr_assert_str_eq(versions_of(&shop), "6 6 7 7 8");
    cr_assert_str_eq(report_at(cluster_json(cluster, 0, "migrate", "--yes"), "steps/0/node"),
                     "east");
    cr_assert_str_eq(versions_of(&shop), MIGRATED);
    assert_contains(cluster_command(cluster, 0, "migrate"), "nothing to migrate");
    cr_assert_null(strstr(cluster_command(cluster, 0, "check"), "pending"));
    assert_value(shop.target, "0",
                 "SELECT count(*) FROM pg_class WHERE relnamespace = 'tailrace'::regnamespace"
                 " AND relkind = 'r' AND obj_description(oid, 'pg_class') IS NULL");
    pgbench_stop(writer, shop.source);

    checkpoint_a_new_column(&shop, "later");
    cluster_stop(cluster, EAST(cluster));
    cr_assert(g_regex_match_simple("^j+p", mirror_parts(EAST(cluster)), 0, 0), "%s",
              mirror_parts(EAST(cluster)));
    const char *copy = shop_copy_number(&shop);
    sql_run(shop.source, "UPDATE orders SET later = 1 WHERE id = 1");
    cluster_start(cluster, EAST(cluster));
    cluster_finish(cluster);
    cr_assert_str_eq(shop_copy_number(&shop), copy);
}

static void kill_a_migration_that_waits(const struct shop *shop)
{
    PGconn *holder = sql_connect(shop->target);
    sql_session_run(holder, "BEGIN; LOCK tailrace.merged");
    struct child *command = cluster_spawn(shop->cluster, "migrate", "--yes");
    await_lock_wait(shop->target);
    child_kill(command);
    cr_assert_str_eq(versions_of(shop), "7 7 6 6 7");
    assert_value(shop->target, "", "SELECT obj_description('tailrace.progress'::regclass)");
    PQfinish(holder);
}

Test(formats, stopped_nodes_are_migrated_although_the_command_is_killed)
{
    struct shop shop = shop_of_earlier_release(ONE_PROCESS);
    struct cluster *cluster = shop.cluster;
    cluster_stop(cluster, NULL);
    cr_assert(g_regex_match_simple("^j+$", mirror_parts(EAST(cluster)), 0, 0));
    sql_run(shop.target, "INSERT INTO tailrace.progress VALUES ('neighbour', 'orders')");
    assert_contains(cluster_command(cluster, 0, "migrate", "--dry-run"),
                    "need this release too: neighbour");

    /* As after a kill between two folders. */
    file_write(cluster_path(shop.cluster, "east/state/format"), "7");
    kill_a_migration_that_waits(&shop);
    assert_contains(cluster_command(cluster, 0, "migrate", "--yes"), "Migrated:\n  - west");
    cr_assert_str_eq(versions_of(&shop), MIGRATED);
    shop_trade(&shop);
    cluster_start(cluster, NULL);
    cluster_finish(cluster);
}

static json_t *give_answer(void *answer, const char *line, int client)
{
    (void)line, (void)client;
    return json_loads(answer, 0, NULL);
}

/* A stand-in on west's socket gives the answer. */
static void expect_refusal_for(const struct shop *shop, const char *answer, const char *cause)
{
    struct error error;
    struct halt *halt = halt_new();
    struct socket_server *server =
        socket_serve(WEST(shop->cluster)->data_dir, halt,
                     (struct socket_service){give_answer, NULL, (void *)answer}, &error);
    cr_assert_not_null(server, "%s", error.text);
    const char *text = cluster_command(shop->cluster, 1, "-n", "east", "migrate", "--yes");
    halt_raise(halt);
    socket_server_close(server);
    halt_free(halt);
    assert_contains(text, text_of("nothing was changed: node west: %s", cause));
    cr_assert_str_eq(versions_of(shop), UNMIGRATED);
}

Test(formats, another_release_on_any_node_stops_a_migration_and_an_absent_node_is_named)
{
    struct shop shop = shop_of_earlier_release(OVER_SOCKETS);
    struct cluster *cluster = shop.cluster;
    cluster_stop(cluster, WEST(cluster));
    expect_refusal_for(&shop, "{\"error\": \"no such duty\", \"passes\": false}",
                       "it runs an older release");
    expect_refusal_for(&shop, "{\"reads\": {\"data_dir\": [6, 7], \"control_schema\": [7, 7]}}",
                       "it runs an older release, which could not read version 8 of a control");
    expect_refusal_for(&shop,
                       "{\"release\": \"9.9\","
                       " \"reads\": {\"data_dir\": [7, 8], \"control_schema\": [7, 8]}}",
                       "it runs a later release (9.9)");
    expect_refusal_for(
        &shop,
        "{\"release\": \"1.1\", \"mirroring\": {\"instances\": [{\"name\": \"spare\","
        " \"state\": \"synchronous\", \"version\": \"1.0\"}]},"
        " \"reads\": {\"data_dir\": [6, 7], \"control_schema\": [7, 8]}}",
        "its mirror spare runs another release (1.0)");

    /* As if west were on another machine. */
    const char *elsewhere = scratch_path("elsewhere");
    cr_assert_eq(rename(WEST(cluster)->data_dir, elsewhere), 0);
    assert_contains(cluster_command(cluster, 1, "-n", "west", "migrate"), "cannot be reached");
    cr_assert_str_eq(report_at(cluster_json(cluster, 0, "migrate", "--dry-run"), "unasked/0"),
                     "west");
    assert_contains(cluster_command(cluster, 0, "migrate", "--yes"),
                    "Node west could not be asked");
    cr_assert_eq(rename(elsewhere, WEST(cluster)->data_dir), 0);
    cr_assert_str_eq(versions_of(&shop), "7 7 6 6 7");
    cluster_stop(cluster, EAST(cluster));
}

static void await_format(const char *data_dir, const char *folder, const char *version)
{
    child_check(.arguments = STRINGS("timeout", "60", "sh", "-c",
                                     text_of("until grep -qs %s %s/%s/format; do sleep 0.05; done",
                                             version, data_dir, folder)));
}

Test(formats, a_mirror_takes_the_version_of_its_node)
{
    struct shop shop = shop_of_earlier_release(OVER_SOCKETS);
    struct cluster *cluster = shop.cluster;
    const char *copy = cluster_path(shop.cluster, "spare");
    cluster_stop(cluster, NULL);
    shop_configure(&shop, text_of("[mirror spare]\nnode = east\nmode = asynchronous\n"
                                  "data_dir = %s\naddress = 127.0.0.1:%u\n",
                                  copy, free_port()));
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    assert_contains(cluster_command(cluster, 0, "migrate", "--dry-run"),
                    "Mirror spare could not be asked");
    struct child *mirror = cluster_spawn(cluster, "run", "spare");
    await_format(copy, "state", "6");
    await_format(copy, "queues/send", "6");
    cluster_command(cluster, 0, "migrate", "--yes");
    await_format(copy, "state", "7");
    await_format(copy, "queues/send", "7");
    child_signal(mirror, SIGTERM);
    cluster_collect(cluster, mirror, 0);
    cluster_finish(cluster);
}

/* ---- A later release's ---- */

/* Of every file but the locks, which hold only who has them. */
static const char *hash_files(const char *folder)
{
    return child_check(.arguments = STRINGS("sh", "-c",
                                            "find . -type f ! -name lock ! -name lock.mdb | sort |"
                                            " xargs sha256sum"),
                       .folder = folder);
}

/* With each row's xmin, so that writing the same again shows. */
static const char *hash_control_schema(const struct shop *shop)
{
    return sql_value(shop->target,
                     "SELECT md5(string_agg(xmin || relname || CASE relkind WHEN 'r' THEN"
                     " query_to_xml(format('SELECT xmin, * FROM %%s', oid::regclass), true, false,"
                     " '')::text ELSE '' END, '' ORDER BY relname)) FROM pg_class"
                     " WHERE relnamespace = 'tailrace'::regnamespace");
}

static void expect_untouched(const struct shop *shop, const char *const *commands,
                             const char *cause)
{
    const char *files = hash_files(shop->cluster->folder);
    const char *rows = hash_control_schema(shop);
    for (; *commands != NULL; commands++) {
        const char *text = cluster_command(shop->cluster, 1, *commands, "--yes");
        assert_contains(text, cause);
        assert_contains(text, "left untouched, so run the release of Tailrace that wrote it");
        cr_assert_str_eq(hash_files(shop->cluster->folder), files, "after %s: %s", *commands,
                         cause);
        cr_assert_str_eq(hash_control_schema(shop), rows, "after %s: %s", *commands, cause);
    }
}

#define EVERY_COMMAND STRINGS("run", "check", "remove", "migrate")

static void expect_file_refused(const struct shop *shop, const char *name, const char *text,
                                const char *cause)
{
    const char *path = cluster_path(shop->cluster, name);
    const char *before = g_file_test(path, G_FILE_TEST_EXISTS) ? file_text(path) : NULL;
    file_write(path, text);
    expect_untouched(shop, EVERY_COMMAND, cause);
    if (before != NULL)
        file_write(path, before);
    else
        cr_assert_eq(unlink(path), 0);
}

/* Stores the value, or with NULL deletes it. Returns the one before. */
static GBytes *swap_record(const struct shop *shop, const char *name, GBytes *value)
{
    struct error error;
    struct state *state = open_state(EAST(shop->cluster));
    GBytes *before = NULL;
    cr_assert(state_get(state, name, &before, &error));
    cr_assert(value == NULL ? state_delete(state, name, &error)
                            : state_put(state, name,
                                        (struct slice){g_bytes_get_data(value, NULL),
                                                       g_bytes_get_size(value)},
                                        &error));
    state_close(state);
    return before;
}

static void expect_record_refused(const struct shop *shop, const char *name)
{
    g_autoptr(GBytes) later = g_bytes_new_static("\x63\0\0\0later", 9);
    g_autoptr(GBytes) before = swap_record(shop, name, later);
    expect_untouched(shop, EVERY_COMMAND, "east has format version 99");
    g_bytes_unref(swap_record(shop, name, before));
}

/* The rest is unmigrated, so that `migrate` has work that it must not begin. */
Test(formats, a_later_format_is_refused_with_every_byte_untouched)
{
    struct shop shop = shop_of_earlier_release(ONE_PROCESS);
    cluster_stop(shop.cluster, NULL);
    expect_file_refused(&shop, "west/state/format", "8",
                        "state has format version 8, and this program reads versions 6 to 7");
    expect_file_refused(&shop, "east/queues/send/format", "8", "send has format version 8");
    expect_file_refused(&shop, "west/queues/receive-orders/format", "5", "one release at a time");
    expect_file_refused(&shop, "west/courses", "2 of any shape", "courses has format version 2");
    expect_record_refused(&shop, "capture/checkpoint");
    expect_record_refused(&shop, "capture/pgoutput");

    sql_run(shop.target, "UPDATE tailrace.format SET version = 9");
    expect_untouched(&shop, STRINGS("check", "remove", "migrate"),
                     "schema has format version 9, and this program reads versions 7 to 8");
    /* `run` does not wait for the database, so it starts, and only apply stops. */
    const char *rows = hash_control_schema(&shop);
    shop_trade(&shop);
    cluster_start(shop.cluster, NULL);
    shop_expect_stop(&shop, "schema has format version 9", "left untouched");
    cluster_stop(shop.cluster, NULL);
    cr_assert_str_eq(hash_control_schema(&shop), rows);

    sql_run(shop.target, "UPDATE tailrace.format SET version = 7");
    cluster_start(shop.cluster, NULL);
    cluster_finish(shop.cluster);
}

Test(formats, a_lost_folder_is_made_again_in_the_version_of_its_data_dir)
{
    static const char *const names[] = {"queues/send", "state"};
    const char *data_dir = scratch_path("node");
    for (size_t lost = 0; lost < G_N_ELEMENTS(names); lost++) {
        const char *kept = text_of("%s/%s", data_dir, names[1 - lost]);
        const char *folder = text_of("%s/%s", data_dir, names[lost]);
        cr_assert(g_mkdir_with_parents(kept, 0700) == 0 && g_mkdir_with_parents(folder, 0700) == 0);
        file_write(text_of("%s/format", kept), " 6\n");
        file_write(text_of("%s/format", folder), "damaged");
        cr_assert_eq(folder_mark_format(folder), 0);
        cr_assert_str_eq(file_text(text_of("%s/format", folder)), "6");
        struct error error;
        uint32_t lowest = 0;
        cr_assert(data_dir_set_version(data_dir, STORE_FORMAT_VERSION, &error) &&
                  data_dir_check_format(data_dir, &lowest, &error));
        cr_assert_eq(lowest, STORE_FORMAT_VERSION);
        cr_assert_str_eq(file_text(text_of("%s/format", kept)), "7  ");
    }
}
