/* Alerts, from a real fault to stand-ins for a web service and a mail server. */
#include "tests/system/web.h"

static const char webhook_script[] =
    "while read -r line && [[ $line != $'\\r' ]]; do [[ $line == Content-Length:* ]] && "
    "size=${line//[!0-9]/}; done\n"
    "read -r -N \"$size\" body\n"
    "if [[ -e refuse ]]; then printf 'HTTP/1.0 500 No\\r\\n\\r\\n'; exit; fi\n"
    "jq -r .text <<<\"$body\" >>webhook; printf 'HTTP/1.0 204 Done\\r\\n\\r\\n'\n";

static const char mail_script[] = "printf '220 ready\\r\\n'\n"
                                  "while read -r line; do case $line in\n"
                                  "RCPT*) echo \"$line\" >>recipients; printf '250 fine\\r\\n' ;;\n"
                                  "DATA*) printf '354 go on\\r\\n'\n"
                                  "  while read -r line && [[ $line != $'.\\r' ]]; do [[ $line == "
                                  "Subject:* ]] && echo \"$line\" >>email; done\n"
                                  "  printf '250 taken\\r\\n' ;;\n"
                                  "QUIT*) printf '221 bye\\r\\n'; exit ;;\n"
                                  "*) printf '250 fine\\r\\n' ;;\n"
                                  "esac; done\n";

static const char *const channels[] = {"command", "webhook", "email"};

static void add_channels(const struct shop *shop, const char *lines)
{
    g_setenv("no_proxy", "*", TRUE);
    for (size_t index = 0; index < G_N_ELEMENTS(channels); index++)
        scratch_write(channels[index], "");
    shop_configure(shop, text_of("[alerts]\nfor = 1s\nerrors = off\n%s\ncommand = echo "
                                 "\"$TAILRACE_ALERT_TEXT\" $(jq .node) >>%s\n"
                                 "webhook = http://127.0.0.1:%u/secret-path\nemail = "
                                 "dba@example.org, ops@example.org\nsmtp = smtp://127.0.0.1:%u\n",
                                 lines, scratch_path("command"),
                                 web_stand_in("webhook.sh", webhook_script),
                                 web_stand_in("mail.sh", mail_script)));
}

static unsigned count_in(const char *channel, const char *text)
{
    return text_count(file_text(scratch_path("%s", channel)), text);
}

static void await_once(const struct shop *shop, const char *text)
{
    for (size_t index = 0; index < G_N_ELEMENTS(channels); index++) {
        for (int look = 0;
             look < TEST_PATIENCE_SECONDS * 20 && count_in(channels[index], text) == 0; look++)
            g_usleep(G_USEC_PER_SEC / 20);
        if (count_in(channels[index], text) != 1)
            cluster_show_logs(shop->cluster);
        cr_assert_eq(count_in(channels[index], text), 1, "%s in %s", text,
                     file_text(scratch_path("%s", channels[index])));
    }
}

Test(alerts, each_is_told_once_through_a_restart_and_by_the_next_node_when_the_first_is_silent)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    add_channels(&shop, "latency = 2s");
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    sql_run(shop.target, "INSERT INTO orders VALUES (101, 0, 'private')");
    shop_trade(&shop);
    static const char *const names[] = {"stopped_table", "exceptions", "latency"};
    for (size_t index = 0; index < G_N_ELEMENTS(names); index++)
        await_once(&shop, text_of("%s firing for orders to west", names[index]));
    assert_contains(cluster_command(shop.cluster, 0, "status"),
                    "Alert stopped_table for orders to west");
    cr_assert_eq(
        json_array_size(json_object_get(cluster_json(shop.cluster, 0, "alerts"), "alerts")), 3);
    g_usleep(2 * G_USEC_PER_SEC); /* For the other node to hear of what was told. */

    cluster_kill(shop.cluster, EAST(shop.cluster));
    await_once(&shop, "silent_node firing for east");
    assert_contains(file_text(scratch_path("command")), "does not answer) \"west\"");
    cluster_start(shop.cluster, EAST(shop.cluster));
    await_once(&shop, "silent_node cleared for east");
    for (size_t index = 0; index < G_N_ELEMENTS(names); index++)
        await_once(&shop, text_of("%s firing", names[index]));
    sql_run(shop.target, "DELETE FROM orders WHERE id = 101");
    for (size_t index = 0; index < G_N_ELEMENTS(names); index++)
        await_once(&shop, text_of("%s cleared for orders to west", names[index]));
    cr_assert_eq(count_in("recipients", "<ops@example.org>"), count_in("email", "Subject"));
    cluster_finish(shop.cluster);
}

Test(alerts, one_that_is_muted_or_refused_is_told_later)
{
    struct shop shop = shop_new(ONE_PROCESS);
    add_channels(&shop, "queue_depth = 1MB");
    assert_contains(cluster_command(shop.cluster, 0, "alerts", "test"), "Sent by email");
    await_once(&shop, "test testing");
    scratch_write("refuse", "");
    const char *refusal = cluster_command(shop.cluster, 1, "alerts", "test");
    assert_contains(refusal, "`webhook` under [alerts] has failed (the server answered with 500)");
    cr_assert_null(strstr(refusal, "secret-path"));

    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    assert_contains(cluster_command(shop.cluster, 0, "set", "mute", "1h"), "until ");
    cluster_command(shop.cluster, 0, "pause", "link");
    sql_run(shop.source,
            "INSERT INTO orders SELECT -g, 0, repeat('x', 1000) FROM generate_series(1, 2000) g");
    cluster_await(shop.cluster, "alerts/0/name", "queue_depth");
    g_usleep(3 * G_USEC_PER_SEC);
    cr_assert_eq(count_in("command", "queue_depth"), 0);
    cluster_command(shop.cluster, 0, "set", "mute", "0");
    cluster_await(shop.cluster, "warnings/0", "cannot send an alert: `webhook`");
    unlink(scratch_path("refuse"));
    await_once(&shop, "queue_depth firing for east (the send queue holds 2.0 MB of 32.0 GB)");
    cluster_command(shop.cluster, 0, "resume");
    await_once(&shop, "queue_depth cleared for east");
    cluster_finish(shop.cluster);
}

Test(alerts, a_database_that_is_away_fires_and_clears_nothing_else)
{
    struct server *target_server = server_new();
    struct shop shop = shop_between(OVER_SOCKETS, server_new(), target_server);
    struct cluster *cluster = shop.cluster;
    add_channels(&shop, "");
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    server_kill(shop.server);
    await_once(&shop, "stopped_table firing for orders to west (every table is stopped, while");
    server_start(shop.server);
    await_once(&shop, "stopped_table cleared");

    sql_run(shop.target, "INSERT INTO orders VALUES (101, 0, 'private')");
    shop_trade(&shop);
    await_once(&shop, "exceptions firing");
    server_kill(target_server);
    cluster_kill(cluster, WEST(cluster));
    cluster_start(cluster, WEST(cluster));
    g_usleep(4 * G_USEC_PER_SEC);
    cr_assert_eq(count_in("command", "exceptions cleared"), 0);
    cr_assert_eq(count_in("command", "stopped_table cleared"), 1);
}
