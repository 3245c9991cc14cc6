#include "ctl/config/builder.h"

bool node_has_mirrors(const struct node_config *node)
{
    return node->instances->len > 1;
}

const struct instance_config *node_instance(const struct node_config *node, unsigned index)
{
    return node->instances->pdata[index];
}

unsigned node_find_instance(const struct node_config *node, const char *name)
{
    for (unsigned index = 0; index < node->instances->len; index++) {
        if (g_ascii_strcasecmp(node_instance(node, index)->name, name) == 0)
            return index;
    }
    return INSTANCE_LIMIT;
}

char *node_addresses(const struct node_config *node)
{
    GString *text = g_string_new(node_instance(node, 0)->address);
    for (unsigned index = 1; index < node->instances->len; index++)
        g_string_append_printf(text, ", %s", node_instance(node, index)->address);
    return g_string_free(text, text->len == 0);
}

/* In place, since the subscriptions point at the node. */
void config_take_instance(struct config *config, const struct node_config *node, unsigned index)
{
    unsigned place = 0;
    if (index == 0 || !g_ptr_array_find(config->nodes, node, &place))
        return;
    struct node_config *taker = config->nodes->pdata[place];
    struct node_config *settings = node_instance(node, index)->settings;
    struct node_config own = *taker;
    *taker = *settings;
    *settings = own;
    settings->instances = taker->instances;
    taker->instances = own.instances;
    taker->instance = index;
}

void config_take_instances(struct config *config, const struct config *model)
{
    for (unsigned index = 0; index < model->nodes->len; index++) {
        const struct node_config *taken = model->nodes->pdata[index];
        const char *name = node_instance(taken, taken->instance)->name;
        struct error ignored;
        const struct node_config *node = config_node(config, name, &ignored);
        if (node != NULL)
            config_take_instance(config, node, node_find_instance(node, name));
    }
}

/* ---- Building ---- */

static void free_instance(void *item)
{
    struct instance_config *instance = item;
    g_free(instance->name);
    g_free(instance->address);
    g_free(instance->data_dir);
    g_clear_pointer(&instance->settings, node_config_free);
    g_free(instance);
}

static void check_address(struct builder *builder, const char *name, const char *address)
{
    const GPtrArray *nodes = builder->config->nodes;
    for (unsigned index = 0; address != NULL && index < nodes->len; index++) {
        const struct node_config *node = nodes->pdata[index];
        for (unsigned place = 0; node->instances != NULL && place < node->instances->len; place++) {
            const struct instance_config *other = node_instance(node, place);
            if (builder->failed || other->address == NULL ||
                g_ascii_strcasecmp(other->address, address) != 0)
                continue;
            fail(builder->error, ERROR_USAGE,
                 "nodes %s and %s have the same `address`, %s; give each its own host or port",
                 other->name, name, address);
            builder_blame(builder, "address");
        }
    }
}

void add_instance(struct builder *builder, struct node_config *node, struct node_config *settings)
{
    const struct node_config *own = settings != NULL ? settings : node;
    struct instance_config *instance = g_new0(struct instance_config, 1);
    *instance = (struct instance_config){g_strdup(builder->section->name),
                                         g_strdup(own->address),
                                         g_strdup(own->data_dir),
                                         own->compression,
                                         !builder_says(builder, "mode", "asynchronous"),
                                         settings};
    check_address(builder, instance->name, instance->address);
    if (node->instances == NULL)
        node->instances = g_ptr_array_new_with_free_func(free_instance);
    g_ptr_array_add(node->instances, instance);
}

static struct node_config *find_mirrored(struct builder *builder)
{
    const char *name = builder_required(builder, "node");
    const struct node_config *node =
        name != NULL ? config_node(builder->config, name, builder->error) : NULL;
    struct error ignored;
    if (name != NULL && node == NULL)
        builder_blame(builder, "node");
    if (node == NULL)
        return NULL;
    builder_require(builder, config_node(builder->config, builder->section->name, &ignored) == NULL,
                    "node", "already has an instance of this name, or another node has; rename it");
    builder_require(builder, node->instances->len < INSTANCE_LIMIT, "node",
                    "has three mirrors already, which is the most; remove one");
    builder_require(builder, node->address != NULL, "node", "has no `address`; give it one");
    builder_required(builder, "address");
    return builder->failed ? NULL : (struct node_config *)node;
}

static void inherit(void *key, void *setting, void *settings)
{
    g_hash_table_insert(settings, key, setting);
}

void build_mirror(struct builder *builder)
{
    struct node_config *node = find_mirrored(builder);
    const struct section *own = builder->section;
    if (node == NULL)
        return;
    g_autoptr(GHashTable) settings = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned index = 0; index < builder->config->sections->len; index++) {
        const struct section *section = builder->config->sections->pdata[index];
        if (section->kind == SECTION_NODE && strcmp(section->name, node->name) == 0)
            g_hash_table_foreach(section->settings, inherit, settings);
    }
    g_hash_table_foreach(own->settings, inherit, settings);
    const struct section joined = {own->kind, own->name, NULL, own->line, settings};
    builder->section = &joined;
    struct node_config *mirror = build_node_settings(builder, node->name);
    builder_require(builder, mirror->slot == NULL, "slot",
                    "does not go with a [mirror], since each takeover needs a slot of its own; "
                    "remove one of them");
    add_instance(builder, node, mirror);
    builder->section = own;
}

void build_etcd(struct builder *builder)
{
    struct etcd_config *etcd = &builder->config->etcd;
    const char *endpoints = builder_optional(builder, "etcd");
    etcd->endpoints = endpoints != NULL ? parse_names(endpoints) : NULL;
    for (char **each = etcd->endpoints; each != NULL && *each != NULL; each++)
        builder_require(builder, g_regex_match_simple("^https?://[^/@\\s]+/?$", *each, 0, 0),
                        "etcd",
                        "takes URLs such as http://etcd1:2379, with commas between; correct it");
    builder_require(builder, etcd->endpoints == NULL || etcd->endpoints[0] != NULL, "etcd",
                    "names no server; add one");
    etcd->authority = builder_optional_path(builder, "etcd_ca");
    etcd->certificate = builder_optional_path(builder, "etcd_certificate");
    etcd->key = builder_optional_path(builder, "etcd_key");
}
