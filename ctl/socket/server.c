#include <errno.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/socket/address.h"
#include "ctl/socket/lines.h"
#include "ctl/socket/socket.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/thread.h"

/* How often it looks whether somebody has deleted the socket. */
enum {
    LOOK_MILLISECONDS = 1000
};

struct client {
    struct socket_server *server;
    struct thread thread;
    atomic_bool busy;
    int descriptor;
};

struct socket_server {
    char *path;
    int descriptor;
    const struct halt *halt;
    socket_handler handler;
    void *context;
    struct thread thread;
    struct client clients[SOCKET_CLIENT_LIMIT];
};

static bool reply(struct lines *lines, json_t *answer)
{
    g_autofree char *text = json_dumps(answer, JSON_COMPACT | JSON_REAL_PRECISION(9));
    json_decref(answer);
    return lines_write(lines, text, NEVER);
}

static void refuse(struct lines *lines, const char *format, int limit)
{
    reply(lines, json_pack("{sb so}", "ok", false, "error", json_sprintf(format, limit)));
}

static void *serve_client(void *argument)
{
    struct client *client = argument;
    const struct socket_server *server = client->server;
    struct lines lines = lines_open(client->descriptor, server->halt);
    for (bool open = true; open;) {
        g_autofree char *line = lines_read(&lines, SOCKET_LINE_LIMIT, NEVER);
        open = line != NULL && strlen(line) <= SOCKET_LINE_LIMIT;
        if (line != NULL && !open)
            refuse(&lines, "a command can have at most %d bytes", SOCKET_LINE_LIMIT);
        else if (open && g_strstrip(line)[0] != '\0')
            open = reply(&lines, server->handler(server->context, line, client->descriptor));
    }
    lines_close(&lines);
    atomic_store(&client->busy, false);
    return NULL;
}

static void admit(struct socket_server *server, int descriptor)
{
    for (size_t index = 0; index < SOCKET_CLIENT_LIMIT; index++) {
        struct client *client = &server->clients[index];
        if (atomic_exchange(&client->busy, true))
            continue;
        thread_join(&client->thread);
        client->server = server;
        client->descriptor = descriptor;
        thread_start(&client->thread, "command", serve_client, client);
        return;
    }
    struct lines lines = lines_open(descriptor, server->halt);
    refuse(&lines, "the node already has %d clients; close some", SOCKET_CLIENT_LIMIT);
    lines_close(&lines);
}

static int listen_at(const char *data_dir, const char *path, struct error *error)
{
    int descriptor = socket_at(data_dir, bind);
    if (descriptor >= 0 && chmod(path, 0600) == 0 && listen(descriptor, SOCKET_CLIENT_LIMIT) == 0)
        return descriptor;
    fail(error, ERROR_OPERATOR, "cannot listen on %s: %s; check the data_dir's permissions", path,
         strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}

static void await_client(struct socket_server *server)
{
    struct pollfd watched[] = {{.fd = server->descriptor, .events = POLLIN},
                               {.fd = halt_descriptor(server->halt), .events = POLLIN}};
    if (poll(watched, G_N_ELEMENTS(watched), LOOK_MILLISECONDS) != 0 ||
        access(server->path, F_OK) == 0)
        return;
    g_autofree char *data_dir = g_path_get_dirname(server->path);
    struct error ignored; /* The node makes the folder again. */
    int descriptor = listen_at(data_dir, server->path, &ignored);
    if (descriptor < 0)
        return;
    close(server->descriptor);
    server->descriptor = descriptor;
}

static void *accept_clients(void *argument)
{
    struct socket_server *server = argument;
    while (!halt_raised(server->halt)) {
        int descriptor = accept4(server->descriptor, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (descriptor >= 0)
            admit(server, descriptor);
        else if (errno == EAGAIN)
            await_client(server);
        else
            halt_pause(server->halt, 100 * MILLISECOND);
    }
    return NULL;
}

struct socket_server *socket_serve(const char *data_dir, const struct halt *halt,
                                   socket_handler handler, void *context, struct error *error)
{
    g_autofree char *path = g_build_filename(data_dir, SOCKET_FILE, NULL);
    unlink(path);
    int descriptor = listen_at(data_dir, path, error);
    if (descriptor < 0)
        return NULL;
    struct socket_server *server = g_new0(struct socket_server, 1);
    server->path = g_steal_pointer(&path);
    server->descriptor = descriptor;
    server->halt = halt;
    server->handler = handler;
    server->context = context;
    thread_start(&server->thread, "socket", accept_clients, server);
    return server;
}

void socket_server_close(void *server)
{
    struct socket_server *self = server;
    thread_join(&self->thread);
    unlink(self->path);
    close(self->descriptor);
    for (size_t index = 0; index < SOCKET_CLIENT_LIMIT; index++)
        thread_join(&self->clients[index].thread);
    g_free(self->path);
    g_free(self);
}
