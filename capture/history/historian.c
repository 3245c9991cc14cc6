#include "capture/history/historian.h"

#include "capture/history/rebuild.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "dataplane/runtime/ring.h"
#include "dataplane/runtime/thread.h"

#define RETRY_PAUSE (250 * MILLISECOND)

enum {
    RING_CAPACITY = 64,
    RING_WEIGHT = 2 << 20
};

struct request {
    uint64_t number;
    struct anchor from;
    uint64_t ahead;
    uint64_t through;
};

struct historian {
    struct mender interface;
    struct historian_options options;
    struct thread thread;
    struct waker *waker;
    struct ring *messages; /* Tagged with their request's number. */

    pthread_mutex_t lock;
    struct request latest;
    struct counter latest_number;
    struct error refusal;
    struct counter refused_number;

    /* The thread's. Its anchor moves with what is delivered. */
    struct request request;
    struct log_writer *log;
};

static const struct halt *halt_of(const struct historian *historian)
{
    return historian->options.capture->database->halt;
}

static bool is_wanted(const struct historian *historian)
{
    return counter_read(&historian->latest_number) == historian->request.number &&
           !halt_raised(halt_of(historian));
}

static bool deliver(void *context, struct error *error)
{
    struct historian *historian = context;
    while (is_wanted(historian) && log_writer_ready(historian->log)) {
        waker_arm(historian->waker);
        if (!ring_has_room(historian->messages)) {
            halt_sleep(halt_of(historian), historian->waker, clock_now() + RETRY_PAUSE);
            continue;
        }
        struct message *message = log_writer_take(historian->log);
        struct log_header header =
            log_header_of_head((struct slice){message->bytes, message->size});
        if ((header.flags & LOG_MORE) == 0)
            historian->request.from = log_header_anchor(&header);
        health_clear(historian->options.health);
        ring_push(historian->messages,
                  (struct ring_entry){message, historian->request.number, message->size});
    }
    return is_wanted(historian) || fail(error, ERROR_UNAVAILABLE, "it is no longer wanted");
}

static enum rebuilt try_once(struct historian *historian, struct error *error)
{
    const struct request *request = &historian->request;
    historian->log =
        log_writer_new(historian->options.capture->incarnation, request->from.position);
    log_writer_resume(historian->log,
                      (struct anchor){.time = request->from.time, .clock = request->from.clock}, 0);
    const struct rebuild rebuild = {historian->options.capture,
                                    historian->options.selection,
                                    health_subject(historian->options.health),
                                    request->from,
                                    request->ahead,
                                    request->through,
                                    historian->log,
                                    deliver,
                                    historian};
    enum rebuilt rebuilt = rebuild_run(&rebuild, error);
    g_clear_pointer(&historian->log, log_writer_free);
    return rebuilt;
}

static void serve(struct historian *historian)
{
    const struct request *request = &historian->request;
    struct health *health = historian->options.health;
    log_warning("recapturing", health_subject(health),
                "reads the WAL again for the changes from " LSN_FORMAT " to " LSN_FORMAT
                ", which the send queue does not have",
                LSN_PARTS(request->from.position), LSN_PARTS(request->through));
    struct error error;
    enum rebuilt rebuilt;
    while ((rebuilt = try_once(historian, &error)) == REBUILT_NOT_YET && is_wanted(historian)) {
        fail_within(&error, "cannot capture lost changes again");
        health_set(health, &error);
        halt_pause(halt_of(historian), RETRY_PAUSE);
    }
    if (rebuilt != REBUILT_FORKED)
        return;
    pthread_mutex_lock(&historian->lock);
    historian->refusal = error;
    pthread_mutex_unlock(&historian->lock);
    counter_set(&historian->refused_number, request->number);
    waker_wake(historian->options.capture->waker);
}

static void *run(void *argument)
{
    struct historian *historian = argument;
    while (!halt_raised(halt_of(historian))) {
        waker_arm(historian->waker);
        if (is_wanted(historian)) {
            halt_sleep(halt_of(historian), historian->waker, NEVER);
            continue;
        }
        pthread_mutex_lock(&historian->lock);
        historian->request = historian->latest;
        pthread_mutex_unlock(&historian->lock);
        if (historian->request.through != 0 && is_wanted(historian))
            serve(historian);
    }
    return NULL;
}

/* ---- For the sender ---- */

static struct message *take_current(struct historian *historian)
{
    for (const struct ring_entry *entry; (entry = ring_peek(historian->messages)) != NULL;) {
        struct ring_entry taken = *entry;
        ring_pop(historian->messages);
        if (taken.tag == counter_read(&historian->latest_number))
            return taken.item;
        message_release(taken.item);
    }
    return NULL;
}

static void ask(struct mender *mender, struct anchor from, uint64_t ahead, uint64_t through)
{
    struct historian *historian = (struct historian *)mender;
    pthread_mutex_lock(&historian->lock);
    historian->latest = (struct request){historian->latest.number + 1, from, ahead, through};
    counter_set(&historian->latest_number, historian->latest.number);
    pthread_mutex_unlock(&historian->lock);
    waker_wake(historian->waker);
}

static bool next(struct mender *mender, struct message **message, struct error *error)
{
    struct historian *historian = (struct historian *)mender;
    *message = take_current(historian);
    if (counter_read(&historian->refused_number) != counter_read(&historian->latest_number) ||
        *message != NULL)
        return true;
    pthread_mutex_lock(&historian->lock);
    *error = historian->refusal;
    pthread_mutex_unlock(&historian->lock);
    return false;
}

static void prod(struct mender *mender)
{
    const struct historian_options *options = &((struct historian *)mender)->options;
    options->prod(options->context);
}

struct historian *historian_new(const struct historian_options *options)
{
    static const struct mender_operations operations = {ask, next, prod};
    struct historian *historian = g_new0(struct historian, 1);
    historian->interface.operations = &operations;
    historian->options = *options;
    historian->waker = waker_new();
    historian->messages = ring_new(RING_CAPACITY, RING_WEIGHT);
    ring_set_reader(historian->messages, options->capture->waker);
    ring_set_writer(historian->messages, historian->waker);
    pthread_mutex_init(&historian->lock, NULL);
    return historian;
}

struct mender *historian_mender(struct historian *historian)
{
    return &historian->interface;
}

void historian_start(struct historian *historian)
{
    thread_start(&historian->thread, "historian", run, historian);
}

void historian_free(struct historian *historian)
{
    thread_join(&historian->thread);
    ring_free(historian->messages, message_release);
    pthread_mutex_destroy(&historian->lock);
    waker_free(historian->waker);
    g_free(historian);
}
