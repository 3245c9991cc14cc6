#include "apply/schema/rules.h"
#include "capture/codec/live_catalog.h"
#include "capture/requirements.h"
#include "capture/snapshot/definitions.h"
#include "capture/snapshot/identity.h"
#include "capture/snapshot/mapped.h"
#include "ctl/setup/choice.h"
#include "ctl/setup/inspect_publications.h"
#include "ctl/setup/setup.h"
#include "ctl/setup/side_effects.h"
#include "ctl/setup/wal_limit.h"

static bool inspect_server(struct inspection *inspection, struct inspected_site *at,
                           struct error *error)
{
    g_autoptr(GPtrArray) problems = g_ptr_array_new_with_free_func(g_free);
    if (!capture_check_requirements(at->pg, &at->site->plan, problems, error))
        return false;
    for (unsigned index = 0; index < problems->len; index++)
        inspection_add(inspection, FINDING_PROBLEM, at, "%s", (const char *)problems->pdata[index]);
    return true;
}

static bool inspect_slot(struct inspection *inspection, struct inspected_site *at,
                         struct error *error)
{
    g_autofree char *sql = setup_slot_sql(&at->site->plan, at->pg, error);
    if (sql != NULL && sql[0] != '\0')
        inspection_add(inspection, FINDING_CHANGE, at,
                       "create the replication slot %s, which keeps the WAL until it is captured",
                       at->site->plan.slot)
            ->sql = g_strdup(sql);
    return sql != NULL;
}

static void inspect_access(struct inspection *inspection, struct inspected_site *at,
                           const struct source_table *source)
{
    const char *user = pg_identity(at->pg)->user;
    if (!source->readable)
        inspection_add(inspection, FINDING_PROBLEM, at,
                       "role %s lacks the privilege to read %s for its load; GRANT USAGE on its "
                       "schema, and GRANT SELECT ON %s TO %s",
                       user, source->label, source->label, user);
    if (source->under_row_security)
        inspection_add(inspection, FINDING_PROBLEM, at,
                       "row-level security on %s would hide rows from the load; run ALTER ROLE %s "
                       "BYPASSRLS",
                       source->label, user);
    if (source->identity_usable)
        return;
    char *sql = identity_sql(source);
    const char *identity = source->needs_full_identity ? "FULL, since its whole old rows are needed"
                           : source->has_primary_key   ? "its primary key"
                           : source->identity_index != NULL
                               ? source->identity_index
                               : "FULL: whole old rows go into the WAL";
    inspection_add(
        inspection, FINDING_CHANGE, at,
        "give %s a replica identity (%s), so that its updates and deletes can be followed",
        source->label, identity)
        ->sql = sql;
    if (!source->owned)
        inspection_add(inspection, FINDING_PROBLEM, at,
                       "role %s lacks the privilege to alter %s; have its owner run %s", user,
                       source->label, sql);
}

static void inspect_types(struct inspection *inspection, struct inspected_site *at,
                          const struct source_table *source, struct live_catalog *catalog)
{
    const struct table_shape *shape = &source->table->shape;
    for (size_t index = 0; index < shape->column_count; index++) {
        struct error error;
        if (!live_catalog_decodes(catalog, source->column_types[index], &error))
            inspection_add(inspection, FINDING_PROBLEM, at,
                           "column \"%s\" of %s cannot be captured: %s", shape->columns[index].name,
                           source->label, error.text);
    }
}

static void warn_unmatched(struct inspection *inspection, struct inspected_site *at,
                           const struct subscription_config *subscription, const char *key,
                           const GPtrArray *patterns)
{
    for (unsigned index = 0; index < patterns->len; index++) {
        const char *pattern = patterns->pdata[index];
        g_autofree char *lower = g_ascii_strdown(pattern, -1);
        inspection_add(
            inspection, FINDING_WARNING, at, "`%s` in `%s` of %s %s matches no table yet%s",
            pattern, key, subscription_noun(subscription), subscription->name,
            strcmp(lower, pattern) != 0 ? "; a name with capitals needs double quotes" : "");
    }
}

/* The inventory will not do here: it lacks just the tables that were excluded. */
static bool inspect_exclusions(struct inspection *inspection, struct inspected_site *at,
                               const struct subscription_config *subscription, struct error *error)
{
    g_autoptr(PGresult) names =
        pg_query(at->pg,
                 "SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace"
                 " WHERE relkind IN ('r', 'p', 'f') AND nspname !~ '^(pg_|information_schema$)'",
                 NULL, error);
    if (names == NULL)
        return false;
    g_autoptr(GPtrArray) tables = g_ptr_array_new_with_free_func(table_release);
    for (int row = 0; row < PQntuples(names); row++) {
        struct qualified_name name = {PQgetvalue(names, row, 0), PQgetvalue(names, row, 1)};
        g_ptr_array_add(tables, table_new(&(struct table_shape){.name = name}));
    }
    g_autoptr(GPtrArray) unmatched =
        selection_unmatched_exclusions(subscription->selection, tables);
    warn_unmatched(inspection, at, subscription, "exclude", unmatched);
    return true;
}

/* One that names its tables outright, and has lost them to an earlier one, is surely a mistake. */
static void inspect_idle_mapping(struct inspection *inspection, struct inspected_site *at,
                                 const struct subscription_config *subscription,
                                 const struct mapping *mapping, const GPtrArray *tables)
{
    const char *title = selection_text(mapping->tables);
    bool is_hidden = false;
    for (unsigned index = 0; index < tables->len; index++)
        is_hidden |= selection_matches(mapping->tables,
                                       &((const struct table *)tables->pdata[index])->shape);
    inspection_add(inspection,
                   is_hidden && strpbrk(title, "*?") == NULL ? FINDING_PROBLEM : FINDING_WARNING,
                   at, "[table %s] of %s %s holds for no table%s", title,
                   subscription_noun(subscription), subscription->name,
                   is_hidden ? ", since one above it matches first; move it up"
                             : " yet; it must match one of the `tables` there");
}

static void inspect_idle_mappings(struct inspection *inspection, struct inspected_site *at,
                                  const struct subscription_config *subscription,
                                  const GPtrArray *tables)
{
    g_autoptr(GHashTable) used = g_hash_table_new(NULL, NULL);
    for (unsigned index = 0; index < tables->len; index++)
        g_hash_table_add(
            used, (void *)mappings_find(&subscription->mappings,
                                        &((const struct table *)tables->pdata[index])->shape));
    for (unsigned index = 0; index < subscription->mappings.all->len; index++) {
        const struct mapping *mapping = subscription->mappings.all->pdata[index];
        if (!g_hash_table_contains(used, mapping))
            inspect_idle_mapping(inspection, at, subscription, mapping, tables);
    }
}

static void inspect_mode(struct inspection *inspection, struct inspected_site *at,
                         const struct subscription_config *subscription,
                         const struct inventory *inventory)
{
    if (subscription->stripes > 1 && (at->site->approved & ROLE_TARGET) == 0)
        inspection_add(inspection, FINDING_CHANGE, at,
                       "have the sequences of subscription %s step by %u on every node that "
                       "writes, so that each takes other numbers; they stay so after `remove`",
                       subscription->name, subscription->stripes);
    g_autofree char *oids = source_tables_oids(inventory->tables);
    struct error fault;
    if (subscription->policy.mode == MODE_PEERS && !rules_require_immediate(at->pg, oids, &fault))
        inspection_add(inspection, FINDING_PROBLEM, at, "%s", fault.text);
}

static bool inspect_subscription(struct inspection *inspection, struct inspected_site *at,
                                 const struct subscription_config *subscription,
                                 struct error *error)
{
    struct inventory *inventory = inventory_take(at->pg, subscription->selection, error);
    if (inventory == NULL)
        return false;
    g_hash_table_insert(at->inventories, (void *)subscription, inventory);
    if (!definitions_add(at->pg, inventory, false, error) ||
        !inventory_map(at->pg, inventory, &subscription->mappings, error))
        return false;
    if (subscription->lead != NULL)
        return true; /* Its tables may be still to come. */
    inspect_mode(inspection, at, subscription, inventory);
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (unsigned index = 0; index < inventory->tables->len; index++)
        g_ptr_array_add(tables, ((struct source_table *)inventory->tables->pdata[index])->table);
    for (unsigned index = 0; index < inventory->left_out->len; index++)
        inspection_add(inspection, FINDING_WARNING, at, "%s",
                       (const char *)inventory->left_out->pdata[index]);
    g_autoptr(GPtrArray) unmatched = selection_unmatched(subscription->selection, tables);
    warn_unmatched(inspection, at, subscription, "tables", unmatched);
    inspect_idle_mappings(inspection, at, subscription, tables);
    return inspect_exclusions(inspection, at, subscription, error);
}

/* A publication may have changed the descriptors. */
static bool inspect_mappings(struct inspection *inspection, struct inspected_site *at, bool again,
                             struct error *error)
{
    g_autoptr(GPtrArray) subscriptions = config_captures(at->site->config, at->site->node);
    for (unsigned index = 0; index < subscriptions->len; index++) {
        const struct subscription_config *subscription = subscriptions->pdata[index];
        struct inventory *inventory = g_hash_table_lookup(at->inventories, subscription);
        if (inventory != NULL && again &&
            !inventory_map(at->pg, inventory, &subscription->mappings, error))
            return false;
        for (unsigned place = 0; inventory != NULL && place < inventory->tables->len; place++) {
            const struct source_table *source = inventory->tables->pdata[place];
            if (source->fault != NULL)
                inspection_add(inspection, FINDING_PROBLEM, at, "%s %s: %s",
                               subscription_noun(subscription), subscription->name, source->fault);
        }
    }
    return true;
}

/* The changes are listed in an order that a DBA can follow: a table gets its identity before it is
 * published, and a logical slot cannot decode what was written before its publication. */
static bool inspect_tables(struct inspection *inspection, struct inspected_site *at,
                           struct error *error)
{
    bool decodes_wal = at->site->plan.source != LOG_SOURCE_PGOUTPUT;
    g_autoptr(GPtrArray) tables = inspected_tables(at);
    struct live_catalog *catalog = live_catalog_new(at->pg);
    for (unsigned index = 0; index < tables->len; index++) {
        inspect_access(inspection, at, tables->pdata[index]);
        if (decodes_wal)
            inspect_types(inspection, at, tables->pdata[index], catalog);
    }
    live_catalog_free(catalog);
    return (decodes_wal || inspect_pgoutput(inspection, at, tables, error)) &&
           inspect_mappings(inspection, at, !decodes_wal, error) &&
           inspect_slot(inspection, at, error) &&
           side_effects_on_source(inspection, at, tables, error);
}

bool inspect_source(struct inspection *inspection, struct inspected_site *at, struct error *error)
{
    g_autoptr(GPtrArray) subscriptions = config_captures(at->site->config, at->site->node);
    for (unsigned index = 0; index < subscriptions->len; index++) {
        if (!inspect_subscription(inspection, at, subscriptions->pdata[index], error))
            return false;
    }
    if (!choice_settle(inspection, at, error))
        return false;
    inspect_publications(inspection, at);
    return inspect_server(inspection, at, error) && inspect_tables(inspection, at, error) &&
           inspect_standbys(inspection, at, true, error) &&
           wal_limit_inspect(inspection, at, error);
}
