/* What Unix users and other nodes may do. The user is postgres, whom no test's node runs as. */
#include <sys/stat.h>

#include "tests/system/mailroom.h"

#define QUEUES "[queue jobs]\nnodes = west\n[queue secrets]\nnodes = west\n"

/* That user may not be able to reach the build folder. */
static const char *as_stranger(const struct cluster *cluster, int status, const char *const *words)
{
    const char *program = scratch_path("tailrace");
    if (!g_file_test(program, G_FILE_TEST_EXISTS))
        child_check(.arguments = STRINGS("cp", TAILRACE_PROGRAM, program));
    cr_assert_eq(chmod(cluster->config_path, 0644), 0);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, program, "-n", "east", NULL);
    g_strv_builder_addv(builder, (const char **)words);
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    return cluster_collect(cluster,
                           child_start(.arguments = (const char *const *)arguments,
                                       .folder = cluster->folder, .as_postgres = true),
                           status);
}

#define stranger(cluster, status, ...) as_stranger(cluster, status, STRINGS(__VA_ARGS__))

static void grant(struct cluster *cluster, const char *access)
{
    cluster_stop(cluster, NULL);
    cluster->subscriptions = text_of(QUEUES "%s", access);
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
}

static void assert_shut_out(const struct cluster *cluster, const char *reason)
{
    assert_contains(stranger(cluster, 1, "queue", "put", "secrets", "forged"), reason);
    assert_contains(stranger(cluster, 1, "queue", "get", "secrets"), reason);
    assert_contains(stranger(cluster, 1, "queue", "browse", "secrets"), reason);
    assert_contains(stranger(cluster, 1, "queue", "purge", "secrets", "--yes"), reason);
    cr_assert_str_eq(cluster_command(cluster, 0, "queue", "browse", "secrets"), "hidden\n");
}

Test(access, users_and_groups_get_what_is_granted_and_no_more)
{
    require_root();
    struct cluster *cluster = mailroom_running(2, QUEUES);
    cluster_command(cluster, 0, "queue", "put", "secrets", "hidden");
    assert_shut_out(cluster, "[access] section");
    grant(cluster, "[access others]\nusers = nobody\nput = *\nget = *\ncommands = *\n");
    assert_shut_out(cluster, "user postgres may not use node east");
    assert_contains(cluster_command(cluster, 0, "check", "--set", "users=nobdy"), "names nobdy");
    node_expect_log(EAST(cluster), "user postgres may not use node east");

    grant(cluster, "[access producers]\nusers = postgres\nput = jobs\n"
                   "[access watchers]\ngroups = postgres\ncommands = status, queue  List, set\n");
    assert_shut_out(cluster, "user postgres may not ");
    stranger(cluster, 0, "queue", "put", "jobs", "mine");
    assert_contains(stranger(cluster, 1, "queue", "get", "jobs"), "may not get from jobs");
    assert_contains(stranger(cluster, 0, "status"), "secrets");
    stranger(cluster, 0, "queue", "list");
    stranger(cluster, 0, "set", "queue_limit", "1GB");
    node_expect_log(EAST(cluster), "user postgres may not get from secrets [access_refused]");
    node_expect_log(EAST(cluster), "user postgres may not give `queue purge`");
    node_expect_log(EAST(cluster), "user postgres gave `set queue_limit");
    const char *socket = text_of("UNIX-CONNECT:%s/ctl.sock", EAST(cluster)->data_dir);
    const char *answers = child_check(
            .arguments = STRINGS("socat", "-t", "60", "-", socket), .as_postgres = true,
            .input =
                "backup /nowhere\nqueue get secrets\n{\"duty\":\"store\",\"node\":\"east\"}\n");
    assert_contains(answers, "may not give `backup`");
    assert_contains(answers, "may not get from secrets");
    assert_contains(answers, "may not give `switchover`");
    cr_assert_neq(
        child_run(.arguments = STRINGS("ls", text_of("%s/queues", EAST(cluster)->data_dir)),
                  .as_postgres = true)
            .status,
        0);

    grant(cluster, "[access workers]\ngroups = postgres\nget = job*\n");
    cr_assert_str_eq(stranger(cluster, 0, "queue", "get", "jobs"), "mine\n");
    cluster_stop(cluster, NULL);
}

Test(access, a_node_is_held_to_its_grants_by_the_others)
{
    struct cluster *cluster = mailroom_new(2, QUEUES);
    EAST(cluster)->settings = "put = jobs\nget = none\ncommands = queue list";
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    cluster_command(cluster, 0, "-n", "west", "queue", "put", "secrets", "hidden");
    cluster_command(cluster, 0, "-n", "east", "queue", "put", "jobs", "fine");
    assert_contains(cluster_command(cluster, 1, "-n", "east", "queue", "put", "secrets", "x"),
                    "node east may not put to secrets");
    cluster_stop(cluster, EAST(cluster));
    EAST(cluster)->overrides[0] = "east.get=*";
    EAST(cluster)->overrides[1] = "east.put=*";
    cluster_start(cluster, EAST(cluster));
    assert_contains(cluster_command(cluster, 1, "-n", "east", "queue", "get", "secrets"),
                    "node east may not get from secrets");
    cluster_command(cluster, 0, "-n", "east", "queue", "put", "secrets", "forged");
    node_expect_log(WEST(cluster), "refused messages from node east for queue secrets");
    const char *answers =
        child_check(.arguments =
                        STRINGS("socat", "-t", "60", "-",
                                text_of("UNIX-CONNECT:%s/ctl.sock", EAST(cluster)->data_dir)),
                    .input = "queue purge secrets -n west --yes\nqueue list jobs -n west\n");
    assert_contains(answers, "it takes no `queue purge` from node east");
    assert_contains(answers, "\"waiting\":1");
    node_expect_log(WEST(cluster), "it takes no `queue purge` from node east");
    cr_assert_str_eq(cluster_command(cluster, 0, "-n", "west", "queue", "get", "secrets"),
                     "hidden\n");
    cluster_stop(cluster, NULL);
}

Test(access, a_node_that_claims_to_host_a_queue_gets_none_of_its_groups)
{
    struct cluster *cluster = mailroom_new(2, QUEUES);
    for (unsigned index = 0; index < 2; index++) {
        struct cluster_node *host = &cluster->nodes[index];
        struct cluster_node *rogue = &cluster->nodes[1 - index];
        const char *queue = index == 0 ? "one" : "other";
        cluster->subscriptions = text_of("[queue %s]\nnodes = %s\n", queue, host->name);
        cluster_write(cluster);
        host->overrides[0] = NULL;
        rogue->overrides[0] = text_of("nodes=%s", rogue->name);
        cluster_start(cluster, NULL);
        cluster_wait(cluster);
        cr_assert_str_eq(cluster_command(cluster, 0, "-n", rogue->name, "queue", "get", queue), "");
        cluster_command(cluster, 0, "-n", host->name, "queue", "put", queue, "hidden", "--group=g");
        cr_assert_str_eq(
            cluster_command(cluster, 0, "-n", rogue->name, "queue", "get", queue, "--wait=1"), "");
        cr_assert_str_eq(cluster_command(cluster, 0, "-n", host->name, "queue", "get", queue),
                         "hidden\n");
        cluster_stop(cluster, NULL);
    }
}
