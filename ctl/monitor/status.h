/* The status of a whole cluster, as one node can gather it. docs/commands.md lists the members. */
#pragma once

#include "ctl/node/node.h"

/* Returns a new reference. Blocks while it asks the other nodes. */
json_t *status_gather(struct node *node, enum node_question question);

/* One part's report, borrowed; or NULL. A flow is a subscription's way to one target. */
json_t *status_find_node(const json_t *status, const char *name);
json_t *status_find_link(const json_t *status, const char *node, const char *peer);
json_t *status_find_flow(const json_t *status, const char *name, const char *target);
json_t *status_find_publication(const json_t *status, const char *name, const char *node);

/* Adds a warning if the nodes do not run with that reading of the file. */
void status_compare_file(json_t *status, const struct config *config);

/* Appends a line with a progress bar for each load that is on. */
void status_render_loads(const json_t *status, GString *text);

/* Appends a sentence for each pause, warning, alert and problem. */
void status_render_troubles(const json_t *status, GString *text);

/* Appends the line that says whether it is healthy. */
void status_render_verdict(const json_t *status, GString *text);

/* Each of these appends a grid, if it has any rows. That of tables has those that are not active.
 */
void status_render_instances(const json_t *status, GString *text);
void status_render_tables(const json_t *status, GString *text);
void status_render_publications(const json_t *status, GString *text);
void status_render_latencies(const json_t *status, GString *text);
/* Application queues, where they are hosted or have messages. Unless it `shows_all`, it leaves out
 * a queue's own dead letters while there are none. */
void status_render_queues(const json_t *queues, bool shows_all, GString *text);

/* The same report for people, for g_free. */
char *status_render(const json_t *status);
