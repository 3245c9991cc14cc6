#include "ctl/setup/overlap.h"

struct claimant {
    const struct tributary *tributary;
    const struct source_table *source;
};

struct overlap {
    struct inspection *inspection;
    const struct inspected_site *at;
    GHashTable *writers; /* By the label of a table here, a GArray of struct claimant. */
    GHashTable *contested;
};

/* Each pair of subscriptions is reported once. */
static void claim(struct overlap *overlap, struct claimant ours, GHashTable *reported)
{
    g_autofree char *label = qualified_name_text(destination_of(ours.source)->name);
    GArray *claimants = g_hash_table_lookup(overlap->writers, label);
    if (claimants == NULL) {
        claimants = g_array_new(FALSE, FALSE, sizeof ours);
        g_hash_table_insert(overlap->writers, g_strdup(label), claimants);
    }
    for (unsigned index = 0; index < claimants->len; index++) {
        struct claimant theirs = g_array_index(claimants, struct claimant, index);
        if (destinations_can_share(destination_of(ours.source), destination_of(theirs.source)))
            continue;
        g_hash_table_add(overlap->contested, (void *)ours.source);
        g_hash_table_add(overlap->contested, (void *)theirs.source);
        if (!g_hash_table_add(reported, (void *)theirs.tributary))
            return;
        bool same = theirs.tributary == ours.tributary;
        inspection_add(
            overlap->inspection, FINDING_PROBLEM, overlap->at,
            "%s %s and %s would both write %s, and a table can have only one, unless each "
            "has a `filter` of its own and `shared = yes`; exclude all the tables that "
            "they share from one of them",
            same ? "tables" : "subscriptions",
            same ? theirs.source->label : theirs.tributary->subscription->name,
            same ? ours.source->label : ours.tributary->subscription->name, label);
        return;
    }
    g_array_append_val(claimants, ours);
}

static void claim_tables(struct overlap *overlap, const struct tributary *tributary)
{
    g_autoptr(GHashTable) reported = g_hash_table_new(NULL, NULL);
    for (unsigned index = 0; index < tributary->inventory->tables->len; index++) {
        const struct source_table *source = tributary->inventory->tables->pdata[index];
        if (source->projection != NULL && destination_of(source)->kind != DESTINATION_PROCEDURE)
            claim(overlap, (struct claimant){tributary, source}, reported);
    }
}

/* No change is sent to the node where it began, whatever table it has reached by then. */
static void inspect_echoes(const struct overlap *overlap,
                           const struct subscription_config *subscription)
{
    const struct inventory *inventory = g_hash_table_lookup(overlap->at->inventories, subscription);
    for (unsigned index = 0; inventory != NULL && index < inventory->tables->len; index++) {
        const struct source_table *source = inventory->tables->pdata[index];
        const GArray *claimants = g_hash_table_lookup(overlap->writers, source->label);
        if (claimants == NULL || source->projection == NULL)
            continue;
        struct claimant first = g_array_index(claimants, struct claimant, 0);
        const struct node_config *origin = first.tributary->subscription->source;
        g_autofree char *label = qualified_name_text(destination_of(source)->name);
        if (subscription_has_target(subscription, origin) &&
            strcmp(label, first.source->label) != 0)
            inspection_add(overlap->inspection, FINDING_PROBLEM, overlap->at,
                           "subscription %s would not pass on what subscription %s writes to %s, "
                           "since nothing is sent back to node %s; have it take %s there instead",
                           subscription->name, first.tributary->subscription->name, source->label,
                           origin->name, first.source->label);
    }
}

GHashTable *overlap_inspect(struct inspection *inspection, const struct inspected_site *at,
                            const GArray *tributaries)
{
    g_autoptr(GHashTable) writers =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref);
    struct overlap overlap = {inspection, at, writers, g_hash_table_new(NULL, NULL)};
    const GPtrArray *subscriptions = at->site->config->subscriptions;
    for (unsigned index = 0; index < tributaries->len; index++)
        claim_tables(&overlap, &g_array_index(tributaries, struct tributary, index));
    for (unsigned index = 0; index < subscriptions->len; index++)
        inspect_echoes(&overlap, subscriptions->pdata[index]);
    return overlap.contested;
}
