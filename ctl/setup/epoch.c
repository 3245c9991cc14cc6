#include "ctl/setup/epoch.h"

#include "store/control/progress.h"
#include "store/mirror/tenure.h"

#define FIX_ONE_INSTANCE                                                                         \
    "put its [mirror] back in the configuration, or if no other instance will ever run, delete " \
    "%s/" TENURE_FILE

/* The site's own plan is set-up's to write, on another thread. */
static bool read_latest(const struct site *site, struct pg *pg, uint32_t *latest,
                        struct error *error)
{
    struct site namer = {.config = site->config, .node = site->node};
    site_name_slot(&namer, pg);
    g_autofree char *family = log_plan_family(&namer.plan);
    g_autofree char *slot = pg_value(
        pg,
        "SELECT max(slot_name::text COLLATE \"C\") FROM pg_replication_slots WHERE slot_name ~ $1",
        PG_ARGUMENTS(family), error);
    if (slot == NULL || !progress_latest_instance(pg, site->config->cluster, latest, error))
        return false;
    *latest = MAX(*latest, log_plan_epoch_of(slot));
    return true;
}

uint32_t site_latest_epoch(const struct site *site)
{
    struct error ignored;
    uint32_t latest = 0;
    g_autoptr(pg_handle) pg = pg_connect(&site->database, PG_MODE_SQL, "check", &ignored);
    return pg != NULL && read_latest(site, pg, &latest, &ignored) ? latest : 0;
}

static bool admit(struct pg *pg, const void *context, struct error *error)
{
    const struct site *site = context;
    uint32_t latest = 0;
    if (!read_latest(site, pg, &latest, error))
        return false;
    return latest <= site->database.epoch ||
           database_fail_succeeded(&site->database, latest, error);
}

void site_enter_epoch(struct site *site, uint32_t epoch)
{
    site->database.epoch = epoch;
    site->database.admit = admit;
    log_plan_enter(&site->plan, epoch);
}

bool site_keep_epoch(struct site *site, struct error *error)
{
    struct tenure tenure;
    if (!tenure_load(site->database.state, &tenure, error))
        return false;
    if (tenure.is_active)
        site_enter_epoch(site, tenure.epoch);
    return tenure.is_active || tenure.epoch == 0 ||
           fail(error, ERROR_OPERATOR,
                "the data_dir of node %s is a mirror's copy, and another instance may be "
                "active; " FIX_ONE_INSTANCE,
                site->node->name, site->node->data_dir);
}

bool site_require_no_successor(const struct site *site, struct error *error)
{
    return node_has_mirrors(site->node) || atomic_load(&site->successor) == 0 ||
           fail(error, ERROR_OPERATOR,
                "a former mirror has taken over as node %s; " FIX_ONE_INSTANCE, site->node->name,
                site->node->data_dir);
}
