#include "ctl/web/server.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <signal.h>
#include <unistd.h>

#include "ctl/config/certificate.h"
#include "ctl/web/token.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/thread.h"

#define RETRY_SPAN (2 * SECOND)

enum {
    /* Far below the usual limit on descriptors, which replication needs too. */
    CLIENT_LIMIT = 200,
    CLIENTS_AT_ONE_ADDRESS = 100,
    IDLE_SECONDS = 10,
};

struct web_server {
    const struct node_config *node;
    const struct halt *halt;
    struct watch *watch;
    struct routes *routes;
    struct token *token; /* Or NULL. */
    struct thread retries;
    struct MHD_Daemon *daemon;
    char *certificate;
    char *key;
};

/* ---- Requests ---- */

/* A browser asks for a name and a password, of which only the second counts. */
static bool has_token(struct MHD_Connection *connection, struct token *token)
{
    static const char bearer[] = "Bearer ";
    const char *header =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_AUTHORIZATION);
    if (header != NULL && g_ascii_strncasecmp(header, bearer, strlen(bearer)) == 0)
        return token_is(token, header + strlen(bearer));
    char *password = NULL;
    MHD_free(MHD_basic_auth_get_username_password(connection, &password));
    bool has = password != NULL && token_is(token, password);
    MHD_free(password);
    return has;
}

/* Otherwise any web page could read it, through a name that its owner points at this machine. */
static bool is_for_loopback(struct MHD_Connection *connection)
{
    const char *header =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST);
    if (header == NULL)
        return true;
    g_autofree char *host = header[0] == '[' ? g_strndup(header + 1, strcspn(header + 1, "]"))
                                             : g_strndup(header, strcspn(header, ":"));
    return host_is_loopback(host);
}

static enum MHD_Result add_argument(void *query, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    (void)kind;
    g_hash_table_insert(query, (char *)name, (char *)value);
    return MHD_YES;
}

static struct page find_page(const struct web_server *server, struct MHD_Connection *connection,
                             const char *method, const char *path)
{
    struct token *token = server->token;
    if (routes_has_probe(path))
        return routes_answer_probe(server->routes, path);
    if (token != NULL && !has_token(connection, token))
        return page_of_text(
            401, "This needs the node's http_token, as a bearer token or as the password.");
    if (token == NULL && !is_for_loopback(connection))
        return page_of_text(403,
                            "Without an http_token, this answers only to localhost and 127.0.0.1.");
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return page_of_text(405, "This is read-only.");
    g_autoptr(GHashTable) query = g_hash_table_new(g_str_hash, g_str_equal);
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_argument, query);
    return routes_answer(server->routes, path, query);
}

/* NOLINTNEXTLINE(readability-function-size): libmicrohttpd sets the parameters. */
static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method,
                              /* NOLINTNEXTLINE(readability-non-const-parameter) */
                              const char *version, const char *upload, size_t *upload_size,
                              void **state)
{
    (void)version, (void)upload, (void)upload_size, (void)state;
    const struct web_server *server = context;
    struct page page = find_page(server, connection, method, path);
    log_debug("web_request", server->node->name, "answered %.10s %.100s with %u", method, path,
              page.status);
    struct MHD_Response *response =
        MHD_create_response_from_buffer_with_free_callback(strlen(page.body), page.body, g_free);
    MHD_add_response_header(response, "Content-Type", page.type);
    MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(
        response, "Content-Security-Policy",
        "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'");
    if (page.status == 401)
        MHD_add_response_header(response, "WWW-Authenticate", "Basic realm=\"Tailrace\"");
    if (page.status == 405)
        MHD_add_response_header(response, "Allow", "GET, HEAD");
    enum MHD_Result queued = MHD_queue_response(connection, page.status, response);
    MHD_destroy_response(response);
    return queued;
}

/* ---- Starting ---- */

/* -1 on failure. */
static int listen_at(const struct node_config *node, struct error *error)
{
    struct addrinfo *found = NULL;
    int code = getaddrinfo(node->http.host, node->http.port,
                           &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    int descriptor =
        code == 0 ? socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0) : -1;
    if (descriptor < 0 ||
        setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(descriptor, found->ai_addr, found->ai_addrlen) != 0 ||
        listen(descriptor, CLIENT_LIMIT) != 0) {
        fail(error, ERROR_USAGE,
             "cannot listen on port %s of %s (%s); give `http` a free port, at an address of this "
             "machine",
             node->http.port, node->http.host, code != 0 ? gai_strerror(code) : strerror(errno));
        if (descriptor >= 0)
            close(descriptor);
        descriptor = -1;
    }
    if (code == 0)
        freeaddrinfo(found);
    return descriptor;
}

static bool start(struct web_server *server, struct error *error)
{
    const struct http_config *http = &server->node->http;
    g_clear_pointer(&server->certificate, g_free);
    g_clear_pointer(&server->key, g_free);
    int descriptor = -1;
    if (!http_prepare(http, &server->certificate, &server->key, error) ||
        (descriptor = listen_at(server->node, error)) < 0)
        return false;
    bool has_tls = server->key != NULL;
    server->daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC |
            (has_tls ? MHD_USE_TLS : 0),
        0, NULL, NULL, answer, server, MHD_OPTION_LISTEN_SOCKET, descriptor,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)CLIENT_LIMIT, MHD_OPTION_PER_IP_CONNECTION_LIMIT,
        (unsigned)CLIENTS_AT_ONE_ADDRESS, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
        has_tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, server->certificate,
        MHD_OPTION_HTTPS_MEM_KEY, server->key, MHD_OPTION_END);
    if (server->daemon == NULL)
        return fail(error, ERROR_USAGE, "raise the node's limits on threads and open files");
    bool is_ipv6 = strchr(http->host, ':') != NULL;
    log_info("web_serving", server->node->name, "has its dashboard at http%s://%s%s%s:%s/",
             has_tls ? "s" : "", is_ipv6 ? "[" : "", http->host, is_ipv6 ? "]" : "", http->port);
    return true;
}

/* Whether it is to be tried again. The probes do not wait for the token, or a store of secrets that
 * is away would have a sound node killed. */
static bool try_to_start(struct web_server *server)
{
    struct error error;
    bool is_up = server->daemon != NULL || start(server, &error);
    bool is_open = is_up && (server->token == NULL || token_fetch_first(server->token, &error));
    const char *state = is_up ? "has a web server for probes only" : "has no web server";
    g_autofree char *warning =
        is_open ? NULL : g_strdup_printf("node %s %s: %s", server->node->name, state, error.text);
    if (watch_warn(server->watch, warning) && !is_open)
        log_error("web_failed", server->node->name, "%s; %s", state, error.text);
    return !is_open;
}

static void *keep_trying(void *argument)
{
    struct web_server *server = argument;
    while (halt_pause(server->halt, RETRY_SPAN) && try_to_start(server))
        continue;
    return NULL;
}

struct web_server *web_serve(struct node *node, socket_handler handler)
{
    struct web_server *server = g_new(struct web_server, 1);
    *server = (struct web_server){.node = node_site(node)->node,
                                  .halt = node_site(node)->database.halt,
                                  .watch = node_watch(node),
                                  .routes = routes_new(node, handler)};
    if (server->node->http.token != NULL)
        server->token = token_new(server->node, server->halt);
    if (try_to_start(server))
        thread_start(&server->retries, "web", keep_trying, server);
    return server;
}

void web_server_close(void *server)
{
    struct web_server *self = server;
    thread_join(&self->retries);
    g_clear_pointer(&self->daemon, MHD_stop_daemon);
    routes_free(self->routes);
    token_free(self->token);
    g_free(self->certificate);
    g_free(self->key);
    g_free(self);
}
