/* Subscriptions where several nodes write. */
#include "ctl/config/builder.h"

enum {
    PEER_LIMIT = 32,
    USUAL_STRIPES = 10,
    STRIPE_LIMIT = 1000
};

static const char *const modes[] = {"one-way", "two-way", "peer-to-peer", NULL};
static const char *const rules[] = {"key", "changed", "all", NULL};

const char *mode_name(enum mode mode)
{
    return modes[mode];
}

static void build_winner(struct builder *builder, struct subscription_config *subscription)
{
    const char *name = builder_optional(builder, "winner");
    builder_require(builder, name == NULL || subscription->policy.mode == MODE_TWO_WAY, "winner",
                    "is only for `mode = two-way`; set that, or remove it");
    if (name == NULL || builder->failed)
        return;
    subscription->winner = config_node(builder->config, name, builder->error);
    if (subscription->winner == NULL)
        builder_blame(builder, "winner");
    builder_require(builder, subscription_has_node(subscription, subscription->winner), "winner",
                    "must be the subscription's `source` or its `target`; name one of them");
}

static void check_writers(struct builder *builder, const struct subscription_config *subscription)
{
    bool is_pair = subscription->policy.mode == MODE_TWO_WAY;
    unsigned count = subscription->targets->len + 1;
    builder_require(builder, !subscription->mappings.in_place, "target",
                    "names the source, which writes already; leave that node out");
    builder_require(builder, !is_pair || count == 2, "target",
                    "takes one node under `mode = two-way`; for more, set `mode = peer-to-peer`");
    builder_require(builder, count <= PEER_LIMIT, "target", "takes at most 31 peers; name fewer");
    builder_require(
        builder, subscription->stripes == 1 || subscription->stripes >= count, "stripes",
        "must be at least the number of nodes that write, and is 10 unless it is set; raise it");
    builder_require(
        builder, builder_optional(builder, "on_conflict") == NULL, "on_conflict",
        is_pair
            ? "is only for `mode = one-way`; remove it, and name a `winner`"
            : "is only for `mode = one-way`; remove it, since among peers the last writer wins");
    builder_require(builder, is_pair || subscription->policy.rule == RULE_KEY, "conflict_rule",
                    "is not for peers, where the last writer wins; remove it");
    builder_require(builder, subscription->policy.on_error != ON_ERROR_STOP_TABLE, "on_error",
                    "cannot be stop-table where several nodes write, since no reload brings a "
                    "target's writes back; choose stop or record");
    builder_require(builder, !builder_says(builder, "reload", "auto"), "reload",
                    "must be manual where several nodes write, since a reload replaces what was "
                    "written on the target; remove it");
}

static enum on_conflict action_at(const struct subscription_config *lead,
                                  const struct node_config *target)
{
    return lead->winner == NULL || lead->winner == target ? ON_CONFLICT_IGNORE : ON_CONFLICT_FORCE;
}

void build_mode(struct builder *builder, struct subscription_config *subscription)
{
    struct conflict_policy *policy = &subscription->policy;
    struct mappings *mappings = &subscription->mappings;
    unsigned stripes = builder_count(builder, "stripes", STRIPE_LIMIT);
    policy->mode = builder_choice(builder, "mode", modes);
    policy->rule = builder_choice(builder, "conflict_rule", rules);
    mappings->for_peers = policy->mode == MODE_PEERS;
    policy->checks_keys = mappings->for_peers ? !builder_says(builder, "foreign_keys", "skip")
                                              : builder_says(builder, "foreign_keys", "check");
    mappings->needs_old_rows =
        policy->rule != RULE_KEY || policy->checks_keys || mappings->for_peers;
    build_winner(builder, subscription);
    builder_require(builder, stripes == 0 || policy->mode != MODE_ONE_WAY, "stripes",
                    "is only for where several nodes write; set `mode`, or remove it");
    if (policy->mode == MODE_ONE_WAY || builder->failed)
        return;
    subscription->stripes = stripes != 0 ? stripes : USUAL_STRIPES;
    check_writers(builder, subscription);
    subscription->manual_reload = true;
    policy->on_conflict = action_at(subscription, subscription->targets->pdata[0]);
}

/* Not the nodes, so that one can join or leave while the others go on. */
void define_mode(const struct subscription_config *subscription, GString *definition)
{
    const struct conflict_policy *policy = &subscription->policy;
    if (policy->mode != MODE_ONE_WAY)
        g_string_append_printf(definition, " %s, %u stripes", modes[policy->mode],
                               subscription->stripes);
    if (subscription->winner != NULL)
        g_string_append_printf(definition, ", won by %s", subscription->winner->name);
    if (subscription->mappings.needs_old_rows)
        g_string_append(definition, ", with old rows");
    for (unsigned index = 0; index < subscription->mappings.all->len; index++) {
        const struct mapping *mapping = subscription->mappings.all->pdata[index];
        for (unsigned place = 0; mapping->counters != NULL && place < mapping->counters->len;
             place++)
            g_string_append_printf(
                definition, ", counting %s in %s",
                g_array_index(mapping->counters, struct column_choice, place).name,
                selection_text(mapping->tables));
    }
}

char *subscription_name_return(const struct subscription_config *lead,
                               const struct node_config *node)
{
    return g_strconcat(lead->name, "@", node->name, NULL);
}

static struct subscription_config *make_return(const struct subscription_config *lead,
                                               unsigned place)
{
    struct subscription_config *back = g_memdup2(lead, sizeof *lead);
    back->lead = lead;
    back->source = lead->targets->pdata[place];
    back->name = subscription_name_return(lead, back->source);
    back->targets = g_ptr_array_new();
    for (unsigned index = 0; index < lead->targets->len; index++)
        g_ptr_array_add(back->targets,
                        index == place ? (void *)lead->source : lead->targets->pdata[index]);
    back->ddl = DDL_IGNORE;
    back->policy.on_conflict = action_at(lead, lead->source);
    return back;
}

/* Changes that a writer's queue let go of could not be made good by a reload. */
static void keep_for_slow_targets(struct config *config, const struct subscription_config *lead)
{
    for (unsigned index = 0; index < config->nodes->len; index++) {
        struct node_config *node = config->nodes->pdata[index];
        node->waits_for_slow_targets |= subscription_has_node(lead, node);
    }
}

void add_returns(struct config *config)
{
    for (unsigned index = config->subscriptions->len; index-- > 0;) {
        const struct subscription_config *lead = config->subscriptions->pdata[index];
        if (lead->policy.mode == MODE_ONE_WAY)
            continue;
        keep_for_slow_targets(config, lead);
        for (unsigned place = lead->targets->len; place-- > 0;)
            g_ptr_array_insert(config->subscriptions, (int)index + 1, make_return(lead, place));
    }
}

bool subscription_answers_to(const struct subscription_config *subscription, const char *name)
{
    return g_ascii_strcasecmp(name, subscription->name) == 0 ||
           g_ascii_strcasecmp(name, subscription_lead(subscription)->name) == 0;
}

const char **subscription_other_writers(const struct subscription_config *subscription,
                                        const struct node_config *node)
{
    const GPtrArray *targets = subscription->targets;
    const char **names = g_new0(const char *, targets->len + 2);
    size_t count = 0;
    for (unsigned index = 0; index <= targets->len; index++) {
        const struct node_config *writer =
            index < targets->len ? targets->pdata[index] : subscription->source;
        if (writer != node)
            names[count++] = writer->name;
    }
    return names;
}
