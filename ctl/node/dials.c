#include "ctl/node/dials.h"

#include <inttypes.h>

#include "ctl/config/values.h"
#include "dataplane/base/log.h"

const char *dial_kind_name(enum dial_kind kind)
{
    static const char *const names[] = {"capture", "link",  "apply",    "queue_limit",
                                        "retain",  "delay", "load_rate"};
    return names[kind];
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
    }
    if (subscription->source != node)
        return;
    add_dial(dials, DIAL_CAPTURE, "", 0);
    for (unsigned index = 0; index < subscription->targets->len; index++)
        add_dial(dials, DIAL_LINK,
                 ((const struct node_config *)subscription->targets->pdata[index])->name, 0);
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
        log_info(site->node->name, "`%s` has changed in %s, and that replaces what was set",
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
    return value == dial->configured ? state_delete(state, name, error)
                                     : state_put_text(state, name, text, error);
}

json_t *dial_report(const struct dial *dial, const char *node)
{
    json_t *report = json_pack("{ss ss ss?}", "node", node, "name", dial_kind_name(dial->kind),
                               "subject", dial->subject[0] != '\0' ? dial->subject : NULL);
    if (dial_kind_pauses(dial->kind))
        return report;
    char *(*print)(uint64_t) = dial->kind == DIAL_QUEUE_LIMIT ? size_text
                               : dial->kind == DIAL_LOAD_RATE ? rate_text
                                                              : span_text;
    g_autofree char *value = print(atomic_load(&dial->value));
    g_autofree char *configured = print(dial->configured);
    json_object_update_new(report, json_pack("{ss ss}", "value", value, "configured", configured));
    return report;
}
