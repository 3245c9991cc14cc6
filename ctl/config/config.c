#include "ctl/config/config.h"

#include <errno.h>
#include <stdio.h>
#include <sys/sysinfo.h>

#include "capture/capture.h"
#include "ctl/config/builder.h"
#include "ctl/config/nearest.h"
#include "ctl/config/publications.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/secret.h"
#include "store/pg/hosts.h"

#define USUAL_QUEUE_LIMIT (UINT64_C(32) << 30)
#define USUAL_MAX_RETAINED_WAL (UINT64_C(32) << 30)
#define USUAL_SNAPSHOT_LIFE (600 * SECOND)

enum {
    /* Each has a connection for its runner to watch, of REST_DESCRIPTOR_LIMIT in all. */
    SUBSCRIPTION_LIMIT = 200,
    FEWEST_USUAL_AGENTS = 2,
    MOST_USUAL_AGENTS = 4,
    LOAD_WORKER_LIMIT = 16,
    USUAL_SEQUENCE_MARGIN = 10000,
    SEQUENCE_MARGIN_LIMIT = 1000000000,
    USUAL_APPLY_MEMORY = 256 << 20,
};

const char *const hook_names[HOOK_COUNT] = {"pause", "point", "resume"};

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

static void free_reserve(void *reserve)
{
    g_ptr_array_unref(((struct subscription_config *)reserve)->targets);
    g_free(reserve);
}

void subscription_config_free(void *item)
{
    struct subscription_config *subscription = item;
    g_free(subscription->name);
    g_ptr_array_unref(subscription->targets);
    if (subscription->lead == NULL) {
        g_ptr_array_unref(subscription->reserves);
        selection_free(subscription->selection);
        g_ptr_array_unref(subscription->mappings.all);
        g_free(subscription->definition);
        g_strfreev(subscription->policy.ok_sqlstates);
        g_strfreev(subscription->accepted);
        json_decref(subscription->owners);
    }
    g_free(subscription);
}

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

static void build_database(struct builder *builder, struct node_config *node)
{
    node->database = builder_secret(builder, "database", &node->database_problem);
    g_autofree char *preview = secret_preview(node->database);
    if (preview != NULL && !check_connection_string(preview, builder->error))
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

static void build_node(struct builder *builder)
{
    struct node_config *node = build_node_settings(builder, builder->section->name);
    g_ptr_array_add(builder->config->nodes, node);
    add_instance(builder, node, NULL);
}

static bool add_target(const struct config *config, struct subscription_config *subscription,
                       const char *name, struct error *error)
{
    const struct node_config *target = config_node(config, name, error);
    if (target == NULL)
        return false;
    if (subscription_has_target(subscription, target))
        return fail(error, ERROR_USAGE, "node %s is in subscription %s twice; name it once", name,
                    subscription->name);
    g_ptr_array_add(subscription->targets, (void *)target);
    return true;
}

static void build_targets(struct builder *builder, struct subscription_config *subscription)
{
    builder_required(builder, "target");
    g_auto(GStrv) names = builder_list(builder, "target");
    for (char **name = names; *name != NULL && !builder->failed; name++) {
        if (!add_target(builder->config, subscription, *name, builder->error))
            builder_blame(builder, "target");
    }
    builder_require(builder, subscription->targets->len > 0, "target", "names no node; add one");
}

static void build_selection(struct builder *builder, struct subscription_config *subscription)
{
    const char *tables = builder_required(builder, "tables");
    const char *exclude = builder_optional(builder, "exclude");
    if (builder->failed)
        return;
    if (!check_patterns("tables", tables, builder->error))
        builder_blame(builder, "tables");
    else if (exclude != NULL && !check_patterns("exclude", exclude, builder->error))
        builder_blame(builder, "exclude");
    else
        subscription->selection = selection_new(tables, exclude, builder->error);
}

/* The target is often on this machine, where more backends than cores only evict each other's
 * pages from the processor's cache. */
static unsigned usual_connections(void)
{
    return (unsigned)CLAMP(get_nprocs(), FEWEST_USUAL_AGENTS, MOST_USUAL_AGENTS);
}

static void build_loading(struct builder *builder, struct subscription_config *subscription)
{
    static const char *const methods[] = {"auto", "manual", "none", NULL};
    unsigned workers = builder_count(builder, "load_workers", LOAD_WORKER_LIMIT);
    subscription->load = builder_choice(builder, "load", methods);
    subscription->load_workers = workers != 0 ? workers : usual_connections();
    subscription->load_lanes = workers != 0 ? workers : MOST_USUAL_AGENTS;
    subscription->load_rate = builder_amount(builder, "load_rate", 0, parse_rate);
}

static void build_apply_limits(struct builder *builder, struct subscription_config *subscription)
{
    unsigned agents = builder_count(builder, "agents", AGENT_LIMIT);
    subscription->agents = agents != 0 ? agents : usual_connections();
    subscription->apply_memory =
        builder_amount(builder, "apply_memory", USUAL_APPLY_MEMORY, parse_size);
    if (subscription->apply_memory < LEAST_APPLY_MEMORY) {
        fail(builder->error, ERROR_USAGE, "`apply_memory` is too small; give it at least %dMB",
             LEAST_APPLY_MEMORY >> 20);
        builder_blame(builder, "apply_memory");
    }
}

static void build_policy(struct builder *builder, struct conflict_policy *policy)
{
    static const char *const on_conflict[] = {"stop", "ignore", "force", NULL};
    static const char *const on_error[] = {"stop", "stop-table", "record", NULL};
    policy->on_conflict = builder_choice(builder, "on_conflict", on_conflict);
    policy->on_error = builder_choice(builder, "on_error", on_error);
    const char *codes = builder_optional(builder, "ok_sqlstates");
    if (codes != NULL && (policy->ok_sqlstates = parse_sqlstates(codes, builder->error)) == NULL)
        builder_blame(builder, "ok_sqlstates");
}

static void build_following(struct builder *builder, struct subscription_config *subscription)
{
    static const char *const policies[] = {"apply", "stop", "ignore", NULL};
    subscription->ddl = builder_choice(builder, "ddl", policies);
    const char *accepted = builder_optional(builder, "accept");
    subscription->accepted = accepted != NULL ? parse_names(accepted) : NULL;
    const char *owners = builder_optional(builder, "owners");
    if (owners != NULL && (subscription->owners = parse_owners(owners, builder->error)) == NULL)
        builder_blame(builder, "owners");
}

static void build_moving(struct builder *builder, struct subscription_config *subscription)
{
    unsigned margin = builder_count(builder, "sequence_margin", SEQUENCE_MARGIN_LIMIT);
    subscription->sequence_margin = margin != 0 ? margin : USUAL_SEQUENCE_MARGIN;
    subscription->fences_targets = builder_says(builder, "fence", "yes");
    builder_require(builder,
                    !subscription->fences_targets || subscription->policy.mode == MODE_ONE_WAY,
                    "fence", "is only for `mode = one-way`, where no target writes; remove it");
}

static void build_hooks(struct builder *builder)
{
    for (size_t index = 0; index < HOOK_COUNT; index++) {
        struct hook_config *hook = &builder->config->hooks[index];
        hook->command = builder_deferred(builder, hook_names[index], &hook->problem);
    }
}

struct subscription_config *build_flow(struct builder *builder)
{
    struct subscription_config *subscription = g_new0(struct subscription_config, 1);
    subscription->name = g_strdup(builder->section->name);
    subscription->targets = g_ptr_array_new();
    subscription->reserves = g_ptr_array_new_with_free_func(free_reserve);
    subscription->mappings.all = g_ptr_array_new_with_free_func(mapping_free);
    const char *source = builder_required(builder, "source");
    if (source != NULL &&
        (subscription->source = config_node(builder->config, source, builder->error)) == NULL)
        builder_blame(builder, "source");
    if (builder->section->kind == SECTION_SUBSCRIPTION)
        build_targets(builder, subscription);
    build_selection(builder, subscription);
    subscription->snapshot_life =
        builder_amount(builder, "snapshot_life", USUAL_SNAPSHOT_LIFE, parse_span);
    subscription->manual_reload = builder_says(builder, "reload", "manual");
    return subscription;
}

static void build_subscription(struct builder *builder)
{
    struct subscription_config *subscription = build_flow(builder);
    g_ptr_array_add(builder->config->subscriptions, subscription);
    build_apply_limits(builder, subscription);
    build_policy(builder, &subscription->policy);
    subscription->delay = builder_amount(builder, "delay", 0, parse_span);
    build_loading(builder, subscription);
    build_following(builder, subscription);
    subscription->mappings.in_place = subscription_has_target(subscription, subscription->source);
    build_mode(builder, subscription);
    build_moving(builder, subscription);
    /* A missing row can be forced only with all of its values. */
    subscription->mappings.whole_rows = subscription->policy.on_conflict != ON_CONFLICT_STOP;
}

static void define(void *item, void *unused)
{
    (void)unused;
    struct subscription_config *subscription = item;
    GString *definition = g_string_new(NULL);
    for (unsigned index = 0; index < subscription->mappings.all->len; index++) {
        const struct mapping *mapping = subscription->mappings.all->pdata[index];
        if (subscription->mappings.in_place && mapping->into != NULL)
            selection_exclude(subscription->selection, mapping->into);
        g_string_append_printf(definition, " [%s]%s", selection_text(mapping->tables),
                               mapping->text);
    }
    g_string_prepend(definition, selection_text(subscription->selection));
    define_mode(subscription, definition);
    subscription->definition = g_string_free(definition, FALSE);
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
static void finish_node(struct builder *builder)
{
    const struct config *config = builder->config;
    const struct node_config *node = config_node(config, builder->section->name, builder->error);
    if (!node_has_database(node) && (config->broker.queues->len == 0 || takes_part(config, node)))
        builder_required(builder, "database");
    build_node_grants(builder);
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
    g_ptr_array_foreach(config->subscriptions, define, NULL);
    for (unsigned index = 0; index < config->publications->len; index++)
        define(((struct publication_config *)config->publications->pdata[index])->flow, NULL);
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

const struct subscription_config *config_subscription(const struct config *config, const char *name,
                                                      struct error *error)
{
    struct nearest nearest = {.typed = name};
    for (unsigned index = 0; index < config->subscriptions->len; index++) {
        const struct subscription_config *subscription = config->subscriptions->pdata[index];
        nearest_offer(&nearest, subscription->name);
        if (nearest.distance == 0)
            return subscription;
    }
    nearest_fail(&nearest, "subscription", error);
    return NULL;
}

bool subscription_follows(const struct subscription_config *subscription, const struct table *table)
{
    return subscription->ddl == DDL_APPLY &&
           mappings_keep_shape(&subscription->mappings, &table->shape);
}

bool subscription_has_target(const struct subscription_config *subscription,
                             const struct node_config *node)
{
    return g_ptr_array_find(subscription->targets, node, NULL);
}

bool subscription_has_node(const struct subscription_config *subscription,
                           const struct node_config *node)
{
    return subscription->source == node || subscription_has_target(subscription, node);
}

GPtrArray *subscription_receivers(const struct subscription_config *subscription)
{
    GPtrArray *receivers = g_ptr_array_copy(subscription->targets, NULL, NULL);
    if (subscription->kept_for != NULL)
        g_ptr_array_add(receivers, (void *)subscription->kept_for);
    return receivers;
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

bool subscription_turn(struct subscription_config *subscription, const char *source)
{
    for (unsigned index = 0; index < subscription->targets->len; index++) {
        const struct node_config *target = subscription->targets->pdata[index];
        if (strcmp(target->name, source) != 0)
            continue;
        subscription->targets->pdata[index] = (void *)subscription->source;
        subscription->source = target;
        return true;
    }
    return false;
}
