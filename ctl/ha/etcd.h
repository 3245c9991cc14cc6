/* A registry in etcd, through its JSON gateway. Under /tailrace/CLUSTER/NODE/ it has `charter`, and
 * `lease`, which is there while the active instance renews it. One thread at a time uses it. */
#pragma once

#include "ctl/config/config.h"
#include "ctl/ha/registry.h"

/* Both are borrowed. NULL if the configuration has no etcd. */
struct registry *etcd_new(const struct config *config, const struct node_config *node);

/* NULL is allowed. The lease runs out by itself. */
void etcd_free(struct registry *registry);

/* Gives the lease up, so that a mirror need not wait for that. */
void etcd_resign(struct registry *registry);

/* Deletes all that it has of the node. */
bool etcd_forget(struct registry *registry, struct error *error);
