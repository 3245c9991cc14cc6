#include "ctl/node/laggards.h"

#include "dataplane/base/log.h"

enum {
    /* For so many looks in a row, another target has had all that the full queue holds. */
    PATIENCE = 3
};

struct watched_sender {
    struct sender *sender;
    char *reader;
    struct health *health;
    uint64_t floor;
    unsigned strikes;
    bool abandoned; /* It has not caught up since the queue forgot what it needed. */
};

struct laggards {
    struct queue *queue;
    GArray *all;
    uint64_t last_end; /* Of the queue, at the last look. */
};

struct laggards *laggards_new(struct queue *queue)
{
    struct laggards *laggards = g_new(struct laggards, 1);
    *laggards =
        (struct laggards){queue, g_array_new(FALSE, FALSE, sizeof(struct watched_sender)), 0};
    return laggards;
}

void laggards_watch(struct laggards *laggards, struct sender *sender, const char *reader,
                    struct health *health)
{
    g_array_append_vals(
        laggards->all,
        &(struct watched_sender){.sender = sender, .reader = g_strdup(reader), .health = health},
        1);
}

void laggards_free(struct laggards *laggards)
{
    if (laggards == NULL)
        return;
    for (unsigned index = 0; index < laggards->all->len; index++)
        g_free(g_array_index(laggards->all, struct watched_sender, index).reader);
    g_array_unref(laggards->all);
    g_free(laggards);
}

/* The furthest that any other target has flushed. */
static uint64_t lead_over(const struct laggards *laggards, const struct watched_sender *one)
{
    uint64_t lead = 0;
    for (unsigned index = 0; index < laggards->all->len; index++) {
        const struct watched_sender *other =
            &g_array_index(laggards->all, struct watched_sender, index);
        if (strcmp(other->reader, one->reader) != 0)
            lead = MAX(lead, counter_read(&sender_counters(other->sender)->released));
    }
    return lead;
}

static void tend_one(const struct laggards *laggards, struct watched_sender *one,
                     const struct queue_report *queue)
{
    const struct sender_counters *counters = sender_counters(one->sender);
    uint64_t lead = lead_over(laggards, one);
    uint64_t sent = counter_read(&counters->position);
    uint64_t released = counter_read(&counters->released);
    one->abandoned &= released < one->floor;
    bool starves = queue->full && lead >= laggards->last_end && sent < lead;
    one->strikes = starves ? one->strikes + 1 : 0;
    if (one->strikes >= PATIENCE && !one->abandoned) {
        log_warning("target_released", health_subject(one->health),
                    "%s is so far behind that it holds the other targets back, so the send "
                    "queue forgets what it still needs; its tables may have to be reloaded",
                    one->reader);
        one->abandoned = true;
    }
    uint64_t floor = one->abandoned ? lead : MIN(lead, sent);
    bool is_tight = queue->full || queue->bytes > queue->quota / 4 * 3;
    if (is_tight && floor > MAX(one->floor, released)) {
        one->floor = floor;
        sender_let_go(one->sender, floor);
    }
}

void laggards_tend(struct laggards *laggards)
{
    const struct queue_report queue = queue_report(laggards->queue);
    for (unsigned index = 0; index < laggards->all->len; index++)
        tend_one(laggards, &g_array_index(laggards->all, struct watched_sender, index), &queue);
    laggards->last_end = queue.position;
}
