#include "capture/capture.h"

#include "capture/engine.h"
#include "capture/retention/warden.h"
#include "capture/standby/twins.h"
#include "dataplane/runtime/thread.h"

struct capture {
    struct capture_options options;
    struct capture_options engine_options; /* The same, with the shedder for a queue. */
    struct capture_counters counters;
    struct problems problems;
    struct shedder *shedder;
    struct warden *warden;
    struct gate *gate;
    struct twins twins;
    struct thread twins_keeper;
    struct engine engine;
    atomic_bool started; /* Hands the engine to the stage's thread. */
};

struct capture *capture_new(const struct capture_options *options)
{
    struct capture *capture = g_new0(struct capture, 1);
    capture->options = *options;
    problems_start(&capture->problems, options->database->node);
    capture->shedder = shedder_new(&capture->options, &capture->counters);
    capture->gate = gate_new(&capture->options, &capture->counters, &capture->problems);
    capture->twins = (struct twins){&capture->options, &capture->counters};
    capture->warden = warden_new(
        &(struct engine_context){&capture->options, &capture->counters, &capture->problems, NULL},
        capture->shedder);
    capture->engine_options = *options;
    capture->engine_options.queue = shedder_appender(capture->shedder);
    return capture;
}

void capture_start(struct capture *capture)
{
    struct error error;
    if (!shedder_load(capture->shedder, &error)) {
        problems_set(&capture->problems, PROBLEM_OF_WARDEN, &error);
        return;
    }
    warden_start(capture->warden);
    gate_start(capture->gate);
    if (twins_are_kept(capture->options.database, capture->options.plan))
        thread_start(&capture->twins_keeper, "slot twins", twins_keep, &capture->twins);
    struct engine_context context = {&capture->engine_options, &capture->counters,
                                     &capture->problems, capture->gate};
    capture->engine = capture->options.plan->source == LOG_SOURCE_PGOUTPUT
                          ? pgoutput_engine_start(&context)
                          : physical_engine_start(&context);
    atomic_store(&capture->started, true);
    waker_wake(capture->options.waker);
}

void capture_free(struct capture *capture)
{
    if (capture == NULL)
        return;
    gate_stop(capture->gate);
    thread_join(&capture->twins_keeper);
    if (atomic_load(&capture->started))
        capture->engine.free(capture->engine.stage.self);
    gate_free(capture->gate);
    warden_free(capture->warden);
    shedder_free(capture->shedder);
    problems_end(&capture->problems);
    g_free(capture);
}

bool capture_catch_up(struct capture *capture, struct error *error)
{
    const struct engine *engine = &capture->engine;
    return !atomic_load(&capture->started) || engine->catch_up == NULL ||
           engine->catch_up(engine->stage.self, error);
}

bool capture_await_standbys(struct capture *capture, struct pg *pg, uint64_t position,
                            struct error *error)
{
    return !atomic_load(&capture->started) || gate_await(capture->gate, pg, position, error);
}

void capture_set_limits(struct capture *capture, uint64_t retained, uint64_t memory)
{
    capture->options.retained_limit = capture->engine_options.retained_limit = retained;
    capture->options.memory_limit = capture->engine_options.memory_limit = memory;
}

const struct capture_options *capture_own_options(const struct capture *capture)
{
    return &capture->options;
}

struct health *capture_health(struct capture *capture)
{
    return capture->problems.health;
}

enum error_kind capture_obstacle(struct capture *capture)
{
    return problems_from(&capture->problems, PROBLEM_OF_WARDEN).kind;
}

struct retention capture_retention(struct capture *capture)
{
    return warden_report(capture->warden);
}

const struct capture_counters *capture_counters(const struct capture *capture)
{
    return &capture->counters;
}

static unsigned poll_capture(void *self, uint64_t now)
{
    struct capture *capture = self;
    const struct stage *stage = &capture->engine.stage;
    if (!atomic_load(&capture->started))
        return 0;
    unsigned work = stage->poll(stage->self, now);
    return work + shedder_poll(capture->shedder);
}

static void rest_capture(void *self, uint64_t now, struct rest *rest)
{
    struct capture *capture = self;
    const struct stage *stage = &capture->engine.stage;
    if (atomic_load(&capture->started) && stage->rest != NULL)
        stage->rest(stage->self, now, rest);
}

struct stage capture_stage(struct capture *capture)
{
    return (struct stage){capture, poll_capture, rest_capture};
}
