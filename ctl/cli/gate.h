/* The gate: whose commands a running node obeys, and the log of who has given which. */
#pragma once

#include "ctl/cli/command.h"

/* For a connection to the command socket, before its first line. The context is the node. */
bool gate_admit(void *node, int client, struct error *error);

/* A socket_handler, whose context is the node. It serves the line if its user may give it. */
json_t *gate_serve_line(void *node, const char *line, int client);

/* An errand_runner. It serves the request if the node that has sent it may make it. */
json_t *gate_serve_node(void *node, const json_t *request);
