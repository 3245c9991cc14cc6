#include "capture/ignore.h"

#include <pthread.h>

#define STATE_PREFIX "ignore/"

/* An id whose transaction never committed is dropped this many ids later, long before it comes
 * round again. */
#define STALE_DISTANCE (INT32_C(1) << 30)

struct entry {
    uint32_t xid;
    uint64_t met_at; /* 0 until capture is done with it. */
};

struct ignore_list {
    struct state *state;
    pthread_mutex_t lock; /* Never held over the disk. */
    GArray *entries;
    atomic_uint count;
};

static void put_entry(struct ignore_list *list, uint32_t xid, bool present)
{
    pthread_mutex_lock(&list->lock);
    for (unsigned index = list->entries->len; index-- > 0;) {
        if (g_array_index(list->entries, struct entry, index).xid == xid)
            g_array_remove_index(list->entries, index);
    }
    if (present)
        g_array_append_vals(list->entries, &(struct entry){xid, 0}, 1);
    atomic_store(&list->count, list->entries->len);
    pthread_mutex_unlock(&list->lock);
}

struct ignore_list *ignore_list_load(struct state *state, struct error *error)
{
    g_autoptr(GPtrArray) names = state_names(state, STATE_PREFIX, error);
    if (names == NULL)
        return NULL;
    struct ignore_list *list = g_new0(struct ignore_list, 1);
    list->state = state;
    list->entries = g_array_new(FALSE, FALSE, sizeof(struct entry));
    pthread_mutex_init(&list->lock, NULL);
    for (unsigned index = 0; index < names->len; index++) {
        const char *number = (const char *)names->pdata[index] + strlen(STATE_PREFIX);
        put_entry(list, (uint32_t)g_ascii_strtoull(number, NULL, 10), true);
    }
    return list;
}

void ignore_list_free(struct ignore_list *list)
{
    if (list == NULL)
        return;
    pthread_mutex_destroy(&list->lock);
    g_array_unref(list->entries);
    g_free(list);
}

bool ignore_list_set(struct ignore_list *list, uint32_t xid, bool ignored, struct error *error)
{
    g_autofree char *name = g_strdup_printf(STATE_PREFIX "%u", xid);
    bool stored = ignored ? state_put_text(list->state, name, "", error)
                          : state_delete(list->state, name, error);
    if (stored)
        put_entry(list, xid, ignored);
    return stored;
}

/* Those met from `first` to `last`. */
static GArray *list_met(struct ignore_list *list, uint64_t first, uint64_t last)
{
    GArray *xids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    pthread_mutex_lock(&list->lock);
    for (unsigned index = 0; index < list->entries->len; index++) {
        const struct entry *entry = &g_array_index(list->entries, struct entry, index);
        if (entry->met_at >= first && entry->met_at <= last)
            g_array_append_val(xids, entry->xid);
    }
    pthread_mutex_unlock(&list->lock);
    return xids;
}

GArray *ignore_list_pending(struct ignore_list *list)
{
    return list_met(list, 0, 0);
}

const char *ignore_list_meet(struct ignore_list *list, const struct transaction *transaction)
{
    if (list == NULL || atomic_load(&list->count) == 0)
        return NULL;
    bool found = false;
    pthread_mutex_lock(&list->lock);
    for (unsigned index = 0; index < list->entries->len; index++) {
        struct entry *entry = &g_array_index(list->entries, struct entry, index);
        bool stale =
            entry->met_at == 0 && (int32_t)(transaction->xid - entry->xid) > STALE_DISTANCE;
        found |= entry->xid == transaction->xid;
        if (entry->xid == transaction->xid || stale)
            entry->met_at = transaction->position;
    }
    pthread_mutex_unlock(&list->lock);
    return found ? "named by `tailrace ignore`" : NULL;
}

bool ignore_list_tend(struct ignore_list *list, uint64_t position, struct error *error)
{
    g_autoptr(GArray) done = list_met(list, 1, position);
    bool stored = true;
    for (unsigned index = 0; stored && index < done->len; index++)
        stored = ignore_list_set(list, g_array_index(done, uint32_t, index), false, error);
    return stored;
}
