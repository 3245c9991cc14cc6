/* How the nodes of this process reach the others: directly if all of them are here, and otherwise
 * through one node's endpoint. It owns every lane, so free it after the nodes have stopped. */
#pragma once

#include "ctl/config/config.h"
#include "dataplane/quic/endpoint.h"

struct network;

struct network *network_new_local(void);

/* Fails unless the configuration has what nodes in separate processes need. */
bool network_check_addresses(const struct config *config, struct error *error);

/* Fails unless that node could run in a process of its own on this machine, and be accepted: as
 * above, and its key or certificates. Blocks. */
bool network_check(const struct config *config, const struct node_config *node,
                   struct error *error);

/* The part of that which is the same for every node: `key_file`, or `authority` and `revoked`. */
bool network_check_cluster_files(const struct config *config, struct error *error);

/* The node's own part, where there is an `authority`. */
bool network_check_certificate(const struct config *config, const struct node_config *node,
                               struct error *error);

/* Whether one of the node's addresses is this machine's. May block on the name service. */
bool network_has_address(const struct node_config *node);

/* Fails unless its port could be on this machine, and could dial the IP version of each peer. Sets
 * where it would listen, unless it has a device. May block likewise. */
bool network_check_port(const struct config *config, const struct node_config *node,
                        union address *own, struct error *error);

/* Fails unless this network could be opened again with that configuration: all of the above, and
 * that a new port number is free. A device is not tried. */
bool network_check_successor(const struct network *network, const struct config *config,
                             const struct node_config *node, struct error *error);

/* Opens the node's port. The config is borrowed. */
struct network *network_open(const struct config *config, const struct node_config *node,
                             struct error *error);

/* NULL is allowed. */
void network_free(struct network *network);

/* Whether there is an endpoint to run. If so, `network_attach` comes before any lane. */
bool network_is_remote(const struct network *network);
bool network_attach(struct network *network, struct runner *runner, uint32_t epoch,
                    struct error *error);

/* In place of that, for a mirror, which has no link to another node. */
bool network_attach_passively(struct network *network, struct runner *runner, struct error *error);

/* After either: a link to another instance of this node, and a lane on one. */
struct link *network_add_sibling(struct network *network, unsigned instance, struct error *error);
struct lane *network_sibling_lane(struct network *network, struct link *link, const char *name);

/* `node`'s end of the lane named `kind`/`name` between it and `peer`. */
struct lane *network_lane(struct network *network, const struct node_config *node,
                          const struct node_config *peer, const char *kind, const char *name);

/* NULL if the peer is in this process. */
struct link *network_link(const struct network *network, const struct node_config *peer);
