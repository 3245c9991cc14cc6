/* Standbys, mirrors and etcd, for a cluster (cluster.h). Free of Criterion, as that is. */
#pragma once

#include "tests/system/cluster.h"

/* An address that no node has. */
#define SERVICE_HOST "127.0.0.9"

/* Returns its client port on SERVICE_HOST, once it serves. */
unsigned etcd_start(void);

/* Starts one, and names it in the cluster's settings. Returns that port. */
unsigned cluster_add_etcd(struct cluster *cluster);

/* It is one more of the cluster's nodes, with a data_dir of its own. Writes the file. */
struct cluster_node *cluster_add_mirror(struct cluster *cluster, const struct cluster_node *node,
                                        const char *name);

/* Starts `run NODE --standby`, and returns once that waits. */
struct child *cluster_start_standby(const struct cluster *cluster, const struct cluster_node *node);

/* Polls until `status` has the node running, and that instance of it in that state. */
void cluster_await_instance(const struct cluster *cluster, const struct cluster_node *instance,
                            const char *state);
