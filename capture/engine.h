/* An engine: one way from a source's log to the send queue. capture.c runs the one that the plan
 * names, and is its only user. */
#pragma once

#include "capture/capture.h"
#include "capture/problems.h"
#include "capture/standby/gate.h"

/* All borrowed, for the engine's life. */
struct engine_context {
    const struct capture_options *options;
    struct capture_counters *counters;
    struct problems *problems;
    struct gate *gate;
};

struct engine {
    struct stage stage;
    /* Takes the stage's `self`, after the halt is raised and the stage has stopped. */
    void (*free)(void *self);
    /* See capture_catch_up. NULL if the log itself shows every change. */
    bool (*catch_up)(void *self, struct error *error);
};

/* Each touches neither the database nor the disk, and starts a thread that does. */
struct engine physical_engine_start(const struct engine_context *context);
struct engine pgoutput_engine_start(const struct engine_context *context);
