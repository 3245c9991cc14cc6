#include "ctl/config/config.h"

#include <errno.h>
#include <stdio.h>

#include "ctl/config/builder.h"
#include "ctl/config/nearest.h"
#include "ctl/config/publications.h"

enum {
    /* Each has a connection for its runner to watch, of REST_DESCRIPTOR_LIMIT in all. */
    SUBSCRIPTION_LIMIT = 200
};

const char *const hook_names[HOOK_COUNT] = {"pause", "point", "resume"};

void config_free(struct config *config)
{
    if (config == NULL)
        return;
    g_ptr_array_unref(config->publications);
    g_ptr_array_unref(config->subscriptions);
    g_ptr_array_unref(config->nodes);
    g_ptr_array_unref(config->sections);
    g_free(config->path);
    g_free(config->text);
    g_strfreev(config->etcd.endpoints);
    g_free(config->etcd.authority);
    g_free(config->etcd.certificate);
    g_free(config->etcd.key);
    g_free(config->cluster);
    g_free(config->key_file);
    g_free(config->authority);
    g_free(config->revoked);
    broker_rules_clear(&config->broker);
    g_ptr_array_unref(config->access);
    g_strfreev(config->overrides);
    alerts_config_clear(&config->alerts);
    for (size_t index = 0; index < HOOK_COUNT; index++)
        g_free(config->hooks[index].command);
    g_free(config);
}

static void build_cluster(struct builder *builder)
{
    const char *name = builder_optional(builder, "name");
    if (name != NULL && !config_check_name(name, builder->error))
        builder_blame(builder, "name");
    builder->config->cluster = g_strdup(name);
    build_links(builder);
    build_monitoring(builder);
    build_etcd(builder);
}

static void build_hooks(struct builder *builder)
{
    for (size_t index = 0; index < HOOK_COUNT; index++) {
        struct hook_config *hook = &builder->config->hooks[index];
        hook->command = builder_deferred(builder, hook_names[index], &hook->problem);
    }
}

/* Kind by kind, so that a subscription may stand above its nodes. */
static bool build_sections(struct config *config, const GPtrArray *sections, struct error *error)
{
    static const struct {
        enum section_kind kind;
        void (*build)(struct builder *builder);
    } passes[] = {{SECTION_CLUSTER, build_cluster},
                  {SECTION_NODE, build_node},
                  {SECTION_MIRROR, build_mirror},
                  {SECTION_QUEUE, build_queue},
                  {SECTION_QUEUE, build_dead_letter},
                  {SECTION_TOPIC, build_topic},
                  {SECTION_SUBSCRIPTION, build_subscription},
                  {SECTION_PUBLICATION, build_publication},
                  {SECTION_TABLE, build_mapping},
                  {SECTION_ALERTS, build_alerts},
                  {SECTION_HOOKS, build_hooks},
                  {SECTION_ACCESS, build_access},
                  {SECTION_NODE, finish_node},
                  {SECTION_MIRROR, build_node_grants}};
    struct builder builder = {.config = config, .error = error};
    for (size_t pass = 0; pass < G_N_ELEMENTS(passes); pass++) {
        for (unsigned index = 0; index < sections->len && !builder.failed; index++) {
            builder.section = sections->pdata[index];
            if (builder.section->kind == passes[pass].kind)
                passes[pass].build(&builder);
        }
    }
    return !builder.failed;
}

static bool build(struct config *config, const GPtrArray *sections, struct error *error)
{
    if (!build_sections(config, sections, error))
        return false;
    if (config->cluster == NULL)
        config->cluster = g_strdup("default");
    if (config->subscriptions->len + config->publications->len + config->broker.queues->len == 0)
        return fail(
            error, ERROR_USAGE,
            "%s has nothing to replicate; add a [subscription NAME] with `source`, `target` "
            "and `tables`, a [publication NAME] or a [queue NAME]",
            config->path);
    for (unsigned index = 0; index < config->subscriptions->len; index++)
        define_flow(config->subscriptions->pdata[index]);
    for (unsigned index = 0; index < config->publications->len; index++)
        define_flow(((struct publication_config *)config->publications->pdata[index])->flow);
    publications_follow_courses(config);
    add_returns(config);
    if (config->publications->len > SUBSCRIPTION_LIMIT)
        return fail(error, ERROR_USAGE,
                    "%s has more than %d publications; join those with the same sink", config->path,
                    SUBSCRIPTION_LIMIT);
    return config->subscriptions->len <= SUBSCRIPTION_LIMIT ||
           fail(error, ERROR_USAGE,
                "%s has more than %d subscriptions, each counted once for every node that writes; "
                "join those with the same source and target",
                config->path, SUBSCRIPTION_LIMIT);
}

static struct config *assemble(const char *path, const char *text, GPtrArray *sections,
                               struct error *error)
{
    g_autoptr(config_handle) config = g_new0(struct config, 1);
    config->path = g_strdup(path);
    config->text = g_strdup(text);
    config->sections = g_ptr_array_ref(sections);
    config->nodes = g_ptr_array_new_with_free_func(node_config_free);
    config->subscriptions = g_ptr_array_new_with_free_func(subscription_config_free);
    config->publications = g_ptr_array_new_with_free_func(publication_config_free);
    config->broker = broker_rules_new();
    config->access = g_ptr_array_new_with_free_func(access_config_free);
    config->monitoring = usual_monitoring;
    config->alerts = usual_alerts;
    return build(config, sections, error) ? g_steal_pointer(&config) : NULL;
}

struct config *config_parse(const char *path, const char *text, struct error *error)
{
    g_autoptr(GPtrArray) sections = sections_parse(path, text, error);
    return sections != NULL ? assemble(path, text, sections, error) : NULL;
}

struct config *config_override(struct config *config, char **overrides, struct error *error)
{
    if (config == NULL || overrides == NULL)
        return config;
    g_autoptr(config_handle) plain = config;
    for (char **assignment = overrides; *assignment != NULL; assignment++) {
        if (!sections_override(plain->sections, *assignment, error))
            return NULL;
    }
    config = assemble(plain->path, plain->text, plain->sections, error);
    if (config != NULL)
        config->overrides = g_strdupv(overrides);
    return config;
}

struct config *config_copy(const struct config *config, struct error *error)
{
    struct config *copy = assemble(config->path, config->text, config->sections, error);
    if (copy == NULL)
        return NULL;
    copy->overrides = g_strdupv(config->overrides);
    config_take_instances(copy, config);
    return copy;
}

struct config *config_reload(const struct config *config, struct error *error)
{
    struct config *next =
        config_override(config_load(config->path, error), config->overrides, error);
    if (next != NULL)
        config_take_instances(next, config);
    return next;
}

const char *config_find(const char *given)
{
    static const char *const places[] = {"tailrace.conf", "/etc/tailrace/tailrace.conf"};
    const char *named = given != NULL ? given : g_getenv("TAILRACE_CONFIG");
    if (named != NULL && named[0] != '\0')
        return named;
    for (size_t index = 0; index < G_N_ELEMENTS(places); index++) {
        if (g_file_test(places[index], G_FILE_TEST_EXISTS))
            return places[index];
    }
    return NULL;
}

struct config *config_load(const char *path, struct error *error)
{
    g_autofree char *text = g_malloc0(CONFIG_SIZE_LIMIT + 2);
    FILE *file = fopen(path, "re");
    size_t size = file != NULL ? fread(text, 1, CONFIG_SIZE_LIMIT + 1, file) : 0;
    int code = file == NULL || ferror(file) ? errno : 0;
    if (file != NULL)
        fclose(file);
    const char *end = NULL;
    if (code != 0)
        fail(error, ERROR_USAGE, "cannot read %s: %s; %s", path, strerror(code),
             code == EACCES ? "run as its owner, as with sudo -u"
                            : "name the configuration file with -c");
    else if (size > CONFIG_SIZE_LIMIT)
        fail(error, ERROR_USAGE, "%s is larger than 1 MB; is it the configuration file?", path);
    else if (!g_utf8_validate_len(text, size, &end))
        fail(error, ERROR_USAGE, "%s is not UTF-8 text, from byte %td on; save it as UTF-8", path,
             end - text);
    else
        return config_parse(path, text, error);
    return NULL;
}

const struct node_config *config_node(const struct config *config, const char *name,
                                      struct error *error)
{
    struct nearest nearest = {.typed = name};
    for (unsigned index = 0; index < config->nodes->len; index++) {
        const struct node_config *node = config->nodes->pdata[index];
        for (unsigned place = 0; place < node->instances->len; place++)
            nearest_offer(&nearest, node_instance(node, place)->name);
        if (nearest.distance == 0)
            return node;
    }
    nearest_fail(&nearest, "node", error);
    return NULL;
}

GPtrArray *config_captures(const struct config *config, const struct node_config *node)
{
    GPtrArray *captures = g_ptr_array_new();
    for (unsigned index = 0; index < config->subscriptions->len; index++) {
        struct subscription_config *subscription = config->subscriptions->pdata[index];
        if (subscription->source == node &&
            (subscription->targets->len > 0 || subscription->kept_for != NULL))
            g_ptr_array_add(captures, subscription);
        for (unsigned place = 0; place < subscription->reserves->len; place++) {
            struct subscription_config *reserve = subscription->reserves->pdata[place];
            if (reserve->source == node)
                g_ptr_array_add(captures, reserve);
        }
    }
    for (unsigned index = 0; index < config->publications->len; index++) {
        const struct publication_config *publication = config->publications->pdata[index];
        if (publication->flow->source == node || publication->heir == node)
            g_ptr_array_add(captures, publication->flow);
    }
    return captures;
}

unsigned config_roles(const struct config *config, const struct node_config *node)
{
    g_autoptr(GPtrArray) captures = config_captures(config, node);
    unsigned roles = captures->len > 0 ? ROLE_SOURCE : 0U;
    for (unsigned index = 0; index < config->subscriptions->len; index++)
        roles |=
            subscription_has_target(config->subscriptions->pdata[index], node) ? ROLE_TARGET : 0U;
    return roles;
}
