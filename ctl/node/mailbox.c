#include "ctl/node/mailbox.h"

#include <pthread.h>

#include "ctl/node/report.h"
#include "dataplane/base/clock.h"

/* Longer than an asker waits for one answer. */
#define ORDER_LIFE (3 * SECOND)

struct order {
    json_t *request;
    json_t *outcome;
    bool taken;
    uint64_t expiry;
};

struct mailbox {
    pthread_mutex_t lock;
    GHashTable *by_id;
};

static void free_order(void *item)
{
    struct order *order = item;
    json_decref(order->request);
    json_decref(order->outcome);
    g_free(order);
}

struct mailbox *mailbox_new(void)
{
    struct mailbox *mailbox = g_new0(struct mailbox, 1);
    pthread_mutex_init(&mailbox->lock, NULL);
    mailbox->by_id = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_order);
    return mailbox;
}

void mailbox_free(struct mailbox *mailbox)
{
    g_hash_table_unref(mailbox->by_id);
    pthread_mutex_destroy(&mailbox->lock);
    g_free(mailbox);
}

json_t *mailbox_ask(struct mailbox *mailbox, const json_t *request)
{
    const char *id = member_text(request, "id");
    pthread_mutex_lock(&mailbox->lock);
    struct order *order = g_hash_table_lookup(mailbox->by_id, id);
    if (order == NULL) {
        order = g_new0(struct order, 1);
        order->request = json_deep_copy(request);
        g_hash_table_insert(mailbox->by_id, g_strdup(id), order);
    }
    order->expiry = clock_now() + ORDER_LIFE;
    json_t *reply = order->outcome != NULL ? json_deep_copy(order->outcome) : json_object();
    pthread_mutex_unlock(&mailbox->lock);
    return reply;
}

/* With the lock. */
static struct order *find_waiting(struct mailbox *mailbox)
{
    GHashTableIter walk;
    void *item = NULL;
    g_hash_table_iter_init(&walk, mailbox->by_id);
    while (g_hash_table_iter_next(&walk, NULL, &item)) {
        struct order *order = item;
        if (order->expiry < clock_now())
            g_hash_table_iter_remove(&walk);
        else if (!order->taken)
            return order;
    }
    return NULL;
}

bool mailbox_has_waiting(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    bool found = find_waiting(mailbox) != NULL;
    pthread_mutex_unlock(&mailbox->lock);
    return found;
}

json_t *mailbox_take(struct mailbox *mailbox)
{
    json_t *request = NULL;
    pthread_mutex_lock(&mailbox->lock);
    struct order *order = find_waiting(mailbox);
    if (order != NULL) {
        order->taken = true;
        request = json_deep_copy(order->request);
    }
    pthread_mutex_unlock(&mailbox->lock);
    return request;
}

void mailbox_settle(struct mailbox *mailbox, const json_t *request, json_t *outcome)
{
    pthread_mutex_lock(&mailbox->lock);
    struct order *order = g_hash_table_lookup(mailbox->by_id, member_text(request, "id"));
    if (order != NULL) {
        order->outcome = outcome;
        order->taken = outcome != NULL;
    } else {
        json_decref(outcome);
    }
    pthread_mutex_unlock(&mailbox->lock);
}
