/* [subscription] sections. modes.c has what is particular to several writers. */
#include <sys/sysinfo.h>

#include "ctl/config/builder.h"
#include "ctl/config/nearest.h"
#include "dataplane/base/clock.h"

#define USUAL_SNAPSHOT_LIFE (600 * SECOND)

enum {
    FEWEST_USUAL_AGENTS = 2,
    MOST_USUAL_AGENTS = 4,
    LOAD_WORKER_LIMIT = 16,
    USUAL_SEQUENCE_MARGIN = 10000,
    SEQUENCE_MARGIN_LIMIT = 1000000000,
    USUAL_APPLY_MEMORY = 256 << 20,
};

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

/* ---- Building ---- */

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

void build_subscription(struct builder *builder)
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

void define_flow(struct subscription_config *subscription)
{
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
