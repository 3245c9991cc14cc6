/* What instances tell each other of themselves, several times a second, as JSON. */
#include "ctl/ha/parts.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"

#define GREETING_SPAN (200 * MILLISECOND)
#define SILENCE_SPAN SECOND
#define CLOSE_SPAN SECOND

static json_t *make_greeting(struct instance *instance, unsigned index)
{
    struct error problem;
    bool has_problem =
        health_read(instance->health, &problem) || health_read(instance->etcd_health, &problem);
    pthread_mutex_lock(&instance->lock);
    json_t *greeting = json_pack("{sb sI sb sb ss ss*}", "active", instance->is_active, "epoch",
                                 (json_int_t)instance->tenure.epoch, "hands_over",
                                 (instance->told & 1U << index) != 0, "fresh",
                                 (instance->fresh & 1U << index) != 0, "version", TAILRACE_VERSION,
                                 "problem", has_problem ? problem.text : NULL);
    pthread_mutex_unlock(&instance->lock);
    return greeting;
}

static void greet(struct instance *instance, unsigned index, uint64_t now)
{
    struct contact *contact = &instance->contacts[index];
    if (!lane_is_open(contact->greetings) || !lane_has_room(contact->greetings))
        return;
    json_auto_t *greeting = make_greeting(instance, index);
    if (now < contact->greet_at && json_equal(greeting, contact->own_greeting))
        return;
    g_autofree char *text = json_dumps(greeting, JSON_COMPACT);
    lane_send(contact->greetings,
              message_new(MESSAGE_CONTROL, &(struct slice){(uint8_t *)text, strlen(text)}, 1));
    contact->greet_at = now + GREETING_SPAN;
    json_decref(contact->own_greeting);
    contact->own_greeting = json_incref(greeting);
}

static bool hear(struct instance *instance, struct contact *contact, uint64_t now)
{
    g_autoptr(message_handle) message = NULL;
    enum lane_event event = lane_receive(contact->greetings, &message);
    struct error ignored; /* It counts as silence. */
    if (event == LANE_IDLE)
        return false;
    struct slice body = message != NULL && message_verify(message, &ignored) ? message_body(message)
                                                                             : (struct slice){0};
    json_t *greeting = json_loadb((const char *)body.bytes, body.size, 0, NULL);
    pthread_mutex_lock(&instance->lock);
    bool is_news = !json_equal(greeting, contact->greeting) || contact->heard_at == 0;
    contact->heard_at = greeting != NULL ? now : 0;
    if (greeting != NULL) {
        json_decref(contact->greeting);
        contact->greeting = greeting;
    }
    pthread_mutex_unlock(&instance->lock);
    contact->greet_at = event == LANE_OPENED ? now : contact->greet_at;
    if (is_news)
        waker_wake(instance->officer_waker);
    return true;
}

unsigned greetings_poll(struct instance *instance, bool is_silent, uint64_t now)
{
    unsigned work = 0;
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        if (instance->contacts[index].link == NULL)
            continue;
        work += hear(instance, &instance->contacts[index], now);
        if (!is_silent)
            greet(instance, index, now);
    }
    return work;
}

void greetings_read(struct instance *instance, struct sibling *siblings, uint64_t now)
{
    pthread_mutex_lock(&instance->lock);
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        const struct contact *contact = &instance->contacts[index];
        struct sibling *sibling = &siblings[index];
        *sibling = (struct sibling){.is_heard = contact->heard_at != 0 &&
                                                now < contact->heard_at + SILENCE_SPAN,
                                    .is_active = member_flag(contact->greeting, "active"),
                                    .epoch = (uint32_t)member_count(contact->greeting, "epoch"),
                                    .hands_over = member_flag(contact->greeting, "hands_over")};
        if (contact->feeder == NULL)
            continue;
        const struct feeder_counters *counters = feeder_counters(contact->feeder);
        uint64_t current_at = counter_read(&counters->current_at);
        sibling->keeps_up = feeder_keeps_up(contact->feeder, now);
        sibling->is_close = current_at != 0 && now < current_at + CLOSE_SPAN;
        sibling->serial = counter_read(&counters->serial);
    }
    pthread_mutex_unlock(&instance->lock);
}
