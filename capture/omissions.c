#include "capture/omissions.h"

#include <inttypes.h>

struct omission {
    uint64_t outline; /* First, as the key. */
    struct table *table;
    uint64_t count;
};

static void free_omission(void *omission)
{
    table_release(((struct omission *)omission)->table);
    g_free(omission);
}

void omissions_add(struct omissions *omissions, struct table *table)
{
    if (omissions->counts == NULL)
        omissions->counts = g_hash_table_new_full(g_int64_hash, g_int64_equal, free_omission, NULL);
    struct omission *omission = g_hash_table_lookup(omissions->counts, &table->outline);
    if (omission == NULL) {
        omission = g_new(struct omission, 1);
        *omission = (struct omission){table->outline, table_retain(table), 0};
        g_hash_table_add(omissions->counts, omission);
    }
    omission->count++;
}

void omissions_write(struct omissions *omissions, const char *reason, struct log_writer *log)
{
    if (omissions->counts == NULL)
        return;
    GHashTableIter walk;
    void *item = NULL;
    g_hash_table_iter_init(&walk, omissions->counts);
    while (g_hash_table_iter_next(&walk, &item, NULL)) {
        const struct omission *omission = item;
        g_autofree char *notice = g_strdup_printf("%" PRIu64 " %s", omission->count, reason);
        log_writer_notice(log, CHANGE_IGNORED, omission->table, notice);
    }
    omissions_clear(omissions);
}

void omissions_clear(struct omissions *omissions)
{
    g_clear_pointer(&omissions->counts, g_hash_table_unref);
}
