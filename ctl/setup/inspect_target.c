#include "apply/schema/binding.h"
#include "apply/session.h"
#include "ctl/procedure/table_life.h"
#include "ctl/setup/inspection.h"
#include "store/control/progress.h"
#include "store/control/schema.h"

static bool inspect_control_schema(struct inspection *inspection, struct inspected_site *at,
                                   bool *exists, struct error *error)
{
    if (!control_schema_exists(at->pg, exists, error))
        return false;
    if (*exists)
        return true;
    const struct pg_identity *identity = pg_identity(at->pg);
    inspection_add(inspection, FINDING_CHANGE, at,
                   "create the schema tailrace, for progress and exceptions")
        ->sql = control_schema_sql(identity->user);
    g_autofree char *grant =
        pg_value(at->pg,
                 "SELECT format('GRANT CREATE ON DATABASE %I TO %I', current_database(), current_user)"
                 " WHERE NOT has_database_privilege(current_database(), 'CREATE')",
                 NULL, error);
    if (grant != NULL && grant[0] != '\0')
        inspection_add(inspection, FINDING_PROBLEM, at,
                       "role %s lacks the privilege to create the schema tailrace; run %s, or have "
                       "a superuser run what `tailrace setup --sql` prints",
                       identity->user, grant);
    return grant != NULL;
}

/* The tables that hold a copy of ours, and so need not be empty. */
static GHashTable *copied_tables(struct inspected_site *at,
                                 const struct subscription_config *subscription, bool has_schema,
                                 struct error *error)
{
    const struct progress_key key = {at->site->config->cluster, subscription->name};
    g_autoptr(PGresult) rows = has_schema ? progress_tables(at->pg, &key, error) : NULL;
    if (has_schema && rows == NULL)
        return NULL;
    GHashTable *copied = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int row = 0; row < PQntuples(rows); row++) {
        enum table_state state = table_state_parse(PQgetvalue(rows, row, 1));
        state = table_step(state, TABLE_LISTED).state;
        if ((table_step(state, TABLE_CHOSEN).requests & TABLE_REQUIRE_EMPTY) == 0)
            g_hash_table_add(copied, g_strdup(PQgetvalue(rows, row, 0)));
    }
    return copied;
}

static bool inspect_tables(struct inspection *inspection, struct inspected_site *at,
                           const struct inventory *inventory, GHashTable *copied,
                           struct error *error)
{
    for (unsigned index = 0; index < inventory->tables->len; index++) {
        const struct source_table *source = inventory->tables->pdata[index];
        g_autoptr(binding_handle) binding = NULL;
        if (binding_new(at->pg, source->table, &binding, error) == FIT_GOOD &&
            (g_hash_table_contains(copied, source->label) ||
             binding_require_empty(at->pg, binding, error)))
            continue;
        if (error->kind == ERROR_UNAVAILABLE)
            return false;
        inspection_add(inspection, FINDING_PROBLEM, at, "%s", error->text);
    }
    return true;
}

/* Clones share a system identifier and their OIDs, but not the moment that they started. */
static bool inspect_apart(struct inspection *inspection, struct inspected_site *at,
                          const struct inspected_site *source, struct error *error)
{
    static const char sql[] =
        "SELECT extract(epoch FROM pg_postmaster_start_time()) || current_database()";
    g_autofree char *ours = pg_value(at->pg, sql, NULL, error);
    g_autofree char *theirs = ours != NULL ? pg_value(source->pg, sql, NULL, error) : NULL;
    if (theirs != NULL && strcmp(ours, theirs) == 0)
        inspection_add(inspection, FINDING_PROBLEM, at,
                       "its `database` is the same one as that of its source, node %s; point it at "
                       "the database that is to hold the copy",
                       source->site->node->name);
    return theirs != NULL;
}

static bool inspect_subscription(struct inspection *inspection, struct inspected_site *at,
                                 const struct subscription_config *subscription, bool has_schema,
                                 struct error *error)
{
    for (unsigned index = 0; index < inspection->sites->len; index++) {
        const struct inspected_site *source = inspection->sites->pdata[index];
        const struct inventory *inventory = g_hash_table_lookup(source->inventories, subscription);
        if (inventory == NULL || source->pg == NULL)
            continue;
        g_autoptr(GHashTable) copied = copied_tables(at, subscription, has_schema, error);
        return copied != NULL && inspect_apart(inspection, at, source, error) &&
               inspect_tables(inspection, at, inventory, copied, error);
    }
    return true;
}

bool inspect_target(struct inspection *inspection, struct inspected_site *at, struct error *error)
{
    g_autofree char *standby = pg_value(at->pg, "SELECT pg_is_in_recovery()", NULL, error);
    if (standby == NULL)
        return false;
    if (standby[0] == 't')
        return fail(error, ERROR_OPERATOR,
                    "the target is a standby, which takes no writes; point `database` at a primary");
    bool has_schema = false;
    if (!inspect_control_schema(inspection, at, &has_schema, error))
        return false;
    if (!session_become_replica(at->pg, error)) {
        if (error->kind == ERROR_UNAVAILABLE)
            return false;
        inspection_add(inspection, FINDING_PROBLEM, at, "%s", error->text);
    }
    const GPtrArray *subscriptions = at->site->config->subscriptions;
    for (unsigned index = 0; index < subscriptions->len; index++) {
        if (subscription_has_target(subscriptions->pdata[index], at->site->node) &&
            !inspect_subscription(inspection, at, subscriptions->pdata[index], has_schema, error))
            return false;
    }
    return true;
}
