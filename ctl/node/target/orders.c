#include "ctl/node/target/orders.h"

#include <pthread.h>

#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"

/* Longer than an asker waits for one answer. */
#define ORDER_LIFE (3 * SECOND)

struct order {
    json_t *request;
    json_t *outcome; /* NULL while it waits. */
    uint64_t expiry;
};

struct orders {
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

struct orders *orders_new(void)
{
    struct orders *orders = g_new0(struct orders, 1);
    pthread_mutex_init(&orders->lock, NULL);
    orders->by_id = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_order);
    return orders;
}

void orders_free(struct orders *orders)
{
    g_hash_table_unref(orders->by_id);
    pthread_mutex_destroy(&orders->lock);
    g_free(orders);
}

json_t *orders_ask(struct orders *orders, const json_t *request)
{
    const char *id = member_text(request, "id");
    pthread_mutex_lock(&orders->lock);
    struct order *order = g_hash_table_lookup(orders->by_id, id);
    if (order == NULL) {
        order = g_new0(struct order, 1);
        order->request = json_deep_copy(request);
        g_hash_table_insert(orders->by_id, g_strdup(id), order);
    }
    order->expiry = clock_now() + ORDER_LIFE;
    json_t *reply = order->outcome != NULL ? json_deep_copy(order->outcome) : json_object();
    pthread_mutex_unlock(&orders->lock);
    return reply;
}

/* A copy of the request of an order that waits, or NULL. */
static json_t *find_waiting(struct orders *orders)
{
    json_t *request = NULL;
    GHashTableIter walk;
    void *item = NULL;
    pthread_mutex_lock(&orders->lock);
    g_hash_table_iter_init(&walk, orders->by_id);
    while (request == NULL && g_hash_table_iter_next(&walk, NULL, &item)) {
        const struct order *order = item;
        if (order->expiry < clock_now())
            g_hash_table_iter_remove(&walk);
        else if (order->outcome == NULL)
            request = json_deep_copy(order->request);
    }
    pthread_mutex_unlock(&orders->lock);
    return request;
}

bool orders_are_waiting(struct orders *orders)
{
    json_auto_t *request = find_waiting(orders);
    return request != NULL;
}

/* The source is asked, since only it knows which partitions a pattern's table has. */
static json_t *match_tables(const struct survey *survey, const struct selection *selection)
{
    json_t *labels = json_array();
    for (unsigned index = 0; index < survey->tables->len; index++) {
        if (selection_matches(selection, &((struct table *)survey->tables->pdata[index])->shape))
            json_array_append_new(labels, report_text(survey->labels->pdata[index]));
    }
    return labels;
}

static json_t *list_unmatched(const struct survey *survey, const struct selection *selection)
{
    g_autoptr(GPtrArray) patterns = selection_unmatched(selection, survey->tables);
    json_t *list = json_array();
    for (unsigned index = 0; index < patterns->len; index++)
        json_array_append_new(list, report_text(patterns->pdata[index]));
    return list;
}

/* No pattern can match these, so any order serves them. Their load only finds them gone. */
static json_t *list_vanished(const struct clerk *clerk, const struct survey *survey)
{
    g_autoptr(GPtrArray) outdated = book_tables(clerk->book, PHASE_OUTDATED);
    json_t *labels = json_array();
    for (unsigned index = 0; index < outdated->len; index++) {
        if (!g_hash_table_contains(survey->by_label, outdated->pdata[index]))
            json_array_append_new(labels, report_text(outdated->pdata[index]));
    }
    return labels;
}

static bool note_requested(const struct clerk *clerk, const json_t *labels, struct error *error)
{
    bool noted = true;
    for (size_t index = 0; noted && index < json_array_size(labels); index++) {
        const char *label = json_string_value(json_array_get(labels, index));
        log_info(clerk->subject, "%s will be reloaded, as ordered", label);
        noted = clerk_note(clerk, label, error, .event = TABLE_REQUESTED,
                           .detail = "was ordered to be reloaded");
    }
    return noted;
}

/* The order's outcome, as a new reference; NULL if the book is in doubt. */
static json_t *carry_out(const struct clerk *clerk, const json_t *request, struct error *error)
{
    struct selection *selection = selection_new(member_text(request, "tables"), NULL, error);
    g_autoptr(survey_handle) survey =
        selection != NULL ? surveyor_ask(clerk->surveyor, false, error) : NULL;
    json_auto_t *matched = survey != NULL ? match_tables(survey, selection) : NULL;
    json_auto_t *unmatched = survey != NULL ? list_unmatched(survey, selection) : NULL;
    selection_free(selection);
    if (survey == NULL)
        return json_pack("{ss}", "error", error->text);
    json_auto_t *vanished = list_vanished(clerk, survey);
    if (json_is_true(json_object_get(request, "confirmed")) &&
        !(book_begin(clerk->book, clerk->pg, error) && note_requested(clerk, matched, error) &&
          note_requested(clerk, vanished, error) && book_commit(clerk->book, clerk->pg, error)))
        return NULL;
    if (json_array_size(vanished) > 0)
        json_array_clear(unmatched);
    return json_pack("{sO sO}", "tables", json_array_size(matched) > 0 ? matched : vanished,
                     "unmatched", unmatched);
}

bool orders_carry_out(struct orders *orders, const struct clerk *clerk, struct error *error)
{
    for (;;) {
        json_auto_t *request = find_waiting(orders);
        if (request == NULL)
            return true;
        json_t *outcome = carry_out(clerk, request, error);
        if (outcome == NULL)
            return false;
        pthread_mutex_lock(&orders->lock);
        struct order *order = g_hash_table_lookup(orders->by_id, member_text(request, "id"));
        order->outcome = outcome;
        pthread_mutex_unlock(&orders->lock);
    }
}
