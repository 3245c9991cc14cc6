#include "tests/capture/differential/tally.h"

#include <stdio.h>

/* Only a required name is ever entered with a count of zero. */
struct tally {
    GHashTable *counts;
};

struct tally *tally_new(void)
{
    struct tally *tally = g_new(struct tally, 1);
    tally->counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return tally;
}

void tally_free(struct tally *tally)
{
    g_hash_table_unref(tally->counts);
    g_free(tally);
}

size_t tally_count(const struct tally *tally, const char *name)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(tally->counts, name));
}

void tally_add(struct tally *tally, const char *name, size_t count)
{
    if (count > 0)
        g_hash_table_insert(tally->counts, g_strdup(name),
                            GSIZE_TO_POINTER(tally_count(tally, name) + count));
}

void tally_require(struct tally *tally, const char *name)
{
    g_hash_table_insert(tally->counts, g_strdup(name), GSIZE_TO_POINTER(tally_count(tally, name)));
}

const char *tally_missing(const struct tally *tally)
{
    GHashTableIter walk;
    void *name = NULL;
    void *count = NULL;
    for (g_hash_table_iter_init(&walk, tally->counts);
         g_hash_table_iter_next(&walk, &name, &count);) {
        if (count == NULL)
            return name;
    }
    return NULL;
}

void tally_print(const struct tally *tally)
{
    g_autoptr(GList) names =
        g_list_sort(g_hash_table_get_keys(tally->counts), (GCompareFunc)g_strcmp0);
    for (const GList *name = names; name != NULL; name = name->next)
        printf("tally %zu %s\n", tally_count(tally, name->data), (const char *)name->data);
    fflush(stdout);
}
