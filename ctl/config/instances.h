/* The instances of a node: its own section, and each [mirror] of it. A mirror has the node's
 * settings but for those that it gives itself. */
#pragma once

#include "dataplane/message/packer.h"

enum {
    INSTANCE_LIMIT = 4
};

struct config;
struct node_config;

struct instance_config {
    char *name;
    char *address; /* These three are copies, which `config_take_instance` leaves alone. */
    char *data_dir;
    enum compression compression;
    bool is_synchronous;
    struct node_config *settings; /* NULL for the node's own. */
};

/* Where the mirrored nodes keep their leases. */
struct etcd_config {
    char **endpoints; /* NULL without etcd. */
    char *authority;  /* These three are absolute paths, or NULL. */
    char *certificate;
    char *key;
};

bool node_has_mirrors(const struct node_config *node);

/* Borrowed. */
const struct instance_config *node_instance(const struct node_config *node, unsigned index);

/* INSTANCE_LIMIT if it has none of that name. */
unsigned node_find_instance(const struct node_config *node, const char *name);

/* Those of all its instances, with commas between, for g_free. NULL if it only dials. */
char *node_addresses(const struct node_config *node);

/* Gives the node the settings of that instance, once at most. */
void config_take_instance(struct config *config, const struct node_config *node, unsigned index);

/* In each node, takes the instance that `model` has taken. */
void config_take_instances(struct config *config, const struct config *model);
