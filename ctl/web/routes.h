/* What the web server has at each path. Nothing there changes anything. */
#pragma once

#include "ctl/node/node.h"
#include "ctl/socket/socket.h"

struct page {
    unsigned status; /* As in HTTP. */
    const char *type;
    char *body; /* For g_free. */
};

struct routes;

/* The node is borrowed, and is the handler's context. */
struct routes *routes_new(struct node *node, socket_handler handler);
void routes_free(struct routes *routes);

/* Any thread that may block. `query` is from each argument's name to its value. */
struct page routes_answer(struct routes *routes, const char *path, GHashTable *query);

/* The paths that a container's supervisor asks, which has no token. They tell a yes or a no. */
bool routes_has_probe(const char *path);
struct page routes_answer_probe(const struct routes *routes, const char *path);

struct page page_of_text(unsigned status, const char *text);
