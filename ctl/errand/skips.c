/* skip, with list and cancel. */
#include <inttypes.h>

#include "ctl/errand/errand.h"
#include "ctl/node/report.h"
#include "dataplane/base/lsn.h"

static bool check_position(const struct errand *errand, const struct config *config,
                           struct error *error)
{
    (void)config;
    return (errand->words[0][0] == '\0' && errand->kind->least_words == 0) ||
           lsn_parse(errand->words[0]) != 0 ||
           fail(error, ERROR_USAGE,
                "\"%s\" is not a position; write it as `tailrace queue show` does, as 0/16B3748",
                errand->words[0]);
}

static bool order_subscription(const struct errand *errand, const char *name, struct error *error)
{
    g_autofree char *id = g_uuid_string_random();
    json_auto_t *order =
        json_pack("{ss ss ss so sb sb}", "id", id, "subscription", name, "skip", errand->words[0],
                  "through", report_position(errand->after), "confirmed", errand->confirmed,
                  "reviews", errand->kind->verb[0] != '\0');
    json_auto_t *outcome = errand_give_order(errand->node, errand->site->node, order, error);
    const json_t *skipped = json_object_get(outcome, "skipped");
    for (size_t index = 0; index < json_array_size(skipped); index++) {
        json_t *item = json_pack("{ss}", "subscription", name);
        json_object_update(item, json_array_get(skipped, index));
        errand_add(errand, item);
    }
    return outcome != NULL;
}

static bool perform(const struct errand *errand, struct error *error)
{
    const struct site *site = errand->site;
    for (unsigned index = 0; index < site->config->subscriptions->len; index++) {
        const struct subscription_config *subscription = site->config->subscriptions->pdata[index];
        if (subscription_has_target(subscription, site->node) &&
            !order_subscription(errand, subscription->name, error))
            return false;
    }
    return true;
}

static void render(const json_t *items, GString *text)
{
    for (size_t index = 0; index < json_array_size(items); index++) {
        const json_t *item = json_array_get(items, index);
        g_string_append_printf(text, "  the transaction at %s", member_text(item, "position"));
        if (json_object_get(item, "xid") != NULL)
            g_string_append_printf(text, " (xid %" PRIu64 ", %s)", member_count(item, "xid"),
                                   member_text(item, "time"));
        g_string_append_printf(text, ", in %s on %s\n", member_text(item, "subscription"),
                               member_text(item, "node"));
    }
}

#define SKIP_ERRAND(word)                                                       \
    .command = "skip", .verb = (word), .list = "skipped", .roles = ROLE_TARGET, \
    .need = NEEDS_RUNNING_NODE, .check = check_position, .perform = perform, .render = render

const struct errand_kind skip_errands[] = {
    {SKIP_ERRAND(""), .keeps_to_plan = true, .most_words = 1, .needs_items = true,
     .plan = "Tailrace will pass over this, and keep its changes in tailrace.exceptions:",
     .done = "To be passed over, and kept for `tailrace exceptions retry POSITION`:",
     .empty = "there is no such transaction to skip: apply is not stopped by one, or none that is "
              "still to be applied ends at that position; `tailrace queue show` lists them"},
    {SKIP_ERRAND("list"), .done = "Still to be passed over:", .empty = "No skip is pending."},
    {SKIP_ERRAND("cancel"), .least_words = 1, .most_words = 1, .needs_items = true,
     .done = "To be applied after all:",
     .empty = "no such skip is pending; one that is done is undone by `tailrace exceptions retry`"},
    {0},
};
