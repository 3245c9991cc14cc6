#include "ctl/node/network.h"

#include <unistd.h>

struct network {
    GHashTable *lanes; /* By "NODE PEER NAME", and a sibling's by a number. */
    GHashTable *links; /* By struct node_config. */
    const struct config *config;
    const struct node_config *node;
    struct key_watch *keys;
    struct credentials *credentials; /* In place of those, or NULL. */
    struct port *port;
    struct endpoint *endpoint;
};

static void free_lane(void *lane)
{
    lane_free(lane);
}

struct network *network_new_local(void)
{
    struct network *network = g_new0(struct network, 1);
    network->lanes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_lane);
    network->links = g_hash_table_new(NULL, NULL);
    return network;
}

bool network_check_addresses(const struct config *config, struct error *error)
{
    if (config->key_file == NULL && config->authority == NULL)
        return fail(error, ERROR_USAGE,
                    "nodes in separate processes need a key; run `tailrace keygen FILE`, copy the "
                    "file to every machine, and name it as `key_file` under [cluster] in %s, or "
                    "name an `authority` there and give each node a certificate",
                    config->path);
    const struct node_config *hidden = NULL;
    for (unsigned index = 0; index < config->nodes->len; index++) {
        const struct node_config *node = config->nodes->pdata[index];
        if (node->address == NULL && node->listen == NULL)
            return fail(
                error, ERROR_USAGE,
                "nodes in separate processes need addresses; add `address = HOST:PORT` under "
                "[node %s] in %s, or run them all in one with `tailrace run`",
                node->name, config->path);
        if (node->address == NULL && hidden != NULL)
            return fail(
                error, ERROR_USAGE,
                "nodes %s and %s cannot dial each other; give one of them an `address` in %s",
                hidden->name, node->name, config->path);
        hidden = node->address == NULL ? node : hidden;
    }
    return true;
}

static bool find_files(const struct config *config, const struct node_config *node,
                       struct credential_files *files, struct error *error)
{
    *files = (struct credential_files){node->name, config->authority, config->revoked,
                                       node->certificate, node->private_key};
    return (node->certificate != NULL && node->private_key != NULL) ||
           fail(error, ERROR_USAGE,
                "with an `authority`, each node needs `certificate` and `private_key`; add them "
                "under [node %s] in %s",
                node->name, config->path);
}

bool network_check_cluster_files(const struct config *config, struct error *error)
{
    struct keyring keys;
    if (config->authority == NULL)
        return config->key_file == NULL || keyring_load(config->key_file, &keys, error);
    return credentials_check(&(struct credential_files){.node = config->cluster,
                                                        .authority = config->authority,
                                                        .revoked = config->revoked},
                             error);
}

bool network_check_certificate(const struct config *config, const struct node_config *node,
                               struct error *error)
{
    struct credential_files files;
    return find_files(config, node, &files, error) && credentials_check(&files, error);
}

bool network_check(const struct config *config, const struct node_config *node, struct error *error)
{
    return network_check_addresses(config, error) &&
           (config->authority != NULL ? network_check_certificate(config, node, error)
                                      : network_check_cluster_files(config, error));
}

static bool find_host(const char *addresses, union address *address)
{
    g_auto(GStrv) texts = g_strsplit(addresses != NULL ? addresses : "", ",", -1);
    for (char **text = texts; *text != NULL; text++) {
        struct error ignored;
        if (address_resolve(g_strstrip(*text), AF_UNSPEC, address, &ignored) &&
            kernel_has_host(address))
            return true;
    }
    return false;
}

bool network_has_address(const struct node_config *node)
{
    return find_host(node->address, &(union address){0});
}

static const char *listening_addresses(const struct node_config *node)
{
    return node->listen != NULL ? node->listen : node->address;
}

static bool find_own(const struct node_config *node, union address *own, struct error *error)
{
    return find_host(listening_addresses(node), own) ||
           fail(error, ERROR_OPERATOR,
                "it cannot listen on %s, which is not this machine's; run it where that is, or "
                "behind NAT or in a container set `listen = 0.0.0.0`",
                listening_addresses(node));
}

static bool check_family(const struct node_config *peer, unsigned place, int family,
                         struct error *error)
{
    const char *addresses = node_instance(peer, place)->address;
    g_auto(GStrv) texts = g_strsplit(addresses != NULL ? addresses : "", ",", -1);
    for (char **text = texts; *text != NULL; text++) {
        if (!address_check_family(g_strstrip(*text), family, error))
            return false;
    }
    return true;
}

bool network_check_port(const struct config *config, const struct node_config *node,
                        union address *own, struct error *error)
{
    if (node->device != NULL ? !port_check_dpdk(error) : !find_own(node, own, error))
        return false;
    int family = node->device != NULL ? AF_INET : kernel_family(config->transport, own);
    for (unsigned index = 0; index < config->nodes->len; index++) {
        const struct node_config *peer = config->nodes->pdata[index];
        for (unsigned place = 0; place < peer->instances->len; place++) {
            bool is_itself = peer == node && place == node->instance;
            if (!is_itself && !check_family(peer, place, family, error))
                return false;
        }
    }
    return true;
}

/* Its present port is in the way of a trial on the same number, and shows that it can be had. */
bool network_check_successor(const struct network *network, const struct config *config,
                             const struct node_config *node, struct error *error)
{
    union address own = {0};
    if (!network_check(config, node, error) || !network_check_port(config, node, &own, error))
        return false;
    if (node->device != NULL ||
        (network->node->device == NULL && network->config->transport == config->transport &&
         address_port(&network->port->address) == address_port(&own)))
        return true;
    g_autofree char *text = address_text(&own);
    int descriptor = kernel_listen(config->transport, text, &own, error);
    if (descriptor >= 0)
        close(descriptor);
    return descriptor >= 0;
}

static bool open_credentials(struct network *network, struct error *error)
{
    const struct config *config = network->config;
    struct credential_files files;
    if (config->authority == NULL)
        network->keys = key_watch_open(config->key_file, network->node->name, error);
    else if (find_files(config, network->node, &files, error))
        network->credentials = credentials_open(&files, error);
    if (network->keys != NULL)
        key_watch_start(network->keys);
    if (network->credentials != NULL)
        credentials_watch(network->credentials);
    return network->keys != NULL || network->credentials != NULL;
}

/* Of several addresses, which are those of the machines that share its disk, it takes the first
 * that it can. A DPDK port can take any. */
static struct port *open_port(const struct config *config, const struct node_config *node,
                              struct error *error)
{
    g_auto(GStrv) addresses = g_strsplit(listening_addresses(node), ",", -1);
    if (node->device != NULL)
        return port_open_dpdk(&(struct dpdk_options){.device = node->device,
                                                     .address = g_strstrip(addresses[0]),
                                                     .gateway = node->gateway,
                                                     .netmask = node->netmask},
                              error);
    struct port *(*open_one)(const char *, struct error *) =
        config->transport == TRANSPORT_TCP ? port_open_tcp : port_open_udp;
    struct port *port = open_one(g_strstrip(addresses[0]), error);
    struct error ignored;
    for (char **address = addresses + 1; port == NULL && *address != NULL; address++)
        port = open_one(g_strstrip(*address), &ignored);
    return port;
}

struct network *network_open(const struct config *config, const struct node_config *node,
                             struct error *error)
{
    struct network *network = network_new_local();
    network->config = config;
    network->node = node;
    if (network_check_addresses(config, error) && open_credentials(network, error) &&
        (network->port = open_port(config, node, error)) != NULL)
        return network;
    network_free(network);
    return NULL;
}

void network_free(struct network *network)
{
    if (network == NULL)
        return;
    if (network->endpoint != NULL)
        endpoint_free(network->endpoint);
    key_watch_free(network->keys);
    credentials_free(network->credentials);
    port_close(network->port);
    g_hash_table_unref(network->lanes);
    g_hash_table_unref(network->links);
    g_free(network);
}

bool network_is_remote(const struct network *network)
{
    return network->port != NULL;
}

static bool open_endpoint(struct network *network, struct runner *runner, uint32_t epoch,
                          bool is_passive, struct error *error)
{
    network->endpoint = endpoint_new(
        &(struct endpoint_options){.cluster = network->config->cluster,
                                   .node = network->node->name,
                                   .instance =
                                       node_instance(network->node, network->node->instance)->name,
                                   .key_watch = network->keys,
                                   .credentials = network->credentials,
                                   .port = network->port,
                                   .waker = runner_waker(runner),
                                   .epoch = epoch,
                                   .is_passive = is_passive},
        error);
    if (network->endpoint != NULL)
        runner_add(runner, endpoint_stage(network->endpoint));
    return network->endpoint != NULL;
}

bool network_attach_passively(struct network *network, struct runner *runner, struct error *error)
{
    return open_endpoint(network, runner, 0, true, error);
}

/* No node has such a name, though an instance may have its node's. */
static char *sibling_name(const struct node_config *node, unsigned instance)
{
    return g_strconcat(node->name, "/", node_instance(node, instance)->name, NULL);
}

struct link *network_add_sibling(struct network *network, unsigned instance, struct error *error)
{
    const struct node_config *node = network->node;
    const struct instance_config *sibling = node_instance(node, instance);
    g_autofree char *self = sibling_name(node, node->instance);
    g_autofree char *peer = sibling_name(node, instance);
    struct link *link =
        endpoint_add_sibling(network->endpoint, self, peer, sibling->address, error);
    if (link != NULL)
        link_compress(link, MAX(node->compression, sibling->compression));
    return link;
}

struct lane *network_sibling_lane(struct network *network, struct link *link, const char *name)
{
    struct lane *lane = lane_new(name);
    g_hash_table_insert(network->lanes, g_strdup_printf("%u", g_hash_table_size(network->lanes)),
                        lane);
    link_add_lane(link, lane);
    return lane;
}

bool network_attach(struct network *network, struct runner *runner, uint32_t epoch,
                    struct error *error)
{
    if (!open_endpoint(network, runner, epoch, false, error))
        return false;
    for (unsigned index = 0; index < network->config->nodes->len; index++) {
        const struct node_config *peer = network->config->nodes->pdata[index];
        if (peer == network->node)
            continue;
        g_autofree char *addresses = node_addresses(peer);
        struct link *link = endpoint_add_link(network->endpoint, peer->name, addresses, error);
        if (link == NULL)
            return false;
        link_compress(link, MAX(network->node->compression, peer->compression));
        g_hash_table_insert(network->links, (void *)peer, link);
    }
    return true;
}

struct lane *network_lane(struct network *network, const struct node_config *node,
                          const struct node_config *peer, const char *kind, const char *name)
{
    g_autofree char *full_name = g_strconcat(kind, "/", name, NULL);
    struct lane *lane = lane_new(full_name);
    g_autofree char *other_key = g_strjoin(" ", peer->name, node->name, full_name, NULL);
    struct lane *other_end = g_hash_table_lookup(network->lanes, other_key);
    /* A node that is its own target has both ends. */
    const char *which = node == peer && other_end != NULL ? "again" : NULL;
    g_hash_table_insert(network->lanes,
                        g_strjoin(" ", node->name, peer->name, full_name, which, NULL), lane);
    if (other_end != NULL)
        lane_join(lane, other_end);
    else if (network_is_remote(network) && node != peer)
        link_add_lane(network_link(network, peer), lane);
    return lane;
}

struct link *network_link(const struct network *network, const struct node_config *peer)
{
    return g_hash_table_lookup(network->links, peer);
}
