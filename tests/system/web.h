/* Web servers on the loopback interface: a node's own, and stand-ins for those that it calls. */
#pragma once

#include "tests/system/shop.h"

/* Gives the node's section `http` and those lines, and returns the port. */
unsigned web_enable(const struct cluster *cluster, struct cluster_node *node, const char *lines);

/* Requires that status of curl with those arguments, and returns the body. */
#define web_fetch(status, ...) web_fetch_with(status, STRINGS(__VA_ARGS__))
const char *web_fetch_with(unsigned status, const char *const *arguments);

/* A plain GET. */
const char *web_get(unsigned port, const char *path, unsigned status);

/* Until it gives that status. */
const char *web_await(unsigned port, const char *path, unsigned status);

/* Runs the shell script for each connection to the port that it returns. */
unsigned web_stand_in(const char *name, const char *script);

/* -1 if nothing listens there. */
int web_connect(unsigned port);
