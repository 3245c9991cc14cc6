/* Nodes that all write, in the subscription `orders`, which node east leads. */
#pragma once

#include "tests/system/shop.h"

struct company {
    struct cluster *cluster;
    struct server *servers[CLUSTER_NODE_LIMIT];
    const char *databases[CLUSTER_NODE_LIMIT];
    const char *settings; /* The subscription's, but for its nodes. They may end in sections. */
};

struct company_options {
    enum layout layout;
    unsigned count;
    const char *settings;
    const char *tables; /* SQL for east alone. */
    const char *node;   /* More lines for each node's section. */
    bool apart;         /* Each has a server of its own. */
};

/* Takes the options in their order, or by name after the settings. Starts nothing. */
#define company_new(layout_, count_, ...) \
    company_new_with(                     \
        (struct company_options){.layout = (layout_), .count = (count_), .settings = __VA_ARGS__})
struct company company_new_with(struct company_options options);

/* Started, and loaded. */
#define company_running(layout_, count_, ...) \
    company_running_with(                     \
        (struct company_options){.layout = (layout_), .count = (count_), .settings = __VA_ARGS__})
struct company company_running_with(struct company_options options);

/* Adds the next node, with an empty database on that server, and writes the file. */
struct cluster_node *company_grow(struct company *company, struct server *server);

/* Writes the file for the nodes that the cluster has now. */
void company_write(const struct company *company);

/* Runs the nth statement on the nth node, one after another and unseen by each other. NULL is none.
 * Returns once all have arrived. */
#define company_cross(company, ...) \
    company_cross_with(company, (const char *[CLUSTER_NODE_LIMIT]){__VA_ARGS__})
void company_cross_with(const struct company *company, const char *const *statements);

/* Requires that value of the query on every node. */
void company_expect(const struct company *company, const char *expected, const char *query);

/* A node's exceptions in order, as "operation reason applied rule", with commas between. */
const char *company_exceptions(const struct company *company, unsigned node);

/* For the processes that start until it is called with NULL. The offset is in seconds, with its
 * sign. */
void shift_clock(const char *offset);
