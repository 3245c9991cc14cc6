#include "capture/codec/live_catalog.h"
#include "capture/requirements.h"
#include "capture/snapshot/identity.h"
#include "ctl/setup/inspection.h"
#include "ctl/setup/setup.h"

static bool inspect_server(struct inspection *inspection, struct inspected_site *at,
                           struct error *error)
{
    g_autoptr(GPtrArray) problems = g_ptr_array_new_with_free_func(g_free);
    if (!capture_check_requirements(at->pg, problems, error))
        return false;
    for (unsigned index = 0; index < problems->len; index++)
        inspection_add(inspection, FINDING_PROBLEM, at, "%s", (const char *)problems->pdata[index]);

    g_autofree char *slot_sql = setup_slot_sql(at->site, at->pg, error);
    g_autofree char *bound =
        slot_sql != NULL ? pg_value(at->pg, "SHOW max_slot_wal_keep_size", NULL, error) : NULL;
    if (bound == NULL)
        return false;
    if (slot_sql[0] != '\0')
        inspection_add(inspection, FINDING_CHANGE, at,
                       "create the replication slot %s, which keeps the WAL until it is captured",
                       at->site->plan.slot)
            ->sql = g_steal_pointer(&slot_sql);
    if (strcmp(bound, "-1") == 0)
        inspection_add(
            inspection, FINDING_WARNING, at,
            "while Tailrace is stopped, its slot keeps WAL without limit; to bound that, "
            "run ALTER SYSTEM SET max_slot_wal_keep_size = '50GB' (or what the disk can "
            "spare) and SELECT pg_reload_conf()");
    return true;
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
    inspection_add(
        inspection, FINDING_CHANGE, at,
        "give %s a replica identity (%s), so that its updates and deletes can be followed",
        source->label,
        source->has_primary_key          ? "its primary key"
        : source->identity_index != NULL ? source->identity_index
                                         : "FULL: whole old rows go into the WAL")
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
        inspection_add(inspection, FINDING_WARNING, at,
                       "`%s` in `%s` of subscription %s matches no table yet%s", pattern, key,
                       subscription->name,
                       strcmp(lower, pattern) != 0 ? "; a name with capitals needs double quotes"
                                                   : "");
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

static bool inspect_subscription(struct inspection *inspection, struct inspected_site *at,
                                 const struct subscription_config *subscription, GHashTable *seen,
                                 struct error *error)
{
    struct inventory *inventory = inventory_take(at->pg, subscription->selection, error);
    if (inventory == NULL)
        return false;
    g_hash_table_insert(at->inventories, (void *)subscription, inventory);
    struct live_catalog *catalog = live_catalog_new(at->pg);
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (unsigned index = 0; index < inventory->tables->len; index++) {
        const struct source_table *source = inventory->tables->pdata[index];
        g_ptr_array_add(tables, source->table);
        if (!g_hash_table_add(seen, source->label))
            continue;
        inspect_access(inspection, at, source);
        inspect_types(inspection, at, source, catalog);
    }
    live_catalog_free(catalog);
    for (unsigned index = 0; index < inventory->left_out->len; index++)
        inspection_add(inspection, FINDING_WARNING, at, "%s",
                       (const char *)inventory->left_out->pdata[index]);
    g_autoptr(GPtrArray) unmatched = selection_unmatched(subscription->selection, tables);
    warn_unmatched(inspection, at, subscription, "tables", unmatched);
    return inspect_exclusions(inspection, at, subscription, error);
}

bool inspect_source(struct inspection *inspection, struct inspected_site *at, struct error *error)
{
    if (!inspect_server(inspection, at, error))
        return false;
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    const GPtrArray *subscriptions = at->site->config->subscriptions;
    for (unsigned index = 0; index < subscriptions->len; index++) {
        const struct subscription_config *subscription = subscriptions->pdata[index];
        if (subscription->source == at->site->node &&
            !inspect_subscription(inspection, at, subscription, seen, error))
            return false;
    }
    return true;
}
