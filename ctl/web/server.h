/* A node's web server. Each client has a thread of its own, which holds no lock while it waits for
 * that client. */
#pragma once

#include "ctl/web/routes.h"

struct web_server;

/* For a node that has `http`. The node is borrowed, and is the handler's context. */
struct web_server *web_serve(struct node *node, socket_handler handler, struct error *error);

/* After the halt is raised. Untyped, to serve as the release function of GLib containers. */
void web_server_close(void *server);
