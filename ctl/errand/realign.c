/* realign. An item is a source whose log is not the one that its targets have followed. */
#include "capture/history/fork.h"
#include "ctl/errand/errand.h"
#include "ctl/node/report.h"
#include "dataplane/base/log.h"

static bool require_one_way(const struct site *site, struct error *error)
{
    for (unsigned index = 0; index < site->config->subscriptions->len; index++) {
        const struct subscription_config *subscription = site->config->subscriptions->pdata[index];
        if (subscription->source == site->node && subscription->policy.mode != MODE_ONE_WAY)
            return fail(error, ERROR_OPERATOR,
                        "several nodes write in subscription %s, and a repair would undo their "
                        "writes; stop those, and " FIX_START_COLD,
                        subscription_lead(subscription)->name);
    }
    return true;
}

static bool perform(const struct errand *errand, struct error *error)
{
    const struct site *site = errand->site;
    struct state *state = site->database.state;
    struct stream stream;
    if (!topology_stream(state, &stream, error))
        return false;
    if (!stream.forked && fork_require_none(state, 0, error))
        return true;
    if (!require_one_way(site, error) ||
        (errand->confirmed && !topology_set_mark(state, MARK_REALIGN, "", true, error)))
        return false;
    errand_add(errand, json_object());
    if (errand->confirmed) {
        log_info("restarting", site->node->name, "starts again, to take up its database's new log");
        node_order_restart(errand->node);
    }
    return true;
}

static void render(const json_t *items, GString *text)
{
    for (size_t index = 0; index < json_array_size(items); index++)
        g_string_append_printf(text, "  the targets of node %s\n",
                               member_text(json_array_get(items, index), "node"));
}

const struct errand_kind realign_errands[] = {
    {.command = "realign",
     .verb = "",
     .list = "sources",
     .roles = ROLE_SOURCE,
     .need = NEEDS_RUNNING_NODE,
     .needs_items = true,
     .perform = perform,
     .render = render,
     .plan = "Tailrace will drop the queued changes, and rewrite each row that differs from the "
             "source's as it is now, which undoes the commits that the source has lost, on:",
     .done = "Ordered to be repaired, which `tailrace wait` waits for:",
     .empty = "no source has been found to have lost commits; `tailrace diff` compares the rows, "
              "and `tailrace repair` mends them"},
    {0},
};
