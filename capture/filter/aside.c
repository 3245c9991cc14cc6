#include "capture/filter/aside.h"

/* A real mapping's number is odd. */
enum {
    ASIDE_MAPPING = 2
};

struct aside {
    uint64_t fingerprint; /* The original's. First, as the key. */
    struct table *table;
    bool is_lost;
};

static void free_aside(void *aside)
{
    table_release(((struct aside *)aside)->table);
    g_free(aside);
}

static bool is_published(const struct asides *asides, const struct table *table)
{
    for (const struct selection *const *each = asides->published; *each != NULL; each++) {
        if (selection_matches(*each, &table->shape))
            return true;
    }
    return false;
}

static struct aside *meet(struct asides *asides, const struct table *table)
{
    if (asides->published == NULL)
        return NULL;
    if (asides->met == NULL)
        asides->met = g_hash_table_new_full(g_int64_hash, g_int64_equal, free_aside, NULL);
    struct aside *aside = g_hash_table_lookup(asides->met, &table->fingerprint);
    if (aside == NULL) {
        struct table_shape shape = table->shape;
        shape.destination.mapping = ASIDE_MAPPING;
        aside = g_new(struct aside, 1);
        *aside = (struct aside){table->fingerprint,
                                is_published(asides, table) ? table_new(&shape) : NULL, false};
        g_hash_table_add(asides->met, aside);
    }
    return aside->table != NULL ? aside : NULL;
}

struct table *asides_describe(struct asides *asides, const struct table *table)
{
    const struct aside *aside = meet(asides, table);
    return aside != NULL ? aside->table : NULL;
}

void asides_tell_loss(struct asides *asides, struct log_writer *log, const struct table *table,
                      const char *reason)
{
    struct aside *aside = meet(asides, table);
    if (aside == NULL || aside->is_lost)
        return;
    aside->is_lost = true;
    log_writer_notice(log, CHANGE_RELOAD, aside->table, reason);
}

void asides_forget(struct asides *asides)
{
    g_clear_pointer(&asides->met, g_hash_table_unref);
}

bool table_is_aside(const struct table *table)
{
    return table->shape.destination.mapping == ASIDE_MAPPING;
}
