#include "apply/schema/binding.h"
#include "apply/schema/conversion.h"
#include "apply/session.h"
#include "ctl/procedure/table_life.h"
#include "ctl/setup/inspection.h"
#include "ctl/setup/occupied.h"
#include "ctl/setup/side_effects.h"
#include "store/control/schema.h"
#include "store/control/tables.h"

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
    g_autofree char *grant = inspection_grant_to_create(at, error);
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
    g_autoptr(PGresult) rows = has_schema ? tables_read(at->pg, &key, error) : NULL;
    if (has_schema && rows == NULL)
        return NULL;
    GHashTable *copied = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int row = 0; row < PQntuples(rows); row++) {
        if (table_contents_parse(PQgetvalue(rows, row, STORED_CONTENTS)) == CONTENTS_OURS)
            g_hash_table_add(copied, g_strdup(PQgetvalue(rows, row, STORED_NAME)));
    }
    return copied;
}

/* A subscription to the target, whose source was inspected too. */
struct feed {
    const struct subscription_config *subscription;
    const struct inspected_site *source;
    const struct inventory *inventory;
};

struct target {
    struct inspection *inspection;
    struct inspected_site *at;
    bool has_schema;
    GHashTable *contested; /* The labels of the tables that two feeds cover. */
    GHashTable *refusals;  /* Those reported of other writers, less the table's name. */
    struct occupied *occupied;
};

static GArray *list_feeds(const struct inspection *inspection, const struct inspected_site *at)
{
    GArray *feeds = g_array_new(FALSE, FALSE, sizeof(struct feed));
    const GPtrArray *subscriptions = at->site->config->subscriptions;
    for (unsigned index = 0; index < subscriptions->len; index++) {
        for (unsigned place = 0; place < inspection->sites->len; place++) {
            struct feed feed = {subscriptions->pdata[index], inspection->sites->pdata[place], NULL};
            feed.inventory = g_hash_table_lookup(feed.source->inventories, feed.subscription);
            if (feed.inventory != NULL && feed.source->pg != NULL &&
                subscription_has_target(feed.subscription, at->site->node))
                g_array_append_val(feeds, feed);
        }
    }
    return feeds;
}

/* Clones share a system identifier and their OIDs, but not the moment that they started. */
static bool require_apart(const struct inspected_site *at, const GArray *feeds, struct error *error)
{
    static const char sql[] =
        "SELECT extract(epoch FROM pg_postmaster_start_time()) || current_database()";
    for (unsigned index = 0; index < feeds->len; index++) {
        const struct inspected_site *source = g_array_index(feeds, struct feed, index).source;
        g_autofree char *ours = pg_value(at->pg, sql, NULL, error);
        g_autofree char *theirs = ours != NULL ? pg_value(source->pg, sql, NULL, error) : NULL;
        if (theirs == NULL)
            return false;
        if (strcmp(ours, theirs) == 0)
            return fail(
                error, ERROR_OPERATOR,
                "its `database` is the same one as that of its source, node %s; point it at "
                "the database that is to hold the copy",
                source->site->node->name);
    }
    return true;
}

/* `writers` has the name of the first subscription to cover each label. */
static void inspect_overlap(struct target *target, const struct feed *feed, GHashTable *writers)
{
    g_autoptr(GHashTable) reported = g_hash_table_new(NULL, NULL);
    for (unsigned index = 0; index < feed->inventory->tables->len; index++) {
        const struct source_table *source = feed->inventory->tables->pdata[index];
        char *other = g_hash_table_lookup(writers, source->label);
        if (other == NULL) {
            g_hash_table_insert(writers, source->label, feed->subscription->name);
            continue;
        }
        g_hash_table_add(target->contested, source->label);
        if (g_hash_table_add(reported, other))
            inspection_add(target->inspection, FINDING_PROBLEM, target->at,
                           "subscriptions %s and %s would both write %s, and a table can have only "
                           "one; exclude all the tables that they share from one of them",
                           other, feed->subscription->name, source->label);
    }
}

/* False only if the target is away. */
static bool inspect_table(struct target *target, const struct feed *feed,
                          const struct source_table *source, bool copied, struct error *error)
{
    struct pg *pg = target->at->pg;
    const struct progress_key key = {target->at->site->config->cluster, feed->subscription->name};
    g_autoptr(binding_handle) binding = NULL;
    if (target->has_schema && !tables_require_sole_writer(pg, &key, source->label, error)) {
        size_t name = g_str_has_prefix(error->text, source->label) ? strlen(source->label) : 0;
        if (!g_hash_table_add(target->refusals, g_strdup(error->text + name)))
            return true;
    } else if (binding_new(pg, source->table, &binding, error) == FIT_GOOD &&
               (copied || occupied_examine(target->occupied, binding, error))) {
        return true;
    }
    if (error->kind == ERROR_UNAVAILABLE)
        return false;
    inspection_add(target->inspection, FINDING_PROBLEM, target->at, "%s", error->text);
    return true;
}

static bool inspect_feed(struct target *target, const struct feed *feed, struct error *error)
{
    g_autofree char *warning = NULL;
    if (!conversion_check(target->at->pg, pg_identity(feed->source->pg)->encoding, &warning, error))
        return false;
    if (warning != NULL)
        inspection_add(target->inspection, FINDING_WARNING, target->at, "%s", warning);
    g_autoptr(GHashTable) copied =
        copied_tables(target->at, feed->subscription, target->has_schema, error);
    if (copied == NULL)
        return false;
    for (unsigned index = 0; index < feed->inventory->tables->len; index++) {
        const struct source_table *source = feed->inventory->tables->pdata[index];
        if (!g_hash_table_contains(target->contested, source->label) &&
            !inspect_table(target, feed, source, g_hash_table_contains(copied, source->label),
                           error))
            return false;
    }
    occupied_compare(target->occupied, feed->source->pg, feed->inventory);
    return true;
}

static bool inspect_feeds(struct inspection *inspection, struct inspected_site *at,
                          const GArray *feeds, bool has_schema, struct error *error)
{
    g_autoptr(GHashTable) writers = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) contested = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) refusals = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(occupied_handle) occupied = occupied_new(at);
    struct target target = {inspection, at, has_schema, contested, refusals, occupied};
    for (unsigned index = 0; index < feeds->len; index++)
        inspect_overlap(&target, &g_array_index(feeds, struct feed, index), writers);
    for (unsigned index = 0; index < feeds->len; index++) {
        if (!inspect_feed(&target, &g_array_index(feeds, struct feed, index), error))
            return false;
    }
    return occupied_report(occupied, inspection, error);
}

bool inspect_target(struct inspection *inspection, struct inspected_site *at, struct error *error)
{
    g_autoptr(GArray) feeds = list_feeds(inspection, at);
    g_autofree char *standby = pg_value(at->pg, "SELECT pg_is_in_recovery()", NULL, error);
    if (standby == NULL)
        return false;
    if (standby[0] == 't')
        return fail(
            error, ERROR_OPERATOR,
            "the target is a standby, which takes no writes; point `database` at a primary");
    bool has_schema = false;
    if (!require_apart(at, feeds, error) || !side_effects_on_target(inspection, at, error) ||
        !inspect_control_schema(inspection, at, &has_schema, error))
        return false;
    if (!session_become_replica(at->pg, error)) {
        if (error->kind == ERROR_UNAVAILABLE)
            return false;
        inspection_add(inspection, FINDING_PROBLEM, at, "%s", error->text);
    }
    return inspect_feeds(inspection, at, feeds, has_schema, error);
}
