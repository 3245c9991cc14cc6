#include <stdatomic.h>

#include "ctl/socket/lines.h"
#include "ctl/socket/listener.h"
#include "ctl/socket/socket.h"
#include "dataplane/base/clock.h"
#include "dataplane/client/unix_socket.h"
#include "dataplane/runtime/thread.h"

struct client {
    struct socket_server *server;
    struct thread thread;
    atomic_bool busy;
    int descriptor;
};

struct socket_server {
    const struct halt *halt;
    struct socket_service service;
    struct listener *listener;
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
            open = reply(
                &lines, server->service.handler(server->service.context, line, client->descriptor));
    }
    lines_close(&lines);
    atomic_store(&client->busy, false);
    return NULL;
}

static void turn_away(const struct socket_server *server, int descriptor, json_t *reason)
{
    struct lines lines = lines_open(descriptor, server->halt);
    reply(&lines, json_pack("{sb so}", "ok", false, "error", reason));
    lines_close(&lines);
}

static void admit(void *context, int descriptor)
{
    struct socket_server *server = context;
    const struct socket_service *service = &server->service;
    struct error error;
    if (service->admit != NULL && !service->admit(service->context, descriptor, &error)) {
        turn_away(server, descriptor, json_string(error.text));
        return;
    }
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
    turn_away(server, descriptor,
              json_sprintf("the node already has %d clients; close some", SOCKET_CLIENT_LIMIT));
}

struct socket_server *socket_serve(const char *data_dir, const struct halt *halt,
                                   struct socket_service service, struct error *error)
{
    struct socket_server *server = g_new0(struct socket_server, 1);
    server->halt = halt;
    server->service = service;
    server->listener =
        listener_start(&(struct listener_options){data_dir, COMMAND_SOCKET_FILE,
                                                  service.admit != NULL, halt, admit, server},
                       error);
    if (server->listener != NULL)
        return server;
    g_free(server);
    return NULL;
}

void socket_server_close(void *server)
{
    struct socket_server *self = server;
    listener_close(self->listener);
    for (size_t index = 0; index < SOCKET_CLIENT_LIMIT; index++)
        thread_join(&self->clients[index].thread);
    g_free(self);
}
