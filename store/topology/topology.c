#include "store/topology/topology.h"

#include <inttypes.h>

#define DEFINITION_PREFIX "definition/"

static const char owner_name[] = "owner";
static const char incarnation_name[] = "incarnation";

/* The owner is stored as "ROLES CLUSTER NODE". */
bool topology_check_owner(struct state *state, const char *cluster, const char *node,
                          unsigned *approved, struct error *error)
{
    g_autofree char *stored = NULL;
    *approved = 0;
    if (!state_get_text(state, owner_name, &stored, error))
        return false;
    if (stored == NULL)
        return true;
    g_auto(GStrv) parts = g_strsplit(stored, " ", 3);
    if (strcmp(parts[1], cluster) != 0 || strcmp(parts[2], node) != 0)
        return fail(error, ERROR_OPERATOR,
                    "the data_dir %s belongs to node %s of cluster %s, not to node %s of cluster "
                    "%s; restore those names, or give this node a new, empty data_dir",
                    state_directory(state), parts[2], parts[1], node, cluster);
    *approved = (unsigned)g_ascii_strtoull(parts[0], NULL, 10);
    return true;
}

bool topology_approve(struct state *state, const char *cluster, const char *node, unsigned roles,
                      struct error *error)
{
    unsigned approved = 0;
    if (!topology_check_owner(state, cluster, node, &approved, error))
        return false;
    g_autofree char *owner = g_strdup_printf("%u %s %s", approved | roles, cluster, node);
    return state_put_text(state, owner_name, owner, error);
}

bool topology_source(struct state *state, const char *subscription, char **source,
                     struct error *error)
{
    g_autofree char *name = g_strconcat("source/", subscription, NULL);
    return state_get_text(state, name, source, error);
}

bool topology_set_source(struct state *state, const char *subscription, const char *source,
                         struct error *error)
{
    g_autofree char *name = g_strconcat("source/", subscription, NULL);
    return state_put_text(state, name, source, error);
}

bool topology_incarnation(struct state *state, uint64_t *incarnation, struct error *error)
{
    g_autofree char *stored = NULL;
    if (!state_get_text(state, incarnation_name, &stored, error))
        return false;
    if (stored != NULL) {
        *incarnation = g_ascii_strtoull(stored, NULL, 10);
        return true;
    }
    /* Positive as a bigint, and never 0. */
    *incarnation = (uint64_t)g_random_int() << 31 | g_random_int() | 1;
    stored = g_strdup_printf("%" PRIu64, *incarnation);
    return state_put_text(state, incarnation_name, stored, error);
}

/* A definition is stored as "GENERATION TEXT". */
bool topology_generation(struct state *state, const char *subscription, const char *definition,
                         uint64_t *generation, struct error *error)
{
    g_autofree char *name = g_strconcat(DEFINITION_PREFIX, subscription, NULL);
    g_autofree char *stored = NULL;
    if (!state_get_text(state, name, &stored, error))
        return false;
    char *rest = NULL;
    *generation = stored != NULL ? g_ascii_strtoull(stored, &rest, 10) : 0;
    if (rest != NULL && rest[0] == ' ' && strcmp(rest + 1, definition) == 0)
        return true;
    g_autofree char *changed = g_strdup_printf("%" PRIu64 " %s", ++*generation, definition);
    return state_put_text(state, name, changed, error);
}

bool topology_retire_others(struct state *state, const GPtrArray *current, struct error *error)
{
    g_autoptr(GPtrArray) names = state_names(state, DEFINITION_PREFIX, error);
    if (names == NULL)
        return false;
    for (unsigned index = 0; index < names->len; index++) {
        const char *subscription = (const char *)names->pdata[index] + strlen(DEFINITION_PREFIX);
        uint64_t generation = 0;
        if (!g_ptr_array_find_with_equal_func((GPtrArray *)current, subscription, g_str_equal,
                                              NULL) &&
            !topology_generation(state, subscription, "", &generation, error))
            return false;
    }
    return true;
}
