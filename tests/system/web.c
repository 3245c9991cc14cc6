#include "tests/system/web.h"

#include <netinet/in.h>

int web_connect(unsigned port)
{
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)port),
                                        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(descriptor, (const struct sockaddr *)&address, sizeof address) == 0)
        return descriptor;
    close(descriptor);
    return -1;
}

unsigned web_enable(const struct cluster *cluster, struct cluster_node *node, const char *lines)
{
    unsigned port = free_port();
    node->settings = text_of("%s\nhttp = 127.0.0.1:%u\n%s", node->settings, port, lines);
    cluster_write(cluster);
    return port;
}

/* Its errors are the status. */
static struct child_result run_curl(const char *const *arguments)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, "curl", "--disable", "--silent", "--noproxy", "*",
                            "--max-time", "30", "--write-out", "%{stderr}%{http_code}", NULL);
    g_strv_builder_addv(builder, (const char **)arguments);
    g_auto(GStrv) words = g_strv_builder_end(builder);
    return child_run(.arguments = (const char *const *)words);
}

const char *web_fetch_with(unsigned status, const char *const *arguments)
{
    struct child_result result = run_curl(arguments);
    cr_assert_str_eq(result.errors, text_of("%03u", status), "%s gave %s: %s", arguments[0],
                     result.errors, result.output);
    return result.output;
}

const char *web_get(unsigned port, const char *path, unsigned status)
{
    return web_fetch(status, text_of("http://127.0.0.1:%u%s", port, path));
}

const char *web_await(unsigned port, const char *path, unsigned status)
{
    for (int look = 0; look < TEST_PATIENCE_SECONDS * 10; look++) {
        struct child_result result =
            run_curl(STRINGS(text_of("http://127.0.0.1:%u%s", port, path)));
        if (strtoul(result.errors, NULL, 10) == status)
            return result.output;
        g_usleep(G_USEC_PER_SEC / 10);
    }
    test_abort("%s never gave %u", path, status);
}

unsigned web_stand_in(const char *name, const char *script)
{
    unsigned port = free_port();
    struct child *server =
        child_start(.arguments =
                        STRINGS("socat", "-d", "-d",
                                text_of("TCP-LISTEN:%u,bind=127.0.0.1,fork,reuseaddr", port),
                                text_of("EXEC:bash %s", scratch_write(name, script))));
    cr_assert(child_await_text(server, "listening on", TEST_PATIENCE_SECONDS));
    return port;
}
