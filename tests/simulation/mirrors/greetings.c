/* As ctl/ha/greetings.c, with its spans. */
#include "tests/simulation/mirrors/scene.h"

#define GREETING_SPAN (200 * MILLISECOND)
#define SILENCE_SPAN SECOND
#define CLOSE_SPAN SECOND

static bool is_same(struct greeting left, struct greeting right)
{
    return left.epoch == right.epoch && left.is_active == right.is_active &&
           left.hands_over == right.hands_over;
}

static bool hear(struct process *process, struct contact *contact)
{
    g_autoptr(message_handle) message = NULL;
    enum lane_event event = lane_receive(contact->lanes[GREETING_LANE], &message);
    if (event == LANE_IDLE)
        return false;
    struct greeting before = contact->heard;
    if (message != NULL)
        memcpy(&contact->heard, message_body(message).bytes, sizeof contact->heard);
    process->has_news |=
        message == NULL || contact->heard_at == 0 || !is_same(before, contact->heard);
    contact->heard_at = message != NULL ? world_now() : 0;
    contact->greet_at = event == LANE_OPENED ? 0 : contact->greet_at;
    return true;
}

static void greet(struct contact *contact, struct greeting greeting)
{
    struct lane *lane = contact->lanes[GREETING_LANE];
    if (!lane_is_open(lane) || !lane_has_room(lane) ||
        (world_now() < contact->greet_at && is_same(greeting, contact->said)))
        return;
    contact->said = greeting;
    contact->greet_at = world_now() + GREETING_SPAN;
    lane_send(lane, message_new(MESSAGE_CONTROL,
                                &(struct slice){(uint8_t *)&contact->said, sizeof greeting}, 1));
}

void greetings_exchange(struct instance *instance)
{
    struct process *process = &instance->process;
    for (unsigned index = 0; index < scene.count; index++) {
        if (index == instance->index)
            continue;
        while (hear(process, &process->contacts[index]) && !one_in(4))
            continue;
        greet(&process->contacts[index],
              (struct greeting){process->tenure.epoch, process->is_active,
                                (process->told & 1U << index) != 0});
    }
}

void greetings_sum_up(const struct process *process, struct sibling *siblings)
{
    uint64_t now = world_now();
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        const struct contact *contact = &process->contacts[index];
        struct sibling *sibling = &siblings[index];
        *sibling = (struct sibling){.is_heard = contact->heard_at != 0 &&
                                                now < contact->heard_at + SILENCE_SPAN,
                                    .is_active = contact->heard.is_active,
                                    .epoch = contact->heard.epoch,
                                    .hands_over = contact->heard.hands_over};
        if (contact->feeder == NULL)
            continue;
        const struct feeder_counters *counters = feeder_counters(contact->feeder);
        uint64_t current_at = counter_read(&counters->current_at);
        sibling->keeps_up = feeder_keeps_up(contact->feeder, now);
        sibling->is_close = current_at != 0 && now < current_at + CLOSE_SPAN;
        sibling->serial = counter_read(&counters->serial);
    }
}
