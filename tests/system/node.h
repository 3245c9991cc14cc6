/* What tests do to one node of a cluster from outside: to its log, its files and its disk. */
#pragma once

#include "tests/system/cluster.h"

/* What its process has logged so far. */
const char *node_log(const struct cluster_node *node);

/* Waits until that has the part. */
void node_expect_log(const struct cluster_node *node, const char *part);

/* The path of a queue's LMDB file. */
const char *node_queue_file(const struct cluster_node *node, const char *queue);

/* Requires that there is one. */
void node_delete_data_dir(const struct cluster_node *node);

/* Moves the node's data_dir to a disk of its own (tests/support/volume.h), and returns that. */
const char *node_give_disk(struct cluster_node *node, unsigned megabytes);
