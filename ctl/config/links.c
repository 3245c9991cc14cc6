/* The keys that say how nodes reach each other, and prove who they are. */
#include "ctl/config/builder.h"

void build_links(struct builder *builder)
{
    struct config *config = builder->config;
    config->transport = builder_says(builder, "transport", "tcp") ? TRANSPORT_TCP : TRANSPORT_UDP;
    config->key_file = builder_optional_path(builder, "key_file");
    config->authority = builder_optional_path(builder, "authority");
    config->revoked = builder_optional_path(builder, "revoked");
    builder_require(builder, config->key_file == NULL || config->authority == NULL, "authority",
                    "stands in for `key_file`; remove one of them");
    builder_require(builder, config->revoked == NULL || config->authority != NULL, "revoked",
                    "is only for certificates; add `authority`");
}

static void build_credentials(struct builder *builder, struct node_config *node)
{
    node->certificate = builder_optional_path(builder, "certificate");
    node->private_key = builder_optional_path(builder, "private_key");
    if (builder->config->authority == NULL)
        builder_forbid(builder, (const char *const[]){"certificate", "private_key", NULL},
                       "needs `authority` under [cluster], in place of `key_file`");
}

static void check_addresses(struct builder *builder, const char *addresses)
{
    g_auto(GStrv) texts = g_strsplit(addresses != NULL ? addresses : "", ",", -1);
    for (char **text = texts; *text != NULL && !builder->failed; text++) {
        union address address;
        if (!address_check(g_strstrip(*text), builder->error))
            builder_blame(builder, "address");
        builder_require(builder, !address_parse(*text, &address) || !address_is_any(&address),
                        "address",
                        "is what the other nodes dial; put this one in `listen`, and give the "
                        "machine's name or address here");
    }
}

/* A host alone has the port of the node's address. */
static char *build_listen(struct builder *builder, const char *address)
{
    const char *text = builder_optional(builder, "listen");
    if (text == NULL)
        return NULL;
    const char *port = address != NULL ? strrchr(address, ':') : NULL;
    bool lacks_port = strchr(text, ':') == NULL || g_str_has_suffix(text, "]");
    char *whole = g_strconcat(text, lacks_port ? port : NULL, NULL);
    builder_require(
        builder, text[0] != '*' && strchr(text, ',') == NULL, "listen",
        "takes one host; for all of the machine's, write 0.0.0.0, or [::] for IPv6 too");
    builder_require(builder, text[strspn(text, G_CSET_DIGITS)] != '\0', "listen",
                    "needs a host before the port; write it as 0.0.0.0:7400");
    builder_require(builder, text[0] == '[' || strchr(text, ':') == strrchr(text, ':'), "listen",
                    "needs brackets around an IPv6 address; write it as [::] or [::]:7400");
    builder_require(builder, !lacks_port || port != NULL, "listen",
                    "needs a port, since the node has no `address`; write it as 0.0.0.0:7400");
    if (!builder->failed && !address_check(whole, builder->error))
        builder_blame(builder, "listen");
    return whole;
}

void build_network(struct builder *builder, struct node_config *node)
{
    node->address = g_strdup(builder_optional(builder, "address"));
    check_addresses(builder, node->address);
    node->listen = build_listen(builder, node->address);
    node->device = g_strdup(builder_optional(builder, "device"));
    builder_require(builder, node->device == NULL || builder->config->transport == TRANSPORT_UDP,
                    "device", "has no TCP; remove it, or `transport = tcp`");
    node->gateway = g_strdup(builder_optional(builder, "gateway"));
    node->netmask = g_strdup(builder_optional(builder, "netmask"));
    const char *compression = builder_optional(builder, "compression");
    node->compression = compression_parse(compression != NULL ? compression : "");
    build_credentials(builder, node);
}
