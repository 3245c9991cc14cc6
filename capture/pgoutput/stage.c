/* The engine that lets the server decode. Its stage only moves finished messages into the send
 * queue: follower.c makes them, and watcher.c finds what the stream does not say. */
#include "capture/pgoutput/follower.h"

enum {
    RING_CAPACITY = 64,
    RING_WEIGHT = 2 << 20
};

struct pgoutput {
    const struct capture_options *options;
    struct capture_counters *counters;
    struct waker *waker; /* The follower's. */
    struct ring *messages;
    struct watcher *watcher;
    struct follower *follower;
};

static unsigned poll_pgoutput(void *self, uint64_t now)
{
    (void)now;
    struct pgoutput *pgoutput = self;
    struct appender *queue = pgoutput->options->queue;
    unsigned work = 0;
    for (const struct ring_entry *entry;
         work < RING_CAPACITY && (entry = ring_peek(pgoutput->messages)) != NULL &&
         appender_has_room(queue);
         work++) {
        struct message *message = entry->item;
        ring_pop(pgoutput->messages);
        appender_append_log(queue, message);
    }
    counter_set(&pgoutput->counters->read, appender_position(queue));
    counter_set(&pgoutput->counters->flushed,
                MAX(follower_heard(pgoutput->follower), watcher_flushed(pgoutput->watcher)));
    return work;
}

static bool catch_up(void *self, struct error *error)
{
    return watcher_catch_up(((struct pgoutput *)self)->watcher, error);
}

static void free_pgoutput(void *self)
{
    struct pgoutput *pgoutput = self;
    follower_free(pgoutput->follower);
    watcher_free(pgoutput->watcher);
    ring_free(pgoutput->messages, message_release);
    waker_free(pgoutput->waker);
    g_free(pgoutput);
}

struct engine pgoutput_engine_start(const struct engine_context *context)
{
    struct pgoutput *pgoutput = g_new0(struct pgoutput, 1);
    pgoutput->options = context->options;
    pgoutput->counters = context->counters;
    pgoutput->waker = waker_new();
    pgoutput->messages = ring_new(RING_CAPACITY, RING_WEIGHT);
    ring_set_reader(pgoutput->messages, context->options->waker);
    ring_set_writer(pgoutput->messages, pgoutput->waker);
    pgoutput->watcher = watcher_start(context, pgoutput->waker);
    pgoutput->follower =
        follower_start(context, pgoutput->watcher, pgoutput->messages, pgoutput->waker);
    return (struct engine){
        .stage = {pgoutput, poll_pgoutput, NULL}, .free = free_pgoutput, .catch_up = catch_up};
}
