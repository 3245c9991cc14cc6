#include "ctl/alert/herald.h"

#include "ctl/alert/channels.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/thread.h"

#define LEDGER_NAME "alerts"
#define FIRST_RETRY_SPAN SECOND
#define RETRY_SPAN_LIMIT (60 * SECOND)

struct messenger {
    struct herald *herald;
    enum channel channel;
    struct thread thread;
    struct waker *waker;
    unsigned failure_count;
    struct error failure; /* Under the lock. */
};

struct herald {
    const struct site *site;
    struct messenger messengers[CHANNEL_COUNT];
    pthread_mutex_t lock;
    json_t *alarms;
    /* By "CHANNEL KEY", how many notifications it has had. After an odd number it is firing. */
    json_t *ledger;
};

struct herald *herald_new(const struct site *site)
{
    struct herald *herald = g_new(struct herald, 1);
    *herald =
        (struct herald){.site = site, .lock = PTHREAD_MUTEX_INITIALIZER, .ledger = json_object()};
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++) {
        if (channel_is_set(&site->config->alerts, channel))
            herald->messengers[channel] = (struct messenger){herald, channel, .waker = waker_new()};
    }
    struct error ignored;
    g_autofree char *stored = NULL;
    state_get_text(site->database.state, LEDGER_NAME, &stored, &ignored);
    json_auto_t *ledger = json_loads(stored != NULL ? stored : "{}", 0, NULL);
    json_object_update(herald->ledger, ledger);
    return herald;
}

void herald_merge(struct herald *herald, const json_t *ledger)
{
    bool has_news = false;
    const char *key = NULL;
    json_t *count = NULL;
    pthread_mutex_lock(&herald->lock);
    json_object_foreach((json_t *)ledger, key, count)
    {
        if (member_count(ledger, key) > member_count(herald->ledger, key))
            has_news = json_object_set_new(herald->ledger, key, json_copy(count)) == 0;
    }
    g_autofree char *text = has_news ? json_dumps(herald->ledger, JSON_COMPACT) : NULL;
    pthread_mutex_unlock(&herald->lock);
    struct error ignored; /* A full disk must not silence the alert about it. */
    if (text != NULL)
        state_put_text(herald->site->database.state, LEDGER_NAME, text, &ignored);
}

/* An alarm that is on its way to the other state may be older news than the ledger has. */
static bool is_owed(const json_t *alarm, uint64_t count)
{
    const json_t *owed = json_boolean(count % 2 == 0);
    return json_object_get(alarm, "firing") == owed && json_object_get(alarm, "holds") == owed;
}

/* The next notification that the channel is owed, and what the ledger gains by it. They take turns
 * at failing, so that one which is always refused blocks no other. */
static json_t *find_owed(struct messenger *messenger, json_t *entry)
{
    struct herald *herald = messenger->herald;
    size_t prefix = strlen(channel_names[messenger->channel]) + 1;
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    json_t *notification = NULL;
    const char *key = NULL;
    json_t *alarm = NULL;
    pthread_mutex_lock(&herald->lock);
    json_object_foreach(herald->alarms, key, alarm)
    {
        g_autofree char *name = g_strconcat(channel_names[messenger->channel], " ", key, NULL);
        if (is_owed(alarm, member_count(herald->ledger, name)))
            g_ptr_array_add(names, g_steal_pointer(&name));
    }
    if (names->len > 0) {
        const char *name = names->pdata[messenger->failure_count % names->len];
        uint64_t count = member_count(herald->ledger, name);
        json_object_set_new(entry, name, json_integer((json_int_t)count + 1));
        notification = notification_new(herald->site->config->cluster, herald->site->node->name,
                                        json_object_get(herald->alarms, name + prefix),
                                        count % 2 == 0 ? "firing" : "cleared");
    } else {
        messenger->failure = (struct error){0};
    }
    pthread_mutex_unlock(&herald->lock);
    return notification;
}

static bool deliver(struct messenger *messenger, const json_t *notification)
{
    struct herald *herald = messenger->herald;
    const struct site *site = herald->site;
    struct error error;
    bool sent = channel_send(&site->config->alerts, messenger->channel, notification,
                             site->database.halt, &error);
    pthread_mutex_lock(&herald->lock);
    bool is_news = !sent && strcmp(messenger->failure.text, error.text) != 0;
    messenger->failure = sent ? (struct error){0} : error;
    pthread_mutex_unlock(&herald->lock);
    if (sent)
        log_info("alert_sent", site->node->name, "told the %s that %s is %s for %s",
                 channel_names[messenger->channel], member_text(notification, "name"),
                 member_text(notification, "state"), member_text(notification, "subject"));
    else if (is_news && !halt_raised(site->database.halt))
        log_warning("alert_unsent", site->node->name, "%s", error.text);
    return sent;
}

static void *serve(void *argument)
{
    struct messenger *messenger = argument;
    const struct halt *halt = messenger->herald->site->database.halt;
    for (uint64_t retry_span = FIRST_RETRY_SPAN; !halt_raised(halt);) {
        waker_arm(messenger->waker);
        json_auto_t *entry = json_object();
        json_auto_t *notification = find_owed(messenger, entry);
        if (notification == NULL) {
            halt_sleep(halt, messenger->waker, NEVER);
        } else if (deliver(messenger, notification)) {
            herald_merge(messenger->herald, entry);
            retry_span = FIRST_RETRY_SPAN;
        } else {
            messenger->failure_count++;
            halt_pause(halt, retry_span);
            retry_span = MIN(2 * retry_span, RETRY_SPAN_LIMIT);
        }
    }
    return NULL;
}

void herald_start(struct herald *herald)
{
    for (struct messenger *each = herald->messengers; each < herald->messengers + CHANNEL_COUNT;
         each++) {
        if (each->waker != NULL)
            thread_start(&each->thread, "alerts", serve, each);
    }
}

void herald_stop(struct herald *herald)
{
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++)
        thread_join(&herald->messengers[channel].thread);
}

void herald_free(struct herald *herald)
{
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++)
        g_clear_pointer(&herald->messengers[channel].waker, waker_free);
    json_decref(herald->alarms);
    json_decref(herald->ledger);
    g_free(herald);
}

void herald_brief(struct herald *herald, const json_t *alarms)
{
    pthread_mutex_lock(&herald->lock);
    json_decref(herald->alarms);
    herald->alarms = json_deep_copy(alarms);
    pthread_mutex_unlock(&herald->lock);
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++) {
        if (herald->messengers[channel].waker != NULL)
            waker_wake(herald->messengers[channel].waker);
    }
}

json_t *herald_ledger(struct herald *herald)
{
    pthread_mutex_lock(&herald->lock);
    json_t *ledger = json_deep_copy(herald->ledger);
    pthread_mutex_unlock(&herald->lock);
    return ledger;
}

json_t *herald_list_firing(struct herald *herald)
{
    json_auto_t *ledger = herald_ledger(herald);
    json_t *keys = json_array();
    const char *name = NULL;
    json_t *count = NULL;
    json_object_foreach(ledger, name, count)
    {
        if (json_integer_value(count) % 2 != 0 && strchr(name, ' ') != NULL)
            json_array_append_new(keys, json_string(strchr(name, ' ') + 1));
    }
    return keys;
}

json_t *herald_failures(struct herald *herald)
{
    json_t *failures = json_array();
    pthread_mutex_lock(&herald->lock);
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++) {
        const struct error *failure = &herald->messengers[channel].failure;
        if (failure->kind != ERROR_NONE)
            json_array_append_new(failures, json_sprintf("node %s cannot send an alert: %s",
                                                         herald->site->node->name, failure->text));
    }
    pthread_mutex_unlock(&herald->lock);
    return failures;
}
