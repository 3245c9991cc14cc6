/* The first few open exceptions of each target. They are in the targets' databases, so a thread
 * fetches them, and a database that hangs holds up no overview. */
#pragma once

#include <jansson.h>

struct node;
struct docket;

/* The node is borrowed. */
struct docket *docket_new(struct node *node);
void docket_start(struct docket *docket);

/* After the halt is raised. */
void docket_stop(struct docket *docket);
void docket_free(struct docket *docket);

/* A new array, from the targets that have any according to `status`. Waits up to a second for a
 * fresh one, and otherwise gives the last. For any thread. */
json_t *docket_read(struct docket *docket, const json_t *status);
