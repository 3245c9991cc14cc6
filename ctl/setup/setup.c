#include "ctl/setup/setup.h"

#include "capture/snapshot/identity.h"
#include "dataplane/base/clock.h"
#include "store/control/schema.h"

/* The pause lets through whatever queued up behind the attempt. */
enum {
    LOCK_ATTEMPTS = 5
};
#define LOCK_PAUSE (500 * MILLISECOND)

char *setup_slot_sql(struct site *site, struct pg *pg, struct error *error)
{
    site_name_slot(site, pg);
    return pg_value(
        pg,
        "SELECT format('SELECT pg_create_physical_replication_slot(%L, true);', $1::text)"
        " WHERE NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1)",
        PG_ARGUMENTS(site->plan.slot), error);
}

static bool set_identities(const struct inspected_site *at, const struct inventory *inventory,
                           struct error *error)
{
    const struct database *database = &at->site->database;
    for (int attempt = 1;; attempt++) {
        if (identity_ensure(at->pg, database->state, inventory, database->node, error))
            return true;
        if (attempt == LOCK_ATTEMPTS || error->kind != ERROR_UNAVAILABLE ||
            !halt_pause(database->halt, LOCK_PAUSE))
            return false;
    }
}

/* The slot comes last: it is the one change that costs something if set-up fails and is given up.
 */
static bool set_up_source(const struct inspected_site *at, struct error *error)
{
    g_autoptr(GList) inventories = g_hash_table_get_values(at->inventories);
    for (const GList *item = inventories; item != NULL; item = item->next) {
        if (!set_identities(at, item->data, error))
            return false;
    }
    g_autofree char *sql = setup_slot_sql(at->site, at->pg, error);
    return sql != NULL && (sql[0] == '\0' || pg_run(at->pg, sql, NULL, error));
}

static bool set_up_target(const struct inspected_site *at, struct error *error)
{
    bool exists = false;
    g_autofree char *sql = control_schema_sql(pg_identity(at->pg)->user);
    return control_schema_exists(at->pg, &exists, error) &&
           (exists || pg_run(at->pg, sql, NULL, error));
}

static bool set_up_role(const struct inspection *inspection, enum role role, struct error *error)
{
    for (unsigned index = 0; index < inspection->sites->len; index++) {
        const struct inspected_site *at = inspection->sites->pdata[index];
        if ((config_roles(at->site->config, at->site->node) & role) != 0 &&
            !(role == ROLE_SOURCE ? set_up_source(at, error) : set_up_target(at, error)))
            return fail_within(error, "cannot set up node %s", at->site->node->name);
    }
    return true;
}

bool setup_perform(const struct inspection *inspection, struct error *error)
{
    if (!set_up_role(inspection, ROLE_TARGET, error) ||
        !set_up_role(inspection, ROLE_SOURCE, error))
        return false;
    for (unsigned index = 0; index < inspection->sites->len; index++) {
        const struct inspected_site *at = inspection->sites->pdata[index];
        if (!site_approve(at->site, at->pg, error))
            return false;
    }
    return true;
}

static bool remember_inventory(struct state *state, const struct inventory *inventory,
                               struct error *error)
{
    for (unsigned index = 0; index < inventory->tables->len; index++) {
        const struct source_table *source = inventory->tables->pdata[index];
        if (!source->identity_usable && !identity_remember(state, source, error))
            return false;
    }
    return true;
}

bool setup_remember(const struct inspection *inspection, struct error *error)
{
    for (unsigned index = 0; index < inspection->sites->len; index++) {
        const struct inspected_site *at = inspection->sites->pdata[index];
        g_autoptr(GList) inventories = g_hash_table_get_values(at->inventories);
        for (const GList *item = inventories; item != NULL; item = item->next) {
            if (!remember_inventory(at->site->database.state, item->data, error))
                return false;
        }
    }
    return true;
}
