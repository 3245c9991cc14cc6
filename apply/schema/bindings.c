#include "apply/schema/bindings.h"

#include "apply/session.h"

struct bindings {
    struct pg *pg;
    GHashTable *by_fingerprint;
};

struct bindings *bindings_new(struct pg *pg)
{
    struct bindings *bindings = g_new(struct bindings, 1);
    *bindings = (struct bindings){
        pg, g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, binding_free)};
    return bindings;
}

void bindings_free(struct bindings *bindings)
{
    g_hash_table_unref(bindings->by_fingerprint);
    g_free(bindings);
}

/* Binding needs the narrow search path, which a transaction may have widened for the users' checks.
 */
const struct binding *bindings_find(struct bindings *bindings, struct table *table,
                                    struct error *error)
{
    struct binding *binding = g_hash_table_lookup(bindings->by_fingerprint, &table->fingerprint);
    if (binding != NULL)
        return binding;
    if (!session_use_narrow_path(bindings->pg, error))
        return NULL;
    enum fit fit = binding_new(bindings->pg, table, true, &binding, error);
    if (fit == FIT_GOOD)
        g_hash_table_insert(bindings->by_fingerprint, &binding->table->fingerprint, binding);
    return fit != FIT_UNKNOWN && session_use_own_path(bindings->pg, true, error) ? binding : NULL;
}
