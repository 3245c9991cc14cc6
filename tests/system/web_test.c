/* The web server, the dashboard, and what is shipped for Prometheus and Grafana. */
#include "tests/system/web.h"

#include "tests/system/events.h"

#define MONITORING TAILRACE_SOURCE_DIR "/deploy/monitoring/"

static void require_metrics_of(const char *path, const char *metrics)
{
    g_autoptr(GRegex) form = g_regex_new("tailrace_\\w+", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(form, file_text(path), 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *name = g_match_info_fetch(match, 0);
        cr_assert(
            g_regex_match_simple(text_of("^(# TYPE )?%s\\b", name), metrics, G_REGEX_MULTILINE, 0),
            "there is no %s", name);
    }
}

/* Each of the dashboard's queries becomes a rule, for promtool to read. */
static void require_sound_queries(void)
{
    const char *rules = child_check(
            .arguments = STRINGS(
                "jq",
                "{groups: [{name: \"panels\", rules: [.panels[].targets[]"
                " | {alert: \"Panel\", expr: (.expr | gsub(\"\\\\$__rate_interval\"; \"1m\"))}]}]}",
                MONITORING "grafana-dashboard.json"));
    assert_contains(child_check(.arguments = STRINGS("promtool", "check", "rules", "--lint=none",
                                                     scratch_write("panels.yml", rules))),
                    "13 rules");
}

Test(web, serves_metrics_that_promtool_accepts_and_health_that_follows_the_nodes)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    unsigned port = web_enable(shop.cluster, WEST(shop.cluster), "");
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    shop_trade(&shop);
    cluster_wait(shop.cluster);
    const char *metrics = "";
    static const char counted[] = "tailrace_latency_seconds_count{cluster=\"shop\",subscription="
                                  "\"orders\",source=\"east\",target=\"west\",stage=\"total\"} 1\n";
    for (int look = 0; look < TEST_PATIENCE_SECONDS * 5 && strstr(metrics, counted) == NULL;
         look++, g_usleep(G_USEC_PER_SEC / 5))
        metrics = web_get(port, "/metrics", 200);
    assert_contains(metrics, counted);
    assert_contains(metrics, "tailrace_capture_rows_total{cluster=\"shop\",node=\"east\"} 2\n");
    child_check(.arguments = STRINGS("promtool", "check", "metrics"), .input = metrics);
    const char *rules = MONITORING "prometheus-rules.yml";
    child_check(.arguments = STRINGS("promtool", "check", "rules", rules));
    require_metrics_of(rules, metrics);
    require_metrics_of(MONITORING "grafana-dashboard.json", metrics);
    require_sound_queries();

    static const char *const reports[] = {
        "status", "top", "settings", "queues", "exceptions?limit=5", "history?since=2h"};
    for (size_t index = 0; index < G_N_ELEMENTS(reports); index++)
        cr_assert_str_eq(
            report_at(report_parse(web_get(port, text_of("/api/%s", reports[index]), 200)), "ok"),
            "true");
    assert_contains(web_get(port, "/api/exceptions?limit=1'%20dismiss%20all%20--yes%20'", 400),
                    "--limit takes");
    web_get(port, "/api/pause", 404);
    web_fetch(405, text_of("http://127.0.0.1:%u/api/status", port), "--data", "x");
    web_fetch(403, text_of("http://127.0.0.1:%u/api/status", port), "--header",
              "Host: other.example");
    web_await(port, "/healthz", 200);
    cluster_stop(shop.cluster, EAST(shop.cluster));
    assert_contains(web_await(port, "/healthz", 503), "east");
    metrics = web_get(port, "/metrics", 200);
    assert_contains(metrics, "tailrace_node_up{cluster=\"shop\",node=\"east\"} 0\n");
    child_check(.arguments = STRINGS("promtool", "check", "metrics"), .input = metrics);
    cluster_stop(shop.cluster, NULL);
}

static void await_token(unsigned port, const char *token)
{
    const char *url = text_of("http://ann:%s@127.0.0.1:%u/dashboard.css", token, port);
    for (int64_t start = g_get_monotonic_time();
         child_run(.arguments =
                       STRINGS("curl", "--disable", "--silent", "--noproxy", "*", "--fail", url))
             .status != 0;)
        cr_assert(cluster_pause_within(start));
}

Test(web, tells_liveness_from_readiness_with_no_token_and_takes_a_changed_one)
{
    struct shop shop = shop_between(OVER_SOCKETS, server_new(), server_new());
    unsigned port = web_enable(shop.cluster, EAST(shop.cluster), "http_token = ${file:../token}");
    server_stop(shop.server);
    cluster_start(shop.cluster, EAST(shop.cluster));
    web_await(port, "/livez", 200);
    node_expect_log(EAST(shop.cluster), "has a web server for probes only");
    web_fetch(401, text_of("http://ann:@127.0.0.1:%u/", port));
    scratch_write("token", "0123456789abcdef\n");
    cr_assert_str_eq(web_get(port, "/readyz", 503), "no\n");
    web_get(port, "/healthz", 401);
    server_start(shop.server);
    web_await(port, "/readyz", 200);
    cluster_start(shop.cluster, WEST(shop.cluster));
    cluster_wait(shop.cluster);
    cluster_stop(shop.cluster, WEST(shop.cluster));
    cluster_await(shop.cluster, "links/0/state", "down");
    web_get(port, "/readyz", 200);
    server_stop(shop.server);
    web_await(port, "/readyz", 503);
    web_get(port, "/livez", 200);

    await_token(port, "0123456789abcdef");
    scratch_write("token", "short\n");
    while (strstr(node_log(EAST(shop.cluster)), "[token_kept]") == NULL)
        await_token(port, "0123456789abcdef");
    scratch_write("token", "fedcba9876543210\n");
    await_token(port, "fedcba9876543210");
    web_fetch(401, text_of("http://ann:0123456789abcdef@127.0.0.1:%u/", port));
    cluster_stop(shop.cluster, NULL);
}

Test(web, a_target_stays_ready_while_it_waits_for_its_source_node)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    unsigned port = web_enable(shop.cluster, WEST(shop.cluster), "");
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    sql_run(shop.source, "UPDATE orders SET amount = amount + 1");
    cluster_wait(shop.cluster);
    cluster_stop(shop.cluster, EAST(shop.cluster));
    cluster_stop(shop.cluster, WEST(shop.cluster));
    cluster_start(shop.cluster, WEST(shop.cluster));
    node_expect_log(WEST(shop.cluster), "does not answer for this subscription");
    web_await(port, "/readyz", 200);
    cluster_stop(shop.cluster, NULL);
}

Test(web, takes_a_token_and_tls_and_needs_the_token_off_loopback)
{
    struct shop shop = shop_new(ONE_PROCESS);
    WEST(shop.cluster)->settings = "http = 192.0.2.1:9400";
    cluster_write(shop.cluster);
    assert_contains(cluster_command(shop.cluster, 2, "status"), "needs an `http_token`");
    const char *certificate = scratch_path("certificate.pem");
    const char *key = scratch_path("key.pem");
    child_check(.arguments = STRINGS("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes",
                                     "-subj", "/CN=west", "-addext", "subjectAltName=IP:127.0.0.1",
                                     "-out", certificate, "-keyout", key));
    WEST(shop.cluster)->settings = "";
    unsigned port =
        web_enable(shop.cluster, WEST(shop.cluster),
                   text_of("http_token = ${WEB_TOKEN}\nhttp_certificate = %s\nhttp_key = %s",
                           certificate, key));
    assert_contains(cluster_command(shop.cluster, 0, "check"), "${WEB_TOKEN}, which is not set");
    g_setenv("WEB_TOKEN", "", TRUE);
    assert_contains(cluster_command(shop.cluster, 0, "check"), "${WEB_TOKEN}, which is empty");
    g_setenv("WEB_TOKEN", "0123456789abcdef", TRUE);
    assert_contains(cluster_command(shop.cluster, 0, "check", "--set",
                                    text_of("west.http_key=%s", certificate)),
                    "belong together");
    const char *aside = scratch_path("key.aside");
    cr_assert_eq(rename(key, aside), 0);
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    cluster_await(shop.cluster, "warnings/0", "node west has no web server");
    assert_contains(cluster_command(shop.cluster, 1, "reconfigure"), "correct `http_certificate`");
    cr_assert_eq(rename(aside, key), 0);
    for (int64_t start = g_get_monotonic_time();
         strstr(cluster_command(shop.cluster, 0, "status"), "no web server") != NULL;)
        cr_assert(cluster_pause_within(start), "the web server never starts");
    static const char *const paths[] = {"",           "metrics",      "healthz",
                                        "api/status", "dashboard.js", "nothing"};
    for (size_t index = 0; index < G_N_ELEMENTS(paths); index++)
        web_fetch(401, text_of("https://127.0.0.1:%u/%s", port, paths[index]), "--cacert",
                  certificate);
    const char *address = text_of("https://127.0.0.1:%u/metrics", port);
    web_fetch(401, address, "--cacert", certificate, "--oauth2-bearer", "0123456789abcde");
    web_fetch(401, address, "--cacert", certificate, "--user", "0123456789abcdef:");
    web_fetch(200, address, "--cacert", certificate, "--oauth2-bearer", "0123456789abcdef");
    web_fetch(200, address, "--cacert", certificate, "--user", "anyone:0123456789abcdef");
    web_get(port, "/metrics", 0);
    cluster_finish(shop.cluster);
}

Test(web, slow_clients_hold_up_no_row_no_other_client_and_no_stop)
{
    struct shop shop = shop_new(ONE_PROCESS);
    unsigned port = web_enable(shop.cluster, EAST(shop.cluster), "");
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    int clients[60];
    for (size_t index = 0; index < G_N_ELEMENTS(clients); index++) {
        clients[index] = web_connect(port);
        cr_assert_gt(dprintf(clients[index],
                             index % 2 == 0 ? "GET /api/to" : "GET /api/top HTTP/1.0\r\n\r\n"),
                     0);
    }
    shop_trade(&shop);
    cluster_converge(shop.cluster);
    assert_contains(web_get(port, "/metrics", 200), "tailrace_healthy");
    cluster_stop(shop.cluster, NULL);
    for (size_t index = 0; index < G_N_ELEMENTS(clients); index++)
        close(clients[index]);
}

/* The page as Chromium has drawn it. No name resolves, so it can reach nothing but the node. */
static const char *draw_dashboard(unsigned port)
{
    static unsigned count;
    return child_check(.arguments = STRINGS(
                           "chromium", "--headless", "--disable-gpu", "--disable-quic",
                           "--no-first-run", "--disable-background-networking",
                           "--disable-component-update", "--disable-sync", "--no-proxy-server",
                           "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
                           geteuid() == 0 ? "--no-sandbox" : "--headless",
                           text_of("--user-data-dir=%s", scratch_path("browser%u", count++)),
                           "--virtual-time-budget=1000", "--dump-dom",
                           text_of("http://127.0.0.1:%u/", port)));
}

#define TAG "<img src=x onerror=alert(1)>"

Test(web, the_dashboard_through_a_load_a_stall_and_a_rejected_row)
{
    struct shop shop = shop_between(ONE_PROCESS, server_new(), server_new());
    unsigned port = web_enable(shop.cluster, WEST(shop.cluster), "");
    shop_configure(&shop, "load_rate = 1MB\n" FEED_TO_FILE);
    shop_run_on_both(&shop, "CREATE TABLE \"" TAG "\" (id int PRIMARY KEY, v text)");
    sql_run(shop.source,
            "INSERT INTO \"" TAG "\" SELECT g, repeat('x', 1000) FROM generate_series(1, 30000) g");
    cluster_start(shop.cluster, NULL);
    cluster_await(shop.cluster, "subscriptions/0/load/seconds_left", ".");
    const char *page = draw_dashboard(port);
    assert_contains(page, "% of ");
    assert_contains(page, ">loading</span>");
    cluster_command(shop.cluster, 0, "set", "load_rate", "0");
    cluster_wait(shop.cluster);

    cluster_command(shop.cluster, 0, "pause", "apply");
    sql_run(shop.target, "ALTER TABLE \"" TAG "\" ADD CHECK (id > 0)");
    sql_run(shop.source, "INSERT INTO \"" TAG "\" VALUES (0, '<script>alert(2)</script>')");
    assert_contains(draw_dashboard(port), "apply is paused");
    cluster_command(shop.cluster, 0, "resume");
    cluster_await(shop.cluster, "subscriptions/0/open_exceptions", "1");
    page = draw_dashboard(port);
    assert_contains(page, ">Needs an operator</p>");
    assert_contains(page, "<td>public.\"&lt;img src=x onerror=alert(1)&gt;\"</td><td>insert, ");
    assert_contains(page, "&lt;script&gt;alert(2)");
    assert_contains(page, "<path class=");
    assert_contains(page, "<td>feed on east</td>");
    cr_assert(strstr(page, "<img") == NULL && strstr(page, "<script>") == NULL &&
                  strstr(page, "//") == NULL,
              "%s", page);
    cluster_stop(shop.cluster, NULL);
}

Test(web, a_lost_node_is_a_trouble_on_the_dashboard_until_it_is_forgotten)
{
    struct shop shop = shop_between(OVER_SOCKETS, server_new(), server_new());
    struct cluster *cluster = shop.cluster;
    unsigned port = web_enable(cluster, WEST(cluster), "");
    shop_start(&shop);
    cluster_stop(cluster, EAST(cluster));
    server_stop(shop.server);
    cluster_command(cluster, 0, "failover", "--to", "west", "--force", "--yes");
    assert_contains(draw_dashboard(port), "does not answer; check that it is running");
    cluster_command(cluster, 0, "forget", "east", "--yes");
    const char *page = draw_dashboard(port);
    assert_contains(page, "badge plain\">forgotten<");
    cr_assert_null(strstr(page, "does not answer; check that it is running"), "%s", page);
    cluster_stop(cluster, NULL);
}
