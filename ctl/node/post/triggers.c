#include "ctl/node/post/triggers.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "ctl/alert/shell.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/runtime/thread.h"

/* After a run that failed, or that left as many messages as it found. */
#define RERUN_PAUSE SECOND

enum {
    RUN_LIMIT = 8 /* At once, for one queue under `trigger_on = every`. */
};

struct run {
    const struct triggers *triggers;
    const struct queue_rules *queue;
    struct thread thread;
    struct queue_gauges found;
    bool has_failed;
    atomic_bool has_ended;
};

struct trigger {
    const struct queue_rules *queue;
    uint64_t answered; /* Of the arrivals and returns. */
    uint64_t next_at;
    struct run runs[RUN_LIMIT];
};

struct triggers {
    const struct site *site;
    struct waker *waker;
    GArray *all;
};

struct triggers *triggers_new(const struct site *site, struct waker *waker)
{
    struct triggers *triggers = g_new(struct triggers, 1);
    *triggers = (struct triggers){site, waker, g_array_new(FALSE, FALSE, sizeof(struct trigger))};
    const GPtrArray *queues = site->config->broker.queues;
    for (unsigned index = 0; index < queues->len; index++) {
        const struct queue_rules *queue = queues->pdata[index];
        if (queue->trigger != NULL && rules_find_host(queue, site->node->name) != NULL)
            g_array_append_val(triggers->all, ((struct trigger){.queue = queue}));
    }
    return triggers;
}

static void *perform(void *argument)
{
    struct run *run = argument;
    const struct site *site = run->triggers->site;
    g_autofree char *path = g_canonicalize_filename(site->config->path, NULL);
    json_auto_t *about =
        json_pack("{ss ss so}", "queue", run->queue->name, "node", site->node->name, "depth",
                  json_sprintf("%" PRIu64, run->found.waiting));
    json_object_set_new(about, "data_dir", json_string(site->node->data_dir));
    json_object_set_new(about, "config", json_string(path));
    struct error error;
    run->has_failed = !shell_run(
        &(struct shell_job){run->queue->trigger, about, "TAILRACE_", NEVER, site->database.halt},
        &error);
    if (run->has_failed && !halt_raised(site->database.halt))
        log_warning("trigger_failed", site->node->name, "the trigger of queue %s failed: %s",
                    run->queue->name, error.text);
    atomic_store(&run->has_ended, true);
    waker_wake(run->triggers->waker);
    return NULL;
}

/* Returns how many are still running. */
static unsigned reap(struct trigger *trigger, struct queue_gauges gauges, uint64_t now)
{
    unsigned running = 0;
    for (struct run *run = trigger->runs; run < trigger->runs + RUN_LIMIT; run++) {
        if (run->queue == NULL || !atomic_load(&run->has_ended)) {
            running += run->queue != NULL;
            continue;
        }
        thread_join(&run->thread);
        bool was_idle =
            trigger->queue->trigger_kind != TRIGGER_EVERY &&
            gauges.waiting >= run->found.waiting + gauges.arrivals - run->found.arrivals;
        if (run->has_failed || was_idle)
            trigger->next_at = now + RERUN_PAUSE;
        run->queue = NULL;
    }
    return running;
}

static bool is_called_for(const struct trigger *trigger, struct queue_gauges gauges,
                          unsigned running)
{
    const struct queue_rules *queue = trigger->queue;
    if (queue->trigger_kind == TRIGGER_EVERY)
        return running < RUN_LIMIT && trigger->answered < gauges.arrivals + gauges.returns;
    if (queue->trigger_kind == TRIGGER_DEPTH)
        return running == 0 && gauges.waiting >= queue->trigger_depth;
    return running == 0 && gauges.waiting > 0 && gauges.consumers == 0;
}

static void start(const struct triggers *triggers, struct trigger *trigger,
                  struct queue_gauges gauges)
{
    struct run *run = trigger->runs;
    while (run->queue != NULL)
        run++;
    *run = (struct run){.triggers = triggers, .queue = trigger->queue, .found = gauges};
    trigger->answered++;
    thread_start(&run->thread, "trigger", perform, run);
}

uint64_t triggers_tend(struct triggers *triggers, const struct broker *broker, uint64_t now)
{
    uint64_t due = NEVER;
    for (unsigned index = 0; index < triggers->all->len; index++) {
        struct trigger *trigger = &g_array_index(triggers->all, struct trigger, index);
        struct queue_gauges gauges = broker_gauges(broker, trigger->queue);
        unsigned running = reap(trigger, gauges, now);
        for (; now >= trigger->next_at && is_called_for(trigger, gauges, running); running++)
            start(triggers, trigger, gauges);
        due = now < trigger->next_at ? MIN(due, trigger->next_at) : due;
    }
    return due;
}

void triggers_stop(struct triggers *triggers)
{
    for (unsigned index = 0; index < triggers->all->len; index++) {
        struct trigger *trigger = &g_array_index(triggers->all, struct trigger, index);
        for (struct run *run = trigger->runs; run < trigger->runs + RUN_LIMIT; run++)
            thread_join(&run->thread);
    }
}

void triggers_free(struct triggers *triggers)
{
    g_array_unref(triggers->all);
    g_free(triggers);
}
