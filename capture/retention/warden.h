/* The warden: a thread that watches how much WAL the slot keeps on the source, and why, and acts
 * when that passes max_retained_wal. It has a connection only while the WAL moves or capture is
 * held up, since a smart shutdown waits for every one to end. */
#pragma once

#include "capture/engine.h"
#include "capture/retention/shedder.h"

struct warden;

/* All that the context points to is borrowed, as is the shedder. */
struct warden *warden_new(const struct engine_context *context, struct shedder *shedder);
void warden_start(struct warden *warden);

/* After the halt is raised. */
void warden_free(struct warden *warden);

/* Any thread. */
struct retention warden_report(struct warden *warden);
