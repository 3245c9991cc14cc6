/* [node] sections. */
#include "capture/capture.h"
#include "ctl/config/builder.h"
#include "ctl/config/publications.h"
#include "dataplane/runtime/secret.h"
#include "store/pg/hosts.h"

#define USUAL_QUEUE_LIMIT (UINT64_C(32) << 30)
#define USUAL_MAX_RETAINED_WAL (UINT64_C(32) << 30)

void node_config_free(void *item)
{
    struct node_config *node = item;
    g_free(node->name);
    g_free(node->database);
    g_free(node->data_dir);
    g_free(node->address);
    g_free(node->listen);
    g_free(node->device);
    g_free(node->gateway);
    g_free(node->netmask);
    g_free(node->publication);
    g_free(node->slot);
    g_free(node->pg_dump);
    g_strfreev(node->promotable);
    http_config_clear(&node->http);
    g_free(node->certificate);
    g_free(node->private_key);
    grants_clear(&node->grants);
    g_array_unref(node->cores);
    g_clear_pointer(&node->instances, g_ptr_array_unref);
    g_free(node);
}

static void build_database(struct builder *builder, struct node_config *node)
{
    node->database = builder_secret(builder, "database", &node->database_problem);
    g_autofree char *preview = secret_preview(node->database);
    if (!builder->failed && preview != NULL && !check_connection_string(preview, builder->error))
        builder_blame(builder, "database");
    const char *promotable = builder_optional(builder, "promotable");
    if (promotable != NULL && g_ascii_strcasecmp(promotable, "all") != 0)
        node->promotable = g_ascii_strcasecmp(promotable, "none") == 0 ? g_new0(char *, 1)
                                                                       : parse_names(promotable);
}

static bool check_supplied(const struct node_config *node, const char **key, struct error *error)
{
    *key = node->slot != NULL ? "slot" : "publication";
    if (node->log == LOG_SOURCE_FILES || node->log == LOG_SOURCE_STREAM)
        return fail(error, ERROR_USAGE, "`%s` is only for `log = pgoutput`; remove one of them",
                    *key);
    if (node->publication == NULL)
        return fail(error, ERROR_USAGE,
                    "a slot decodes only with a publication that is older than it; name that as "
                    "`publication`");
    if (node->slot != NULL &&
        !g_regex_match_simple("^[a-z0-9_]{1,63}$", node->slot, G_REGEX_RAW, 0))
        return fail(error, ERROR_USAGE,
                    "a slot's name has 1 to 63 lower-case letters, digits and _; correct it");
    *key = "publication";
    return g_regex_match_simple("^[ -~]{1,63}$", node->publication, G_REGEX_RAW, 0) ||
           fail(error, ERROR_USAGE,
                "the publication's name must have 1 to 63 ASCII characters; rename it");
}

static void build_log(struct builder *builder, struct node_config *node)
{
    const char *log = builder_optional(builder, "log");
    node->log = log_source_parse(log != NULL ? log : "");
    node->publication = g_strdup(builder_optional(builder, "publication"));
    node->slot = g_strdup(builder_optional(builder, "slot"));
    node->pg_dump = builder_optional_path(builder, "pg_dump");
    const char *key = NULL;
    if (!builder->failed && (node->publication != NULL || node->slot != NULL) &&
        !check_supplied(node, &key, builder->error))
        builder_blame(builder, key);
}

struct node_config *build_node_settings(struct builder *builder, const char *name)
{
    struct node_config *node = g_new0(struct node_config, 1);
    node->name = g_strdup(name);
    node->cores = g_array_new(FALSE, FALSE, sizeof(int));
    build_database(builder, node);
    node->data_dir = builder_path(builder, "data_dir", builder_required(builder, "data_dir"));
    build_network(builder, node);
    build_log(builder, node);
    const char *cores = builder_optional(builder, "cores");
    if (cores != NULL && !parse_cores(cores, node->cores, builder->error))
        builder_blame(builder, "cores");
    node->queue_limit = builder_amount(builder, "queue_limit", USUAL_QUEUE_LIMIT, parse_size);
    node->capture_memory =
        builder_amount(builder, "capture_memory", CAPTURE_USUAL_MEMORY, parse_size);
    node->retain = builder_amount(builder, "retain", 0, parse_span);
    node->waits_for_slow_targets = builder_says(builder, "slow_target", "wait");
    node->max_retained_wal =
        builder_amount(builder, "max_retained_wal", USUAL_MAX_RETAINED_WAL, parse_limit);
    build_http(builder, &node->http);
    return node;
}

void build_node(struct builder *builder)
{
    struct node_config *node = build_node_settings(builder, builder->section->name);
    g_ptr_array_add(builder->config->nodes, node);
    add_instance(builder, node, NULL);
}

static bool takes_part(const struct config *config, const struct node_config *node)
{
    for (unsigned index = 0; index < config->subscriptions->len; index++) {
        const struct subscription_config *subscription = config->subscriptions->pdata[index];
        if (subscription_has_node(subscription, node))
            return true;
    }
    for (unsigned index = 0; index < config->publications->len; index++) {
        if (((struct publication_config *)config->publications->pdata[index])->flow->source == node)
            return true;
    }
    return false;
}

/* One that only has queues can do without a database. */
void finish_node(struct builder *builder)
{
    const struct config *config = builder->config;
    const struct node_config *node = config_node(config, builder->section->name, builder->error);
    if (!node_has_database(node) && (config->broker.queues->len == 0 || takes_part(config, node)))
        builder_required(builder, "database");
    build_node_grants(builder);
}
