#include "ctl/setup/retirement.h"

#include "dataplane/base/log.h"
#include "store/control/foreign_keys.h"
#include "store/control/schema.h"
#include "store/control/tables.h"
#include "store/lmdb/folder.h"

bool retirement_order(const struct site *site, const char *subscription, struct error *error)
{
    return topology_set_mark(site->database.state, MARK_RETIRED, subscription, true, error);
}

static bool is_in_use(const struct site *site, const char *name)
{
    struct error ignored;
    const struct subscription_config *subscription =
        config_subscription(site->config, name, &ignored);
    return subscription != NULL && subscription_has_target(subscription, site->node);
}

bool retirement_retire(const struct site *site, const char *name, struct error *error)
{
    const struct progress_key key = {site->config->cluster, name};
    g_autofree char *queue = g_strconcat(SITE_RECEIVE_QUEUE, name, NULL);
    g_autofree char *directory = site_queue_directory(site, queue);
    g_autoptr(pg_handle) pg = pg_connect(&site->database, PG_MODE_SQL, "retire", error);
    bool exists = false; /* Asking refuses the schema of a later release. */
    if (pg == NULL || !control_schema_exists(pg, &exists, error) ||
        !tables_forget_subscription(pg, &key, error) || !folder_remove(directory, error) ||
        !topology_set_mark(site->database.state, MARK_KNOWN, name, false, error))
        return fail_within(error, "cannot delete what subscription %s has left", name);
    log_info("subscription_retired", site->node->name,
             "deleted the queue and the progress of subscription %s", name);
    struct error fault;
    if (!foreign_keys_settle(pg, key.cluster, site->node->name, &fault))
        log_warning("subscription_retired", site->node->name, "%s", fault.text);
    return true;
}

/* Until the restart, the subscription is still in the node's configuration. */
bool retirement_perform(const struct site *site, struct error *error)
{
    struct state *state = site->database.state;
    g_autoptr(GPtrArray) marks = state_names(state, MARK_RETIRED, error);
    for (unsigned index = 0; marks != NULL && index < marks->len; index++) {
        const char *name = (const char *)marks->pdata[index] + strlen(MARK_RETIRED);
        if (!is_in_use(site, name) && !(retirement_retire(site, name, error) &&
                                        topology_set_mark(state, MARK_RETIRED, name, false, error)))
            return false;
    }
    return marks != NULL;
}
