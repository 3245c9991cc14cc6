/* The command socket, ctl.sock in a data_dir: a command on each line, and a line of JSON in answer.
 */
#pragma once

#include <jansson.h>

#include "ctl/config/config.h"
#include "dataplane/base/error.h"
#include "dataplane/runtime/halt.h"

enum {
    SOCKET_LINE_LIMIT = 4096,
    SOCKET_CLIENT_LIMIT = 64
};

/* Runs on the client's own thread, and may block. Returns a new reference. `client` is the
 * connection, to be asked for its user and watched for a hang-up only. */
typedef json_t *(*socket_handler)(void *context, const char *line, int client);

struct socket_service {
    socket_handler handler;
    /* Judges each new client. With NULL, only the data_dir's owner can reach the socket. */
    bool (*admit)(void *context, int client, struct error *error);
    void *context;
};

struct socket_server;

/* The caller holds the data_dir's lock, so a socket that is already there is stale. */
struct socket_server *socket_serve(const char *data_dir, const struct halt *halt,
                                   struct socket_service service, struct error *error);

/* After the halt is raised. Untyped, to serve as the release function of GLib containers. */
void socket_server_close(void *server);

/* Returns the answer as a new reference. ERROR_UNAVAILABLE means that no node listens there, or
 * that it stopped or was silent until the deadline. */
json_t *socket_request(const char *data_dir, const char *line, uint64_t deadline,
                       struct error *error);

/* If not, errno says why. */
bool socket_is_served(const char *data_dir);
/* The data_dir through which to reach that node, borrowed: its own if it runs on this machine, or
 * else that of any node that does; or NULL. */
const char *socket_find_way(const struct config *config, const char *node);

/* A mirror's socket is in this folder of its data_dir, so that it is never taken for the node's. */
#define MIRROR_SOCKET_FOLDER "mirror"

/* For g_free. */
char *mirror_socket_folder(const char *data_dir);

bool mirror_is_running(const char *data_dir);
