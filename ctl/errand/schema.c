/* diff --schema. An item is one subscription's comparison. */
#include <inttypes.h>

#include "ctl/config/values.h"
#include "ctl/errand/errand.h"
#include "ctl/monitor/grid.h"
#include "ctl/node/report.h"
#include "ctl/node/target/subscriber.h"

static void cut_short(json_t *list, uint64_t limit)
{
    while (json_array_size(list) > limit)
        json_array_remove(list, json_array_size(list) - 1);
}

static void complete(json_t *item, uint64_t limit)
{
    size_t count = json_array_size(json_object_get(item, "differences"));
    json_object_update_new(
        item, json_pack("{sI sI}", "difference_count", (json_int_t)count, "accepted_count",
                        (json_int_t)json_array_size(json_object_get(item, "accepted"))));
    cut_short(json_object_get(item, "differences"), limit);
    cut_short(json_object_get(item, "accepted"), limit);
    if (!member_flag(item, "settled"))
        json_object_set_new(
            item, "problem",
            json_string("its schema and sequences have not caught up; run `tailrace wait` first"));
    else if (count > 0)
        json_object_set_new(
            item, "problem",
            json_sprintf("the schemas have %zu difference%s; mend each on the target, or "
                         "name it in --accept",
                         count, count == 1 ? "" : "s"));
}

static bool perform(const struct errand *errand, struct error *error)
{
    const struct site *site = errand->site;
    g_auto(GStrv) accepted = parse_names(errand->words[0]);
    for (unsigned index = 0; index < site->config->subscriptions->len; index++) {
        const struct subscription_config *subscription = site->config->subscriptions->pdata[index];
        if (subscription->lead != NULL || !errand_is_for(errand, subscription))
            continue;
        json_t *item = subscriber_compare_schema(node_subscriber(errand->node, subscription->name),
                                                 accepted, error);
        if (item == NULL)
            return false;
        complete(item, errand->limit);
        errand_add(errand, item);
    }
    return true;
}

static void render(const json_t *items, GString *text)
{
    for (size_t index = 0; index < json_array_size(items); index++) {
        const json_t *item = json_array_get(items, index);
        const json_t *differences = json_object_get(item, "differences");
        uint64_t count = member_count(item, "difference_count");
        g_string_append_printf(text, "%s on %s: compared %" PRIu64 " objects, and %s",
                               member_text(item, "subscription"), member_text(item, "node"),
                               member_count(item, "compared"),
                               count > 0 ? "these differ" : "found no difference");
        if (member_count(item, "accepted_count") > 0)
            g_string_append_printf(text, " (beside %" PRIu64 " accepted)",
                                   member_count(item, "accepted_count"));
        g_string_append_c(text, '\n');
        render_notes(differences, count, text);
    }
}

const struct errand_kind schema_errands[] = {
    {.command = "diff",
     .verb = "--schema",
     .list = "comparisons",
     .most_words = 1,
     .roles = ROLE_TARGET,
     .need = NEEDS_RUNNING_NODE,
     .needs_items = true,
     .perform = perform,
     .render = render,
     .empty = "no node that was asked is a target of such a subscription; leave out any -n"},
    {0},
};
