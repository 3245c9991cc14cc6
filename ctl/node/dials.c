#include "ctl/node/dials.h"

#include <inttypes.h>

#include "ctl/config/publications.h"
#include "ctl/config/values.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"

static bool parse_agents(const char *text, uint64_t *count, struct error *error)
{
    return g_ascii_string_to_unsigned(text, 10, 1, AGENT_LIMIT, count, NULL) ||
           fail(error, ERROR_USAGE, "\"%s\" is not a number from 1 to %d", text, AGENT_LIMIT);
}

static char *count_text(uint64_t count)
{
    return g_strdup_printf("%" PRIu64, count);
}

static bool parse_apply_memory(const char *text, uint64_t *bytes, struct error *error)
{
    return parse_size(text, bytes, error) &&
           (*bytes >= LEAST_APPLY_MEMORY ||
            fail(error, ERROR_USAGE, "that is too small; give it at least %dMB",
                 LEAST_APPLY_MEMORY >> 20));
}

static bool parse_level(const char *text, uint64_t *level, struct error *error)
{
    for (*level = 0; log_level_names[*level] != NULL; ++*level) {
        if (g_ascii_strcasecmp(text, log_level_names[*level]) == 0)
            return true;
    }
    return fail(error, ERROR_USAGE,
                "there is no level \"%s\"; choose from: debug, info, warning, error", text);
}

static char *level_text(uint64_t level)
{
    return g_strdup(log_level_names[MIN(level, LOG_LEVEL_ERROR)]);
}

static bool parse_mute(const char *text, uint64_t *until, struct error *error)
{
    if (!parse_span(text, until, error))
        return false;
    *until = *until != 0 ? (uint64_t)clock_wall() + *until / MICROSECOND : 0;
    return true;
}

static char *mute_text(uint64_t until)
{
    g_autofree char *time = log_time_text((int64_t)until);
    return (int64_t)until > clock_wall() ? g_strconcat("until ", time, NULL) : g_strdup("0");
}

static const struct {
    const char *name;
    amount_parser parse;
    char *(*print)(uint64_t value);
} kinds[DIAL_KIND_COUNT] = {
    [DIAL_CAPTURE] = {.name = "capture"},
    [DIAL_LINK] = {.name = "link"},
    [DIAL_PUBLICATION] = {.name = "publication"},
    [DIAL_APPLY] = {.name = "apply"},
    [DIAL_QUEUE_LIMIT] = {"queue_limit", parse_size, size_text},
    [DIAL_RETAIN] = {"retain", parse_span, span_text},
    [DIAL_DELAY] = {"delay", parse_span, span_text},
    [DIAL_LOAD_RATE] = {"load_rate", parse_rate, rate_text},
    [DIAL_AGENTS] = {"agents", parse_agents, count_text},
    [DIAL_APPLY_MEMORY] = {"apply_memory", parse_apply_memory, size_text},
    [DIAL_CAPTURE_MEMORY] = {"capture_memory", parse_size, size_text},
    [DIAL_RETAINED_WAL] = {"max_retained_wal", parse_limit, limit_text},
    [DIAL_LOG_LEVEL] = {"log_level", parse_level, level_text},
    [DIAL_MUTE] = {"mute", parse_mute, mute_text},
};

const char *dial_kind_name(enum dial_kind kind)
{
    return kinds[kind].name;
}

bool dial_kind_parse(enum dial_kind kind, const char *text, uint64_t *value, struct error *error)
{
    return kinds[kind].parse(text, value, error);
}

struct dial *dials_find(const GPtrArray *dials, enum dial_kind kind, const char *subject)
{
    for (unsigned index = 0; index < dials->len; index++) {
        struct dial *dial = dials->pdata[index];
        if (dial->kind == kind && strcmp(dial->subject, subject) == 0)
            return dial;
    }
    return NULL;
}

uint64_t dials_read(const GPtrArray *dials, enum dial_kind kind, const char *subject)
{
    return atomic_load(&dials_find(dials, kind, subject)->value);
}

static void hold(struct dial *dial, uint64_t value)
{
    atomic_store(&dial->value, value);
    atomic_store(&dial->paused, value != 0);
}

static void add_dial(GPtrArray *dials, enum dial_kind kind, const char *subject,
                     uint64_t configured)
{
    if (dials_find(dials, kind, subject) != NULL)
        return;
    struct dial *dial = g_new0(struct dial, 1);
    dial->kind = kind;
    dial->subject = subject;
    dial->configured = configured;
    hold(dial, configured);
    g_ptr_array_add(dials, dial);
}

static void add_subscription(GPtrArray *dials, const struct node_config *node,
                             const struct subscription_config *subscription)
{
    if (subscription_has_target(subscription, node)) {
        add_dial(dials, DIAL_APPLY, subscription->name, 0);
        add_dial(dials, DIAL_DELAY, subscription->name, subscription->delay);
        add_dial(dials, DIAL_LOAD_RATE, subscription->name, subscription->load_rate);
        add_dial(dials, DIAL_AGENTS, subscription->name, subscription->agents);
        add_dial(dials, DIAL_APPLY_MEMORY, subscription->name, subscription->apply_memory);
    }
}

static void add_capture(GPtrArray *dials, const struct node_config *node,
                        const struct subscription_config *subscription)
{
    g_autoptr(GPtrArray) receivers = subscription_receivers(subscription);
    add_dial(dials, DIAL_CAPTURE, "", 0);
    add_dial(dials, DIAL_CAPTURE_MEMORY, "", node->capture_memory);
    add_dial(dials, DIAL_RETAINED_WAL, "", node->max_retained_wal);
    for (unsigned index = 0; index < receivers->len; index++)
        add_dial(dials, DIAL_LINK, ((const struct node_config *)receivers->pdata[index])->name, 0);
}

/* It is stored as "VALUE CONFIGURED". */
static char *stored_name(const struct dial *dial)
{
    return g_strconcat("dial/", dial_kind_name(dial->kind), "/", dial->subject, NULL);
}

static bool load_dial(struct dial *dial, const struct site *site, struct error *error)
{
    g_autofree char *name = stored_name(dial);
    g_autofree char *stored = NULL;
    if (!state_get_text(site->database.state, name, &stored, error))
        return false;
    if (stored == NULL)
        return true;
    char *rest = NULL;
    uint64_t value = g_ascii_strtoull(stored, &rest, 10);
    if (g_ascii_strtoull(rest, NULL, 10) != dial->configured) {
        log_info("setting_replaced", site->node->name,
                 "`%s` has changed in %s, and that replaces what was set",
                 dial_kind_name(dial->kind), site->config->path);
        return state_delete(site->database.state, name, error);
    }
    hold(dial, value);
    return true;
}

GPtrArray *dials_load(const struct site *site, struct error *error)
{
    g_autoptr(GPtrArray) dials = g_ptr_array_new_with_free_func(g_free);
    add_dial(dials, DIAL_QUEUE_LIMIT, "", site->node->queue_limit);
    add_dial(dials, DIAL_RETAIN, "", site->node->retain);
    for (unsigned index = 0; index < site->config->subscriptions->len; index++)
        add_subscription(dials, site->node, site->config->subscriptions->pdata[index]);
    g_autoptr(GPtrArray) captures = config_captures(site->config, site->node);
    for (unsigned index = 0; index < captures->len; index++)
        add_capture(dials, site->node, captures->pdata[index]);
    for (unsigned index = 0; index < site->config->publications->len; index++) {
        const struct publication_config *publication = site->config->publications->pdata[index];
        add_dial(dials, DIAL_PUBLICATION, publication->flow->name, 0);
    }
    add_dial(dials, DIAL_LOG_LEVEL, "", site->config->monitoring.log_level);
    add_dial(dials, DIAL_MUTE, "", 0);
    for (unsigned index = 0; index < dials->len; index++) {
        if (!load_dial(dials->pdata[index], site, error))
            return NULL;
    }
    return g_steal_pointer(&dials);
}

bool dial_turn(struct dial *dial, struct state *state, uint64_t value, struct error *error)
{
    g_autofree char *name = stored_name(dial);
    g_autofree char *text = g_strdup_printf("%" PRIu64 " %" PRIu64, value, dial->configured);
    hold(dial, value);
    bool is_stored = value == dial->configured ? state_delete(state, name, error)
                                               : state_put_text(state, name, text, error);
    return is_stored && state_await_mirrors(state, NULL, error);
}

json_t *dial_report(const struct dial *dial, const char *node)
{
    json_t *report = json_pack("{ss ss ss?}", "node", node, "name", dial_kind_name(dial->kind),
                               "subject", dial->subject[0] != '\0' ? dial->subject : NULL);
    if (dial_kind_pauses(dial->kind))
        return report;
    g_autofree char *value = kinds[dial->kind].print(atomic_load(&dial->value));
    g_autofree char *configured = kinds[dial->kind].print(dial->configured);
    json_object_update_new(report, json_pack("{ss ss}", "value", value, "configured", configured));
    return report;
}
