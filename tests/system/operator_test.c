/* What an operator meets first and last: init, settings, logs, top, systemd and support. */
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/system/web.h"

static struct child_result answer_init(const struct cluster *cluster, const char *answers)
{
    unlink(cluster->config_path);
    return child_run(.arguments = STRINGS(TAILRACE_PROGRAM, "init"), .folder = cluster->folder,
                     .input = answers);
}

Test(operator, init_writes_files_that_work_in_one_process_and_in_two)
{
    struct shop shop = shop_new(ONE_PROCESS);
    struct cluster *cluster = shop.cluster;
    assert_contains(cluster_command(cluster, 2, "init"), "is already there");
    assert_contains(answer_init(cluster, "dbnme=shop\n").errors, "libpq cannot read");
    assert_contains(answer_init(cluster, "shop\ncopy\n").errors, "ended early");
    cr_assert_not(g_file_test(cluster->config_path, G_FILE_TEST_EXISTS));
    unsigned port = free_port();
    cr_assert_eq(answer_init(cluster, text_of("%s\r\n%s\r\n\r\n\r\n\r\n127.0.0.1:%u\r\n",
                                              shop.source, shop.target, port))
                     .status,
                 0);
    cluster_start(cluster, NULL);
    cluster_converge(cluster);
    web_await(port, "/healthz", 200);
    cluster_stop(cluster, NULL);
    cluster_command(cluster, 0, "remove", "--yes");

    sql_run(shop.target, "TRUNCATE orders");
    assert_contains(
        answer_init(cluster,
                    text_of("%s\n%s\npublic.*\n127.0.0.1:%u\n127.0.0.2:%u\nqueues\nnone\n",
                            shop.source, shop.target, EAST(cluster)->port, WEST(cluster)->port))
            .output,
        "tailrace.key");
    cluster->layout = OVER_SOCKETS;
    EAST(cluster)->name = "source";
    WEST(cluster)->name = "target";
    cluster_start(cluster, NULL);
    cluster_finish(cluster);
}

Test(operator, settings_are_overridden_at_the_start_and_changed_live)
{
    struct shop shop = shop_between(ONE_PROCESS, server_new(), server_new());
    struct cluster *cluster = shop.cluster;
    assert_contains(cluster_command(cluster, 2, "run", "--set", "agnts=2"),
                    "did you mean `agents`");
    assert_contains(cluster_command(cluster, 2, "run", "--set", "agents=0"),
                    "--set: there is no `agents = 0`");
    assert_contains(cluster_command(cluster, 2, "run", "--set", "north.retain=1h"),
                    "there is no [node north]");
    struct child *run =
        cluster_start_as(cluster, "run", "--yes", "--set", "log_format=json", "--set",
                         "West.queue_limit=5 GiB", "--set", "latency=5min");
    cluster_wait(cluster);
    shop_configure(&shop, "agents = 3\n");
    cluster_command(cluster, 0, "reconfigure", "--yes");
    const json_t *status = cluster_await(cluster, "subscriptions/0/queue/limit", "5368709120");
    cr_assert_str_eq(report_at(status, "nodes/0/capture/queue/limit"), "34359738368");
    cr_assert_str_eq(report_at(status, "warnings"), "[]");

    cr_assert_null(strstr(child_errors(run), "command_served"));
    static const char *const settings[][2] = {{"log_level", "debug"},
                                              {"agents", "1"},
                                              {"apply_memory", "16MB"},
                                              {"capture_memory", "1MB"},
                                              {"max_retained_wal", "7GB"}};
    for (size_t index = 0; index < G_N_ELEMENTS(settings); index++) {
        cluster_command(cluster, 2, "set", settings[index][0], "99");
        assert_contains(cluster_command(cluster, 0, "set", settings[index][0], settings[index][1]),
                        settings[index][1]);
    }
    sql_run(shop.source,
            "INSERT INTO orders SELECT -g, 0, repeat('x', 1000) FROM generate_series(1, 9000) g");
    cluster_converge(cluster);
    status = cluster_await(cluster, "nodes/0/capture/retained_wal/limit", "7516192768");
    cr_assert_str_eq(report_at(status, "subscriptions/0/oversized_transactions"), "1");
    cr_assert_str_eq(report_at(status, "subscriptions/0/agents"), "1");
    node_expect_log(EAST(cluster), "\"level\":\"debug\",\"code\":\"command_served\"");
    cluster_finish(cluster);
    const char *log = strstr(child_errors(run), "{\"time\"");
    assert_contains(child_check(.arguments = STRINGS("jq", "-r", ".code"), .input = log),
                    "\nrestarting\n");
}

Test(operator, a_support_bundle_has_the_log_but_no_secret_and_no_row)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    struct cluster *cluster = shop.cluster;
    EAST(cluster)->database = text_of("%s password='SECRET one'", shop.source);
    WEST(cluster)->database =
        text_of("postgresql://postgres:SECRET@/copy?host=%s", server_socket_folder(shop.server));
    web_enable(cluster, WEST(cluster), "http_token = SECRET-SECRET-SECRET");
    shop_configure(&shop, "[queue jobs]\nnodes = west\ntrigger = true SECRET\n[alerts]\nfor = "
                          "1h\ncommand = true SECRET\n");
    shop_run_on_both(&shop, "CREATE TABLE keys (id text PRIMARY KEY)");
    sql_run(shop.source, "INSERT INTO keys VALUES ('SECRET key')");
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    sql_run(shop.source, "ALTER TABLE keys ADD d text DEFAULT 'SECRET default'");
    cluster_wait(cluster);
    sql_run(shop.target, "DELETE FROM keys; ALTER TABLE orders ADD CHECK (note !~ 'row')");
    sql_run(shop.source, "DELETE FROM keys");
    cluster_await_problem(cluster, "needs_operator", "SECRET key");
    sql_run(shop.source, "UPDATE orders SET note = 'SECRET row'");
    cluster_command(cluster, 0, "skip", "--yes");
    cluster_await_problem(cluster, "needs_operator", "SECRET row");
    shop_configure(&shop, text_of("webhook = http://127.0.0.1:%u/SECRET\n", free_port()));
    cr_assert_null(strstr(cluster_command(cluster, 2, "reconfigure"), "SECRET"));

    for (int round = 0; round < 2; round++) {
        const char *path = scratch_path("bundle%d.json", round);
        assert_contains(cluster_command(cluster, 0, "support-bundle", path), "2 of 2 nodes");
        const char *bundle = file_text(path);
        cr_assert_null(strstr(bundle, "SECRET"), "%s", strstr(bundle, "SECRET") - 200);
        assert_contains(bundle, "an update of public.orders");
        assert_contains(bundle, "ADD COLUMN");
        assert_contains(bundle, "(SQLSTATE 23514)");
        assert_contains(bundle, "password=********");
        assert_contains(report_at(report_parse(bundle), "details/nodes/0/database/version"),
                        "PostgreSQL 15");
        assert_contains(cluster_command(cluster, 2, "support-bundle", path), "is already there");
        cluster_stop(cluster, NULL);
    }
}

Test(operator, no_password_shows_in_a_message_or_in_ps)
{
    struct shop shop = shop_new(ONE_PROCESS);
    static const char *const broken[] = {
        "postgresql://app:SEC@RET@127.0.0.1/shop", "postgresql://app:SEC/RET@127.0.0.1/shop",
        "postgresql://app:12/RET@127.0.0.1/shop", "host=/nowhere password=SEC RET",
        "postgresql://app:SEC%RET@127.0.0.1/shop"};
    for (size_t index = 0; index < G_N_ELEMENTS(broken); index++)
        cr_assert_null(strstr(
            cluster_command(shop.cluster, 2, "check", "--from", broken[index], "--to", shop.target),
            "RET"));
    cr_assert_null(
        strstr(cluster_command(shop.cluster, 2, "check", "--form=password=SECRET"), "RET"));
    unlink(shop.cluster->config_path);
    struct child *run =
        cluster_start_as(shop.cluster, "run", "--yes", "--from",
                         text_of("%s password=SECRET", shop.source), "--to", shop.target);
    cluster_wait(shop.cluster);
    const char *words =
        child_check(.arguments = STRINGS("cat", "-v", text_of("/proc/%d/cmdline", child_pid(run))));
    cr_assert(strstr(words, "--from") != NULL && strstr(words, "SECRET") == NULL, "%s", words);
    cluster_finish(shop.cluster);
}

static const char *await_screen(const char *tmux, const char *part)
{
    const char *screen = "";
    for (int look = 0; look < TEST_PATIENCE_SECONDS * 5 && strstr(screen, part) == NULL;
         look++, g_usleep(G_USEC_PER_SEC / 5))
        screen =
            child_run(.arguments = STRINGS("tmux", "-u", "-S", tmux, "capture-pane", "-p", "-J"))
                .output;
    assert_contains(screen, part);
    return screen;
}

Test(operator, top_follows_in_a_terminal_and_prints_without_one)
{
    struct shop shop = shop_running(ONE_PROCESS);
    assert_contains(cluster_command(shop.cluster, 0, "top"),
                    "orders: east (capturing) --local--> west (replicating)");
    const char *tmux = scratch_path("tmux");
    child_check(.arguments =
                    STRINGS("tmux", "-u", "-f", "/dev/null", "-S", tmux, "new-session", "-d", "-x",
                            "140", "-y", "40",
                            text_of("LC_ALL=C.UTF-8 %s -c %s top; echo ended with $?; sleep 9",
                                    TAILRACE_PROGRAM, shop.cluster->config_path)));
    await_screen(tmux, "Cluster shop is healthy");
    shop_trade(&shop);
    await_screen(tmux, "█");
    sql_run(shop.target, "INSERT INTO orders VALUES (102)");
    shop_trade(&shop);
    assert_contains(await_screen(tmux, "duplicate  stopped"), "is NOT healthy");
    cluster_stop(shop.cluster, NULL);
    await_screen(tmux, "no node of");
    child_check(.arguments = STRINGS("tmux", "-S", tmux, "send-keys", "q"));
    await_screen(tmux, "ended with 0");
    child_check(.arguments = STRINGS("tmux", "-S", tmux, "kill-server"));
}

static void await_notice(int descriptor, const char *expected)
{
    char notice[64] = "";
    while (!g_str_equal(notice, expected)) {
        ssize_t size = recv(descriptor, notice, sizeof notice - 1, 0);
        cr_assert_gt(size, 0, "it never said %s", expected);
        notice[size] = '\0';
    }
}

Test(operator, systemd_hears_of_a_start_a_restart_and_a_stop_while_a_database_is_away)
{
    struct shop shop = shop_running(ONE_PROCESS);
    cluster_stop(shop.cluster, NULL);
    server_stop(shop.server);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_strlcpy(address.sun_path, scratch_path("notify"), sizeof address.sun_path);
    int descriptor = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    cr_assert_eq(bind(descriptor, (struct sockaddr *)&address, sizeof address), 0);
    setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){TEST_PATIENCE_SECONDS, 0},
               sizeof(struct timeval));
    g_setenv("NOTIFY_SOCKET", address.sun_path, TRUE);
    g_setenv("WATCHDOG_USEC", "4000000", TRUE);
    cluster_start(shop.cluster, NULL);
    g_unsetenv("NOTIFY_SOCKET");
    await_notice(descriptor, "READY=1");
    for (int count = 0; count < 3; count++)
        await_notice(descriptor, "WATCHDOG=1");
    server_start(shop.server);
    shop_configure(&shop, "agents = 3\n");
    struct child *command = cluster_spawn(shop.cluster, "reconfigure", "--yes");
    await_notice(descriptor, "RELOADING=1");
    await_notice(descriptor, "READY=1");
    cluster_collect(shop.cluster, command, 0);
    cluster_stop(shop.cluster, NULL);
    await_notice(descriptor, "STOPPING=1");
    close(descriptor);
}

static const char *complete(const char *script, const char *words)
{
    return child_check(
            .arguments = STRINGS(
                "bash", "-c",
                text_of("%s\nCOMP_WORDS=(tailrace %s); COMP_CWORD=$((${#COMP_WORDS[@]} - 1));"
                        " _tailrace; echo \"${COMPREPLY[*]}\"",
                        script, words)));
}

Test(operator, the_man_page_and_completion_have_every_command)
{
    struct cluster *cluster = cluster_without_databases();
    struct child_result page =
        child_run(.arguments = STRINGS(
                      "man", "--warnings", "-l",
                      scratch_write("tailrace.1", cluster_command(cluster, 0, "manual", "man"))),
                  .environment = STRINGS("MANWIDTH=200", "LC_ALL=C"));
    cr_assert_str_empty(page.errors, "%s", page.errors);
    const char *script = cluster_command(cluster, 0, "manual", "bash");
    const char *reference = file_text(TAILRACE_SOURCE_DIR "/docs/commands.md");
    g_auto(GStrv) names = g_strsplit_set(complete(script, "''"), " \n", -1);
    cr_assert_gt(g_strv_length(names), 25);
    for (char **name = names; **name != '\0'; name++) {
        assert_contains(page.output, text_of(" %s", *name));
        const char *pattern =
            **name == '-' ? *name : text_of("^\\| [^|]*`(\\w+ \\\\\\| )*%s\\b", *name);
        cr_assert(g_regex_match_simple(pattern, reference, G_REGEX_MULTILINE, 0),
                  "docs/commands.md lacks %s", *name);
    }
    cr_assert_str_eq(complete(script, "-n east qu"), "queue\n");
    cr_assert_str_eq(complete(script, "-n status queue ver"), "verify\n");
    cr_assert_str_eq(complete(script, "set log"), "log_level\n");
    cr_assert_str_eq(complete(script, "history --s"), "--set --subscription --since\n");
    cr_assert_str_eq(complete(script, "-c ''"), "\n");
    assert_contains(cluster_command(cluster, 0, "manual", "zsh"), "#compdef tailrace");
}

static const char *sorted_matches(const char *pattern, const char *places)
{
    return child_check(.arguments =
                           STRINGS("bash", "-c",
                                   text_of("grep -rhoPz '%s' %s | tr '\\0 ' '\\n_' | sort -u",
                                           pattern, places)),
                       .folder = TAILRACE_SOURCE_DIR);
}

Test(operator, the_manual_explains_each_message_code_and_no_other)
{
    static const char sources[] = "--include=*.c apply capture ctl dataplane store";
    const char *codes = sorted_matches(
        "log_(debug|info|warning|error|line)\\((\\s*[^\"(;]*LOG_LEVEL_\\w+,)?\\s*\"\\K\\w+(?=\",)",
        sources);
    cr_assert_gt(strlen(codes), 500);
    cr_assert_str_eq(sorted_matches("\\n\\| `\\K\\w+(?=` \\|)", "docs/messages.md"), codes, "%s",
                     codes);
    cr_assert_str_eq(
        sorted_matches("\\n\\| `\\K\\w+(?=_…` \\|)", "docs/messages.md"),
        sorted_matches("(health_new\\(|host_health\\([\\w>-]+, )\"\\K[\\w ]+", sources));
}
